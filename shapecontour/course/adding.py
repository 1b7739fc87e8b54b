"""Adding one day to a course, or putting it in the place of another."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shapecontour import distmatch
from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.patient import check_patient
from shapecontour.core.progress import Steps, portion
from shapecontour.course import delivery, entries, files
from shapecontour.course.record import Course, Day
from shapecontour.course.store import Change
from shapecontour.errors import InputError, Option
from shapecontour.geometry.dense_transform import affine_matrix
from shapecontour.geometry.image import Image
from shapecontour.io.doses import Dose, require_same_place
from shapecontour.io.limits import require_at_most
from shapecontour.io.transforms import read_transform

RIGID_WITHIN = 1e-3


@dataclass(frozen=True)
class Arrival:
    """A day's scan, with what came with it and how it is to be filed."""

    image: Image
    date: str
    registration: str | Path | None = None
    dose: Dose | None = None
    replacing: int | None = None
    same_date: bool = False
    allow_different_patient: bool = False


def add_day(change: Change, course: Course, arrival: Arrival) -> Steps[tuple[Course, Day]]:
    image, identity = arrival.image, entries.identity_of(arrival.image, arrival.date)
    check_patient([course.source, image.source], arrival.allow_different_patient)
    old = None if arrival.replacing is None else course.day(arrival.replacing)
    if known := _already_there(course, arrival, identity["fingerprint"], old):
        return course, known
    registration, model = _checked_extras(course, arrival), distmatch.load_model(course.path(course.model))
    if old and not arrival.date:
        identity["date"] = old.date
    if old and old.fingerprint == identity["fingerprint"]:
        day = replace(old, date=identity["date"], registration=registration or old.registration)
        day = yield from entries.worked_out_again(change, course, model, day, arrival.dose)
        return change.commit(course.with_day(day, old)), day

    model = entries.model_without(model, old.fingerprint) if old and old.accepted else model
    fitting = distmatch.segment.steps(image, model, allow_different_patient=arrival.allow_different_patient)
    result = yield from portion(fitting, 0.0, 0.5)
    folder = change.free_name(f"days/{identity['date'] or 'undated'}", taken=[each.folder for each in course.days])
    contours, notes = files.keep_contours(change, f"{folder}/contours", result.structures, image)
    day = Day(
        folder=folder,
        scan=files.keep_scan(change, folder, image),
        contours=contours,
        contours_digest="",
        figures={},
        flags=as_flags(result.flags, _date_flags(course, identity["date"])),
        notes=[*(note for each in result for note in each.notes), *notes],
        registration=registration,
        **identity,
    )
    day = yield from portion(entries.day_entry(change, course, day, result, result.structures, arrival.dose), 0.5, 1.0)
    course = course.with_day(day, old)
    course = change.commit(forget(change, course, old) if old else course)
    if old:
        files.set_aside(change, old)
    return course, day


def forget(change: Change, course: Course, gone: Day) -> Course:
    """Give up the files of a day that `course` no longer has, and what the model learned from it."""
    files.give_up_day(change, course, gone)
    if not gone.accepted or any(each.accepted and each.fingerprint == gone.fingerprint for each in course.days):
        return course
    model = distmatch.load_model(course.path(course.model))
    return files.with_model(change, course, entries.model_without(model, gone.fingerprint))


def _already_there(course: Course, arrival: Arrival, fingerprint: str, old: Day | None) -> Day | None:
    """The day that this scan is. A scan that would count a fraction twice is refused."""
    name, others = arrival.image.source.name, [day for day in course.days if day is not old]
    for day in others:
        if day.fingerprint == fingerprint and (arrival.date in ("", day.date) or not day.date):
            if old or arrival.registration or arrival.dose or arrival.date not in ("", day.date):
                number = course.number_of(day)
                raise InputError(f"{name} is day {number} already.", "", Option("replacing", "renew that day", number))
            return day
    for day in others:
        if arrival.date and arrival.date == day.date and not arrival.same_date:
            raise InputError(
                f"{name} is of {day.date}, as day {course.number_of(day)} is, and each day counts as a fraction.",
                "If it is a repeated scan, let it replace that day.",
                Option("same_date", "add it as a second fraction"),
            )
    require_at_most(
        len(others) + 1, entries.MOST_FRACTIONS, "days with this one", course.folder, "Start another course."
    )
    return None


def _checked_extras(course: Course, arrival: Arrival) -> list[list[float]] | None:
    """Refuse a dose or a registration that is not this scan's, and give the registration's matrix."""
    source = arrival.image.source
    if arrival.dose:
        if not course.plan.dose:
            raise InputError(
                f"{course.folder} has no planned dose to sum the day's with.", "Give the course one first."
            )
        delivery.require_movable(arrival.dose)
        require_same_place(arrival.dose.image.source, source, arrival.allow_different_patient)
    if not arrival.registration:
        return None
    planning = files.scan_of(course, course.plan, pixels=False).source
    transform = read_transform(Path(arrival.registration), source, planning)
    matrix = affine_matrix(transform)
    turn = matrix[:3, :3]
    if not (
        transform.IsLinear() and np.allclose(turn @ turn.T, np.eye(3), atol=RIGID_WITHIN) and np.linalg.det(turn) > 0
    ):
        raise InputError(f"{arrival.registration} is not rigid, as a couch's move is.", "Give the machine's own match.")
    return [[float(value) for value in row] for row in matrix]


def _date_flags(course: Course, date: str) -> list[Flag]:
    if date and date < course.plan.date:
        return [Flag("before-planning", f"This scan of {date} is older than the planning scan of {course.plan.date}.")]
    return []
