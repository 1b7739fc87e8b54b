"""A course that the first release wrote. Its scans were blanked or left out, to keep it small."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import shapecontour as sc
from shapecontour.distmatch.day import fingerprint
from shapecontour.geometry.grid import Grid
from shapecontour.phantom.course import phantom_day

HERE = Path(__file__).parent


def test_a_course_of_format_1_reports_the_same_and_takes_more_days(tmp_path):
    folder = shutil.copytree(HERE / "stored/format-1", tmp_path / "course")
    shutil.copy(HERE.parent / "distmatch/stored/format-1.model", folder / "patient-4.model")
    assessment = sc.course.report(folder, tmp_path / "report.html")
    assert [(day["date"], day["status"]) for day in assessment.summary()["days"]] == [
        ("2026-03-03", "accepted"),
        ("2026-03-04", "unreviewed"),
    ]
    values = [(each.planned.value, each.today.value, each.so_far.value) for each in assessment.goals[:4:3]]
    assert np.array(values) == pytest.approx(np.array([(59.73, 59.36, 58.83), (6.55, 10.94, 9.47)]), abs=0.1)
    sc.course.add(folder, phantom_day(3).image)
    assert sc.course.report(folder).structures["Prostate"].in_gy.mean_gy == pytest.approx(9, rel=0.02)


def test_a_scans_fingerprint_is_what_courses_have_stored():
    grid = Grid.covering(np.zeros(3), 2.0, 20)
    assert fingerprint(sc.Image(np.arange(21**3).reshape(grid.shape), grid)) == "4deb802fc3397fdf"
