import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft, signal, stats

from voxskim.speech.components import SegmentationOutput
from voxskim.speech.diarization.diarizer import Diarizer
from voxskim.speech.diarization.segments import Segments, split_into_segments
from voxskim.speech.dsp.gaussian_mixture import DiagonalGmm
from voxskim.speech.dsp.harmonics import (
    PITCH_CANDIDATES_HZ,
    compute_pitch_salience,
    extract_partials,
)
from voxskim.speech.dsp.runs import (
    compute_moving_average,
    drop_short_runs,
    fill_short_gaps,
    find_runs,
)
from voxskim.speech.dsp.spectrum import (
    compute_cepstra,
    compute_deltas,
    compute_power_spectra,
    split_into_frames,
)
from voxskim.speech.scoring.calibration import apply_calibration, fit_calibration

masks = st.lists(st.tuples(st.booleans(), st.integers(1, 120)), min_size=1, max_size=20).map(
    lambda parts: np.repeat(*zip(*parts, strict=True))
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_power_spectra_match_fft(rng):
    samples = rng.standard_normal(1234)
    emphasized = signal.lfilter([1, -0.94], [1], samples)
    expected = np.abs(np.fft.rfft(split_into_frames(emphasized) * np.hamming(200), 256)) ** 2
    assert expected.shape == (15, 129)
    np.testing.assert_allclose(compute_power_spectra(samples), expected, rtol=1e-2, atol=1e-3)


def test_cepstra_match_orthonormal_dct(rng):
    values = rng.standard_normal((5, 30))
    np.testing.assert_allclose(
        compute_cepstra(values, 13), fft.dct(values, norm="ortho")[:, :13], atol=1e-5
    )


def test_delta_of_ramp_equals_its_slope():
    np.testing.assert_allclose(compute_deltas(3 * np.arange(10.0)[:, None])[2:-2], 3)


@pytest.mark.parametrize("pitch", [110, 180, 260])
def test_pitch_salience_peaks_at_fundamental(pitch):
    time = np.arange(4000) / 8000
    sound = sum(np.cos(2 * np.pi * pitch * k * time) for k in range(1, 3500 // pitch))
    spectra = compute_power_spectra(sound)
    estimates_hz = PITCH_CANDIDATES_HZ[
        compute_pitch_salience(extract_partials(spectra, 1e-3 * spectra.mean())).argmax(axis=1)
    ]
    assert np.median(estimates_hz) == pytest.approx(pitch, rel=0.03)


def test_gmm_log_joint_matches_gaussian_densities(rng):
    mixture = DiagonalGmm(
        np.array([0.3, 0.7]), rng.normal(size=(2, 4)), rng.uniform(0.5, 2, (2, 4))
    )
    points = rng.normal(size=(6, 4))
    densities = stats.norm.logpdf(points[:, None], mixture.means, np.sqrt(mixture.variances))
    expected = densities.sum(axis=2) + np.log(mixture.weights)
    np.testing.assert_allclose(mixture.compute_log_joint(points), expected, atol=1e-4)


@pytest.mark.parametrize("prior", [0.1, 0.5])
def test_calibration_recovers_true_llr(rng, prior):
    is_target = rng.random(60_000) < 0.2
    scores = rng.normal(2.0 * is_target)[:, None]  # so the LLR is 2 * score - 2
    llrs = apply_calibration(np.array([[0.0], [2.0]]), fit_calibration(scores, is_target, prior))
    np.testing.assert_allclose(llrs, [-2, 2], atol=0.08)


@given(masks, st.integers(1, 50))
def test_run_filters_leave_no_short_gap_or_run(mask, min_length):
    filled, dropped = fill_short_gaps(mask, min_length), drop_short_runs(mask, min_length)
    assert (filled >= mask).all() and (dropped <= mask).all()
    assert (filled[[0, -1]] == mask[[0, -1]]).all()
    assert (np.diff(find_runs(filled).ravel())[1::2] >= min_length).all()
    assert find_runs(dropped).tolist() == [
        run for run in find_runs(mask).tolist() if np.ptp(run) >= min_length
    ]


@given(st.integers(1, 40), st.integers(0, 60))
def test_moving_average_preserves_constant_at_any_length(length, radius):
    np.testing.assert_allclose(
        compute_moving_average(np.full((length, 2), 3.0), radius), np.full((length, 2), 3.0)
    )


@given(masks, st.integers(0, 99))
def test_segments_cover_speech_exactly(mask, seed):
    speech = drop_short_runs(np.append(mask, [True] * 16), 16)
    speaker_indices = np.random.default_rng(seed).integers(3, size=len(speech) // 7 + 1).repeat(7)
    zeros = SegmentationOutput.zeros(len(speech))
    segments = split_into_segments(
        speech,
        SegmentationOutput(
            zeros.speech_probability,
            zeros.overlap_probability,
            zeros.window_index,
            speaker_indices[: len(speech)],
        ),
    )
    covered = np.concatenate([np.arange(start, stop) for start, stop in segments.bounds])
    assert covered.tolist() == np.flatnonzero(speech).tolist()
    assert segments.frame_counts.min() >= 16


@pytest.mark.parametrize("voice_count", [1, 2, 5])
def test_diarizer_recovers_cluster_count_of_synthetic_data(rng, voice_count):
    expected_labels = np.tile(np.arange(voice_count), 4).repeat(8)
    vectors = rng.normal(size=(voice_count, 40))[expected_labels] + rng.normal(
        size=(len(expected_labels), 40)
    )
    starts = 40 * np.arange(len(expected_labels))
    zeros = np.zeros(len(starts), int)
    segments = Segments(np.column_stack([starts, starts + 40]), zeros[:, None], zeros, zeros)
    diarizer = Diarizer(np.eye(40), np.ones(40), np.array([0, -2.5]), 0.8, np.zeros(1))
    labels = diarizer.cluster_segments(vectors, segments)
    assert len(set(zip(expected_labels, labels, strict=True))) == len(set(labels)) == voice_count
