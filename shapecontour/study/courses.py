"""A cohort table's rows as treatment courses, and daily-CT models trained on them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from shapecontour import distmatch
from shapecontour.core.progress import Steps, portion
from shapecontour.errors import InputError
from shapecontour.io.cohort import CohortRow
from shapecontour.io.structures import Labels


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How a study reads its files: the options --labels, --roi and --allow-different-patient."""

    labels: Labels = None
    rois: Sequence[tuple[str, str]] = ()
    allow_different_patient: bool = False


def require_choices(chosen: Sequence[str | None], choices: Sequence[str | None], what: str) -> None:
    if not chosen or not set(chosen) <= set(choices):
        listed = ", ".join(str(each) for each in chosen if each not in choices) or "Nothing"
        raise InputError(f"{listed} is not a {what}. Choose from {', '.join(filter(None, choices))}.")


def courses_of(rows: Sequence[CohortRow]) -> dict[str, list[CohortRow]]:
    """Each patient's rows in the table's order. The first is the planning day."""
    courses = defaultdict(list)
    for row in rows:
        courses[row.patient].append(row)
    return dict(courses)


def day_files(row: CohortRow, reading: Reading) -> distmatch.CaseFiles:
    if not (row.ct and row.ct_structures):
        raise InputError(f"Line {row.line} has no {'ct_structures' if row.ct else 'ct'}. Fill it in.")
    return distmatch.CaseFiles(
        [(row.ct, row.ct_structures)], reading.rois, reading.labels, (), reading.allow_different_patient
    )


def train_on(
    rows: Sequence[CohortRow], reading: Reading, population: bool = False
) -> Steps[tuple[distmatch.Model, list[str]]]:
    """A model of the rows that can be used, and for each row why it was left out, or "".

    A patient's own model cannot do without its first row, since shifts are measured from that day.
    """
    model, refusals = None, [""] * len(rows)
    for index, row in enumerate(rows):
        try:
            steps = distmatch.train(
                day_files(row, reading),
                model,
                population=population,
                allow_different_patient=reading.allow_different_patient,
            )
            model = yield from portion(steps, index / len(rows), (index + 1) / len(rows))
        except InputError as error:
            if model is None and not population:
                raise InputError(f"The planning day of {row.patient} cannot train a model. {error}") from error
            refusals[index] = str(error)
    if model is None:
        raise InputError(f"No other patient's scan can train a model. {''.join(refusals[:1])}".strip())
    return model, refusals
