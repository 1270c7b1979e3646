"""Detecting speech on each channel, and removing duplicate channels and crosstalk."""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from voxskim.speech.arrays import Floats, Mask, l2_normalize
from voxskim.speech.components import SegmentationOutput, Segmenter
from voxskim.speech.diarization.vad import MIN_SPEECH_FRAMES, VoiceActivityDetector
from voxskim.speech.dsp.concealment import conceal_packet_loss
from voxskim.speech.dsp.runs import compute_moving_average, drop_short_runs
from voxskim.speech.dsp.spectrum import HOP_SAMPLES, build_mel_filterbank, compute_power_spectra
from voxskim.speech.engine import Engine
from voxskim.speech.voice import Pcm

_MEL_FILTERBANK = build_mel_filterbank(20, 200, 3600)
_DUPLICATE_ENVELOPE_CORRELATION = 0.9
_CROSSTALK_LAG_FRAMES = range(-2, 32, 2)  # the delays of crosstalk relative to its source
_CROSSTALK_SPECTRAL_CORRELATION = 0.45
_FAINT_LEVEL_DB = 15  # below the channel's typical speech level
_MAX_GAIN_DIFFERENCE_DB = 12  # between the recording gains of two channels


@dataclass(frozen=True, eq=False)
class SpeechTrack:
    """The frame-level analysis of one channel."""

    channel: int
    spectra: Floats  # (frames, 129)
    segmentation: SegmentationOutput
    speech_mask: Mask  # (frames,)


def detect_speech_tracks(samples: Pcm, engine: Engine) -> list[SpeechTrack]:
    """Return a track for each distinct channel that has speech other than crosstalk."""
    segmenter, detector = engine.components.segmenter, engine.detector
    waveforms = (
        (channel, conceal_packet_loss(samples[channel] / np.float32(32768)))
        for channel in _select_distinct_channels(samples)
    )
    candidates = (detect_speech_track(*pair, segmenter, detector) for pair in waveforms)
    tracks = [track for track in candidates if track.speech_mask.any()]
    speech_masks = {track: track.speech_mask for track in tracks}
    for track, other in permutations(tracks, 2):
        remaining = speech_masks[track] & ~_detect_crosstalk(track, other)
        speech_masks[track] = drop_short_runs(remaining, MIN_SPEECH_FRAMES)
    return [
        replace(track, speech_mask=speech_mask)
        for track, speech_mask in speech_masks.items()
        if speech_mask.any()
    ]


def detect_speech_track(
    channel: int, waveform: Floats, segmenter: Segmenter, detector: VoiceActivityDetector
) -> SpeechTrack:
    spectra, segmentation = compute_power_spectra(waveform), segmenter.run_segmentation(waveform)
    speech_mask = detector.detect_speech(spectra, segmentation)
    return SpeechTrack(channel, spectra, segmentation, speech_mask)


def _select_distinct_channels(samples: Pcm) -> list[int]:
    """Return the channels that are neither silent nor a copy, in any phase, of a louder one."""
    frame_count = samples.shape[1] // HOP_SAMPLES
    if frame_count < MIN_SPEECH_FRAMES:
        return []
    frames = samples[:, : frame_count * HOP_SAMPLES].reshape(len(samples), frame_count, HOP_SAMPLES)
    envelopes = np.array(
        [compute_moving_average(channel.std(axis=1, dtype=np.float32), 4) for channel in frames]
    )
    normalized = l2_normalize(envelopes - envelopes.mean(axis=1, keepdims=True))
    selected: list[int] = []
    for channel in np.argsort(-envelopes.mean(axis=1), kind="stable").tolist():
        correlations = normalized[selected] @ normalized[channel]
        if envelopes[channel].any() and (correlations < _DUPLICATE_ENVELOPE_CORRELATION).all():
            selected.append(channel)
    return sorted(selected)


def _detect_crosstalk(track: SpeechTrack, other: SpeechTrack) -> Mask:
    """Return the frames in which `track` has an attenuated copy of the speech in `other`."""
    modulation, level_db = _compute_crosstalk_features(track)
    source_modulation, source_level_db = _compute_crosstalk_features(other)
    lag = max(
        _CROSSTALK_LAG_FRAMES,
        key=lambda lag: np.vdot(modulation, np.roll(source_modulation, lag, axis=0)),
    )
    source_modulation, source_level_db = (
        np.roll(source_modulation, lag, axis=0),
        np.roll(source_level_db, lag),
    )
    source_speech = np.roll(other.speech_mask, lag)
    correlation = compute_moving_average((modulation * source_modulation).sum(axis=1), 20)
    is_correlated = correlation > _CROSSTALK_SPECTRAL_CORRELATION

    typical_db = np.percentile(level_db[track.speech_mask], 90)
    gain_db = np.percentile(source_level_db[source_speech], 90) - typical_db
    gain_db = np.clip(gain_db, -_MAX_GAIN_DIFFERENCE_DB, _MAX_GAIN_DIFFERENCE_DB)
    attenuation_db = source_level_db - level_db - gain_db / 2
    # Breaths and the ends of words are too short to correlate, but their copies are faint.
    is_faint = (level_db < typical_db - _FAINT_LEVEL_DB) & (attenuation_db > _FAINT_LEVEL_DB / 2)
    near_source_speech = compute_moving_average(source_speech.astype(np.float32), 10) > 0
    is_crosstalk: Mask = is_faint | (is_correlated & (attenuation_db > 0) & near_source_speech)
    return is_crosstalk


def _compute_crosstalk_features(track: SpeechTrack) -> tuple[Floats, Floats]:
    """Return each frame's unit-length deviation from the local mean log spectrum, and its dB."""
    energies = track.spectra @ _MEL_FILTERBANK
    log_energies = np.log(energies + 1e-4 * energies.mean())
    modulation = l2_normalize(
        compute_moving_average(log_energies, 1) - compute_moving_average(log_energies, 15)
    )
    return modulation, 10 * np.log10(compute_moving_average(energies.sum(axis=1), 15).clip(1e-12))
