"""Segmentation nodes and lists of structures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import slicer

from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.organs import PROSTATE, organ_of
from shapecontour.core.structure import Structure
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.partition import Part
from shapecontour.geometry.source import Source
from shapecontour.scene import segments, space
from shapecontour.scene.hierarchy import file_beside
from shapecontour.scene.jobs import compute
from shapecontour.scene.nodes import (
    PREFIX,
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
from shapecontour.scene.point_structures import GEOMETRY, keep_points, points_in
from shapecontour.scene.segments import Drawn
from shapecontour.scene.volumes import grid_of, source_of

SEGMENTATION = "vtkMRMLSegmentationNode"
RESULT_ATTRIBUTE = PREFIX + "Result"
SURFACES, AUTOMATIC = "Surfaces", "AutomaticSurfaces"


def segment_id(position: int) -> str:
    return f"Structure_{position + 1}"


def volume_of(segmentation: Node) -> Node | None:
    """The scan that a segmentation was drawn on, if it says."""
    return segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole())


def source_under(segmentation: Node) -> Source | None:
    """Whose scan it was made on, which holds even once that scan has been deleted."""
    return Source(**stored) if (stored := recall(segmentation, "MadeOn")) else None


def is_fitted(segmentation: Node) -> bool:
    """Whether a job made it, as opposed to a user or a file."""
    return recall(segmentation, "Seconds") is not None


def drawn_on(volume: Node) -> list[Node]:
    """The scan's segmentations that came from a user or a file."""
    own = [node for node in nodes_of(volume.GetScene(), SEGMENTATION) if volume_of(node) is volume]
    return [node for node in own if segment_names(node) and not is_fitted(node)]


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
    if (stored := recall(node, "Flags")) is None and node.IsA(SEGMENTATION):
        # Slicer's own reader keeps what a file says of each segment.
        return list(as_flags(*(segments.flags_in(node, key) for key in segment_names(node))))
    return list(as_flags(stored or []))


def set_flags(node: Node, flags: Sequence[str]) -> None:
    remember(node, "Flags", [flag.stored for flag in as_flags(flags)])


@dataclass(frozen=True, eq=False)
class Drawing:
    """The slow half of making a segmentation, which touches no node."""

    drawn: Mapping[str, Drawn]
    """By segment ID."""
    geometry: str
    surfaces: str

    @classmethod
    def of(cls, structures: Sequence[Structure], grid: Grid, keep_surfaces: bool = True) -> Drawing:
        by_id = {segment_id(position): structure for position, structure in enumerate(structures)}
        return cls.of_some(by_id, grid, "" if keep_surfaces else None)

    @classmethod
    def of_some(cls, structures: Mapping[str, Structure], grid: Grid, earlier: str | None) -> Drawing:
        """The other segments keep their `earlier` surfaces. With None, no surface is kept."""
        drawn = {key: Drawn.of(structure, grid, earlier is not None) for key, structure in structures.items()}
        extent = [end for size in grid.shape[::-1] for end in (0, size - 1)]
        geometry = slicer.vtkSegmentationConverter.SerializeImageGeometry(space.index_to_ras(grid), extent)
        exact = {**segments.unpack(earlier or ""), **{key: each.exact for key, each in drawn.items()}}
        return cls(drawn, geometry, "" if earlier is None else segments.pack(exact))

    @property
    def points(self) -> dict[str, np.ndarray]:
        return {key: points for key, each in self.drawn.items() if (points := each.structure.points) is not None}


@contextmanager
def new_segmentation(volume: Node, name: str, drawing: Drawing, flags: Sequence[str]) -> Iterator[Node]:
    """It shows once the block ends, because every view cuts a visible one anew at each change of its node."""
    scene, surfaces = volume.GetScene(), drawing.surfaces
    node = new_node(scene, SEGMENTATION, name)
    node.SetSourceRepresentationToBinaryLabelmap()
    for position, (key, each) in enumerate(drawing.drawn.items()):
        node.GetSegmentation().AddSegment(each.segment(position), key)
    remember(node, "Organs", {key: each.structure.organ for key, each in drawing.drawn.items() if each.structure.organ})
    set_flags(node, flags)
    scan = source_of(volume)
    remember(node, "MadeOn", {key: getattr(scan, key) for key in ("name", "patient_id", "frame_of_reference")})
    display = slicer.vtkMRMLSegmentationDisplayNode()
    display.SetVisibility(False)
    display.SetVisibility2DFill(False)
    display.SetSliceIntersectionThickness(2 if surfaces else 1)
    if surfaces:
        display.SetPreferredDisplayRepresentationName2D(segments.SURFACE)
    node.SetAndObserveDisplayNodeID(scene.AddNode(display).GetID())
    scene.AddNode(node)
    if any(isinstance(each.structure.region, Part) for each in drawing.drawn.values()):
        # The zones share the gland's surface, and would flicker through it.
        for key, each in drawing.drawn.items():
            display.SetSegmentVisibility3D(key, organ_of(each.structure) is not PROSTATE)
    space.anchor(node, volume)
    file_beside(node, volume)
    node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), volume.GetID())
    node.GetSegmentation().SetConversionParameter(GEOMETRY, drawing.geometry)
    keep_points(node, drawing.points)
    if surfaces:
        _keep_surfaces(node, surfaces)
        link(node, AUTOMATIC, linked_node(node, SURFACES))
    yield node
    display.SetVisibility(True)


