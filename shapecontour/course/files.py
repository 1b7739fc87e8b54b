"""The scans and contours in a course's folder."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from shapecontour.core.structure import Structure
from shapecontour.course.record import Course, Day, Scanned
from shapecontour.course.store import Change
from shapecontour.distmatch import Model
from shapecontour.distmatch.day import fingerprint
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.io.dicom.headers import is_dicom
from shapecontour.io.images import Scan, read_dicom_files, read_image
from shapecontour.io.output import file_digest
from shapecontour.io.pictures import draw_contours, jpeg_bytes
from shapecontour.io.structures import ENDINGS, check_structures_output, read_structures, write_structures
from shapecontour.io.volumes import write_volume

WHOLE_IN_ONE_FILE = (".nii.gz", ".nii", ".nrrd", ".mha")
DOSE_ENDINGS = (".dcm", *WHOLE_IN_ONE_FILE[:3])
PICTURE_WIDTH = 900
REMOVED = "removed"


def read_to_keep(scan: Scan, series: str | None = None) -> Image:
    """A scan in memory forgets its files unless it is still just what they hold, since a course copies those."""
    image = read_image(scan, series)
    if isinstance(scan, Image) and (files := image.source.files):
        with suppress(InputError):
            stored = read_dicom_files(files) if is_dicom(files[0]) else read_image(files[0])
            if fingerprint(stored) == fingerprint(image):
                return image
        return replace(image, source=replace(image.source, files=()))
    return image


def keep_scan(change: Change, folder: str, image: Image) -> str:
    """A copy, so that the course needs nothing outside it. DICOM stays as it came, for an RTSTRUCT to refer to."""
    files = image.source.files
    if files and is_dicom(files[0]):
        (change.folder / (name := change.free_name(f"{folder}/scan"))).mkdir(parents=True)
        for number, file in enumerate(files, 1):
            shutil.copyfile(file, change.folder / name / f"{number:04}.dcm")
        return name
    if files and files[0].name.lower().endswith(WHOLE_IN_ONE_FILE):
        return keep_copy(change, f"{folder}/scan", files[0])
    return keep_volume(change, f"{folder}/scan", image)


def keep_copy(change: Change, stem: str, file: Path) -> str:
    ending = next(each for each in (*ENDINGS, *WHOLE_IN_ONE_FILE) if file.name.lower().endswith(each))
    path = change.folder / (name := change.free_name(stem, ending))
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, path)
    return name


def keep_volume(change: Change, stem: str, image: Image) -> str:
    write_volume(image.values, image.grid, change.folder / (name := change.free_name(stem, ".nrrd")))
    return name


def keep_contours(change: Change, stem: str, structures: Sequence[Structure], image: Image) -> tuple[str, list[str]]:
    """As an RTSTRUCT where the scan allows one. Returns the path, and notes on what the format could not hold."""
    ending = ".seg.nrrd"
    with suppress(InputError):
        check_structures_output(Path("contours.dcm"), image)
        ending = ".dcm"
    name = change.free_name(stem, ending)
    return name, write_structures(structures, image, change.folder / name)


def with_model(change: Change, course: Course, model: Model) -> Course:
    change.give_up([course.model])
    model.save(course.path(name := change.free_name(f"patient-{course.revision + 1}", ".model")))
    return replace(course, model=name)


def check_dose_output(course: Course, path: Path) -> None:
    if not (course.plan.dose and course.days):
        lacking = "days" if course.plan.dose else "planned dose"
        raise InputError(f"{course.folder} has no {lacking}, so there is no dose to write to {path}.")
    if {course.path(name).resolve() for name in ("plan", "days")} & set(path.resolve().parents):
        raise InputError(f"{path} lies among the course's own files.", "Choose another folder.")
    if not path.name.lower().endswith(DOSE_ENDINGS):
        raise InputError(f"{path} has no ending for a dose.", f"End it with one of {', '.join(DOSE_ENDINGS)}.")
    if path.suffix.lower() == ".dcm" and not scan_of(course, course.plan, pixels=False).source.series_uid:
        raise InputError(f"{path} would be an RTDOSE, but the planning scan is not DICOM.", "Write a .nrrd instead.")


def scan_of(course: Course, part: Scanned, pixels: bool = True) -> Image:
    image = read_image(course.path(part.scan), preferred=[part.series_uid], pixels=pixels)
    if pixels and not part.origin and part.fingerprint not in ("", fingerprint(image)):
        raise InputError(f"{course.path(part.scan)} is no longer the scan that the course was given.", "Restore it.")
    return image


def contours_of(course: Course, part: Scanned, image: Image) -> list[Structure]:
    labels = course.plan.labels if part.contours.startswith("..") or Path(part.contours).is_absolute() else None
    return read_structures(course.path(part.contours), image, labels, allow_different_patient=True)


def picture_bytes(image: Image, organs: Sequence[Structure], planned: Sequence[Structure] = ()) -> bytes:
    drawn = draw_contours(image, organs, planned, "Planning, on bone", len(organs))
    drawn.thumbnail((PICTURE_WIDTH, PICTURE_WIDTH))
    return jpeg_bytes(drawn)


def picture_of(course: Course, day: Day) -> bytes:
    """A batch keeps no pictures, so its days are drawn now. Empty if the scan is no longer there."""
    try:
        if day.picture:
            return course.path(day.picture).read_bytes()
        image = scan_of(course, day)
        return picture_bytes(
            image, [each for each in contours_of(course, day, image) if each.name in course.plan.fitted]
        )
    except (InputError, OSError):
        return b""


def give_up_day(change: Change, course: Course, day: Day) -> None:
    """All but contours that someone has reviewed or edited, which `set_aside` then keeps."""
    is_users = day.accepted or file_digest(course.path(day.contours)) != day.contours_digest
    change.give_up([day.scan, day.own_dose, *day.derived_files, "" if is_users else day.contours])


def set_aside(change: Change, day: Day) -> None:
    """Whatever is left in the folder of a day that has gone."""
    change.tidy()
    folder = change.folder / day.folder
    with suppress(OSError):
        if folder.resolve().parent != (change.folder / "days").resolve():
            return
        if not any(folder.iterdir()):
            folder.rmdir()
            return
        kept = change.folder / REMOVED
        kept.mkdir(exist_ok=True)
        folder.rename(kept / f"{len(list(kept.iterdir())) + 1}_{folder.name}")
