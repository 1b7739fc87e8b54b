"""Overlap and distance between a result and its reference."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.region import Region

SURFACE_DICE_TOLERANCE = 2.0
RAY_COUNT = 1000


@dataclass(frozen=True)
class Agreement:
    """Distances are None when either side is empty."""

    dice: float
    detection: float
    false_alarm: float
    volume_cc: float
    reference_volume_cc: float
    surface_dice: float = 0.0
    mean_surface_distance_mm: float | None = None
    hausdorff_mm: float | None = None
    hd95_mm: float | None = None
    centroid_distance_mm: float | None = None
    median_ray_distance_mm: float | None = None


def expected_dice(mask: np.ndarray, probability: np.ndarray) -> float:
    """Against a mask that is drawn from these probabilities."""
    return float(2 * probability[mask].sum() / (probability.sum() + mask.sum() + 1e-6))


def dice(first: np.ndarray, second: np.ndarray) -> float:
    return 2 * _count(first & second) / max(_count(first) + _count(second), 1)


def agreement(result: Region, reference: Region, grid: Grid, tolerance: float = SURFACE_DICE_TOLERANCE) -> Agreement:
    """Every measure, with both regions filled on `grid`."""
    found_mask, true_mask = result.mask(grid), reference.mask(grid)
    found_count, true_count = _count(found_mask), _count(true_mask)
    shared = _count(found_mask & true_mask)
    found, true = Voxels(found_mask, grid), Voxels(true_mask, grid)
    overlap = (
        dice(found_mask, true_mask),
        shared / max(true_count, 1),
        (found_count - shared) / max(found_count, 1),
        found.volume_cc,
        true.volume_cc,
    )
    if not (found_count and true_count):
        return Agreement(*overlap)
    surfaces = found.surface(), true.surface()
    distances = [KDTree(other.vertices).query(own.vertices)[0] for own, other in (surfaces, surfaces[::-1])]
    areas = [surface.vertex_areas for surface in surfaces]
    pooled, pooled_areas = np.concatenate(distances), np.concatenate(areas)
    return Agreement(
        *overlap,
        surface_dice=float(np.average(pooled <= tolerance + 1e-6, weights=pooled_areas)),
        mean_surface_distance_mm=float(np.average(pooled, weights=pooled_areas)),
        hausdorff_mm=float(pooled.max()),
        hd95_mm=max(
            float(np.percentile(one_way, 95, weights=area, method="inverted_cdf"))
            for one_way, area in zip(distances, areas, strict=True)
        ),
        centroid_distance_mm=float(np.linalg.norm(found.centroid - true.centroid)),
        median_ray_distance_mm=_median_ray_distance(found, true),
    )


def _count(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask))


def _median_ray_distance(found: Voxels, true: Voxels) -> float | None:
    """The gap between the outermost crossings of rays from the reference's centroid, over rays that meet both."""
    rays = np.random.default_rng(0).normal(size=(RAY_COUNT, 3))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    centre = true.centroid
    gaps = np.abs(_last_crossing(found, centre, rays) - _last_crossing(true, centre, rays))
    return float(np.nanmedian(gaps)) if np.isfinite(gaps).any() else None


def _last_crossing(voxels: Voxels, centre: np.ndarray, rays: np.ndarray) -> np.ndarray:
    step = voxels.field.grid.spacing.min() / 2
    distances = np.linalg.norm(voxels.surface().vertices - centre, axis=1)
    nearest = max(distances.min() - voxels.field.grid.spacing.max(), 0)
    radii = step * np.arange(nearest // step, distances.max() / step + 4)
    profiles = voxels.field.sample(centre + rays[:, None] * radii[:, None])
    leaving = (profiles[:, :-1] < 0) & (profiles[:, 1:] >= 0)
    met = np.flatnonzero(leaving.any(1))
    last = leaving.shape[1] - 1 - leaving[met, ::-1].argmax(1)
    inner, outer = profiles[met, last], profiles[met, last + 1]
    crossings = np.full(len(rays), np.nan)
    crossings[met] = radii[last] + step * inner / (inner - outer)
    return crossings
