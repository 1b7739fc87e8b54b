"""Structures that are points, such as an isocentre. Each is an empty segment, whose points its segmentation keeps."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import slicer
import vtk

from shapecontour.geometry.grid import Grid
from shapecontour.scene import space
from shapecontour.scene.nodes import Node, recall, remember

GEOMETRY = "Reference image geometry"


def lattice_of(segmentation: Node) -> Grid | None:
    """The voxels that it was made on. Hardening a transform on the segmentation moves these with it."""
    if not (geometry := segmentation.GetSegmentation().GetConversionParameter(GEOMETRY)):
        return None
    lattice, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, lattice, False)
    lattice.GetImageToWorldMatrix(matrix)
    return space.grid_of(lattice, matrix)


def keep_points(segmentation: Node, points: Mapping[str, np.ndarray]) -> None:
    """`points` go by segment ID, in the segmentation's own coordinates. Other segments keep theirs."""
    if points and (lattice := lattice_of(segmentation)):
        kept = {
            key: {"shape": lattice.shape, "indices": lattice.to_indices(own).tolist(), "points": own.tolist()}
            for key, own in points.items()
        }
        remember(segmentation, "PointStructures", recall(segmentation, "PointStructures", {}) | kept)


def points_in(segmentation: Node) -> dict[str, np.ndarray]:
    """By their voxels, so that hardening moves them too, unless a user has given it other voxels since."""
    lattice = lattice_of(segmentation)
    return {
        key: lattice.to_points(kept["indices"])
        if lattice and list(lattice.shape) == kept["shape"]
        else np.array(kept["points"])
        for key, kept in recall(segmentation, "PointStructures", {}).items()
    }
