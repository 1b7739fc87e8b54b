"""Fusions as transform nodes. With the MRI under such a node, it lies on the CT."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

import SimpleITK as sitk
import slicer
import vtk
from vtkmodules.util.numpy_support import numpy_to_vtk

from shapecontour.errors import InputError
from shapecontour.fusion import SplineFit
from shapecontour.geometry.dense_transform import affine_transform
from shapecontour.scene import space
from shapecontour.scene.jobs import compute
from shapecontour.scene.nodes import Node, link, linked_node, new_node, recall, require_node
from shapecontour.scene.segmentations import set_flags

TRANSFORM = "vtkMRMLTransformNode"


async def add_fusion(transform: sitk.Transform, mri: Node, ct: Node, flags: Sequence[str]) -> Node:
    """`transform` maps CT points to MRI points, which is also how Slicer reads an ITK file."""
    node, storage = new_node(ct.GetScene(), TRANSFORM, f"{mri.GetName()} to CT"), slicer.vtkMRMLTransformStorageNode()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        storage.SetFileName(path := str(Path(folder, "fusion.h5")))
        await compute(lambda: sitk.WriteTransform(transform, path), inputs=(mri, ct))
        if not storage.ReadData(node):
            raise InputError(f"The fusion could not be passed through {folder}.", "Free some space there.")
    set_flags(node, flags)
    ct.GetScene().AddNode(node)
    link(node, "MRI", mri)
    link(node, "CT", ct)
    space.anchor(node, ct)
    return node


def is_checked(node: Node) -> bool:
    """Whether a transform is a fusion that was made, and so reviewed, here."""
    return recall(node, "Flags") is not None


def belongs_to(node: Node, mri: Node, ct: Node) -> bool:
    """Whether a transform may be the fusion of these scans. One from elsewhere does not say, and so it may."""
    return not is_checked(node) or (linked_node(node, "MRI") is mri and linked_node(node, "CT") is ct)


async def transform_of(node: Node, mri: Node, ct: Node) -> sitk.Transform:
    """From points of the CT to points of the MRI, if the MRI were under `node`."""
    require_node(node, TRANSFORM, "a transform")
    if not belongs_to(node, mri, ct):
        raise InputError(
            f"{node.GetName()} is the fusion of other scans.", "Fuse these two, or choose their transform."
        )
    # A fusion made here holds between the scans' own coordinates, wherever the CT has been moved since.
    frame = node.GetParentTransformNode() if is_checked(node) else space.frame_of(ct)
    to_parent = space.Move(frame, node.GetParentTransformNode()).matrix
    unusable = InputError(
        f"{node.GetName()} is of a kind that cannot be used as a fusion.",
        "In the Transforms module, convert it to a grid transform on the CT, and take the CT out of any warping "
        "transform.",
    )
    storage = slicer.vtkMRMLTransformStorageNode()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        storage.SetFileName(path := str(Path(folder, "fusion.h5")))
        # Writing marks a node as saved, so a copy is written.
        copy = slicer.vtkMRMLTransformNode()
        copy.CopyContent(node)
        if to_parent is None or not storage.WriteData(copy):
            raise unusable
        try:
            read = await compute(lambda: sitk.ReadTransform(path), inputs=(node,))
        except RuntimeError as error:
            raise unusable from error
    composed = sitk.CompositeTransform([read, affine_transform(to_parent)])
    composed.FlattenTransform()
    return composed


def show_spline(node: Node, fit: SplineFit) -> None:
    """Make `node` the 3D spline through the landmarks."""
    spline, ends = vtk.vtkThinPlateSplineTransform(), (vtk.vtkPoints(), vtk.vtkPoints())
    for points, positions in zip(ends, (fit.ct_points, fit.smoothed_mri_points), strict=True):
        points.SetData(numpy_to_vtk(space.flipped(positions), deep=True))
    spline.SetBasisToR()
    spline.SetSourceLandmarks(ends[0])
    spline.SetTargetLandmarks(ends[1])
    node.SetAndObserveTransformFromParent(spline)
