"""Listing and replaying dead letters."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import grpc
from kafka.errors import KafkaError

from voxskim import v1
from voxskim.errors import UsageError, VoxskimError
from voxskim.infra.kafka.bus import KafkaBus
from voxskim.infra.kafka.dead_letters import list_pending_dead_letters, replay_dead_letter
from voxskim.infra.rpc.channels import add_call_metadata, create_channel
from voxskim.infra.settings import load_settings


def describe_dead_letters() -> list[dict[str, object]]:
    with _open_bus() as bus:
        return [
            {
                "number": letter.offset,
                "time": letter.timestamp.isoformat(),
                "about": _describe_subject(letter.content),
                "reason": letter.content.reason,
            }
            for letter in list_pending_dead_letters(bus)
        ]


def replay_dead_letters(offsets: Sequence[int] | None) -> Iterator[tuple[int, bool]]:
    """Replay the dead letters at `offsets`, or all. Yield `(offset, was_requeued)` for each."""
    with _open_bus() as bus:
        settings = bus.settings
        letters = {letter.offset: letter for letter in list_pending_dead_letters(bus)}
        if unknown_offsets := set(offsets or ()) - set(letters):
            raise UsageError(
                f"There is no dead letter {min(unknown_offsets)} that waits to be replayed."
            )
        address = settings.server or settings.catalog_address
        token = settings.token.get_secret_value() if settings.token else None
        purpose = {"voxskim-purpose-bin": b"replaying dead letters"}
        channel = add_call_metadata(
            create_channel(address, token, settings.tls_ca), lambda: purpose
        )
        for offset in dict.fromkeys(offsets or letters):
            yield offset, replay_dead_letter(bus, letters[offset], v1.JobServiceStub(channel))


def _describe_subject(letter: v1.DeadLetter) -> str:
    job, position = letter.job, letter.message
    if not letter.HasField("job"):
        return f"{position.topic} partition {position.partition} offset {position.offset}"
    recording = f", recording {job.recording_id}" if job.recording_id else ""
    return f"job {job.id} of case {job.case_uid}{recording}"


@contextmanager
def _open_bus() -> Iterator[KafkaBus]:
    try:
        with closing(KafkaBus(load_settings())) as bus:
            bus.check_topics_exist([bus.topics.dead_letters])
            yield bus
    except (KafkaError, LookupError) as error:
        raise VoxskimError(f"Kafka cannot be used: {error}") from None
    except grpc.RpcError as error:
        raise VoxskimError(f"The catalog cannot retry the job: {error.details()}") from None
