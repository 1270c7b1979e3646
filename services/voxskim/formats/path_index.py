"""Matching the paths and ids in a manifest to files."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from voxskim.audio.discovery import fold_name, normalize_filename
from voxskim.formats.file_names import UNIQUE_ID_PATTERN

type PathSuffix = tuple[str, ...]
"""The last parts of a path."""
type MatchScore = tuple[int, int]
"""The number of trailing parts that match after case folding, and the number that match exactly."""

_SCIENTIFIC_ID_PATTERN = re.compile(r"1[.,](\d{9})(\d+)E\+?0?9", re.IGNORECASE)


class PathIndex:
    """Finds files by path suffix, case-insensitively and with or without the extension.

    A file is identified by its index in `paths`, because hashing a `Path` is slow.
    """

    def __init__(
        self, paths: Iterable[Path], base_directory: Path | None, is_on_disk: bool = True
    ) -> None:
        """`base_directory` contains the manifest, which `is_on_disk` unless it is in an archive."""
        self._base_directory = os.fspath(base_directory) if base_directory else None
        self._is_on_disk = is_on_disk
        resolve: Callable[[str], str] = os.path.realpath if is_on_disk else os.path.abspath
        self._resolve = functools.cache(resolve)
        self._fold = functools.cache(fold_name)
        split_directory = functools.cache(
            lambda directory: _split_path(normalize_filename(os.path.abspath(directory)))  # noqa: PTH100
        )
        self._parts: list[PathSuffix] = []
        self._index_by_location: dict[tuple[str, str], int] = {}
        self._indices_by_suffix: dict[PathSuffix, list[int]] = defaultdict(list)
        self._extended_suffixes: set[PathSuffix] = set()
        for index, path in enumerate(paths):
            directory, name = os.path.split(path)
            name = normalize_filename(name)
            self._parts.append((*split_directory(directory), name))
            folded_name = fold_name(name)
            for last_part in {folded_name, folded_name.rpartition(".")[0] or folded_name}:
                self._indices_by_suffix[last_part,].append(index)
                self._index_by_location[self._resolve(directory), last_part] = index

    def find_longest_suffix(self, path_text: str) -> PathSuffix:
        """Return the longest suffix of `path_text` that some file has. It may be empty."""
        parts = _split_path(path_text)
        name = fold_name(parts[-1])
        if (name,) not in self._indices_by_suffix:
            return ()
        min_length = 1
        if self._base_directory is not None:
            directory = self._resolve("/".join((self._base_directory, *parts[:-1])))
            if (index := self._index_by_location.get((directory, name))) is not None:
                return (*self._parts[index][:-1], parts[-1])
            if self._is_on_disk and os.path.isfile(f"{directory}/{parts[-1]}"):  # noqa: PTH113 (never raises)
                min_length = len(parts)  # only a copy with the same full relative path may match
        length = 1
        while length < len(parts) and self._list_indices(parts[-length - 1 :]):
            length += 1
        return parts[-length:] if length >= min_length else ()

    def find_best_matches(self, suffix: PathSuffix) -> tuple[MatchScore, list[int]]:
        """Return the best score of `suffix`, and the files that have that score."""
        exact_counts = {
            index: sum(
                map(str.__eq__, reversed(suffix), reversed(self._parts[index]), strict=False)
            )
            for index in self._list_indices(suffix)
        }
        max_exact_count = max(exact_counts.values())
        return (len(suffix), max_exact_count), [
            index for index, count in exact_counts.items() if count == max_exact_count
        ]

    def find_by_unique_id(self, text: str) -> list[int]:
        """Return the files whose name has the Asterisk id in `text`."""
        if scientific := _SCIENTIFIC_ID_PATTERN.fullmatch(text):
            text = f"1{scientific[1]}.{scientific[2]}"
        match = UNIQUE_ID_PATTERN.search(text) or UNIQUE_ID_PATTERN.fullmatch(f"{text}.0")
        indices_by_sequence = self._indices_by_unique_id.get(match[1]) if match else None
        if not (match and indices_by_sequence):
            return []
        if match[2] in indices_by_sequence:
            return indices_by_sequence[match[2]]
        # A spreadsheet reads the id as a decimal, and drops its trailing zeros.
        padded = [key for key in indices_by_sequence if key.rstrip("0") == match[2]]
        return indices_by_sequence[padded[0]] if len(padded) == 1 else []

    def find_by_number(self, text: str) -> list[int]:
        """Return the files named `text` with leading zeros, which a spreadsheet drops."""
        return self._indices_by_number.get(text, [])

    @functools.cached_property
    def _indices_by_unique_id(self) -> dict[str, dict[str, list[int]]]:
        indices: dict[str, dict[str, list[int]]] = defaultdict(dict)
        for index, parts in enumerate(self._parts):
            if match := UNIQUE_ID_PATTERN.search(parts[-1]):
                indices[match[1]].setdefault(match[2], []).append(index)
        return indices

    @functools.cached_property
    def _indices_by_number(self) -> dict[str, list[int]]:
        indices = defaultdict(list)
        for index, parts in enumerate(self._parts):
            if (stem := parts[-1].rpartition(".")[0]).isdecimal():
                indices[stem.lstrip("0") or "0"].append(index)
        return indices

    def _list_indices(self, suffix: PathSuffix) -> list[int]:
        """Return the files that end in `suffix`. Only repeated names need an index."""
        key: PathSuffix = (fold_name(suffix[-1]),)
        indices = self._indices_by_suffix.get(key, [])
        while len(key) < len(suffix) and len(indices) > 1:
            if key not in self._extended_suffixes:
                self._extended_suffixes.add(key)
                for index in indices:
                    if len(parts := self._parts[index]) > len(key):
                        directory = self._fold(parts[-len(key) - 1])
                        self._indices_by_suffix[directory, *key].append(index)
            key = (self._fold(suffix[-len(key) - 1]), *key)
            indices = self._indices_by_suffix.get(key, [])
        if len(indices) == 1:
            directories = self._parts[indices[0]][-len(suffix) : -1]
            if directories != suffix[:-1] and (
                list(map(self._fold, directories)) != list(map(self._fold, suffix[:-1]))
            ):
                return []
        return indices


def _split_path(path: str) -> PathSuffix:
    return tuple(path.replace("\\", "/").split("/"))
