"""Consumes the upstream senders' events, and publishes a status for each."""

import itertools
import logging
import threading
from collections.abc import Callable

from voxskim import v1
from voxskim.infra.kafka.bus import KafkaBus
from voxskim.infra.kafka.consumer import consume_topics
from voxskim.infra.kafka.dead_letters import publish_message_dead_letter, wrap_with_dead_lettering
from voxskim.infra.kafka.records import KafkaMessage
from voxskim.infra.observability.logs import bind_log_context, describe_error
from voxskim.infra.observability.metrics import UPSTREAM_EVENTS
from voxskim.infra.retry import ServiceStoppedError, is_dependency_unavailable, retry_with_backoff
from voxskim.infra.storage.object_store import ObjectStore
from voxskim.workers.ingest import events
from voxskim.workers.ingest.admission import AdmissionHandler, AdmissionResult
from voxskim.workers.ingest.events import EventRejectedError, Status, build_rejection_status

_MAX_ATTEMPTS = 3  # per event; outages are retried without limit
_log = logging.getLogger(__name__)


class UpstreamConsumer:
    def __init__(
        self,
        bus: KafkaBus,
        catalog: v1.AdmissionServiceStub,
        store: ObjectStore,
        stop_event: threading.Event,
    ) -> None:
        self._bus, self._stop_event = bus, stop_event
        self._admission_handler = AdmissionHandler(catalog, store)
        self._sender_by_topic = {
            bus.topics.get_upstream_topic(name): name for name in bus.settings.upstream_senders
        }
        for code in Status.Code.values()[1:]:
            UPSTREAM_EVENTS.labels(_format_status_code(code))

    def run(self) -> None:
        group = self._bus.topics.upstream_group
        handler = wrap_with_dead_lettering(self._bus, self._handle_message)
        consume_topics(self._bus, group, list(self._sender_by_topic), handler, self._stop_event)

    def _handle_message(self, message: KafkaMessage) -> None:
        sender = self._sender_by_topic[message.topic]
        result = self._admit_message(sender, message)
        status = result.status
        value = events.serialize_status(status, events.is_json(message.value))
        topic = self._bus.topics.get_status_topic(sender)
        retry_with_backoff(
            lambda: self._bus.publish(topic, value, status.external_id), self._stop_event
        )
        UPSTREAM_EVENTS.labels(_format_status_code(status.code)).inc()
        # `case_id` and `external_id` may hold a name or a number, so neither is logged.
        recording_id = status.recording.rpartition("/")[2]
        with bind_log_context(
            sender=sender, offset=message.offset, recording=recording_id and int(recording_id)
        ):
            _log.info("upstream event: %s", _format_status_code(status.code))
        if result.inbox_key_to_delete:
            self._retry_operation(
                lambda: self._admission_handler.delete_inbox_object(result.inbox_key_to_delete)
            )

    def _admit_message(self, sender: str, message: KafkaMessage) -> AdmissionResult:
        if message.decoding_error:  # a replay could not succeed, so there is no dead letter
            reason = f"The event cannot be read: {message.decoding_error}."
            return _reject_unparsed_event(message, EventRejectedError(Status.CODE_INVALID, reason))
        try:
            event = events.parse_event(message.value)
        except EventRejectedError as error:
            publish_message_dead_letter(self._bus, message, "it is not a RecordingEvent")
            return _reject_unparsed_event(message, error)
        event.metadata_version = event.metadata_version or message.timestamp_ms
        try:
            return self._retry_operation(
                lambda: self._admission_handler.handle_event(f"upstream:{sender}", event)
            )
        except ServiceStoppedError:
            raise
        except Exception as error:
            publish_message_dead_letter(self._bus, message, reason := describe_error(error))
            rejection = EventRejectedError(
                Status.CODE_UNAVAILABLE, f"It could not be handled: {reason}."
            )
            return AdmissionResult(build_rejection_status(event, rejection))

    def _retry_operation[T](self, operation: Callable[[], T]) -> T:
        failure_counter = itertools.count(1)
        return retry_with_backoff(
            operation,
            self._stop_event,
            lambda error: is_dependency_unavailable(error) or next(failure_counter) < _MAX_ATTEMPTS,
        )


def _reject_unparsed_event(message: KafkaMessage, error: EventRejectedError) -> AdmissionResult:
    return AdmissionResult(build_rejection_status(events.extract_event_ids(message.value), error))


def _format_status_code(code: Status.Code.ValueType) -> str:
    return Status.Code.Name(code).removeprefix("CODE_")
