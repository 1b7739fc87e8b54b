"""Filing a series as a day of its course, and sending its contours."""

from __future__ import annotations

import logging
from dataclasses import replace

from shapecontour.core.progress import Steps
from shapecontour.course import jobs
from shapecontour.course.node import wholeness
from shapecontour.course.node.disk import key_of
from shapecontour.course.node.holds import REFUSED, Held
from shapecontour.course.node.inbox import Arrival, Entry
from shapecontour.course.node.office import Office
from shapecontour.course.node.patients import NAME_THE_COURSE, Patient
from shapecontour.course.node.plans import planning_sets
from shapecontour.course.record import UNREVIEWED, Course, Day, Plan, Scanned
from shapecontour.geometry.image import Image
from shapecontour.io.dicom.headers import Header, headers_in
from shapecontour.io.dicom.series import series_of_files
from shapecontour.io.dicom.stack import Stack, arrange
from shapecontour.io.images import read_series

log = logging.getLogger(__package__)


def file_scan(office: Office, patient: Patient, entry: Entry) -> Steps[None]:
    for course in patient.courses:
        if (known := _scan_of_series(course, entry)) and _passed_over(office, course, known, entry):
            return
    _require_no_new_plan(patient, entry)
    owners = [course for course in patient.courses if _scan_of_series(course, entry)]
    course = patient.course_of(entry, owners or None)
    earlier = _scan_of_series(course, entry)
    headers = [*_headers(course, earlier), *headers_in(entry.folder)]
    series = series_of_files([header.path for header in headers], "the series")
    stack = arrange(series)
    _require_treatment_day(patient, entry, course, earlier, stack)
    if patient.overrules(entry, wholeness.INCOMPLETE):
        image = _flagged(read_series(series))
    else:
        is_confirmed, is_doubtful = _weigh_transfer(office, course, earlier, entry, stack, headers)
        image = _flagged(read_series(series)) if is_doubtful else read_series(series)
        if not is_confirmed:
            with office.refusal_remembered(entry, course.folder, course.revision):
                yield from wholeness.require_organs_within(course, image, stack)
    decision = patient.decision_on(entry)
    number = course.number_of(earlier) if isinstance(earlier, Day) else None
    with office.refusal_remembered(entry, decision, course.folder, course.revision):
        course = yield from jobs.add.steps(
            course,
            image,
            replacing=number or decision.replacing,
            same_date=bool(earlier) or patient.overrules(entry, REFUSED),
            allow_different_patient=entry.key in patient.chosen,
        )
    [day] = [day for day in course.days if day.folder in course.latest]
    if earlier and earlier.fingerprint != day.fingerprint:
        office.spool.unsent(_sending_key(course, earlier)).unlink(missing_ok=True)
    log.info("Contoured %s as day %d of its course, with %d flag(s).", entry.key, course.number_of(day), len(day.flags))
    _finish(office, course, day, entry)


def _scan_of_series(course: Course, entry: Entry) -> Scanned | None:
    uid = entry.header.series_uid
    return next((scan for scan in (*course.days, course.plan) if uid and scan.series_uid == uid), None)


def _headers(course: Course, scan: Scanned | None) -> list[Header]:
    return headers_in(course.path(scan.scan)) if scan else []


def _passed_over(office: Office, course: Course, known: Scanned, entry: Entry) -> bool:
    """Pass over a series that brings no slice which the course lacks. Slices that contradict its own are refused."""
    kept = [header.path for header in _headers(course, known)]
    if not kept:
        return False
    before, after = (arrange(series_of_files(files, "the series")) for files in (kept, [*kept, *entry.files]))
    if len(after.frames) > len(before.frames):
        return False
    log.info("The scan %s is in its course.", entry.key)
    _finish(office, course, known, entry)
    return True


def _finish(office: Office, course: Course, scan: Scanned, entry: Entry) -> None:
    """A kill may have come between contouring a day and queueing its contours, so a known day is offered again."""
    if isinstance(scan, Day) and scan.contours.endswith(".dcm"):
        office.send(_sending_key(course, scan), course.path(scan.contours))
    elif isinstance(scan, Day):
        log.warning("No RTSTRUCT can refer to the slices of %s, so its contours are only in its course.", entry.key)
    office.done_with(course, [entry], scan.scan)


def _sending_key(course: Course, day: Scanned) -> str:
    return key_of(f"{course.plan.fingerprint} {day.series_uid} {day.fingerprint}")


def _require_no_new_plan(patient: Patient, entry: Entry) -> None:
    planning = [] if entry.key in patient.chosen else [scan for _, scan in planning_sets(patient)]
    if entry in planning:
        raise Held("planning-scan", "It came with structures, and waits for them to start a course.")
    if planning and patient.courses:
        raise Held("several-courses", f"Another planning scan of this patient is held. {NAME_THE_COURSE}")


def _require_treatment_day(
    patient: Patient, entry: Entry, course: Course, earlier: Scanned | None, stack: Stack
) -> None:
    plan, scan = course.plan, stack.source
    if isinstance(earlier, Plan):
        raise Held("late-slices", "It adds slices to the planning scan of a course that has been started.")
    if isinstance(earlier, Day) and course.status(earlier) != UNREVIEWED:
        number = course.number_of(earlier)
        patient.hold(entry, "late-slices", f"It adds slices to the reviewed day {number}. Release it to replace that.")
    is_of_simulation = scan.iso_date == plan.date and scan.frame_of_reference == plan.frame_of_reference
    if scan.iso_date and (scan.iso_date < plan.date or is_of_simulation):
        patient.hold(entry, "before-treatment", "It is no later than the planning scan. If it is a day, release it.")


def _weigh_transfer(
    office: Office, course: Course, earlier: Scanned | None, entry: Entry, stack: Stack, headers: list[Header]
) -> tuple[bool, bool]:
    """Hold or wait if more may come. Returns whether the length is confirmed, and whether there is a sign of a loss."""
    others = [day for day in course.days if day is not earlier]
    counts, count = wholeness.slice_counts(course, others, stack.frames[0].file), len(stack.frames)
    if wholeness.require_no_hole(entry, stack, headers, count == max(counts, default=0)):
        return True, False
    if earlier and entry.arrival is Arrival.AT_ONCE and len(entry.names) < count:
        entry = replace(entry, arrival=Arrival.IN_PIECES)
    wholeness.require_finished(entry, office.quiet_seconds)
    if is_shorter := count < min(counts, default=0):
        wholeness.require_quiet(entry, office.quiet_seconds)
    return False, is_shorter or (entry.arrival is Arrival.IN_PIECES and entry.changed_at <= office.inbox.troubled_at)


def _flagged(image: Image) -> Image:
    return replace(image, source=replace(image.source, notes=(*image.source.notes, wholeness.MAY_BE_CUT)))
