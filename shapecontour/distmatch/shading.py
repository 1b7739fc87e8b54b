"""Taking a scanner's shading out of a day's scan, by comparing it with the planning scan.

Scatter, beam hardening and moving gas add a smooth field to a cone-beam scan, and flatten its contrast. Each voxel of
soft tissue either shows what the planning scan shows there, or has been replaced by fat or by something watery. The
field and each voxel's shares in these three kinds are estimated in turn, from a wide field down to a local one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from shapecontour.distmatch.bone import UNSEEN, Reference
from shapecontour.geometry.filters import blurred_widely, stretched
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image

SOFT_HU = (-150, 110)
WATERY_HU, WATERY_SPREAD_HU = 20.0, 15.0
REPLACED_ODDS, OUTLIER_ODDS = 0.35, 0.03
"""That a voxel has become fat, or watery; and that it fits no kind. Both are against its having stayed as it was."""
SLIP_MM = 2.0
"""How far tissue is taken to lie from its planning position. This makes edges count for less than plain tissue."""
REACH_MM = np.array([10.0, 7.0, 3.0])
"""Of the local field, in LPS. Streaks lie within slices, and run mostly from side to side."""
OPENING_PASS = (5.0, 60.0)
WIDE_PASSES = ((3.0, 40.0), (2.0, 30.0), (2.0, 25.0))
LOCAL_PASSES = ((1.0, 22.0), (1.0, 15.0))
"""For each pass, its reach as a multiple of the local one, and the spread in HU of what it leaves unexplained."""
GAIN_REACH = 2.0
STEP = 0.8
"""The share of what a pass finds that it takes out."""
INERTIA = 0.03
"""With less evidence than this around it, a voxel keeps the field of the pass before."""
NEGLIGIBLE_HU = 10.0
MUSCLE_HU, MUSCLE_EDGE_HU, MUSCLE_OUTLIER_HU = 35.0, 14.0, 60.0
MUSCLE_MIDLINE_MM, MUSCLE_BONE_MM = 45.0, 8.0
"""The muscles of the hips stay put. They lie at least this far from the midline and from bone."""
MUSCLE_REACHES = (1.5, 4.0)
FAINT_HU = 2.5
"""A scan is uneven if its muscle varies by more. On any other, local passes would take moved organs for shading."""


@dataclass(frozen=True, eq=False)
class Shading:
    """A scan's values are `gain` times the true ones, plus `offset`."""

    gain: float
    offset: Image
    is_uneven: bool = False
    """Whether the scan has local shading, as a cone-beam CT does and a fan-beam CT does not."""

    def removed_from(self, ct: Image) -> Image:
        """`ct` must have the offset's directions, as any crop or downsampling of one scan has."""
        values = stretched(self.offset, ct.grid)
        np.subtract(ct.values, values, out=values)
        values /= np.float32(self.gain)
        return ct.with_values(values)

    def is_negligible(self, ct: Image) -> bool:
        """Whether the scan is in Hounsfield units as it stands. Those are then truer than any estimate of them."""
        corrected = self.removed_from(ct).values
        soft = (corrected > SOFT_HU[0]) & (corrected < SOFT_HU[1])
        return not self.is_uneven and bool(np.abs(corrected - ct.values)[soft].sum() < NEGLIGIBLE_HU * soft.sum())


def shading_of(today: Image, scanned: np.ndarray, reference: Reference) -> Shading:
    """`today` is in the reference's frame. Its values need only be roughly in HU."""
    planned, fat_hu = reference.image.resampled(today.grid, outside=UNSEEN).values, reference.fat_hu
    slopes = np.gradient(planned.clip(-400, 400), *today.grid.spacing.tolist())
    edges = SLIP_MM**2 * (slopes[0] ** 2 + slopes[1] ** 2 + slopes[2] ** 2)
    sparse, dense = (
        _Comparison(today.crop(kept), scanned[kept], planned[kept].copy(), edges[kept].copy(), fat_hu)
        for kept in (np.s_[::2, ::2, ::2], np.s_[:, :, :])
    )
    even = Shading(1.0, sparse.today.with_values(np.zeros(sparse.today.grid.shape, np.float32)))
    shading = sparse.improved(sparse.improved(even, *OPENING_PASS), *OPENING_PASS)
    if sparse.unevenness(shading, reference) < FAINT_HU:
        return shading
    for reach, spread in WIDE_PASSES:
        shading = sparse.improved(shading, reach, spread)
    shading = replace(shading, offset=today.with_values(stretched(shading.offset, today.grid)))
    for reach, spread in LOCAL_PASSES:
        shading = dense.improved(shading, reach, spread)
    return replace(shading, is_uneven=True)


