"""Validation of imported values, beyond the types and foreign keys that the schema enforces."""

from collections.abc import Callable, Iterator
from functools import partial
from numbers import Real
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import sqlalchemy as sa
from google.protobuf.message import DecodeError

from voxskim import v1
from voxskim.audio.discovery import fold_name
from voxskim.catalog.clock import MICROSECONDS_PER_SECOND, VALID_EPOCH_SECONDS
from voxskim.catalog.db.blobs import deserialize_turns
from voxskim.catalog.db.label_encoding import ENCODED_NO_LABEL, build_unknown_number
from voxskim.catalog.db.rows import Condition, Expression
from voxskim.catalog.db.tables import (
    CASE_CONTENT_TABLES,
    ENROLLMENT_COUNTER,
    ENROLLMENT_ID_OFFSET,
    ChangeRow,
    StageState,
    cases,
    changes,
    counters,
    groups,
    recording_stages,
    recordings,
    samples,
    setups,
    speaker_alerts,
    speakers,
    tombstones,
    turn_corrections,
    voice_transcripts,
    voiceprints,
    voices,
)
from voxskim.catalog.errors import InvalidArgumentError
from voxskim.catalog.labels.change_records import parse_change_record
from voxskim.catalog.resources import CaseRepository
from voxskim.catalog.retention.erasure import VOICE_TABLES
from voxskim.catalog.transcripts.turn_snapshots import parse_turn_snapshot
from voxskim.catalog.transcripts.words import parse_stored_words
from voxskim.formats.phone_numbers import validate_phone_region

type Constraint = tuple[sa.Column[Any], Condition]
"""A column, and the condition that every row of its table must meet."""

type Validator = Callable[[Any], object]
"""Rejects a value by raising or by returning False."""

_MAX_MAGNITUDE = 1e9  # of seconds, decibels and LLRs; this also excludes infinities
_IMPORTABLE_CASE_STATES = v1.Case.STATE_OPEN, v1.Case.STATE_CLOSED, v1.Case.STATE_EXPIRED


def validate_imported_case(repository: CaseRepository, batch_size: int) -> None:
    """Raise for values that would make later reads, jobs or insertions fail.

    Rows are read `batch_size` at a time.
    """
    _validate_case_row(repository)
    for column, condition in (
        *_iter_range_constraints(repository),
        *_iter_reference_constraints(repository),
        *_iter_counter_constraints(repository),
    ):
        if repository.has_rows(column.table, ~condition):
            raise _build_invalid_value_error(column)
    embedding_size = len(repository.engine.backend.mean)
    for column, validator in _build_content_validators(embedding_size).items():
        statement = repository.select(column).where(column.is_not(None))
        statement = statement.execution_options(yield_per=batch_size)
        with repository.connection.scalars(statement) as values:
            if not all(_is_valid(validator, value) for value in values):
                raise _build_invalid_value_error(column)
    statement = repository.select(changes).execution_options(yield_per=batch_size)
    with repository.connection.execute(statement) as rows:
        if not all(_is_valid(parse_change_record, ChangeRow._make(row)) for row in rows):
            raise _build_invalid_value_error(changes.c.record)
    statement = repository.select(speakers.c.folded_name, speakers.c.display_name)
    with repository.connection.execute(statement.execution_options(yield_per=batch_size)) as rows:
        if any(folded_name != fold_name(display_name) for folded_name, display_name in rows):
            raise _build_invalid_value_error(speakers.c.folded_name)


def _validate_case_row(repository: CaseRepository) -> None:
    case = repository.case
    if case.state not in _IMPORTABLE_CASE_STATES:
        raise _build_invalid_value_error(cases.c.state)
    ZoneInfo(case.time_zone)
    if case.phone_region:
        validate_phone_region(case.phone_region)
    if not repository.has_rows(setups, setups.c.id == case.setup):
        raise _build_invalid_value_error(cases.c.setup)
    if not _is_valid(v1.Authority.FromString, case.authority):
        raise _build_invalid_value_error(cases.c.authority)


