"""Tables as spreadsheets save them: any usual separator, with titles and blank rows around the header."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from shapecontour.errors import InputError
from shapecontour.io.text import read_text

NumberedRows = list[tuple[int, list[str]]]


def read_table(
    path: Path, wanted: str, columns: Sequence[str], required: Sequence[str], filled_if_present: Sequence[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number, and its filled cells among `columns`. Every row has a value in each `required` column."""
    text = read_text(path, f"{wanted} as CSV")
    splits = (_split(text, delimiter, columns, path) for delimiter in ",;\t|")
    header, rows = max(splits, key=lambda found: _known(found[0], columns))
    missing = [column for column in required if column not in header]
    if missing or not _known(header, columns):
        raise InputError(
            f"{path} has no column named {', '.join(missing or columns)}.",
            f"Add a header row that names {', '.join(dict.fromkeys([*filled_if_present, *required]))}.",
        )
    for column in columns:
        if header.count(column) > 1:
            raise InputError(f"{path} has two columns named {column}.", "Remove or rename one.")
    filled = [*required, *(column for column in filled_if_present if column in header)]
    for line, cells in rows:
        if _names(cells) != header:
            yield line, _values(f"{path}, line {line}", header, cells, columns, filled)


def _names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s_-]+", "_", cell.casefold()) for cell in cells]


def _known(header: list[str], columns: Sequence[str]) -> int:
    return len(set(header) & set(columns))


def _split(text: str, delimiter: str, columns: Sequence[str], path: Path) -> tuple[list[str], NumberedRows]:
    """The row that names most columns, and the filled rows below it."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num} is not CSV: {error}.", "Save the table as CSV.") from error
    rows = [(line, cells) for line, cells in rows if any(cells) and not cells[0].startswith("# ")] or [(0, [])]
    top = max(range(len(rows)), key=lambda index: _known(_names(rows[index][1]), columns))
    return _names(rows[top][1]), rows[top + 1 :]


def _values(
    where: str, header: list[str], cells: list[str], columns: Sequence[str], filled: Sequence[str]
) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise InputError(f"{where} has more cells than the header.", "Quote any that holds the separator.")
    values = {column: cell for column, cell in zip(header, cells, strict=False) if column in columns and cell}
    if any("\n" in cell for cell in values.values()):
        raise InputError(f"{where} has a cell that runs over several lines.", "Close its quotation mark.")
    for column in filled:
        if column not in values:
            raise InputError(f"{where} has no {column}.", "Fill it in, or remove the row.")
    return values
