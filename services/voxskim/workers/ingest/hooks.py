"""The ingest service also consumes the upstream senders' topics."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from voxskim import v1
from voxskim.infra.kafka.bus import KafkaBus
from voxskim.infra.kafka.topic_configs import check_timestamp_type
from voxskim.infra.observability.probes import HealthChecks
from voxskim.infra.settings import Settings
from voxskim.workers.ingest.consumer import UpstreamConsumer
from voxskim.workers.service_hooks import ServiceHooks, ServiceResources


def _list_sender_topics(bus: KafkaBus) -> list[str]:
    return [
        topic
        for sender in bus.settings.upstream_senders
        for topic in (bus.topics.get_upstream_topic(sender), bus.topics.get_status_topic(sender))
    ]


def _build_loops(resources: ServiceResources) -> list[Callable[[], None]]:
    if not resources.bus.settings.upstream_senders:
        return []
    catalog = v1.AdmissionServiceStub(resources.catalog_channel)
    return [UpstreamConsumer(resources.bus, catalog, resources.store, resources.stop_event).run]


def _check_upstream_topics(settings: Settings) -> None:
    with closing(KafkaBus(settings)) as bus:
        check_timestamp_type(bus, map(bus.topics.get_upstream_topic, settings.upstream_senders))


def _build_diagnostics(settings: Settings) -> HealthChecks:
    if not settings.upstream_senders:
        return {}
    return {"upstream topics": partial(_check_upstream_topics, settings)}


HOOKS = ServiceHooks(
    build_diagnostics=_build_diagnostics, list_topics=_list_sender_topics, build_loops=_build_loops
)
