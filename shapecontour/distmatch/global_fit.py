"""The published method's fit: descent on the summed CDF distance, over the weights of one joint PCA."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from shapecontour.distmatch.histograms import (
    binned_intensities,
    cdf_distance,
    distance_gradient,
    histogram_inside,
    model_histogram,
    without_gas,
)
from shapecontour.distmatch.rings import ring_mesh
from shapecontour.geometry.components import principal_components
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh

MOST_STEPS = 30
WEIGHT_LIMIT = 3.0
WEIGHT_COST = 0.25
"""For each squared standard deviation. Without it the shapes stray far to match small errors of the histograms."""


def fit_globally(
    ct: Image, rings: np.ndarray, histograms: np.ndarray, most_modes: int
) -> Iterator[tuple[float, float, list[Mesh]]]:
    """Each step's fraction done, cost and surfaces. `rings` and `histograms` hold each training day's organs."""
    shapes = principal_components(rings, most_modes)
    bins = binned_intensities(ct)

    def meshes_at(weights: np.ndarray) -> list[Mesh]:
        return [ring_mesh(organ) for organ in shapes.instance(weights)]

    def cost_of(weights: np.ndarray, meshes: Sequence[Mesh]) -> float:
        found = without_gas(np.array([histogram_inside(bins, mesh) for mesh in meshes]))
        return float(cdf_distance(found, wanted).sum() + WEIGHT_COST * weights @ weights)

    weights = np.zeros(len(shapes.modes))
    meshes = meshes_at(weights)
    wanted = np.array([model_histogram(bins, mesh, histograms[:, organ]) for organ, mesh in enumerate(meshes)])
    modes = [np.array([ring_mesh(mode).vertices for mode in organ]) for organ in shapes.modes.swapaxes(0, 1)]
    cost, stride = cost_of(weights, meshes), 0.5
    yield 0.0, cost, meshes
    for step in range(MOST_STEPS if len(weights) else 0):
        slope = np.sum([distance_gradient(bins, *organ) for organ in zip(meshes, modes, wanted, strict=True)], 0)
        slope += 2 * WEIGHT_COST * weights
        while stride > 0.02:
            tried = np.clip(weights - stride * slope / max(np.linalg.norm(slope), 1e-12), -WEIGHT_LIMIT, WEIGHT_LIMIT)
            if (tried_cost := cost_of(tried, tried_meshes := meshes_at(tried))) < cost:
                weights, meshes, cost = tried, tried_meshes, tried_cost
                break
            stride /= 2
        else:
            return
        yield (step + 1) / MOST_STEPS, cost, meshes
