"""Rigid alignment on bone, from any starting offset."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from shapecontour.distmatch.overview import BLOCK_EXCESS, LANDMARK_PERCENTILES, OVERVIEW_MM, Overview
from shapecontour.distmatch.sampling import values_and_gradients
from shapecontour.geometry.filters import blurred
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh, apply_affine
from shapecontour.geometry.rigid import rigid_matrix

SEARCH_MM = 9.0
MARGIN_MM = (30.0, 40.0, 55.0)
"""How far past the structures the reference reaches: up and down, front and back, and sideways."""
UNSEEN = -2000
BONE_HU = (120.0, 520.0)
SMALLEST_BONE_MM3 = 5000
PROBE_COUNT = 4000
USUAL_LANDMARKS_HU = np.array([0.0, 380.0])
"""Of a whole cross-section of the pelvis. They serve until the reference has been found in the scan."""


@dataclass(frozen=True, eq=False)
class Alignment:
    to_model: np.ndarray
    """The rigid 4 x 4 matrix from the scan's points to the model's."""
    correlation: float
    """Of bone density along the reference's bone edges; 1 is a perfect match."""


@dataclass(frozen=True, eq=False)
class Reference:
    """The first scan around its structures, in coarse axial voxels. It defines the model's frame."""

    image: Image

    @classmethod
    def around(cls, meshes: Sequence[Mesh], hollow: Sequence[Mesh], overview: Image) -> Reference:
        """Contrast in the `hollow` organs is taken out, lest it pass for bone."""
        grid = Grid.covering(np.concatenate([mesh.vertices for mesh in meshes]), OVERVIEW_MM, MARGIN_MM)
        values = overview.resampled(grid, outside=UNSEEN).values
        for mesh in hollow:
            np.minimum(values, 60, out=values, where=ndimage.binary_dilation(mesh.mask(grid)))
        return cls(Image(values.round().astype(np.int16), grid))

    @cached_property
    def seen(self) -> np.ndarray:
        return self.image.values > UNSEEN

    @cached_property
    def bone(self) -> Image:
        return bone_density(self.image)

    @cached_property
    def bone_distance(self) -> Image:
        """Millimetres to the skeleton. Markers, stones and other small bright things are not part of it."""
        pieces, _ = ndimage.label(self.image.values > 200)
        large = np.bincount(pieces.ravel()) * self.image.grid.voxel_volume > SMALLEST_BONE_MM3
        large[0] = False
        return self.image.with_values(ndimage.distance_transform_edt(~large[pieces], OVERVIEW_MM).astype(np.float32))

    @cached_property
    def soft_tissue(self) -> np.ndarray:
        return np.asarray(np.abs(self.image.values + 25) < 125)

    @cached_property
    def fat_hu(self) -> float:
        return float(np.percentile(self.image.values[self.soft_tissue], 12))

    @cached_property
    def _probes(self) -> np.ndarray:
        """Points on and beside bone, away from the edge of the reference scan."""
        near_bone = self.bone.smoothed(OVERVIEW_MM).values > 0.06
        well_inside = self.image.with_values(np.pad(self.seen[1:-1, 1:-1, 1:-1], 1)).smoothed(OVERVIEW_MM).values > 0.9
        indices = np.argwhere(near_bone & well_inside)
        return self.image.grid.to_points(indices[:: len(indices) // PROBE_COUNT + 1])

    @property
    def shows_bone(self) -> bool:
        return len(self._probes) > 200

    def align_roughly(self, overview: Overview) -> tuple[Alignment, Overview]:
        """Also gives the overview on the reference's grey scale, whatever its own was."""
        overview = overview.rescaled(np.percentile(overview.body_values(), LANDMARK_PERCENTILES), USUAL_LANDMARKS_HU)
        to_model = np.eye(4)
        to_model[:3, 3] = -_best_shift(self.image, self.seen, overview)
        tissue = np.argwhere(self.image.values[::2, ::2, ::2] > -200) * 2
        points = self.image.grid.to_points(tissue) - to_model[:3, 3]
        if (shared := overview.covers(points)).any():
            own, wanted = overview.image.sample(points[shared], order=0), self.image.values[tuple(tissue[shared].T)]
            overview = overview.rescaled(*(np.percentile(each, LANDMARK_PERCENTILES) for each in (own, wanted)))
        start = Alignment(to_model, 0.0)
        return self._refined(start, self.part_of(overview, start), 5.0, self._probes[::3]), overview

    def refine(self, start: Alignment, overview: Overview) -> Alignment:
        return self._refined(start, overview, 2.0, self._probes)

    def part_of(self, overview: Overview, alignment: Alignment) -> Overview:
        corners = apply_affine(np.linalg.inv(alignment.to_model), self.image.grid.corners())
        return overview.crop(overview.image.grid.box_around(corners, 10.0))

    def _refined(self, start: Alignment, overview: Overview, blur: float, probes: np.ndarray) -> Alignment:
        to_scan = np.linalg.inv(start.to_model)
        probes = probes[overview.covers(apply_affine(to_scan, probes))]
        wanted, bone = blurred(self.bone, blur).sample(probes), blurred(bone_density(overview.image), blur)
        to_scan, correlation = refined_on_bone(to_scan, probes, wanted, bone)
        return Alignment(np.linalg.inv(to_scan), correlation)


def bone_density(ct: Image) -> Image:
    low, high = BONE_HU
    return ct.with_values((np.clip(ct.values, low, high).astype(np.float32) - low) / (high - low))


def _best_shift(reference: Image, seen: np.ndarray, overview: Overview) -> np.ndarray:
    """The translation with the best correlation over the overlap, out of all translations."""

    def coarse(image: Image) -> Image:
        # Soft tissue counts a little, which tells the pelvis from other bones when little of it is in view.
        shades = bone_density(image).values + np.clip(image.values, -200, 60) / np.float32(1500)
        return image.with_values(shades).downsample(SEARCH_MM, BLOCK_EXCESS)

    fixed, moving = coarse(reference), coarse(overview.image)
    fixed_seen = (reference.with_values(seen).downsample(SEARCH_MM, BLOCK_EXCESS).values > 0.99).astype(np.float32)
    grid = Grid.covering(moving.grid.corners(), fixed.grid.spacing)
    scan = moving.resampled(grid, outside=-1.0).values
    covered = overview.scanned.downsample(SEARCH_MM, BLOCK_EXCESS).resampled(grid, outside=0.0)
    scan_seen = (covered.values > 0.7).astype(np.float32)
    scan, wanted = scan * scan_seen, fixed.values * fixed_seen

    size = [fft.next_fast_len(a + b - 1, real=True) for a, b in zip(scan.shape, wanted.shape, strict=True)]
    of_scan = [fft.rfftn(part, size) for part in (scan_seen, scan, scan**2)]
    of_wanted = [fft.rfftn(part[::-1, ::-1, ::-1], size) for part in (fixed_seen, wanted, wanted**2)]
    count, sum_s, sum_ss, sum_w, sum_ww, sum_sw = (
        fft.irfftn(of_scan[s] * of_wanted[w], size) for s, w in ((0, 0), (1, 0), (2, 0), (0, 1), (0, 2), (1, 1))
    )
    count = np.maximum(count, 1)
    spread = np.maximum(sum_ss - sum_s**2 / count, 1) * np.maximum(sum_ww - sum_w**2 / count, 1)
    # A small overlap correlates well by chance, so it is marked down.
    score = (sum_sw - sum_s * sum_w / count) / np.sqrt(spread) * np.minimum(1.5 * count / count.max(), 1) ** 0.5
    offset = np.array(np.unravel_index(score.argmax(), score.shape)) - np.array(wanted.shape) + 1
    return np.asarray(grid.to_points(offset) - fixed.grid.origin)


def refined_on_bone(
    to_scan: np.ndarray, probes: np.ndarray, wanted: np.ndarray, bone: Image
) -> tuple[np.ndarray, float]:
    """Robust Gauss-Newton steps, so that a turned femur or an implant does not pull the pelvis."""
    for _ in range(25):
        points = apply_affine(to_scan, probes)
        seen = bone.grid.contains(points)
        if seen.sum() < 50:
            return to_scan, 0.0
        points, expected = points[seen], wanted[seen]
        found, gradients = values_and_gradients(bone, points.T.astype(np.float32))
        residuals = expected * (found.sum() / expected.sum()) - found
        pivot = points.mean(0)
        jacobian = np.column_stack([gradients.T, np.cross(points - pivot, gradients.T)])
        weighted = jacobian.T / (1 + (residuals / (3 * np.abs(residuals).mean() + 1e-3)) ** 2)
        step = np.linalg.solve(weighted @ jacobian + 1e-4 * np.eye(6), weighted @ residuals)
        to_scan = rigid_matrix(step, pivot) @ to_scan
        if np.abs(step[:3]).max() + 80 * np.abs(step[3:]).max() < 0.05:
            break
    correlation = np.corrcoef(found, expected)[0, 1] if found.std() > 1e-4 else 0.0
    return to_scan, float(correlation)
