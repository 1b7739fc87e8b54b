"""Reading and writing one RT Dose file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.tag import Tag

from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.attributes import numbers, parsing, read_attributes, read_dataset, text
from shapecontour.io.dicom.writer import (
    MANUFACTURER,
    dataset_of,
    decimals,
    derived_uid,
    in_study_of,
    pixel_attributes,
    save_as_series,
)
from shapecontour.io.limits import FARTHEST_MM, require_voxel_count

SAME_PLANE_MM = 0.02
FINEST_DIVISION = 4
"""Uneven planes go on an even grid whose gap is their smallest, divided by at most this."""
EXPORT_AGAIN = "Export the plan's dose again, as one 3D grid in Gy."
BRACHYTHERAPY_SUMS = ("BRACHY", "BRACHY_SESSION")


@dataclass(frozen=True)
class DoseFile:
    """What an RTDOSE says that it is the dose of."""

    path: Path
    summation: str
    dose_type: str
    plan_uid: str
    is_of_ion_plan: bool
    groups: frozenset[int]
    beams: tuple[int, ...]
    has_grid: bool

    @property
    def is_of_beams(self) -> bool:
        return self.summation.startswith("BEAM")

    @property
    def is_of_one_session(self) -> bool:
        return self.summation.endswith("_SESSION")


def describe_dose(path: Path) -> DoseFile:
    with parsing(path):
        dataset = read_dataset(path, stop_before_pixels=True)
        plans = dataset.get("ReferencedRTPlanSequence") or []
        groups = [group for plan in plans for group in plan.get("ReferencedFractionGroupSequence") or []]
        beams = [beam for group in groups for beam in group.get("ReferencedBeamSequence") or []]
        return DoseFile(
            path,
            text(dataset, "DoseSummationType").upper(),
            text(dataset, "DoseType").upper(),
            text(plans[0], "ReferencedSOPInstanceUID") if len(plans) == 1 else "",
            any(text(plan, "ReferencedSOPClassUID") == uid.RTIonPlanStorage for plan in plans),
            frozenset(int(number) for group in groups for number in numbers(group, "ReferencedFractionGroupNumber")),
            tuple(int(number) for beam in beams for number in numbers(beam, "ReferencedBeamNumber")),
            bool(dataset.get("Rows")),
        )


def read_dose_grid(path: Path) -> Image:
    """In Gy, on evenly spaced planes."""
    with parsing(path):
        dataset = read_dataset(path)
        if (units := text(dataset, "DoseUnits").upper()) != "GY":
            raise InputError(f"{path} is in {units.lower() or 'unstated'} units, not in Gy.", EXPORT_AGAIN)
        if text(dataset, "DoseType").upper() == "ERROR":
            raise InputError(f"{path} holds a dose's error or a difference of doses.", "Choose the plan's dose.")
        shape = (int(text(dataset, "NumberOfFrames") or 1), int(dataset.Rows), int(dataset.Columns))
        require_voxel_count(shape, path)
        if min(shape) < 2:
            raise InputError(f"{path} holds a single plane of dose.", EXPORT_AGAIN)
        if len(scaling := numbers(dataset, "DoseGridScaling")) != 1 or not 0 < scaling[0] < np.inf:
            raise InputError(f"{path} has no Dose Grid Scaling, so its values have no unit.", EXPORT_AGAIN)
        corner, spacing = numbers(dataset, "ImagePositionPatient"), numbers(dataset, "PixelSpacing")
        across, down = numbers(dataset, "ImageOrientationPatient").reshape(2, 3)
        directions = np.array([np.cross(across, down), down, across])
        is_square = np.allclose(directions @ directions.T, np.eye(3), atol=0.01)
        if not (is_square and spacing.min() > 0 and np.abs([*corner, *spacing]).max() < FARTHEST_MM):
            raise InputError(f"{path} has an impossible position, orientation or spacing.", EXPORT_AGAIN)
        offsets = _plane_offsets(dataset, corner, directions[0], shape[0], path)
        values = dataset.pixel_array.reshape(shape).astype(np.float32)
        values *= scaling[0]
        values, first, gap = _evenly_spaced(values, offsets, path)
        grid = Grid(values.shape, corner + first * directions[0], directions * np.array([gap, *spacing])[:, None])
        patient, frame = text(dataset, "PatientID"), text(dataset, "FrameOfReferenceUID")
    return Image(values, grid, Source(str(path), (path,), "RTDOSE", patient, frame_of_reference=frame))


def _plane_offsets(dataset: Dataset, corner: np.ndarray, normal: np.ndarray, count: int, path: Path) -> np.ndarray:
    """Along the normal from the first plane. A file gives either those, or each axial plane's own z."""
    offsets = numbers(dataset, "GridFrameOffsetVector")
    if len(offsets) != count or not np.diff(np.sort(offsets)).min() > SAME_PLANE_MM:
        raise InputError(f"{path} does not give each of its {count} planes a position of its own.", EXPORT_AGAIN)
    if abs(offsets[0]) < SAME_PLANE_MM:
        return offsets
    if abs(offsets[0] - corner[2]) < SAME_PLANE_MM and abs(normal[2]) > 0.9999:
        return np.asarray((offsets - offsets[0]) * np.sign(normal[2]))
    raise InputError(
        f"The plane offsets of {path} start at {offsets[0]:g} mm, which is neither 0 nor the first plane's z.",
        EXPORT_AGAIN,
    )


