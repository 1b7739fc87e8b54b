import re
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import shapecontour as sc
from shapecontour.course import skin
from shapecontour.dose.accumulation import Accumulation
from shapecontour.dose.spread import spread_of
from shapecontour.geometry.dense_transform import affine_transform
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.sampling import samples_of
from shapecontour.io.transforms import write_transform

GRID = Grid.covering(np.zeros(3), 3.0, (9, 220, 220))


def disc(radius, centre=0):
    return LevelSet(Image(np.linalg.norm((GRID.points() - centre)[..., :2], axis=-1) - radius, GRID))


def mean_dose(record, day, name="Prostate"):
    goal = sc.dose.Goal.parse(name, "Mean[Gy]", ">= 0")
    return sc.course.report(record, goals=[goal]).goals[0].days[day - 1].value


def test_matching_on_the_target_puts_it_where_it_was_planned_and_on_bone_does_not(clinic, course):
    planned, today = (sc.read_case(*clinic.days[n])[1][0].centroid for n in (0, 3))
    day = sc.course.read(course).day(2)
    assert np.linalg.norm(apply_affine(np.array(day.placement), today) - planned) < 0.7
    on_bone = sc.course.change(course, match="bone").day(2)
    shift = np.multiply(list(day.figures["Prostate"]["shift_mm"].values()), (1, -1, 1))
    assert apply_affine(np.array(on_bone.placement), today) - planned == pytest.approx(shift, abs=0.7)
    assert on_bone.contours == day.contours


def test_a_machines_registration_places_the_dose_and_puts_a_goal_at_risk(clinic, course, tmp_path, command):
    record = sc.course.read(course)
    matrix = np.array(record.day(2).placement)
    matrix[2, 3] += 14
    today, planning = (sc.read_image(clinic.days[n][0], pixels=False) for n in (3, 0))
    write_transform(affine_transform(matrix), tmp_path / "reg.dcm", today, planning.source)
    adding = ("course", "add", course, clinic.days[3][0], "--registration", tmp_path / "reg.dcm")
    assert "--replace 2" in command(*adding)["error"]
    assert "other scans" in command(*adding[:3], clinic.days[2][0], *adding[4:])["error"]
    [day] = command(*adding, "--replace", 2)["latest"]
    truth = sc.dose.dvh(clinic.days[3][1], replace(clinic.dose.moved(np.linalg.inv(matrix))), "D98%[Gy]")
    assert day["goals"][0]["value"] == pytest.approx(truth["Prostate"]["D98%[Gy]"], abs=3)
    assert day["goals"][0]["range"][0] < truth["Prostate"]["D98%[Gy]"] < day["goals"][0]["range"][1]
    goal = command("course", "report", course, "--out", tmp_path / "r.html")["goals"][0]
    assert (goal["status"], goal["planned"]["met"], goal["so_far"]["met"]) == ("at risk", True, False)
    assert "goals is at risk: Prostate D98%[Gy] &gt;= 57" in (tmp_path / "r.html").read_text("utf-8")


def test_a_recalculated_dose_is_used_whether_of_one_fraction_or_the_plan(clinic, course):
    record = sc.course.read(course)
    placed, before = clinic.dose.moved(np.linalg.inv(record.day(1).placement)), mean_dose(record, 1)
    for scale in (0.9, 0.9 / 20):
        sc.course.add(course, clinic.days[1][0], dose=placed.with_values(placed.values * scale), replacing=1)
        assert mean_dose(course, 1) == pytest.approx(0.9 * before, rel=0.002)
    with pytest.raises(sc.InputError, match="nor one fraction"):
        sc.course.add(course, clinic.days[1][0], dose=placed.with_values(placed.values / 3), replacing=1)


def test_the_written_dose_is_the_one_that_the_report_shows(clinic, course, tmp_path, command):
    outs = ("--dose-out", tmp_path / "sum.dcm", "--eqd2-out", tmp_path / "eqd2.nii.gz")
    found = command("course", "report", course, "--out", tmp_path / "r.html", "--delivered", 3, *outs)
    for path, unit, exact in ((outs[1], "gy", 9.0), (outs[3], "eqd2", 9 * (3 + 3) / (2 + 3))):
        written = sc.dose.dvh(clinic.days[0][1], path, "Mean[Gy]")["Prostate"]["Mean[Gy]"]
        assert written == pytest.approx(found["accumulated"]["Prostate"][unit]["Mean[Gy]"], rel=1e-4)
        assert written == pytest.approx(exact, rel=0.01)
    assert sitk.ReadImage(outs[3]).GetDimension() == 3
    shifts = [day["structures"]["Prostate"]["shift_mm"]["anterior"] for day in found["days"]]
    margin = 2.5 * abs(sum(shifts) / 2) + 0.7 * abs(shifts[0] - shifts[1]) / np.sqrt(2)
    assert found["motion"]["anterior"]["margin_mm"] == pytest.approx(margin)
    page = (tmp_path / "r.html").read_text("utf-8")
    for said in (
        "3 of 20 fractions so far",
        "No scan on 2026-03-04",
        "unreviewed days: 1-2.",
        "1 fraction(s) had no scan",
    ):
        assert said in page
    assert page.count("data:image/jpeg") == 2
    assert not re.search(r"<script|https?:|href=", page)
    assert (
        "one of the inputs"
        in command(
            "course",
            "report",
            course,
            "--out",
            tmp_path / "s.html",
            "--overwrite",
            "--dose-out",
            course / "plan/dose.nrrd",
        )["error"]
    )


def test_a_users_text_stays_text_in_the_report(course, tmp_path):
    (course / "goals.csv").write_text("structure,metric,limit\n<script>x</script>,Max[Gy],<1")
    assert sc.course.report(course, tmp_path / "r.html").goals[0].status == "unknown"
    assert "<script" not in (tmp_path / "r.html").read_text("utf-8")


def test_eqd2_is_summed_fraction_by_fraction():
    total, ones = Accumulation(10), Image(np.ones(GRID.shape, np.float32), GRID)
    for fraction in (1, 3):
        total.add(ones.with_values(ones.values * 10 * fraction))
    assert total.eqd2(2, 3.0).values == pytest.approx((1 * 4 + 3 * 6) / 5)
    assert total.projected(4, ones.with_values(ones.values * 50)).values == pytest.approx(4 * 2 + 6 * 5)


def test_a_metrics_range_is_the_contours_error_times_the_gradient():
    spread = spread_of(samples_of(disc(15)), Image(200 + 0.5 * GRID.points()[..., 1], GRID), 2.0)
    assert spread.range_of(sc.dose.Metric.parse("Mean[Gy]"), None) == pytest.approx((199, 201), abs=0.02)


@pytest.mark.parametrize(
    ("today", "width", "said"),
    [
        (disc(152), 440, ""),
        (disc(141), 440, "in than planned, all round"),
        (disc(150, [0, 16, 0]), 440, "on one side"),
        (disc(120), 244, ""),
    ],
)
def test_a_changed_outline_is_flagged_but_a_narrow_field_of_view_is_not(today, width, said):
    def depths(body, width):
        grid = Grid.covering(np.zeros(3), 4.0, (8, width / 2, width / 2))
        return skin.skin_depths(body, Image(np.zeros(grid.shape), grid), np.zeros(3), np.eye(4))

    flags = skin.outline_flags(depths(disc(150), 440), depths(today, width))
    assert [said in flag for flag in flags] == ([True] if said else [])
