"""Decoding and analysis of a caller's clip."""

from dataclasses import dataclass

from voxskim import v1
from voxskim.audio.serialization import deserialize_audio
from voxskim.catalog.clips import (
    request_clip_decoding,
    select_scorable_voices,
)
from voxskim.catalog.db.tables import ChallengeRow
from voxskim.catalog.errors import InvalidArgumentError
from voxskim.catalog.worker_client import WorkerClient
from voxskim.speech.dsp.fingerprint import Fingerprint, compute_fingerprint
from voxskim.speech.serialization import deserialize_voices
from voxskim.speech.voice import SAMPLE_RATE, Pcm, Seconds, Voice

_MAX_CLIP_SECONDS = 60


@dataclass(frozen=True)
class Utterance:
    clip: v1.Clip
    samples: Pcm  # shaped (channels, samples); only the digits, if they answer a challenge
    voices: list[Voice]  # of `samples`, longest first
    has_wrong_digits: bool

    @property
    def voice(self) -> Voice | None:
        """The voice with the most speech, or None if no speech was detected."""
        return max(self.voices, key=lambda voice: voice.voiceprint.speech_seconds, default=None)

    @property
    def speech_seconds(self) -> Seconds:
        return self.voice.voiceprint.speech_seconds if self.voice else 0.0

    @property
    def has_multiple_voices(self) -> bool:
        return len(select_scorable_voices(self.voices)) > 1

    def compute_speech_fingerprint(self) -> Fingerprint:
        turns = [turn for voice in self.voices for turn in voice.turns]
        return compute_fingerprint(self.samples.mean(axis=0), turns)


def analyze_utterance(
    workers: WorkerClient,
    engine_ref: v1.EngineRef,
    clip: v1.Clip,
    challenge: ChallengeRow | None = None,
) -> Utterance:
    audio = request_clip_decoding(workers, clip)
    samples = deserialize_audio(audio)
    if (duration_seconds := samples.shape[1] / SAMPLE_RATE) > _MAX_CLIP_SECONDS:
        raise InvalidArgumentError(
            f"The clip lasts {duration_seconds:.1f} s."
            f" A caller's clip is at most {_MAX_CLIP_SECONDS} s long."
        )
    request = v1.AnalyzeClipRequest(engine=engine_ref, audio=audio)
    request.engine.ClearField("statistics_key")  # analysis does not depend on them
    if challenge:
        request.digits, request.language = challenge.digits, challenge.language
    response = workers.analyze_clip(request)
    return Utterance(
        clip,
        deserialize_audio(response.digit_audio) if response.digit_audio else samples,
        deserialize_voices(response.voices),
        has_wrong_digits=challenge is not None and not response.digit_audio,
    )
