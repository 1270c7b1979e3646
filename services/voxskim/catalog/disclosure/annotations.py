"""A case's recordings as annotation files, in one ZIP archive."""

from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote

from voxskim import v1
from voxskim.catalog.disclosure.content import DisclosedRecording, WithheldRecording
from voxskim.catalog.disclosure.redacting import REDACTED_TEXT
from voxskim.formats.annotations import ANNOTATION_FORMATTERS, AnnotatedVoice, Annotation, Interval
from voxskim.formats.safe_names import sanitize_file_name
from voxskim.formats.transcripts import PRIVILEGE_CUE, format_voice_speaker
from voxskim.formats.zip_stream import ZipStream


def stream_annotation_archive(
    items: Iterable[DisclosedRecording | WithheldRecording],
    file_ids: Mapping[int, str],
    extension: str,
) -> Iterator[bytes]:
    archive, used_names = ZipStream(), set[str]()
    for item in items:
        if isinstance(item, DisclosedRecording):
            name = sanitize_file_name(f"{file_ids[item.row.id]}.{extension}")
            while name.casefold() in used_names:  # some file systems ignore letter case
                name = f"{item.row.id}-{name}"
            used_names.add(name.casefold())
            content = ANNOTATION_FORMATTERS[extension](_build_annotation(item)).encode()
            yield from archive.write_member(name, [content], len(content))
    yield from archive.write_directory()


def _build_annotation(recording: DisclosedRecording) -> Annotation:
    voices = []
    all_segments = recording.transcript.segments if recording.transcript else []
    for voice in recording.message.voices:
        segments = [segment for segment in all_segments if segment.voice == voice.name]
        voices.append(
            AnnotatedVoice(
                format_voice_speaker(voice),
                [(turn.start_seconds, turn.end_seconds) for turn in voice.turns],
                _list_intervals(segments),
                _list_intervals(word for segment in segments for word in segment.words),
            )
        )
    notices = [Interval(start, end, REDACTED_TEXT) for start, end in recording.redacted_ranges]
    if recording.message.privileged:
        notices.insert(0, Interval(PRIVILEGE_CUE.start, PRIVILEGE_CUE.end, PRIVILEGE_CUE.text))
    media_file = "redacted.wav" if recording.redactions else recording.row.file
    return Annotation(
        quote(sanitize_file_name(media_file)), recording.row.duration, voices, notices
    )


def _list_intervals(items: Iterable[v1.Transcript.Segment | v1.Transcript.Word]) -> list[Interval]:
    return [
        Interval(item.turn.start_seconds, item.turn.end_seconds, item.text)
        for item in items
        if item.text
    ]
