"""Keeping a course in step with a batch's table. Its scans and its automatic contours stay where the batch has them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from shapecontour import distmatch
from shapecontour.core.flags import Flag
from shapecontour.core.progress import Steps
from shapecontour.course import entries, files
from shapecontour.course.record import EDITED, RECORD, Course, Day, read_record, real_date
from shapecontour.course.store import Change, changing, locked
from shapecontour.distmatch import Model
from shapecontour.errors import InputError
from shapecontour.io.cases import Reading
from shapecontour.io.output import file_digest
from shapecontour.io.structures import read_case


@dataclass(frozen=True)
class Filed:
    """What a batch knows of one row."""

    scan: Path
    contours: Path
    date: str
    figures: dict[str, dict[str, Any]]
    digest: str
    """Of the contours that the figures are of."""
    accepted: bool = False
    fingerprint: str = ""
    flags: tuple[Flag, ...] = ()
    notes: list[str] = field(default_factory=list)


def stored_path(folder: Path, path: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # On Windows, no relative path leads to another drive.
        return path.as_posix()


def accepted_contours(folder: Path) -> dict[Path, Path]:
    """For each scan of a batch whose day was accepted in the course, the accepted file."""
    if not (folder / RECORD).is_file():
        return {}
    course = read_record(folder)
    accepted = [day for day in course.days if day.accepted and not day.origin]
    return {course.path(day.scan).resolve(): course.path(day.contours).resolve() for day in accepted}


def file_rows(folder: Path, model_file: Path, planning: Filed, rows: Sequence[Filed], reading: Reading) -> Steps[None]:
    """Days that were added or accepted in the course are its own, and stay as they are."""
    folder.mkdir(exist_ok=True)
    with changing(folder, (yield from locked(folder))) as change:
        before = read_record(folder) if (folder / RECORD).exists() else None
        if before is None and change.others():
            raise InputError(f"{folder} exists and is not a course.", "Move it away.")
        model = distmatch.load_model(model_file)
        course = _with_plan(change, before, model, planning, reading)
        by_scan = {day.scan: day for day in course.days}
        listed = {stored_path(folder, row.scan): row for row in rows}
        gone = [day for day in course.days if day.origin and day.scan not in listed]
        for scan, row in listed.items():
            old = by_scan.get(scan)
            if old and (not old.origin or (old.origin == _origin(row) and before and before.plan == course.plan)):
                continue
            day = _day(change, course, model, row, reading, old)
            if course.plan.dose and course.status(day) != EDITED:
                day = yield from entries.worked_out_again(change, course, model, day)
            elif course.plan.dose:
                continue
            course = course.with_day(day, old)
        for day in gone:
            files.give_up_day(change, course, day)
        course = replace(course, days=tuple(day for day in course.days if day not in gone))
        if not any(day.accepted and day.scan not in listed for day in course.days):
            change.give_up([course.model])
            course = replace(course, model=stored_path(folder, model_file))
        if course != before:
            change.commit(course)
        for day in gone:
            files.set_aside(change, day)


def _origin(row: Filed) -> str:
    return f"{row.digest} {row.fingerprint}".strip()


def _with_plan(change: Change, course: Course | None, model: Model, row: Filed, reading: Reading) -> Course:
    folder = change.folder
    origin, scan = f"{_origin(row)} {' '.join(model.names)}", stored_path(folder, row.scan)
    if course and course.plan.origin == origin:
        return replace(course, plan=replace(course.plan, scan=scan))
    if course and not (course.plan.origin and all(day.origin for day in course.days)):
        raise InputError(f"The table's plan is not that of {folder}, which has days of its own.", "Move it away.")
    image, found, file = reading.whole(row.scan, row.contours)
    kept = entries.planned_structures(model, reading.picked(found, file.source.name) or found)
    plan = replace(
        entries.plan_entry(change, model, image, kept, scan), origin=origin, labels=dict(reading.labels or {})
    )
    if course is None:
        return Course(
            folder=folder, model="", plan=plan, patient_id=model.patient_id, patient_name=image.source.patient_name
        )
    if course.plan.dose and course.plan.fingerprint != plan.fingerprint:
        raise InputError(f"The table's planning scan is not the one that has the dose of {folder}.", "Move it away.")
    change.give_up([course.plan.contours])
    settings = ("dose", "plan_uid", "fractions", "prescription_gy", "match", "flags", "notes")
    plan = replace(plan, **{name: getattr(course.plan, name) for name in settings})
    return replace(course, plan=plan, patient_id=model.patient_id, patient_name=image.source.patient_name)


def _day(change: Change, course: Course, model: Model, row: Filed, reading: Reading, old: Day | None) -> Day:
    taken = [day.folder for day in course.days]
    folder = old.folder if old else change.free_name(f"days/{real_date(row.date) or 'undated'}", taken=taken)
    contours, digest = stored_path(course.folder, row.contours), row.digest
    if old:
        change.give_up([*old.derived_files, old.contours])
    if row.accepted:
        # The table's file may need its labels or names explained, so the course keeps a copy that does not.
        image, found = read_case(row.scan, row.contours, reading.labels, pixels=False, allow_different_patient=True)
        organs = reading.picked(found, str(row.contours), model.names)
        contours = files.keep_contours(change, f"{folder}/accepted", organs, image)[0]
        digest = file_digest(course.path(contours))
    return Day(
        folder=folder,
        scan=stored_path(course.folder, row.scan),
        contours=contours,
        contours_digest=digest,
        date=real_date(row.date),
        fingerprint=row.fingerprint,
        origin=_origin(row),
        accepted=row.accepted,
        figures=row.figures,
        flags=row.flags,
        notes=row.notes,
        registration=old.registration if old else None,
        own_dose=old.own_dose if old else "",
    )
