"""Solids stored on voxels: level sets, masks and their distance maps."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.region import Region

TIE = 1e-4
CELL_PROBES = 512
EVEN_STRIDES = 1.2207440846 ** -np.arange(1.0, 4.0)
"""Multiples of these, modulo 1, fill a cube evenly (Roberts's sequence)."""


@dataclass(frozen=True, eq=False)
class LevelSet(Region):
    """The points where `field`, interpolated linearly, is negative. It ends at the edge of the field's grid."""

    field: Image

    def surface(self) -> Mesh:
        return self._surface

    def mask(self, grid: Grid) -> np.ndarray:
        mask = np.zeros(grid.shape, bool)
        box = grid.box_around(self.field.grid.padded(1).corners())
        if mask[box].size:
            mask[box] = self._inside(self.field.resampled(grid.crop(box), outside=1.0))
        return mask

    def _inside(self, resampled: Image) -> np.ndarray:
        return resampled.values < 0

    @property
    def is_empty(self) -> bool:
        return not (self.field.values < 0).any()

    @cached_property
    def _surface(self) -> Mesh:
        from vtkmodules.util.numpy_support import numpy_to_vtk
        from vtkmodules.vtkCommonDataModel import vtkImageData
        from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

        # A mirrored, positive rim closes the surface half a voxel past the last one.
        values = np.abs(np.pad(self.field.values.astype(np.float32), 1, "edge"))
        values[1:-1, 1:-1, 1:-1] = self.field.values
        values[values == 0] = 1e-6
        voxels = vtkImageData()
        voxels.SetDimensions(*values.shape[::-1])
        voxels.GetPointData().SetScalars(numpy_to_vtk(values.ravel()))
        contouring = vtkFlyingEdges3D()
        contouring.SetInputData(voxels)
        contouring.SetValue(0, 0.0)
        contouring.ComputeNormalsOff()
        contouring.ComputeScalarsOff()
        contouring.Update()
        in_voxels = Mesh.from_polydata(contouring.GetOutput())
        grid = self.field.grid
        # VTK's triangles face the lower values, and a grid of the other hand turns them over.
        winding = 1 if np.linalg.det(grid.axes[::-1]) < 0 else -1
        return Mesh(grid.to_points(in_voxels.vertices[:, ::-1] - 1), in_voxels.triangles[:, ::winding])


class Voxels(LevelSet):
    """A binary mask, kept cropped to its content. Its boundary runs halfway between voxel centres."""

    def __init__(self, mask: np.ndarray, grid: Grid) -> None:
        box = bounding_box(mask)
        values = np.where(np.pad(mask[box], 1), np.float32(-0.5), np.float32(0.5))
        super().__init__(Image(values, grid.crop(box).padded(1)))

    @property
    def volume_cc(self) -> float:
        return np.count_nonzero(self.field.values < 0) * self.field.grid.voxel_volume / 1000

    @property
    def centroid(self) -> np.ndarray:
        return self.field.grid.to_points(np.argwhere(self.field.values < 0).mean(0))

    def _inside(self, resampled: Image) -> np.ndarray:
        values = resampled.values
        if not (np.abs(values) < 0.499).any():
            return values < 0
        inside = values < self._level
        # A point just halfway between two voxels goes with one of them, so opposite faces do not both gain or lose it.
        halfway = np.abs(values) < TIE
        points = resampled.grid.to_points(np.argwhere(halfway)) + 10 * TIE * self.field.grid.axes.sum(0)
        inside[halfway] = self.field.sample(points, order=0) < 0
        return inside

    @cached_property
    def _level(self) -> float:
        """The level below which the interpolated field holds the voxels' volume. At zero it would lose the corners."""
        inside = (self.field.values < 0).view(np.uint8)
        corners = np.array(list(np.ndindex(2, 2, 2)))
        cells = np.zeros(np.array(inside.shape) - 1, np.uint8)
        for bit, corner in enumerate(corners):
            cells |= inside[tuple(map(slice, corner, corner + cells.shape))] << bit
        kinds, counts = np.unique(cells[(cells > 0) & (cells < 255)], return_counts=True)
        filled = np.unpackbits(kinds[:, None], axis=1, bitorder="little")
        probes = (0.5 + np.arange(CELL_PROBES)[:, None] * EVEN_STRIDES) % 1
        values = 0.5 - filled @ np.where(corners[:, None], probes, 1 - probes).prod(2)
        share = np.average(filled.mean(1), weights=counts)
        return float(np.quantile(values.ravel(), share, weights=counts.repeat(CELL_PROBES), method="inverted_cdf"))


def bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    """The smallest box that holds the mask's content; one voxel if it has none."""
    footprint = np.asarray(mask.any(0))
    used = [np.flatnonzero(line) for line in (mask.any((1, 2)), footprint.any(1), footprint.any(0))]
    return tuple(slice(int(at[0]), int(at[-1]) + 1) if len(at) else slice(0, 1) for at in used)


def distance_map(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Signed millimetres to the mask's boundary, which runs between voxel centres; negative inside."""
    distance = np.empty(mask.shape, np.float32)
    own = np.indices(mask.shape, np.int32)
    for side, sign in ((mask, -1), (~mask, 1)):
        nearest = scipy.ndimage.distance_transform_edt(side, spacing, return_distances=False, return_indices=True)
        steps = np.abs((nearest - own)[:, side])
        to_centre = np.linalg.norm(steps * np.asarray(spacing, np.float32)[:, None], axis=0)
        distance[side] = sign * to_centre * (1 - 0.5 / np.maximum(steps.max(0, initial=0), 1))
    return distance
