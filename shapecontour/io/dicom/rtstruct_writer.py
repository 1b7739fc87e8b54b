"""Writing an RT Structure Set on the slices of the original series."""

from __future__ import annotations

import re
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.tag import Tag

from shapecontour.core.flags import Flag
from shapecontour.core.organs import colour_of, plain
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.contours_keyholes import with_keyholes
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.attributes import read_attributes, text
from shapecontour.io.dicom.headers import Frame
from shapecontour.io.dicom.stack import Stack
from shapecontour.io.dicom.text import fitted, flags_text, unique_names
from shapecontour.io.dicom.writer import (
    MANUFACTURER,
    dataset_of,
    in_study_of,
    save_as_series,
)
from shapecontour.io.picking import LEAVE_OUT
from shapecontour.io.provenance import Digest, mark_of

DETACHED_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
DATED = ("Series", "Acquisition", "Study", "Content", "InstanceCreation")
LONGEST_LABEL = 16
WHOLE_DIGITS, DECIMALS = 5, 3
ITEM = 0xFFFEE000
ALGORITHMS = ("AUTOMATIC", "SEMIAUTOMATIC", "MANUAL")
KINDS_BY_NAME = {"ptv": "PTV", "ctv": "CTV", "itv": "CTV", "gtv": "GTV", "body": "EXTERNAL", "external": "EXTERNAL"}
Planes = list[list[np.ndarray]]
"""The loops on each slice."""


def require_referable(stack: Stack) -> None:
    """Refuse a series whose UIDs would not tell a planning system where each contour belongs."""
    files = {frame.file for frame in stack.frames}
    if not (stack.source.frame_of_reference and stack.source.study_uid):
        raise InputError(f"{stack.source.name} has no frame of reference or study UID.", "Write a .seg.nrrd instead.")
    if len({file.sop_instance for file in files if file.sop_class} - {""}) < len(files):
        raise InputError(
            f"The slices of {stack.source.name} do not each have a UID of their own, so an RTSTRUCT cannot refer to "
            "them.",
            "Export or anonymise the series again, or write a .seg.nrrd instead.",
        )


