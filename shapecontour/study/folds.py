"""Dividing a cohort into training and held-out scans."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from scipy.cluster.hierarchy import DisjointSet

from shapecontour.study.courses import courses_of
from shapecontour.study.tasks import REFUSED, Failure
from shapecontour.study.trials import Entry, Fold, Folds

Unit = TypeVar("Unit")
DEFAULT_FOLDS = 10


def same_patients(entries: Sequence[Entry], trust_ids: bool = True) -> list[list[Entry]]:
    """Groups of rows that share a name (in any case or spacing), a DICOM patient ID or a scan."""
    groups = DisjointSet(range(len(entries)))
    first: dict[tuple[str, str], int] = {}
    for index, entry in enumerate(entries):
        name = "".join(unicodedata.normalize("NFKC", entry.row.patient).casefold().split())
        marks = [("name", name), *(("scan", scan) for scan in entry.scans)]
        marks += [("id", patient_id) for patient_id in entry.patient_ids if trust_ids]
        for mark in marks:
            groups.merge(index, first.setdefault(mark, index))
    return [[entries[index] for index in members] for members in sorted(map(sorted, groups.subsets()))]


def across_patients(patients: Sequence[Sequence[Entry]], count: Folds) -> list[Fold]:
    """Each patient is held out once, with all his rows. Without a `count`, one at a time."""
    return [
        Fold(
            number,
            tuple(entry for patient in others for entry in patient if not entry.failure),
            tuple(entry for patient in held_out for entry in patient),
        )
        for number, (others, held_out) in enumerate(_dealt(patients, count), 1)
    ]


def within_courses(entries: Sequence[Entry], count: Folds, first_days: int | None) -> list[Fold]:
    """A patient's first row always trains. His other days are tested in order, after `first_days`, or in folds."""
    by_row, folds = {entry.row: entry for entry in entries}, list[Fold]()
    for rows in courses_of(list(by_row)).values():
        planning, *later = _without_repeats([by_row[row] for row in rows])
        if all(entry.date or entry.failure for entry in later):
            later.sort(key=lambda entry: entry.date)
        grows = count == "auto" and not first_days
        if first_days or grows:
            splits = [(later[: (first_days or 1) - 1], later[(first_days or 1) - 1 :])]
        else:
            splits = _dealt(later, count)
        for others, held_out in splits:
            if held_out:
                training = (planning, *(entry for entry in others if not entry.failure))
                folds.append(Fold(len(folds) + 1, training, tuple(held_out), grows))
    return folds


def _dealt(units: Sequence[Unit], count: Folds) -> list[tuple[list[Unit], list[Unit]]]:
    """Dealt out like cards, so that a table sorted by date or scanner gives like folds."""
    count = min(DEFAULT_FOLDS if count == "auto" else count or len(units), len(units))
    return [
        ([unit for n, unit in enumerate(units) if n % count != fold], list(units[fold::count])) for fold in range(count)
    ]


def _without_repeats(course: Sequence[Entry]) -> list[Entry]:
    first: dict[str, Entry] = {}
    checked = []
    for entry in course:
        if originals := [other for scan in entry.scans if (other := first.setdefault(scan, entry)) is not entry]:
            reason = f"This is the same scan as line {originals[0].row.line}, so it cannot be held out. Remove one."
            entry = replace(entry, failure=Failure(REFUSED, reason))
        checked.append(entry)
    return checked
