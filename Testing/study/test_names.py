import csv
import re
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from shapecontour.io.cohort import CohortRow
from shapecontour.io.spreadsheet import as_text, csv_bytes
from shapecontour.study.naming import case_names, model_names

FOLDER = Path("/cohort")


def names_of(*cases):
    return case_names([CohortRow(p, n, ct=FOLDER / ct) for n, (p, ct) in enumerate(cases, 2)], "ct", FOLDER)


@given(st.lists(st.text(min_size=1), min_size=1, unique=True))
@example(["../up", "up", "UP", "a/b", "a\\b", "C:", "CON", ".", "-x", "前" * 300, "前" * 301, "é", "e\u0301"])
def test_any_patients_get_different_names_that_every_system_takes(patients):
    for names in (names_of(*((patient, "ct.nii") for patient in patients)), model_names(patients)):
        assert len({name.casefold() for name in names}) == len(patients)
        assert all(re.fullmatch(r"\w[\w-]*", name) and len(name.encode()) < 200 for name in names)


def test_a_name_does_not_depend_on_the_rows_around_it():
    days = [("Müller", f"Müller/day{n}/ct.nii.gz") for n in range(3)]
    assert names_of(*days) == ["Müller_day0", "Müller_day1", "Müller_day2"]
    assert names_of(days[2], days[0]) == ["Müller_day2", "Müller_day0"]


@pytest.mark.parametrize("text", ["007", "1e5", "3-4", "=1+1", "+49", "-x", "@a", " =1", "TRUE", "MAR1", "Sept 2"])
def test_what_a_spreadsheet_would_convert_gets_an_apostrophe(text):
    assert as_text(text) == f"'{text}"


@pytest.mark.parametrize(
    "text", ["", "P007", "Müller", "Martin 2", "/scans/a.nii is damaged", "007_day1_ct.dcm", "前立腺"]
)
def test_plain_text_is_left_alone(text):
    assert as_text(text) == text


@pytest.mark.parametrize("separator", ",;\t")
def test_no_cell_is_a_formula_whichever_separator_the_spreadsheet_expects(separator):
    written = csv_bytes([{"patient": "a;=1+1", "=name": "b,=2\t@3\n-4", "shift": -1.5}]).decode("utf-8-sig")
    cells = [cell for row in csv.reader(written.splitlines(), delimiter=separator) for cell in row]
    assert [cell for cell in cells if cell.startswith(tuple("=+-@"))] == ["-1.5000"] * (separator == ",")
