"""Transcripts as plain text, SRT and WebVTT, with user-supplied text escaped."""

import html
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from voxskim.formats.exports import escape_control_characters, format_duration

MACHINE_TEXT_NOTICE = "Machine transcript: check it against the audio."
NOTICE_SPEAKER = "voxskim"  # of the cues that nobody says

# SRT has no escapes, so characters that start markup or a time range become full-width forms.
_SRT_TRANSLATION = str.maketrans("<>{}", "\uff1c\uff1e\uff5b\uff5d")
_MIN_CUE_SECONDS = 0.001  # both formats require that a cue ends after it starts


class Cue(NamedTuple):
    start: float
    end: float
    speaker: str
    text: str


def format_text(cues: Iterable[Cue]) -> str:
    lines = [
        f"[{format_duration(int(cue.start))}] {format_line(f'{cue.speaker}: {cue.text}')}"
        for cue in cues
    ]
    return "\n".join([f"# {MACHINE_TEXT_NOTICE}", *lines, ""])


def format_srt(cues: Iterable[Cue]) -> str:
    """Return SubRip text. The format has no comments, so a first cue holds the notice."""
    notice = Cue(0, 1, NOTICE_SPEAKER, MACHINE_TEXT_NOTICE)
    return "".join(
        f"{number}\n{_format_time_range(cue, ',')}\n"
        f"{format_line(f'{cue.speaker}: {cue.text}').translate(_SRT_TRANSLATION)}\n\n"
        for number, cue in enumerate([notice, *cues], 1)
    )


def format_webvtt(cues: Iterable[Cue], notice: str = MACHINE_TEXT_NOTICE) -> str:
    return f"WEBVTT\n\nNOTE {notice}\n\n" + "".join(
        f"{_format_time_range(cue, '.')}\n"
        f"<v {_escape_webvtt(cue.speaker)}>{_escape_webvtt(cue.text)}\n\n"
        for cue in cues
    )


FORMATTERS: Mapping[str, Callable[[Iterable[Cue]], str]] = {  # by file extension
    "txt": format_text,
    "srt": format_srt,
    "vtt": format_webvtt,
}


def format_line(text: str) -> str:
    return escape_control_characters(" ".join(text.split()))


def _escape_webvtt(text: str) -> str:
    return html.escape(format_line(text), quote=False)


def _format_time_range(cue: Cue, decimal_separator: str) -> str:
    bounds = cue.start, max(cue.end, cue.start + _MIN_CUE_SECONDS)
    return " --> ".join(_format_timestamp(seconds, decimal_separator) for seconds in bounds)


def _format_timestamp(seconds: float, decimal_separator: str) -> str:
    whole_seconds, milliseconds = divmod(round(seconds * 1000), 1000)
    minutes, second = divmod(whole_seconds, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}{decimal_separator}{milliseconds:03}"
