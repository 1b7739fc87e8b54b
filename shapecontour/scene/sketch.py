"""Surfaces that are drawn for a moment: a fit's steps, a model's modes, a result coloured by millimetres."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk

from shapecontour.geometry.mesh import Mesh
from shapecontour.scene import space
from shapecontour.scene.nodes import Node, Scene, add_transient, is_present, remove

HIGHEST_MM = 5.0
COLOUR_SCALE = "vtkMRMLColorTableNodeFilePlasma.txt"


def show_only_in(node: Node, view_ids: Sequence[str]) -> None:
    """No views means all of them."""
    display = node.GetDisplayNode()
    if display and list(display.GetViewNodeIDs()) != list(view_ids):
        display.SetViewNodeIDs(list(view_ids))


class Sketch:
    def __init__(self, scene: Scene, in_slices: bool = True) -> None:
        self._scene, self._in_slices = scene, in_slices
        self.nodes: dict[str, Node] = {}

    def draw(self, name: str, mesh: Mesh, colour: Sequence[int], volume: Node | None, views: Sequence[str]) -> Node:
        """`mesh` is in the own coordinates of `volume`."""
        if not is_present(self.nodes.get(name)):
            display = add_transient(self._scene, "vtkMRMLModelDisplayNode", name)
            display.SetVisibility2D(self._in_slices)
            display.SetSliceIntersectionThickness(2)
            display.SetViewNodeIDs(list(views))
            self.nodes[name] = add_transient(self._scene, "vtkMRMLModelNode", name)
            self.nodes[name].SetSelectable(False)
            self.nodes[name].SetAndObserveDisplayNodeID(display.GetID())
        node = self.nodes[name]
        space.put_in_frame(node, volume)
        node.GetDisplayNode().SetColor(np.divide(colour, 255))
        node.SetAndObservePolyData(space.polydata_of(mesh))
        return node

    def paint(self, name: str, millimetres: np.ndarray, title: str, with_legend: bool) -> None:
        """Colour a drawn surface by a length at each vertex."""
        node, values = self.nodes[name], numpy_to_vtk(np.asarray(millimetres, np.float32), deep=True)
        values.SetName(title)
        node.AddPointScalars(values)
        display = node.GetDisplayNode()
        was_modifying = display.StartModify()
        display.SetActiveScalarName(title)
        display.SetAndObserveColorNodeID(COLOUR_SCALE)
        display.SetScalarRangeFlag(display.UseManualScalarRange)
        display.SetScalarRange(0, HIGHEST_MM)
        display.SetScalarVisibility(True)
        display.SetSliceIntersectionThickness(3)
        display.SetAmbient(0.3)
        display.EndModify(was_modifying)
        if with_legend:
            legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node)
            legend.SetSaveWithScene(False)
            legend.SetTitleText(title)
            legend.GetTitleTextProperty().SetFontSize(8)
            legend.SetLabelFormat("%.0f")
            legend.SetNumberOfLabels(int(HIGHEST_MM) + 1)
            legend.SetVisibility2D(False)

    def clear(self) -> None:
        while self.nodes:
            remove(self.nodes.popitem()[1])
