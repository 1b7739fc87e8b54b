import csv
from pathlib import Path

import pytest

from shapecontour import distmatch
from shapecontour.distmatch.demo import write_phantom_day
from shapecontour.io.structures import write_structures
from shapecontour.io.volumes import write_volume
from shapecontour.phantom.course import phantom_day
from shapecontour.phantom.pair import PhantomPair


def write_scan(folder, column, image, structures):
    scan, contours = folder / f"{column}.nii", folder / f"{column}.seg.nrrd"
    write_volume(image.values, image.grid, scan, {}, False)
    write_structures(structures, image, contours)
    return {column: scan, f"{column}_structures": contours}


@pytest.fixture(scope="session")
def days(tmp_path_factory):
    """One phantom's course as cohort cells. The last of its four days is DICOM."""
    folder = tmp_path_factory.mktemp("course")
    plain = [write_scan(folder / f"day{day}", "ct", *phantom_day(day)) for day in range(3)]
    return [*plain, dict(zip(("ct", "ct_structures"), write_phantom_day(3, folder), strict=True))]


@pytest.fixture(scope="session")
def other_patient(tmp_path_factory):
    return write_scan(tmp_path_factory.mktemp("other"), "ct", *phantom_day(0, seed=1))


@pytest.fixture(scope="session")
def model(days, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "planning.model"
    distmatch.save_model(distmatch.train(distmatch.CaseFiles([tuple(days[0].values())])), path)
    return path


@pytest.fixture(scope="session")
def pairs(tmp_path_factory):
    """Four patients with an MRI and a CT."""
    cells = []
    for pair in map(PhantomPair, range(4)):
        folder = tmp_path_factory.mktemp("pair")
        on_mri = write_scan(folder, "mri", pair.mri, [pair.mri_gland])
        cells.append({"patient": f"P{pair.seed}", **on_mri, **write_scan(folder, "ct", pair.ct, [pair.ct_gland])})
    return cells


@pytest.fixture
def cohort(tmp_path):
    def write(*rows):
        path = tmp_path / "cohort.csv"
        with path.open("w", newline="", encoding="utf-8") as stream:
            writer = csv.DictWriter(stream, list(dict.fromkeys(column for row in rows for column in row)))
            writer.writeheader()
            writer.writerows(rows)
        return path

    return write


@pytest.fixture(scope="session")
def read_csv():
    return lambda path: list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines(keepends=True)))
