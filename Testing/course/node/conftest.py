import contextlib
import shutil
from types import SimpleNamespace

import pytest
from dicom_network import dcmtk, eventually, store
from dose_cases import PLAN_UID, write_plan

import shapecontour as sc
from shapecontour.course import node
from shapecontour.io.dicom.rtdose import write_rtdose


@pytest.fixture(scope="session", autouse=True)
def peers():
    pytest.importorskip("pynetdicom")
    if not dcmtk("storescu"):
        pytest.skip("needs DCMTK on the PATH")


@pytest.fixture(scope="session")
def patient(clinic, tmp_path_factory):
    """The phantom's files as a clinic sends them, and a course that has his plan without its dose."""
    folder = tmp_path_factory.mktemp("patient")
    scans = [sorted(series.iterdir()) for series, _ in clinic.days]
    started = sc.course.new(folder / "course", *clinic.days[0])
    dose = folder / "dose.dcm"
    write_rtdose(clinic.dose, scans[0][0], dose, plan_uid=PLAN_UID, comment="", is_effective=False, overwrite=False)
    return SimpleNamespace(
        scans=scans,
        structures=[structures for _, structures in clinic.days],
        plan=write_plan(folder / "plan.dcm", PatientID=started.patient_id),
        dose=dose,
        course=started.folder,
    )


class Site:
    """A folder of courses, with a node on it."""

    def __init__(self, folder, running):
        self.folder, self.courses, self._running = folder, folder / "courses", running

    def start(self, **settings):
        self.node = node.Node(self.courses, "LINAC", **{"port": 0, "quiet_seconds": 1.5, **settings})
        return self._running.enter_context(self.node)

    def with_course(self, patient, name="Phantom, C"):
        return shutil.copytree(patient.course, self.courses / name)

    def send(self, *files):
        assert store(self.node.port, *files)

    def settled(self):
        """The entries that stay, once the node has looked at them all."""
        return eventually(lambda: all(row["code"] != "waiting" for row in self.held()) and [self.held()])[0]

    def held(self):
        return node.status(self.courses)["held"]

    def codes(self):
        return sorted((row["kind"], row["code"]) for row in self.settled())

    def emptied(self):
        eventually(lambda: not self.held())


@pytest.fixture
def full_disk():
    """Within its block, a write fails part way through any file that is as large as a slice."""
    resource = pytest.importorskip("resource")

    @contextlib.contextmanager
    def block():
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, usual[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    return block


@pytest.fixture
def site(tmp_path):
    with contextlib.ExitStack() as running:
        yield Site(tmp_path, running)
