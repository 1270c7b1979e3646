"""The recordings that an engine is fitted on."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from voxskim.audio.decode import decode_audio
from voxskim.audio.degradation import compute_active_rms
from voxskim.speech.arrays import Floats, Mask
from voxskim.speech.dsp.runs import drop_short_runs, fill_short_gaps
from voxskim.speech.dsp.spectrum import HOP_SAMPLES, split_into_frames
from voxskim.speech.voice import SAMPLE_RATE

type MapFunction = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_BABBLE_TRACK_COUNT = 6


@dataclass(frozen=True)
class BackgroundCorpus:
    """Holds only paths, so it is cheap to send to a worker process."""

    speakers: tuple[tuple[Path, ...], ...]  # the session recordings of each speaker
    noise_files: tuple[Path, ...]

    def load_non_speech(self) -> list[Floats]:
        """Return the samples of `noise_files`, which have no speech."""
        return _read_noise_files(self.noise_files)

    def load_noises(self) -> list[Floats]:
        """Return the additive background noises: `noise_files` and synthetic babble."""
        return [*self.load_non_speech(), *_synthesize_babble(self)]


@lru_cache(maxsize=512)
def read_clean_recording(path: Path) -> tuple[Floats, Mask]:
    """Return the first five minutes, scaled to an active RMS of 1, and their speech mask."""
    channels = decode_audio(path, path.name).samples[:, : 300 * SAMPLE_RATE].astype(np.float32)
    samples = channels[np.argmax(channels.std(axis=1))]
    samples = np.pad(samples, (0, HOP_SAMPLES - len(samples) % HOP_SAMPLES))
    samples /= compute_active_rms(samples)
    return samples, label_speech_frames(samples)


def label_speech_frames(samples: Floats, min_range_db: float = 18) -> Mask:
    """Return the frames of a clean recording that are clearly above its noise floor.

    Frames within `min_range_db` of the peak level count as speech, whatever the noise floor.
    """
    levels_db = 10 * np.log10(np.mean(split_into_frames(samples) ** 2, axis=1) + 1e-10)
    floor_db, peak_db = np.percentile(levels_db, [5, 95])
    is_active = levels_db > max(peak_db - 30, min(floor_db + 8, peak_db - min_range_db))
    return drop_short_runs(fill_short_gaps(drop_short_runs(is_active, 4), 25), 12)


def sample_clip(
    path: Path, speech_seconds: float, rng: Generator, half_index: int | None = None
) -> tuple[Floats, Mask]:
    """Return the samples and speech mask of a random interval with up to `speech_seconds`.

    A `half_index` of 0 or 1 restricts the interval to that half of the recording's speech.
    """
    samples, speech_mask = read_clean_recording(path)
    speech_frames = np.flatnonzero(speech_mask)
    if not len(speech_frames):
        return samples, speech_mask
    if half_index is not None:
        speech_frames = np.array_split(speech_frames, 2)[half_index]
    frame_count = min(int(speech_seconds * SAMPLE_RATE / HOP_SAMPLES), len(speech_frames))
    first = rng.integers(len(speech_frames) - frame_count + 1)
    start, stop = speech_frames[first], speech_frames[first + frame_count - 1] + 1
    return samples[start * HOP_SAMPLES : stop * HOP_SAMPLES], speech_mask[start:stop]


@lru_cache(maxsize=1)
def _read_noise_files(paths: tuple[Path, ...]) -> list[Floats]:
    return [read_clean_recording(path)[0] for path in paths]


@lru_cache(maxsize=1)
def _synthesize_babble(corpus: BackgroundCorpus) -> list[Floats]:
    rng = np.random.default_rng(0)
    speaker_groups = rng.integers(len(corpus.speakers), size=(_BABBLE_TRACK_COUNT, 6))
    return [
        np.sum(
            [
                np.resize(read_clean_recording(corpus.speakers[index][0])[0], 40 * SAMPLE_RATE)
                for index in group
            ],
            axis=0,
        )
        for group in speaker_groups
    ]
