import subprocess

import numpy as np
import pytest
import SimpleITK as sitk
from dose_cases import ramp, write_dose, write_plan
from pydicom import uid
from scipy.spatial.transform import Rotation

import shapecontour as sc
from shapecontour.dose import read_dose
from shapecontour.io.dicom.rtdose import write_rtdose
from shapecontour.io.dicom.writer import write_series

POINTS = np.random.default_rng(0).uniform(-15, 15, (200, 3))
TURNED = Rotation.random(rng=1).as_matrix()
UNEVEN = [0, 5, 10, 15, 17.5, 20, 22.5, 25, 30, 36, 48, 60]
KINDS = {
    "16 bits": {},
    "32 bits": {"bits": 32},
    "prone": {"across": (-1, 0, 0), "down": (0, -1, 0)},
    "feet first": {"across": (-1, 0, 0)},
    "oblique": {"across": TURNED[0], "down": TURNED[1]},
    "descending": {"offsets": range(0, -61, -3)},
    "uneven": {"offsets": UNEVEN},
    "absolute": {"GridFrameOffsetVector": list(range(-30, 31, 3))},
    "absolute, feet first": {"across": (-1, 0, 0), "GridFrameOffsetVector": list(range(30, -31, -3))},
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_layout_gives_the_same_dose(tmp_path, kind):
    dose = read_dose(write_dose(tmp_path / "dose.dcm", **KINDS[kind]))
    assert dose.image.sample(POINTS) == pytest.approx(ramp(POINTS), abs=0.002)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"DoseUnits": "RELATIVE"}, "relative units"),
        ({"DoseType": "ERROR"}, "difference of doses"),
        ({"DoseGridScaling": None}, "Scaling"),
        ({"GridFrameOffsetVector": list(range(7, 68, 3))}, "neither 0"),
        ({"GridFrameOffsetVector": [0, 3]}, "position of its own"),
        ({"DoseSummationType": "CONTROL_POINT"}, "whole beam or plan"),
        ({"Rows": 99}, "truncated"),
    ],
)
def test_a_dose_that_cannot_be_placed_or_scaled_is_refused(tmp_path, fault, cause):
    with pytest.raises(sc.InputError, match=cause):
        read_dose(write_dose(tmp_path / "dose.dcm", **fault))


def test_beam_doses_are_summed_once_and_only_if_all_are_there(tmp_path):
    first = write_dose(tmp_path / "1.dcm", lambda points: ramp(points) - 10, beam=1)
    assert [flag.code for flag in read_dose(first).flags] == ["beams-unchecked"]
    write_plan(tmp_path / "plan.dcm")
    with pytest.raises(sc.InputError, match=r"beam\(s\) 2 is missing"):
        read_dose(first)
    write_dose(tmp_path / "2.dcm", lambda points: 10 + 0 * points[..., 0], beam=2, centre=1.0)
    (tmp_path / "copy.dcm").write_bytes(first.read_bytes())
    for given in (first, tmp_path):
        dose = read_dose(given)
        assert dose.image.sample(POINTS) == pytest.approx(ramp(POINTS), abs=0.002)
        assert (dose.fractions, dose.prescription_gy, dose.flags) == (20, 40, ())
    write_dose(tmp_path / "again.dcm", beam=2)
    with pytest.raises(sc.InputError, match="Beam 2 has several"):
        read_dose(first)
    assert read_dose(write_dose(tmp_path / "total.dcm").parent).image.source.name.endswith("total.dcm")
    with pytest.raises(sc.InputError, match="several doses"):
        read_dose(write_dose(tmp_path / "another.dcm").parent)


def test_one_sessions_dose_is_scaled_to_the_course_by_its_own_plan_only(tmp_path):
    path = write_dose(tmp_path / "dose.dcm", DoseSummationType="FRACTION_SESSION")
    write_plan(tmp_path / "other.dcm", 7, SOPInstanceUID="1.9")
    assert (read_dose(path).is_of_one_session, read_dose(path).fractions) == (True, None)
    write_plan(tmp_path / "plan.dcm", 2)
    assert read_dose(path).image.sample(POINTS) == pytest.approx(2 * ramp(POINTS), abs=0.004)


@pytest.mark.parametrize(
    ("plan", "technique"),
    [
        ({}, "external beam"),
        ({"radiation": "PROTON"}, "ion"),
        ({"SOPClassUID": uid.RTIonPlanStorage}, "ion"),
        ({"BrachyTreatmentType": "HDR"}, "brachytherapy"),
    ],
)
def test_the_plan_tells_the_technique(tmp_path, plan, technique):
    write_plan(tmp_path / "plan.dcm", **plan)
    assert read_dose(write_dose(tmp_path / "dose.dcm")).technique == technique


@pytest.mark.parametrize(("value", "cause"), [(6000, "not in Gy"), (-1000, "not a dose"), (np.nan, "not numbers")])
def test_a_volume_that_is_not_in_gray_is_refused(value, cause):
    with pytest.raises(sc.InputError, match=cause):
        read_dose(sitk.GetImageFromArray(np.full((3, 3, 3), value, np.float32)))


def test_a_written_dose_is_valid_and_plastimatch_reads_it(tmp_path, program):
    dose = read_dose(write_dose(tmp_path / "in" / "dose.dcm")).image
    write_series(dose, tmp_path / "ct", modality="CT", patient_id="P1", patient_name="A^B", date="20260101")
    out = tmp_path / "out" / "dose.dcm"
    write_rtdose(dose, tmp_path / "ct/CT0001.dcm", out, plan_uid="", comment="sum", is_effective=False, overwrite=False)
    assert "Error" not in subprocess.run([program("dciodvfy"), out], capture_output=True, text=True).stderr
    converting = [program("plastimatch"), "convert", "--input", out.parent, "--output-dose-img", tmp_path / "d.nrrd"]
    subprocess.run(converting, check=True, capture_output=True)
    for path in (out, tmp_path / "d.nrrd"):
        assert read_dose(path).image.sample(POINTS) == pytest.approx(ramp(POINTS), abs=0.002)
