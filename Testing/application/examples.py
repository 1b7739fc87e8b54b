"""The Python examples of docs/slicer.md, and the files that they name."""

import re
from pathlib import Path

from shapecontour.distmatch.demo import write_phantom_day
from shapecontour.io.dicom.writer import write_series
from shapecontour.phantom.pair import PhantomPair

PAGE = Path(__file__).resolve().parents[2] / "docs" / "slicer.md"


def example(heading):
    return re.search(rf"^#+ {heading}\n.*?```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE)[1]


def write_patient(folder):
    """The examples' patient: day0, day1, mri and ct."""
    for day in range(2):
        write_phantom_day(day, folder)
    pair = PhantomPair()
    for name, scan in (("mri", pair.mri), ("ct", pair.ct)):
        write_series(scan, folder / name, modality=scan.source.modality, patient_id="PAIR", patient_name="Phantom")
