"""Rectal gas as a landmark. Level with the prostate no other organ holds any, and no edge is plainer."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from shapecontour.core.organs import PROSTATE, RECTUM, Organ
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.regional import Guide, Pulls
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh, dots

POCKET_HU = -500
REACH_MM = 22.0
THINNEST_WALL_MM = 2.0
STIFFNESS = 4.0


def around_rectal_gas(model: Model, ct: Image) -> list[Guide]:
    """Keeps gas inside the rectal wall, as far as the training outlines did."""
    gas, own = _rectal_gas(ct, model.mean_surfaces, model.template.organs)
    if len(gas) == 0:
        return []
    index = model.template.organs.index(RECTUM)
    rectum, vertices = model.mean_surfaces[index], model.template.first_vertices[index] + own
    modes, normals = model.template.vertex_modes[vertices], rectum.normals[own]
    allowed = np.median([day.gas_overhang for day in model.days])

    def pulls(weights: np.ndarray) -> Pulls:
        gaps = _overhangs(gas, rectum.vertices[own] + modes @ (weights - model.learned.mean), normals) - allowed
        return Pulls(modes[gaps > 0], normals[gaps > 0], gaps[gaps > 0], STIFFNESS)

    return [pulls]


def gas_overhang(ct: Image, outlines: Sequence[Mesh], organs: Sequence[Organ]) -> float:
    """How far a drawn rectum would have to move out to hold its gas."""
    gas, own = _rectal_gas(ct, outlines, organs)
    if len(gas) == 0:
        return 0.0
    rectum = outlines[organs.index(RECTUM)]
    return float(np.percentile(_overhangs(gas, rectum.vertices[own], rectum.normals[own]).clip(0), 98))


def _rectal_gas(ct: Image, meshes: Sequence[Mesh], organs: Sequence[Organ]) -> tuple[np.ndarray, np.ndarray]:
    """Points on the rim of the gas level with the prostate, and which of the rectum's vertices lie there."""
    none = np.empty((0, 3)), np.empty(0, int)
    if RECTUM not in organs or PROSTATE not in organs:
        return none
    rectum = meshes[organs.index(RECTUM)]
    heights, gland = rectum.vertices[:, 2], meshes[organs.index(PROSTATE)].vertices[:, 2]
    low, high = max(heights.min(), gland.min()) + 5, min(heights.max(), gland.max()) - 5
    own = np.flatnonzero((heights > low - 10) & (heights < high + 10))[::2]
    if high <= low or len(own) == 0:
        return none
    part = ct.crop(ct.grid.box_around(rectum.vertices[own], REACH_MM))
    pockets = part.values < POCKET_HU
    gas = part.grid.to_points(np.argwhere(pockets & ~ndimage.binary_erosion(pockets)))
    gas = gas[(gas[:, 2] > low) & (gas[:, 2] < high)]
    gas = gas[:: len(gas) // 300 + 1]
    distances, nearest = KDTree(rectum.vertices[own]).query(gas)
    # Behind the rectum, the air of the cleft between the buttocks can come close.
    return gas[(distances < REACH_MM) & (rectum.normals[own[nearest], 1] < 0.3)], own


def _overhangs(gas: np.ndarray, wall: np.ndarray, normals: np.ndarray) -> np.ndarray:
    near, far = (gas - gas[0]).astype(np.float32), (wall - gas[0]).astype(np.float32)
    nearest = (near @ far.T - dots(far, far) / 2).argmax(1)
    overhangs = np.full(len(wall), -np.inf)
    np.maximum.at(overhangs, nearest, dots(gas - wall[nearest], normals[nearest]) + THINNEST_WALL_MM)
    return overhangs
