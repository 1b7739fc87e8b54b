"""A displacement field that takes surface points where they should go, keeps fixed tissue still, and never folds."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shapecontour.geometry.dense_transform import Field, trilinear_weights
from shapecontour.geometry.filters import blurred_widely

INNER_STEPS = 3
LEAST_JACOBIAN = 0.12
EMPTY_SPACE = 0.04
"""How strongly tissue far from every surface prefers to stay, as a share of the pull beside a surface."""
FIXED_WEIGHT = 0.3
"""The same for tissue that is fixed, which makes the field fall off gently toward it."""


class Pulls(NamedTuple):
    """Points of the fixed space, the area that each stands for, and what each still misses once it has moved."""

    points: np.ndarray
    areas: np.ndarray
    misses: Callable[[np.ndarray], np.ndarray]


def improved(field: Field, pulls: Pulls, mobility: np.ndarray, reach: float) -> Field:
    """The field, followed by one smooth step that spreads each miss over about `reach` millimetres.

    `mobility` runs from 0, where tissue is fixed, to 1, on the field's grid.
    """
    grid, moved = field.grid, pulls.points + field.at(pulls.points)
    nodes, weights = trilinear_weights(grid, moved)
    sigmas = (reach / grid.spacing).tolist()
    # Scaled so that the points of a flat surface spread to 1 on it.
    shares = weights * pulls.areas * (reach * np.sqrt(2 * np.pi) / grid.voxel_volume)

    def spread(values: np.ndarray, background: np.ndarray | float = 0.0) -> np.ndarray:
        sums = np.bincount(nodes.ravel(), (shares * values).ravel(), mobility.size).reshape(grid.shape)
        return blurred_widely((sums + background).astype(np.float32), sigmas)

    gain = mobility / (spread(np.ones(len(moved)), FIXED_WEIGHT * (1 - mobility)) + np.float32(EMPTY_SPACE))
    step = Field.zero(grid)
    for _ in range(INNER_STEPS):
        misses = pulls.misses(moved + step.at(moved))
        for axis in range(3):
            step.vectors[..., axis] += gain * spread(misses[:, axis])
    return _unfolded(field, step.at(grid.points() + field.vectors))


def _unfolded(field: Field, change: np.ndarray) -> Field:
    """The field with as much of the change as folds nothing. It is held back only around a fold."""
    # Interpolating a coarse field finely can lower its least Jacobian a little, which is no reason to stop.
    least = LEAST_JACOBIAN * field.grid.spacing.min() / 8
    for width in (1.0, 1.5, 2.5, 4.0):
        trial = Field(field.vectors + change, field.grid)
        folded = trial.jacobians() < least
        if not folded.any():
            return trial
        cells = np.pad(folded, ((0, 1),) * 3).astype(np.float32)
        nearness = blurred_widely(cells + np.roll(cells, 1, (0, 1, 2)), [width] * 3) * (width * np.sqrt(2 * np.pi)) ** 3
        change = change * np.exp(-0.35 * np.minimum(nearness, 6))[..., None].astype(np.float32)
    return field
