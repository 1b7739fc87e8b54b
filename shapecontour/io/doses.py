"""Reading a dose: an RTDOSE with its plan, beam doses that add up to one, or a volume in Gy."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from shapecontour.core.flags import Flag
from shapecontour.core.patient import check_patient
from shapecontour.errors import InputError, public
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.attributes import damage
from shapecontour.io.dicom.headers import Header, headers_in, is_dicom, read_header
from shapecontour.io.dicom.rtdose import BRACHYTHERAPY_SUMS, DoseFile, describe_dose, read_dose_grid
from shapecontour.io.dicom.rtplan import BRACHYTHERAPY, EXTERNAL_BEAM, ION, FractionGroup, Plan, read_plan
from shapecontour.io.images import read_image
from shapecontour.io.text import require_file

HIGHEST_GY = 500.0
"""A volume does not state its unit. One that goes higher than this is taken to be in cGy."""
LOWEST_GY = -0.5
"""Resampling a dose with splines can leave it a little below zero."""


@dataclass(frozen=True, eq=False, repr=False)
class Dose:
    image: Image
    """In Gy."""
    fractions: int | None = None
    prescription_gy: float | None = None
    """These two come from the RTPLAN, if there is one."""
    technique: str = EXTERNAL_BEAM
    """Or "ion" or "brachytherapy", if the files say so."""
    plan_uid: str = ""
    is_of_one_session: bool = False
    """Whether the file says that it is one fraction's dose, with no plan to tell how many there are."""
    notes: tuple[str, ...] = ()
    flags: tuple[Flag, ...] = ()

    def __repr__(self) -> str:
        return f"<Dose of {self.image.source.name}: up to {self.image.values.max():.2f} Gy>"


GivenDose: TypeAlias = "str | Path | Dose | Image | sitk.Image"


@public
def read_dose(dose: GivenDose) -> Dose:
    """Read a dose, with the fraction count and prescription of the RTPLAN that lies beside it.

    Args:
        dose: An RTDOSE, a folder that holds one, or a volume in Gy as a file or in memory. One beam's RTDOSE stands
            for all the beams of its plan in the same folder, which are summed.
    """
    if isinstance(dose, Dose):
        return dose
    if isinstance(dose, str | Path):
        if not (path := Path(dose)).is_dir():
            require_file(path, "an RTDOSE, its folder or a volume in Gy")
        if path.is_dir() or is_dicom(path):
            return _from_dicom(path)
    image = _checked(read_image(dose))
    if (highest := image.values.max()) > HIGHEST_GY:
        raise InputError(f"{image.source.name} reaches {highest:.0f}, so it is not in Gy.", "Divide cGy by 100.")
    return Dose(image)


def require_same_place(dose: Source, other: Source, allow_different_patient: bool = False) -> tuple[Flag, ...]:
    """Refuse a dose of another patient or frame of reference than a scan's or a structure set's."""
    flags = check_patient([dose, other], allow_different_patient)
    if dose.has_other_frame_than(other):
        raise InputError(
            f"{dose.name} has another frame of reference than {other.name}.",
            "Choose the dose that was calculated on the same scan.",
        )
    return flags


def _checked(image: Image) -> Image:
    low, high = image.values.min(), image.values.max()
    if not np.isfinite([low, high]).all():
        raise InputError(f"{image.source.name} holds values that are not numbers.", "Export the dose again.")
    if low < LOWEST_GY or high <= 0:
        raise InputError(f"{image.source.name} runs from {low:g} to {high:g}, so it is not a dose.", "Choose a dose.")
    return image.with_values(np.maximum(image.values, 0, dtype=np.float32))


def _from_dicom(path: Path) -> Dose:
    if path.is_dir():
        beside = headers_in(path)
    else:
        siblings = (each for each in sorted(path.parent.iterdir()) if each.is_file() and each.name[0] != ".")
        beside = [header for each in siblings if (header := _readable_header(each))]
    files = _chosen(path, beside)
    image, first = _checked(_summed([read_dose_grid(file.path) for file in files], str(path))), files[0]
    plans = [each for each in beside if each.modality == "RTPLAN" and each.patient_id == image.source.patient_id]
    own = [each for each in plans if each.sop_instance == first.plan_uid]
    plan = read_plan(own[0].path) if own else None
    groups = [group for n, group in plan.groups.items() if n in (first.groups or [n])] if plan else []
    dose = Dose(
        image,
        groups[0].fractions if len(groups) == 1 else None,
        plan.prescription_gy if plan else None,
        _technique(first, [plan] if plan else [read_plan(each.path) for each in plans]),
        first.plan_uid,
        flags=_check_beams(files, groups, path) if first.is_of_beams else (),
    )
    notes = [f"The doses of {len(files)} beams were summed."] if len(files) > 1 else []
    if plans and not plan:
        notes.append(f"{plans[0].path.name} is not the plan that the dose refers to, and was not used.")
    if first.dose_type == "EFFECTIVE":
        notes.append("The dose is an effective one, weighted for its biological effect.")
    if first.is_of_one_session and dose.fractions:
        notes.append(f"The file holds one fraction's dose, which was multiplied by the plan's {dose.fractions}.")
        image = image.with_values(image.values * dose.fractions)
    if plan:
        image = replace(image, source=replace(image.source, files=(*image.source.files, plan.path)))
    is_of_one_session = first.is_of_one_session and not dose.fractions
    return replace(dose, image=image, is_of_one_session=is_of_one_session, notes=tuple(notes))


