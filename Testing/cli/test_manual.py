"""Every command and Python example of the manual, page by page and in order, on a phantom clinic's files."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import shapecontour as sc
from shapecontour.cli.main import main
from shapecontour.io.dicom.rtdose import write_rtdose
from shapecontour.io.dicom.writer import write_series
from shapecontour.phantom.course import phantom_day
from shapecontour.phantom.pair import PhantomPair
from Testing.dicom_network import LOOPBACK, dcmtk, eventually, reserved_port, rewritten, run_scu, store, storescp

ROOT = Path(__file__).resolve().parents[2]
TESTED_APART = ("slicer.md", "serve.md")
"""The examples of the first run inside Slicer, and those of the second need a sender and a destination."""


def examples(page):
    """Each is a command's arguments, or a Python script."""
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        if language == "python":
            yield block
        for line in block.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if (words := shlex.split(line, comments=True))[:1] == ["shapecontour"]:
                yield words[1:]


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [page for page in PAGES if page.name not in TESTED_APART and any(examples(page))]


def write_case(image, structures, folder, contours, patient="P01"):
    identity = {"patient_id": patient, "patient_name": "Phantom", "date": image.source.date}
    write_series(image, folder, modality=image.source.modality, **identity)
    scan = sc.read_image(folder)
    sc.write_structures(structures, scan, contours)
    return scan


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    planned = phantom_day(0)
    ct = write_case(*planned, folder / "planning", folder / "planning/contours.dcm")
    distance = np.linalg.norm(ct.grid.points() - planned.structures[0].centroid, axis=-1)
    dose, details = ct.with_values(np.interp(distance, (30, 60), (60, 5))), {"plan_uid": "", "comment": ""}
    write_rtdose(dose, ct.source.files[0], folder / "planning/dose.dcm", **details, is_effective=False, overwrite=False)
    for day in (1, 2):
        write_case(*phantom_day(day), folder / f"day{day}", folder / f"day{day}-checked.dcm")
    shutil.copy(sc.dose.EXAMPLE_GOALS, folder / "goals.csv")
    rows = ["patient,ct,ct_structures", "P01,planning,planning/contours.dcm", "P01,day1,day1-checked.dcm", "P01,day2,"]
    (folder / "course.csv").write_text("\n".join(rows))

    rows = ["patient,mri,mri_structures,ct,ct_structures"]
    for pair, prefix in zip(map(PhantomPair, range(4)), ("", "b/", "c/", "d/"), strict=True):
        cells = [f"M{pair.seed}", *(prefix + name for name in ("t2", "gland.dcm", "ct", "ct-gland.dcm"))]
        write_case(pair.mri, [pair.mri_gland], folder / cells[1], folder / cells[2], cells[0])
        write_case(pair.ct, [pair.ct_gland], folder / cells[3], folder / cells[4], cells[0])
        rows.append(",".join(cells))
    (folder / "cohort.csv").write_text("\n".join(rows))
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_runs(page, clinic, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(clinic, tmp_path / "work", copy_function=os.link))
    names = {"sc": sc, "__name__": "__main__"}
    for example in examples(page):
        if isinstance(example, str):
            exec(example, names)
        else:
            assert main(example) == 0, (example, capsys.readouterr())


@pytest.mark.skipif(not dcmtk("storescu"), reason="needs DCMTK")
def test_every_example_of_the_node_runs_on_the_loopback_address(clinic, tmp_path, monkeypatch, capsys):
    pytest.importorskip("pynetdicom")
    monkeypatch.chdir(tmp_path)
    serve, listing, release, discard, script = examples(ROOT / "docs" / "serve.md")

    def held(patient):
        rows = sc.course.node.status("courses")["held"]
        return next(
            (row["id"] for row in rows if (row["patient_id"], row["code"]) == (patient, "unknown-patient")), None
        )

    with reserved_port() as port, reserved_port() as planning, storescp(planning, tmp_path / "planning") as received:

        def local(text):
            return text.replace("192.0.2.10", LOOPBACK).replace("192.0.2.20:104", f"{LOOPBACK}:{planning}")

        command = [sys.executable, "-m", "shapecontour", *map(local, serve), "--port", str(port)]
        node = subprocess.Popen(command, env={**os.environ, "PYTHONPATH": str(ROOT)})
        try:
            eventually(lambda: run_scu("echoscu", port, calling="LINAC1"))
            assert store(port, "--scan-directories", clinic / "planning", calling="PLANNING")
            [course] = eventually(lambda: sc.course.node.status("courses")["courses"])
            for day, patient in (("day1", "mistyped"), ("day2", "stranger")):
                files = rewritten(sorted((clinic / day).iterdir()), tmp_path / day, PatientID=patient)
                assert store(port, *files, calling="LINAC1")
            mistyped, stranger = eventually(lambda: held("mistyped")), eventually(lambda: held("stranger"))
            assert main(listing) == 0 and mistyped in capsys.readouterr().out
            assert main([{"ID": mistyped, "COURSE": course["course"]}.get(word, word) for word in release]) == 0
            assert main([stranger if word == "ID" else word for word in discard]) == 0
            eventually(lambda: any(received.iterdir()) and not held("stranger"))
        finally:
            node.terminate()
            node.wait()
        assert len(sc.course.read(course["course"]).days) == 1

        names = {}
        with ThreadPoolExecutor() as threads:
            running = threads.submit(exec, local(script).replace("accept=", "port=0, accept="), names)
            eventually(lambda: "running" in names or running.done())
            names["running"].stop()
            running.result()
