"""A Gaussian mixture with diagonal covariances, evaluated as one matrix product."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxskim.speech.arrays import Arrays, Floats


@dataclass(frozen=True, eq=False)
class DiagonalGmm:
    weights: Floats  # (components,)
    means: Floats  # (components, dimensions)
    variances: Floats  # (components, dimensions)

    @classmethod
    def fit(
        cls, frames: Floats, component_count: int, max_iterations: int = 25, seed: int = 0
    ) -> DiagonalGmm:
        """Run k-means, then at most `max_iterations` steps of EM."""
        import warnings

        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        model = GaussianMixture(
            component_count,
            covariance_type="diag",
            reg_covar=1e-3,
            max_iter=max_iterations,
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(frames)
        parameters = model.weights_, model.means_, model.covariances_
        return cls(*(array.astype(np.float32) for array in parameters))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> DiagonalGmm:
        return cls(arrays["weights"], arrays["means"], arrays["variances"])

    def to_arrays(self) -> Arrays:
        return {"weights": self.weights, "means": self.means, "variances": self.variances}

    @cached_property
    def coefficients(self) -> Floats:
        """The (2 * dimensions + 1, components) matrix for the output of `expand_quadratic`."""
        normalizers = self.means**2 / self.variances + np.log(2 * np.pi * self.variances)
        constant = np.log(self.weights) - 0.5 * normalizers.sum(axis=1)
        columns = [self.means / self.variances, -0.5 / self.variances, constant[:, None]]
        return np.ascontiguousarray(np.hstack(columns).T, dtype=np.float32)

    def compute_log_joint(self, frames: Floats) -> Floats:
        """Return log p(frame, component), shaped (frames, components)."""
        return expand_quadratic(frames) @ self.coefficients

    def compute_posteriors(self, frames: Floats) -> Floats:
        """Return p(component | frame), shaped (frames, components)."""
        return softmax(self.compute_log_joint(frames))


def expand_quadratic(frames: Floats) -> Floats:
    """Return [x, x², 1] for each frame x."""
    return np.hstack([frames, frames**2, np.ones((len(frames), 1))], dtype=np.float32)


def softmax(logits: Floats) -> Floats:
    """Apply the softmax function along the last axis."""
    # The floor avoids subnormal numbers, which are slow.
    probabilities: Floats = np.exp(np.maximum(logits - logits.max(axis=-1, keepdims=True), -40))
    probabilities /= probabilities.sum(axis=-1, keepdims=True)
    return probabilities