def _evenly_spaced(values: np.ndarray, offsets: np.ndarray, path: Path) -> tuple[np.ndarray, float, float]:
    """The planes in ascending order on an even grid that passes through them if one can, its first offset and gap."""
    order = np.argsort(offsets)
    values, offsets = values[order], offsets[order]
    span, smallest = offsets[-1] - offsets[0], np.diff(offsets).min()
    for gaps in (len(offsets) - 1, *(round(span * n / smallest) for n in range(1, FINEST_DIVISION + 1))):
        gap = span / gaps
        places = (offsets - offsets[0]) / gap
        if np.abs(places - places.round()).max() * gap < 3 * SAME_PLANE_MM:
            break
    if gaps != len(offsets) - 1:
        require_voxel_count((gaps + 1, *values.shape[1:]), path)
        values = scipy.interpolate.make_interp_spline(places, values, 1)(np.arange(gaps + 1)).astype(np.float32)
    return values, float(offsets[0]), float(gap)


def write_rtdose(
    dose: Image, scan_file: Path, path: Path, *, plan_uid: str, comment: str, is_effective: bool, overwrite: bool
) -> None:
    """A dose in Gy, in the patient, study and frame of reference of the DICOM slice `scan_file`."""
    scan, grid = read_attributes(scan_file), dose.grid
    _, down, across = grid.directions
    scaling = f"{max(float(dose.values.max()), 1.0) / 2**30:.8e}"
    pixels = np.rint(dose.values.clip(0) / float(scaling)).astype("<u4").tobytes()
    content = derived_uid(pixels, grid.corners().tobytes(), scaling, comment, text(scan, "SeriesInstanceUID"))
    plan = dataset_of(
        ReferencedSOPClassUID=uid.RTPlanStorage, ReferencedSOPInstanceUID=plan_uid or derived_uid(content, "plan")
    )
    dataset = in_study_of(
        scan,
        [],
        SOPClassUID=uid.RTDoseStorage,
        Modality="RTDOSE",
        SeriesNumber=1,
        SeriesDescription=f"{MANUFACTURER} {comment}"[:64],
        InstanceNumber=1,
        OperatorsName=None,
        SliceThickness=None,
        ImagePositionPatient=decimals(grid.origin),
        GridFrameOffsetVector=decimals(np.arange(grid.shape[0]) * (grid.axes[0] @ np.cross(across, down))),
        FrameIncrementPointer=Tag("GridFrameOffsetVector"),
        NumberOfFrames=grid.shape[0],
        **pixel_attributes(grid, 32, is_signed=False),
        DoseUnits="GY",
        DoseType="EFFECTIVE" if is_effective else "PHYSICAL",
        DoseComment=comment[:64],
        DoseSummationType="PLAN",
        DoseGridScaling=scaling,
        ReferencedRTPlanSequence=[plan],
    )
    dataset.add_new("PixelData", "OW", pixels)
    save_as_series(dataset, path, overwrite)