async def redraw(result: Node, structures: Mapping[str, Structure], flags: Sequence[Flag]) -> list[str]:
    """Give these segments new shapes, and the result new flags. Returns the names of those that an edit holds back."""
    grid, stamp, kept = grid_of(volume_of(result)), stamp_of(result), await unedited(result)
    wanted, earlier = {key: each for key, each in structures.items() if key in kept}, _packed(result, SURFACES)
    drawing = await compute(lambda: Drawing.of_some(wanted, grid, earlier), inputs=(result,))
    if stamp_of(result) != stamp:
        return await redraw(result, structures, flags)
    by_hand = [name for key, name in segment_names(result).items() if key in structures and key not in kept]
    _replace_segments(result, drawing, as_flags([f for f in flags_of(result) if f.structure in by_hand], flags))
    return by_hand


def _replace_segments(segmentation: Node, drawing: Drawing, flags: Sequence[str]) -> None:
    """They keep their names, colours and places."""
    held, display = segmentation.GetSegmentation(), segmentation.GetDisplayNode()
    was_visible = display.GetVisibility()
    display.SetVisibility(False)
    for key, each in drawing.drawn.items():
        old, new, order = held.GetSegment(key), each.segment(0), list(held.GetSegmentIDs())
        new.SetName(old.GetName())
        new.SetColor(old.GetColor())
        is_shown, is_solid = display.GetSegmentVisibility(key), display.GetSegmentVisibility3D(key)
        held.RemoveSegment(key)
        held.AddSegment(new, key, [*order, ""][order.index(key) + 1])
        display.SetSegmentVisibility(key, is_shown)
        display.SetSegmentVisibility3D(key, is_solid)
    _keep_surfaces(segmentation, drawing.surfaces)
    keep_points(segmentation, drawing.points)
    set_flags(segmentation, flags)
    display.SetVisibility(was_visible)


async def structures_of(segmentation: Node, volume: Node | None) -> dict[str, Structure]:
    """What the segmentation shows now, by segment ID, in the scan's own coordinates or without one in the world's."""
    require_node(segmentation, SEGMENTATION, "a segmentation")
    space.follow_scan(segmentation)
    grid = grid_of(volume) if volume else Grid.covering(np.zeros(3), 1.0)
    readers = {key: segments.taken(segmentation, key, grid) for key in segment_names(segmentation)}
    notes, organs, points = (
        recall(segmentation, "Notes", {}),
        recall(segmentation, "Organs", {}),
        points_in(segmentation),
    )
    packed = _packed(segmentation, SURFACES)
    move = space.Move(segmentation.GetParentTransformNode(), space.frame_of(volume))

    def read() -> dict[str, Structure]:
        exact, structures = segments.unpack(packed), {}
        for key, reader in readers.items():
            structure = reader(exact.get(key, {}) if packed else None)
            if not (move.stays or structure.region.is_empty):
                moved = move.mesh(structure.region.surface())
                structure = replace(structure, region=moved, corrected=structure.corrected or structure.fitted)
            if key in points and structure.region.is_empty:
                structure = replace(structure, points=move.points(points[key]))
            structures[key] = replace(
                structure, notes=(*structure.notes, *notes.get(key, ())), organ=organs.get(key, "")
            )
        return structures

    return await compute(read, inputs=(segmentation,))


async def unedited(segmentation: Node) -> list[str]:
    """The IDs of the segments that are still as a job left them."""
    structures = await structures_of(segmentation, volume_of(segmentation))
    edited = edited_among(structures, segmentation)
    return [key for key in structures if key not in edited]


def edited_among(structures: Mapping[str, Structure], result: Node) -> list[str]:
    """The IDs of those of a result's structures that a user has painted, added or moved."""
    is_moved = is_registered(result)
    return [
        key
        for key, each in structures.items()
        if is_moved or not (isinstance(each.region, Mesh | Part) or (each.region.is_empty and not each.corrected))
    ]


def is_registered(segmentation: Node) -> bool:
    """Whether a user has moved it off its scan, by a transform of its own."""
    space.follow_scan(segmentation)
    return not space.Move(segmentation.GetParentTransformNode(), space.frame_of(volume_of(segmentation))).stays


async def automatic_structures(result: Node) -> dict[str, Structure]:
    """What the job gave, by segment ID, before any point or edit. They are named by their IDs."""
    packed = _packed(result, AUTOMATIC)
    return await compute(
        lambda: {
            key: Structure(key, segments.mesh_in(exact), uncertainty=exact.get("uncertainty"))
            for key, exact in segments.unpack(packed).items()
        }
    )


def drop_unused_surfaces(scene: Scene) -> None:
    """A deleted result must not leave its outlines behind in a saved scene."""
    used = [linked_node(node, role) for node in nodes_of(scene, SEGMENTATION) for role in (SURFACES, AUTOMATIC)]
    for text in nodes_of(scene, "vtkMRMLTextNode", hidden=True):
        if recall(text, SURFACES) and text not in used:
            remove(text)


def _packed(segmentation: Node, role: str) -> str:
    return str(store.GetText()) if (store := linked_node(segmentation, role)) else ""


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
