"""The index on which privilege matches: `lookup_keys`, and `recordings.call_id`.

Recordings share a `call_id` if they have an identical file, or may be legs of one call. A link is
never removed, so that a later change of metadata cannot lift a privilege.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time
from pathlib import PurePosixPath
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from voxskim.catalog.clock import MICROSECONDS_PER_SECOND
from voxskim.catalog.db.phone_lookup import list_phone_lookup_keys
from voxskim.catalog.db.rows import Condition, batch_ids
from voxskim.catalog.db.statistics import refresh_planner_statistics
from voxskim.catalog.db.tables import RecordingRow, lookup_keys, recordings
from voxskim.catalog.resources import CaseRepository
from voxskim.formats.phone_numbers import list_phone_match_keys

_MAX_HEADER_BYTES = 256  # files up to this size hold no speech, and unrelated calls share them
_MAX_START_SKEW_SECONDS = 2  # of legs that have only their numbers in common
_MAX_NAMED_LEG_SKEW_SECONDS = 120  # of legs that their file names link
_BATCH_SIZE = 400  # each recording has about ten keys to look up
_LEG_STEM_PATTERN = re.compile(r"(.+)[-_. ](?:in|out|rx|tx|recv|trans)")
# By the kind of a file, the kinds that it is linked to if their names have the same stem.
_LINKED_NAME_KINDS = {
    "leg": ("leg", "pair", "mix"),
    "pair": ("leg", "mix"),
    "mix": ("leg", "pair"),
}


def index_recordings(repository: CaseRepository, recording_ids: Iterable[int]) -> None:
    """Index recordings that an older version stored, or whose name, time or numbers changed."""
    for batch_index, batch in enumerate(batch_ids(recording_ids, _BATCH_SIZE)):
        if batch_index.bit_count() == 1:  # each time that the number of indexed recordings doubles
            refresh_planner_statistics(repository.connection, [lookup_keys, recordings])
        in_batch = recordings.c.id.in_(batch)
        repository.update_rows(
            recordings, in_batch, recordings.c.call_id.is_(None), call_id=recordings.c.id
        )
        repository.delete_rows(lookup_keys, lookup_keys.c.recording_id.in_(batch))
        index_new_recordings(repository, repository.list_rows(recordings, in_batch))


def index_new_recordings(repository: CaseRepository, rows: Sequence[RecordingRow]) -> None:
    """Index `rows`, which have a `call_id` and no lookup keys."""
    time_zone = ZoneInfo(repository.case.time_zone)
    key_rows = [
        {"key": key, "recording_id": row.id}
        for row in rows
        for key in _list_stored_keys(row, time_zone)
    ]
    repository.insert_rows(lookup_keys, key_rows)
    _merge_calls(repository, _iter_linked_call_ids(repository, rows, time_zone))


def list_content_digests(recording: RecordingRow) -> set[str]:
    """Return the digests of the originals that are large enough to identify a call."""
    originals = (recording.sha256, recording.size), (recording.second_sha256, recording.second_size)
    return {digest for digest, size_bytes in originals if size_bytes > _MAX_HEADER_BYTES}


def build_shared_content_filter(repository: CaseRepository, recording: RecordingRow) -> Condition:
    """Return the condition on `recordings` that one of its originals is one of `recording`."""
    sharing_ids = repository.select(lookup_keys.c.recording_id).where(
        lookup_keys.c.key.in_(_list_content_keys(recording))
    )
    return recordings.c.id.in_(sharing_ids) & (recordings.c.id != recording.id)


def _list_stored_keys(recording: RecordingRow, time_zone: ZoneInfo) -> set[str]:
    keys = _list_content_keys(recording) | list_phone_lookup_keys(recording)
    if not recording.enrollment:
        kind, stem_digest = _classify_file_name(recording)
        keys |= {f"{kind}:{stem_digest}", *_list_start_keys(recording, time_zone, 0)}
    return keys


def _list_content_keys(recording: RecordingRow) -> set[str]:
    return {f"sha256:{digest}" for digest in list_content_digests(recording)}


def _list_name_keys(recording: RecordingRow) -> set[str]:
    """Return the keys under which the other legs of `recording` would be stored."""
    if recording.enrollment:
        return set()
    kind, stem_digest = _classify_file_name(recording)
    return {f"{linked_kind}:{stem_digest}" for linked_kind in _LINKED_NAME_KINDS[kind]}


def _classify_file_name(recording: RecordingRow) -> tuple[str, str]:
    """Return a key of `_LINKED_NAME_KINDS`, and the digest of the stem without a leg's suffix."""
    path = PurePosixPath((recording.file or recording.external_id).casefold())
    # The end of a name such as `1772547727.12-in` is not an extension.
    stem = path.stem if path.suffix[1:].isalnum() and not path.suffix[1:].isdigit() else path.name
    if match := _LEG_STEM_PATTERN.fullmatch(stem):
        return "pair" if recording.second_original_key else "leg", _hash_text(match[1])
    return "mix", _hash_text(stem)


