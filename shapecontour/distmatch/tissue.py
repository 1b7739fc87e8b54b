"""A day's CT with what comes and goes taken out: gas, bladder contrast, scanner shading and streaks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from shapecontour.distmatch.bone import BLOCK_EXCESS, Reference
from shapecontour.distmatch.patches import SCALES
from shapecontour.distmatch.streaks import destreaked
from shapecontour.geometry.filters import blurred
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh

REACH_MM = 45.0
WINDOW_HU = (-130, 160)
GAS_HU, STOOL_HU = -250, 30
CONTRAST_HU, URINE_HU = 90, 10
NEGLIGIBLE_SHADING_HU = 10.0


def near(ct: Image, meshes: Sequence[Mesh]) -> Image:
    """The part of a scan that a fit from these surfaces can reach."""
    part = ct.crop(ct.grid.box_around(np.concatenate([mesh.vertices for mesh in meshes]), REACH_MM))
    return part.with_values(part.values.astype(np.float32))


def soft_tissue_pyramid(ct: Image, bone_distance: Image, bladder: Mesh | None) -> list[Image]:
    """The windowed scan at each of the fit's scales. `bladder` need only be roughly right."""
    values = ct.values.clip(*WINDOW_HU)
    values[_with_rim(ct.values < GAS_HU, ct.grid)] = STOOL_HU
    if bladder is not None:
        values[_contrast_in(bladder, ct, bone_distance)] = URINE_HU
    pyramid, image = [], ct.with_values(values)
    for scale in reversed(SCALES):
        image = image.downsample(scale.voxel, BLOCK_EXCESS)
        pyramid.append(blurred(image, scale.blur))
    return pyramid[::-1]


def like_reference(ct: Image, overview: Image, reference: Reference) -> Image:
    """A part of one patient's scan, with the shading and the streaks of his first."""
    return destreaked(_unshaded(ct, overview, reference), overview, reference)


def _unshaded(ct: Image, overview: Image, reference: Reference) -> Image:
    """The scan without any gain or smooth offset against the reference, such as cone-beam scatter leaves."""
    points, wanted = reference.plain_tissue
    seen = ct.grid.contains(points)
    if seen.sum() < 200:
        return ct
    points, wanted = points[seen], wanted[seen]
    excess = overview.sample(points) - wanted
    design = np.column_stack([wanted / 100, _quadratic_terms(points, ct.grid)])
    misfit = excess - np.median(excess)
    for _ in range(6):
        weighted = design.T / (1 + (misfit / (2 * np.median(np.abs(misfit)) + 1)) ** 2) ** 2
        terms = np.linalg.solve(weighted @ design + np.eye(design.shape[1]), weighted @ excess)
        misfit = excess - design @ terms
    if (design @ terms).std() + abs((design @ terms).mean()) < NEGLIGIBLE_SHADING_HU:
        return ct
    coarse = Grid.covering(ct.grid.corners(), 10.0)
    offset = Image(_quadratic_terms(coarse.points(), ct.grid) @ terms[1:], coarse).resampled(ct.grid)
    return ct.with_values((ct.values - offset.values) / np.float32(np.clip(1 + terms[0] / 100, 0.5, 2)))


def _quadratic_terms(points: np.ndarray, grid: Grid) -> np.ndarray:
    x, y, z = np.moveaxis((points - grid.centre) / 100, -1, 0)
    return np.stack([np.ones_like(x), x, y, z, x * x, y * y, z * z, x * y, x * z, y * z], -1)


def _with_rim(mask: np.ndarray, grid: Grid) -> np.ndarray:
    """The mask and its partly filled neighbours, along the axes whose voxels are thin."""
    for axis in np.flatnonzero(grid.spacing < 2.0):
        grown = mask.copy()
        source, target = np.moveaxis(mask, axis, 0), np.moveaxis(grown, axis, 0)
        target[1:] |= source[:-1]
        target[:-1] |= source[1:]
        mask = grown
    return mask


def _contrast_in(bladder: Mesh, ct: Image, bone_distance: Image) -> np.ndarray:
    """The bright pool, if one fills much of the bladder."""
    probes = bladder.centroid + (bladder.vertices[::4] - bladder.centroid) * np.array([0.3, 0.5, 0.7])[:, None, None]
    if np.mean(ct.sample(probes) > CONTRAST_HU) < 0.15:
        return np.zeros(ct.grid.shape, bool)
    pools, _ = ndimage.label((ct.values > CONTRAST_HU) & (bone_distance.resampled(ct.grid).values > 2.5))
    hits = np.bincount(ct.with_values(pools).sample(probes, order=0).astype(int).ravel(), minlength=2)
    return _with_rim(pools == hits[1:].argmax() + 1, ct.grid)
