"""CSV in which text stays text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Mapping, Sequence

CsvValue = str | int | float | None

MONTHS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
)
# Besides numbers, a spreadsheet converts TRUE, MAR1 and R$5. Nothing with an underscore is a number or a date.
CONVERTED_WORDS = re.compile(rf"true|false|({MONTHS})[\W\d]*\d[\W\d]*|[a-z]?[$€£¥].*", re.IGNORECASE)
PLAIN = re.compile(r"[/\\]*[^\W\d_]|\d\w*_")
# Where the list separator is a semicolon, a spreadsheet starts a cell after one even between quotation marks.
INNER_FORMULA = re.compile(r'([;\t\r\n][\s"]*)(?=[=+\-@])')


def as_text(text: str) -> str:
    """With an apostrophe ahead of anything that a spreadsheet would run, or turn into a number or date."""
    text = INNER_FORMULA.sub(r"\1'", text)
    return text if not text or (PLAIN.match(text) and not CONVERTED_WORDS.fullmatch(text)) else f"'{text}"


def csv_bytes(rows: Sequence[Mapping[str, CsvValue]]) -> bytes:
    """The header is every key, in order of appearance. The byte-order mark tells Excel that this is UTF-8."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(as_text, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode("utf-8-sig", "replace")


def _cell(value: CsvValue) -> CsvValue:
    return as_text(value) if isinstance(value, str) else f"{value:.4f}" if isinstance(value, float) else value
