"""Finds labelled audio, and validates it before any of it is decoded."""

import contextlib
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from voxskim.audio.discovery import (
    StrPath,
    StrPaths,
    find_recordings,
    find_speaker_recordings,
    list_audio_entries,
    list_paths,
    normalize_filename,
)
from voxskim.errors import UsageError
from voxskim.evaluation.ground_truth import (
    SpeakerNameResolver,
    TurnsBySpeaker,
    read_probe_key,
    read_reference_turns,
    read_sexes,
)
from voxskim.formats.exports import generate_file_ids


@dataclass(frozen=True)
class Dataset:
    speakers: Path | None = None  # a directory with one subdirectory of audio per person
    calls: dict[Path, TurnsBySpeaker] = field(default_factory=dict)
    probes: dict[str, dict[Path, str]] = field(default_factory=dict)  # set, then path, to person
    label_files: tuple[Path, ...] = ()
    warnings: tuple[str, ...] = ()
    sexes: dict[str, str] = field(default_factory=dict)  # by person, where the labels state it
    transcripts: Path | None = None  # the reference words of `transcribed_calls`
    transcribed_calls: tuple[Path, ...] = ()

    def list_files_by_speaker(self) -> dict[str, list[Path]]:
        return find_speaker_recordings(self.speakers) if self.speakers else {}

    def list_enrollment_files(self) -> list[Path]:
        return [path for paths in self.list_files_by_speaker().values() for path in paths]

    def list_test_files(self) -> list[Path]:
        return [*self.calls, *(path for key in self.probes.values() for path in key)]

    def list_all_files(self) -> list[Path]:
        return [
            *self.list_enrollment_files(),
            *self.list_test_files(),
            *self.transcribed_calls,
            *self.label_files,
        ]


def load_dataset(
    directory: StrPath | None = None,
    *,
    speakers: StrPath | None = None,
    calls: StrPaths = (),
    reference: StrPath | None = None,
    probes: StrPaths | None = (),
    keys: StrPaths = (),
) -> Dataset:
    """Read the labels of a dataset. Parts that are not given are looked up in `directory`.

    There, they are `speakers/`, `calls/` with `reference.rttm`, and either `probes/` with
    `probes.csv` or several `probes/SET/` with `probes/SET.csv`. `probes=None` skips the probes.
    An optional `people.csv` there states each person's sex, and `transcripts.tsv` the words.
    """
    speakers, reference = (Path(path) if path else None for path in (speakers, reference))
    calls, keys = list_paths(calls), list_paths(keys)
    probes = None if probes is None else list_paths(probes)
    if directory:
        if not (directory := Path(directory)).is_dir():
            raise UsageError(f"{directory} is not a directory.")
        speakers = speakers or next(directory.glob("speakers"), None)
        calls = calls or list(directory.glob("calls"))
        reference = reference or (next(directory.glob("reference.rttm"), None) if calls else None)
        probes = None if probes is None else probes or _find_probe_sets(directory / "probes")
    probes = probes or []
    transcripts = next(Path(directory).glob("transcripts.tsv"), None) if directory else None
    if (reference and not calls) or (calls and not (reference or transcripts)):
        raise UsageError("Calls and their reference RTTM go together: --calls and --reference.")
    if len(keys) not in (0, len(probes)):
        raise UsageError(
            f"Give one --key for each --probes, or none: there are {len(keys)} and {len(probes)}."
        )
    enrolled = (find_speaker_recordings(speakers) if speakers else {}).keys()
    if probes and not enrolled:
        raise UsageError("Probes are scored against speakers, and there are none. See --speakers.")

    resolve_name = SpeakerNameResolver(enrolled)
    turns, warnings = (
        read_reference_turns(reference, find_recordings(calls), resolve_name)
        if reference
        else ({}, [])
    )
    if enrolled and turns and enrolled.isdisjoint(set().union(*turns.values())):
        warnings.append(f"{reference} names none of the speakers, so everyone in it is a stranger")
    keys = keys or [_get_default_key_path(path) for path in probes]
    # With this suffix, a dot in a directory's name is not parsed as the start of an extension.
    set_names = generate_file_ids(
        [Path(normalize_filename(f"{path.resolve()}.set")) for path in probes]
    )
    probe_sets = {}
    for name, path, key in zip(set_names, probes, keys, strict=True):
        probe_sets[name], key_warnings = read_probe_key(key, find_recordings(path), resolve_name)
        warnings += key_warnings
        if enrolled.isdisjoint(probe_sets[name].values()):
            raise UsageError(f"{key} names none of the speakers, such as {min(enrolled)}.")
    label_files = (*keys, reference) if reference else tuple(keys)
    label_files += (transcripts,) if transcripts else ()
    transcribed_calls = tuple(find_recordings(calls)) if transcripts and calls else ()
    sexes = {}
    if directory and (people_path := Path(directory, "people.csv")).is_file():
        sexes = read_sexes(people_path, resolve_name)
        label_files += (people_path,)
    return Dataset(
        speakers,
        turns,
        probe_sets,
        label_files,
        tuple(warnings),
        sexes,
        transcripts,
        transcribed_calls,
    )


def check_no_duplicate_recordings(groups: Iterable[Iterable[Path]]) -> None:
    """Reject a recording that is in two of `groups`, where it would be compared with itself."""
    paths_by_digest: dict[bytes, Path] = {}
    for group in groups:
        group_paths = {digest: path for path in group if (digest := _compute_file_digest(path))}
        for digest in group_paths.keys() & paths_by_digest.keys():
            raise UsageError(
                f"{group_paths[digest]} is the same recording as {paths_by_digest[digest]},"
                " which would make the metrics optimistic. Remove one."
            )
        paths_by_digest |= group_paths


def _compute_file_digest(path: Path) -> bytes | None:
    """Return None for an empty or unreadable file, which decoding reports later."""
    with contextlib.suppress(OSError):
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
    return None


def _find_probe_sets(directory: Path) -> list[Path]:
    if not directory.is_dir():
        return []
    if _get_default_key_path(directory).exists() or not any(directory.glob("*.csv")):
        return [directory]
    return [path for path in list_audio_entries(directory) if path.is_dir()] or [directory]


def _get_default_key_path(probes_directory: Path) -> Path:
    if probes_directory.name in ("", ".."):
        probes_directory = probes_directory.resolve()
    return probes_directory.with_name(f"{probes_directory.name}.csv")
