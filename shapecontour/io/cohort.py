"""Cohort tables: one patient's files on each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shapecontour.errors import InputError
from shapecontour.io.table import read_table

FILE_COLUMNS = ("mri", "mri_structures", "planning_mri", "ct", "ct_structures", "mri_landmarks", "ct_landmarks")
COLUMNS = ("patient", *FILE_COLUMNS)


@dataclass(frozen=True)
class CohortRow:
    patient: str
    line: int
    mri: Path | None = None
    mri_structures: Path | None = None
    planning_mri: Path | None = None
    ct: Path | None = None
    ct_structures: Path | None = None
    mri_landmarks: Path | None = None
    ct_landmarks: Path | None = None

    @property
    def files(self) -> dict[str, Path]:
        """By column, for the columns that are filled."""
        return {column: path for column in FILE_COLUMNS if (path := getattr(self, column))}


def read_cohort(path: str | Path, required: Sequence[str] = ()) -> list[CohortRow]:
    """The table's rows, each with a value in every `required` column. Files are not opened."""
    rows = read_table(path := Path(path), "a cohort table", COLUMNS, required, ["patient"])
    cohort = [_row(path, line, values) for line, values in rows]
    if not cohort:
        raise InputError(f"{path} has no rows below its header.", "Add one for each patient.")
    return cohort


def _row(path: Path, line: int, values: dict[str, str]) -> CohortRow:
    patient = values.pop("patient", f"line {line}")
    # Windows' "Copy as path" adds quotation marks.
    files = {column: Path(cell.strip('"').replace("\\", "/")) for column, cell in values.items()}
    return CohortRow(patient, line, **{column: path.parent / file for column, file in files.items()})
