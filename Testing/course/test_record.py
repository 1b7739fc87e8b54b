import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from dose_cases import write_dose, write_plan

import shapecontour as sc
from shapecontour.course.store import locked
from shapecontour.io.dicom.writer import write_series
from shapecontour.phantom.course import phantom_day

ROOT = Path(__file__).resolve().parents[2]


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()} - {".lock"}


def named_files(folder):
    record = sc.course.read(folder)
    paths = [record.path(name) for name in record.paths() if name]
    return {"course.json"} | {
        file.relative_to(folder).as_posix() for path in paths for file in (path.iterdir() if path.is_dir() else [path])
    }


def model_days(folder):
    record = sc.course.read(folder)
    return [day.label for day in sc.distmatch.load_model(record.path(record.model)).days]


def test_days_count_by_date_and_a_scan_counts_once(clinic, course, command):
    added = command("course", "add", course, clinic.days[2][0], clinic.days[3][0], course / "nowhere")
    assert added["error"].startswith("2 of 3 scans are in the course")
    days = command("course", "show", course)["days"]
    assert [(day["day"], day["date"]) for day in days] == [(1, "2026-03-03"), (2, "2026-03-04"), (3, "2026-03-05")]
    assert command("compare", days[1]["contours"], clinic.days[2][1])["structures"]["Prostate"]["dice"] > 0.9
    assert files_in(course) == named_files(course)
    assert str(clinic.course.parent) not in (course / "course.json").read_text("utf-8")


def test_a_second_scan_of_a_date_must_replace_the_first_or_be_called_a_fraction(clinic, course, command):
    again = ("course", "add", course, clinic.days[2][0], "--date", "2026-03-03")
    assert "--same-date" in command(*again)["error"]
    before = sc.course.read(course).day(1)
    assert len(command(*again, "--replace", 1)["days"]) == 2
    assert sc.course.read(course).day(1).fingerprint != before.fingerprint
    assert files_in(course) == named_files(course)


def test_an_accepted_day_teaches_the_model_until_it_is_removed(clinic, course, command):
    truth = sc.read_case(*clinic.days[3])[1]
    [day] = command("course", "accept", course, "--day", 2, "--structures", clinic.days[3][1])["latest"]
    assert (day["status"], day["structures"]["Bladder"]["volume_cc"]) == ("accepted", pytest.approx(truth[2].volume_cc))
    assert model_days(course) == ["2026-03-02", "2026-03-05"]
    assert files_in(course) == named_files(course)
    assert len(command("course", "remove", course, "--day", 2)["days"]) == 1
    assert model_days(course) == ["2026-03-02"]
    assert files_in(course) - named_files(course) == {"removed/1_2026-03-05/accepted.dcm"}
    assert "has no day 2" in command("course", "accept", course, "--day", 2)["error"]


def test_an_edit_saved_in_place_is_noticed_and_accepted(clinic, course):
    record = sc.course.read(course)
    shutil.copyfile(clinic.days[1][1], record.path(record.day(1).contours))
    assert record.status(record.day(1)) == "edited, not accepted"
    with pytest.raises(sc.InputError, match="Accept that day first"):
        sc.course.change(course, match="bone")
    assert files_in(course) == named_files(course)
    figures = sc.course.accept(course, 1).day(1).figures
    assert figures["Rectum"]["volume_cc"] == pytest.approx(sc.read_case(*clinic.days[1])[1][1].volume_cc)


def test_another_patient_and_another_days_contours_change_nothing(clinic, course, tmp_path):
    before = (course / "course.json").read_bytes()
    write_series(phantom_day(2).image, tmp_path / "other", modality="CT", patient_id="OTHER", patient_name="A^B")
    with pytest.raises(sc.InputError, match="different patients"):
        sc.course.add(course, tmp_path / "other")
    with pytest.raises(sc.InputError, match="frame of reference"):
        sc.course.accept(course, 1, clinic.days[3][1])
    with pytest.raises(sc.InputError, match="a course already"):
        sc.course.new(course, *clinic.days[0])
    assert (course / "course.json").read_bytes() == before


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ({"radiation": "PROTON"}, "ion plan"),
        ({"BrachyTreatmentType": "HDR"}, "brachy"),
        ({"fractions": 0}, "fractions="),
    ],
)
def test_a_plan_that_cannot_be_followed_is_refused(clinic, tmp_path, plan, cause):
    source = sc.read_image(clinic.days[0][0], pixels=False).source
    write_plan(tmp_path / "rp.dcm", PatientID=source.patient_id, **plan)
    dose = write_dose(tmp_path / "rd.dcm", PatientID=source.patient_id, FrameOfReferenceUID=source.frame_of_reference)
    with pytest.raises(sc.InputError, match=cause):
        sc.course.new(tmp_path / "course", *clinic.days[0], dose)
    assert not (tmp_path / "course").exists()


