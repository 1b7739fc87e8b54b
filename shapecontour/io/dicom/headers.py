"""Finding DICOM files and reading their headers."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.filereader import read_partial

from shapecontour.errors import InputError
from shapecontour.io.dicom.attributes import (
    numbers,
    optional,
    parsed_numbers,
    parsing,
    text,
    transfer_syntax,
)
from shapecontour.io.limits import FARTHEST_MM, MOST_FOLDER_FILES, require_at_most

ROWS, PIXEL_DATA = 0x00280010, 0x7FE00010
MANUFACTURER = "ShapeContour"
SIEMENS_B_VALUE, GE_B_VALUE = (0x19, 0x0C, "SIEMENS MR HEADER"), (0x43, 0x39, "GEMS_PARM_01")
UNDEFINED_LENGTH = 0xFFFFFFFF
RADIOTHERAPY_GROUPS = range(0x3004, 0x3011)
SCAN_CLASSES = (uid.CTImageStorage, uid.MRImageStorage, uid.EnhancedCTImageStorage, uid.EnhancedMRImageStorage)


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice of a file. `directions` and `spacing` are the steps to the next row and to the next column."""

    file: Header
    index: int
    position: np.ndarray
    directions: np.ndarray
    spacing: np.ndarray
    slope: float
    intercept: float


class Storage(NamedTuple):
    """How a file keeps its pixels, noted with its header so that the header need not be parsed again."""

    syntax: uid.UID
    offset: int
    """Of the pixel data in the file."""
    length: int
    bits_allocated: int
    bits_stored: int
    is_signed: bool
    padding: tuple[int, ...]
    """The padding value and the other end of its range, as far as the file gives them."""


@dataclass(frozen=True, eq=False)
class Header:
    path: Path
    sop_class: str = ""
    sop_instance: str = ""
    modality: str = ""
    patient_id: str = ""
    series_uid: str = ""
    series_number: str = ""
    description: str = ""
    date: str = ""
    frame_of_reference: str = ""
    size: tuple[int, ...] = ()
    """Frames, rows and columns; empty for a file that is not part of a scan."""
    thickness: float = 1.0
    placements: tuple[tuple[Any, ...], ...] = ()
    damaged: bool = False
    study_uid: str = ""
    patient_name: str = ""
    sex: str = ""
    manufacturer: str = ""
    image_type: str = ""
    contrast: str = ""
    """What an MRI's acquisition contrast and sequence name say."""
    b_value: float = 0.0
    instance_number: int | None = None
    storage: Storage | None = None

    @property
    def is_auxiliary(self) -> bool:
        """Whether it is a localiser or a screen save, which scanners put among the slices."""
        is_marked = re.search(r"LOCALI[SZ]ER|SCOUT|SCREEN ?SAVE", self.image_type.upper())
        return bool(is_marked) or self.sop_class.startswith(uid.SecondaryCaptureImageStorage)

    @property
    def frames(self) -> list[Frame]:
        """Empty if the file does not say where each of its frames lies."""
        return [Frame(self, index, *placement) for index, placement in enumerate(self.placements)]


def is_dicom(path: Path) -> bool:
    """Whether a file has the DICOM prefix or, without a preamble, starts with an element of group 2 or 8."""
    with path.open("rb") as stream:
        start = stream.read(132)
    # Its VR follows, or a short length. The sizes at the start of a GIPL file look like a tag too.
    return start[128:] == b"DICM" or bool(re.match(rb"[\2\x08]\0.\0([A-Z]{2}|.\0\0\0|.{0,3}\Z)", start, re.DOTALL))


def headers_in(folder: Path) -> list[Header]:
    """The DICOM files in a folder and its sub-folders, hidden ones aside."""
    paths: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [Path(parent, name) for name in names if not name.startswith(".")]
        require_at_most(len(paths), MOST_FOLDER_FILES, "or more files", folder, "Choose one patient's folder.")
    return [header for path in sorted(paths) if path.is_file() and (header := read_header(path))]


def read_header(path: Path) -> Header | None:
    """None if the file is not DICOM."""
    try:
        status = path.stat()
        return _read_header(path.absolute(), (status.st_mtime_ns, status.st_ctime_ns, status.st_size))
    except OSError as error:
        raise InputError(
            f"{path} cannot be opened: {error.strerror}.", "Check that it is there and readable."
        ) from error


# A job asks for the same headers to list a folder, to match contours to slices and to export.
@lru_cache(maxsize=8192)
def _read_header(path: Path, version: tuple[int, ...]) -> Header | None:
    if not is_dicom(path):
        only_preamble = path.suffix.lower() == ".dcm" and version[-1] < 132 and not any(path.read_bytes()[:128])
        return Header(path, damaged=True) if only_preamble else None
    places: dict[int, tuple[int, int]] = {}
    try:
        with parsing(path), path.open("rb") as stream:

            def at_bulk_data(tag: int, vr: str | None, length: int) -> bool:
                if (tag := int(tag)) in (ROWS, PIXEL_DATA):
                    places[tag] = stream.tell(), length % UNDEFINED_LENGTH
                # Cone-beam CT slices carry radiotherapy attributes, such as the couch position, ahead of their pixels.
                return tag == PIXEL_DATA or (tag >> 16 in RADIOTHERAPY_GROUPS and ROWS not in places)

            dataset = read_partial(stream, at_bulk_data, force=True)
            place = places.get(PIXEL_DATA)
            is_cut = (
                place and sum(place) > version[-1] and transfer_syntax(dataset) != uid.DeflatedExplicitVRLittleEndian
            )
            return _summarise(path, dataset, None if is_cut else place)
    except InputError:
        return Header(path, damaged=True)


