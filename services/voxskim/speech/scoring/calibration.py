"""Logistic regression from scores to natural-log likelihood ratios."""

import numpy as np

from voxskim.speech.arrays import Floats, Mask


def fit_calibration(
    terms: Floats, is_target: Mask, target_prior: float = 0.5, ridge_penalty: float = 0
) -> Floats:
    """Return a weight for each column of `terms`, shaped (trials, terms), then the offset.

    They minimize the cross-entropy with target trials reweighted to the fraction `target_prior`.
    `ridge_penalty` is per trial, so it regularizes collinear terms for any number of trials.
    """
    from sklearn.linear_model import LogisticRegression

    sample_weights = np.where(
        is_target, target_prior / is_target.mean(), (1 - target_prior) / (~is_target).mean()
    )
    mean, scale = terms.mean(axis=0), terms.std(axis=0, dtype=np.float64) + 1e-4
    model = LogisticRegression(alpha=0.1 + ridge_penalty * len(is_target), solver="newton-cholesky")
    model.fit((terms - mean) / scale, is_target, sample_weight=sample_weights)
    weights = model.coef_[0] / scale
    offset = model.intercept_ - weights @ mean - np.log(target_prior / (1 - target_prior))
    return np.append(weights, offset).astype(np.float32)


def apply_calibration(terms: Floats, weights: Floats) -> Floats:
    llrs: Floats = terms @ weights[:-1] + weights[-1]
    return llrs
