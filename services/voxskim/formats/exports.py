"""RTTM, CSV and terminal tables, with user-supplied text escaped."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from rich.cells import cell_len

type Cell = str | int | float | None

_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# A spreadsheet set to another separator starts a cell after each semicolon or tab.
_FORMULA_START_PATTERN = re.compile(r"""([;\t\n])(?=[\s"]*[=+@-])""")
# Each exported table that names files or recordings has one of these, and no call log does.
_EXPORT_HEADINGS = {"llr", "length_seconds", "recordings", "principal", "raised_at", "made_at"}


def sanitize_rttm_field(text: str) -> str:
    return re.sub(r"\s", "_", text)


def format_rttm(turns: Iterable[tuple[str, float, float, str]]) -> str:
    """Return RTTM for turns given as file id, start, end and speaker."""
    return "".join(
        f"SPEAKER {sanitize_rttm_field(file)} 1 {start:.3f} {end - start:.3f}"
        f" <NA> <NA> {sanitize_rttm_field(speaker)} <NA> <NA>\n"
        for file, start, end, speaker in turns
    )


def generate_file_ids(paths: Sequence[PurePath]) -> list[str]:
    """Return each file's stem, plus its directories or extension if stems collide in RTTM."""
    indices_by_stem = defaultdict(list)
    for index, path in enumerate(paths):
        indices_by_stem[sanitize_rttm_field(path.stem)].append(index)
    ids = [path.stem for path in paths]
    used_ids = set(indices_by_stem)
    for indices in indices_by_stem.values():
        if len(indices) == 1:
            continue
        directories = [paths[index].parent.parts for index in indices]
        depth = max(map(len, directories))
        common_depth = next(
            (n for n in range(depth) if len({f[: n + 1] for f in directories}) > 1), depth
        )
        are_directories_distinct = len(set(directories)) == len(directories)
        for index, directory in zip(indices, directories, strict=True):
            name = paths[index].stem if are_directories_distinct else paths[index].name
            ids[index] = base_id = "_".join([*directory[common_depth:], name]).lstrip("/")
            suffix = 1
            while sanitize_rttm_field(ids[index]) in used_ids:
                suffix += 1
                ids[index] = f"{base_id}-{suffix}"
            used_ids.add(sanitize_rttm_field(ids[index]))
    return ids


def format_csv(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    """Return CSV. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(
        [_escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return file.getvalue()


def is_export_header(headings: Sequence[str]) -> bool:
    """Return whether `headings` is the header of a CSV file that a command wrote."""
    return all(re.fullmatch(r"[a-z0-9_]+", heading) for heading in headings[:4]) and (
        not _EXPORT_HEADINGS.isdisjoint(headings)
    )


def _escape_formula(text: str) -> str:
    return _FORMULA_START_PATTERN.sub(r"\1'", "\n" + text.replace("\r", "\n"))[1:]


def escape_control_characters(text: str) -> str:
    """Escape terminal control characters and bidirectional overrides in `text`."""
    return _CONTROL_CHARACTER_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)


def format_table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    """Return aligned columns, omitting empty ones. Floats get one decimal."""
    columns = []
    for title, *cells in zip(header, *rows, strict=True):
        texts = [title, *map(_format_cell, cells)]
        if cells and not any(texts[1:]):
            continue
        width = max(map(cell_len, texts))
        is_numeric = any(isinstance(cell, int | float) for cell in cells)
        padded_texts = [(text, " " * (width - cell_len(text))) for text in texts]
        columns.append([pad + text if is_numeric else text + pad for text, pad in padded_texts])
    return "".join("  ".join(line).rstrip() + "\n" for line in zip(*columns, strict=True))


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.1f}"
    return "" if cell is None else escape_control_characters(str(cell))


def format_duration(seconds: float) -> str:
    minutes, remaining_seconds = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}:{remaining_seconds:02}"
    return f"{minutes // 60}:{minutes % 60:02}:{remaining_seconds:02}"
