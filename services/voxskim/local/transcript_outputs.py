"""A `TranscribeResult` as text, subtitles and JSON."""

from voxskim.audio.discovery import normalize_filename
from voxskim.formats.exports import escape_control_characters
from voxskim.formats.subtitles import FORMATTERS, MACHINE_TEXT_NOTICE, Cue
from voxskim.formats.transcript_json import build_segment_fields
from voxskim.local.annotation_outputs import format_annotation
from voxskim.local.outputs import format_report_json
from voxskim.local.transcription import TranscribedRecording, TranscribeResult


def format_transcript(recording: TranscribedRecording, extension: str) -> str:
    """Return `recording` in the format whose file extension is `extension`."""
    if extension not in FORMATTERS:
        return format_annotation(recording, extension, recording.segments)
    return FORMATTERS[extension](
        Cue(segment.start, segment.end, recording.get_speaker(segment), segment.text)
        for segment in recording.segments
    )


def format_transcripts_text(result: TranscribeResult) -> str:
    return "\n".join(
        f"# {escape_control_characters(recording.id)} ({recording.language or 'no words'})\n"
        + (format_transcript(recording, "txt") if recording.transcript.words else "")
        for recording in result.recordings
    )


def format_transcripts_json(result: TranscribeResult) -> str:
    recordings = [
        {
            "file": normalize_filename(str(recording.path)),
            "id": recording.id,
            "seconds": round(recording.seconds, 3),
            "language": recording.language or None,
            "voices": [
                {"speaker": voice.label, "kind": voice.kind, "language": language or None}
                for voice, language in zip(
                    recording.voices, recording.transcript.languages, strict=True
                )
            ],
            "segments": [
                build_segment_fields(segment, recording.get_speaker(segment))
                for segment in recording.segments
            ],
        }
        for recording in result.recordings
    ]
    return format_report_json(
        result,
        notice=MACHINE_TEXT_NOTICE,
        model=result.model,
        model_digest=result.model_digest,
        recordings=recordings,
    )