def write_rtstruct(
    structures: Sequence[Structure],
    stack: Stack,
    path: Path,
    flags: Sequence[Flag] = (),
    label: str | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Returns notes on the names that had to change."""
    scan = read_attributes(stack.frames[0].file.path)
    listing = _listing(scan, label)
    references = [_image_reference(frame) for frame in stack.frames]
    names = unique_names([structure.name for structure in structures])
    description = flags_text(flags) or ("No flags." if any(structure.fitted for structure in structures) else "")
    texts = [*names, description, *(flags_text(each.flags) for each in structures), listing["StructureSetLabel"]]
    dataset = in_study_of(
        scan,
        texts,
        **listing,
        SOPClassUID=uid.RTStructureSetStorage,
        Modality="RTSTRUCT",
        ManufacturerModelName=MANUFACTURER,
        InstanceNumber=1,
        OperatorsName=None,
        StructureSetDescription=description,
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[_frame_reference(stack.source, references)],
        StructureSetROISequence=[],
        ROIContourSequence=[],
        RTROIObservationsSequence=[],
    )
    for number, (name, structure) in enumerate(zip(names, structures, strict=True), 1):
        planes = _loops_on_slices(structure, stack, path)
        dataset.StructureSetROISequence.append(_declaration(number, name, structure, planes, stack.source))
        drawn = dataset_of(ReferencedROINumber=number, ROIDisplayColor=list(map(int, colour_of(structure, number - 1))))
        contours = _contours(planes, references) or _points(structure, stack, references)
        dataset.ROIContourSequence.append(_with_encoded(drawn, "ContourSequence", contours))
        dataset.RTROIObservationsSequence.append(
            dataset_of(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType=_kind(structure),
                ROIInterpreter=None,
            )
        )
    save_as_series(dataset, path, overwrite)
    return [
        f"{structure.name}: was written as {name}, since the names in an RTSTRUCT must be short, plain and unique."
        for name, structure in zip(names, structures, strict=True)
        if name != structure.name.strip()
    ]


def _listing(scan: Dataset, label: str | None) -> dict[str, str]:
    """What a planning system's list shows of the set. It follows from the scan, so that each day's differs."""
    dates = [(text(scan, f"{event}Date"), text(scan, f"{event}Time").replace(":", "")[:6]) for event in DATED]
    date, time = next((pair for pair in dates if re.fullmatch(r"\d{8}", pair[0])), ("", ""))
    time = time if re.fullmatch(r"(\d\d){1,3}", time) else ""
    # Two scans of one day may share the study's time, and an anonymiser may have given all scans one date.
    ending = time[:4] if len(time) >= 4 and any(date and pair[1] == time for pair in dates[:2]) else ""
    ending = ending or f"{zlib.crc32(text(scan, 'SeriesInstanceUID').encode()) % 2**16:04X}"
    label = (label or "").strip() or " ".join(filter(None, ("SC", date, ending)))
    if label != fitted(label, LONGEST_LABEL) or "\\" in label:
        raise InputError(
            f"The label {label!r} does not fit an RTSTRUCT, which takes {LONGEST_LABEL} characters, fewer with "
            "accents, and no backslash.",
            "Choose a shorter, plainer one.",
        )
    own_number = "".join(filter(str.isdecimal, text(scan, "SeriesNumber")))[-2:]
    time = time.ljust(6, "0") if date else ""
    return {
        "StructureSetLabel": label,
        "StructureSetName": label,
        "SeriesDescription": f"{MANUFACTURER} {label.removeprefix('SC ')}",
        "SeriesNumber": str(int(f"{date[4:] or 99}{own_number:0>2}")),
        **dict.fromkeys(("StructureSetDate", "SeriesDate"), date),
        **dict.fromkeys(("StructureSetTime", "SeriesTime"), time),
    }


def _declaration(number: int, name: str, structure: Structure, planes: Planes, scan: Source) -> Dataset:
    remarks = {
        "ROIDescription": flags_text(structure.flags),
        "ROIGenerationDescription": mark_of(
            structure, lambda: Digest.of_loops([loop.round(DECIMALS) for plane in planes for loop in plane])
        ),
    }
    return dataset_of(
        ROINumber=number,
        ReferencedFrameOfReferenceUID=scan.frame_of_reference,
        ROIName=name,
        ROIGenerationAlgorithm=_algorithm(structure),
        **{keyword: remark for keyword, remark in remarks.items() if remark},
    )


def decimal_strings(loops: Sequence[np.ndarray]) -> list[bytes]:
    """Each loop's coordinates as a DICOM decimal string, formatted all at once."""
    values = np.rint(np.concatenate(loops).ravel() * 10**DECIMALS).astype(np.int32)
    characters = np.empty((WHOLE_DIGITS + DECIMALS + 3, len(values)), np.uint8)
    shown = np.ones(characters.shape, bool)
    point, rest = WHOLE_DIGITS + 1, np.abs(values)
    characters[0], characters[point], characters[-1], shown[0] = *b"-.\\", values < 0
    for place in (*range(point + DECIMALS, point, -1), *range(point - 1, 0, -1)):
        shown[place] = (rest > 0) | (place >= point - 1)
        rest, digit = np.divmod(rest, 10)
        characters[place] = digit + ord("0")
    joined = characters.T[shown.T].tobytes()
    stops = shown.sum(0).cumsum()[np.cumsum([loop.size for loop in loops]) - 1].tolist()
    return [joined[start : stop - 1] for start, stop in zip([0, *stops], stops, strict=False)]


def _kind(structure: Structure) -> str:
    """IHE-RO wants a type for every structure."""
    if re.fullmatch(r"[A-Z0-9_ ]{1,16}", own := structure.kind.strip().upper()):
        return own
    if structure.points is not None:
        return "MARKER"
    return next((kind for start, kind in KINDS_BY_NAME.items() if plain(structure.name).startswith(start)), "ORGAN")


def _algorithm(structure: Structure) -> str:
    if structure.corrected and structure.algorithm != "MANUAL":
        return "SEMIAUTOMATIC"
    if structure.fitted:
        return "AUTOMATIC"
    return structure.algorithm if structure.algorithm in ALGORITHMS else "MANUAL"


# The contours are encoded here, as implicit VR little endian, since pydicom needs several objects for each number.
def _element(tag: int, value: bytes, padding: bytes = b" ") -> bytes:
    value += padding * (len(value) % 2)
    return struct.pack("<HHI", tag >> 16, tag & 0xFFFF, len(value)) + value


def _with_encoded(dataset: Dataset, keyword: str, items: bytes) -> Dataset:
    if items:
        dataset[Tag(keyword)] = RawDataElement(Tag(keyword), "SQ", len(items), items, 0, True, True)
    return dataset


def _image_reference(frame: Frame) -> bytes:
    file = frame.file
    uids = _element(0x00081150, file.sop_class.encode(), b"\0") + _element(
        0x00081155, file.sop_instance.encode(), b"\0"
    )
    return _element(ITEM, uids + (_element(0x00081160, b"%d" % (frame.index + 1)) if file.size[0] > 1 else b""))


def _loops_on_slices(structure: Structure, stack: Stack, path: Path) -> Planes:
    if structure.region.is_empty:
        return [[] for _ in stack.frames]
    planes = [with_keyholes(plane, stack.normal) for plane in structure.region.outlines(stack.normal, stack.heights)]
    if not any(planes):
        raise InputError(
            f"{structure.name} crosses no slice of {stack.source.name}, so {path} would lose it.",
            "Choose the scan that it was drawn on.",
            LEAVE_OUT,
        )
    return planes


def _contours(planes: Planes, references: Sequence[bytes]) -> bytes:
    loops = [(reference, loop) for reference, plane in zip(references, planes, strict=True) for loop in plane]
    return _encoded(loops, b"CLOSED_PLANAR")


def _points(structure: Structure, stack: Stack, references: Sequence[bytes]) -> bytes:
    """Each point keeps its own height, and refers to the nearest slice."""
    points = () if structure.points is None else structure.points
    placed = [(references[np.abs(stack.heights - point @ stack.normal).argmin()], point[None]) for point in points]
    return _encoded(placed, b"POINT")


def _encoded(contours: Sequence[tuple[bytes, np.ndarray]], geometric_type: bytes) -> bytes:
    coordinates = decimal_strings([points for _, points in contours]) if contours else []
    return b"".join(
        _element(
            ITEM,
            _element(0x30060016, reference)  # ContourImageSequence
            + _element(0x30060042, geometric_type)  # ContourGeometricType
            + _element(0x30060046, b"%d" % len(points))  # NumberOfContourPoints
            + _element(0x30060048, b"%d" % (index + 1))  # ContourNumber
            + _element(0x30060050, coordinates[index]),  # ContourData
        )
        for index, (reference, points) in enumerate(contours)
    )


def _frame_reference(scan: Source, references: Sequence[bytes]) -> Dataset:
    series = dataset_of(SeriesInstanceUID=scan.series_uid)
    study = dataset_of(
        ReferencedSOPClassUID=DETACHED_STUDY_CLASS,
        ReferencedSOPInstanceUID=scan.study_uid,
        RTReferencedSeriesSequence=[_with_encoded(series, "ContourImageSequence", b"".join(references))],
    )
    return dataset_of(FrameOfReferenceUID=scan.frame_of_reference, RTReferencedStudySequence=[study])
