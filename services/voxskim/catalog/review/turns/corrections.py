"""Applying and undoing a correction, with the decisions, samples and words that follow it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, replace

from voxskim.catalog.db.label_encoding import SpeakerLabel
from voxskim.catalog.db.tables import (
    RecordingRow,
    VoiceRow,
    changes,
    decisions,
    samples,
    scores,
    speakers,
    turn_corrections,
    voices,
)
from voxskim.catalog.errors import FailedPreconditionError
from voxskim.catalog.labels.change_records import (
    Decision,
    TurnRecord,
    VoiceSample,
    parse_change_record,
)
from voxskim.catalog.labels.privilege import preserve_speaker_privilege
from voxskim.catalog.recordings.erasure import delete_samples
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.review.turns.plans import TurnPlan, VoiceTurns
from voxskim.catalog.review.turns.storage import load_layout, store_turns
from voxskim.catalog.speakers.decisions import list_decisions, list_voice_samples
from voxskim.catalog.transcripts.reassignment import reassign_words
from voxskim.catalog.transcripts.turn_snapshots import (
    TurnSnapshot,
    VoiceSnapshot,
    serialize_turn_snapshot,
)
from voxskim.speech.stages.decide import compute_label_threshold
from voxskim.speech.turn_ranges import unite_turns
from voxskim.speech.voice import Turn


def apply_turn_plan(
    repository: CaseRepository, recording: RecordingRow, plan: TurnPlan, change_id: int
) -> None:
    """Apply `plan`, and store the row of `turn_corrections` that undoes it."""
    preserve_speaker_privilege(repository, recording.id)
    voice_ids = plan.list_affected_ids()
    old_rows = repository.list_rows(voices, voices.c.id.in_(voice_ids))
    snapshot = TurnSnapshot(
        [
            VoiceSnapshot(
                row.id, row.channel, _list_bounds(plan.before[row.id].turns), row.group_id
            )
            for row in old_rows
        ],
        list_decisions(repository, voice_ids),
        list_voice_samples(repository, voice_ids),
        reassign_words(repository, recording.id, voice_ids, plan.find_new_owner),
    )
    row = {
        "recording_id": recording.id,
        "change_id": change_id,
        "speaker_ids": _list_matching_speaker_ids(repository, recording.id, old_rows),
        "locked_turns": [(plan.target_id, *bounds) for bounds in _list_bounds(plan.locked_turns)],
        "snapshot": serialize_turn_snapshot(snapshot),
    }
    repository.insert_rows(turn_corrections, [row])
    new_samples = [
        replace(sample, voice_id=plan.successor_ids.get(sample.voice_id, sample.voice_id))
        for sample in snapshot.samples
    ]
    new_decisions = _inherit_decisions(plan, snapshot.decisions)
    _replace_reviews(repository, recording.id, plan, voice_ids, new_decisions, new_samples)
    store_turns(repository, recording.id, plan, group_ids={})


def restore_turn_snapshot(
    repository: CaseRepository, record: TurnRecord, snapshot: TurnSnapshot
) -> None:
    """Undo a correction. No later change may have modified its voices."""
    recording_id, voice_ids = record.recording_id, record.voice_ids
    preserve_speaker_privilege(repository, recording_id)
    before = load_layout(repository, recording_id)
    after = {key: voice for key, voice in before.items() if key not in voice_ids} | {
        voice.id: VoiceTurns(unite_turns(Turn(*turn) for turn in voice.turns), voice.channel)
        for voice in snapshot.voices
    }
    plan = TurnPlan(before, after)
    reassign_words(repository, recording_id, voice_ids, plan.find_new_owner, snapshot.words)
    speaker_ids = set(repository.list_values(speakers.c.id))  # one may have been removed since
    _replace_reviews(
        repository,
        recording_id,
        plan,
        voice_ids,
        [decision for decision in snapshot.decisions if decision.speaker_id in speaker_ids],
        [sample for sample in snapshot.samples if sample.speaker_id in speaker_ids],
    )
    store_turns(repository, recording_id, plan, {v.id: v.group_id for v in snapshot.voices})


def list_turn_editors(repository: CaseRepository, voice: VoiceRow) -> list[str]:
    """Return the authors of the corrections of `voice` that are in effect."""
    change_ids = repository.select(turn_corrections.c.change_id).where(
        turn_corrections.c.recording_id == voice.recording_id, ~turn_corrections.c.pending
    )
    rows = repository.list_rows(changes, changes.c.id.in_(change_ids))
    return sorted({row.author for row in rows if voice.id in parse_change_record(row).voice_ids})


def _list_bounds(turns: Iterable[Turn]) -> list[tuple[float, float]]:
    return [(turn.start, turn.end) for turn in turns]


def _list_matching_speaker_ids(
    repository: CaseRepository, recording_id: int, rows: Sequence[VoiceRow]
) -> list[int]:
    """Return the speakers whose privilege would withhold the recording because of `rows`."""
    scoring_ids = repository.list_values(
        scores.c.speaker_id,
        scores.c.recording_id == recording_id,
        scores.c.voice_id.in_([row.id for row in rows]),
        scores.c.llr >= compute_label_threshold(repository.speaker_count, repository.engine),
    )
    labelled_ids = (row.label.speaker_id for row in rows if isinstance(row.label, SpeakerLabel))
    return sorted({*scoring_ids, *labelled_ids})


def _inherit_decisions(plan: TurnPlan, old_decisions: Iterable[Decision]) -> list[Decision]:
    """Move the decisions on deleted voices to their successors.

    If an analyst chose the successor, a contradiction is an error. In a reanalysis only rejections
    move, and the successor's own decisions take precedence.
    """
    inherited: list[Decision] = []
    for old in sorted(old_decisions, key=lambda decision: decision.voice_id not in plan.after):
        new = replace(old, voice_id=plan.successor_ids.get(old.voice_id, old.voice_id))
        others = [other for other in inherited if other.voice_id == new.voice_id]
        is_contradicted = any(
            other.confirmed != new.confirmed
            if other.speaker_id == new.speaker_id
            else other.confirmed and new.confirmed
            for other in others
        )
        if is_contradicted and plan.target_id:
            raise FailedPreconditionError(
                f"The reviews of voices {new.voice_id} and {old.voice_id} say that they are"
                " different people. Clear the decisions on one of them first."
            )
        if not is_contradicted and all(other.speaker_id != new.speaker_id for other in others):
            inherited.append(new)
    return inherited


def _replace_reviews(
    repository: CaseRepository,
    recording_id: int,
    plan: TurnPlan,
    voice_ids: Collection[int],
    new_decisions: Iterable[Decision],
    new_samples: Iterable[VoiceSample],
) -> None:
    """Replace the decisions and samples of `voice_ids` by those whose voices `plan` keeps."""
    repository.delete_rows(
        decisions, decisions.c.recording_id == recording_id, decisions.c.voice_id.in_(voice_ids)
    )
    repository.insert_rows(
        decisions, [asdict(row) for row in new_decisions if row.voice_id in plan.after]
    )
    unique_samples = {
        (sample.speaker_id, sample.voice_id): sample
        for sample in sorted(new_samples, key=lambda sample: -sample.id)
        if sample.voice_id in plan.after
    }
    samples_by_id = {sample.id: sample for sample in unique_samples.values()}
    delete_samples(
        repository, samples.c.voice_id.in_(voice_ids), samples.c.id.not_in(samples_by_id)
    )
    for sample in samples_by_id.values():
        values = asdict(sample) | {"trained": False}
        if not repository.update_rows(samples, samples.c.id == sample.id, **values):
            repository.insert_rows(samples, [values])
