"""Voxel values with their geometry and provenance."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import scipy
import SimpleITK as sitk
from numpy.typing import ArrayLike

from shapecontour.geometry.grid import AXIAL, Grid
from shapecontour.geometry.source import Source

CT_WINDOW = (-160.0, 240.0)
UNCALIBRATED_HU = 120.0


@dataclass(frozen=True, eq=False, repr=False)
class Image:
    values: np.ndarray
    grid: Grid
    source: Source = field(default_factory=Source)

    @classmethod
    def from_sitk(cls, image: sitk.Image, source: Source | None = None) -> Image:
        steps = np.reshape(image.GetDirection(), (3, 3)).T * np.array(image.GetSpacing())[:, None]
        grid = Grid(image.GetSize()[::-1], np.array(image.GetOrigin()), steps[::-1])
        return cls(sitk.GetArrayFromImage(image), grid, source or Source())

    def to_sitk(self) -> sitk.Image:
        values = self.values.view(np.uint8) if self.values.dtype == bool else self.values
        image = sitk.GetImageFromArray(values, isVector=False)
        if values.ndim > 3:
            # ITK would clear a new vector image voxel by voxel, which takes several times as long as writing it.
            image = image.ToVectorImage()
        origin, spacing, direction = sitk_geometry(self.grid)
        image.SetOrigin(origin)
        image.SetSpacing(spacing)
        image.SetDirection(direction)
        return image

    def __repr__(self) -> str:
        return f"<Image of {self.source.name}: {' x '.join(map(str, self.grid.shape[::-1]))} voxels>"

    def with_values(self, values: np.ndarray) -> Image:
        return replace(self, values=values)

    def crop(self, box: tuple[slice, ...]) -> Image:
        return replace(self, values=self.values[box], grid=self.grid.crop(box))

    def moved(self, matrix: np.ndarray) -> Image:
        """The same voxels, placed by a 4 x 4 matrix."""
        return replace(self, grid=self.grid.transformed(matrix))

    def transposed(self, order: Sequence[int]) -> Image:
        """The same voxels in the same places, with the array's axes in another order."""
        values = self.values.transpose(order)
        return Image(values, Grid(values.shape, self.grid.origin, self.grid.axes[list(order)]), self.source)

    def upright(self) -> Image:
        """The same voxels, with the array's axes ordered and flipped to run most nearly up, back and left."""
        alignment = self.grid.directions @ AXIAL.T
        order = list(max(itertools.permutations(range(3)), key=lambda order: np.abs(alignment[order, range(3)]).sum()))
        flips = tuple(slice(None, None, 1 if along > 0 else -1) for along in alignment[order, range(3)])
        return self.transposed(order).crop(flips)

    def sample(self, points: ArrayLike, order: int = 1) -> np.ndarray:
        """Values at points shaped (..., 3). Past the edge, the edge's value holds."""
        indices = self.grid.to_indices(points)
        found = scipy.ndimage.map_coordinates(self.values, indices.reshape(-1, 3).T, np.float32, order, mode="nearest")
        return found.reshape(indices.shape[:-1])

    def smoothed(self, sigma: ArrayLike) -> Image:
        """Blurred by a Gaussian of `sigma` millimetres, one number or one for each array axis."""
        voxels = np.asarray(sigma) / self.grid.spacing
        return self.with_values(
            scipy.ndimage.gaussian_filter(self.values, voxels, output=np.float32, mode="nearest", truncate=3.0)
        )

    def downsample(self, spacing: ArrayLike, excess: float = 0.5) -> Image:
        """Averaged over whole blocks of voxels, each at most `excess` of a voxel wider than `spacing` millimetres."""
        widest = np.floor(np.asarray(spacing) / self.grid.spacing + excess)
        factors = np.clip(widest, 1, np.maximum(np.array(self.grid.shape) // 2, 1)).astype(int)
        values = self.values
        for axis, factor in enumerate(factors):
            if factor > 1:
                lines = np.moveaxis(values, axis, 0)
                total = lines[: len(lines) // factor * factor : factor].astype(np.float32)
                for offset in range(1, factor):
                    total += lines[offset::factor][: len(total)]
                total /= np.float32(factor)
                values = np.moveaxis(total, 0, axis)
        grid = Grid(values.shape, self.grid.to_points((factors - 1) / 2), self.grid.axes * factors[:, None])
        return Image(np.ascontiguousarray(values, np.float32), grid, self.source)

    def resampled(self, grid: Grid, transform: sitk.Transform | None = None, outside: float | None = None) -> Image:
        """Interpolated linearly onto `grid`, whose points `transform` maps into this image.

        Past the edge the value is `outside`, or the edge's own if that is None.
        """
        result = sitk.Resample(
            self.to_sitk(),
            [int(size) for size in grid.shape[::-1]],
            transform or sitk.Transform(),
            sitk.sitkLinear,
            *sitk_geometry(grid),
            float(outside or 0),
            sitk.sitkFloat32,
            outside is None,
        )
        return Image(sitk.GetArrayFromImage(result), grid, self.source)


def thinned(values: np.ndarray) -> np.ndarray:
    """Enough voxels, evenly spread, to tell what kind of image this is."""
    return values[tuple(slice(None, None, max(size // 48, 1)) for size in values.shape)]


def in_hounsfield_units(values: np.ndarray) -> bool:
    """Fat and air are negative in Hounsfield units; magnitude MRI never is."""
    sample = thinned(values)
    return bool(np.mean(sample < -40) > 0.01 and np.mean(np.abs(sample) < 100) > 0.01)


def tissue_values(values: np.ndarray) -> np.ndarray:
    """Those of a CT's values that are not air, on any grey scale."""
    air, tissue = np.percentile(values, (0.5, 85))
    return np.asarray(values[values >= (air + tissue) / 2])


def ct_window(values: np.ndarray) -> tuple[float, float]:
    """The soft-tissue window, moved to the tissue if a cone-beam scan does not have that near zero."""
    sample = thinned(values)
    level = (
        float(np.median(tissue_values(sample[sample > sample.min()])))
        if sample.size and sample.max() > sample.min()
        else 0.0
    )
    return CT_WINDOW if abs(level) < UNCALIBRATED_HU else (CT_WINDOW[0] + level, CT_WINDOW[1] + level)


def sitk_geometry(grid: Grid) -> tuple[list[float], list[float], list[float]]:
    """Origin, spacing and direction in ITK's order."""
    return grid.origin.tolist(), grid.spacing[::-1].tolist(), grid.directions[::-1].T.ravel().tolist()
