"""Assigning the rows of a manifest to files."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

from voxskim.errors import UsageError
from voxskim.formats.path_index import MatchScore, PathIndex, PathSuffix

if TYPE_CHECKING:
    from voxskim.client.manifest import Manifest, ManifestEntry

_MAX_ERRORS_SHOWN = 10

get_call_values = attrgetter("started_at", "caller", "callee", "direction", "tags", "id")


def match_entries(
    manifest: Manifest, paths: Sequence[Path]
) -> tuple[dict[Path, ManifestEntry], list[str]]:
    """Return the entry of each of `paths` that has one, and warnings about the other rows."""
    index = PathIndex(paths, manifest.directory, manifest.is_on_disk)
    entries_by_suffix: dict[PathSuffix, list[ManifestEntry]] = defaultdict(list)
    id_matches = []
    for entry in manifest.entries:
        suffix, file_indices = _locate_entry(entry, index)
        if suffix:
            entries_by_suffix[suffix].append(entry)
        id_matches += [(file_index, entry) for file_index in file_indices]

    entries_by_file: dict[int, list[ManifestEntry]] = defaultdict(list)
    score_by_file: dict[int, MatchScore] = {}
    errors = []
    candidates = [(*index.find_best_matches(s), rows) for s, rows in entries_by_suffix.items()]
    for score, file_indices, entries in sorted(candidates, key=itemgetter(0), reverse=True):
        if all(score_by_file.get(file_index, score) > score for file_index in file_indices):
            continue  # other rows name these files better
        score_by_file[file_indices[0]] = score
        entries_by_file[file_indices[0]] += entries
        if len(file_indices) > 1:
            choices = " or ".join(str(paths[file_index]) for file_index in file_indices[:2])
            errors += [
                f"{entry.location}: {entry.file or entry.keys[0]!r} can be {choices};"
                " give more of its path"
                for entry in entries
            ]
    for file_index, entry in id_matches:
        entries_by_file[file_index].append(entry)

    matched = {}
    for file_index, entries in entries_by_file.items():
        best = matched[paths[file_index]] = max(entries, key=attrgetter("rank"))
        for entry in entries:
            if entry.error:
                errors.append(f"{entry.location}: {entry.error}")
            elif entry is not best and _is_conflict(entry, best):
                errors.append(
                    f"{entry.location}: it disagrees with {best.location} about"
                    f" {paths[file_index]}; keep one, or add a column 'status' that says which"
                    " was answered"
                )
    raise_row_errors(manifest.name, errors)

    used_ids = {id(entry) for entries in entries_by_file.values() for entry in entries}
    unused = [entry for entry in manifest.entries if id(entry) not in used_ids]
    warnings = list(manifest.warnings)
    if missing := [f"{entry.file} ({entry.location})" for entry in unused if entry.file]:
        files = format_truncated_list(missing)
        warnings.insert(0, f"{manifest.name} has rows for files that were not given: {files}")
    return matched, warnings


def raise_row_errors(name: str, errors: list[str]) -> None:
    """Raise `UsageError` for `errors` of the form "cause; remedy", stating each remedy once."""
    lines, remedies = [], set()
    for message in errors:
        cause, _, remedy = message.rpartition("; ")
        lines.append(cause if cause and remedy in remedies else message)
        remedies.add(remedy)
    if lines:
        raise UsageError(f"{name}, " + format_truncated_list(lines, "\n  ", _MAX_ERRORS_SHOWN))


def format_truncated_list(items: list[str], separator: str = ", ", max_count: int = 3) -> str:
    more = [f"and {len(items) - max_count} more"] if len(items) > max_count else []
    return separator.join(items[:max_count] + more)


def _locate_entry(entry: ManifestEntry, index: PathIndex) -> tuple[PathSuffix, list[int]]:
    """Return the path suffix that `entry` names, or else the files that have its id."""
    if entry.file:
        name = entry.file.partition("?")[0] if "://" in entry.file else entry.file
        if suffix := index.find_longest_suffix(name):
            return suffix, []
        numbered = index.find_by_number(name)
        if file_indices := numbered if len(numbered) == 1 else index.find_by_unique_id(name):
            return (), file_indices
        return (), []
    for key in entry.keys:
        if file_indices := index.find_by_unique_id(key):
            return (), file_indices
        # Dialplans store the name in `userfield`, often as `audio:NAME`.
        if suffix := index.find_longest_suffix(key.removeprefix("audio:")):
            return suffix, []
    return (), []


def _is_conflict(entry: ManifestEntry, best: ManifestEntry) -> bool:
    """Return whether the rows differ, and neither a status nor a shared id explains it."""
    is_same_call = not set(entry.keys).isdisjoint(best.keys) or (
        # Parallel attempts: a ring group dials several numbers at once.
        entry.started_at is not None
        and (entry.started_at, entry.caller, entry.id) == (best.started_at, best.caller, best.id)
        and entry.fields != best.fields
    )
    return (
        entry.rank == best.rank
        and not is_same_call
        and get_call_values(entry) != get_call_values(best)
    )
