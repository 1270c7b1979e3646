"""The rules for speakers' names, and the labels of voices that have no name."""

import re
import unicodedata
from collections.abc import Iterable

from voxskim.audio.discovery import fold_name
from voxskim.errors import UsageError
from voxskim.formats.exports import sanitize_rttm_field

MAX_SPEAKER_NAME_LENGTH = 256

_RESERVED_NAME_PATTERN = re.compile(r"(unknown|too-little-speech)-\d+")


def format_unknown_label(number: int) -> str:
    return f"unknown-{number}"


def format_too_little_speech_label(number: int) -> str:
    return f"too-little-speech-{number}"


def normalize_speaker_name(name: str) -> str:
    """Return `name` in NFC without surrounding whitespace. Raise if it is empty or too long."""
    name = unicodedata.normalize("NFC", name.strip())
    if not name:
        raise UsageError("A speaker's name is required.")
    # The folded form is indexed, and can be much longer than the name.
    if (length := max(len(name), len(fold_name(name)))) > MAX_SPEAKER_NAME_LENGTH:
        raise UsageError(
            f"A speaker's name has {length:,} characters,"
            f" and the limit is {MAX_SPEAKER_NAME_LENGTH}."
        )
    return name


def validate_speaker_name(name: str) -> str:
    """Return the normalized `name`, or raise `UsageError` if no speaker may have it."""
    name = normalize_speaker_name(name)
    if _RESERVED_NAME_PATTERN.fullmatch(fold_name(name)):
        raise UsageError(f"{name!r} is a label for voices without a name. Rename the speaker.")
    return name


def get_collision_key(name: str) -> str:
    """Return a key that is equal for names that differ only in case, spacing or RTTM's `_`."""
    return sanitize_rttm_field(fold_name(name))


def validate_speaker_names(names: Iterable[str]) -> None:
    """Raise `UsageError` unless all `names` are valid and remain distinct in every export."""
    name_by_key: dict[str, str] = {}
    for name in map(validate_speaker_name, names):
        if (other_name := name_by_key.setdefault(get_collision_key(name), name)) != name:
            raise UsageError(
                f"The speakers {other_name!r} and {name!r} are identical in RTTM. Rename one."
            )


def assign_rttm_names(names: Iterable[str]) -> dict[str, str]:
    """Map each name to a distinct RTTM field. A later name that collides gets `-2`, `-3`, ..."""
    fields = {name: sanitize_rttm_field(name) for name in names}
    reserved_fields, assigned_fields = set(fields.values()), set[str]()
    for name, field in fields.items():
        if field in assigned_fields:
            suffix = 2
            while f"{field}-{suffix}" in reserved_fields:
                suffix += 1
            fields[name] = f"{field}-{suffix}"
            reserved_fields.add(fields[name])
        assigned_fields.add(fields[name])
    return fields