def _iter_range_constraints(repository: CaseRepository) -> Iterator[Constraint]:
    job_kinds = repository.resources.job_kinds.values()
    allowed_values: dict[sa.Column[Any], list[Any]] = {  # [1:] excludes UNSPECIFIED
        recordings.c.state: v1.Recording.State.values()[1:],
        recordings.c.direction: v1.RecordingMetadata.Direction.values(),
        recording_stages.c.kind: [kind.name for kind in job_kinds if kind.is_recording_stage],
        recording_stages.c.state: list(StageState),
        voices.c.state: v1.Voice.State.values()[1:],
        speakers.c.state: v1.Speaker.State.values()[1:],
        speakers.c.role: v1.Speaker.Role.values(),
        changes.c.kind: v1.Change.Kind.values()[1:],
    }
    for column, values in allowed_values.items():
        yield column, column.in_(values)
    min_time_us = VALID_EPOCH_SECONDS.start * MICROSECONDS_PER_SECOND
    max_time_us = VALID_EPOCH_SECONDS.stop * MICROSECONDS_PER_SECOND
    for column in (column for table in CASE_CONTENT_TABLES for column in table.c):
        if isinstance(column.type, sa.Double):
            yield column, column.between(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        elif column.name.endswith(("_at", "_until")):
            yield column, column.between(min_time_us, max_time_us)


def _iter_reference_constraints(repository: CaseRepository) -> Iterator[Constraint]:
    """Cover the references that have no foreign key."""

    def build_exists_filter(reference: Expression, target: Expression) -> Condition:
        return reference.in_(repository.select(target).where(target.is_not(None)).correlate(None))

    label, setup_id, group_id = voices.c.label, recordings.c.scored_setup, voices.c.group_id
    is_speaker = build_exists_filter(label, speakers.c.id)
    is_unknown = build_exists_filter(build_unknown_number(label), groups.c.number)
    yield label, (label == ENCODED_NO_LABEL) | is_speaker | is_unknown
    yield setup_id, (setup_id == 0) | build_exists_filter(setup_id, setups.c.id)
    yield group_id, group_id.is_(None) | build_exists_filter(group_id, groups.c.id)
    original_id = recordings.c.duplicate_of
    yield original_id, original_id.is_(None) | build_exists_filter(original_id, recordings.c.id)
    for table in VOICE_TABLES:
        voice_id = table.c.voice_id
        matching_voices = repository.select(voices.c.id).where(
            voices.c.id == voice_id, voices.c.recording_id == table.c.recording_id
        )
        yield voice_id, voice_id.is_(None) | matching_voices.exists()


def _iter_counter_constraints(repository: CaseRepository) -> Iterator[Constraint]:
    """Require that no id exceeds its counter, which would allocate that id again."""
    counter_values = {counter.name: counter.value for counter in repository.list_rows(counters)}
    columns_by_counter = {
        table.name: table.c.id for table in CASE_CONTENT_TABLES if "id" in table.c
    } | {"unknowns": groups.c.number, "alerts": groups.c.alert}
    for counter, column in columns_by_counter.items():
        is_allocated: Condition = column.between(1, counter_values.get(counter, 0))
        if column is recordings.c.id:
            enrollment_file_count = counter_values.get(ENROLLMENT_COUNTER, 0)
            is_allocated |= (column - ENROLLMENT_ID_OFFSET).between(1, enrollment_file_count)
        yield column, is_allocated
    sequence = speaker_alerts.c.sequence
    yield sequence, sequence.between(1, counter_values.get("alerts", 0))


def _build_content_validators(embedding_size: int) -> dict[sa.Column[Any], Validator]:
    """Return a validator for each binary or JSON column with an internal format."""
    is_voiceprint = partial(_is_voiceprint, embedding_size)
    return {
        recordings.c.quality: v1.Quality.FromString,
        samples.c.selection: v1.DescribeTask.FromString,
        samples.c.excerpts: partial(_is_tuple_list, (Real, Real, int)),
        samples.c.warnings: _is_string_list,
        speakers.c.similar: partial(_is_tuple_list, (int, Real)),
        speakers.c.former_names: _is_string_list,
        voice_transcripts.c.words: parse_stored_words,
        recordings.c.raw_format: v1.RawFormat.FromString,
        recordings.c.corrected_fields: _is_string_list,
        tombstones.c.voice_ids: _is_integer_list,
        turn_corrections.c.speaker_ids: _is_integer_list,
        turn_corrections.c.locked_turns: partial(_is_tuple_list, (int, Real, Real)),
        turn_corrections.c.snapshot: lambda value: value is None or parse_turn_snapshot(value),
        voices.c.turns: _is_turn_array,
        **{table.c.voiceprint: is_voiceprint for table in (voiceprints, groups, speakers)},
    }


def _is_voiceprint(embedding_size: int, blob: bytes) -> bool:
    """Check the layout of `Voiceprint.to_array`: an embedding and 3 scalars, the last a count."""
    array = np.frombuffer(blob, "<f4")
    return len(array) == embedding_size + 3 and bool(np.isfinite(array).all() and array[-1] >= 1)


def _is_turn_array(blob: bytes) -> bool:
    turns = deserialize_turns(blob)
    return bool(turns) and all(0 <= start <= end < _MAX_MAGNITUDE for start, end in turns)


def _is_string_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_integer_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, int) for item in value)


def _is_tuple_list(item_types: tuple[type, ...], rows: Any) -> bool:
    return all(all(map(isinstance, row, item_types, strict=True)) for row in rows)


def _is_valid(validator: Validator, value: object) -> bool:
    try:
        return validator(value) is not False
    except DecodeError, KeyError, ValueError, TypeError, AttributeError:
        return False


def _build_invalid_value_error(column: sa.Column[Any]) -> InvalidArgumentError:
    return InvalidArgumentError(f"The archive is damaged: {column} has an invalid value.")
