"""Multilayer perceptrons: fitted by scikit-learn, then stored and evaluated as plain arrays."""

import warnings
from typing import Any

import numpy as np

from voxskim.speech.arrays import Arrays, Floats, Ints, Mask


def fit_perceptron(inputs: Floats, labels: Ints | Mask, **options: Any) -> Arrays:
    """Fit a perceptron with sigmoid hidden units. `options` are passed to `MLPClassifier`."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    # tanh is the logistic function rescaled, and trains in far fewer steps.
    model = MLPClassifier(activation="tanh", random_state=0, **options)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(inputs.astype(np.float32), labels)
    return {
        f"layer{index}": np.vstack(layer).astype(np.float32)  # the last row is the bias
        for index, layer in enumerate(zip(model.coefs_, model.intercepts_, strict=True))
    }


def compute_logits(layers: Arrays, inputs: Floats) -> Floats:
    """Return (rows, outputs), or (perceptrons, rows, outputs) if `layers` are stacked."""
    values = inputs
    for index in range(len(layers)):
        layer = layers[f"layer{index}"]
        values = (np.tanh(values) if index else values) @ layer[..., :-1, :] + layer[..., -1:, :]
    return values
