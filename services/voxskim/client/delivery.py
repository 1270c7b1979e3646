"""Reading a delivery: its files, legs, manifests and file names. Nothing is decoded or stored."""

import functools
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import time, timedelta
from pathlib import Path

from voxskim.audio.discovery import StrPaths, list_paths, normalize_filename
from voxskim.audio.raw_format import RawFormat
from voxskim.audio.sources import (
    InputFile,
    RecordingSource,
    get_call_path,
    list_input_files,
    pair_legs,
)
from voxskim.client.manifest import (
    EntryParser,
    Manifest,
    ManifestEntry,
    NotAManifestError,
    read_manifest,
)
from voxskim.client.manifest_matching import (
    format_truncated_list,
    get_call_values,
    match_entries,
    raise_row_errors,
)
from voxskim.errors import UnreadableAudioError, UsageError
from voxskim.formats import tables
from voxskim.formats.call_log_columns import METADATA_HEADINGS, parse_column_options
from voxskim.formats.call_times import join_date_and_time
from voxskim.formats.file_names import UNIQUE_ID_PATTERN, Cells, NamePattern, parse_freepbx_name

_EMPTY_ENTRY = ManifestEntry("")
_MAX_LEG_OFFSET = timedelta(seconds=5)
_ZONE_STEP_SECONDS = 900


@dataclass(frozen=True)
class DeliveryOptions:
    time_zone: str = "UTC"
    region: str | None = None
    date_order: str | None = None
    columns: Sequence[str] = ()  # each HEADING=FIELD
    name_pattern: str | None = None
    raw_format: str | None = None  # ENCODING:RATE:CHANNELS


@dataclass(frozen=True, slots=True)
class DeliveredRecording:
    source: RecordingSource
    entry: ManifestEntry
    manifest_name: str = ""  # of the manifest that has its row
    is_name_parsed: bool = False


@dataclass(frozen=True)
class Delivery:
    recordings: list[DeliveredRecording]
    manifest_paths: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_delivery(
    paths: StrPaths,
    options: DeliveryOptions | None = None,
    manifest_paths: StrPaths | None = None,
) -> Delivery:
    """Read files, directories and ZIP archives. Raise `UsageError` if a manifest is wrong.

    If `manifest_paths` is None, the manifests are the call logs among `paths`.
    """
    files, table_files = list_input_files(paths)
    if manifest_paths is not None:
        table_files = [
            _find_manifest_file(path, table_files) for path in list_paths(manifest_paths)
        ]
    return describe_files(
        files, table_files, options or DeliveryOptions(), manifest_paths is not None
    )


def describe_files(
    files: Sequence[InputFile],
    table_files: Sequence[InputFile],
    options: DeliveryOptions,
    are_tables_explicit: bool = False,
) -> Delivery:
    """Pair the legs in `files`, and find the metadata of each recording.

    Unless `are_tables_explicit`, those of `table_files` that are not call logs are skipped.
    """
    raw_format = RawFormat.parse(options.raw_format) if options.raw_format else None
    warnings: list[str] = []
    manifests = _read_manifests(table_files, options, are_tables_explicit, warnings)
    groups = pair_legs(files)
    # A row may name either leg, or the call without the suffix of a leg.
    aliases = [
        [legs[0].path]
        if len(legs) == 1
        else [get_call_path(legs[0].path), legs[0].path, legs[1].path]
        for legs in groups
    ]
    paths = list(dict.fromkeys(path for paths in aliases for path in paths))
    is_standalone = are_tables_explicit and len(manifests) == 1
    rows = _match_manifests(list(manifests.values()), paths, is_standalone, warnings)

    calls: list[tuple[tuple[InputFile, ...], list[Path]]] = []
    for legs, paths in zip(groups, aliases, strict=True):
        if len(legs) > 1 and _are_separate_calls(*(rows.get(leg.path) for leg in legs)):
            calls += [((leg,), [leg.path]) for leg in legs]
        else:
            calls.append((legs, paths))
    name_entries = _parse_names([paths[0] for _, paths in calls], options, warnings)

    recordings = []
    for (legs, paths), name_entry in zip(calls, name_entries, strict=True):
        entry, manifest_name = next(filter(None, map(rows.get, paths)), (_EMPTY_ENTRY, ""))
        is_raw = raw_format and (len(files) == 1 or raw_format.applies_to(legs[0].path))
        recordings.append(
            DeliveredRecording(
                RecordingSource(legs, raw_format if is_raw else None),
                merge_entries(entry, name_entry) if name_entry else entry,
                manifest_name,
                name_entry is not None,
            )
        )
    if manifests and (missing := [str(r.source.path) for r in recordings if not r.manifest_name]):
        subject = "No manifest has a row"
        if len(manifests) == 1:
            subject = f"{next(iter(manifests.values())).name} has no row"
        warnings.append(f"{subject} for {format_truncated_list(missing)}")
    if raw_format and recordings and not any(r.source.raw_format for r in recordings):
        warnings.append(f"The raw format {raw_format} applies to no file. Give one file at a time.")
    warnings += _check_time_zone(recordings, options.time_zone)
    return Delivery(recordings, list(manifests), warnings)


