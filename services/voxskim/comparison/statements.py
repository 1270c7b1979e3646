"""The sentences of a comparison: its conclusion, warnings and limits."""

from collections.abc import Iterator, Sequence

from voxskim.comparison.results import Outcome, Side, SideVoice
from voxskim.formats.evidence import Evidence
from voxskim.formats.exports import format_duration
from voxskim.speech.stages.enroll import MIN_ENROLLMENT_SECONDS
from voxskim.speech.voice import MIN_SCORING_SECONDS

LIMITS = (
    "The LLR is not the probability that the known person spoke. That also depends on the other"
    " evidence, and on how many people could have spoken.",
    "A different person means a speaker like those of the fitting data. Two people who share a"
    " language, an accent, a telephone or a codec that is rare there can score as one person.",
    "The calibration has not been validated on recordings like these. Measure it on your own"
    " population with voxskim evaluate, and correct it with voxskim adapt.",
    "Relatives, imitation, disguise, illness, strong emotion and years between the recordings can"
    " move the LLR in either direction. Synthetic and cloned voices are not detected.",
    "Software assigned the turns to voices. The result holds only if each voice's turns are one"
    " person's, so listen to them.",
    "A recording that was found by searching many recordings for this voice can score high by"
    " chance. The LLR does not allow for that search.",
)

FAILURE_CONCLUSIONS: dict[Outcome, str] = {
    "unreadable": "No LLR: no file of one side can be decoded.",
    "same-recording": "No LLR: the questioned audio is a copy of known audio. A recording always"
    " matches itself, which is no evidence about who speaks in it.",
    "too-little-speech": "No LLR: there is too little speech. The known voice needs"
    f" {MIN_ENROLLMENT_SECONDS:g} s, and a questioned voice {MIN_SCORING_SECONDS:g} s.",
    "ambiguous-known-voice": "No LLR: the known person may be any of several voices on the known"
    " side. Listen to their turns, and repeat the comparison with the number of the known voice.",
}

_MIN_ADEQUATE_SPEECH_SECONDS = 5
_MIN_ADEQUATE_SNR_DB = 10
_MAX_ADEQUATE_CLIPPED_FRACTION = 0.01


def format_conclusion(llr: float, questioned_voice_count: int) -> str:
    evidence = Evidence(llr)
    proposition = "the known person is the questioned speaker"
    if questioned_voice_count > 1:
        proposition = f"the known person is one of the {questioned_voice_count} questioned voices"
    strength = evidence.strength_label + (" for" if llr > 0 else "")
    if not evidence.strength_level:
        strength = "no evidence for or against"
    return (
        f"LLR {evidence.formatted_llr}: {strength} the proposition that {proposition}."
        f" {evidence.explanation}"
    )


def list_warnings(known: Side, questioned: Side, known_voice: SideVoice | None) -> list[str]:
    """`known_voice` is the voice that was scored, if any."""
    warnings = [*_iter_file_warnings(known), *_iter_file_warnings(questioned)]
    if known_voice is None:
        return warnings
    warnings += [
        f"known voice {voice.number} ({_format_location(voice)}) is left out, as another person"
        for voice in known.voices
        if voice is not known_voice
    ]
    if len(questioned.voices) > 1:
        warnings.append(
            f"the questioned side has {len(questioned.voices)} voices, so the likelihood ratio is"
            " the mean of theirs"
        )
    warnings += _iter_voice_warnings("known", [known_voice])
    return [*warnings, *_iter_voice_warnings("questioned", questioned.voices)]


def _format_location(voice: SideVoice) -> str:
    turn = voice.turns[0]
    start = format_duration(turn.start_seconds)
    return f"{voice.speech_seconds:.1f} s, first at {start} of {turn.file_id}"


def _iter_file_warnings(side: Side) -> Iterator[str]:
    ids_with_speech = {file_id for voice in side.voices for file_id in voice.file_ids}
    for file in side.files:
        if file.copy_of:
            yield f"{file.id} is left out: it repeats audio of {file.copy_of}"
        elif file.id in ids_with_speech:
            if file.damage:
                yield f"{file.id} is damaged: {file.damage}"
            if file.clipped_fraction > _MAX_ADEQUATE_CLIPPED_FRACTION:
                yield f"{file.id} has {file.clipped_fraction:.0%} of its samples clipped"
        elif not file.error:
            yield f"{file.id} is left out: it has too little speech"


def _iter_voice_warnings(side_name: str, voices: Sequence[SideVoice]) -> Iterator[str]:
    for voice in voices:
        subject = f"{side_name} voice {voice.number}"
        if voice.speech_seconds < _MIN_ADEQUATE_SPEECH_SECONDS:
            yield f"{subject} has only {voice.speech_seconds:.1f} s of speech"
        if voice.snr_db < _MIN_ADEQUATE_SNR_DB:
            yield f"{subject} is noisy: its SNR is {voice.snr_db:.0f} dB"
