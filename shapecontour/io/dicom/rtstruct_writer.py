"""Writing an RT Structure Set on the slices of the original series."""

from __future__ import annotations

import struct
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.charset import convert_encodings
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.tag import Tag

from shapecontour.core.flags import Flag
from shapecontour.core.organs import KNOWN, colour_of, standard_name
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.contours_keyholes import with_keyholes
from shapecontour.io.dicom.headers import Frame, parsing, read_dataset
from shapecontour.io.dicom.stack import Stack
from shapecontour.io.dicom.writer import MANUFACTURER, UTF8, dataset_of, derived_uid, save
from shapecontour.io.picking import LEAVE_OUT

ALWAYS_COPIED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime"),
    *("StudyID", "AccessionNumber", "ReferringPhysicianName", "FrameOfReferenceUID", "PositionReferenceIndicator"),
)
COPIED_IF_PRESENT = ("SpecificCharacterSet", "IssuerOfPatientID", "StudyDescription")
DETACHED_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
LONGEST_NAME, LONGEST_DESCRIPTION = 64, 1024
WHOLE_DIGITS, DECIMALS = 5, 3
CHECK = "CHECK: "
ITEM = 0xFFFEE000


def write_rtstruct(
    structures: Sequence[Structure],
    stack: Stack,
    path: Path,
    flags: Sequence[Flag] | None = None,
    overwrite: bool = False,
) -> None:
    first = stack.frames[0].file
    with parsing(first.path):
        scan = read_dataset(first.path, stop_before_pixels=True)
        copied = {keyword: scan.get(keyword) for keyword in ALWAYS_COPIED}
        copied |= {keyword: scan.get(keyword) for keyword in COPIED_IF_PRESENT if scan.get(keyword)}
    if not (first.frame_of_reference and copied["StudyInstanceUID"]):
        raise InputError(f"{stack.source.name} has no frame of reference or study UID.", "Write a .seg.nrrd instead.")
    references = [_image_reference(frame) for frame in stack.frames]
    contours = [_contour_sequence(structure, stack, references, path) for structure in structures]
    names = [_fitted(structure.name.replace("\\", "/"), LONGEST_NAME) for structure in structures]
    description = "" if flags is None else _description(flags)
    if not _can_encode("".join([*names, description]), copied.get("SpecificCharacterSet")):
        copied["SpecificCharacterSet"] = UTF8
    looks = [
        (colour_of(structure, at), _kind(structure), structure.corrected) for at, structure in enumerate(structures)
    ]
    content = derived_uid(first.series_uid, repr((names, looks, description)), *references, *contours)
    with warnings.catch_warnings(action="ignore"):
        dataset = dataset_of(
            **copied,
            SOPClassUID=uid.RTStructureSetStorage,
            SOPInstanceUID=content,
            Modality="RTSTRUCT",
            SeriesInstanceUID=derived_uid(content, "series"),
            SeriesNumber=1,
            SeriesDescription=f"{MANUFACTURER} contours",
            InstanceNumber=1,
            OperatorsName=None,
            StructureSetLabel=MANUFACTURER,
            StructureSetDescription=description,
            StructureSetDate=None,
            StructureSetTime=None,
            ApprovalStatus="UNAPPROVED",
            ReferencedFrameOfReferenceSequence=[_frame_reference(scan, references)],
            StructureSetROISequence=[],
            ROIContourSequence=[],
            RTROIObservationsSequence=[],
        )
    for number, (name, (colour, kind, corrected), sequence) in enumerate(zip(names, looks, contours, strict=True), 1):
        dataset.StructureSetROISequence.append(
            dataset_of(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=scan.FrameOfReferenceUID,
                ROIName=name,
                ROIGenerationAlgorithm="SEMIAUTOMATIC" if corrected else "AUTOMATIC",
            )
        )
        drawn = dataset_of(ReferencedROINumber=number, ROIDisplayColor=[int(part) for part in colour])
        dataset.ROIContourSequence.append(_with_encoded(drawn, "ContourSequence", sequence))
        dataset.RTROIObservationsSequence.append(
            dataset_of(
                ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType=kind, ROIInterpreter=None
            )
        )
    save(dataset, path, overwrite)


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
    return structure.kind or ("ORGAN" if standard_name(structure.name) in KNOWN else "")


def _description(flags: Sequence[Flag]) -> str:
    """When the flags are too long for the attribute, their sentences are shortened so that every code is kept."""
    for longest in range(LONGEST_DESCRIPTION, 3, -4):
        listed = " ".join(f"{CHECK}{_fitted(flag.replace(CHECK, ''), longest)} {flag.tag}" for flag in flags)
        if len(listed.encode()) <= LONGEST_DESCRIPTION:
            break
    return _fitted(listed, LONGEST_DESCRIPTION) or "No flags."


def _fitted(text: str, most_bytes: int) -> str:
    encoded = "".join(c if c.isprintable() else " " for c in text).encode()
    return encoded.decode() if len(encoded) <= most_bytes else encoded[: most_bytes - 3].decode(errors="ignore") + "..."


def _can_encode(text: str, character_set: str | None) -> bool:
    encoding = convert_encodings(character_set)[0] if character_set else "ascii"
    return text.encode(encoding, "replace").decode(encoding) == text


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


def _contour_sequence(structure: Structure, stack: Stack, references: Sequence[bytes], path: Path) -> bytes:
    if structure.region.is_empty:
        return b""
    planes = structure.region.outlines(stack.normal, stack.heights)
    loops = [
        (reference, loop)
        for reference, plane in zip(references, planes, strict=True)
        for loop in with_keyholes(plane, stack.normal)
    ]
    if not loops:
        raise InputError(
            f"{structure.name} crosses no slice of {stack.source.name}, so {path} would lose it.",
            "Choose the scan that it was drawn on.",
            LEAVE_OUT,
        )
    return b"".join(
        _element(
            ITEM,
            _element(0x30060016, reference)  # ContourImageSequence
            + _element(0x30060042, b"CLOSED_PLANAR")  # ContourGeometricType
            + _element(0x30060046, b"%d" % len(loop))  # NumberOfContourPoints
            + _element(0x30060050, coordinates),  # ContourData
        )
        for (reference, loop), coordinates in zip(loops, decimal_strings([loop for _, loop in loops]), strict=True)
    )


def _frame_reference(scan: Dataset, references: Sequence[bytes]) -> Dataset:
    series = dataset_of(SeriesInstanceUID=scan.SeriesInstanceUID)
    study = dataset_of(
        ReferencedSOPClassUID=DETACHED_STUDY_CLASS,
        ReferencedSOPInstanceUID=scan.StudyInstanceUID,
        RTReferencedSeriesSequence=[_with_encoded(series, "ContourImageSequence", b"".join(references))],
    )
    return dataset_of(FrameOfReferenceUID=scan.FrameOfReferenceUID, RTReferencedStudySequence=[study])
