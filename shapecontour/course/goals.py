"""A course's own table of goals."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from shapecontour.course.record import GOALS, Course, Plan
from shapecontour.dose.goals import GivenGoals, Goal, matched_goals, read_goals
from shapecontour.errors import InputError, Option
from shapecontour.io.output import atomic_write
from shapecontour.io.spreadsheet import csv_bytes


def goals_of(course: Course, given: GivenGoals = None) -> list[Goal]:
    return read_goals(course.path(GOALS) if given is None and course.path(GOALS).exists() else given)


def check_goals(goals: Sequence[Goal], plan: Plan, names: Sequence[str]) -> None:
    if not plan.dose:
        raise InputError("Goals need the plan's dose.", "", Option("dose", "check them", "DOSE"))
    for goal in goals:
        goal.metric.require_prescription(plan.prescription_gy)
    if not any(goal.structure in names for goal in matched_goals(goals, names)[0]):
        raise InputError("No goal names a structure of the plan.", f"Its structures are {', '.join(names)}.")


def write_goals(path: Path, goals: GivenGoals) -> None:
    """A file is copied as it is, with its comments."""
    with atomic_write(path, overwrite=True) as draft:
        if isinstance(goals, str | Path):
            shutil.copyfile(goals, draft)
        else:
            draft.write_bytes(csv_bytes([goal.summary() for goal in goals or ()]))