def _readable_header(path: Path) -> Header | None:
    """A neighbour that cannot be opened is no reason to refuse the dose."""
    try:
        return read_header(path)
    except InputError:
        return None


def _chosen(path: Path, beside: Sequence[Header]) -> list[DoseFile]:
    """The one file that holds the whole dose, or the beams' files that add up to it."""
    headers = {header.sop_instance or header.path: header for header in beside if header.modality == "RTDOSE"}
    if path.is_dir():
        found = [file for header in headers.values() if (file := describe_dose(header.path)).has_grid]
        found = [file for file in found if not file.is_of_beams and file.summation != "CONTROL_POINT"] + [
            file for file in found if file.is_of_beams and not _has_total(file, found)
        ]
    else:
        own = read_header(path)
        if not own or own.damaged:
            raise damage(path)
        if own.modality != "RTDOSE":
            raise InputError(f"{path} is a DICOM {own.modality} file, not an RTDOSE.", "Choose the dose.")
        found = [given := describe_dose(path)]
        if given.summation == "CONTROL_POINT" or not given.has_grid:
            raise InputError(f"{path} holds no dose grid of a whole beam or plan.", "Export the plan's dose.")
        if given.is_of_beams:
            others = (describe_dose(each.path) for key, each in headers.items() if key != own.sop_instance)
            found += [file for file in others if (file.plan_uid, file.summation) == (given.plan_uid, given.summation)]
    if not found:
        raise InputError(f"{path} holds no RTDOSE with a dose grid.", "Choose the dose's file or its folder.")
    if len(found) > 1 and not (found[0].is_of_beams and len({(f.plan_uid, f.summation) for f in found}) == 1):
        listing = ", ".join(str(file.path) for file in found)
        raise InputError(f"{path} holds several doses: {listing}.", "Give the file of the one that you need.")
    return found


def _has_total(beam: DoseFile, found: Sequence[DoseFile]) -> bool:
    return any(file.plan_uid == beam.plan_uid and file.summation in ("PLAN", "FRACTION") for file in found)


def _summed(parts: Sequence[Image], name: str) -> Image:
    """Where all the parts have a grid: elsewhere some beam's dose is unknown."""
    first = parts[0]
    if len(parts) == 1:
        return first
    grid = first.grid
    for part in parts[1:]:
        require_same_place(part.source, first.source)
        if not part.grid.matches(grid):
            grid = _overlap(grid, part.grid, name)
    total = sum(part.values if part.grid.matches(grid) else part.resampled(grid).values for part in parts)
    files = tuple(file for part in parts for file in part.source.files)
    return Image(np.asarray(total), grid, replace(first.source, name=name, files=files))


def _overlap(grid: Grid, other: Grid, name: str) -> Grid:
    shared = grid.crop(grid.box_around(other.corners()))
    if min(shared.shape) < 2:
        raise InputError(f"The beams' dose grids of {name} do not overlap.", "Export the plan's total dose.")
    return shared


def _technique(file: DoseFile, plans: Sequence[Plan]) -> str:
    if file.is_of_ion_plan:
        return ION
    if file.summation in BRACHYTHERAPY_SUMS:
        return BRACHYTHERAPY
    return next((plan.technique for plan in plans if plan.technique != EXTERNAL_BEAM), EXTERNAL_BEAM)


def _check_beams(files: Sequence[DoseFile], groups: Sequence[FractionGroup], path: Path) -> tuple[Flag, ...]:
    counts = Counter(beam for file in files for beam in file.beams)
    way_out = "Export each beam's dose once into one folder, or export the plan's total dose."
    if repeated := [beam for beam, count in counts.items() if count > 1]:
        raise InputError(f"Beam {repeated[0]} has several doses in the folder of {path}.", way_out)
    planned = {beam for group in groups for beam in group.beams}
    if not planned or (not counts and len(files) >= len(planned)):
        sentence = f"The dose is the sum of {len(files)} beam dose(s), and no RTPLAN confirms that those are all."
        return (Flag("beams-unchecked", sentence),)
    if missing := sorted(planned - set(counts)):
        raise InputError(f"The dose of beam(s) {', '.join(map(str, missing))} is missing beside {path}.", way_out)
    return ()
