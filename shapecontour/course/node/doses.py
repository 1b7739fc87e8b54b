"""Filing a plan, its doses and a registration, whenever they come."""

from __future__ import annotations

import logging
import shutil
from pathlib import Path

from shapecontour.core.progress import Steps
from shapecontour.course import jobs
from shapecontour.course.node.disk import key_of
from shapecontour.course.node.holds import Held
from shapecontour.course.node.inbox import DOSE, PLAN, Entry
from shapecontour.course.node.office import RECEIVED, Office, was_received
from shapecontour.course.node.patients import Patient
from shapecontour.course.record import Course
from shapecontour.errors import InputError
from shapecontour.io.dicom.headers import headers_in
from shapecontour.io.dicom.rtdose import describe_dose

log = logging.getLogger(__package__)


def file_dose(office: Office, patient: Patient, entry: Entry) -> Steps[None]:
    """The dose joins the course together with the other beams' doses and their plan."""
    frame, is_released = entry.header.frame_of_reference, patient.overrules(entry, "another-dose")
    course = patient.course_of(entry, [each for each in patient.courses if each.plan.frame_of_reference == frame])
    dose = describe_dose(entry.files[0])
    is_of_course = bool(course.plan.dose) and course.plan.plan_uid == dose.plan_uid
    if is_of_course and not is_released and (was_received(course, entry) or dose.is_of_beams or not dose.has_grid):
        return office.keep_in(course, entry)
    if course.plan.dose and not is_released:
        raise Held(
            "another-dose", f"{course.folder.name} has a dose. Release this one to use it for every day instead."
        )
    alike = [each for each in patient.of_kind(DOSE) if each.header.frame_of_reference == frame]
    doses = [each for each in alike if describe_dose(each.files[0]).plan_uid == dose.plan_uid]
    if len(doses) < len(alike) and not is_released:
        raise Held("another-dose", "The doses of several plans have come. Release the one that is treated.")
    if is_released and not dose.is_of_beams:
        doses = [entry]
    plans = [each for each in patient.of_kind(PLAN) if each.header.sop_instance == dose.plan_uid]
    earlier = [each.path for each in headers_in(course.folder / RECEIVED) if each.sop_instance == dose.plan_uid]
    if not (plans or course.plan.fractions):
        raise Held("no-plan", f"Send its RTPLAN, or give {course.folder.name} its number of fractions.")
    with office.refusal_remembered(*doses, *plans, course.folder, patient.decision_on(entry)):
        course = yield from _with_dose(office, course, [each.files[0] for each in (*doses, *plans)] + earlier[:1])
    log.info("Gave the dose %s to its course.", entry.key)
    return office.done_with(course, [*doses, *plans], course.plan.dose)


def _with_dose(office: Office, course: Course, files: list[Path]) -> Steps[Course]:
    """The files are read side by side from the course's own copy, which is made first so that a kill leaves a trace."""
    folder = course.folder / RECEIVED / f"dose-{key_of(' '.join(sorted(file.name for file in files)))}"
    is_new = not folder.exists()
    office.copy_into(folder, files)
    try:
        return (yield from jobs.change.steps(course, dose=folder, goals=None if course.plan.dose else office.goals))
    except InputError:
        if is_new:
            shutil.rmtree(folder)
        raise


def file_plan(office: Office, patient: Patient, entry: Entry) -> Steps[None]:
    """A treatment machine may send the plan again with each scan. One that comes after its dose is read with it."""
    for course in patient.courses:
        if course.plan.plan_uid and course.plan.plan_uid == entry.header.sop_instance:
            received = headers_in(course.folder / RECEIVED)
            doses = [each.path for each in received if each.modality == DOSE and each.path.parent.name != RECEIVED]
            own = {path.parent for path in doses if describe_dose(path).plan_uid == course.plan.plan_uid}
            if len(own) == 1 and not any(each.sop_instance == course.plan.plan_uid for each in received):
                with office.refusal_remembered(entry, course.folder):
                    course = yield from _with_dose(office, course, [*own.pop().iterdir(), *entry.files])
            return office.keep_in(course, entry)
    raise Held("no-dose", "It waits for its RTDOSE to join a course.")


def file_registration(office: Office, patient: Patient, entry: Entry) -> Steps[None]:
    """It is kept in the course for a person to apply: a scan may have several, and only one was treated on."""
    yield from ()
    office.keep_in(patient.course_of(entry), entry)
