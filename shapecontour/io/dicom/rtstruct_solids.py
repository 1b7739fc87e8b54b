"""A structure set's contours as solids on a scan's slices."""

from __future__ import annotations

from dataclasses import replace

from shapecontour.core.flags import Flag
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.contours import Contours
from shapecontour.geometry.contours_stacking import Slices, group_on_planes, own_spacing, stack
from shapecontour.geometry.image import Image
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.headers import MANUFACTURER
from shapecontour.io.dicom.rtstruct_reader import Roi, StructureSet
from shapecontour.io.dicom.stack import Stack, stack_of
from shapecontour.io.provenance import Digest, with_flags, with_mark

BY_HAND = ("SEMIAUTOMATIC", "MANUAL")
ANOTHER_SERIES = Flag(
    "drawn-on-another-series",
    "These contours were drawn on another series, and the organs may have moved between them.",
)


def structures_of(structure_set: StructureSet, image: Image | None = None) -> list[Structure]:
    """The set's ROIs as solids, matched to the slices of `image` if there is one."""
    slices, foreign, scan, misplaced = None, [], structure_set.scan, False
    if image is not None:
        foreign = _foreign_rois(structure_set, image)
        original = stack_of(image.source)
        own = (original.normal, original.heights) if original else (image.grid.directions[0], image.grid.slice_heights)
        slices = Slices(*own)
        misplaced = _refers_to_another_series(structure_set, image.source, original)
        scan = image.source if image.source.series_uid else scan
    drawings = {
        roi: group_on_planes(roi.loops, slices) for roi in structure_set.rois if roi.loops and roi not in foreign
    }
    spacing = own_spacing(list(filter(None, drawings.values()))) or (image.grid.spacing[0] if image else None)
    structures = []
    for roi in structure_set.rois:
        region, notes = Contours.empty(), list[str]()
        if drawing := drawings.get(roi):
            # This program writes every slice, so an empty one is meant.
            bridge = structure_set.manufacturer != MANUFACTURER
            region, notes = stack(drawing, slices, spacing, bridge, declared_spacing=roi.declared_spacing, xor=roi.xor)
        elif roi.loops or roi in foreign:
            cause = "belongs to another frame of reference" if roi in foreign else "is not drawn on parallel planes"
            notes = [f"{cause}, and was left empty"]
        said = tuple(f"{roi.name}: {note}." for note in (*roi.notes, *notes))
        structure = Structure(roi.name, region, roi.colour, roi.kind, notes=said, flags=roi.flags, scan=scan)
        structures.append(_with_origin(replace(structure, points=None if roi in foreign else roi.points), roi))
    if not any(roi.flags for roi in structure_set.rois):
        structures = with_flags(structures, structure_set.flags)
    structures = with_flags(structures, [ANOTHER_SERIES] if misplaced else [])
    return [_with_damage(structure, roi) for structure, roi in zip(structures, structure_set.rois, strict=True)]


def _with_damage(structure: Structure, roi: Roi) -> Structure:
    if not roi.damage:
        return structure
    sentence = f"{roi.name} {roi.damage}, so it was read without some or all of its contours."
    flag = Flag("damaged-contour", sentence, roi.name)
    return replace(structure, flags=(*structure.flags, flag), notes=(*structure.notes, sentence))


def _with_origin(structure: Structure, roi: Roi) -> Structure:
    marked = with_mark(structure, roi.mark, lambda: Digest.of_loops(roi.loops))
    if marked.fitted:
        return replace(marked, corrected=marked.corrected or roi.algorithm in BY_HAND)
    return replace(structure, algorithm=roi.algorithm)


def _refers_to_another_series(structure_set: StructureSet, scan: Source, original: Stack | None) -> bool:
    """A re-scan often keeps the frame of reference. Anonymisers may change one kind of UID and miss the other."""
    if not scan.series_uid or scan.series_uid in structure_set.series_uids:
        return False
    if original and structure_set.slice_uids:
        return structure_set.slice_uids.isdisjoint(frame.file.sop_instance for frame in original.frames)
    return bool(structure_set.series_uids)


def _foreign_rois(structure_set: StructureSet, image: Image) -> list[Roi]:
    """The ROIs in another frame of reference than the image's. A set that has no others is refused."""
    source, drawn = image.source, [roi for roi in structure_set.rois if roi.loops]
    own = ("", source.frame_of_reference)
    placed = [roi for roi in structure_set.rois if roi.loops or roi.points is not None]
    foreign = [roi for roi in placed if source.frame_of_reference and roi.frame_of_reference not in own]
    if drawn and set(drawn) <= set(foreign):
        raise InputError(
            f"{structure_set.path} has another frame of reference than {source.name}, so its contours do not belong "
            "on that scan.",
            "Choose the scan that they were drawn on.",
        )
    return foreign
