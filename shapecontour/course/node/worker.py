"""The thread that files what has come, one entry at a time, and renews the reports when nothing else waits."""

from __future__ import annotations

import json
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path

from shapecontour.core.progress import Progress, run_steps
from shapecontour.course import jobs
from shapecontour.course.node import days, doses, plans
from shapecontour.course.node.holds import (
    WHY,
    Backoff,
    Held,
    NotYet,
    fault_of,
    read_decisions,
    refusal,
    system_error_behind,
)
from shapecontour.course.node.inbox import DOSE, PLAN, REGISTRATION, SCAN, STRUCTURES, Arrival, Entry
from shapecontour.course.node.office import RECEIVED, Office
from shapecontour.course.node.patients import Patient, Register, patients_of
from shapecontour.course.record import RECORD, Course
from shapecontour.errors import InputError
from shapecontour.io.dicom.headers import headers_in

REPORT, ATTEMPTS = "report.html", ".attempts"
SETTLE_SECONDS = 1.0
"""After a patient's last file. A scan's structures may follow it in another association."""
POLL_SECONDS = 0.1
REGISTER_SECONDS = 2.0
MOST_ATTEMPTS = 8
FILERS = {
    STRUCTURES: plans.file_structures,
    DOSE: doses.file_dose,
    SCAN: days.file_scan,
    PLAN: doses.file_plan,
    REGISTRATION: doses.file_registration,
}
"""In this order, so that a course has its dose before its days."""

log = logging.getLogger(__package__)


class _Interrupted(BaseException):
    pass


