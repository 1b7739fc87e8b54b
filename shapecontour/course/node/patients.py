"""One patient's courses and entries, and the choice of the course that an entry belongs to."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shapecontour.course.node.holds import Decision, Held
from shapecontour.course.node.inbox import Entry
from shapecontour.course.record import RECORD, Course, read_record
from shapecontour.errors import InputError

NAME_THE_COURSE = "Release it with the course that it belongs to."

log = logging.getLogger(__package__)


class Register:
    """The courses in a folder. A record is read again only when it has changed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[Path, tuple[object, Course | None]] = {}

    def courses(self) -> list[Course]:
        known, self._read = self._read, {}
        for record in sorted(self._folder.glob(f"*/{RECORD}")):
            status = record.stat()
            version = (status.st_mtime_ns, status.st_size, status.st_ino)
            is_same = record in known and known[record][0] == version
            self._read[record] = known[record] if is_same else (version, _readable(record.parent))
        return [course for _, course in self._read.values() if course]


def _readable(folder: Path) -> Course | None:
    try:
        return read_record(folder)
    except (InputError, OSError):
        log.warning("A course's record cannot be read, so that course takes no scans.")
        return None


@dataclass(frozen=True)
class Patient:
    """All that decides what becomes of his entries."""

    entries: Sequence[Entry]
    decisions: Mapping[str, Decision]
    courses: Sequence[Course] = field(compare=False)
    chosen: Mapping[str, Course] = field(compare=False)
    """For each entry that a person has given a course."""
    revisions: Sequence[tuple[Path, int]]

    def of_kind(self, kind: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == kind]

    def decision_on(self, entry: Entry) -> Decision:
        return self.decisions.get(entry.key, Decision())

    def overrules(self, entry: Entry, code: str) -> bool:
        return code in self.decision_on(entry).overruled

    def hold(self, entry: Entry, code: str, reason: str) -> None:
        """Unless a person has released the entry from this."""
        if not self.overrules(entry, code):
            raise Held(code, reason)

    def course_of(self, entry: Entry, fitting: Sequence[Course] | None = None) -> Course:
        """The one that a person chose, or the only one among those `fitting`, which are all of his by default."""
        if entry.key in self.chosen:
            return self.chosen[entry.key]
        fitting = self.courses if fitting is None else fitting
        if not entry.header.patient_id:
            raise Held("unknown-patient", f"It has no patient ID. {NAME_THE_COURSE}")
        if not self.courses:
            raise Held("unknown-patient", "No course has this patient ID. Send his planning CT with its structures.")
        if not fitting:
            raise Held("no-course-fits", "It was not made on the planning scan of any course of this patient.")
        if len(fitting) > 1:
            names = " and ".join(course.folder.name for course in fitting)
            raise Held("several-courses", f"It could belong to {names}. {NAME_THE_COURSE}")
        theirs, ours = entry.header.patient_name, fitting[0].patient_name
        if len({_family_name(theirs), _family_name(ours)} - {""}) > 1:
            self.hold(entry, "name-differs", f"It names {theirs}, but the course with this ID names {ours}.")
        return fitting[0]


def _family_name(name: str) -> str:
    """Systems differ in case, in punctuation and in whether they keep accented letters."""
    return re.sub(r"[^a-z0-9]", "", re.split(r"[\^,=]", name.casefold())[0])


def patients_of(
    entries: Sequence[Entry], courses: Sequence[Course], decisions: Mapping[str, Decision]
) -> dict[str, Patient]:
    grouped: dict[str, list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: (entry.header.date, entry.key)):
        grouped[entry.header.patient_id].append(entry)
    named, patients = {course.folder.name: course for course in courses}, {}
    for patient_id, own in grouped.items():
        decided = {entry.key: decisions[entry.key] for entry in own if entry.key in decisions}
        chosen = {key: named[decision.course] for key, decision in decided.items() if decision.course in named}
        his = [course for course in courses if patient_id and course.patient_id == patient_id]
        revisions = [(course.folder, course.revision) for course in (*his, *chosen.values())]
        patients[patient_id] = Patient(own, decided, his, chosen, revisions)
    return patients
