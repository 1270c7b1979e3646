"""Signal processing, against SciPy and against synthetic signals with known properties."""

import numpy as np
import pytest
from scipy import fft, linalg, signal
from tests.builders import make_speech

from voxskim.methods.features import mfcc, phones, preprocessing, vad, voiced
from voxskim.methods.features.pitch import compute_periodicity, track_pitch
from voxskim.methods.parameter_files import (
    BUNDLED_PARAMETERS_DIRECTORY,
    DETECTORS_FILE_STEM,
    read_parameter_file,
)
from voxskim.speech.arrays import select_by_prefix
from voxskim.speech.dsp.spectrum import build_mel_filterbank

DETECTORS = read_parameter_file(BUNDLED_PARAMETERS_DIRECTORY, DETECTORS_FILE_STEM)
FORMANTS_HZ = (524, 1310, 2358)  # the centres of bands 1, 4 and 8
VOCAL_TRACT_POLYNOMIAL = np.poly(
    [0.93 * np.exp(sign * 2j * np.pi * hz / 8000) for hz in FORMANTS_HZ for sign in (1, -1)]
).real
TELEPHONE_FILTER = signal.butter(4, (300, 3400), "bandpass", fs=8000)


def make_vowel(pitch_hz, seconds=1.0):
    time = np.arange(int(seconds * 8000)) / 8000
    source = sum(
        np.cos(2 * np.pi * k * pitch_hz * time) for k in range(1, int(3990 / pitch_hz) + 1)
    )
    samples = signal.lfilter([1], VOCAL_TRACT_POLYNOMIAL, source)
    return (0.1 * samples / samples.std()).astype(np.float32)


def make_white_noise(seconds, level):
    return level * np.random.default_rng(0).standard_normal(int(seconds * 8000), dtype=np.float32)


@pytest.mark.parametrize("pitch_hz", [70, 110, 180, 260, 400])
def test_each_domain_estimates_pitch_with_missing_fundamental(pitch_hz):
    samples = signal.lfilter(*TELEPHONE_FILTER, make_vowel(pitch_hz)).astype(
        np.float32
    ) + make_white_noise(1, 0.01)
    assert 8000 / np.median(compute_periodicity(samples).periods, axis=0) == pytest.approx(
        pitch_hz, rel=0.01
    )


def test_pitch_tracker_marks_vowel_voiced_and_noise_unvoiced():
    _, voiced_mask = track_pitch(
        np.append(make_vowel(140), make_white_noise(1, 0.05)),
        select_by_prefix("voicing", DETECTORS),
    )
    assert voiced_mask[:100].mean() > 0.9
    assert voiced_mask[100:].mean() < 0.05


