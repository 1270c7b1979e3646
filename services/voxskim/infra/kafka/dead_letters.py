"""The dead-letter topic. It has one partition, so an offset identifies a dead letter."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from google.protobuf.message import DecodeError, Message

from voxskim import v1
from voxskim.infra.kafka.bus import KafkaBus
from voxskim.infra.kafka.consumer import read_partition
from voxskim.infra.kafka.records import KafkaMessage
from voxskim.infra.observability.logs import describe_error
from voxskim.infra.observability.metrics import DEAD_LETTERS
from voxskim.infra.retry import ServiceStoppedError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DeadLetterRecord:
    offset: int
    timestamp: datetime
    content: v1.DeadLetter


def publish_job_dead_letter(bus: KafkaBus, job: v1.Job, reason: str) -> None:
    failed_job = v1.DeadLetter.FailedJob(
        id=job.id, case_uid=job.case_uid, recording_id=job.recording_id
    )
    _publish_dead_letter(bus, v1.DeadLetter(job=failed_job, reason=reason))


def publish_message_dead_letter(bus: KafkaBus, message: KafkaMessage, reason: str) -> None:
    position = v1.DeadLetter.Place(
        topic=message.topic, partition=message.partition, offset=message.offset
    )
    _publish_dead_letter(bus, v1.DeadLetter(message=position, reason=reason))


def wrap_with_dead_lettering(
    bus: KafkaBus, handler: Callable[[KafkaMessage], None]
) -> Callable[[KafkaMessage], None]:
    """Wrap `handler` so that an error produces a dead letter instead of blocking the partition."""

    def handle_message(message: KafkaMessage) -> None:
        try:
            handler(message)
        except ServiceStoppedError:
            raise
        except Exception as error:
            publish_message_dead_letter(bus, message, describe_error(error))

    return handle_message


def parse_or_dead_letter[P: Message](
    bus: KafkaBus, message: KafkaMessage, message_class: type[P], required_field: str
) -> P | None:
    """Parse `message`. If that fails or `required_field` is unset, publish a dead letter."""
    try:
        parsed = message_class.FromString(message.value)
        if parsed.HasField(required_field) and not message.decoding_error:
            return parsed
    except DecodeError:
        pass
    publish_message_dead_letter(bus, message, f"it is not a {message_class.__name__}")
    return None


def list_pending_dead_letters(bus: KafkaBus) -> list[DeadLetterRecord]:
    """Return the dead letters that have not been replayed, oldest first."""
    letters: dict[int, DeadLetterRecord] = {}
    for message in read_partition(bus, bus.topics.dead_letters, 0):
        content = v1.DeadLetter.FromString(message.value)
        if content.HasField("replayed_offset"):
            letters.pop(content.replayed_offset, None)
        else:
            timestamp = datetime.fromtimestamp(message.timestamp_ms // 1000, UTC)
            letters[message.offset] = DeadLetterRecord(message.offset, timestamp, content)
    return list(letters.values())


def replay_dead_letter(
    bus: KafkaBus, letter: DeadLetterRecord, job_service: v1.JobServiceStub
) -> bool:
    """Requeue the job or message of `letter`. Return False if it no longer exists."""
    is_requeued = False
    if letter.content.HasField("job"):
        request = v1.RetryFailedJobsRequest(ids=[letter.content.job.id])
        is_requeued = job_service.RetryFailedJobs(request, timeout=30).job_count > 0
    else:
        position = letter.content.message
        message = next(
            read_partition(bus, position.topic, position.partition, position.offset), None
        )
        if message and message.offset == position.offset and not message.decoding_error:
            # Keep the original timestamp, which is the default metadata version.
            bus.publish(
                position.topic,
                message.value,
                partition=position.partition,
                timestamp_ms=message.timestamp_ms,
            )
            is_requeued = True
    replay_marker = v1.DeadLetter(replayed_offset=letter.offset)
    bus.publish(bus.topics.dead_letters, replay_marker.SerializeToString(), partition=0)
    return is_requeued


def _publish_dead_letter(bus: KafkaBus, letter: v1.DeadLetter) -> None:
    bus.publish(bus.topics.dead_letters, letter.SerializeToString(), partition=0)
    DEAD_LETTERS.inc()
    _log.error("dead letter: %s", letter.reason)