def merge_entries(entry: ManifestEntry, fallback: ManifestEntry) -> ManifestEntry:
    """Fill the empty values of `entry` from `fallback`, and combine their tags and fields."""
    started_at = entry.started_at or fallback.started_at
    if started_at and fallback.started_at and started_at.time() == time():
        is_same_day = timedelta() <= fallback.started_at - started_at < timedelta(days=1)
        started_at = fallback.started_at if is_same_day else started_at  # a date has less detail
    return replace(
        entry,
        started_at=started_at,
        caller=entry.caller or fallback.caller,
        callee=entry.callee or fallback.callee,
        direction=entry.direction or fallback.direction,
        tags=tuple(dict.fromkeys(entry.tags + fallback.tags)),
        id=entry.id or fallback.id,
        fields={**fallback.fields, **entry.fields},
        keys=entry.keys or fallback.keys,
    )


def _find_manifest_file(path: Path, table_files: Sequence[InputFile]) -> InputFile:
    """Return the file `path`, which may be in one of the archives."""
    members = [
        file
        for file in table_files
        if file.content and path in (file.path, Path(file.relative_path))
    ]
    return members[0] if len(members) == 1 and not os.path.exists(path) else InputFile(path)  # noqa: PTH110 (never raises)


def _read_manifests(
    table_files: Sequence[InputFile],
    options: DeliveryOptions,
    are_explicit: bool,
    warnings: list[str],
) -> dict[Path, Manifest]:
    read = functools.partial(
        read_manifest,
        timezone=options.time_zone,
        region=options.region,
        date_order=options.date_order,
        columns=parse_column_options(options.columns),
    )
    manifests = {}
    for file in table_files:
        try:
            manifest = read(
                file.path if file.content is None else _read_content(file), name=str(file.path)
            )
        except NotAManifestError as error:
            if are_explicit:
                raise
            warnings.append(f"Not used as a manifest: {error}")
            continue
        if are_explicit or not manifest.is_export:
            is_on_disk = file.content is None
            manifests[file.path] = replace(
                manifest, directory=file.path.parent, is_on_disk=is_on_disk
            )
    return manifests


def _read_content(file: InputFile) -> bytes:
    try:
        with file.open() as stream:
            return stream.read(tables.MAX_TABLE_BYTES + 1)
    except (OSError, UnreadableAudioError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"{file.path} cannot be read: {cause}.") from None


