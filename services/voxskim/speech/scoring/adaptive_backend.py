"""A back end that adapts to the people of one case, without labels.

A shared language or line moves all of a case's voiceprints the same way. Three steps remove that:
centering on the case's people, shrinking the directions in which they vary most, and calibrating
each voiceprint by its similarity to the nearest of them (adaptive score normalization).
"""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from voxskim.speech.arrays import Arrays, Floats, l2_normalize
from voxskim.speech.scoring.backend import Backend, compute_quality_conditions

# Up to this many people may all be the two sides of one trial, so they are not adapted to.
_MAX_IGNORED_PERSON_COUNT = 2
_COVARIANCE_WEIGHT = 6.0
_COVARIANCE_PRIOR_COUNT = 20
_NEIGHBOR_COUNT = 8


@dataclass(frozen=True, eq=False)
class _CaseTransform:
    """Maps whitened background vectors to the case's own space."""

    weight: float  # from 0 without people towards 1 with many
    shift: Floats  # (dimensions,)
    axes: Floats  # (axes, dimensions): the principal axes of the case's people
    attenuations: Floats  # (axes,): the fraction that is removed along each axis

    def apply(self, whitened: Floats) -> Floats:
        centered = whitened - self.shift
        return centered - (centered @ self.axes.T * self.attenuations) @ self.axes


@dataclass(frozen=True, eq=False)
class AdaptiveBackend(Backend):
    """`calibration` is fitted on simulated cases of every size, so it also holds unadapted."""

    prior_count: Floats  # scalar: the number of people that weigh as much as the background
    label_offset: Floats  # scalar: the label threshold minus the log of the speaker count
    people: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))  # never stored

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> AdaptiveBackend:
        names = [field.name for field in fields(cls) if field.name != "people"]
        return cls(*(arrays[name].astype(np.float32) for name in names))

    def to_arrays(self) -> Arrays:
        return {name: array for name, array in super().to_arrays().items() if name != "people"}

    def adapt_to_people(self, people: Floats) -> AdaptiveBackend:
        """`people` has one row from `Voiceprint.to_array` each, and replaces any earlier people."""
        is_enough = len(people) > _MAX_IGNORED_PERSON_COUNT
        return replace(self, people=people if is_enough else people[:0])

    def compute_directions_and_conditions(self, arrays: Floats) -> tuple[Floats, Floats]:
        whitened = self._whiten(arrays)
        directions = l2_normalize(self._transform.apply(whitened))
        # The nearest person is skipped, because that is usually the voiceprint's own.
        similarities = np.sort(directions @ self._person_directions.T)[:, -_NEIGHBOR_COUNT - 1 : -1]
        weight = self._transform.weight
        projections = arrays[:, :-3] @ self.mean / (self.mean @ self.mean)
        conditions = np.column_stack(
            [
                compute_quality_conditions(arrays),
                projections * (1 - weight),
                np.linalg.norm(whitened, axis=1),
                np.full(len(arrays), weight, np.float32),
                similarities.sum(axis=1) / _NEIGHBOR_COUNT,
                projections * weight,
            ]
        )
        return directions, conditions.clip(*self.limits)

    def _whiten(self, arrays: Floats) -> Floats:
        return (arrays[:, :-3].reshape(-1, len(self.mean)) - self.mean) @ self.whitening

    @cached_property
    def _transform(self) -> _CaseTransform:
        people = self._whiten(self.people)
        count = max(len(people) - _MAX_IGNORED_PERSON_COUNT, 0)
        weight = count / (count + float(self.prior_count))
        shift = weight * people.sum(axis=0) / max(len(people), 1)
        _, singular_values, axes = np.linalg.svd(l2_normalize(people - shift), full_matrices=False)
        variances = singular_values**2 / (len(people) + _COVARIANCE_PRIOR_COUNT)
        attenuations = 1 - (1 + _COVARIANCE_WEIGHT * weight * variances) ** -0.5
        return _CaseTransform(weight, shift, axes, attenuations)

    @cached_property
    def _person_directions(self) -> Floats:
        return l2_normalize(self._transform.apply(self._whiten(self.people)))
