"""A whole scan in coarse voxels, with its field of view and its grey scale."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from shapecontour.geometry.image import Image, tissue_values
from shapecontour.geometry.padding import scanned_voxels

OVERVIEW_MM = 3.0
BLOCK_EXCESS = 0.35
"""How much of a voxel wider than asked a block may be when a scan is downsampled."""
LANDMARK_PERCENTILES = (50, 97)
"""Among the voxels of a pelvis, those of soft tissue and of bone."""


class GreyScale(NamedTuple):
    """The line that takes a scan's values to Hounsfield units."""

    slope: float
    intercept: float

    def applied_to(self, image: Image) -> Image:
        return image.with_values(image.values * np.float32(self.slope) + np.float32(self.intercept))


@dataclass(frozen=True, eq=False)
class Overview:
    image: Image
    scanned: Image
    """True where the whole voxel was scanned."""
    grey_scale: GreyScale
    """What has been applied to the scan's own values."""

    @classmethod
    def of(cls, scan: Image) -> Overview:
        image = overview_of(scan)
        scanned = scanned_voxels(image)
        # A block at the rim of the field of view is part padding.
        rim = np.where(image.grid.spacing > 1.5 * scan.grid.spacing, 3, 1)
        return cls(image, image.with_values(ndimage.minimum_filter(scanned, rim, mode="nearest")), GreyScale(1.0, 0.0))

    def moved(self, matrix: np.ndarray) -> Overview:
        return replace(self, image=self.image.moved(matrix), scanned=self.scanned.moved(matrix))

    def crop(self, box: tuple[slice, ...]) -> Overview:
        return replace(self, image=self.image.crop(box), scanned=self.scanned.crop(box))

    def with_values(self, values: np.ndarray) -> Overview:
        return replace(self, image=self.image.with_values(values))

    def covers(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(self.image.grid.contains(points) & (self.scanned.sample(points, order=0) > 0))

    def rescaled(self, own: np.ndarray, wanted: np.ndarray) -> Overview:
        """With the grey scale that takes two of its `own` values to the `wanted` ones."""
        slope = float(np.ptp(wanted) / max(np.ptp(own), 1e-6))
        step = GreyScale(slope, float(wanted[0] - slope * own[0]))
        whole = GreyScale(slope * self.grey_scale.slope, slope * self.grey_scale.intercept + step.intercept)
        return replace(self, image=step.applied_to(self.image), grey_scale=whole)

    def body_values(self) -> np.ndarray:
        """A sample of the voxels that are tissue and not air."""
        values = self.image.values[::2, ::2, ::2][self.scanned.values[::2, ::2, ::2]]
        return tissue_values(values) if len(values) else np.zeros(1)


def overview_of(ct: Image) -> Image:
    return ct.downsample(OVERVIEW_MM, BLOCK_EXCESS)
