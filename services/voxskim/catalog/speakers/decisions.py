"""Analysts' decisions that a voice is, or is not, a speaker."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields

from voxskim import v1
from voxskim.catalog import clock
from voxskim.catalog.db.rows import Condition, batch_ids
from voxskim.catalog.db.tables import ChangeRow, VoiceRow, decisions, samples, voices
from voxskim.catalog.errors import FailedPreconditionError
from voxskim.catalog.labels.change_records import (
    Decision,
    ReviewRecord,
    VerdictRecord,
    VoiceSample,
    insert_change,
)
from voxskim.catalog.labels.relabelling import relabel_recordings
from voxskim.catalog.recordings.erasure import delete_samples
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.speakers.enrollment import add_sample


@dataclass(frozen=True)
class VoiceVerdict:
    voice: VoiceRow
    verdict: v1.Review.Verdict.ValueType
    speaker_id: int  # ignored for VERDICT_CLEAR
    add_to_model: bool = False


def review_voices(
    repository: CaseRepository, verdicts: Sequence[VoiceVerdict], author: str
) -> ChangeRow:
    """Apply `verdicts` as one change that can be undone."""
    record = apply_verdicts(repository, verdicts, author, ReviewRecord)
    return insert_change(repository, record, author)


def apply_verdicts[Record: VerdictRecord](
    repository: CaseRepository,
    verdicts: Sequence[VoiceVerdict],
    author: str,
    record_type: type[Record],
) -> Record:
    """Apply `verdicts`, and return the record that undoes them."""
    voice_ids = [verdict.voice.id for verdict in verdicts]
    before = list_decisions(repository, voice_ids)
    samples_before = list_voice_samples(repository, voice_ids)
    replace_decisions(repository, voice_ids, _compute_decisions(before, verdicts, author))
    for verdict in verdicts:
        if verdict.add_to_model:
            voice = verdict.voice
            add_sample(repository, verdict.speaker_id, voice.recording_id, voice_id=voice.id)
    propagate_decisions(repository, voice_ids)
    samples_after = list_voice_samples(repository, voice_ids)
    return record_type(
        voice_ids,
        before,
        list_decisions(repository, voice_ids),
        added_samples=[sample for sample in samples_after if sample not in samples_before],
        removed_samples=[sample for sample in samples_before if sample not in samples_after],
    )


def list_voice_samples(repository: CaseRepository, voice_ids: Sequence[int]) -> list[VoiceSample]:
    statement = repository.select(*(samples.c[field.name] for field in fields(VoiceSample)))
    return repository.fetch_rows(statement.where(samples.c.voice_id.in_(voice_ids)), VoiceSample)


def _compute_decisions(
    before: Iterable[Decision], verdicts: Iterable[VoiceVerdict], author: str
) -> list[Decision]:
    """A verdict replaces the decision on the same speaker, and a confirmation any other one."""
    decisions_by_voice_id = defaultdict[int, list[Decision]](list)
    for decision in before:
        decisions_by_voice_id[decision.voice_id].append(decision)
    for verdict in verdicts:
        voice = verdict.voice
        if voice.state in (v1.Voice.STATE_PENDING, v1.Voice.STATE_ERASED):
            raise FailedPreconditionError(
                f"Voice {voice.id} is not yet scored, or is erased.", "NOT_READY"
            )
        if verdict.verdict == v1.Review.VERDICT_CLEAR:
            decisions_by_voice_id[voice.id] = []
            continue
        new_decision = Decision(
            recording_id=voice.recording_id,
            voice_id=voice.id,
            speaker_id=verdict.speaker_id,
            confirmed=verdict.verdict == v1.Review.VERDICT_CONFIRM,
            author=author,
            created_at=clock.get_current_time_us(),
        )
        retained_decisions = [
            decision
            for decision in decisions_by_voice_id[voice.id]
            if decision.speaker_id != new_decision.speaker_id
            and not (decision.confirmed and new_decision.confirmed)
        ]
        decisions_by_voice_id[voice.id] = [*retained_decisions, new_decision]
    return [decision for group in decisions_by_voice_id.values() for decision in group]


def list_decisions(repository: CaseRepository, voice_ids: Iterable[int]) -> list[Decision]:
    """Return the decisions on `voice_ids`, ordered by voice id and speaker id."""
    statement = repository.select(*(decisions.c[field.name] for field in fields(Decision)))
    snapshot: list[Decision] = []
    for batch in batch_ids(voice_ids):
        filters = _build_voice_filters(repository, batch)
        snapshot += repository.fetch_rows(statement.where(*filters), Decision)
    return sorted(snapshot, key=lambda decision: (decision.voice_id, decision.speaker_id))


def replace_decisions(
    repository: CaseRepository, voice_ids: Iterable[int], new_decisions: Iterable[Decision]
) -> None:
    """Replace all decisions on `voice_ids`. The caller must then call `propagate_decisions`."""
    for batch in batch_ids(voice_ids):
        repository.delete_rows(decisions, *_build_voice_filters(repository, batch))
    repository.insert_rows(decisions, list(map(asdict, new_decisions)))


def _build_voice_filters(
    repository: CaseRepository, voice_ids: Sequence[int]
) -> tuple[Condition, Condition]:
    """Filter by recording too, because that column leads the primary key of `decisions`."""
    recording_ids = repository.select(voices.c.recording_id).where(voices.c.id.in_(voice_ids))
    return decisions.c.recording_id.in_(recording_ids), decisions.c.voice_id.in_(voice_ids)


def propagate_decisions(repository: CaseRepository, voice_ids: Iterable[int]) -> None:
    """Relabel the recordings of `voice_ids`, and delete the samples that are now unconfirmed."""
    confirmations = repository.select(decisions.c.voice_id).where(
        decisions.c.recording_id == samples.c.recording_id,
        decisions.c.voice_id == samples.c.voice_id,
        decisions.c.speaker_id == samples.c.speaker_id,
        decisions.c.confirmed,
    )
    for batch in batch_ids(voice_ids):
        voice_filter = voices.c.id.in_(batch)
        repository.update_rows(voices, voice_filter, revision=voices.c.revision + 1)
        delete_samples(repository, samples.c.voice_id.in_(batch), ~confirmations.exists())
        relabel_recordings(repository, repository.list_values(voices.c.recording_id, voice_filter))
