"""A cohort table's rows as treatment courses, and daily-CT models trained on them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from shapecontour import distmatch
from shapecontour.core.checks import require_choice
from shapecontour.core.progress import Steps, portion
from shapecontour.errors import InputError
from shapecontour.io.cases import Reading
from shapecontour.io.cohort import CohortRow


def require_choices(chosen: Sequence[str], choices: Sequence[str], what: str) -> None:
    for each in chosen or ["Nothing"]:
        require_choice(each, choices, what)


def courses_of(rows: Sequence[CohortRow]) -> dict[str, list[CohortRow]]:
    """Each patient's rows in the table's order. The first is the planning day."""
    courses = defaultdict(list)
    for row in rows:
        courses[row.patient].append(row)
    return dict(courses)


def day_files(row: CohortRow) -> tuple[Path, Path]:
    if not (row.ct and row.ct_structures):
        raise InputError(f"Line {row.line} has no {'ct_structures' if row.ct else 'ct'}.", "Fill it in.")
    return row.ct, row.ct_structures


def train_on(
    rows: Sequence[CohortRow], reading: Reading, population: bool = False
) -> Steps[tuple[distmatch.Model, list[str]]]:
    """A model of the rows that can be used, and for each row why it was left out, or "".

    A patient's own model cannot do without its first row, since shifts are measured from that day.
    """
    model, refusals = None, [""] * len(rows)
    for index, row in enumerate(rows):
        try:
            steps = distmatch.train.steps([day_files(row)], model, population=population, **reading.keywords())
            model = yield from portion(steps, index / len(rows), (index + 1) / len(rows))
        except InputError as error:
            if model is None and not population:
                raise error.with_cause(
                    f"The planning day of {row.patient} cannot train a model. {error.cause}"
                ) from error
            refusals[index] = str(error)
    if model is None:
        raise InputError(f"No other patient's scan can train a model. {''.join(refusals[:1])}".strip())
    return model, refusals
