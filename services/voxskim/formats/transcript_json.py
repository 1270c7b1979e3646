"""The JSON form of a transcript's segments."""

from voxskim.speech.transcript import Segment


def build_segment_fields(segment: Segment, speaker: str) -> dict[str, object]:
    return {
        "start": segment.start,
        "end": segment.end,
        "speaker": speaker,
        "text": segment.text,
        "words": [
            {"start": w.start, "end": w.end, "word": w.text, "probability": w.probability}
            for w in segment.words
        ],
    }
