"""Training cases whose scans and structures are nodes or files."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from shapecontour import linked
from shapecontour.core.patient import require_same_patient
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.io.images import read_image
from shapecontour.io.landmarks import Landmarks, both_or_neither, read_landmarks
from shapecontour.io.picking import one_structure
from shapecontour.io.structures import Labels, open_structures
from shapecontour.linked.cases import naming
from shapecontour.scene.jobs import compute
from shapecontour.scene.markups import POINT_LIST, landmarks_on
from shapecontour.scene.nodes import Node, require_node
from shapecontour.scene.parameters import Cell, Row, is_file
from shapecontour.scene.segmentations import segment_names, structures_of, volume_of
from shapecontour.scene.space import Move, frame_of
from shapecontour.scene.volumes import scan_of, source_of

GLAND = "Prostate"
Outlined = tuple[Image | None, list[Structure]]


def name_of(cell: Cell) -> str:
    return str(cell) if is_file(cell) else cell.GetName()


async def outlined(
    scan: Cell | None, structures: Cell | None, labels: Labels, allow_different_patient: bool
) -> Callable[[], Outlined]:
    """Takes what is in the scene now. Files are read when the function that comes back is called, on any thread."""
    volume = None if is_file(scan) else scan
    image, drawn = await scan_of(volume) if volume else None, []
    if structures and not is_file(structures):
        drawn = await structures_on(structures, volume, allow_different_patient)

    def read() -> Outlined:
        file = open_structures(Path(structures)) if structures and is_file(structures) else None
        own = read_image(Path(scan), preferred=file.references if file else ()) if scan and is_file(scan) else image
        return own, file.structures(own, labels, allow_different_patient) if file else drawn

    return read


async def structures_on(segmentation: Node, volume: Node | None, allow_different_patient: bool) -> list[Structure]:
    """A segmentation's structures for use with a scan, unless they were drawn on one that has nothing to do with it."""
    structures = list((await structures_of(segmentation, volume)).values())
    if volume and (drawn_on := volume_of(segmentation)):
        owners = [(segmentation, drawn_on), (volume, volume)]
        require_same_patient(
            [(node.GetName(), source_of(scan).patient_id) for node, scan in owners], allow_different_patient
        )
        frames = {source_of(scan).frame_of_reference for _, scan in owners} - {""}
        if len(frames) > 1 and Move(segmentation.GetParentTransformNode(), frame_of(volume)).stays:
            raise InputError(
                f"{segmentation.GetName()} was drawn on {drawn_on.GetName()}, which has another frame of reference "
                f"than {volume.GetName()}. Choose the contours that were drawn on this scan."
            )
    return structures


async def landmarks_in(points: Cell, scan: Cell | None) -> Landmarks:
    if is_file(points):
        return await compute(lambda: read_landmarks(Path(points)))
    require_node(points, POINT_LIST, "a point list")
    landmarks = landmarks_on(points, None if is_file(scan) else scan)
    return await compute(lambda: landmarks, inputs=(points,))


async def pairs_in(landmarks: tuple[Cell, Cell] | None, mri: Cell, ct: Cell) -> tuple[Landmarks, Landmarks] | None:
    return (await landmarks_in(landmarks[0], mri), await landmarks_in(landmarks[1], ct)) if landmarks else None


async def linked_case(
    name: str, row: Row, kind: str, structure: str, labels: Labels, any_patient: bool
) -> linked.LinkedCase:
    async def gland_on(scan: Cell | None, structures: Cell | None) -> tuple[Image | None, Structure | None]:
        image, found = await compute(await outlined(scan, structures, labels, any_patient), f"Reading case {name}")
        where = name_of(structures) if structures else ""
        rois = [(GLAND, structure)] if structure else []
        return image, await compute(lambda: one_structure(found, where, GLAND, rois)) if structures else None

    with naming(name):
        on_mri = await gland_on(row.get("mri"), row.get("mri_structures")) if kind != "ct" else (None, None)
        drawn_on_ct = None if kind == "fused" else row.get("ct_structures")
        on_ct = await gland_on(row.get("ct"), drawn_on_ct) if kind != "mri" else (None, None)
        if kind != "fused":
            return linked.LinkedCase(name, *on_mri, *on_ct)
        sides = both_or_neither(row.get("mri_landmarks"), row.get("ct_landmarks"))
        planning_mri = row.get("planning_mri")
        landmarks = await pairs_in(sides, planning_mri or row.get("mri"), row.get("ct"))
        return linked.LinkedCase(name, *on_mri, *on_ct, (await gland_on(planning_mri, None))[0], landmarks)


async def names_in(structures: Cell, labels: Labels) -> list[str]:
    if not is_file(structures):
        return list(segment_names(structures).values())
    found = await compute(lambda: open_structures(Path(structures)).structures(labels=labels))
    return [structure.name for structure in found if not structure.region.is_empty]
