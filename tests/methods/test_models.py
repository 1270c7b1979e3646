"""Each model's mathematics, against scikit-learn, SciPy or a closed-form result."""

from itertools import product

import numpy as np
import pytest
from scipy import linalg
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier

from voxskim.methods import ar_vector, gmm, gmm_ubm, knn, pdm, sphericity, vq
from voxskim.methods.classifier import stack_models
from voxskim.methods.features.perceptron import compute_logits, fit_perceptron
from voxskim.methods.multi_method import compute_weighted_decisions
from voxskim.methods.passphrase import compute_best_path_costs, find_best_path
from voxskim.methods.phonetic import BroadPhoneticClassifier
from voxskim.speech.dsp.gaussian_mixture import DiagonalGmm
from voxskim.speech.scoring.thresholds import compute_error_rates, compute_speaker_threshold


def make_gaussian_array(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


@pytest.mark.parametrize("frame_count", [1, 300, 40_000])
def test_stacked_mixture_scores_match_scikit_learn(frame_count):
    mixtures = [
        GaussianMixture(4, covariance_type="diag", random_state=0).fit(
            make_gaussian_array(200, 5) + shift
        )
        for shift in (0, 1, 20)
    ]
    models = [
        DiagonalGmm(mixture.weights_, mixture.means_, mixture.covariances_).to_arrays()
        for mixture in mixtures
    ]
    frames = make_gaussian_array(frame_count, 5, seed=1)
    expected = [mixture.score(frames) for mixture in mixtures]
    assert gmm.compute_mean_log_likelihoods(frames, stack_models(models)) == pytest.approx(
        expected, rel=1e-4
    )


def test_lbg_distortion_is_close_to_k_means():
    frames = make_gaussian_array(2000, 4)
    frames -= frames.mean(axis=0)
    distortion = (
        ((frames[:, None] - vq.train_lbg_codebook(frames, 16)) ** 2).sum(axis=2).min(axis=1).sum()
    )
    assert distortion < 1.05 * KMeans(16, random_state=0).fit(frames).inertia_


def test_lbg_accepts_more_codewords_than_frames():
    codebook = vq.train_lbg_codebook(make_gaussian_array(70, 13), 128)
    assert codebook.shape == (128, 13)
    assert np.isfinite(codebook).all()


def test_neighbor_distance_matches_scikit_learn():
    references, frames = make_gaussian_array(100, 6), make_gaussian_array(40, 6, seed=1)
    expected = NearestNeighbors(n_neighbors=3).fit(references).kneighbors(frames)[0].mean()
    assert knn.compute_mean_neighbor_distance(frames, references) == pytest.approx(
        expected, rel=1e-5
    )


def test_map_adaptation_moves_only_the_observed_mean_halfway():
    ubm = gmm_ubm.merge_mixtures(
        [DiagonalGmm(np.ones(1), np.array([[mean]]), np.ones((1, 1))) for mean in (0.0, 50)]
    )
    assert ubm.weights.tolist() == [0.5, 0.5]
    assert gmm_ubm.adapt_means(ubm, np.full((16, 1), 2.0)).means[:, 0] == pytest.approx([1, 50])


def test_sphericity_is_log_ratio_of_eigenvalue_means():
    covariance, other_model = (np.cov(make_gaussian_array(5, 30, seed=seed)) for seed in (0, 1))
    values = linalg.eigvalsh(other_model, covariance)
    expected = np.log(values.mean() * (1 / values).mean())
    assert sphericity.compute_sphericity(
        covariance, np.array([other_model, 3 * covariance])
    ) == pytest.approx([expected, 0])
    assert sphericity.compute_sphericity(other_model, covariance[None]) == pytest.approx([expected])


def simulate_ar_autocorrelations(first, second, seed):
    """Interleave three series, because the model predicts from three and six segments back."""
    series = 10 * make_gaussian_array(4000, 3, 2, seed=seed)
    for t in range(2, len(series)):
        series[t] += series[t - 1] @ np.transpose(first) + series[t - 2] @ np.transpose(second)
    return ar_vector.compute_autocorrelations(series.reshape(-1, 2))


def test_ar_vector_recovers_coefficients_and_separates_processes():
    first, second = np.array([[0.5, 0.3], [-0.2, 0.4]]), np.array([[-0.3, 0], [0.2, 0.1]])
    lags = simulate_ar_autocorrelations(first, second, 0)
    error_filter = ar_vector.compute_prediction_error_filter(
        ar_vector.build_block_toeplitz_moments(lags)
    )
    assert error_filter == pytest.approx(np.hstack([np.eye(2), -first, -second]), abs=0.04)
    other_model = simulate_ar_autocorrelations(first.T, second, 2)
    same_distance, other_distance = ar_vector.compute_itakura_distances(
        lags, np.array([simulate_ar_autocorrelations(first, second, 1), other_model])
    )
    assert same_distance < 0.005 < 0.1 < other_distance
    assert ar_vector.compute_itakura_distances(other_model, lags[None]) == pytest.approx(
        [other_distance], rel=1e-4
    )


def test_som_preserves_topology_and_distribution_drops_rare_hits():
    square = np.random.default_rng(0).uniform(0, 50, (3000, 2)).astype(np.float32)
    neurons = pdm.fit_self_organizing_map(square, 5)
    for axis in (0, 1):
        steps = np.linalg.norm(np.diff(neurons.reshape(5, 5, 2), axis=axis), axis=2)
        assert steps == pytest.approx(np.full(steps.shape, 10), abs=4)
    histogram = (
        pdm.compute_prototype_distribution(neurons[[0] * 60 + [12] * 20 + [24] * 5], neurons) ** 2
    )
    assert histogram[[0, 12, 24]] == pytest.approx([0.75, 0.25, 0], abs=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_stored_perceptron_matches_scikit_learn():
    inputs, options = make_gaussian_array(80, 3), {"hidden_layer_sizes": (5, 2), "max_iter": 5}
    labels = inputs[:, 0] > 0
    reference = MLPClassifier(activation="tanh", random_state=0, **options).fit(inputs, labels)
    outputs = compute_logits(stack_models([fit_perceptron(inputs, labels, **options)] * 2), inputs)[
        1, :, 0
    ]
    assert 1 / (1 + np.exp(-outputs)) == pytest.approx(
        reference.predict_proba(inputs)[:, 1], abs=1e-5
    )


@pytest.mark.parametrize("seed", range(3))
def test_best_path_matches_exhaustive_search(seed):
    costs = make_gaussian_array(5, 7, seed=seed)
    paths = [np.cumsum([0, *moves]) for moves in product(range(3), repeat=6) if sum(moves) == 4]
    expected_path = min(paths, key=lambda path: costs[path, range(7)].sum())
    assert compute_best_path_costs(costs) == pytest.approx(
        costs[expected_path, range(7)].sum(), rel=1e-5
    )
    assert find_best_path(costs).tolist() == expected_path.tolist()


def test_batched_path_costs_match_paths_from_librosa():
    costs = make_gaussian_array(2, 3, 32, 128)
    expected = [
        [matrix[find_best_path(matrix), range(128)].sum() for matrix in row] for row in costs
    ]
    assert compute_best_path_costs(costs) == pytest.approx(np.array(expected), rel=1e-5)


def test_best_path_breaks_ties_towards_the_earlier_state():
    assert find_best_path(np.zeros((5, 6))).tolist() == [0, 0, 0, 0, 2, 4]


def test_phonetic_classes_vote_by_rank_and_top_voter_sets_final_score():
    ensemble = BroadPhoneticClassifier(weights="6/3/1", shared_parameters={"estimated": np.ones(3)})
    cohort_scores = np.tile(np.arange(10.0)[:, None], 3)  # the top half has mean 7, variance 2
    cohort_scores[:, 2] += [*[0] * 5, *[20] * 5]
    speaker_scores = np.array(
        [[9.5, 7.5, 24.0], [0, 3, 0]]
    )  # ranks 1, 3 and 6; then no vote at all
    votes, final_scores = ensemble.combine_evidence(
        ensemble.compute_evidence(speaker_scores, cohort_scores, np.zeros(0))
    ).T
    assert votes == pytest.approx([0.6 + 0.3 / 3, 0])
    assert final_scores == pytest.approx(np.array([2.5, -4]) / np.sqrt(2), rel=1e-5)


@pytest.mark.parametrize(
    ("similarities", "accepted"),
    [
        ([8, 8, 1, 1], True),
        ([99, 1, 1, 1], False),  # most of the weight, but one classifier
        ([4.2, 4.2, 1, 1], False),  # two classifiers, but with smaller margins than the others
        ([4.2, 4.2, 4.2, 1], True),
    ],
)
def test_multi_method_acceptance_requires_two_classifiers_and_majority_weight(
    similarities, accepted
):
    cohort_scores = np.log(np.tile([[4], [3], [2], [1]], 4))
    weights, decisions = compute_weighted_decisions(
        np.log([similarities]), cohort_scores, runner_up_count=1
    )
    assert decisions.tolist() == [accepted]
    margins = np.array([value / 4 if value > 4 else 4 / 3 for value in similarities])
    assert weights[0] == pytest.approx(margins / margins.sum())


def test_speaker_threshold_is_closer_to_lower_variance_scores():
    assert compute_speaker_threshold([9, 10, 11], [-3, 0, 3]) == pytest.approx(7.5)
    assert compute_speaker_threshold([4, 4], [0, 0]) == 2
    with pytest.raises(ValueError, match="at least 2 genuine"):
        compute_speaker_threshold([4], [0, 1])


def test_error_rates_are_percentages_and_ties_are_rejected():
    rates = compute_error_rates([1, 2, 3, 4], [0, 0, 0, 1, 5], threshold=1)
    assert (rates.false_acceptance, rates.false_rejection, rates.total_success) == (20, 25, 77.5)
