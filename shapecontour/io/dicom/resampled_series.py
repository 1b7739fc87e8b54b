"""An MRI on a CT's grid as a new DICOM series in the CT's study and frame of reference, so it needs no registration."""

from __future__ import annotations

import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset

from shapecontour.core.flags import Flag
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.attributes import read_attributes, text
from shapecontour.io.dicom.headers import MANUFACTURER, read_header
from shapecontour.io.dicom.text import flags_text
from shapecontour.io.dicom.writer import content_uid, derived_uid, in_study_of, write_slices
from shapecontour.io.output import REPLACE

DESCRIPTION = "MRI fused to CT"
SERIES_NUMBER = 901
# Signals are stored as they are if their peak lies in this range, and are otherwise scaled to its top.
STORED_PEAKS = (100, 2**15 - 1)


def check_series_output(folder: Path, mri: Source, ct: Source, overwrite: bool) -> None:
    """Only a series that was written like this one is ever replaced."""
    if not (ct.files and ct.frame_of_reference and ct.study_uid):
        raise InputError(
            f"{folder} would be a DICOM series in the CT's frame of reference, but {ct.name} has none.",
            "Give the CT as a DICOM series, or write a .nrrd or .nii.gz.",
        )
    if not folder.exists():
        return
    held, inputs = list(folder.iterdir()) if folder.is_dir() else [folder], {path.resolve() for path in mri.files}
    if folder.is_file() or not all(_is_earlier_result(path) and path.resolve() not in inputs for path in held):
        raise InputError(f"{folder} holds other files.", "Name a new or empty folder for the series.")
    if held and not overwrite:
        raise InputError(f"{folder} already holds a resampled MRI.", "Choose another folder.", REPLACE)


def write_resampled_series(
    mri: Image, ct: Source, folder: Path, is_rigid: bool, flags: Sequence[Flag], overwrite: bool = False
) -> None:
    """The folder appears only once it is complete."""
    check_series_output(folder, mri.source, ct, overwrite)
    peak = float(np.abs(mri.values).max())
    gain = 1.0 if peak == 0 or STORED_PEAKS[0] <= peak <= STORED_PEAKS[1] else STORED_PEAKS[1] / peak
    pixels = np.rint(gain * mri.values).astype("<i2")
    dataset = _series(mri.source, ct, is_rigid, flags)
    level = max(int(np.percentile(pixels[pixels > 0][::7], 99.5)), 2) if pixels.max() > 0 else 2
    dataset.WindowCenter, dataset.WindowWidth = level // 2, level
    dataset.SeriesInstanceUID = derived_uid(content_uid(dataset), pixels.tobytes(), mri.grid.corners().tobytes())
    folder = folder.resolve()
    draft = folder.with_name(f".unfinished-{secrets.token_hex(4)}")
    try:
        write_slices(dataset, Image(pixels, mri.grid), draft)
        if folder.exists():
            shutil.rmtree(folder)
        draft.rename(folder)
    except OSError as error:
        raise InputError(f"{folder} could not be written: {error.strerror}.", "Choose another folder.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _series(mri: Source, ct: Source, is_rigid: bool, flags: Sequence[Flag]) -> Dataset:
    planning, original = read_attributes(ct.files[0]), read_attributes(mri.files[0]) if mri.series_uid else Dataset()
    kind, comments = "rigid" if is_rigid else "deformed", flags_text(flags) or "No flags."
    optional = ("ScanOptions", "MRAcquisitionType", "RepetitionTime", "EchoTime", "EchoTrainLength")
    sequence = {keyword: original.get(keyword) for keyword in optional}
    sequence["ScanningSequence"] = original.get("ScanningSequence") or "RM"
    sequence["SequenceVariant"] = original.get("SequenceVariant") or "NONE"
    if "IR" in sequence["ScanningSequence"]:
        sequence["InversionTime"] = original.get("InversionTime")
    return in_study_of(
        planning,
        [comments],
        SOPClassUID=uid.MRImageStorage,
        Modality="MR",
        ImageType=["DERIVED", "SECONDARY", "OTHER"],
        SeriesNumber=SERIES_NUMBER,
        SeriesDescription=f"{DESCRIPTION}, {kind}{', CHECK flags' if flags else ''}",
        DerivationDescription=f"Resampled linearly onto the CT's grid ({kind}). Made automatically, and not reviewed.",
        ImageComments=comments,
        PatientPosition=text(planning, "PatientPosition"),
        BodyPartExamined="PELVIS",
        **({"AcquisitionDate": mri.date} if mri.iso_date else {}),
        **sequence,
    )


def _is_earlier_result(path: Path) -> bool:
    header = read_header(path) if path.is_file() else None
    return bool(header and header.manufacturer == MANUFACTURER and header.description.startswith(DESCRIPTION))