def _list_start_keys(recording: RecordingRow, time_zone: ZoneInfo, skew_seconds: int) -> set[str]:
    """Return a key for the two numbers at each second within `skew_seconds` of the start."""
    if not (recording.started_at and recording.caller and recording.callee):
        return set()
    start_second = recording.started_at // MICROSECONDS_PER_SECOND
    if datetime.fromtimestamp(start_second, time_zone).time() == time.min:
        return set()  # only its date is known
    numbers = list_phone_match_keys(recording.caller) | list_phone_match_keys(recording.callee)
    digest = _hash_text(" ".join(sorted(numbers)))
    seconds = range(start_second - skew_seconds, start_second + skew_seconds + 1)
    return {f"start:{digest}:{second}" for second in seconds}


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _iter_linked_call_ids(
    repository: CaseRepository, rows: Sequence[RecordingRow], time_zone: ZoneInfo
) -> Iterator[tuple[int, int]]:
    """Yield the `call_id` of one of `rows` with that of each recording that it is linked to."""
    probes = defaultdict[str, list[tuple[RecordingRow, bool]]](list)
    for row in rows:
        start_keys = _list_start_keys(row, time_zone, _MAX_START_SKEW_SECONDS)
        for key in _list_content_keys(row) | start_keys:
            probes[key].append((row, False))
        for key in _list_name_keys(row):
            probes[key].append((row, True))
    is_probed = lookup_keys.c.key.in_(list(probes))
    matches = repository.list_rows(lookup_keys, is_probed)
    matching_ids = repository.select(lookup_keys.c.recording_id).where(is_probed)
    statement = repository.select(recordings.c.id, recordings.c.call_id, recordings.c.started_at)
    calls_by_recording_id = {
        recording_id: (call_id, started_at)
        for recording_id, call_id, started_at in repository.fetch_all(
            statement.where(recordings.c.id.in_(matching_ids))
        )
    }
    max_skew_us = _MAX_NAMED_LEG_SKEW_SECONDS * MICROSECONDS_PER_SECOND
    for match in matches:
        call_id, started_at = calls_by_recording_id[match.recording_id]
        for row, is_name_key in probes[match.key]:
            has_both_times = started_at and row.started_at
            is_other_time = has_both_times and abs(started_at - row.started_at) > max_skew_us
            if row.call_id and call_id and not (is_name_key and is_other_time):
                yield row.call_id, call_id


def _merge_calls(repository: CaseRepository, links: Iterable[tuple[int, int]]) -> None:
    """Give each connected component of `links` its lowest `call_id`."""
    parents: dict[int, int] = {}

    def find_root(call_id: int) -> int:
        while call_id in parents:
            call_id = parents[call_id]
        return call_id

    for link in links:
        root, other_root = sorted(map(find_root, link))
        if root != other_root:
            parents[other_root] = root
    if parents:
        statement = recordings.update().where(
            repository.build_row_filter(recordings), recordings.c.call_id == sa.bindparam("old_id")
        )
        parameters = [{"old_id": call_id, "call_id": find_root(call_id)} for call_id in parents]
        repository.connection.execute(statement, parameters)
