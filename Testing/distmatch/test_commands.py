import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from shapecontour.geometry.image import Image
from shapecontour.geometry.measures import dice
from shapecontour.io.dicom.writer import write_series
from shapecontour.io.structures import read_case, read_structures

ORGANS = ("prostata", "RettoAno", "vescica")


def test_the_demo_and_the_commands_that_follow_it(command, tmp_path):
    report = command("demo", "--out", tmp_path)
    assert all(row["dice"] > 0.96 > row["unfitted_dice"] for row in report["structures"].values())
    assert all(row["dice"] > 0.94 > row["unfitted_dice"] for row in report["cone_beam"]["structures"].values())
    assert report["cone_beam"]["flags"] == []
    assert (tmp_path / "result.png").read_bytes().startswith(b"\x89PNG")
    assert "already exists" in command("demo", "--out", tmp_path)["error"]

    model, day, out = tmp_path / "phantom.model", tmp_path / "day3", tmp_path / "today.nii.gz"
    segment = ("distmatch", "segment", day / "ct", "--model", model, "--out", out)
    found = command(*segment, "--labels", "Prostate=7,Rectum=8,Bladder=9")
    assert (found["flags"], found["labels"]["Bladder"]) == ([], 9)
    assert found["seconds"] > 0
    voxels = np.sum(sitk.GetArrayFromImage(sitk.ReadImage(out)) == 7)
    assert voxels * 1.5 * 1.5 * 3 / 1000 == pytest.approx(found["structures"]["Prostate"]["volume_cc"], rel=0.02)
    assert "already exists" in command(*segment)["error"]

    add = ("distmatch", "train", "--case", day / "ct", tmp_path / "result.dcm", "--add-to", model)
    assert "one of the inputs" in command(*add, "--out", model, "--overwrite")["error"]
    assert len(command(*add, "--out", tmp_path / "more.model")["days"]) == 4
    fewer = command("distmatch", "remove", tmp_path / "more.model", "--day", 2, "--out", tmp_path / "fewer.model")
    assert [each["label"] for each in fewer["days"]] == ["2026-03-02", "2026-03-04", "2026-03-05"]


def test_a_refusal_leaves_no_file(command, tmp_path):
    refusal = command("distmatch", "train", "--case", tmp_path / "ct", tmp_path / "rs.dcm", "--out", tmp_path / "model")
    assert "does not exist" in refusal["error"]
    assert list(tmp_path.iterdir()) == []


def test_real_contours_are_recovered_on_the_ct_and_a_shifted_copy(command, shared, program, tmp_path):
    series, model, out = shared / "data/dicom/pelvis003", tmp_path / "model", tmp_path / "result.dcm"
    command("distmatch", "train", "--case", series, series, "--out", model)
    found = command("distmatch", "segment", series, "--model", model, "--out", out)
    ct, drawn = read_case(series, series)
    exact = {each.name: each.region.mask(ct.grid) for each in drawn if each.name != "External"}
    written = {each.name: each.region.mask(ct.grid) for each in read_structures(out, ct)}
    assert found["flags"] == []
    assert min(dice(written[name], exact[name]) for name in ORGANS) > 0.97
    assert {roi.ROIGenerationAlgorithm for roi in pydicom.dcmread(out).StructureSetROISequence} == {"AUTOMATIC"}

    rolled = np.roll(ct.values, (-3, 21, -14), (0, 1, 2))
    shifted = Image(rolled, replace(ct.grid, origin=ct.grid.origin + np.array([33.3, -70, 412])))
    write_series(shifted, tmp_path / "shifted", modality="CT", patient_id=ct.source.patient_id, patient_name="Copy^")
    command("distmatch", "segment", tmp_path / "shifted", "--model", model, "--out", tmp_path / "shifted.dcm")
    moved = {each.name: each for each in read_case(tmp_path / "shifted", tmp_path / "shifted.dcm")[1]}
    for name, mask in exact.items():
        assert dice(moved[name].region.mask(shifted.grid), np.roll(mask, (-3, 21, -14), (0, 1, 2))) > 0.97, name

    assert "Error" not in subprocess.run([program("dciodvfy"), out], capture_output=True, text=True).stderr
    sitk.WriteImage(ct.to_sitk(), tmp_path / "ct.nrrd")
    convert = [program("plastimatch"), "convert", "--input", out, "--fixed", tmp_path / "ct.nrrd"]
    subprocess.run([*convert, "--output-prefix", tmp_path / "read"], check=True, capture_output=True)
    for name in ORGANS:
        theirs = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "read" / f"{name}.mha")) > 0
        assert dice(theirs, written[name]) > 0.98
        assert theirs.sum() * ct.grid.voxel_volume / 1000 == pytest.approx(
            found["structures"][name]["volume_cc"], rel=0.02
        )
    convert[3] = next(series.glob("RS*"))
    subprocess.run([*convert, "--output-prefix", tmp_path / "planned"], check=True, capture_output=True)

    def planned_and_read(name):
        return [
            sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / side / f"{name}.mha")) > 0 for side in ("planned", "read")
        ]

    assert len(found["structures"]) == 16
    assert dice(*planned_and_read("External")) > 0.98
    for before, after in map(planned_and_read, ("femoreSin", "femoreDes", "Femur_Head_L_DL", "Femur_Head_R_DL")):
        assert after.sum() == pytest.approx(before.sum(), rel=0.01)


def test_a_bent_rectum_that_was_drawn_through_its_gas_is_recovered_as_drawn(command, shared, tmp_path):
    ct, drawn = shared / "data/pelvis/002/ct.nii.gz", shared / "data/pelvis/002/rtstruct.dcm"
    command("distmatch", "train", "--case", ct, drawn, "--out", tmp_path / "model")
    command("distmatch", "segment", ct, "--model", tmp_path / "model", "--out", tmp_path / "result.seg.nrrd")
    scores = command("compare", tmp_path / "result.seg.nrrd", drawn)["structures"]
    assert min(scores[organ]["dice"] for organ in ("Prostate", "Rectum", "Bladder")) > 0.97
