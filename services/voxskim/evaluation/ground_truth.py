"""Reads the ground truth: a reference RTTM for calls, and a key for probes."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from voxskim.audio.discovery import normalize_filename
from voxskim.client.manifest import Manifest, ManifestEntry
from voxskim.errors import UsageError
from voxskim.formats.exports import sanitize_rttm_field
from voxskim.formats.tables import read_csv_table, read_text_file
from voxskim.local.batch import assign_file_ids
from voxskim.speech.voice import Turn

type TurnsBySpeaker = dict[str, list[Turn]]
"""One call's turns, by person."""

_KEY_COLUMN_ALIASES = {
    "probe": "probe file filename recording clip path",
    "speaker": "speaker speakerid person name label",
}
_PEOPLE_COLUMN_ALIASES = {"speaker": _KEY_COLUMN_ALIASES["speaker"], "sex": "sex gender"}
_IGNORED_RTTM_TYPES = re.compile(
    "SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-LEX|NON-SPEECH|FILLER|EDIT|IP|SU|CB|A/P"
)


class SpeakerNameResolver:
    """Maps each spelling of a person's name to one, which is their directory's if enrolled."""

    def __init__(self, speakers: Iterable[str]) -> None:
        self._enrolled_by_rttm_name = {sanitize_rttm_field(name): name for name in speakers}
        self._names_by_folded_name = {
            self._fold_name(name): name for name in self._enrolled_by_rttm_name.values()
        }

    def __call__(self, spelling: str) -> str:
        enrolled = self._enrolled_by_rttm_name.get(sanitize_rttm_field(spelling))
        return enrolled or self._names_by_folded_name.setdefault(
            self._fold_name(spelling), spelling
        )

    @staticmethod
    def _fold_name(name: str) -> str:
        return _strip_leading_zeros(sanitize_rttm_field(name).casefold())


def read_probe_key(
    key_path: Path, probes: Sequence[Path], resolve_name: SpeakerNameResolver
) -> tuple[dict[Path, str], list[str]]:
    """Return the person in each of `probes`, and warnings about unmatched rows and files."""
    rows = read_csv_table(key_path, str(key_path), _KEY_COLUMN_ALIASES).rows
    for row_number, row in rows.items():
        if not all(row.values()):
            raise UsageError(
                f"{key_path}, row {row_number}: it needs both a probe and a speaker, in"
                " columns of those names. A name that is not enrolled stands for a stranger."
            )
    stems_by_spelling = {_strip_leading_zeros(path.stem): path.stem for path in probes}
    stems_by_spelling |= {path.stem: path.stem for path in probes}
    entries = tuple(
        ManifestEntry(
            stems_by_spelling.get(row["probe"], row["probe"]),
            id=resolve_name(row["speaker"]),
            row=row_number,
        )
        for row_number, row in rows.items()
    )
    manifest = Manifest(str(key_path), entries, directory=key_path.parent)
    matched, warnings = manifest.match_paths(probes)
    if not matched:
        raise UsageError(f"{key_path} names none of the probes, such as {probes[0].stem}.")
    return {path: matched[path].id for path in probes if path in matched}, warnings


def read_sexes(path: Path, resolve_name: SpeakerNameResolver) -> dict[str, str]:
    """Return the sex that the table at `path` states for each person, in lower case."""
    rows = read_csv_table(path, str(path), _PEOPLE_COLUMN_ALIASES).rows.values()
    sexes = {
        resolve_name(row["speaker"]): row["sex"].casefold() for row in rows if all(row.values())
    }
    if not sexes:
        raise UsageError(f"{path} has no row with values in both the columns speaker and sex.")
    return sexes


def read_reference_turns(
    reference: Path, calls: Sequence[Path], resolve_name: SpeakerNameResolver
) -> tuple[dict[Path, TurnsBySpeaker], list[str]]:
    """Return each call's turns, and warnings about calls missing from `reference` or `calls`."""
    file_ids = assign_file_ids(calls)
    spellings = [*((path, path.name) for path in calls), *file_ids.items()]
    paths_by_rttm_id = {
        sanitize_rttm_field(normalize_filename(spelling)): path for path, spelling in spellings
    }
    turns: dict[Path, dict[str, set[Turn]]] = defaultdict(lambda: defaultdict(set))
    missing_call_warnings = {}
    for file_id, turn, person in read_rttm(reference):
        if file_id in paths_by_rttm_id:
            turns[paths_by_rttm_id[file_id]][resolve_name(person)].add(turn)
        else:
            missing_call_warnings[file_id] = (
                f"{reference} has turns of {file_id}, which is not among the calls"
            )
    if not turns:
        raise UsageError(
            f"{reference} has turns of none of the calls, such as {file_ids[calls[0]]}."
        )
    unlabelled_call_warnings = [
        f"{reference} has no turns of {path}, so it is left out"
        for path in calls
        if path not in turns
    ]
    turns_by_call = {
        path: {
            person: _merge_overlapping_turns(person_turns)
            for person, person_turns in sorted(turns[path].items())
        }
        for path in calls
        if path in turns
    }
    return turns_by_call, [*unlabelled_call_warnings, *missing_call_warnings.values()]


def read_rttm(path: Path) -> list[tuple[str, Turn, str]]:
    """Return the file id, the turn and the person of each SPEAKER line."""
    turns = []
    for line_number, line in enumerate(read_text_file(path, str(path)).splitlines(), 1):
        record_type, *fields = line.strip("\ufeff\x1a").split() or [";"]
        if record_type.startswith((";", "#")) or _IGNORED_RTTM_TYPES.fullmatch(record_type):
            continue
        try:
            file_id, _, start_text, duration_text, _, _, person, *trailing_fields = fields
            start, duration = (
                float(text.replace(",", ".")) for text in (start_text, duration_text)
            )
            # Otherwise a name that contains a space would be truncated silently.
            has_valid_confidence = re.fullmatch(
                r"<NA>|[\d.,]+", trailing_fields[0] if trailing_fields else "<NA>"
            )
            has_valid_times = min(start, duration) >= 0 and math.isfinite(start + duration)
            if (
                record_type != "SPEAKER"
                or person == "<NA>"
                or len(trailing_fields) > 2
                or not (has_valid_confidence and has_valid_times)
            ):
                raise ValueError
        except ValueError:
            raise UsageError(
                f"{path}, line {line_number}: {line[:120]!r} is not"
                " 'SPEAKER FILE 1 START DURATION <NA> <NA> NAME <NA> <NA>',"
                " with times in seconds and _ for a space in FILE or NAME."
            ) from None
        if duration:
            turns.append((file_id, Turn(start, start + duration), person))
    return turns


def _strip_leading_zeros(name: str) -> str:
    """Strip a number's leading zeros, as a spreadsheet does."""
    return re.sub(r"^0+(?=\d+$)", "", name)


def _merge_overlapping_turns(turns: Iterable[Turn]) -> list[Turn]:
    """Merge one person's overlapping `turns`, which would be scored as two people speaking."""
    merged: list[Turn] = []
    for turn in sorted(turns):
        if merged and turn.start < merged[-1].end - 1e-6:
            merged[-1] = Turn(merged[-1].start, max(merged[-1].end, turn.end))
        else:
            merged.append(turn)
    return merged
