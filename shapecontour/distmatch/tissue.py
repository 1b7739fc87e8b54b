"""A day's CT with what comes and goes taken out: gas and bladder contrast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from shapecontour.distmatch.overview import BLOCK_EXCESS, Overview, overview_of
from shapecontour.distmatch.patches import SCALES
from shapecontour.distmatch.preparation import AlignedScan
from shapecontour.geometry.filters import blurred, blurred_widely, stretched
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.masks import commonest_part
from shapecontour.geometry.mesh import Mesh

WINDOW_HU = (-130, 160)
GAS_HU, STOOL_HU = -250, 30
CONTRAST_HU, URINE_HU = 90, 10
POCKET_HU, FAT_HU = -400, -60
GAS_REACH_MM = np.array([7.0, 7.0, 2.0])
"""How far from a pocket of gas its streaks are strong, in LPS."""


@dataclass(frozen=True, eq=False)
class SoftTissue:
    pyramid: Sequence[Image]
    """The windowed scan at each of the fit's scales."""
    gas: Image
    """The share of each place's surroundings that is gas, on a scan slow enough for gas to leave streaks."""
    fat_or_gas: Image
    """True where there is plainly one or the other, in coarse voxels."""
    overview: Overview
    is_cone_beam: bool
    is_calibrated: bool

    def covers(self, points: np.ndarray) -> np.ndarray:
        """Whether each point was scanned, and lies in this part of the scan."""
        return np.asarray(self.pyramid[-1].grid.contains(points) & self.overview.covers(points))


def soft_tissue(ct: Image, aligned: AlignedScan, bone_distance: Image, bladder: Mesh | None) -> SoftTissue:
    """`ct` is a part of the aligned scan. `bladder` need only be roughly right."""
    values = ct.values.clip(*WINDOW_HU)
    values[_with_rim(ct.values < GAS_HU, ct.grid)] = STOOL_HU
    if bladder is not None:
        values[_contrast_in(bladder, ct, bone_distance)] = URINE_HU
    pyramid, image = [], ct.with_values(values)
    for scale in reversed(SCALES):
        image = image.downsample(scale.voxel, BLOCK_EXCESS)
        pyramid.append(blurred(image, scale.blur))
    coarse = overview_of(ct)
    pockets = coarse.values < POCKET_HU
    sigmas = (np.abs(coarse.grid.directions) @ GAS_REACH_MM / coarse.grid.spacing).round(2).tolist()
    gas = blurred_widely((pockets & aligned.is_cone_beam).astype(np.float32), sigmas)
    dark = pockets | (stretched(pyramid[1], coarse.grid) < FAT_HU)
    overview = aligned.overview.crop(aligned.overview.image.grid.box_around(ct.grid.corners()))
    return SoftTissue(
        pyramid[::-1],
        coarse.with_values(gas),
        coarse.with_values(dark),
        overview,
        aligned.is_cone_beam,
        aligned.is_calibrated,
    )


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
    return _with_rim(commonest_part(pools, ct.with_values(pools).sample(probes, order=0)), ct.grid)
