"""Point lists."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import slicer
from numpy.typing import ArrayLike

from shapecontour.io.landmarks import Landmarks
from shapecontour.scene import space
from shapecontour.scene.hierarchy import file_beside
from shapecontour.scene.nodes import Node, new_node

POINT_LIST = "vtkMRMLMarkupsFiducialNode"
Points: TypeAlias = "Node | ArrayLike"
"""A point list, or positions in the RAS coordinates of the views."""


def placed(markups: Node) -> list[int]:
    """The indices of the points that have a position, which leaves out the one that follows the mouse."""
    indices = range(markups.GetNumberOfControlPoints())
    return [index for index in indices if markups.GetNthControlPointPositionStatus(index) == markups.PositionDefined]


def labels_of(markups: Node) -> list[str]:
    return [markups.GetNthControlPointLabel(index) for index in placed(markups)]


def points_on(points: Points, volume: Node) -> np.ndarray:
    """The points in the scan's own coordinates."""
    parent = None
    if isinstance(points, slicer.vtkMRMLNode):
        space.follow_scan(points)
        parent, points = points.GetParentTransformNode(), list(map(points.GetNthControlPointPosition, placed(points)))
    return space.Move(parent, space.frame_of(volume)).points(space.flipped(np.reshape(points, (-1, 3))))


def landmarks_on(markups: Node, volume: Node) -> Landmarks:
    last = max(placed(markups), default=0)
    unplaced = tuple(sorted(set(range(last)) - set(placed(markups))))
    return Landmarks(points_on(markups, volume), tuple(labels_of(markups)), unplaced)


def add_point_list(volume: Node, name: str, colour: Sequence[float], labelled: bool = False) -> Node:
    """An empty list that moves with the scan."""
    scene = volume.GetScene()
    markups, display = new_node(scene, POINT_LIST, name), slicer.vtkMRMLMarkupsFiducialDisplayNode()
    display.SetSelectedColor(*colour)
    display.SetGlyphScale(2.4)
    display.SetPointLabelsVisibility(labelled)
    markups.SetAndObserveDisplayNodeID(scene.AddNode(display).GetID())
    scene.AddNode(markups)
    space.anchor(markups, volume)
    file_beside(markups, volume)
    return markups


def set_points(markups: Node, points: np.ndarray, volume: Node, labels: Sequence[str] = ()) -> None:
    """Replace the list's points by these, which are in the scan's own coordinates."""
    positions = space.flipped(space.Move(space.frame_of(volume), markups.GetParentTransformNode()).points(points))
    was_modifying = markups.StartModify()
    markups.RemoveAllControlPoints()
    for index, position in enumerate(positions):
        markups.AddControlPoint(*position, labels[index] if labels else "")
    markups.EndModify(was_modifying)
