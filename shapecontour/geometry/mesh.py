"""Closed triangle surfaces."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.slicing import chain_loops, cut_triangles, fill_segments

if TYPE_CHECKING:
    from vtkmodules.vtkCommonDataModel import vtkPolyData


@dataclass(frozen=True, eq=False)
class Mesh:
    """A region in its own right. Triangles wind anticlockwise seen from outside."""

    vertices: np.ndarray
    triangles: np.ndarray

    # VTK is imported where it is used: loading it takes longer than contouring a daily CT, which does not need it.
    @classmethod
    def from_polydata(cls, polydata: vtkPolyData) -> Mesh:
        from vtkmodules.util.numpy_support import vtk_to_numpy

        if polydata.GetNumberOfPolys() == 0:
            return cls(np.empty((0, 3)), np.empty((0, 3), int))
        triangles = vtk_to_numpy(polydata.GetPolys().GetConnectivityArray()).reshape(-1, 3)
        return cls(vtk_to_numpy(polydata.GetPoints().GetData()).astype(float), triangles.astype(int))

    def to_polydata(self) -> vtkPolyData:
        from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
        from vtkmodules.vtkCommonCore import vtkPoints
        from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

        points, cells, polydata = vtkPoints(), vtkCellArray(), vtkPolyData()
        points.SetData(numpy_to_vtk(np.ascontiguousarray(self.vertices, float), deep=True))
        cells.SetData(3, numpy_to_vtkIdTypeArray(self.triangles.astype(np.int64).ravel(), deep=True))
        polydata.SetPoints(points)
        polydata.SetPolys(cells)
        return polydata

    def with_vertices(self, vertices: np.ndarray) -> Mesh:
        moved = Mesh(vertices, self.triangles)
        moved.__dict__.update({name: vars(self)[name] for name in ("edges", "neighbour_mean") if name in vars(self)})
        return moved

    def transformed(self, matrix: np.ndarray) -> Mesh:
        """Moved by a 4 x 4 affine matrix, which may mirror."""
        triangles = self.triangles if np.linalg.det(matrix) > 0 else self.triangles[:, ::-1]
        return Mesh(apply_affine(matrix, self.vertices), triangles)

    @cached_property
    def triangle_vectors(self) -> np.ndarray:
        """Each triangle's outward normal times its area."""
        a, b, c = self.vertices.take(self.triangles.T, 0)
        return np.cross(b - a, c - a) / 2

    @cached_property
    def vertex_areas(self) -> np.ndarray:
        return self._shared_among_corners(lengths(self.triangle_vectors))

    @cached_property
    def normals(self) -> np.ndarray:
        """Outward unit normals at the vertices."""
        summed = np.stack([self._shared_among_corners(part) for part in self.triangle_vectors.T], 1)
        return summed / np.maximum(lengths(summed), 1e-12)[:, None]

    @cached_property
    def edges(self) -> np.ndarray:
        directed = self.triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)
        return directed[directed[:, 0] < directed[:, 1]]

    @cached_property
    def neighbour_mean(self) -> scipy.sparse.csr_array:
        """The matrix that averages a value over each vertex and its neighbours."""
        own = np.arange(len(self.vertices))
        rows, columns = np.concatenate([self.edges, self.edges[:, ::-1], np.stack([own, own], 1)]).T
        return scipy.sparse.csr_array((1 / np.bincount(rows)[rows], (rows, columns)), shape=(len(own), len(own)))

    @property
    def is_empty(self) -> bool:
        return len(self.vertices) == 0

    @property
    def volume_cc(self) -> float:
        return float(self._cone_volumes.sum() / 1000)

    @property
    def centroid(self) -> np.ndarray:
        volumes = self._cone_volumes
        return np.asarray(0.75 * self._shared_among_corners(volumes) @ self.vertices / volumes.sum())

    def surface(self) -> Mesh:
        return self

    def mask(self, grid: Grid) -> np.ndarray:
        indices = grid.to_indices(self.vertices)
        cuts = cut_triangles(indices[:, 1:], self.triangles, indices[:, 0], np.arange(grid.shape[0], dtype=float))
        return fill_segments(cuts.plane, cuts.ends, grid.shape)

    def outlines(self, normal: np.ndarray, heights: np.ndarray) -> list[list[np.ndarray]]:
        cuts = cut_triangles(self.vertices, self.triangles, self.vertices @ normal, heights)
        return chain_loops(cuts, len(heights))

    def signed_distance(self, points: np.ndarray) -> np.ndarray:
        """Exact distance from each point to the surface, negative inside."""
        from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
        from vtkmodules.vtkCommonCore import vtkDoubleArray
        from vtkmodules.vtkFiltersCore import vtkImplicitPolyDataDistance

        function, distances = vtkImplicitPolyDataDistance(), vtkDoubleArray()
        function.SetInput(self.to_polydata())
        function.FunctionValue(numpy_to_vtk(np.ascontiguousarray(points, float), deep=True), distances)
        return np.array(vtk_to_numpy(distances))

    @cached_property
    def _cone_volumes(self) -> np.ndarray:
        return dots(self.vertices[self.triangles[:, 0]], self.triangle_vectors) / 3

    def _shared_among_corners(self, per_triangle: np.ndarray) -> np.ndarray:
        return np.bincount(self.triangles.ravel(), np.repeat(per_triangle / 3, 3), len(self.vertices))


def dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("...x,...x->...", first, second))


def lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(dots(vectors, vectors))


def apply_affine(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.asarray(points @ matrix[:3, :3].T + matrix[:3, 3])
