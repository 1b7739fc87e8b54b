"""Reading an RT Structure Set."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.tag import Tag

from shapecontour.core.flags import Flag, as_flags
from shapecontour.errors import InputError
from shapecontour.geometry.contours_stacking import area_vectors
from shapecontour.geometry.source import Source
from shapecontour.io import limits
from shapecontour.io.dicom.attributes import numbers, optional, parsing, read_dataset, text
from shapecontour.io.dicom.headers import MANUFACTURER, UNDEFINED_LENGTH, read_header
from shapecontour.io.dicom.text import flags_in
from shapecontour.io.kinds import dicom_kind
from shapecontour.io.provenance import UNEDITED

CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
SMALLEST_AREA_MM2 = 1e-6
MOST_STAIRCASE_LENGTHS = 12
FEWER = "Export only the structures that you need."


@dataclass(frozen=True, eq=False)
class Roi:
    name: str
    colour: tuple[int, int, int] | None
    kind: str
    algorithm: str
    mark: str
    flags: tuple[Flag, ...]
    frame_of_reference: str
    loops: list[np.ndarray]
    points: np.ndarray | None
    xor: bool
    declared_spacing: float | None
    """Of the planes that it was drawn on, if it says. It is then absent from each of them that has no contour."""
    damage: str
    """What is wrong with the contours that were left out, if any."""
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class StructureSet:
    """An RTSTRUCT's content, before its contours are matched to any image."""

    path: Path
    patient_id: str
    manufacturer: str
    flags: tuple[Flag, ...]
    series_uids: frozenset[str]
    slice_uids: frozenset[str]
    rois: tuple[Roi, ...]

    @property
    def references(self) -> frozenset[str]:
        """The UIDs of its frames of reference, series and slices."""
        return self.series_uids | self.slice_uids | self.frames_of_reference

    @property
    def scan(self) -> Source:
        """As much as it says of the scan that it was drawn on."""
        frame, series = (min(uids) if len(uids) == 1 else "" for uids in (self.frames_of_reference, self.series_uids))
        return Source(f"the scan of {self.path}", (), "", self.patient_id, "", frame, series)

    @property
    def frames_of_reference(self) -> set[str]:
        return {roi.frame_of_reference for roi in self.rois} - {""}


def read_structure_set(path: Path) -> StructureSet:
    limits.require_at_most(path.stat().st_size, limits.MOST_RTSTRUCT_BYTES, "bytes", path, FEWER)
    with parsing(path):
        dataset = read_dataset(path, stop_before_pixels=True)
        header = read_header(path)
        if header and not header.damaged and not "RTSTRUCT".startswith(header.modality or "DICOMDIR"):
            kind = dicom_kind(header)
            raise InputError(f"{path} is {kind.name}, not an RTSTRUCT.", kind.advice or "Choose the structure set.")
        _require_whole(dataset)
        declared, drawn, observed = (
            _by_number(dataset, keyword)
            for keyword in ("StructureSetROISequence", "ROIContourSequence", "RTROIObservationsSequence")
        )
        roi_numbers = list(declared | drawn | observed)
        limits.require_structure_count(len(roi_numbers), path)
        contours = {
            number: [contour for item in drawn[number] for contour in item.get("ContourSequence") or []]
            for number in roi_numbers
        }
        limits.require_at_most(sum(map(len, contours.values())), limits.MOST_CONTOURS, "contours", path, FEWER)
        frames = dataset.get("ReferencedFrameOfReferenceSequence") or []
        only_frame = text(frames[0] if len(frames) == 1 else dataset, "FrameOfReferenceUID")
        rois = tuple(
            _roi(
                number,
                declaration,
                *((items[number] or [Dataset()])[0] for items in (drawn, observed)),
                contours=contours[number],
                default_frame=only_frame,
                is_ambiguous=len(declared[number]) > 1,
            )
            for number in roi_numbers
            for declaration in declared[number] or [Dataset()]
        )
        if (broken := next((roi for roi in rois if roi.damage), None)) and not any(roi.loops for roi in rois):
            raise InputError(f"{broken.name} in {path} {broken.damage}.", "Export it again.")
        flags = flags_in(text(dataset, "StructureSetDescription"))
        if text(dataset, "Manufacturer") == MANUFACTURER and "ManufacturerModelName" not in dataset:
            rois = tuple(replace(roi, mark=UNEDITED) if _is_unmarked_result(roi) else roi for roi in rois)
        series = [
            one
            for frame in frames
            for study in optional(frame, "RTReferencedStudySequence") or []
            for one in optional(study, "RTReferencedSeriesSequence") or []
        ]
        referring = [*series, *(listed[0] for listed in contours.values() if listed)]
        slices = [item for one in referring for item in optional(one, "ContourImageSequence") or []]
        return StructureSet(
            path,
            text(dataset, "PatientID"),
            text(dataset, "Manufacturer"),
            flags or as_flags(*(roi.flags for roi in rois)),
            frozenset(text(one, "SeriesInstanceUID") for one in series) - {""},
            frozenset(text(item, "ReferencedSOPInstanceUID") for item in slices) - {""},
            rois,
        )


