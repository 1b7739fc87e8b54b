"""DICOM Spatial Registration and Deformable Spatial Registration (PS3.3 C.20.2 and C.20.3)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import uid
from pydicom.dataset import Dataset

from shapecontour.core.flags import Flag
from shapecontour.errors import InputError
from shapecontour.geometry.dense_transform import DenseTransform, Field, affine_transform
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.attributes import numbers, parsing, read_attributes, read_dataset, text
from shapecontour.io.dicom.headers import read_header
from shapecontour.io.dicom.text import fitted
from shapecontour.io.dicom.writer import (
    MANUFACTURER,
    dataset_of,
    decimals,
    in_study_of,
    save_as_series,
)

UNKNOWN_DATE = "19000101"


def require_frames(path: Path, fixed: Source, moving: Source) -> None:
    if not (fixed.files and fixed.series_uid and fixed.frame_of_reference and moving.frame_of_reference):
        lacking = moving if fixed.files and fixed.frame_of_reference else fixed
        raise InputError(
            f"{path} would be a DICOM registration, which joins two frames of reference, but {lacking.name} has none.",
            "Use DICOM series for both scans, or write a .h5 or .nrrd.",
        )


def read_registration(path: Path, fixed: Source, moving: Source) -> sitk.Transform:
    """The transform from points of `fixed` to points of `moving`."""
    with parsing(path):
        dataset = read_dataset(path)
        if (modality := text(dataset, "Modality")) != "REG":
            raise InputError(f"{path} is a DICOM {modality} file, not a registration.", "Choose the registration.")
        if unplaced := [scan.name for scan in (fixed, moving) if not scan.frame_of_reference]:
            raise InputError(
                f"{path} is a DICOM registration, but {unplaced[0]} has no frame of reference to check it against.",
                "Give both scans as DICOM series.",
            )
        frames, registered = (fixed.frame_of_reference, moving.frame_of_reference), text(dataset, "FrameOfReferenceUID")
        for item in dataset.get("DeformableRegistrationSequence") or []:
            joined = (registered, text(item, "SourceFrameOfReferenceUID"))
            if joined in (frames, frames[::-1]) and (
                frames[0] != frames[1] or item.get("DeformableRegistrationGridSequence")
            ):
                return _deformation(item, is_reversed=joined != frames)
        items = dataset.get("RegistrationSequence") or []
        own, other = (_to_registered(items, scan, registered) for scan in (fixed, moving))
        if items and own is not None and other is not None:
            return affine_transform(np.linalg.inv(other) @ own)
    raise InputError(
        f"{path} is a DICOM registration of other scans: it does not join the frames of reference of {fixed.name} and "
        f"{moving.name}.",
        "Export the registration of these two.",
    )


def _to_registered(items: Sequence[Dataset], scan: Source, registered: str) -> np.ndarray | None:
    """A scan's item is the one that lists its slices, since two scans may share a frame; or else that of its frame."""
    slices = {header.sop_instance for file in scan.files if (header := read_header(file))}
    listing = [
        item
        for item in items
        if any(text(image, "ReferencedSOPInstanceUID") in slices for image in item.get("ReferencedImageSequence") or [])
    ]
    in_frame = [item for item in items if text(item, "FrameOfReferenceUID") == scan.frame_of_reference]
    matrices = [_product(item.MatrixRegistrationSequence[0].MatrixSequence) for item in listing or in_frame]
    if scan.frame_of_reference == registered and not listing:
        return np.eye(4)
    return matrices[0] if matrices else None


def _product(items: Iterable[Dataset]) -> np.ndarray:
    """The first matrix of a sequence is applied first."""
    product = np.eye(4)
    for item in items:
        product = np.asarray_chkfinite(numbers(item, "FrameOfReferenceTransformationMatrix")).reshape(4, 4) @ product
    return product


def _deformation(item: Dataset, is_reversed: bool) -> sitk.Transform:
    """A point x of the registered frame lies at post(pre(x) + vector(x)) in the source frame."""
    pre, post = (_product(item.get(f"{when}DeformationMatrixRegistrationSequence") or []) for when in ("Pre", "Post"))
    if not (grids := item.get("DeformableRegistrationGridSequence")):
        return affine_transform(np.linalg.inv(post @ pre) if is_reversed else post @ pre)
    across, down = numbers(grids[0], "ImageOrientationPatient").reshape(2, 3)
    axes = np.array([np.cross(across, down), down, across]) * np.array(grids[0].GridResolution)[::-1, None]
    grid = Grid(tuple(grids[0].GridDimensions)[::-1], numbers(grids[0], "ImagePositionPatient"), axes)
    # A vector that is not a number marks a place where the deformation is not defined.
    vectors = np.nan_to_num(np.frombuffer(grids[0].VectorGridData, "<f4").reshape(*grid.shape, 3))
    transform = DenseTransform(post @ pre, Field((vectors @ np.linalg.inv(pre[:3, :3]).T).astype(np.float32), grid))
    return (transform.inverted() if is_reversed else transform).to_sitk()


