"""Deriving labels from the stored scores, the analysts' decisions and the voice groups."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import sqlalchemy as sa

from voxskim import v1
from voxskim.catalog.db.label_encoding import (
    ENCODED_NO_LABEL,
    Label,
    SpeakerLabel,
    UnknownLabel,
    encode_label,
)
from voxskim.catalog.db.rows import batch_ids
from voxskim.catalog.db.tables import (
    ENROLLMENT_ID_OFFSET,
    contacts,
    decisions,
    groups,
    possible_matches,
    scores,
    voices,
)
from voxskim.catalog.labels import alerts, privilege
from voxskim.catalog.resources import CaseRepository
from voxskim.speech.stages.decide import (
    AnalystDecision,
    compute_label_threshold,
    decide_labels,
    decide_possible_matches,
)

_NO_DECISION = AnalystDecision()


class _StoredVoice(NamedTuple):
    """The columns of `voices` that its covering index holds, in sort order."""

    recording_id: int
    id: int
    group_id: int | None
    state: int
    encoded_label: int
    llr: float | None


class _Assignment(NamedTuple):
    voice: _StoredVoice
    state: int  # Voice.State
    speaker_id: int | None = None
    llr: float | None = None  # for that speaker
    possible_matches: Sequence[tuple[int, float]] = ()  # speaker id, LLR


def find_recordings_crossing_threshold(
    repository: CaseRepository,
    first_recording_id: int = 0,
    last_recording_id: int = ENROLLMENT_ID_OFFSET,
) -> list[int]:
    """Return the recordings in an id range whose labels the speaker count alone may change."""
    threshold = compute_label_threshold(repository.speaker_count, repository.engine)
    passing_scores = repository.select(scores.c.llr).where(
        scores.c.recording_id == voices.c.recording_id,
        scores.c.voice_id == voices.c.id,
        scores.c.llr >= threshold,
    )
    loses_label = sa.and_(voices.c.state == v1.Voice.STATE_PROPOSED, voices.c.llr < threshold)
    gains_label = sa.and_(voices.c.state == v1.Voice.STATE_UNKNOWN, passing_scores.exists())
    return repository.list_values(
        voices.c.recording_id,
        voices.c.recording_id.between(first_recording_id, last_recording_id),
        loses_label | gains_label,
    )


def relabel_recordings(
    repository: CaseRepository, recording_ids: Iterable[int], include_pending: bool = False
) -> None:
    """Update the labels, possible matches, contacts, privilege and alerts of `recording_ids`.

    Voices that have never been scored are skipped unless `include_pending` is set.
    """
    speaker_count = repository.speaker_count
    for batch in batch_ids(recording_ids):
        assignments = list(_assign_speakers(repository, batch, speaker_count, include_pending))
        refresh_contacts(repository, _store_labels(repository, assignments))
        _store_possible_matches(repository, batch, assignments)
        privilege.refresh_recording_privilege(repository, batch)
        alerts.create_alerts(repository, batch)


def refresh_contacts(repository: CaseRepository, recording_ids: Iterable[int]) -> None:
    other = voices.alias("other")
    label_pairs = repository.select(
        voices.c.case_id, voices.c.label, other.c.label, voices.c.recording_id
    ).where(
        other.c.recording_id == voices.c.recording_id,
        other.c.label < voices.c.label,
        voices.c.label != ENCODED_NO_LABEL,
        other.c.label != ENCODED_NO_LABEL,
    )
    for batch in batch_ids(recording_ids):
        repository.delete_rows(contacts, contacts.c.recording_id.in_(batch))
        batch_pairs = label_pairs.where(voices.c.recording_id.in_(batch)).distinct()
        repository.connection.execute(contacts.insert().from_select(list(contacts.c), batch_pairs))


def _assign_speakers(
    repository: CaseRepository,
    recording_ids: Sequence[int],
    speaker_count: int,
    include_pending: bool,
) -> Iterator[_Assignment]:
    """Yield an assignment for each voice that is not erased, by recording id and voice id."""
    stored_voices = _load_voices(repository, recording_ids, include_pending)
    llrs_by_voice = _load_scores(repository, recording_ids)
    decisions_by_voice = _load_decisions(repository, recording_ids)
    engine = repository.engine
    for _, voice_iterator in groupby(stored_voices, attrgetter("recording_id")):
        recording_voices = list(voice_iterator)
        llrs = [llrs_by_voice[voice.id] for voice in recording_voices]
        voice_decisions = [decisions_by_voice.get(v.id, _NO_DECISION) for v in recording_voices]
        speaker_keys = decide_labels(llrs, speaker_count, voice_decisions, engine=engine)
        for voice, key, voice_llrs, decision in zip(
            recording_voices, speaker_keys, llrs, voice_decisions, strict=True
        ):
            if key:
                state = v1.Voice.STATE_CONFIRMED if decision.confirmed else v1.Voice.STATE_PROPOSED
                yield _Assignment(voice, state, int(key), voice_llrs.get(key))
            elif voice.group_id:
                match_keys = decide_possible_matches(voice_llrs, None, decision)
                matches = [(int(match_key), voice_llrs[match_key]) for match_key in match_keys]
                yield _Assignment(voice, v1.Voice.STATE_UNKNOWN, possible_matches=matches)
            elif voice.state != v1.Voice.STATE_ERASED:
                yield _Assignment(voice, v1.Voice.STATE_TOO_LITTLE_SPEECH)


def _store_labels(repository: CaseRepository, assignments: Sequence[_Assignment]) -> set[int]:
    """Update the voices that changed. Return the ids of the recordings in which a label changed."""
    group_ids = (item.voice.group_id for item in assignments if item.speaker_id is None)
    numbers_by_group = _get_or_allocate_unknown_numbers(repository, filter(None, group_ids))
    values_by_voice, relabelled_ids = {}, set()
    for voice, state, speaker_id, llr, _ in assignments:
        label: Label | None = None
        if speaker_id is not None:
            label = SpeakerLabel(speaker_id)
        elif voice.group_id:
            label = UnknownLabel(numbers_by_group[voice.group_id])
        encoded_label = encode_label(label)
        if (voice.state, voice.encoded_label, voice.llr) != (state, encoded_label, llr):
            values_by_voice[voice.id] = {"state": state, "label": encoded_label, "llr": llr}
        if voice.encoded_label != encoded_label:
            relabelled_ids.add(voice.recording_id)
    repository.update_rows_by_id(voices, values_by_voice)
    return relabelled_ids


def _store_possible_matches(
    repository: CaseRepository, recording_ids: Sequence[int], assignments: Sequence[_Assignment]
) -> None:
    repository.delete_rows(possible_matches, possible_matches.c.recording_id.in_(recording_ids))
    rows = [
        {
            "recording_id": assignment.voice.recording_id,
            "voice_id": assignment.voice.id,
            "speaker_id": speaker_id,
            "llr": llr,
        }
        for assignment in assignments
        for speaker_id, llr in assignment.possible_matches
    ]
    repository.insert_numeric_rows(possible_matches, rows)


def _load_voices(
    repository: CaseRepository, recording_ids: Sequence[int], include_pending: bool
) -> list[_StoredVoice]:
    columns = voices.c["recording_id", "id", "group_id", "state", "label", "llr"]
    statement = repository.select(*columns).where(voices.c.recording_id.in_(recording_ids))
    if not include_pending:
        statement = statement.where(voices.c.state != v1.Voice.STATE_PENDING)
    return sorted(repository.fetch_rows(statement, _StoredVoice))


def _load_scores(
    repository: CaseRepository, recording_ids: Sequence[int]
) -> defaultdict[int, dict[str, float]]:
    """Return LLRs by voice id, then by speaker id as the string key that `decide_labels` takes."""
    llrs_by_voice = defaultdict[int, dict[str, float]](dict)
    statement = repository.select(scores.c.voice_id, scores.c.speaker_id, scores.c.llr)
    statement = statement.where(scores.c.recording_id.in_(recording_ids))
    for voice_id, speaker_id, llr in repository.fetch_all(statement):
        llrs_by_voice[voice_id][str(speaker_id)] = llr
    return llrs_by_voice


def _load_decisions(
    repository: CaseRepository, recording_ids: Sequence[int]
) -> dict[int, AnalystDecision]:
    decisions_by_voice: dict[int, AnalystDecision] = {}
    for row in repository.list_rows(decisions, decisions.c.recording_id.in_(recording_ids)):
        previous, key = decisions_by_voice.get(row.voice_id, _NO_DECISION), str(row.speaker_id)
        decisions_by_voice[row.voice_id] = (
            AnalystDecision(key, previous.rejected)
            if row.confirmed
            else AnalystDecision(previous.confirmed, previous.rejected | {key})
        )
    return decisions_by_voice


def _get_or_allocate_unknown_numbers(
    repository: CaseRepository, group_ids: Iterable[int]
) -> dict[int, int]:
    """Return unknown numbers by group id. New numbers follow the order of `group_ids`."""
    numbers = dict.fromkeys(group_ids, 0)
    statement = repository.select(groups.c.id, groups.c.number)
    for batch in batch_ids(numbers):
        numbers.update(repository.fetch_all(statement.where(groups.c.id.in_(batch))))
    if unnumbered_ids := [group_id for group_id, number in numbers.items() if not number]:
        first_number = repository.allocate_ids("unknowns", len(unnumbered_ids))
        for number, group_id in enumerate(unnumbered_ids, first_number):
            numbers[group_id] = number
        repository.update_rows_by_id(
            groups, {group_id: {"number": numbers[group_id]} for group_id in unnumbered_ids}
        )
    return numbers
