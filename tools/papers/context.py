"""Clips, and any method's LLRs on them, cached for all experiments."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from voxskim.audio.decode import decode_audio
from voxskim.engines.registry import load_engine
from voxskim.evaluation.dataset import load_dataset
from voxskim.evaluation.trials import TrialScores
from voxskim.methods.calibrated import CalibratedMethod, SpeechFeatures
from voxskim.methods.fusion import FusionMethod
from voxskim.speech.arrays import Floats
from voxskim.speech.voice import SAMPLE_RATE, SpeakerModel, Voice, Voiceprint

type ResultTable = Iterator[Sequence[Any]]
"""The header, then the rows."""


@dataclass(frozen=True, eq=False)
class Clip:
    person: str
    samples: Floats  # with pauses: as in the papers, each method's activity detector removes them

    def truncate(self, seconds: float) -> Clip:
        return replace(self, samples=self.samples[: round(seconds * SAMPLE_RATE)])


class ExperimentContext:
    def __init__(self, speech_directory: Path) -> None:
        self.directory, self.dataset = (
            speech_directory,
            load_dataset(speech_directory / "case", calls=()),
        )
        self._probes: dict[str, list[Clip]] = {}
        self._features: dict[tuple[object, ...], SpeechFeatures] = {}
        self._trials: dict[tuple[str, str], TrialScores] = {}

    @cached_property
    def enrollment_clips(self) -> list[Clip]:
        return [
            Clip(person, read_samples(path))
            for person, paths in self.dataset.list_files_by_speaker().items()
            for path in paths
        ]

    def load_probes(self, condition: str) -> list[Clip]:
        if condition not in self._probes:
            key = self.dataset.probes[condition]
            self._probes[condition] = [
                Clip(person, read_samples(path)) for path, person in key.items()
            ]
        return self._probes[condition]

    def compute_trials(self, spec: str, condition: str = "phone") -> TrialScores:
        """Score one condition's probes against the case's speakers."""
        if (spec, condition) not in self._trials:
            self._trials[spec, condition] = self.score_probes(
                spec, self.load_probes(condition), self.enrollment_clips
            )
        return self._trials[spec, condition]

    def compute_fused_trials(self, *specs: str) -> TrialScores:
        """Return the trials of the fusion of `specs` on `phone`, from its members' trials."""
        method = load_engine("classic", f"fusion:{'+'.join(specs)}").method
        assert isinstance(method, FusionMethod)
        members = [self.compute_trials(spec) for spec in sorted(specs)]
        return replace(members[0], llrs=method.fuse_llrs([member.llrs for member in members]))

    def score_probes(
        self, spec: str, probes: Sequence[Clip], enrollment: Sequence[Clip]
    ) -> TrialScores:
        method = load_calibrated_method(spec)
        speakers = self.enroll_speakers(method, enrollment)
        llrs = method.score_voices(self.extract_voices(method, probes), list(speakers.values()))
        return TrialScores(llrs, [clip.person for clip in probes], list(speakers))

    def enroll_speakers(
        self, method: CalibratedMethod, clips: Sequence[Clip]
    ) -> dict[str, SpeakerModel]:
        voices = defaultdict(list)
        for clip, voice in zip(clips, self.extract_voices(method, clips), strict=True):
            voices[clip.person].append(voice)
        return {
            person: SpeakerModel(person_voices[0].voiceprint, method.train_speaker(person_voices))
            for person, person_voices in voices.items()
        }

    def extract_voices(self, method: CalibratedMethod, clips: Sequence[Clip]) -> list[Voice]:
        voices = []
        for clip in clips:
            key = clip, method.classifier.extractor, method.classifier.preprocessing_options
            if key not in self._features:
                self._features[key] = method.extract_unscaled_features(clip.samples)
            placeholder_voiceprint = Voiceprint(np.zeros(0), len(clip.samples) / SAMPLE_RATE, 0)
            voices.append(
                Voice((), 0, placeholder_voiceprint, method.encode_features(self._features[key]))
            )
        return voices


def load_calibrated_method(spec: str) -> CalibratedMethod:
    method = load_engine("classic", spec).method
    assert isinstance(method, CalibratedMethod)
    return method


def read_samples(path: Path) -> Floats:
    samples: Floats = decode_audio(path, path.name).samples[0] / np.float32(32768)
    return samples


def compute_metrics(trials: TrialScores, *names: str) -> list[float | str]:
    """Return `eer` and `top1` in percent, `cllr` and `cllr_min` in bits."""
    metrics = trials.compute_metrics(defaultdict(lambda: 1))
    return [f"{metrics[name]:.2f}" if name.startswith("cllr") else metrics[name] for name in names]
