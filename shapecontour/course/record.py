"""What course.json says. Its fields are a promise to users: a stored course opens in every later release.

A day's `placement` is the 4 x 4 matrix from its LPS points to those of the planned dose. The plan's dose.nrrd is in Gy
for the whole course, and a day's mapped-dose.nrrd lies on the planning scan and is scaled to the whole course.
"""

from __future__ import annotations

import datetime
import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from shapecontour.core.flags import Flag, as_flags, flag_report
from shapecontour.errors import InputError
from shapecontour.geometry.source import Source
from shapecontour.io.output import atomic_write, file_digest

RECORD, GOALS = "course.json", "goals.csv"
FORMAT, VERSION = "shapecontour course", 1
TARGET, BONE = "target", "bone"
MATCHES = (TARGET, BONE)
ACCEPTED, UNREVIEWED, EDITED = "accepted", "unreviewed", "edited, not accepted"


@dataclass(frozen=True, kw_only=True)
class Scanned:
    """Every path in the record is relative to the course's folder, with forward slashes."""

    scan: str
    """A copy in the course, or a batch's input that lies outside it."""
    contours: str
    date: str = ""
    """Like 2026-03-02; empty if it is not known."""
    fingerprint: str
    """Tells one scan from another. A batch leaves it empty until the day is accepted."""
    origin: str = ""
    """What a batch made this from, by which it knows whether to make it again. Empty if it is the course's own."""
    series_uid: str = ""
    frame_of_reference: str = ""


@dataclass(frozen=True, kw_only=True)
class Plan(Scanned):
    target: str
    fitted: list[str]
    labels: dict[str, int] | None = None
    dose: str = ""
    """In Gy for the whole course."""
    plan_uid: str = ""
    fractions: int | None = None
    prescription_gy: float | None = None
    match: str = TARGET
    skin_mm: list[float | None] = field(default_factory=list)
    """From the target to the skin, in directions that go evenly around the patient."""
    flags: tuple[Flag, ...] = ()
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Day(Scanned):
    """One fraction."""

    folder: str
    contours_digest: str
    """Of the contours' file as the figures were taken from it."""
    accepted: bool = False
    figures: dict[str, dict[str, Any]]
    """For each structure, `volume_cc`; for a fitted one, `shift_mm`; and with a dose, `uncertainty_mm`."""
    flags: tuple[Flag, ...] = ()
    notes: list[str] = field(default_factory=list)
    picture: str = ""
    registration: list[list[float]] | None = None
    """The treatment machine's 4 x 4 matrix from the day's points to planning."""
    own_dose: str = ""
    """The dose that was recalculated on the day, scaled to the whole course."""
    placement: list[list[float]] | None = None
    """The 4 x 4 matrix from the day's points to those of the planned dose."""
    mapped_dose: str = ""
    """The day's dose on the planning scan's tissue, scaled to the whole course."""
    histograms: str = ""

    @property
    def derived_files(self) -> list[str]:
        return [self.picture, self.mapped_dose, self.histograms]


@dataclass(frozen=True, kw_only=True, repr=False)
class Course:
    """A course as it stood when it was read. Days count from 1 in the order of their dates."""

    folder: Path
    revision: int = 0
    """Goes up by one with each change."""
    patient_id: str = ""
    patient_name: str = ""
    model: str
    plan: Plan
    days: tuple[Day, ...] = ()
    latest: tuple[str, ...] = ()
    """The folders of the days that the job which returned this was about. It is not stored."""

    def __repr__(self) -> str:
        return f"<Course in {self.folder}: {len(self.days)} day(s), {sum(day.accepted for day in self.days)} accepted>"

    @property
    def source(self) -> Source:
        frame = self.plan.frame_of_reference
        return Source(f"the plan of {self.folder}", patient_id=self.patient_id, frame_of_reference=frame)

    def path(self, stored: str) -> Path:
        """Where a path of the record leads now, as in `course.path(course.day(3).contours)`."""
        return Path(os.path.normpath(self.folder / stored))

    def paths(self) -> Iterator[str]:
        yield from (self.model, self.plan.scan, self.plan.contours, self.plan.dose, GOALS)
        for day in self.days:
            yield from (day.scan, day.contours, day.own_dose, *day.derived_files)

    def day(self, number: int) -> Day:
        if not 1 <= number <= len(self.days):
            remedy = f"Choose one from 1 to {len(self.days)}." if self.days else "Add one first."
            raise InputError(f"{self.folder} has no day {number}.", remedy)
        return self.days[number - 1]

    def number_of(self, day: Day) -> int:
        return [each.folder for each in self.days].index(day.folder) + 1

    def status(self, day: Day) -> str:
        if file_digest(self.path(day.contours)) not in ("", day.contours_digest):
            return EDITED
        return ACCEPTED if day.accepted else UNREVIEWED

    def with_day(self, day: Day, instead_of: Day | None = None) -> Course:
        """A day without a date goes last, or where the one that it replaces was."""
        others = [each for each in self.days if each is not instead_of]
        if instead_of and day.date in ("", instead_of.date):
            place = self.number_of(instead_of) - 1
        else:
            place = next((at for at, each in enumerate(others) if day.date and each.date > day.date), len(others))
        return replace(self, days=(*others[:place], day, *others[place:]))

    def day_summary(self, day: Day) -> dict[str, Any]:
        return {
            "day": self.number_of(day),
            "date": day.date or None,
            "status": self.status(day),
            "contours": str(self.path(day.contours)),
            "structures": day.figures,
            "notes": day.notes,
            **flag_report(day.flags),
        }

    def summary(self) -> dict[str, Any]:
        """What `course show --json` prints."""
        return {
            "course": str(self.folder),
            "patient_id": self.patient_id,
            "model": str(self.path(self.model)),
            "target": self.plan.target,
            "fractions": self.plan.fractions,
            "match": self.plan.match,
            "days": [self.day_summary(day) for day in self.days],
            "notes": self.plan.notes,
            **flag_report(self.plan.flags),
        }


def real_date(iso_date: str) -> str:
    """Empty for what is no date, such as the zeros that some anonymisers leave."""
    try:
        return datetime.date.fromisoformat(iso_date).isoformat()
    except ValueError:
        return ""


def read_record(folder: Path) -> Course:
    path = require_course(folder)
    try:
        stored = json.loads(path.read_bytes())
        if stored.pop("format") != FORMAT:
            raise ValueError
        if stored.pop("version") > VERSION:
            raise InputError(f"{folder} was saved by a newer release.", "Update ShapeContour.")
        plan, days = stored.pop("plan"), stored.pop("days")
        for part in (plan, *days):
            part["flags"] = as_flags(part["flags"])
        return Course(folder=folder, plan=Plan(**plan), days=tuple(Day(**day) for day in days), **stored)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"{path} is damaged.", "Restore the course from a copy.") from error


def require_course(folder: Path) -> Path:
    if not (folder / RECORD).is_file():
        raise InputError(f"{folder} is not a course: it has no {RECORD}.", "Choose a course's folder, or make one.")
    return folder / RECORD


def write_record(course: Course) -> None:
    stored = {"format": FORMAT, "version": VERSION, **asdict(course)}
    del stored["folder"], stored["latest"]
    for part in (stored["plan"], *stored["days"]):
        part["flags"] = [flag.stored for flag in part["flags"]]
    with atomic_write(course.folder / RECORD, overwrite=True) as draft:
        draft.write_text(json.dumps(stored, indent=1), encoding="ascii")
