"""Fusions as transform nodes. With the MRI under such a node, it lies on the CT."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer
from scipy.spatial.transform import Rotation

from shapecontour.errors import InputError
from shapecontour.fusion import SplineFit
from shapecontour.geometry.dense_transform import affine_transform, chained
from shapecontour.geometry.source import Source
from shapecontour.io.slicer_transforms import vtk_thin_plate
from shapecontour.io.transforms import read_transform
from shapecontour.scene import inputs, space
from shapecontour.scene.hierarchy import file_beside
from shapecontour.scene.jobs import compute
from shapecontour.scene.nodes import Node, link, linked_node, new_node, recall, remember, require_node
from shapecontour.scene.segmentations import set_flags
from shapecontour.scene.volumes import grid_of

TRANSFORM = "vtkMRMLTransformNode"


async def add_fusion(
    transform: sitk.Transform, mri: Node, ct: Node, flags: Sequence[str], made_from: inputs.Snapshot
) -> Node:
    """`transform` maps CT points to MRI points."""
    node = new_node(ct.GetScene(), TRANSFORM, f"{mri.GetName()} to CT")
    await fill_transform(node, transform, (mri, ct))
    set_flags(node, flags)
    ct.GetScene().AddNode(node)
    link(node, "MRI", mri)
    link(node, "CT", ct)
    space.anchor(node, ct)
    file_beside(node, ct)
    inputs.record(node, made_from)
    remember(node, "AsChecked", inputs.fingerprint(node, ct))
    return node


async def fill_transform(node: Node, transform: sitk.Transform, needed: tuple[Node, ...]) -> None:
    """`transform` maps the points of the node's parent to those of its children, as Slicer reads an ITK file."""
    storage = slicer.vtkMRMLTransformStorageNode()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        storage.SetFileName(path := str(Path(folder, "transform.h5")))
        await compute(lambda: sitk.WriteTransform(transform, path), inputs=needed)
        if not storage.ReadData(node):
            raise InputError(f"The transform could not be passed through {folder}.", "Free some space there.")


def is_moved(node: Node) -> bool:
    """Whether a fusion has been nudged, or moved in another module, since it was checked against the images."""
    ct, as_checked = linked_node(node, "CT"), recall(node, "AsChecked")
    return bool(ct and as_checked and not inputs.is_same(as_checked, inputs.fingerprint(node, ct)))


def nudge(node: Node, mri: Node, ct: Node, shift: Sequence[float], turn: Sequence[float]) -> None:
    """Move the fused MRI on the CT by a linear transform above the fusion, in place of any earlier nudge.

    `shift` is in millimetres along the CT's R, A and S, and `turn` in degrees about them and the MRI's middle.
    """
    if not (above := _nudge_above(node)):
        above = ct.GetScene().AddNode(new_node(ct.GetScene(), "vtkMRMLLinearTransformNode", f"{node.GetName()} nudge"))
        above.SetAndObserveTransformNodeID(node.GetTransformNodeID())
        if node.GetParentTransformNode() is space.frame_of(ct):
            space.anchor(above, ct)
        file_beside(above, ct)
        node.SetAndObserveTransformNodeID(above.GetID())
    centre = space.flipped(space.Move(node, above).points(grid_of(mri).centre))
    array = np.eye(4)
    array[:3, :3] = Rotation.from_euler("xyz", turn, degrees=True).as_matrix()
    array[:3, 3] = centre - array[:3, :3] @ centre + shift
    remember(above, "Nudge", [*shift, *turn])
    above.SetMatrixTransformToParent(space.to_matrix(array))


def nudge_of(node: Node | None) -> list[float]:
    """The three shifts and the three turns."""
    return list(recall(above, "Nudge")) if node and (above := _nudge_above(node)) else [0.0] * 6


def _nudge_above(node: Node) -> Node | None:
    above = node.GetParentTransformNode()
    return above if above and recall(above, "Nudge") else None


def is_checked(node: Node) -> bool:
    """Whether a transform is a fusion that was made, and so reviewed, here."""
    return recall(node, "Flags") is not None


def belongs_to(node: Node, mri: Node, ct: Node) -> bool:
    """Whether a transform may be the fusion of these scans. One from elsewhere does not say, and so it may."""
    return not is_checked(node) or (linked_node(node, "MRI") is mri and linked_node(node, "CT") is ct)


async def transform_of(node: Node, mri: Node, ct: Node) -> sitk.Transform:
    """From points of the CT to points of the MRI, as the views would show it with the MRI under `node`."""
    require_node(node, TRANSFORM, "a transform")
    if not belongs_to(node, mri, ct):
        raise InputError(
            f"{node.GetName()} is the fusion of other scans.", "Fuse these two, or choose their transform."
        )
    inputs.require_current(inputs.out_of_date(inputs.changes(node)), "Fuse the scans again.")
    space.follow_scan(node)
    to_parent = space.Move(space.frame_of(ct), node.GetParentTransformNode()).matrix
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
            read = await compute(lambda: read_transform(Path(path), Source(), Source()), inputs=(node,))
        except InputError as error:
            raise unusable from error
    return chained(read, affine_transform(to_parent))


def show_spline(node: Node, fit: SplineFit) -> None:
    """Make `node` the 3D spline through the landmarks."""
    node.SetAndObserveTransformFromParent(vtk_thin_plate(*map(space.flipped, (fit.ct_points, fit.smoothed_mri_points))))
