"""Slicer's RAS and this package's LPS, and the way from one node's coordinates to another's.

Every job works in a scan's own coordinates, which for DICOM are those of its files. Results go under the scan's
parent transform, so they lie on it wherever it is shown, and export needs no way back.
"""

from __future__ import annotations

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.mesh import Mesh, apply_affine
from shapecontour.scene.nodes import Node, link, linked_node, recall, remember

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])


def flipped(points: ArrayLike) -> np.ndarray:
    """RAS to LPS, or back."""
    return np.asarray(points, float) * FLIP.diagonal()[:3]


def to_array(matrix: vtk.vtkMatrix4x4) -> np.ndarray:
    return np.array([[matrix.GetElement(row, column) for column in range(4)] for row in range(4)])


def to_matrix(array: np.ndarray) -> vtk.vtkMatrix4x4:
    matrix = vtk.vtkMatrix4x4()
    matrix.DeepCopy(array.ravel() + 0.0)
    return matrix


def grid_of(image: vtk.vtkImageData, index_to_ras: vtk.vtkMatrix4x4) -> Grid:
    matrix = FLIP @ to_array(index_to_ras)
    return Grid(
        image.GetDimensions()[::-1], apply_affine(matrix, np.array(image.GetExtent()[::2])), matrix[:3, 2::-1].T
    )


def index_to_ras(grid: Grid) -> vtk.vtkMatrix4x4:
    return to_matrix(grid.index_to_ras)


def voxels_of(image: vtk.vtkImageData) -> np.ndarray:
    """A read-only view, which keeps the voxels alive even if their node is deleted."""
    values = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    values.flags.writeable = False
    return values


def fill(image: vtk.vtkImageData, values: np.ndarray) -> None:
    scalars = numpy_to_vtk(np.zeros(1, values.dtype.newbyteorder("=")), deep=True)
    scalars.SetNumberOfTuples(values.size)
    # numpy lets other threads run while it copies, and VTK does not.
    vtk_to_numpy(scalars).reshape(values.shape)[...] = values
    image.GetPointData().SetScalars(scalars)


def polydata_of(mesh: Mesh) -> vtk.vtkPolyData:
    polydata = mesh.with_vertices(flipped(mesh.vertices)).to_polydata()
    normals = numpy_to_vtk(flipped(mesh.normals).astype(np.float32), deep=True)
    normals.SetName("Normals")
    polydata.GetPointData().SetNormals(normals)
    return polydata


def has_acquisition_transform(volume: Node) -> bool:
    """Slicer's DICOM module puts a series with uneven or tilted slices right by a transform of this name."""
    parent = volume.GetParentTransformNode()
    return bool(parent and parent.IsA("vtkMRMLGridTransformNode") and "acquisition transform" in parent.GetName())


def frame_of(volume: Node | None) -> Node | None:
    """The transform node whose children are in the scan's own coordinates; None for the world."""
    if volume is None:
        return None
    parent = volume.GetParentTransformNode()
    return parent.GetParentTransformNode() if has_acquisition_transform(volume) else parent


def put_in_frame(node: Node, volume: Node | None) -> None:
    frame = frame_of(volume)
    node.SetAndObserveTransformNodeID(frame.GetID() if frame else None)


def anchor(node: Node, volume: Node) -> None:
    """Put a node on a scan in such a way that `follow_scan` can keep it there."""
    put_in_frame(node, volume)
    link(node, "Anchor", volume)
    link(node, "Frame", frame_of(volume))
    remember(node, "AnchorPlace", _place_of(volume))


def follow_scan(node: Node) -> None:
    """If only the scan has been put under another transform, the node goes with it. One that a user moved stays."""
    volume, old, own = linked_node(node, "Anchor"), linked_node(node, "Frame"), node.GetParentTransformNode()
    if own and own is not old:
        follow_scan(own)
    if not volume or (new := frame_of(volume)) in (old, node):
        return
    if own is new or (own is old and not is_hardened(node)):
        anchor(node, volume)


def is_hardened(node: Node) -> bool:
    """Whether the own coordinates of the node's scan have changed since the node was put on it."""
    return not np.allclose(recall(node, "AnchorPlace"), _place_of(linked_node(node, "Anchor")), atol=1e-3)


def _place_of(volume: Node) -> list[list[float]]:
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return list(to_array(matrix).tolist())


class Move:
    """From LPS points under one transform node to LPS points under another. It is a copy, which any thread may use."""

    def __init__(self, source: Node | None, target: Node | None) -> None:
        between, linear = vtk.vtkGeneralTransform(), vtk.vtkTransform()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, between)
        self.matrix: np.ndarray | None = None
        if slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(between, linear):
            self.matrix = FLIP @ to_array(linear.GetMatrix()) @ FLIP
        else:
            self._warp = vtk.vtkGeneralTransform()
            slicer.vtkMRMLTransformNode.DeepCopyTransform(self._warp, between)

    @property
    def stays(self) -> bool:
        return self.matrix is not None and np.allclose(self.matrix, np.eye(4), atol=1e-6)

    def points(self, points: np.ndarray) -> np.ndarray:
        if self.matrix is not None:
            return apply_affine(self.matrix, points)
        moved = [self._warp.TransformDoublePoint(point) for point in flipped(points).reshape(-1, 3).tolist()]
        return flipped(np.reshape(moved, np.shape(points)))

    def mesh(self, mesh: Mesh) -> Mesh:
        return mesh.with_vertices(self.points(mesh.vertices)) if self.matrix is None else mesh.transformed(self.matrix)


def in_world(point: np.ndarray, volume: Node | None) -> list[float]:
    """A point of a scan, in the RAS coordinates of the views."""
    return list(flipped(Move(frame_of(volume), None).points(point)))
