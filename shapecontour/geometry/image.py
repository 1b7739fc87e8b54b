"""Voxel values with their geometry and provenance."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import scipy
import SimpleITK as sitk
from numpy.typing import ArrayLike

from shapecontour.geometry.grid import Grid


@dataclass(frozen=True)
class Source:
    """Where a scan came from. `name` is for messages; the DICOM fields are empty for other formats."""

    name: str = "the scan"
    files: tuple[Path, ...] = ()
    modality: str = ""
    patient_id: str = ""
    date: str = ""
    frame_of_reference: str = ""
    series_uid: str = ""
    notes: tuple[str, ...] = ()
    """Reasons to check the scan itself, such as a missing slice."""

    @property
    def iso_date(self) -> str:
        """Like 2026-03-02; empty if the scan has no date."""
        return f"{self.date[:4]}-{self.date[4:6]}-{self.date[6:]}" if len(self.date) == 8 else ""


@dataclass(frozen=True, eq=False)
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
        image = sitk.GetImageFromArray(self.values.view(np.uint8) if self.values.dtype == bool else self.values)
        origin, spacing, direction = sitk_geometry(self.grid)
        image.SetOrigin(origin)
        image.SetSpacing(spacing)
        image.SetDirection(direction)
        return image

    def with_values(self, values: np.ndarray) -> Image:
        return replace(self, values=values)

    def part(self, box: tuple[slice, ...]) -> Image:
        return replace(self, values=self.values[box], grid=self.grid.part(box))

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

    def block_means(self, factors: np.ndarray) -> Image:
        """Averaged over whole blocks of so many voxels along each array axis."""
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


def sitk_geometry(grid: Grid) -> tuple[list[float], list[float], list[float]]:
    """Origin, spacing and direction in ITK's order."""
    return grid.origin.tolist(), grid.spacing[::-1].tolist(), grid.directions[::-1].T.ravel().tolist()
