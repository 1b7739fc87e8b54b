"""Segmentation nodes and lists of structures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import slicer

from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.structure import Structure
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.mesh import Mesh
from shapecontour.scene import segments, space
from shapecontour.scene.jobs import compute
from shapecontour.scene.nodes import (
    Node,
    Scene,
    link,
    linked_node,
    new_node,
    nodes_of,
    recall,
    remember,
    remove,
    require_node,
)
from shapecontour.scene.segments import Drawn
from shapecontour.scene.volumes import grid_of

SEGMENTATION = "vtkMRMLSegmentationNode"
SURFACES = "Surfaces"


def segment_id(position: int) -> str:
    return f"Structure_{position + 1}"


def volume_of(segmentation: Node) -> Node | None:
    """The scan that a segmentation was drawn on, if it says."""
    return segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole())


def segmentations_on(volume: Node) -> list[Node]:
    return [node for node in nodes_of(volume.GetScene(), SEGMENTATION) if volume_of(node) is volume]


def segment_names(segmentation: Node) -> dict[str, str]:
    held = segmentation.GetSegmentation()
    return {key: held.GetSegment(key).GetName() for key in held.GetSegmentIDs()}


def stamp_of(segmentation: Node) -> list[tuple[str, str, int]]:
    """Changes whenever a segment is added, removed, renamed or edited."""
    held = segmentation.GetSegmentation()
    contents = {
        key: held.GetSegmentRepresentation(key, held.GetSourceRepresentationName()) for key in held.GetSegmentIDs()
    }
    return [
        (key, held.GetSegment(key).GetName(), content.GetMTime() if content else 0) for key, content in contents.items()
    ]


def flags_of(node: Node) -> list[Flag]:
    """The reasons to check a result, a fusion or a model."""
    return list(as_flags(recall(node, "Flags", [])))


def set_flags(node: Node, flags: Sequence[str]) -> None:
    remember(node, "Flags", [flag.stored for flag in as_flags(flags)])


@dataclass(frozen=True, eq=False)
class Drawing:
    """The slow half of making a segmentation, which touches no node."""

    drawn: Sequence[Drawn]
    geometry: str
    surfaces: str

    @classmethod
    def of(cls, structures: Sequence[Structure], grid: Grid, keep_surfaces: bool = True) -> Drawing:
        drawn = [Drawn.of(structure, grid, keep_surfaces) for structure in structures]
        extent = [end for size in grid.shape[::-1] for end in (0, size - 1)]
        geometry = slicer.vtkSegmentationConverter.SerializeImageGeometry(space.index_to_ras(grid), extent)
        exact = {segment_id(position): each.exact for position, each in enumerate(drawn)}
        return cls(drawn, geometry, segments.pack(exact) if keep_surfaces else "")


@contextmanager
def new_segmentation(volume: Node, name: str, drawing: Drawing, flags: Sequence[str]) -> Iterator[Node]:
    """It shows once the block ends, because every view cuts a visible one anew at each change of its node."""
    scene, surfaces = volume.GetScene(), drawing.surfaces
    node = new_node(scene, SEGMENTATION, name)
    node.SetSourceRepresentationToBinaryLabelmap()
    for position, each in enumerate(drawing.drawn):
        node.GetSegmentation().AddSegment(each.segment(position), segment_id(position))
    set_flags(node, flags)
    display = slicer.vtkMRMLSegmentationDisplayNode()
    display.SetVisibility(False)
    display.SetVisibility2DFill(False)
    display.SetSliceIntersectionThickness(2 if surfaces else 1)
    if surfaces:
        display.SetPreferredDisplayRepresentationName2D(segments.SURFACE)
    node.SetAndObserveDisplayNodeID(scene.AddNode(display).GetID())
    scene.AddNode(node)
    space.anchor(node, volume)
    node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), volume.GetID())
    node.GetSegmentation().SetConversionParameter("Reference image geometry", drawing.geometry)
    if surfaces:
        _keep_surfaces(node, surfaces)
    yield node
    display.SetVisibility(True)


def replace_segments(segmentation: Node, drawing: Drawing, segment_ids: Sequence[str], flags: Sequence[str]) -> None:
    """Give these segments their new shapes. They keep their names, colours and places."""
    held, display = segmentation.GetSegmentation(), segmentation.GetDisplayNode()
    was_visible = display.GetVisibility()
    display.SetVisibility(False)
    for position, each in enumerate(drawing.drawn):
        if (key := segment_id(position)) in segment_ids:
            old, new, order = held.GetSegment(key), each.segment(position), list(held.GetSegmentIDs())
            new.SetName(old.GetName())
            new.SetColor(old.GetColor())
            held.RemoveSegment(key)
            held.AddSegment(new, key, [*order, ""][order.index(key) + 1])
    _keep_surfaces(segmentation, drawing.surfaces)
    set_flags(segmentation, flags)
    display.SetVisibility(was_visible)


async def structures_of(segmentation: Node, volume: Node | None) -> dict[str, Structure]:
    """What the segmentation shows now, by segment ID, in the scan's own coordinates or without one in the world's."""
    require_node(segmentation, SEGMENTATION, "a segmentation")
    space.follow_scan(segmentation)
    grid = grid_of(volume) if volume else Grid.covering(np.zeros(3), 1.0)
    readers = {key: segments.taken(segmentation, key, grid) for key in segment_names(segmentation)}
    store, notes = linked_node(segmentation, SURFACES), recall(segmentation, "Notes", {})
    packed, move = (
        store.GetText() if store else "",
        space.Move(segmentation.GetParentTransformNode(), space.frame_of(volume)),
    )

    def read() -> dict[str, Structure]:
        exact, structures = segments.unpack(packed), {}
        for key, reader in readers.items():
            structure = reader(exact.get(key, {}) if packed else None)
            if not (move.stays or structure.region.is_empty):
                structure = replace(structure, region=move.mesh(structure.region.surface()))
            structures[key] = replace(structure, notes=(*structure.notes, *notes.get(key, ())))
        return structures

    return await compute(read, inputs=(segmentation,))


async def unedited(segmentation: Node) -> list[str]:
    """The IDs of the segments that are still as a job left them."""
    space.follow_scan(segmentation)
    move = space.Move(segmentation.GetParentTransformNode(), space.frame_of(volume_of(segmentation)))
    structures = await structures_of(segmentation, volume_of(segmentation)) if move.stays else {}
    return [key for key, structure in structures.items() if isinstance(structure.region, Mesh)]


def drop_unused_surfaces(scene: Scene) -> None:
    """A deleted result must not leave its outlines behind in a saved scene."""
    used = [linked_node(node, SURFACES) for node in nodes_of(scene, SEGMENTATION)]
    for text in nodes_of(scene, "vtkMRMLTextNode", hidden=True):
        if recall(text, SURFACES) and text not in used:
            remove(text)


def _keep_surfaces(segmentation: Node, surfaces: str) -> None:
    # A clone of the segmentation shares the old node, so that one is never changed.
    scene = segmentation.GetScene()
    store = new_node(scene, "vtkMRMLTextNode", "ShapeContour surfaces")
    store.SetHideFromEditors(True)
    store.SetForceCreateStorageNode(store.CreateStorageNodeNever)
    store.SetText(surfaces)
    link(segmentation, SURFACES, scene.AddNode(store))
    remember(store, SURFACES, True)
    drop_unused_surfaces(scene)
