"""How far from the truth each point of a fitted surface is likely to be."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from shapecontour.distmatch.model import Model
from shapecontour.distmatch.regional import State

DRAWS = 24
OBSERVER_MM = 0.4
"""The slip assumed of one drawing."""
POSTERIOR_GAIN, GAIN_PER_HU = 0.6, 0.028
"""What the Hessian leaves open is scaled by the first, plus the second for each HU of the scan's noise."""
DOME_GAIN = 2.4
"""On the dome an edge may be the bowel's, which the Hessian cannot know."""
MISFIT_MM = 4.0


def expected_errors(model: Model, state: State) -> list[np.ndarray]:
    """Millimetres at each vertex, from what the image leaves open, how badly it matches, and how outlines disagreed."""
    open_, misfit, drawing = _error_sources(model, state)
    gain = POSTERIOR_GAIN + GAIN_PER_HU * state.noise
    variances = model.template.split((gain * open_) ** 2 + (MISFIT_MM * misfit) ** 2 + drawing**2)
    averaging = [mesh.neighbour_mean for mesh in model.template.meshes]
    return [np.sqrt(mean @ (mean @ variance)) for mean, variance in zip(averaging, variances, strict=True)]


def _error_sources(model: Model, state: State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    assert state.hessian_factor and state.misfit is not None
    template, (factor, lower) = model.template, state.hessian_factor
    normals = np.concatenate([mesh.normals for mesh in model.mean_surfaces]).astype(np.float32)
    noise = np.random.default_rng(0).standard_normal((len(factor), DRAWS), np.float32)
    draws = linalg.solve_triangular(factor, noise, lower=lower, trans=int(lower), check_finite=False)
    moves = (template.vertex_modes @ draws.reshape(-1, 3 * DRAWS)).reshape(-1, 3, DRAWS)
    open_ = np.sqrt((np.einsum("vxd,vx->vd", moves, normals) ** 2).mean(1))

    nearest = template.nearest_sites
    open_[np.isin(nearest, model.expectations[-1].dome)] *= DOME_GAIN
    misfit = np.nan_to_num(state.misfit)[nearest]

    days = len(model.days)
    return open_, misfit, np.sqrt((3 * OBSERVER_MM**2 + model.drawing_scatter) / (days + 2) / days)
