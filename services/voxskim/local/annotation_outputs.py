"""A recording of `skim` or `transcribe` as Praat TextGrid, ELAN EAF or WebVTT."""

from collections.abc import Sequence

from voxskim.formats.annotations import ANNOTATION_FORMATTERS, AnnotatedVoice, Annotation, Interval
from voxskim.local.results import Recording
from voxskim.speech.transcript import Segment


def format_annotation(
    recording: Recording, extension: str, segments: Sequence[Segment] = ()
) -> str:
    """Return `recording` and its transcribed `segments` in the format of the file `extension`."""
    voices = []
    for index, voice in enumerate(recording.voices):
        voice_segments = [segment for segment in segments if segment.voice_index == index]
        voices.append(
            AnnotatedVoice(
                voice.label,
                [(turn.start, turn.end) for turn in voice.turns],
                [Interval(segment.start, segment.end, segment.text) for segment in voice_segments],
                [
                    Interval(word.start, word.end, word.text)
                    for segment in voice_segments
                    for word in segment.words
                ],
            )
        )
    annotation = Annotation(recording.path.absolute().as_uri(), recording.seconds, voices)
    return ANNOTATION_FORMATTERS[extension](annotation)
