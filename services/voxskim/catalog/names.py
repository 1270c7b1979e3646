"""Resource names, such as `cases/harbor/recordings/7`."""

import hashlib
import re

from voxskim.catalog.db.label_encoding import Label, SpeakerLabel
from voxskim.catalog.db.tables import CaseRow
from voxskim.catalog.errors import InvalidArgumentError

CASE_ID_PATTERN = re.compile(r"[^\W_][\w.-]{0,62}")
CASE_UID_PATTERN = re.compile(r"[0-9a-f]{32}")
NO_CASE_NAME = "-"

_ID_REGEX = r"([1-9][0-9]{0,17})"
_RESOURCE_PATTERN = re.compile(rf"(recordings|speakers|unknowns|voices|changes)/{_ID_REGEX}(?=/|$)")


def hash_case_name(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()


def split_resource_name(name: str) -> tuple[str, str]:
    """Return the case id in `name`, and the resource within it, such as `recordings/7`."""
    collection, _, rest = name.partition("/")
    case, _, rest = rest.partition("/")
    if collection != "cases" or not case:
        raise InvalidArgumentError(
            f"{name[:200]!r} is not a resource name. One starts with cases/CASE."
        )
    resource = _RESOURCE_PATTERN.match(rest)
    return case, resource[0] if resource else ""


class ResourceNames:
    """Formats and parses the resource names of one case."""

    def __init__(self, case: CaseRow) -> None:
        self.case_name = f"cases/{case.name or case.uid}"

    def format_name(self, collection: str, resource_id: int) -> str:
        return f"{self.case_name}/{collection}/{resource_id}"

    def format_label_name(self, label: Label) -> str:
        if isinstance(label, SpeakerLabel):
            return self.format_name("speakers", label.speaker_id)
        return self.format_name("unknowns", label.number)

    def parse_ids(self, name: str, *collections: str) -> list[int]:
        pattern = re.escape(self.case_name) + "".join(
            f"/{collection}/{_ID_REGEX}" for collection in collections
        )
        if not (match := re.fullmatch(pattern, name)):
            expected_form = self.case_name + "".join(
                f"/{collection}/NUMBER" for collection in collections
            )
            problem = f"{name[:200]!r} is not" if name else "The request lacks a name"
            raise InvalidArgumentError(f"{problem} of the form {expected_form}.")
        return list(map(int, match.groups()))

    def parse_id(self, name: str, collection: str) -> int:
        return self.parse_ids(name, collection)[0]
