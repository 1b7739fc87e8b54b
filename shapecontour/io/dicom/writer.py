"""Writing DICOM files: what every one shares, and a whole series for phantoms and tests."""

from __future__ import annotations

import hashlib
import uuid
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.charset import convert_encodings, default_encoding
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset
from pydicom.tag import Tag

from shapecontour import __version__
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.io.dicom.attributes import text
from shapecontour.io.dicom.headers import MANUFACTURER, read_header
from shapecontour.io.dicom.text import can_encode
from shapecontour.io.output import atomic_write

LONGEST_STUDY_ID = 16
UTF8 = "ISO_IR 192"
ALWAYS_COPIED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime"),
    *("StudyID", "AccessionNumber", "ReferringPhysicianName", "FrameOfReferenceUID", "PositionReferenceIndicator"),
)
COPIED_IF_PRESENT = ("IssuerOfPatientID", "StudyDescription")


def derived_uid(*parts: bytes | str) -> str:
    """A UID under the UUID root that follows from `parts`, so that the same content gets the same one."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, digest.hexdigest()).int}"


def content_uid(dataset: Dataset) -> str:
    """A UID that follows from every attribute of the dataset, and from the release that writes it."""
    encoded = DicomBytesIO()
    encoded.is_little_endian = encoded.is_implicit_VR = True
    with warnings.catch_warnings(action="ignore"):
        write_dataset(encoded, dataset)
    return derived_uid(__version__, encoded.getvalue())


def dataset_of(**attributes: object) -> Dataset:
    dataset = Dataset()
    with warnings.catch_warnings(action="ignore"):  # What is copied from a scan need not conform.
        for keyword, value in attributes.items():
            setattr(dataset, keyword, value)
    # Told that the encoding stays as it is, pydicom copies elements that are already encoded and does not parse them.
    character_set = dataset.get("SpecificCharacterSet")
    dataset.set_original_encoding(True, True, convert_encodings(character_set) if character_set else default_encoding)
    return dataset


def in_study_of(scan: Dataset, texts: Iterable[str], **attributes: object) -> Dataset:
    """A dataset with the scan's patient, study and frame of reference, in a character set that holds `texts` too."""
    # Taken before anything decodes them, so that the patient's name keeps its very bytes.
    as_stored = {keyword: scan.get_item(Tag(keyword)) for keyword in (*ALWAYS_COPIED, *COPIED_IF_PRESENT)}
    with warnings.catch_warnings(action="ignore"):
        decoded = {keyword: value for keyword in as_stored if (value := text(scan, keyword))}
        character_set = scan.get("SpecificCharacterSet")
    if len(decoded.get("StudyID", "")) > LONGEST_STUDY_ID:
        del decoded["StudyID"]  # It would make the file invalid, and the study is known by its UID.
    attributes = dict.fromkeys(ALWAYS_COPIED) | attributes
    if not all(can_encode(one, character_set) for one in texts):
        return dataset_of(SpecificCharacterSet=UTF8, **attributes | decoded)
    dataset = dataset_of(**attributes | ({"SpecificCharacterSet": character_set} if character_set else {}))
    for keyword in decoded:
        dataset[Tag(keyword)] = as_stored[keyword]
    return dataset


def save(dataset: Dataset, path: Path, overwrite: bool = False) -> None:
    dataset.Manufacturer, dataset.SoftwareVersions = MANUFACTURER, __version__
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    with atomic_write(path, overwrite) as draft, warnings.catch_warnings(action="ignore"):
        dataset.save_as(draft, enforce_file_format=True)


def save_as_series(dataset: Dataset, path: Path, overwrite: bool) -> None:
    """As the only file of a new series, with UIDs that follow from its content."""
    dataset.SOPInstanceUID = content_uid(dataset)
    dataset.SeriesInstanceUID = derived_uid(dataset.SOPInstanceUID, "series")
    save(dataset, path, overwrite)


def pixel_attributes(grid: Grid, bits: int, is_signed: bool) -> dict[str, object]:
    """What says how each grey-scale slice of a grid is laid out."""
    return {
        "ImageOrientationPatient": decimals(grid.directions[[2, 1]]),
        "PixelSpacing": decimals(grid.spacing[1:]),
        "Rows": grid.shape[1],
        "Columns": grid.shape[2],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "PixelRepresentation": int(is_signed),
    }


def write_series(
    image: Image,
    folder: Path,
    *,
    modality: str,
    patient_id: str,
    patient_name: str,
    date: str = "",
    overwrite: bool = False,
) -> None:
    """One file for each slice, with values rounded to 16-bit integers. `modality` is CT or MR, `date` YYYYMMDD."""
    grid = image.grid
    pixels = np.rint(image.values.astype(np.float32)).clip(-(2**15), 2**15 - 1).astype("<i2")
    series = derived_uid(pixels.tobytes(), grid.corners().tobytes(), modality, patient_id, patient_name, date)
    of_modality: dict[str, object] = {"RescaleIntercept": 0, "RescaleSlope": 1, "KVP": None, "AcquisitionNumber": None}
    if modality != "CT":
        unknown = ("ScanOptions", "MRAcquisitionType", "RepetitionTime", "EchoTime", "EchoTrainLength")
        of_modality = {"ScanningSequence": "SE", "SequenceVariant": "NONE", **dict.fromkeys(unknown)}
    dataset = dataset_of(
        SpecificCharacterSet=UTF8,
        ImageType=["DERIVED", "SECONDARY", "AXIAL" if modality == "CT" else "OTHER"],
        SOPClassUID=uid.CTImageStorage if modality == "CT" else uid.MRImageStorage,
        Modality=modality,
        PatientID=patient_id,
        PatientName=patient_name,
        PatientPosition="HFS",
        BodyPartExamined="PELVIS",
        StudyInstanceUID=derived_uid(series, "study"),
        StudyID="1",
        StudyDate=date,
        SeriesInstanceUID=series,
        SeriesNumber=1,
        FrameOfReferenceUID=derived_uid(series, "frame"),
        **dict.fromkeys(("PatientBirthDate", "PatientSex", "StudyTime", "AccessionNumber")),
        **dict.fromkeys(("ReferringPhysicianName", "PositionReferenceIndicator")),
        **of_modality,
    )
    write_slices(dataset, Image(pixels, grid), folder, overwrite)


def write_slices(dataset: Dataset, image: Image, folder: Path, overwrite: bool = False) -> None:
    """A file for each slice of signed 16-bit values, with what `dataset` says of their series."""
    grid = image.grid
    dataset.update(dataset_of(SliceThickness=decimals(grid.spacing[:1]), **pixel_attributes(grid, 16, is_signed=True)))
    for index, plane in enumerate(image.values):
        dataset.SOPInstanceUID = derived_uid(dataset.SeriesInstanceUID, str(index))
        dataset.InstanceNumber = index + 1
        dataset.ImagePositionPatient = decimals(grid.to_points([index, 0, 0]))
        dataset.add_new("PixelData", "OW", plane.tobytes())
        path = folder / f"{dataset.Modality}{index + 1:04}.dcm"
        if overwrite and path.is_file() and (old := read_header(path)) and old.manufacturer == MANUFACTURER:
            path.unlink()  # No output replaces a slice, but this one is an earlier phantom's.
        save(dataset, path, overwrite)


def decimals(values: np.ndarray) -> list[str]:
    return [f"{round(value, 9) + 0.0:.9g}" for value in values.ravel()]