def test_segments_span_three_periods_at_one_period_hop():
    ramp = np.arange(8000, dtype=np.float32)
    segments, periods = voiced.extract_pitch_synchronous_segments(
        ramp, np.full(100, 64.0), np.arange(100) >= 50
    )
    assert set(periods) == {64}
    assert len(segments) == 4000 // 64
    assert set(np.diff(segments[:, segments.shape[1] // 2])) == {64}
    assert np.count_nonzero(segments[0]) == 3 * 64 + 1


def test_lpc_and_lp_cepstra_match_scipy():
    samples = make_vowel(120).astype(float) + make_white_noise(1, 0.01)
    correlation = signal.correlate(samples, samples)[len(samples) - 1 :][:17]
    expected = linalg.solve_toeplitz(correlation[:-1], correlation[1:])
    predictors = voiced.solve_levinson_durbin(correlation[None])
    assert predictors[0] == pytest.approx(expected, abs=1e-8)
    cepstrum = 2 * fft.irfft(-np.log(np.abs(fft.rfft([1, *-expected], 8192))))
    assert voiced.compute_lp_cepstra(predictors)[0] == pytest.approx(cepstrum[1:17], abs=1e-6)


def test_low_pitch_group_delay_matches_scipy():
    powers = np.abs(fft.rfft(VOCAL_TRACT_POLYNOMIAL, 512))[None] ** -2
    frequency_hz = np.linspace(voiced.BAND_EDGES_HZ[:-1], voiced.BAND_EDGES_HZ[1:], 200)
    delays = signal.group_delay(([1], VOCAL_TRACT_POLYNOMIAL), frequency_hz.ravel(), fs=8000)[
        1
    ].reshape(frequency_hz.shape)
    actual = voiced.compute_group_delays(powers, np.array([120.0]))[0]
    assert actual == pytest.approx(delays.mean(axis=0), abs=0.1)


@pytest.mark.parametrize("pitch_hz", [131, 262], ids=["by cepstrum", "by minimum phase"])
def test_group_delay_peaks_at_formants(pitch_hz):
    features = voiced.extract_voiced_features(make_vowel(pitch_hz), np.ones(100, bool), DETECTORS)
    assert features.shape[1] == 1 + 16 + 12
    assert np.exp(np.median(features[:, 0])) == pytest.approx(8000 / pitch_hz, rel=0.01)
    assert set(np.median(features[:, 17:], axis=0).argsort()[-3:]) == {1, 4, 8}


def test_mfcc_frame_matches_scipy():
    samples = make_vowel(150) + make_white_noise(1, 0.02)
    frame = signal.lfilter([1, -0.94], [1], samples)[50 * 80 - 40 :][:160]
    magnitudes = np.abs(fft.rfft(frame * signal.windows.hamming(160), 256))
    expected = fft.dct(np.log(magnitudes @ build_mel_filterbank(35, 0, 4000)), norm="ortho")[1:14]
    assert mfcc.thirteen(samples, np.ones(100, bool), {})[50] == pytest.approx(expected, abs=0.05)


def test_deltas_are_five_frame_regression_slopes_with_repeated_edges():
    features = mfcc.extract_mfcc20_with_deltas(
        make_vowel(150) + make_white_noise(1, 0.02), np.ones(100, bool), {}
    )
    cepstra, deltas = np.split(features, 2, axis=1)
    padded = np.pad(cepstra, ((2, 2), (0, 0)), mode="edge")
    expected = (padded[3:-1] - padded[1:-3] + 2 * (padded[4:] - padded[:-4])) / 10
    assert features.dtype == np.float32
    assert deltas == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("extractor", "shape"),
    [(mfcc.extract_etsi_mfcc, (80, 26)), (mfcc.extract_asterisk_mfcc, (100, 39))],
)
def test_gain_changes_only_the_energy_coefficient(extractor, shape):
    samples, speech_mask = make_vowel(150) + make_white_noise(1, 0.01), np.ones(100, bool)
    change = extractor(samples, speech_mask, {}) - extractor(samples / 8, speech_mask, {})
    assert change.shape == shape
    assert change[:, 0].min() > 4
    assert np.abs(change[:, 1:]).max() < 1e-3


@pytest.mark.parametrize("name", vad.VAD_DETECTORS)
@pytest.mark.parametrize("gain", [1, 0.01])
def test_vad_detects_speech_in_noise(name, gain):
    samples = make_white_noise(3, 0.01) + np.pad(make_vowel(120), 8000)
    speech_mask = vad.VAD_DETECTORS[name](gain * samples)
    assert speech_mask[100:200].all()
    assert np.delete(speech_mask, slice(92, 208)).mean() < 0.1


def test_noise_floor_vad_adapts_to_rising_noise():
    samples = np.append(make_white_noise(3, 0.003), make_white_noise(5, 0.03)) + np.pad(
        make_vowel(120), (48000, 8000)
    )
    speech_mask = vad.detect_speech_by_noise_floor(samples)
    assert speech_mask[600:700].all()
    assert not speech_mask[420:590].any()


def test_energy_vad_keeps_weak_fricative_before_vowel():
    lowpass_noise = signal.lfilter([1], [1, -0.95], make_white_noise(3, 0.0005)).astype(np.float32)
    fricative = np.pad(np.diff(make_white_noise(0.2, 0.0008), prepend=0), (6400, 16000))
    samples = lowpass_noise + np.pad(make_vowel(120), 8000)
    assert not vad.detect_speech_by_energy(samples)[82:92].all()
    assert vad.detect_speech_by_energy(samples + fricative)[82:100].all()


@pytest.mark.parametrize(
    ("frequency_hz", "min_gain", "max_gain"), [(50, 0, 0.02), (1000, 0.9, 1.01), (3900, 0, 0.02)]
)
def test_bandpass_filter_passes_only_telephone_band(frequency_hz, min_gain, max_gain):
    tone = np.sin(2 * np.pi * frequency_hz * np.arange(8000) / 8000)
    assert (
        min_gain <= preprocessing.apply_bandpass_filter(tone)[4000:].std() / tone.std() <= max_gain
    )


def test_clipping_changes_only_the_burst():
    clean = make_vowel(120, 3) / 10
    burst = clean.copy()
    burst[9000] = 1
    clipped = preprocessing.clip_bursts(burst)
    assert np.flatnonzero(clipped != clean).tolist() == [9000]
    assert clipped[9000] < 0.1
    assert np.abs(preprocessing.normalize_amplitude(clipped)).max() == pytest.approx(1)


def test_phone_classifier_predicts_loud_vowels_and_unvoiced_fricatives():
    samples, speech_mask = preprocessing.PreprocessingOptions().preprocess_samples(
        make_speech("core-en")[0] / 32768
    )
    frames = mfcc.extract_etsi_mfcc(samples, speech_mask, {})
    classes = np.array(phones.NARROW_PHONE_CLASSES)[
        phones.predict_narrow_classes(frames, select_by_prefix("phones", DETECTORS))
    ]
    voiced_mask = track_pitch(samples, select_by_prefix("voicing", DETECTORS))[1]
    voiced_mask = mfcc.resample_to_etsi_frames(voiced_mask, samples)[
        mfcc.resample_to_etsi_frames(speech_mask, samples)
    ]
    assert set(classes) == set(phones.NARROW_PHONE_CLASSES)
    assert (
        max(phones.NARROW_PHONE_CLASSES, key=lambda name: frames[classes == name, 0].mean())
        == "vowels"
    )
    assert (
        voiced_mask[classes == "vowels"].mean() > voiced_mask[classes == "fricatives"].mean() + 0.3
    )
