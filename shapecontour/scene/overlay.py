"""A copy of one scan to show over another, so that the user's own node stays where it is."""

from __future__ import annotations

import numpy as np
import SimpleITK as sitk
import slicer
import vtk

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import CT_WINDOW, Image, ct_window
from shapecontour.scene import space
from shapecontour.scene.jobs import compute
from shapecontour.scene.nodes import Node, Scene, add_transient
from shapecontour.scene.transforms import TRANSFORM, fill_transform
from shapecontour.scene.volumes import VOLUME, grid_of, image_data, scan_of

SQUARE_MM = 20.0
HOLE = -1e9


async def add_overlay(mri: Node, transform: Node, is_checkerboard: bool) -> Node:
    """The MRI under `transform`. As a checkerboard, every second square of it is transparent."""
    image, scene = await scan_of(mri), mri.GetScene()
    voxels = await compute(
        lambda: image_data(_with_holes(image) if is_checkerboard else image.values), inputs=(transform,)
    )
    overlay = _added(scene, "Fused MRI", voxels, image.grid, mri)
    overlay.GetDisplayNode().SetThreshold(-1e4, -HOLE)
    overlay.GetDisplayNode().SetApplyThreshold(is_checkerboard)
    overlay.SetAndObserveTransformNodeID(transform.GetID())
    return overlay


async def add_planning_overlay(planning: Image, to_planning: sitk.Transform, ct: Node) -> tuple[Node, Node]:
    """The planning scan with the CT's window if their grey scales agree, and the transform that lays it on the CT."""
    voxels, transform = await compute(lambda: image_data(planning.values), inputs=(ct,)), slicer.vtkMRMLTransformNode()
    await fill_transform(transform, to_planning, (ct,))
    above = add_transient(ct.GetScene(), TRANSFORM, "Planning to today")
    above.CopyContent(transform)
    space.put_in_frame(above, ct)
    overlay = _added(ct.GetScene(), "Planning CT", voxels, planning.grid, ct)
    if ct_window(space.voxels_of(ct.GetImageData())) != CT_WINDOW:
        overlay.GetDisplayNode().SetWindowLevelMinMax(*CT_WINDOW)
    overlay.SetAndObserveTransformNodeID(above.GetID())
    return overlay, above


def _added(scene: Scene, name: str, voxels: vtk.vtkImageData, grid: Grid, windowed_like: Node) -> Node:
    display, own = add_transient(scene, "vtkMRMLScalarVolumeDisplayNode", "Overlay"), windowed_like.GetDisplayNode()
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeGrey")
    if own:
        display.SetAutoWindowLevel(False)
        display.SetWindowLevel(own.GetWindow(), own.GetLevel())
    overlay = add_transient(scene, VOLUME, name)
    overlay.SetIJKToRASMatrix(space.index_to_ras(grid))
    overlay.SetAndObserveImageData(voxels)
    overlay.SetAndObserveDisplayNodeID(display.GetID())
    return overlay


def gland_site(mri: Node, ct: Node, transform: Node) -> tuple[np.ndarray, np.ndarray]:
    """The middle of the MRI, where a prostate protocol puts the gland, and the same place on the CT."""
    centre = grid_of(mri).centre
    return centre, space.Move(transform, space.frame_of(ct)).points(centre)


def _with_holes(image: Image) -> np.ndarray:
    grid, squares = image.grid, np.zeros((1, 1, 1), int)
    upward = grid.upward_axis
    for axis, indices in enumerate(np.indices(grid.shape, sparse=True)):
        if axis != upward:
            squares = squares + (indices * grid.spacing[axis] // SQUARE_MM).astype(int)
    return np.where(squares % 2, np.float32(HOLE), image.values.astype(np.float32))
