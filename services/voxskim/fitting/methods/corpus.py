"""Background speech and calibration trials, degraded by simulated telephone lines."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from voxskim.audio.degradation import simulate_telephone_line
from voxskim.errors import UsageError
from voxskim.fitting.simulation.corpus import BackgroundCorpus, read_clean_recording
from voxskim.speech.arrays import Floats, Ints, Mask
from voxskim.speech.voice import SAMPLE_RATE, Seconds

type FilesBySpeaker = Mapping[str, Sequence[Path]]
type DurationRange = tuple[Seconds, Seconds]

MIN_TRIAL_SPEAKERS = 8
MIN_BACKGROUND_SPEAKERS = 12

_MAX_TRIAL_SPEAKERS = 60
_MAX_BACKGROUND_SPEAKERS = 280
_MIN_BACKGROUND_SECONDS = 8.0
_BACKGROUND_CLIP_SECONDS = (15.0, 15.0)
_LINES_PER_BACKGROUND_SPEAKER = 5
_LINES_PER_SESSION = 3
_MAX_SESSIONS_PER_SPEAKER = 4
_ENROLLMENT_SECONDS = ((4.0, 20.0), (20.0, 60.0))
_PROBE_SECONDS = ((1.0, 2.0), (2.0, 4.0), (3.0, 6.0), (6.0, 11.0), (8.0, 14.0), (12.0, 30.0))
_NONTARGET_TRIALS_PER_PROBE = 8
_MAX_ENROLLMENT_UTTERANCES = 3


@dataclass(frozen=True, eq=False)
class CalibrationTrials:
    enrollments: Sequence[Sequence[Floats]]  # each is the samples of one or more voices
    probes: Sequence[Floats]
    enrollment_indices: Sequence[Ints]  # for each probe, the enrollments that it is scored against
    target_mask: Mask  # for each of those pairs, in order

    @property
    def digest(self) -> int:
        return zlib.crc32(np.array([len(probe) for probe in self.probes], dtype="<i4").tobytes())


@dataclass(frozen=True, eq=False)
class MethodCorpus:
    clean_samples: Sequence[Floats]  # one recording of each background speaker
    background: Sequence[Sequence[Floats]]  # the same speakers, each on several lines
    noises: Sequence[Floats]
    # Its speakers are not in the background, just as a case's speakers are not.
    trials: CalibrationTrials
    trial_sessions: Sequence[Sequence[Floats]]  # the trials' speakers: each session on three lines


def build_method_corpus(speakers: FilesBySpeaker, noise_files: Sequence[Path]) -> MethodCorpus:
    """Trials use speakers with several files, so that enrollment and probe differ in session."""
    rng = np.random.default_rng(0)
    names = rng.permutation(sorted(speakers)).tolist()
    trial_speaker_count = max(min(_MAX_TRIAL_SPEAKERS, len(names) // 2), MIN_TRIAL_SPEAKERS)
    trial_names = [name for name in names if len(speakers[name]) > 1][:trial_speaker_count]
    clean_samples: list[Floats] = []
    for name in names:
        if name not in trial_names and len(clean_samples) < _MAX_BACKGROUND_SPEAKERS:
            samples = _read_samples(speakers[name][0])
            if len(samples) >= _MIN_BACKGROUND_SECONDS * SAMPLE_RATE:
                clean_samples.append(samples)
    if len(trial_names) < MIN_TRIAL_SPEAKERS or len(clean_samples) < MIN_BACKGROUND_SPEAKERS:
        raise UsageError(
            f"Fitting requires {MIN_TRIAL_SPEAKERS} speakers with two or more recordings, and"
            f" {MIN_BACKGROUND_SPEAKERS} more with {_MIN_BACKGROUND_SECONDS:.0f} s or longer."
            f" There are {len(trial_names)} and {len(clean_samples)}."
        )
    all_files = tuple(tuple(speakers[name]) for name in names)
    noises = BackgroundCorpus(all_files, tuple(noise_files)).load_noises()
    background = [
        [
            _simulate_clip(samples, _BACKGROUND_CLIP_SECONDS, rng, noises)
            for _ in range(_LINES_PER_BACKGROUND_SPEAKER)
        ]
        for samples in clean_samples
    ]
    trial_files = [speakers[name] for name in trial_names]
    trials = _build_cross_session_trials(trial_files, rng, noises)
    trial_sessions = _simulate_sessions(trial_files, noises)
    return MethodCorpus(clean_samples, background, noises, trials, trial_sessions)


def build_passphrase_trials(phrases: Sequence[FilesBySpeaker]) -> CalibrationTrials:
    """Each of `phrases` has several utterances by each speaker. Impostors say the same phrase.

    Only stationary noise is added. Transients would corrupt the endpoints and lower every score,
    and the calibration would then accept impostors on a quiet line.
    """
    rng = np.random.default_rng(0)
    enrollments: list[list[Floats]] = []
    probes: list[Floats] = []
    enrollment_indices: list[Ints] = []
    target_masks: list[Mask] = []
    for speakers in phrases:
        usable_files = [paths for paths in speakers.values() if len(paths) > 1]
        phrase_indices = len(enrollments) + np.arange(len(usable_files))
        for index, paths in zip(phrase_indices, usable_files, strict=True):
            utterances = [simulate_telephone_line(_read_samples(path), rng, []) for path in paths]
            max_count = min(_MAX_ENROLLMENT_UTTERANCES, len(utterances) - 1)
            enrollment_count = rng.integers(1, max_count + 1)
            enrollments.append(utterances[:enrollment_count])
            for probe in utterances[enrollment_count:]:
                indices = phrase_indices[_sample_enrollment_indices(phrase_indices == index, rng)]
                probes.append(probe)
                enrollment_indices.append(indices)
                target_masks.append(indices == index)
    if len(enrollments) < MIN_TRIAL_SPEAKERS or np.concatenate(target_masks).all():
        raise UsageError(
            f"Fitting requires {MIN_TRIAL_SPEAKERS} speakers who say the same phrase twice or more,"
            f" and a phrase that two of them share. There are {len(enrollments)} such speakers."
        )
    return CalibrationTrials(enrollments, probes, enrollment_indices, np.concatenate(target_masks))


def _read_samples(path: Path) -> Floats:
    return read_clean_recording(path)[0]


def _build_cross_session_trials(
    speakers: Sequence[Sequence[Path]], rng: Generator, noises: Sequence[Floats]
) -> CalibrationTrials:
    enrollments, probes = [], []
    for paths in speakers:
        longest, *others = sorted(map(_read_samples, paths[:3]), key=len, reverse=True)
        for duration_range in _ENROLLMENT_SECONDS:
            enrollments.append([_simulate_clip(longest, duration_range, rng, noises)])
        for duration_range in _PROBE_SECONDS:
            session = others[rng.integers(len(others))]
            probes.append(_simulate_clip(session, duration_range, rng, noises))
    enrollment_speakers = np.repeat(np.arange(len(speakers)), len(_ENROLLMENT_SECONDS))
    probe_speakers = np.repeat(np.arange(len(speakers)), len(_PROBE_SECONDS))
    enrollment_indices = [
        _sample_enrollment_indices(enrollment_speakers == speaker, rng)
        for speaker in probe_speakers
    ]
    target_masks = [
        enrollment_speakers[indices] == speaker
        for indices, speaker in zip(enrollment_indices, probe_speakers, strict=True)
    ]
    return CalibrationTrials(enrollments, probes, enrollment_indices, np.concatenate(target_masks))


def _simulate_sessions(
    speakers: Sequence[Sequence[Path]], noises: Sequence[Floats]
) -> list[list[Floats]]:
    rng = np.random.default_rng(1)
    return [
        [
            _simulate_clip(_read_samples(path), _BACKGROUND_CLIP_SECONDS, rng, noises)
            for path in [*paths[:_MAX_SESSIONS_PER_SPEAKER]] * _LINES_PER_SESSION
        ]
        for paths in speakers
    ]


def _sample_enrollment_indices(target_mask: Mask, rng: Generator) -> Ints:
    """Return the indices of all targets, then of a random sample of the non-targets."""
    nontargets = rng.permutation(np.flatnonzero(~target_mask))[:_NONTARGET_TRIALS_PER_PROBE]
    return np.append(np.flatnonzero(target_mask), nontargets)


def _simulate_clip(
    samples: Floats, duration_range: DurationRange, rng: Generator, noises: Sequence[Floats]
) -> Floats:
    """Cut a random clip from `samples`, and degrade it with a simulated line."""
    length = min(int(rng.uniform(*duration_range) * SAMPLE_RATE), len(samples))
    start = rng.integers(len(samples) - length + 1)
    return simulate_telephone_line(samples[start : start + length], rng, noises)
