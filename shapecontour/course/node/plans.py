"""Filing a structure set: with its scan, it starts a course."""

from __future__ import annotations

import logging
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from shapecontour.core.progress import Steps
from shapecontour.course import jobs
from shapecontour.course.node import wholeness
from shapecontour.course.node.holds import Held
from shapecontour.course.node.inbox import PLAN, SCAN, STRUCTURES, Entry
from shapecontour.course.node.office import Office, was_received
from shapecontour.course.node.patients import Patient
from shapecontour.course.record import RECORD, Course, Day, Scanned, read_record
from shapecontour.errors import InputError
from shapecontour.io.dicom.attributes import parsing, read_dataset, text
from shapecontour.io.dicom.headers import headers_in, read_header
from shapecontour.io.dicom.rtstruct_reader import read_structure_set
from shapecontour.io.dicom.series import series_of_files
from shapecontour.io.dicom.stack import arrange

NOT_ANATOMY = ("EXTERNAL", "SUPPORT", "MARKER", "ISOCENTER", "FIXATION", "REGISTRATION")

log = logging.getLogger(__package__)


class References(NamedTuple):
    """What a structure set says of its scan."""

    series: frozenset[str]
    slices: frozenset[str]
    frames: frozenset[str]
    has_anatomy: bool
    """A scanner's or a treatment machine's own set has only markers, the couch or the skin."""

    def names(self, series_uid: str, frame_of_reference: str) -> bool:
        return series_uid in self.series if self.series else frame_of_reference in self.frames


@lru_cache(maxsize=1024)
def _references(file: Path) -> References:
    """An entry's file never changes, for it is named after its content."""
    found = read_structure_set(file)
    has_anatomy = any(roi.loops and roi.kind.upper() not in NOT_ANATOMY for roi in found.rois)
    return References(found.series_uids, found.slice_uids, frozenset(found.frames_of_reference), has_anatomy)


def planning_sets(patient: Patient) -> list[tuple[Entry, Entry]]:
    """Each structure set in the inbox that could start a course, with each scan there that it may be drawn on."""
    pairs = []
    for structures in patient.of_kind(STRUCTURES):
        try:
            references = _references(structures.files[0])
        except InputError:
            continue
        for scan in patient.of_kind(SCAN) if references.has_anatomy else ():
            is_filed = any(each.series_uid == scan.header.series_uid for _, each in _filed_scans(patient))
            if references.names(scan.header.series_uid, scan.header.frame_of_reference) and not is_filed:
                pairs.append((structures, scan))
    return pairs


def _filed_scans(patient: Patient) -> list[tuple[Course, Scanned]]:
    return [(course, scan) for course in patient.courses for scan in (course.plan, *course.days)]


def file_structures(office: Office, patient: Patient, entry: Entry) -> Steps[None]:
    folder = office.spool.courses / f"course-{entry.key}"
    if (folder / RECORD).exists():
        return office.keep_in(read_record(folder), entry)
    for course in patient.courses:
        if was_received(course, entry):
            return office.done_with(course, [entry])
    references, pairs = _references(entry.files[0]), planning_sets(patient)
    scans = [scan for structures, scan in pairs if structures == entry]
    filed = [pair for pair in _filed_scans(patient) if references.names(pair[1].series_uid, pair[1].frame_of_reference)]
    if filed and not scans:
        course, scan = filed[0]
        own = read_header(course.path(scan.contours))
        if not references.has_anatomy or (own and own.sop_instance == entry.header.sop_instance):
            return office.keep_in(course, entry)
        if not patient.overrules(entry, "needs-review") or len(filed) > 1:
            raise _for_a_person(course, scan)
        images = course.path(scan.scan)
    else:
        if not references.has_anatomy:
            raise Held("no-scan", "It holds no organs, and its scan is in no course.")
        images = _only_scan(patient, entry, scans, pairs).folder
        if not patient.overrules(entry, wholeness.INCOMPLETE):
            _require_whole(office, scans[0], references)
    if not entry.header.patient_id:
        raise Held("unknown-patient", "It has no patient ID, so no later scan could find its course.")
    with office.refusal_remembered(entry, tuple(scans), patient.decision_on(entry)):
        course = yield from jobs.new.steps(folder, images, entry.files[0], match=office.match)
    log.info("Started %s from %s.", folder.name, entry.key)
    office.done_with(course, [], course.plan.scan)
    return office.keep_in(course, entry)


def _for_a_person(course: Course, scan: Scanned) -> Held:
    replan = "If it is a replan, release it to start another course."
    if isinstance(scan, Day):
        then = "Then take that day out of the old one."
        where = f"day {course.number_of(scan)} of {course.folder.name}"
        return Held(
            "needs-review", f"It is drawn on {where}. If it is reviewed, accept the day with it. {replan} {then}"
        )
    return Held("needs-review", f"It is another structure set for the plan of {course.folder.name}. {replan}")


def _only_scan(patient: Patient, entry: Entry, scans: list[Entry], pairs: list[tuple[Entry, Entry]]) -> Entry:
    if not scans:
        raise Held("no-scan", "The CT that it is drawn on has not come. Send that.")
    if len(scans) > 1:
        raise Held("several-plans", f"It does not say which of {len(scans)} series it is drawn on. Discard the others.")
    rivals = [structures for structures, scan in pairs if scan == scans[0]]
    planned = {uid for plan in patient.of_kind(PLAN) for uid in _structure_sets_of(plan.files[0])}
    rivals = (
        [each for each in rivals if patient.overrules(each, "several-plans")]
        or [each for each in rivals if each.header.sop_instance in planned]
        or rivals
    )
    if rivals != [entry]:
        raise Held("several-plans", "Its scan has several structure sets. Release the one that was planned on.")
    return scans[0]


def _structure_sets_of(plan: Path) -> list[str]:
    with parsing(plan):
        listed = read_dataset(plan).get("ReferencedStructureSetSequence") or []
        return [text(item, "ReferencedSOPInstanceUID") for item in listed]


def _require_whole(office: Office, scan: Entry, references: References) -> None:
    headers = headers_in(scan.folder)
    stack = arrange(series_of_files(scan.files, "the planning scan"))
    there = {frame.file.sop_instance for frame in stack.frames}
    # An anonymiser may have given the slices new UIDs, and left the old ones in the structure set.
    missing = references.slices - {header.sop_instance for header in headers} if references.slices & there else ()
    if missing:
        raise wholeness.incomplete(f"{len(missing)} of the slices that it refers to have not come.")
    if not wholeness.require_no_hole(scan, stack, headers, there <= references.slices):
        wholeness.require_finished(scan, office.quiet_seconds)
