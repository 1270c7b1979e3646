"""A recording's turns and words as Praat TextGrid, ELAN EAF and WebVTT."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import NamedTuple
from xml.etree.ElementTree import Element

from voxskim.formats.subtitles import NOTICE_SPEAKER, Cue, format_line, format_webvtt
from voxskim.formats.xml_documents import add_element, format_xml

ANNOTATION_EXTENSIONS = {"textgrid": "TextGrid", "eaf": "eaf", "vtt": "vtt"}  # by format name

_TURNS_NOTICE = "Machine labels: check them against the audio."
_EAF_TYPE_ID = "default-lt"


class Interval(NamedTuple):
    start: float  # in seconds
    end: float
    text: str


@dataclass(frozen=True)
class AnnotatedVoice:
    speaker: str
    turns: Sequence[tuple[float, float]]
    segments: Sequence[Interval] = ()
    words: Sequence[Interval] = ()


@dataclass(frozen=True)
class Annotation:
    media_url: str
    duration_seconds: float
    voices: Sequence[AnnotatedVoice]
    notices: Sequence[Interval] = ()  # such as redacted ranges


class _Span(NamedTuple):
    start_ms: int
    end_ms: int
    text: str


class _Tier(NamedTuple):
    speaker: str
    spans: list[_Span]


def format_textgrid(annotation: Annotation) -> str:
    """Return Praat's long text format, in which intervals cover the whole time of each tier."""
    tiers = _build_tiers(annotation)
    end_times_ms = (span.end_ms for tier in tiers.values() for span in tier.spans[-1:])
    end_ms = max(1, round(annotation.duration_seconds * 1000), *end_times_ms)
    time_domain = ["xmin = 0", f"xmax = {end_ms / 1000}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *time_domain]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for tier_number, (name, tier) in enumerate(tiers.items(), 1):
        spans = _fill_gaps(tier.spans, end_ms)
        tier_lines = ['class = "IntervalTier"', f"name = {_quote_praat_text(name)}", *time_domain]
        tier_lines.append(f"intervals: size = {len(spans)}")
        for number, span in enumerate(spans, 1):
            tier_lines += [
                f"intervals [{number}]:",
                f"    xmin = {span.start_ms / 1000}",
                f"    xmax = {span.end_ms / 1000}",
                f"    text = {_quote_praat_text(span.text)}",
            ]
        lines += [f"    item [{tier_number}]:", *(f"        {line}" for line in tier_lines)]
    return "\n".join([*lines, ""])


def format_eaf(annotation: Annotation) -> str:
    """Return ELAN Annotation Format 3.0, with independent time-aligned tiers."""
    root = Element(
        "ANNOTATION_DOCUMENT",
        {
            "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
            "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
        },
        AUTHOR="voxskim",
        DATE=datetime.now(UTC).isoformat(timespec="seconds"),
        FORMAT="3.0",
        VERSION="3.0",
    )
    header = add_element(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    add_element(
        header,
        "MEDIA_DESCRIPTOR",
        MEDIA_URL=annotation.media_url,
        MIME_TYPE="audio/x-wav" if annotation.media_url.lower().endswith(".wav") else "audio/*",
        RELATIVE_MEDIA_URL=f"./{annotation.media_url.rpartition('/')[2]}",
    )
    time_order, annotation_numbers = add_element(root, "TIME_ORDER"), count(1)
    time_slots: list[tuple[int, str]] = []  # not shared, so that ELAN moves one boundary at a time
    for name, tier in _build_tiers(annotation).items():
        tier_element = add_element(
            root, "TIER", LINGUISTIC_TYPE_REF=_EAF_TYPE_ID, PARTICIPANT=tier.speaker, TIER_ID=name
        )
        for span, number in zip(tier.spans, annotation_numbers, strict=False):
            start_id, end_id = f"ts{2 * number - 1}", f"ts{2 * number}"
            time_slots += [(span.start_ms, start_id), (span.end_ms, end_id)]
            element = add_element(
                add_element(tier_element, "ANNOTATION"),
                "ALIGNABLE_ANNOTATION",
                ANNOTATION_ID=f"a{number}",
                TIME_SLOT_REF1=start_id,
                TIME_SLOT_REF2=end_id,
            )
            add_element(element, "ANNOTATION_VALUE", span.text)
    for time_ms, slot_id in sorted(time_slots):
        add_element(time_order, "TIME_SLOT", TIME_SLOT_ID=slot_id, TIME_VALUE=str(time_ms))
    add_element(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=_EAF_TYPE_ID, TIME_ALIGNABLE="true")
    return format_xml(root)


def format_annotation_webvtt(annotation: Annotation) -> str:
    """Return one cue for each segment or, without words, one for each turn."""
    notice_cues = [Cue(start, end, NOTICE_SPEAKER, text) for start, end, text in annotation.notices]
    segment_cues = [
        Cue(start, end, voice.speaker, text)
        for voice in annotation.voices
        for start, end, text in voice.segments
    ]
    if segment_cues:
        return format_webvtt(sorted([*notice_cues, *segment_cues]))
    turn_cues = [
        Cue(start, end, voice.speaker, voice.speaker)
        for voice in annotation.voices
        for start, end in voice.turns
    ]
    return format_webvtt(sorted([*notice_cues, *turn_cues]), _TURNS_NOTICE)


ANNOTATION_FORMATTERS: Mapping[str, Callable[[Annotation], str]] = {  # by file extension
    "TextGrid": format_textgrid,
    "eaf": format_eaf,
    "vtt": format_annotation_webvtt,
}


def _build_tiers(annotation: Annotation) -> dict[str, _Tier]:
    """Return the non-empty tiers by unique name. Praat needs one tier, so there always is one."""
    candidates: list[tuple[str, str, Sequence[Interval]]] = []
    for voice in annotation.voices:
        turns = [Interval(start, end, voice.speaker) for start, end in voice.turns]
        candidates += [
            (voice.speaker, "", turns),
            (voice.speaker, " - text", voice.segments),
            (voice.speaker, " - words", voice.words),
        ]
    tiers: dict[str, _Tier] = {}
    for speaker, suffix, intervals in [*candidates, (NOTICE_SPEAKER, "", annotation.notices)]:
        speaker = format_line(speaker)
        names = (f"{speaker}{f' #{number}' if number > 1 else ''}{suffix}" for number in count(1))
        if spans := _resolve_overlaps(intervals):
            tiers[next(name for name in names if name not in tiers)] = _Tier(speaker, spans)
    return tiers or {NOTICE_SPEAKER: _Tier(NOTICE_SPEAKER, [])}


def _resolve_overlaps(intervals: Iterable[Interval]) -> list[_Span]:
    """Return disjoint spans of positive length, as both formats require. No text is dropped."""
    spans: list[_Span] = []
    for interval in sorted(intervals, key=lambda interval: interval.start):
        start_ms = max(round(interval.start * 1000), spans[-1].end_ms if spans else 0)
        end_ms = max(round(interval.end * 1000), start_ms + 1)
        spans.append(_Span(start_ms, end_ms, format_line(interval.text)))
    return spans


def _fill_gaps(spans: Iterable[_Span], end_ms: int) -> list[_Span]:
    filled, position_ms = [], 0
    for span in spans:
        filled += [_Span(position_ms, span.start_ms, ""), span]
        position_ms = span.end_ms
    filled.append(_Span(position_ms, end_ms, ""))
    return [span for span in filled if span.start_ms < span.end_ms]


def _quote_praat_text(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""'))
