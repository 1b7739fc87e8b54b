import json
import os
import re
from pathlib import Path

import pytest
from application.examples import example, write_patient
from application.launching import run_slicer

from shapecontour.io.structures import read_structures

INSIDE = Path(__file__).with_name("inside")
NAMES = [
    name
    for file in sorted(INSIDE.glob("check_*.py"))
    for name in re.findall(r"def (test_\w+)", file.read_text("utf-8"))
]
pytestmark = pytest.mark.skipif(not os.environ.get("SLICER"), reason="set SLICER to the 3D Slicer executable")


def test_the_panels_pass_their_tests_inside_slicer(tmp_path):
    finished = run_slicer(INSIDE / "run.py", report := tmp_path / "outcomes.json")
    assert report.is_file(), finished.stdout[-5000:]
    outcomes = json.loads(report.read_text("utf-8"))
    assert not any(outcomes.values()), "\n".join(filter(None, outcomes.values()))
    assert (sorted(outcomes), finished.returncode) == (sorted(NAMES), 0)


@pytest.mark.parametrize(
    ("heading", "inputs", "count"),
    [("Daily CT in batch mode", ["day0", "day1/ct"], 3), ("MRI and CT in batch mode", ["mri", "ct"], 1)],
)
def test_a_batch_example_runs_as_the_manual_prints_it(tmp_path, heading, inputs, count):
    write_patient(tmp_path)
    (script := tmp_path / "example.py").write_text(example(heading))
    paths = [tmp_path / name for name in (*inputs, "out.dcm")]
    finished = run_slicer(script, *paths, options=["--no-main-window"])
    assert finished.returncode == 0, finished.stdout[-5000:]
    assert [structure.region.volume_cc > 15 for structure in read_structures(paths[-1])] == [True] * count