class Worker:
    def __init__(self, office: Office, stopping: threading.Event) -> None:
        self._office, self._stopping = office, stopping
        self._register = Register(office.spool.courses)
        self._courses: list[Course] = []
        self._courses_due = 0.0
        self._looked_at: dict[str, tuple[Patient, float]] = {}
        """For each patient ID: how he stood when nothing could be filed, and when to look again all the same."""
        self._backoffs: dict[object, Backoff] = {}
        self._reasons: dict[str, tuple[str, str]] = {}

    def run(self) -> None:
        backoff = Backoff()
        while not self._stopping.is_set():
            try:
                if not (self._file_one() or self._renew_one_report()):
                    self._read_ahead()
                    self._stopping.wait(POLL_SECONDS)
                backoff = Backoff()
            except _Interrupted:
                continue
            except Exception as error:  # Such as a drive that has gone for a while.
                log.error("The courses cannot be read: %s.", fault_of(error))
                self._stopping.wait((backoff := backoff.after_failure()).seconds)

    def _read_ahead(self) -> None:
        """Headers are cached, so reading them while a series settles takes that time off the wait for its contours."""
        for entry in self._office.inbox.entries():
            if entry.arrival is not Arrival.OPEN and entry.quiet_seconds < SETTLE_SECONDS:
                with suppress(InputError):
                    headers_in(entry.folder)

    def _patients_due(self) -> list[tuple[str, Patient]]:
        """Those for whom something has changed, starting with the one who has waited longest."""
        entries, now = self._office.inbox.entries(), time.monotonic()
        if now >= self._courses_due:
            self._courses, self._courses_due = self._register.courses(), now + REGISTER_SECONDS
        patients = patients_of(entries, self._courses, read_decisions(self._office.spool))
        self._looked_at = {key: seen for key, seen in self._looked_at.items() if key in patients}
        quiet = {key: min(entry.quiet_seconds for entry in patient.entries) for key, patient in patients.items()}
        return [
            (key, patients[key])
            for key in sorted(patients, key=quiet.__getitem__, reverse=True)
            if quiet[key] >= SETTLE_SECONDS
            if key not in self._looked_at or self._looked_at[key][0] != patients[key] or now >= self._looked_at[key][1]
        ]

    def _file_one(self) -> bool:
        """Returns whether there was anything to look at."""
        if self._patients_due():
            self._courses_due = 0.0  # A person may have changed a course a moment ago.
        for key, patient in self._patients_due()[:1]:
            due = inf
            for entry in (entry for kind in FILERS for entry in patient.of_kind(kind)):
                if (again := self._attempt(patient, entry)) is None:
                    self._courses_due = 0.0
                    return True
                due = min(due, again)
            self._looked_at[key] = (patient, due)
            return True
        return False

    def _attempt(self, patient: Patient, entry: Entry) -> float | None:
        """None if the entry was filed; else when to try again, even if nothing changes."""
        backoff = self._backoffs.get(entry, Backoff())
        if time.monotonic() < backoff.due:
            return backoff.due
        try:
            with _counted(entry, patient.overrules(entry, "failed")):
                run_steps(FILERS[entry.kind](self._office, patient, entry), self._stop_if_asked)
        except NotYet as wait:
            self._note(entry, None)
            return time.monotonic() + wait.seconds
        except Held as held:
            self._note(entry, held.args)
        except Exception as error:  # One entry's fault must not stop the others.
            if isinstance(error, InputError) and not system_error_behind(error):
                self._note(entry, refusal(error).args)
                return inf
            if entry not in self._backoffs:
                log.error("Filing %s failed: %s. It will be tried again.", entry.key, fault_of(error))
            self._note(entry, ("failed", f"{str(error).rstrip('.')} ({fault_of(error)}). It will be tried again."))
            self._backoffs[entry] = backoff.after_failure()
            return self._backoffs[entry].due
        else:
            self._backoffs.pop(entry, None)
            self._reasons.pop(entry.key, None)
            return None
        return inf

    def _note(self, entry: Entry, why: tuple[str, str] | None) -> None:
        before = self._reasons.pop(entry.key, None)
        if why and (not before or before[0] != why[0]):
            log.warning("Holding the %s %s: %s.", entry.kind, entry.key, why[0])
        if why:
            self._reasons[entry.key] = why
        with suppress(OSError):  # On a full disk the entry is still listed, without its reason.
            if not why:
                (entry.folder / WHY).unlink(missing_ok=True)
            elif why != before or not (entry.folder / WHY).exists():
                self._office.spool.write(entry.folder / WHY, json.dumps(why).encode())

    def _stop_if_asked(self, _: Progress) -> None:
        if self._stopping.is_set():
            raise _Interrupted

    def _give_way(self, progress: Progress) -> None:
        self._stop_if_asked(progress)
        if self._patients_due():
            raise _Interrupted

    def _renew_one_report(self) -> bool:
        """Of a course that the node has worked on, whoever has changed it. Returns whether one was out of date."""
        for course in self._courses:
            version = (course.folder, course.revision)
            backoff = self._backoffs.get(version, Backoff())
            if time.monotonic() < backoff.due:
                continue
            try:
                if is_behind := _is_report_behind(course.folder):
                    jobs.report(course, course.folder / REPORT, overwrite=True, progress=self._give_way)
                    log.info("Renewed the report of a course with %d day(s).", len(course.days))
            except Exception as error:
                if version not in self._backoffs:
                    log.error("A report could not be renewed: %s. `course report` gives the cause.", fault_of(error))
                self._backoffs[version] = backoff.after_failure()
                return True
            self._backoffs[version] = Backoff(due=inf)
            if is_behind:
                return True
        return False


def _is_report_behind(course: Path) -> bool:
    report = course / REPORT
    is_current = report.exists() and report.stat().st_mtime_ns > (course / RECORD).stat().st_mtime_ns
    return (course / RECEIVED).is_dir() and not is_current


@contextmanager
def _counted(entry: Entry, is_released: bool) -> Iterator[None]:
    """Count the attempts that the process did not live through, so that one scan cannot stop the node for ever."""
    tally = entry.folder / ATTEMPTS
    if tally.exists() and tally.stat().st_size >= MOST_ATTEMPTS and not is_released:
        raise Held("failed", f"The node was stopped {MOST_ATTEMPTS} times while on it. Release it to try again.")
    with tally.open("ab") as file:
        file.write(b".")
    try:
        yield
    finally:
        tally.unlink(missing_ok=True)
