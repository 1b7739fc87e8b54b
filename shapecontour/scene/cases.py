"""Training cases whose scans and structures are nodes or files."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from shapecontour.geometry.source import Source
from shapecontour.io.landmarks import Landmarks, read_landmarks
from shapecontour.io.picking import Labels
from shapecontour.io.provenance import with_flags
from shapecontour.io.structure_file import StructureFile, open_structures
from shapecontour.scene.edits import flags_now
from shapecontour.scene.jobs import compute
from shapecontour.scene.markups import POINT_LIST, landmarks_on
from shapecontour.scene.nodes import Node, require_node
from shapecontour.scene.parameters import Cell, Row, is_file
from shapecontour.scene.segmentations import segment_names, source_under, structures_of, volume_of
from shapecontour.scene.space import Move, frame_of
from shapecontour.scene.volumes import scan_of


def name_of(cell: Cell) -> str:
    return str(cell) if is_file(cell) else cell.GetName()


async def case_of(row: Row) -> dict[str, Any]:
    """A case as the training jobs take it. What is in the scene is taken as it is now; files stay paths."""
    case = {column: cell for column, cell in row.items() if cell}
    for column, cell in list(case.items()):
        scan = row.get(column.partition("_")[0])
        if is_file(cell):
            continue
        if column.endswith("_structures"):
            case[column] = await structures_on(cell, None if is_file(scan) else scan)
        elif column.endswith("_landmarks"):
            case[column] = await landmarks_in(cell, (column == "mri_landmarks" and row.get("planning_mri")) or scan)
        else:
            case[column] = await scan_of(cell)
    return case


async def structures_on(segmentation: Node, volume: Node | None) -> StructureFile:
    """A segmentation's structures in a scan's coordinates, each with its flags and the scan that it was drawn on."""
    structures, flags = await structures_of(segmentation, volume), await flags_now(segmentation)
    drawn_on = (await scan_of(own)).source if (own := volume_of(segmentation)) else source_under(segmentation)
    if drawn_on and not Move(segmentation.GetParentTransformNode(), frame_of(volume)).stays:
        # A user has registered them to this scan.
        drawn_on = replace(drawn_on, frame_of_reference="", series_uid="")
    held = with_flags([replace(each, flags=(), scan=drawn_on) for each in structures.values()], flags)
    return StructureFile(Source(segmentation.GetName()), held=held)


async def origin_of(segmentation: Node) -> tuple[bool, bool]:
    """Whether it holds results that nobody has edited, and whether it is flagged."""
    structures = await structures_of(segmentation, volume_of(segmentation))
    return any(each.is_unedited for each in structures.values()), bool(await flags_now(segmentation, structures))


async def landmarks_in(points: Cell, scan: Cell | None) -> Landmarks:
    if is_file(points):
        return await compute(lambda: read_landmarks(Path(points)))
    require_node(points, POINT_LIST, "a point list")
    landmarks = landmarks_on(points, None if is_file(scan) else scan)
    return await compute(lambda: landmarks, inputs=(points,))


async def pairs_in(landmarks: tuple[Cell, Cell] | None, mri: Cell, ct: Cell) -> tuple[Landmarks, Landmarks] | None:
    return (await landmarks_in(landmarks[0], mri), await landmarks_in(landmarks[1], ct)) if landmarks else None


async def names_in(structures: Cell, labels: Labels, with_empty: bool = False) -> list[str]:
    if not is_file(structures):
        return list(segment_names(structures).values())
    found = await compute(lambda: open_structures(Path(structures)).structures(labels=labels))
    return [structure.name for structure in found if with_empty or not structure.region.is_empty]