def test_a_second_run_waits_for_the_first_and_both_days_are_kept(clinic, course):
    first = sc.course.add.steps(course, clinic.days[2][0])
    next(first)
    second = sc.course.remove.steps(course, 1)
    assert "Waiting" in next(second).stage
    list(first), list(second)
    assert [day.date for day in sc.course.read(course).days] == ["2026-03-04", "2026-03-05"]


def test_a_copy_taken_at_any_step_is_a_whole_course(clinic, course, tmp_path):
    """A kill leaves just what is on disk at that moment. Each renaming puts a finished file in its place."""
    copies, busy = [], []

    def copy(event, arguments):
        if event in ("os.rename", "os.link") and not busy and str(course) in str(arguments[1]):
            busy.append(True)
            copies.append(
                shutil.copytree(course, tmp_path / f"copy{len(copies)}", ignore=shutil.ignore_patterns(".lock"))
            )
            busy.clear()

    sys.addaudithook(copy)
    sc.course.add(course, clinic.days[2][0], replacing=2)
    busy.append(True)
    assert len(copies) >= 4
    for folder in copies:
        assert [day.date for day in sc.course.read(folder).days] == ["2026-03-03", "2026-03-05"]
        sc.course.remove(folder, 1)
        assert files_in(folder) == named_files(folder)


def test_a_killed_run_frees_the_course(clinic, course):
    script = (
        "import os, sys, shapecontour as sc\n"
        "sc.course.add(*sys.argv[1:], progress=lambda at: os._exit(9) if 'dose' in at.stage else None)"
    )
    killed = subprocess.run(
        [sys.executable, "-c", script, course, clinic.days[2][0]], env={**os.environ, "PYTHONPATH": str(ROOT)}
    )
    assert killed.returncode == 9
    assert files_in(course) > named_files(course)
    with pytest.raises(StopIteration) as stop:
        next(locked(course))
    with stop.value.value:
        pass
    assert len(sc.course.remove(course, 1).days) == 1
    assert files_in(course) == named_files(course)


def test_nothing_outside_the_folder_is_ever_deleted(course):
    (outside := course.parent / "scan.nrrd").write_text("a batch's input")
    record = json.loads((course / "course.json").read_text("utf-8"))
    record["days"][0]["scan"] = "../scan.nrrd"
    (course / "course.json").write_text(json.dumps(record))
    sc.course.remove(course, 1)
    assert outside.exists()


@pytest.mark.parametrize(
    ("text", "cause"), [('{"format": "shapecontour course", "version": 2}', "newer"), ("[", "damaged")]
)
def test_a_record_that_cannot_be_read_is_refused(course, text, cause):
    (course / "course.json").write_text(text)
    with pytest.raises(sc.InputError, match=cause):
        sc.course.remove(course, 1)


def test_scans_in_memory_with_no_date_keep_their_order(clinic, tmp_path):
    plan, *days = (
        replace(case.image, source=sc.Image(case.image.values, case.image.grid).source)
        for case in map(phantom_day, (0, 3, 1))
    )
    days[1] = replace(days[1], source=replace(days[1].source, date="00000000"))
    sc.course.report(sc.course.new(tmp_path / "c", plan, phantom_day(0).structures), tmp_path / "empty.html")
    record = sc.course.add(tmp_path / "c", iter(days))
    assert np.array_equal(sc.read_image(record.path(record.day(1).scan)).values, days[0].values)
    sc.course.report(record, tmp_path / "r.html")
    assert "volumes and shifts only" in (tmp_path / "r.html").read_text("utf-8")
