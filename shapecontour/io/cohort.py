"""Cohort tables: one patient's files on each row."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shapecontour.errors import InputError
from shapecontour.io.text import read_text

FILE_COLUMNS = ("mri", "mri_structures", "planning_mri", "ct", "ct_structures", "mri_landmarks", "ct_landmarks")
COLUMNS = ("patient", *FILE_COLUMNS)
NumberedRows = list[tuple[int, list[str]]]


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
    text = read_text(path := Path(path), "a cohort table as CSV")
    header, rows = max((_split(text, delimiter, path) for delimiter in ",;\t|"), key=lambda found: _known(found[0]))
    missing = [column for column in required if column not in header]
    if missing or not _known(header):
        raise InputError(
            f"{path} has no column named {', '.join(missing or COLUMNS)}.",
            f"Add a header row that names {', '.join(dict.fromkeys(['patient', *required]))}.",
        )
    for column in COLUMNS:
        if header.count(column) > 1:
            raise InputError(f"{path} has two columns named {column}.", "Remove or rename one.")
    cohort = [_row(path, line, header, cells, required) for line, cells in rows if _names(cells) != header]
    if not cohort:
        raise InputError(f"{path} has no rows below its header.", "Add one for each patient.")
    return cohort


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s_-]+", "_", cell.casefold()) for cell in cells]


def _known(header: list[str]) -> int:
    return len(set(header) & set(COLUMNS))


def _split(text: str, delimiter: str, path: Path) -> tuple[list[str], NumberedRows]:
    """The row that names most columns, and the filled rows below it."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num} is not CSV: {error}.", "Save the table as CSV.") from error
    rows = [(line, cells) for line, cells in rows if any(cells) and not cells[0].startswith("# ")] or [(0, [])]
    top = max(range(len(rows)), key=lambda index: _known(_names(rows[index][1])))
    return _names(rows[top][1]), rows[top + 1 :]


def _row(path: Path, line: int, header: list[str], cells: list[str], required: Sequence[str]) -> CohortRow:
    if any(cells[len(header) :]):
        raise InputError(f"{path}, line {line} has more cells than the header.", "Quote any that holds the separator.")
    values = {column: cell for column, cell in zip(header, cells, strict=False) if column in COLUMNS and cell}
    if any("\n" in cell for cell in values.values()):
        raise InputError(f"{path}, line {line} has a cell that runs over several lines.", "Close its quotation mark.")
    for column in (*required, *{"patient"}.intersection(header)):
        if column not in values:
            raise InputError(f"{path}, line {line} has no {column}.", "Fill it in, or remove the row.")
    patient = values.pop("patient", f"line {line}")
    # Windows' "Copy as path" adds quotation marks.
    files = {column: Path(cell.strip('"').replace("\\", "/")) for column, cell in values.items()}
    return CohortRow(patient, line, **{column: path.parent / file for column, file in files.items()})
