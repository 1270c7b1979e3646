"""Resolution of what users type, such as `Anna`, `unknown-3` or `call1.wav`, to resources."""

import difflib
import re
from pathlib import PurePath

from voxskim import v1
from voxskim.client.case.search import SearchMethods
from voxskim.client.case.speakers import SpeakerMethods
from voxskim.errors import UsageError
from voxskim.formats.messages import parse_resource_id

_UNKNOWN_KEY_PATTERN = re.compile(r"unknown-([0-9]+)", re.IGNORECASE)
_ID_PATTERN = re.compile(r"([0-9]+)")
_MAX_LISTED_MATCHES = 10


def format_party_key(party_name: str) -> str:
    """Return the short key of a speaker or an unknown: `cases/a/speakers/3` gives `speaker-3`."""
    _, _, collection, party_id = party_name.split("/")
    return f"{collection.removesuffix('s')}-{party_id}"


def is_unknown_key(text: str) -> bool:
    return bool(_UNKNOWN_KEY_PATTERN.fullmatch(text))


class NameResolutionMethods(SearchMethods, SpeakerMethods):
    """Each `resolve_` method raises `UsageError` unless its argument selects one resource."""

    def parse_party_key(self, key: str) -> str:
        """Invert `format_party_key`. The server validates the resulting resource name."""
        kind, _, party_id = key.partition("-")
        return self.build_resource_name(f"{kind}s", party_id)

    def resolve_speaker(self, display_name: str) -> v1.Speaker:
        if display_name.strip():  # an empty filter would match every speaker
            for speaker in self.list_speakers(display_name):
                return speaker
        if is_unknown_key(display_name):
            raise UsageError(
                f"{display_name} is not a speaker. 'voxskim unknown promote' makes one of it."
            )
        enrolled_names = [speaker.display_name for speaker in self.list_speakers()]
        matches = difflib.get_close_matches(display_name, enrolled_names, 1)
        hint = f"Did you mean {matches[0]!r}?" if matches else f"See 'voxskim speakers {self.id}'."
        raise UsageError(f"Nobody is enrolled as {display_name!r}. {hint}")

    def resolve_unknown_name(self, text: str) -> str:
        """Return the resource name for `text`, given as `unknown-3` or `3`."""
        if not (match := _UNKNOWN_KEY_PATTERN.fullmatch(text) or _ID_PATTERN.fullmatch(text)):
            raise UsageError(f"{text!r} is not an unknown. Write it like unknown-3.")
        return self.build_resource_name("unknowns", match[1])

    def resolve_recording_name(self, text: str) -> str:
        """Return the resource name for `text`: a recording's id, file name or file stem."""
        if _ID_PATTERN.fullmatch(text):
            return self.build_resource_name("recordings", text)
        file_name = PurePath(text).name
        matches = [
            recording.name
            for recording in (
                self.search_recordings(
                    v1.Query(text=file_name, states=v1.Recording.State.values()[1:])
                )
                if file_name
                else ()
            )
            if file_name in (recording.metadata.file, PurePath(recording.metadata.file).stem)
        ]
        if not matches:
            raise UsageError(
                f"No recording is named {file_name!r}. See 'voxskim recordings {self.id}'."
            )
        if len(matches) > 1:
            ids = ", ".join(str(parse_resource_id(name)) for name in matches[:_MAX_LISTED_MATCHES])
            raise UsageError(f"Several recordings are named {file_name!r}. Give a number: {ids}.")
        return matches[0]