def _match_manifests(
    manifests: Sequence[Manifest], paths: Sequence[Path], is_standalone: bool, warnings: list[str]
) -> dict[Path, tuple[ManifestEntry, str]]:
    """Return the entry of each of `paths` that has one, and the name of its manifest.

    A manifest applies to the files in its directory and below, and a nearer one wins. If there are
    none, it applies to the nearest parent that has some. If `is_standalone`, a manifest without
    files directly beside it applies to all.
    """
    if not (manifests and paths):
        return {}
    get_parts = functools.cache(lambda directory: Path(os.path.abspath(directory)).parts)  # noqa: PTH100 (collapses "..")
    paths_by_directory = defaultdict(list)
    for path in paths:
        paths_by_directory[get_parts(os.path.dirname(path))].append(path)  # noqa: PTH120 (faster)
    ancestors = {parts[:end] for parts in paths_by_directory for end in range(len(parts) + 1)}
    scopes = []
    for manifest in manifests:
        scope = get_parts(os.fspath(manifest.directory or ""))
        is_beside_files = scope in ancestors
        if is_standalone and scope not in paths_by_directory:
            scope = ()
        while scope not in ancestors:
            scope = scope[:-1]
        scopes.append(((len(scope), is_beside_files), scope, manifest))

    rows: dict[Path, tuple[ManifestEntry, str]] = {}
    priorities = {}
    for priority, scope, manifest in sorted(scopes, key=lambda item: item[0], reverse=True):
        priorities[manifest.name] = priority
        scope_paths = [
            path
            for parts, directory_paths in paths_by_directory.items()
            if parts[: len(scope)] == scope
            for path in directory_paths
        ]
        matched, manifest_warnings = match_entries(manifest, scope_paths)
        warnings += manifest_warnings
        for path, entry in matched.items():
            earlier, earlier_name = rows.setdefault(path, (entry, manifest.name))
            if earlier is entry or priorities[earlier_name] != priority:
                continue
            values = zip(get_call_values(earlier), get_call_values(entry), strict=True)
            if entry.rank == earlier.rank and any(a and b and a != b for a, b in values):
                raise UsageError(
                    f"{earlier_name}, {earlier.location}, and {manifest.name}, {entry.location},"
                    f" disagree about {path}. Choose one with --manifest."
                )
            rows[path] = (
                (merge_entries(entry, earlier), manifest.name)
                if entry.rank > earlier.rank
                else (merge_entries(earlier, entry), earlier_name)
            )
    return rows


def _are_separate_calls(*rows: tuple[ManifestEntry, str] | None) -> bool:
    """Return whether a manifest gives `NAME-in` and `NAME-out` different times."""
    times = [row[0].started_at for row in rows if row and row[0].started_at]
    return bool(times) and max(times) - min(times) > _MAX_LEG_OFFSET


def _parse_names(
    paths: Sequence[Path], options: DeliveryOptions, warnings: list[str]
) -> list[ManifestEntry | None]:
    """Return the metadata in each name, by the stated pattern or else as FreePBX writes it."""
    pattern = NamePattern(options.name_pattern) if options.name_pattern else None
    stated = [
        pattern.parse(normalize_filename(path.as_posix())) if pattern else None for path in paths
    ]
    rows = [
        cells or parse_freepbx_name(normalize_filename(path.name))
        for path, cells in zip(paths, stated, strict=True)
    ]
    for cells in filter(None, rows):
        parts = (cells.get(column, "") for column in ("started_at", "date", "time"))
        cells["started_at"] = join_date_and_time(*parts)
    parser = EntryParser(
        options.time_zone, options.region, options.date_order, list(filter(None, rows))
    )
    entries = [parser.parse_entry(cells, _get_fields(cells)) if cells else None for cells in rows]
    errors = [
        (f"{path}: {entry.error}", cells)
        for path, entry, cells in zip(paths, entries, stated, strict=True)
        if entry and entry.error
    ]
    raise_row_errors("In a file name", [message for message, cells in errors if cells])
    if errors:
        warnings.append(f"Names not used: {format_truncated_list([error[0] for error in errors])}")
    if pattern and (
        missed := [str(p) for p, cells in zip(paths, stated, strict=True) if not cells]
    ):
        warnings.append(f"{pattern.template!r} does not match {format_truncated_list(missed)}")
    return [entry if entry and not entry.error else None for entry in entries]


def _get_fields(cells: Cells) -> Mapping[str, str]:
    return {
        key.replace("unique_id", "uniqueid"): value
        for key, value in cells.items()
        if key not in METADATA_HEADINGS
    }


def _check_time_zone(recordings: Sequence[DeliveredRecording], time_zone: str) -> list[str]:
    """Warn if most times differ from the Unix time in Asterisk's ids by a zone's offset."""
    offsets = [
        entry.started_at.timestamp() - int(match[1])
        for entry in (recording.entry for recording in recordings)
        if entry.started_at and entry.keys and (match := UNIQUE_ID_PATTERN.search(entry.keys[0]))
    ]
    wrong_offsets = [
        offset
        for offset in offsets
        if _ZONE_STEP_SECONDS < abs(offset) <= 86400 and (offset + 5) % _ZONE_STEP_SECONDS <= 10
    ]
    if 2 * len(wrong_offsets) <= len(offsets):
        return []
    return [
        f"Read in {time_zone}, the times differ from the calls' unique ids by"
        f" {wrong_offsets[0] / 3600:+.3g} hours. Give the recorder's zone with --timezone."
    ]