class _Comparison:
    def __init__(self, today: Image, scanned: np.ndarray, planned: np.ndarray, edges: np.ndarray, fat_hu: float):
        self.today, self.planned, self.edges, self.fat_hu = today, planned, edges, fat_hu
        # Beside bone a voxel is part bone, and its value says nothing of the shading.
        self.replaceable = (scanned & (planned < SOFT_HU[1])) * np.float32(REPLACED_ODDS)
        self.soft = scanned & (planned > SOFT_HU[0]) & (planned < SOFT_HU[1])

    def unevenness(self, shading: Shading, reference: Reference) -> float:
        """In HU, how much the difference from the planning scan still varies over the muscles of the hips."""
        grid, excess = self.today.grid, (self.today.values - shading.offset.values) / shading.gain - self.planned
        muscle = (
            self.soft
            & (self.planned > MUSCLE_HU)
            & (self.edges < MUSCLE_EDGE_HU**2)
            & (np.abs(excess) < MUSCLE_OUTLIER_HU)
        )
        points = grid.to_points(np.argwhere(muscle))
        aside = np.abs(points[:, 0] - reference.image.grid.centre[0]) > MUSCLE_MIDLINE_MM
        muscle[muscle] = aside & (reference.bone_distance.sample(points) > MUSCLE_BONE_MM)
        if not muscle.any():
            # Only a cone-beam scanner has so small a field of view.
            return np.inf
        weights = muscle.astype(np.float32)
        local, wide = (
            _smoothed(weights * excess, grid, reach)[muscle] / _smoothed(weights, grid, reach)[muscle]
            for reach in MUSCLE_REACHES
        )
        return float(np.percentile(np.abs(local - wide), 75))

    def improved(self, shading: Shading, reach: float, spread: float) -> Shading:
        grid, gain, offset = self.today.grid, shading.gain, shading.offset.values
        found = (self.today.values - offset) / np.float32(gain)
        levels = (self.planned, self.fat_hu, WATERY_HU)
        precisions = (spread**2 / (spread**2 + self.edges), 1.0, spread**2 / (spread**2 + WATERY_SPREAD_HU**2))
        odds = (self.soft, self.replaceable, self.replaceable)
        # Student's densities with three degrees of freedom.
        likelihoods = [
            prior * precision**0.5 / (1 + (found - level) ** 2 * (precision / (2 * spread**2))) ** 2
            for level, precision, prior in zip(levels, precisions, odds, strict=True)
        ]
        total = sum(likelihoods, np.float32(OUTLIER_ODDS))
        weights = [each * precision / total for each, precision in zip(likelihoods, precisions, strict=True)]
        if reach == GAIN_REACH:
            change, local_mean = _contrast(found, self.planned, weights[0], grid)
            gain, offset = gain * change, offset + np.float32(gain * (1 - change)) * local_mean
            found = (self.today.values - offset) / np.float32(gain)

        evidence = weights[0] + weights[1] + weights[2]
        excess = evidence * found - sum(weight * level for weight, level in zip(weights, levels, strict=True))
        field = _smoothed(excess, grid, reach) / (_smoothed(evidence, grid, reach) + np.float32(INERTIA))
        return Shading(gain, self.today.with_values(offset + np.float32(gain * STEP) * field))


def _contrast(found: np.ndarray, planned: np.ndarray, weights: np.ndarray, grid: Grid) -> tuple[float, np.ndarray]:
    """The local contrast between fat and muscle as a share of the planning scan's, and that scan's local mean."""
    total = _smoothed(weights, grid, GAIN_REACH) + np.float32(1e-6)
    found_mean, planned_mean = (_smoothed(weights * each, grid, GAIN_REACH) / total for each in (found, planned))
    detail = weights * (planned - planned_mean)
    covariance, variance = np.vdot(detail, found - found_mean), np.vdot(detail, planned - planned_mean)
    return float(np.clip((covariance + 1e3) / (variance + 1e3), 0.5, 2)), planned_mean


def _smoothed(values: np.ndarray, grid: Grid, reach: float) -> np.ndarray:
    return blurred_widely(values, (reach * np.abs(grid.directions) @ REACH_MM / grid.spacing).round(2).tolist())
