import numpy as np
import pytest
from dose_cases import ball, nelms_errors, resliced_ball_errors, write_dose
from PIL import Image as Pillow

import shapecontour as sc
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import Voxels

GRID = Grid.covering(np.zeros(3), 2.0, 30)
SLOPE = Image(30 + GRID.points()[..., 0], GRID)
CUBE = sc.Structure("Cube", Voxels(np.ones((20, 20, 20), bool), Grid.covering(np.zeros(3), 1.0, 9.5)))


def goals(tmp_path, text):
    (tmp_path / "goals.csv").write_text(text, encoding="utf-8")
    return tmp_path / "goals.csv"


@pytest.mark.parametrize("shift", [(0, 0, 0), (0.5, 1.5, 1.5)])
def test_the_nelms_shapes_are_within_three_percent(shared, tmp_path, shift):
    errors = np.abs(list(nelms_errors(shared / "data/dvh", shift, tmp_path).values()))
    assert (errors > 0.03).mean() < 0.02
    assert np.median(errors) < 0.003


def test_spheres_that_slices_cut_anywhere_are_within_three_percent():
    assert (np.abs(resliced_ball_errors(0, 27)) > 0.03).mean() <= 0.05


def test_each_kind_of_metric_on_a_cube_in_a_gradient():
    exact = {
        **{"Mean[Gy]": 30, "min[gy]": 20, "Max[cGy]": 4000, "D25%[Gy]": 35, "D2cc[Gy]": 35, "DC2cc[Gy]": 25},
        **{"D50%[%]": 75, "V35Gy[%]": 25, "V3500cGy[cc]": 2, "V87,5%[cc]": 2, "CV35Gy[cc]": 6, "V0Gy[%]": 100},
    }
    found = sc.dose.dvh([CUBE], SLOPE, [*exact, "D9cc[Gy]", "V41Gy[%]"], prescription=40)["Cube"]
    assert (found.pop("D9cc[Gy]"), found.pop("V41Gy[%]")) == (None, 0)
    assert found == pytest.approx({"volume_cc": 8, **exact}, rel=0.01)


def test_a_uniform_dose_covers_everything():
    result = sc.dose.dvh([ball()], SLOPE.with_values(np.full(GRID.shape, 60.0)), ["V60Gy[%]", "D95%[Gy]"])
    assert list(result["Ball"].values())[1:] == pytest.approx([100, 60])


def test_the_maximum_is_that_of_the_hottest_voxel_inside():
    values = np.ones(GRID.shape)
    values[15, 16, 14], values[1, 1, 1] = 50, 90
    assert sc.dose.dvh([ball(25)], SLOPE.with_values(values), "Max[Gy]")["Ball"]["Max[Gy]"] == 50


@pytest.mark.parametrize("name", ["D95", "D95%", "V40[%]", "D101%[Gy]", "V40Gy[Gy]", "Mean5%[Gy]", "V6.000cGy[%]"])
def test_a_metric_that_does_not_say_what_it_means_is_refused(name):
    with pytest.raises(sc.InputError, match=r"notation|two ways"):
        sc.dose.dvh([CUBE], SLOPE, [name])


def test_a_relative_dose_needs_a_prescription():
    with pytest.raises(sc.InputError, match="pass prescription="):
        sc.dose.dvh([CUBE], SLOPE, ["V95%[%]"])


def test_goals_are_judged_as_a_spreadsheet_saved_them(tmp_path):
    text = (
        "Protocol A;;\n\nStructure;Metric;Limit;Why\ncube;D50%[Gy];≥ 29,5 Gy;x\nCube;V35Gy[%];<20\nRectum;Max[Gy];<=1"
    )
    result = sc.dose.dvh([CUBE], SLOPE, goals=goals(tmp_path, text))
    assert [(each.goal.limit, each.met) for each in result.goals] == [(29.5, True), (20, False), (1, None)]
    assert [flag.code for flag in result.flags] == ["goal-without-structure"]
    assert not sc.dose.dvh([CUBE], SLOPE).goals
    assert len(sc.dose.read_goals(sc.dose.EXAMPLE_GOALS)) == 7


@pytest.mark.parametrize("limit", ["57", "= 57", "<= 57 %", "<= nan", "<= 1 2x"])
def test_a_limit_is_never_guessed(tmp_path, limit):
    with pytest.raises(sc.InputError, match="line 2"):
        sc.dose.read_goals(goals(tmp_path, f"structure,metric,limit\nCube,Max[Gy],{limit}"))


def test_a_goal_that_hangs_on_a_part_off_the_grid_is_unknown():
    half = SLOPE.crop((slice(0, 15), slice(None), slice(None)))
    limits = [("V10Gy[%]", "<= 60"), ("V10Gy[%]", "<= 30"), ("V45Gy[%]", "<= 1"), ("D95%[Gy]", ">= 15")]
    result = sc.dose.dvh([CUBE], half, goals=[sc.dose.Goal.parse("Cube", *each) for each in limits])
    assert [each.met for each in result.goals] == [None, False, True, None]
    assert [(flag.code, "55% of Cube" in flag) for flag in result.flags] == [("outside-dose-grid", True)]
    with pytest.raises(sc.InputError, match="covers none"):
        sc.dose.dvh([ball(centre=(99, 0, 0))], half)


def test_the_command_on_a_planning_systems_files(command, shared, tmp_path):
    folder = shared / "data/dicom/raystation"
    picked = ("--roi", "PTV_4", "--roi", "BRAIN STEM", "--picture", tmp_path / "dvh.png")
    found = command("dvh", folder, "--dose", folder, "--metric", "Mean[Gy]", "D95%[Gy]", *picked)
    assert found["fractions"] == 5
    assert list(found["structures"]["PTV_4"]) == ["volume_cc", "Mean[Gy]", "D95%[Gy]"]
    assert Pillow.open(tmp_path / "dvh.png").size == (1020, 560)
    sphere = shared / "data/dvh/Sphere_30_0.dcm"
    assert "different patients" in command("dvh", sphere, "--dose", folder)["error"]
    elsewhere = write_dose(tmp_path / "dose.dcm", PatientID="MP15-067")
    assert "another frame of reference" in command("dvh", sphere, "--dose", elsewhere)["error"]