def _summarise(path: Path, dataset: Dataset, pixels_at: tuple[int, int] | None) -> Header:
    has_pixels = pixels_at is not None
    sop_class = text(dataset, "SOPClassUID") or text(dataset.file_meta, "MediaStorageSOPClassUID")
    modality, series_uid = text(dataset, "Modality"), text(dataset, "SeriesInstanceUID")
    is_scan = has_pixels and not modality.startswith(("RT", "SEG")) and (optional(dataset, "SamplesPerPixel") or 1) == 1
    size = (int(_positive(dataset, "NumberOfFrames")), int(dataset.Rows), int(dataset.Columns)) if is_scan else ()
    unidentified = not modality and sop_class != uid.MediaStorageDirectoryStorage and not has_pixels
    return Header(
        path,
        sop_class,
        text(dataset, "SOPInstanceUID"),
        modality,
        text(dataset, "PatientID"),
        # A cut may fall inside the UID, which then names no series.
        series_uid if "Rows" in dataset or sop_class not in SCAN_CLASSES else "",
        text(dataset, "SeriesNumber"),
        text(dataset, "SeriesDescription"),
        text(dataset, "SeriesDate") or text(dataset, "AcquisitionDate") or text(dataset, "StudyDate"),
        text(dataset, "FrameOfReferenceUID"),
        size,
        _positive(dataset, "SliceThickness"),
        _placements(dataset, size[0]) if size else (),
        unidentified or (sop_class in SCAN_CLASSES and not has_pixels),
        text(dataset, "StudyInstanceUID"),
        text(dataset, "PatientName"),
        text(dataset, "PatientSex").upper()[:1],
        text(dataset, "Manufacturer"),
        text(dataset, "ImageType"),
        f"{text(dataset, 'AcquisitionContrast')} {text(dataset, 'SequenceName')}",
        _b_value(dataset) if modality == "MR" else 0.0,
        int(number) if np.isfinite(number := _first(dataset, "InstanceNumber", np.nan)) else None,
        _storage(dataset, *pixels_at) if pixels_at and size else None,
    )


def _storage(dataset: Dataset, offset: int, length: int) -> Storage:
    bits = dataset.BitsAllocated, dataset.BitsStored
    padding = [optional(dataset, keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    ends = tuple(end for end in padding if isinstance(end, int)) if isinstance(padding[0], int) else ()
    return Storage(transfer_syntax(dataset), offset, length, *bits, bool(dataset.PixelRepresentation), ends)


def _first(dataset: Dataset, keyword: str, default: float) -> float:
    return float(next(iter(numbers(dataset, keyword)), default))


def _positive(dataset: Dataset, keyword: str) -> float:
    """1 unless the attribute holds a number above zero."""
    return value if 0 < (value := _first(dataset, keyword, 1.0)) < np.inf else 1.0


def _b_value(dataset: Dataset) -> float:
    """The diffusion weighting in s/mm², which most scanners keep in a private attribute."""
    frames = optional(dataset, "PerFrameFunctionalGroupsSequence") or []
    holders = [dataset, *(item for frame in frames for item in optional(frame, "MRDiffusionSequence") or [])]
    found = [parsed_numbers(optional(holder, "DiffusionBValue")) for holder in holders]
    # Other sequences than echo-planar ones may put these attributes to other uses.
    for private in (SIEMENS_B_VALUE, GE_B_VALUE) if "EP" in text(dataset, "ScanningSequence") else ():
        with suppress(Exception):
            found.append(parsed_numbers(dataset.get_private_item(*private).value)[:1] % 1e9)  # GE may add 1e9.
    return float(np.nanmax([0.0, *np.concatenate(found)]))


def _placements(dataset: Dataset, frame_count: int) -> tuple[tuple[Any, ...], ...]:
    per_frame = [[own] for own in dataset.get("PerFrameFunctionalGroupsSequence") or []] or [[]]
    if len(per_frame) != frame_count:
        return ()
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    placements = []
    for own in per_frame:
        position, orientation, measures, rescale = (
            next((group[macro][0] for group in (*own, *shared) if group.get(macro)), dataset)
            for macro in (
                "PlanePositionSequence",
                "PlaneOrientationSequence",
                "PixelMeasuresSequence",
                "PixelValueTransformationSequence",
            )
        )
        corner, cosines = numbers(position, "ImagePositionPatient"), numbers(orientation, "ImageOrientationPatient")
        spacing = numbers(measures, "PixelSpacing")
        if (len(corner), len(cosines), len(spacing)) != (3, 6, 2) or (position is dataset and frame_count > 1):
            return ()
        directions = cosines.reshape(2, 3)[::-1]
        down, across = directions
        square = all(abs(error) < 0.01 for error in (down @ down - 1, across @ across - 1, down @ across))
        if not (square and min(spacing) > 0 and all(abs(value) < FARTHEST_MM for value in (*corner, *spacing))):
            return ()
        slope, intercept = _first(rescale, "RescaleSlope", 1.0), _first(rescale, "RescaleIntercept", 0.0)
        if not np.isfinite([slope, intercept]).all():
            return ()
        placements.append((corner, directions, spacing, slope or 1.0, intercept))
    return tuple(placements)
