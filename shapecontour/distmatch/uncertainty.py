"""How far from the truth each point of a fitted surface is likely to be."""

from __future__ import annotations

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree

from shapecontour.distmatch.model import Model
from shapecontour.distmatch.regional import State

DRAWS = 32
OBSERVER_MM = 0.7
"""The slip assumed of one drawing."""
POSTERIOR_GAIN = 1.0
MISFIT_MM = 2.0


def expected_errors(model: Model, state: State) -> list[np.ndarray]:
    """Millimetres at each vertex, from what the image leaves open, how badly it matches, and how outlines disagreed."""
    open_, misfit, drawing = error_sources(model, state)
    return model.template.split(np.sqrt((POSTERIOR_GAIN * open_) ** 2 + (MISFIT_MM * misfit) ** 2 + drawing**2))


def error_sources(model: Model, state: State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    assert state.curvature and state.misfit is not None
    template, (factor, lower) = model.template, state.curvature
    normals = np.concatenate([mesh.normals for mesh in template.meshes]).astype(np.float32)
    noise = np.random.default_rng(0).standard_normal((len(factor), DRAWS), np.float32)
    draws = linalg.solve_triangular(factor, noise, lower=lower, trans=int(lower), check_finite=False)
    moves = (template.vertex_modes @ draws.reshape(-1, 3 * DRAWS)).reshape(-1, 3, DRAWS)
    open_ = np.sqrt((np.einsum("vxd,vx->vd", moves, normals) ** 2).mean(1))

    judged = np.isfinite(state.misfit)
    sites = template.patches[-1].points.mean((1, 2)).T[judged]
    misfit = np.ones(len(normals))
    if len(sites) > 8:
        misfit = state.misfit[judged][KDTree(sites).query(template.vertices, 8, eps=0.5)[1]].mean(1)

    days = len(model.days)
    scatter = sum((((day.offsets - model.mean_offsets) * normals).sum(1)) ** 2 for day in model.days)
    return open_, misfit, np.sqrt((3 * OBSERVER_MM**2 + scatter) / (days + 2) / days)
