"""The dependency checks that readiness and `voxskim doctor` share."""

from collections.abc import Sequence

import grpc

from voxskim import v1
from voxskim.infra.kafka.bus import KafkaBus
from voxskim.workers.registry import WORKER_SERVICES, list_enabled_services
from voxskim.workers.service_hooks import load_service_hooks


def check_topics(bus: KafkaBus, services: Sequence[str]) -> None:
    """Check only the topics that `services` use, because ACLs may hide the others."""
    workers = [service for service in services if service in WORKER_SERVICES]
    topics = [bus.topics.results, bus.topics.dead_letters]
    job_services = list_enabled_services(bus.settings) if "catalog" in services else workers
    topics += bus.topics.list_job_topics(job_services)
    for service in workers:
        topics += load_service_hooks(service).list_topics(bus)
    bus.check_topics_exist(topics)


def check_catalog(channel: grpc.Channel) -> None:
    """Claim a nonexistent job, which requires a valid service key and a working database."""
    try:
        v1.JobServiceStub(channel).ClaimJob(v1.ClaimJobRequest(worker="check"), timeout=5)
    except grpc.RpcError as error:
        raise ConnectionError(error.details()) from None
