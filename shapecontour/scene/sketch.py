"""Surfaces that are drawn for a moment: a fit's steps, a model's modes, a result coloured by millimetres."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk

from shapecontour.geometry.mesh import Mesh
from shapecontour.scene import space
from shapecontour.scene.markups import POINT_LIST, set_points
from shapecontour.scene.nodes import Node, Scene, add_transient, is_present, remove

# Light blue through yellow to red: each shows on a grey scan, and to a colour-blind eye.
COLOUR_STOPS = np.array([[0.35, 0.7, 1.0], [1.0, 1.0, 0.4], [1.0, 0.1, 0.05]])


def show_only_in(node: Node, view_ids: Sequence[str]) -> None:
    """No views means all of them."""
    display = node.GetDisplayNode()
    if display and list(display.GetViewNodeIDs()) != list(view_ids):
        display.SetViewNodeIDs(list(view_ids))


class Sketch:
    def __init__(self, scene: Scene, in_slices: bool = True, is_thin: bool = False) -> None:
        """A thin one is only lines in the slice views."""
        self._scene, self._in_slices, self._is_thin = scene, in_slices, is_thin
        self.nodes: dict[str, Node] = {}
        self._scale: Node = None

    def draw(self, name: str, mesh: Mesh, colour: Sequence[int], volume: Node | None, views: Sequence[str]) -> Node:
        """`mesh` is in the own coordinates of `volume`."""
        if not is_present(self.nodes.get(name)):
            display = add_transient(self._scene, "vtkMRMLModelDisplayNode", name)
            display.SetVisibility2D(self._in_slices)
            display.SetVisibility3D(not self._is_thin)
            display.SetSliceIntersectionThickness(1 if self._is_thin else 2)
            display.SetViewNodeIDs(list(views))
            self.nodes[name] = add_transient(self._scene, "vtkMRMLModelNode", name)
            self.nodes[name].SetSelectable(False)
            self.nodes[name].SetAndObserveDisplayNodeID(display.GetID())
        node = self.nodes[name]
        space.put_in_frame(node, volume)
        node.GetDisplayNode().SetColor(np.divide(colour, 255))
        node.SetAndObservePolyData(space.polydata_of(mesh))
        return node

    def mark(self, name: str, points: np.ndarray, colour: Sequence[int], volume: Node) -> None:
        """Labelled points that cannot be dragged, in the own coordinates of `volume`."""
        remove(self.nodes.pop(name, None))
        node = self.nodes[name] = add_transient(self._scene, POINT_LIST, name)
        if not (display := node.GetDisplayNode()):
            display = add_transient(self._scene, "vtkMRMLMarkupsFiducialDisplayNode", name)
            node.SetAndObserveDisplayNodeID(display.GetID())
        display.SetSaveWithScene(False)
        display.SetSelectedColor(*np.divide(colour, 255))
        display.SetGlyphType(display.Cross2D)
        space.put_in_frame(node, volume)
        set_points(node, points, volume, [name] * len(points))
        node.SetLocked(True)

    def paint(self, name: str, millimetres: np.ndarray, highest: int, title: str, with_legend: bool) -> None:
        """Colour a drawn surface by a length at each vertex, on a scale from 0 to `highest`."""
        node, values = self.nodes[name], numpy_to_vtk(np.asarray(millimetres, np.float32), deep=True)
        values.SetName("Millimetres")
        node.AddPointScalars(values)
        display = node.GetDisplayNode()
        was_modifying = display.StartModify()
        display.SetActiveScalarName(values.GetName())
        display.SetAndObserveColorNodeID(self._colour_scale().GetID())
        display.SetScalarRangeFlag(display.UseManualScalarRange)
        display.SetScalarRange(0, highest)
        display.SetScalarVisibility(True)
        display.SetSliceIntersectionThickness(3)
        display.SetAmbient(0.3)
        display.EndModify(was_modifying)
        if with_legend:
            legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node)
            legend.SetSaveWithScene(False)
            legend.SetTitleText(title)
            legend.SetSize(0.1, 0.4)
            legend.SetLabelFormat("%.0f")
            legend.SetNumberOfLabels(highest + 1)
            legend.SetVisibility2D(False)

    def clear(self) -> None:
        while self.nodes:
            remove(self.nodes.popitem()[1])

    def _colour_scale(self) -> Node:
        if not is_present(self._scale):
            self._scale = add_transient(self._scene, "vtkMRMLProceduralColorNode", "Millimetres")
            for place, colour in enumerate(COLOUR_STOPS):
                self._scale.GetColorTransferFunction().AddRGBPoint(place, *colour)
        return self._scale
