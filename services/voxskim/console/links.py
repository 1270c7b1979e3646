"""URL builders. A resource's page is at its name: `cases/demo` is at `/cases/demo`."""

import heapq
from collections.abc import Iterable
from urllib.parse import urlencode

from voxskim import v1
from voxskim.client.case.names import format_party_key
from voxskim.formats.messages import get_optional_field

_MAX_PLAYED_TURNS = 6


def build_search_url(case_name: str, *party_names: str, **filters: object) -> str:
    parameters = [*(("with", format_party_key(name)) for name in party_names), *filters.items()]
    return f"/{case_name}/recordings?{urlencode(parameters)}".removesuffix("?")


def build_audio_url(
    recording_name: str, start_seconds: float, end_seconds: float, channel: int | None = None
) -> str:
    url = f"/{recording_name}/audio?start={start_seconds:.4f}&end={end_seconds:.4f}"
    return url if channel is None else f"{url}&channel={channel}"


def build_excerpt_urls(excerpts: Iterable[v1.Excerpt]) -> list[str]:
    return [
        build_audio_url(
            excerpt.recording,
            excerpt.turn.start_seconds,
            excerpt.turn.end_seconds,
            get_optional_field(excerpt, "channel"),
        )
        for excerpt in excerpts
    ]


def build_voice_urls(voice: v1.Voice) -> list[str]:
    """Return the audio URLs of the longest turns of `voice`, longest first."""
    turns = heapq.nlargest(
        _MAX_PLAYED_TURNS, voice.turns, lambda turn: turn.end_seconds - turn.start_seconds
    )
    return [
        build_audio_url(voice.recording, turn.start_seconds, turn.end_seconds, voice.channel)
        for turn in turns
    ]
