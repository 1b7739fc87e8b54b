import shutil
from types import SimpleNamespace

import pytest

import shapecontour as sc
from shapecontour.distmatch.demo import write_phantom_day
from shapecontour.io.volumes import write_volume
from shapecontour.phantom.dose import phantom_dose


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    """A phantom's plan and three days as DICOM, and a course with days 1 and 3."""
    folder = tmp_path_factory.mktemp("clinic")
    days = [write_phantom_day(day, folder) for day in range(4)]
    dose = phantom_dose(sc.read_case(*days[0])[1][0].region)
    write_volume(dose.values, dose.grid, folder / "dose.nrrd")
    sc.course.new(folder / "course", *days[0], folder / "dose.nrrd", fractions=20, goals=sc.dose.EXAMPLE_GOALS)
    sc.course.add(folder / "course", [days[3][0], days[1][0]])
    return SimpleNamespace(days=days, dose=dose, course=folder / "course")


@pytest.fixture
def course(clinic, tmp_path):
    """A copy, so every test also shows that a course can be moved."""
    return shutil.copytree(clinic.course, tmp_path / "Müller, A" / "course")