def _is_unmarked_result(roi: Roi) -> bool:
    """The first release wrote no marks, and called converted label maps AUTOMATIC too. Those are staircases."""
    if roi.mark or roi.algorithm != "AUTOMATIC" or not roi.loops:
        return False
    sides = np.concatenate([np.linalg.norm(np.diff(loop, axis=0), axis=1) for loop in roi.loops])
    return len(np.unique(sides.round(2))) > MOST_STAIRCASE_LENGTHS


def _require_whole(dataset: Dataset) -> None:
    """pydicom reads a file that ends early without complaint."""
    last = dataset.get_item(max(dataset.keys()))
    cut_short = isinstance(last, RawDataElement) and len(last.value or b"") < last.length < UNDEFINED_LENGTH
    if cut_short or last.tag < Tag("ROIContourSequence"):
        raise EOFError


def _by_number(dataset: Dataset, keyword: str) -> dict[int, list[Dataset]]:
    items = defaultdict(list)
    for item in dataset.get(keyword) or []:
        number = numbers(item, "ROINumber" if "ROINumber" in item else "ReferencedROINumber")
        if len(number) == 1 and np.isfinite(number[0]):
            items[int(number[0])].append(item)
    return items


def _roi(
    number: int,
    declared: Dataset,
    drawn: Dataset,
    observed: Dataset,
    *,
    contours: list[Dataset],
    default_frame: str,
    is_ambiguous: bool,
) -> Roi:
    name = text(declared, "ROIName") or text(observed, "ROIObservationLabel") or f"ROI_{number}"
    loops, marked, skipped, xor = dict[bytes, np.ndarray](), list[np.ndarray](), Counter[str](), False
    damage = f"shares ROI number {number} with another structure" if is_ambiguous and contours else ""
    for contour in [] if is_ambiguous else contours:
        shape = text(contour, "ContourGeometricType").upper() or CLOSED[0]
        values, xor = numbers(contour, "ContourData"), xor or shape == CLOSED[1]
        if shape not in (*CLOSED, "POINT"):
            skipped["open contour(s)"] += 1
        elif not np.abs(values).max(initial=0) < limits.FARTHEST_MM:
            damage = "has a coordinate that is not a number or is over 10 m"
        elif len(values) % 3:
            damage = "has a contour whose coordinates do not come in threes"
        elif shape == "POINT":
            marked += list(values.reshape(-1, 3))
            skipped["point(s)"] += 1
        elif len(points := _once_round(values.reshape(-1, 3))) < 3:
            skipped["contour(s) of one or two points"] += 1
        elif (key := points.tobytes()) in loops and shape == CLOSED[0]:
            skipped["repeated contour(s)"] += 1
        elif loops.pop(key, None) is None:
            loops[key] = points
    kept = list(loops.values())
    if kept:
        has_area = np.linalg.norm(area_vectors(kept), axis=1) > SMALLEST_AREA_MM2
        skipped["contour(s) without area"] += int((~has_area).sum())
        kept = [loop for loop, keep in zip(kept, has_area, strict=True) if keep]
    if not loops:
        del skipped["point(s)"]
    colour = np.nan_to_num(numbers(drawn, "ROIDisplayColor")).clip(0, 255).astype(int).tolist()
    planes = optional(drawn, "SourcePixelPlanesCharacteristicsSequence") or []
    gaps = [abs(float(gap)) for item in planes for gap in numbers(item, "SpacingBetweenSlices")]
    return Roi(
        name,
        (colour[0], colour[1], colour[2]) if len(colour) == 3 else None,
        text(observed, "RTROIInterpretedType"),
        text(declared, "ROIGenerationAlgorithm"),
        text(declared, "ROIGenerationDescription"),
        flags_in(text(declared, "ROIDescription")),
        text(declared, "ReferencedFrameOfReferenceUID") or default_frame,
        kept,
        np.array(marked) if marked and not loops else None,
        xor,
        next((gap for gap in gaps if limits.VOXEL_SIDE_MM[0] <= gap <= limits.VOXEL_SIDE_MM[1]), None),
        damage,
        tuple(f"skipped {count} {things}" for things, count in skipped.items() if count),
    )


def _once_round(points: np.ndarray) -> np.ndarray:
    """A contour that runs round its outline twice would cancel itself."""
    half = len(points) // 2
    return points[:half] if half > 2 and np.array_equal(points[:half], points[half : 2 * half]) else points
