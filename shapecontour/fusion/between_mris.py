"""The affine transform between two MRIs of one session that maximises their normalised mutual information."""

from __future__ import annotations

import numpy as np
from scipy import optimize

from shapecontour.core.progress import Progress, Steps
from shapecontour.errors import InputError
from shapecontour.fusion.search import ShiftSearch
from shapecontour.geometry.filters import bias_corrected
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import apply_affine

BINS = 24
WORKING_MM = 1.2
SHADING_MM = 20.0
# Blur in millimetres, and the number of sampled points.
LEVELS = ((2.5, 4000), (1.0, 12000))


def align_mris(planning: Image, diagnostic: Image) -> Steps[tuple[np.ndarray, float]]:
    """The 4 x 4 matrix from planning to diagnostic points, and the correlation of the two scans under it."""
    stage = "Aligning the two MRIs"
    yield Progress(stage, 0.0)
    matrix = ShiftSearch(planning, diagnostic).best(np.eye(3)).matrix
    near = planning.grid.box_around(apply_affine(np.linalg.inv(matrix), diagnostic.grid.corners()), margin=10)
    planning, diagnostic = (
        bias_corrected(image.downsample(WORKING_MM), SHADING_MM) for image in (planning.crop(near), diagnostic)
    )
    for level, (blur, count) in enumerate(LEVELS):
        yield Progress(stage, (level + 1) / (len(LEVELS) + 1))
        fixed, moving = planning.smoothed(blur), diagnostic.smoothed(blur)
        # Points off the voxel centres keep the two lattices from locking on to each other.
        drawn = np.random.default_rng(0).uniform(0, np.array(moving.grid.shape) - 1, (count, 3))
        points = apply_affine(np.linalg.inv(matrix), moving.grid.to_points(drawn))
        points = points[
            fixed.grid.padded(-1).contains(points) & moving.grid.padded(-1).contains(apply_affine(matrix, points))
        ]
        if len(points) < count / 20:
            raise InputError(
                f"{diagnostic.source.name} and {planning.source.name} hardly overlap.",
                "Choose two MRIs of the prostate from one session, or leave out the planning MRI.",
            )
        matrix = _maximised(fixed.sample(points), moving, points, matrix)
    correlation = np.corrcoef(fixed.sample(points), moving.sample(apply_affine(matrix, points)))[0, 1]
    return matrix, float(np.nan_to_num(correlation))


def mutual_information(fixed: np.ndarray, moving: np.ndarray) -> tuple[float, np.ndarray]:
    """(H(fixed) + H(moving)) / H(both) of values given in bins, and its derivative by each moving value."""
    nearest = np.round(moving)
    offset = moving - nearest
    # A quadratic window spreads each moving value over three bins, which makes the histogram differentiable.
    shares = np.array([(0.5 - offset) ** 2 / 2, 0.75 - offset**2, (0.5 + offset) ** 2 / 2])
    slopes = np.array([offset - 0.5, -2 * offset, offset + 0.5])
    bins = (np.round(fixed) * (BINS + 2) + nearest).astype(int) + np.arange(3)[:, None]
    joint = np.bincount(bins.ravel(), shares.ravel(), BINS * (BINS + 2)).reshape(BINS, -1) / len(moving) + 1e-12
    own, other, both = (-(share * np.log(share)).sum() for share in (joint.sum(1), joint.sum(0), joint))
    information = (own + other) / both
    by_bin = (information * np.log(joint) - np.log(joint.sum(0))) / both
    return float(information), (by_bin.ravel()[bins] * slopes).sum(0) / len(moving)


def _maximised(fixed_values: np.ndarray, moving: Image, points: np.ndarray, start: np.ndarray) -> np.ndarray:
    fixed_bins = _in_bins(fixed_values)
    moving = moving.with_values(_in_bins(moving.values))
    slopes = [moving.with_values(slope) for slope in np.gradient(moving.values)]
    to_millimetres = np.linalg.inv(moving.grid.axes).T
    # In these units each of the twelve parameters moves the points by a millimetre.
    centre, spread = points.mean(0), points.std(0)
    normalising = np.diag([*(1 / spread), 1.0])
    normalising[:3, 3] = -centre / spread
    levers = np.column_stack([apply_affine(normalising, points), np.ones(len(points))])
    started = apply_affine(start, points)

    def cost(change: np.ndarray) -> tuple[float, np.ndarray]:
        at = started + levers @ change.reshape(3, 4).T
        information, by_value = mutual_information(fixed_bins, moving.sample(at))
        by_point = np.stack([slope.sample(at, order=0) for slope in slopes], 1) * by_value[:, None] @ to_millimetres
        return -information, -(by_point.T @ levers).ravel()

    options = {"maxfun": 25, "maxls": 5, "ftol": 2e-5}
    change = optimize.minimize(cost, np.zeros(12), jac=True, method="L-BFGS-B", options=options).x
    return np.asarray(start + np.vstack([change.reshape(3, 4) @ normalising, np.zeros(4)]))


def _in_bins(values: np.ndarray) -> np.ndarray:
    low, high = np.percentile(values.ravel()[:: max(values.size // 20000, 1)], [0.5, 99.5])
    return np.asarray(np.clip((values - low) / max(high - low, 1e-9), 0, 1) * (BINS - 1), np.float32)
