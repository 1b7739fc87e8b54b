"""How likely each deformation of one patient's template is."""

from __future__ import annotations

import itertools

import numpy as np

from shapecontour.core.organs import PROSTATE
from shapecontour.distmatch.template import Template

POPULATION_VARIANCE, LEAST_OWN_VARIANCE, FIRST_DAY_VARIANCE = 9.0, 0.6, 1.0
"""Of a smooth mode's weight. In a patient's own model the third is added to the second, divided by the days."""
GLAND_STRAIN = 0.045
GLAND_SIDEWAYS_MM = 1.5
GLAND_ROLL_DEGREES = 2.0
"""Standard deviations. The prostate keeps its shape, and moves and rocks mostly in the sagittal plane."""


def prior_precision(template: Template, learned: np.ndarray, days: int, population: bool, count: int) -> np.ndarray:
    """Of the first `count` modes' flattened weights. `learned` holds the principal components of the days' weights."""
    smooth = POPULATION_VARIANCE if population else LEAST_OWN_VARIANCE + FIRST_DAY_VARIANCE / days
    added = np.concatenate([template.fillings, learned])[:, :count].reshape(-1, 3 * count)
    explained = added.T @ np.linalg.solve(added @ added.T + smooth * np.eye(len(added), dtype=np.float32), added)
    precision = (np.eye(3 * count, dtype=np.float32) - explained) / smooth
    if PROSTATE in template.organs and not population:
        limits = _gland_limits(template)[:, :count].reshape(-1, 3 * count)
        precision += limits.T @ limits
    return np.asarray(precision)


def gland_modes(template: Template) -> tuple[np.ndarray, np.ndarray]:
    """Each mode's mean over the prostate, and its mean gradient there, shaped (xyz, mode)."""
    index = template.organs.index(PROSTATE)
    gland, modes = template.meshes[index], template.split(template.vertex_modes)[index]
    gradients = (gland.normals * gland.vertex_areas[:, None]).T @ modes / (1000 * gland.volume_cc)
    return np.average(modes, 0, gland.vertex_areas), gradients


def _gland_limits(template: Template) -> np.ndarray:
    """By how many standard deviations each weight strains the prostate, moves it sideways, or rolls it."""
    mean, gradients = gland_modes(template)
    along = np.einsum("im,jx->ijmx", gradients, np.eye(3))
    strains = [(along[i, j] + along[j, i]) / 2 for i, j in itertools.combinations_with_replacement(range(3), 2)]
    rolls = [(along[0, axis] - along[axis, 0]) / 2 for axis in (1, 2)]
    sideways = [np.outer(mean, (1, 0, 0))]
    limits = ((strains, GLAND_STRAIN), (rolls, np.radians(GLAND_ROLL_DEGREES)), (sideways, GLAND_SIDEWAYS_MM))
    return np.concatenate([np.divide(rows, limit) for rows, limit in limits], dtype=np.float32)
