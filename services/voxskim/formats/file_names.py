"""The metadata in a recording's file name, as cells like those of a call log's row."""

import re

from voxskim.errors import UsageError

type Cells = dict[str, str]

UNIQUE_ID_PATTERN = re.compile(r"(?<!\d)(1\d{9})[.,](\d+)")
"""Asterisk's id of a channel: its Unix time and a sequence number."""

_FREEPBX_PATTERN = re.compile(
    r"(?P<kind>[a-z]+)-(?P<callee>[^-]*)-(?P<caller>.*)"
    r"-(?P<Y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)-(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)"
    r"-(?P<unique_id>(?:.+-)?\d+\.\d+).*",
    re.IGNORECASE,
)
_FREEPBX_DIRECTIONS = {"in": "in", "external": "in", "out": "out", "internal": "internal"}
_FREEPBX_RECEIVING_KINDS = {"exten", "q", "rg"}
_MAX_FREEPBX_NAME_LENGTH = 255  # a file system's limit; a ZIP member's name can be much longer
_MAX_EXTENSION_DIGITS = 5
_DIRECTIVE_PATTERNS = {"Y": r"\d{4}", **dict.fromkeys("ymdHMS", r"\d\d")}
_BOUNDED_PATTERNS = {
    **_DIRECTIVE_PATTERNS,
    "date": r"\d{8}|\d{1,4}[./-]\d\d?[./-]\d{1,4}",
    "time": r"\d\d[:.h-]?\d\d(?:[:.m-]?\d\d)?",
}
_PHONE_NUMBER_PATTERNS = dict.fromkeys(["caller", "callee"], r"\+?\d++|[^/]*?")


def parse_freepbx_name(name: str) -> Cells | None:
    """Parse `KIND-DESTINATION-SOURCE-YYYYMMDD-HHMMSS-UNIQUEID`."""
    if len(name) > _MAX_FREEPBX_NAME_LENGTH or not (match := _FREEPBX_PATTERN.fullmatch(name)):
        return None
    cells = _assemble_time(match.groupdict())
    kind, caller = cells.pop("kind").lower(), cells["caller"]
    cells["direction"] = _FREEPBX_DIRECTIONS.get(kind, "")
    if kind in _FREEPBX_RECEIVING_KINDS:
        is_extension = caller.isdecimal() and len(caller) <= _MAX_EXTENSION_DIGITS
        cells["direction"] = "internal" if is_extension else "in"
    return cells


class NamePattern:
    """A template such as `{caller}_{callee}_%Y%m%d-%H%M%S`, for the end of a file's path.

    `{NAME}` captures a column or a field, `%Y %y %m %d %H %M %S` capture parts of the time, and `*`
    matches any text. The extension may be left out.
    """

    def __init__(self, template: str) -> None:
        self.template = template
        self._names: list[str] = []
        sections = [""]  # each but the first starts with a wildcard
        for token in re.findall(r"\{[^{}]+\}|%.|.", template):
            if token == "*" or (len(token) > 1 and token.strip("%{}") not in _BOUNDED_PATTERNS):
                sections.append("")
            sections[-1] += self._compile_token(token)
        # As in `fnmatch`: the next wildcard can match whatever a section leaves, so a section needs
        # no backtracking. With it, N wildcards would take time of the order len(path) ** N.
        regex = "".join(f"(?>{section})" for section in sections[:-1]) + sections[-1]
        self._pattern = re.compile(rf"(?:.*/)?{regex}(?:\.(?!\d+$)[^./]+)?", re.IGNORECASE)
        if not self._names or len(set(self._names)) < len(self._names):
            raise UsageError(
                f"The name pattern {template!r} must capture each value once,"
                " as in {caller}_{callee}_%Y%m%d-%H%M%S."
            )
        date_part_count = len({"y", "m", "d"} & {name.replace("Y", "y") for name in self._names})
        if date_part_count not in (0, 3):
            raise UsageError(f"The name pattern {template!r} needs all of %Y, %m and %d, or none.")

    def parse(self, path: str) -> Cells | None:
        if not (match := self._pattern.fullmatch(path)):
            return None
        return _assemble_time(dict(zip(self._names, match.groups(), strict=True)))

    def _compile_token(self, token: str) -> str:
        if token == "*":
            return "[^/]*?"
        if len(token) == 1:
            return re.escape(token)
        name = token.strip("%{}")
        if token.startswith("%") and name not in _DIRECTIVE_PATTERNS:
            raise UsageError(
                f"The name pattern {self.template!r} has {token}, which is none of"
                f" %{', %'.join(_DIRECTIVE_PATTERNS)}."
            )
        self._names.append(name)
        return f"({(_BOUNDED_PATTERNS | _PHONE_NUMBER_PATTERNS).get(name, '[^/]+?')})"


def _assemble_time(cells: Cells) -> Cells:
    """Replace the captured parts of the time with the cells `date` and `time`."""
    parts = {name: cells.pop(name) for name in _DIRECTIVE_PATTERNS if name in cells}
    if "d" in parts:
        cells["date"] = f"{parts.get('Y') or '20' + parts['y']}-{parts['m']}-{parts['d']}"
    if "H" in parts:
        cells["time"] = ":".join(parts.get(name, "00") for name in "HMS")
    return cells
