"""A case's transcript as text, JSON, SRT or WebVTT."""

import json
from typing import Any, Literal

from voxskim import v1
from voxskim.formats.messages import format_enum_field, parse_resource_id
from voxskim.formats.subtitles import FORMATTERS, MACHINE_TEXT_NOTICE, NOTICE_SPEAKER, Cue

type TranscriptFormat = Literal["txt", "json", "srt", "vtt"]

PRIVILEGE_CUE = Cue(0, 1, NOTICE_SPEAKER, "PRIVILEGED: this recording is withheld.")
_PROPOSED_SUFFIX = " (proposed)"


def format_transcript(transcript: v1.Transcript, file_format: TranscriptFormat) -> str:
    if file_format == "json":
        return json.dumps(_convert_transcript(transcript), ensure_ascii=False, indent=2) + "\n"
    cues = list_transcript_cues(transcript)
    return FORMATTERS[file_format]([PRIVILEGE_CUE, *cues] if transcript.privileged else cues)


def list_transcript_cues(transcript: v1.Transcript) -> list[Cue]:
    return [
        Cue(
            segment.turn.start_seconds,
            segment.turn.end_seconds,
            format_segment_speaker(segment)
            + (_PROPOSED_SUFFIX if get_segment_label_state(segment) == "proposed" else ""),
            segment.text,
        )
        for segment in transcript.segments
        if segment.text
    ]


def format_voice_speaker(voice: v1.Voice) -> str:
    """Return the speaker of `voice` as the cues of its segments name them."""
    suffix = _PROPOSED_SUFFIX if voice.state == v1.Voice.STATE_PROPOSED else ""
    return _format_speaker(voice.party, voice.name) + suffix


def _format_speaker(party: v1.Party, voice_name: str) -> str:
    return party.display_name or f"voice-{parse_resource_id(voice_name)}"


def format_segment_speaker(segment: v1.Transcript.Segment) -> str:
    return _format_speaker(segment.party, segment.voice)


def get_segment_label_state(segment: v1.Transcript.Segment) -> str:
    """Return `confirmed`, `proposed`, `unknown`, or `nameless` for a voice without a label."""
    if not segment.party.name:
        return "nameless"
    if segment.party.name.split("/")[2] == "unknowns":
        return "unknown"
    return "confirmed" if segment.confirmed else "proposed"


def _convert_transcript(transcript: v1.Transcript) -> dict[str, Any]:
    """Return the fields of a recording in `voxskim transcribe --json`, and those of a case."""
    authors = {correction.id: correction.author for correction in transcript.corrections}
    return {
        "id": parse_resource_id(transcript.recording),
        "notice": MACHINE_TEXT_NOTICE,
        "state": format_enum_field(transcript, "state"),
        "privileged": transcript.privileged,
        "language": transcript.language or None,
        "model": transcript.model,
        "model_digest": transcript.model_digest,
        "original_sha256": transcript.original_sha256,
        "transcribed_at": transcript.transcribe_time.ToJsonString(),
        "segments": [
            _convert_turn(segment.turn)
            | {
                "speaker": format_segment_speaker(segment),
                "label": get_segment_label_state(segment),
                "voice": parse_resource_id(segment.voice),
                "language": segment.language,
                "text": segment.text,
                "words": [
                    _convert_turn(word.turn)
                    | {
                        "word": word.text,
                        "probability": round(word.probability, 3),
                        "corrected_by": authors.get(word.correction_id),
                    }
                    for word in segment.words
                    if word.text
                ],
            }
            for segment in transcript.segments
            if segment.text
        ],
        "corrections": [
            _convert_turn(correction.turn)
            | {
                "voice": parse_resource_id(correction.voice),
                "previous_text": correction.previous_text,
                "text": correction.text,
                "author": correction.author,
                "created_at": correction.create_time.ToJsonString(),
            }
            for correction in transcript.corrections
        ],
    }


def _convert_turn(turn: v1.Turn) -> dict[str, Any]:
    return {"start": turn.start_seconds, "end": turn.end_seconds}