def write_registration(
    mapping: np.ndarray | Field,
    path: Path,
    fixed: Source,
    moving: Source,
    overwrite: bool = False,
    flags: Sequence[Flag] = (),
) -> None:
    """`mapping` is a 4 x 4 matrix or a displacement field from points of `fixed`, the registered scan."""
    scan = read_attributes(fixed.files[0])
    codes = ", ".join(dict.fromkeys(flag.code for flag in flags))
    dataset = in_study_of(
        scan,
        (),
        Modality="REG",
        SeriesNumber=1,
        SeriesDescription=f"{MANUFACTURER} registration",
        InstanceNumber=1,
        BodyPartExamined="PELVIS",
        ManufacturerModelName=MANUFACTURER,
        ContentDate=fixed.date if fixed.iso_date else UNKNOWN_DATE,
        ContentTime="000000",
        ContentLabel="REGISTRATION",
        ContentDescription=fitted(f"CHECK: {codes}", 64) if codes else "Made automatically, and not reviewed",
        ContentCreatorName=None,
    )
    if isinstance(mapping, Field):
        dataset.SOPClassUID, dataset.DeviceSerialNumber = uid.DeformableSpatialRegistrationStorage, "1"
        dataset.DeformableRegistrationSequence = [_deformable_item(mapping, moving)]
        _list_instances(dataset, [moving])
    else:
        dataset.SOPClassUID = uid.SpatialRegistrationStorage
        dataset.RegistrationSequence = [_linear_item(np.eye(4), fixed), _linear_item(np.linalg.inv(mapping), moving)]
        _list_instances(dataset, [fixed, moving])
    save_as_series(dataset, path, overwrite)


def _linear_item(matrix: np.ndarray, scan: Source) -> Dataset:
    is_rigid = np.allclose(matrix[:3, :3] @ matrix[:3, :3].T, np.eye(3), atol=1e-6)
    step = dataset_of(
        FrameOfReferenceTransformationMatrix=decimals(matrix),
        FrameOfReferenceTransformationMatrixType="RIGID" if is_rigid else "AFFINE",
    )
    method = _method("125021", "Frame of Reference Identity") if np.array_equal(matrix, np.eye(4)) else _method()
    return dataset_of(
        FrameOfReferenceUID=scan.frame_of_reference,
        MatrixRegistrationSequence=[dataset_of(MatrixSequence=[step], RegistrationTypeCodeSequence=[method])],
        **({"ReferencedImageSequence": images} if (images := _instances(scan)) else {}),
    )


def _deformable_item(field: Field, moving: Source) -> Dataset:
    grid = dataset_of(
        ImageOrientationPatient=decimals(field.grid.directions[[2, 1]]),
        ImagePositionPatient=decimals(field.grid.origin),
        GridDimensions=[int(size) for size in field.grid.shape[::-1]],
        GridResolution=field.grid.spacing[::-1].tolist(),
        VectorGridData=field.vectors.astype("<f4").tobytes(),
    )
    return dataset_of(
        SourceFrameOfReferenceUID=moving.frame_of_reference,
        RegistrationTypeCodeSequence=[_method()],
        DeformableRegistrationGridSequence=[grid],
        **({"ReferencedImageSequence": images} if (images := _instances(moving)) else {}),
    )


def _method(code: str = "125024", meaning: str = "Image Content-based Alignment") -> Dataset:
    return dataset_of(CodeValue=code, CodingSchemeDesignator="DCM", CodeMeaning=meaning)


def _instances(scan: Source) -> list[Dataset]:
    headers = filter(None, map(read_header, scan.files))
    return [
        dataset_of(ReferencedSOPClassUID=one.sop_class, ReferencedSOPInstanceUID=one.sop_instance) for one in headers
    ]


def _list_instances(dataset: Dataset, scans: Sequence[Source]) -> None:
    """The Common Instance Reference module, which lists the slices that are referred to by their study and series."""
    by_study: dict[str, list[Dataset]] = {}
    for scan in scans:
        if instances := _instances(scan):
            series = dataset_of(SeriesInstanceUID=scan.series_uid, ReferencedInstanceSequence=instances)
            by_study.setdefault(scan.study_uid, []).append(series)
    if own := by_study.pop(text(dataset, "StudyInstanceUID"), None):
        dataset.ReferencedSeriesSequence = own
    if by_study:
        dataset.StudiesContainingOtherReferencedInstancesSequence = [
            dataset_of(StudyInstanceUID=study, ReferencedSeriesSequence=series) for study, series in by_study.items()
        ]
