"""A seeded course that is simulated from a real pelvis, cut small so that it is quick to make."""

import numpy as np
import pytest
import SimpleITK as sitk

from shapecontour import distmatch
from shapecontour.geometry.mesh import lengths
from Testing.benchmarks.courses import Treatment
from Testing.benchmarks.daily import dices

DAYS = range(1, 5)


@pytest.fixture(scope="module")
def course(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("treatment")
    for name in ("ct.nii.gz", "labels.nii.gz"):
        whole = sitk.ReadImage(shared / "data/pelvis_whole/003" / name)
        sitk.WriteImage(whole[100:316, 40:260], folder / name)
    return Treatment(folder, "003", "typical", 21, len(DAYS), source=folder)


@pytest.fixture(scope="module")
def first(course):
    return distmatch.train(course.drawn([0]))


@pytest.mark.parametrize(("scan", "least"), [("ct", (0.965, 0.955, 0.955)), ("cbct", (0.945, 0.925, 0.935))])
def test_the_planning_scan_alone_contours_new_bowel_and_cone_beam_scans(scan, least, course, first):
    cases = [course.exact(day, scan) for day in DAYS[:3]]
    results = [distmatch.segment(case.image, first) for case in cases]
    assert (np.mean(list(map(dices, results, cases)), 0) > least).all()
    assert not any(result.flags for result in results)


def test_vertices_follow_the_tissue(course, first):
    planned, moved = (np.loadtxt(course.day(day) / "points.csv", delimiter=",", skiprows=1) for day in (0, 1))
    fit = distmatch.segment(course.exact(1).image, first).fit
    for label, (before, after, most_mm) in enumerate(
        zip(first.template.meshes, fit.meshes, (1.5, 2, 3.5), strict=True), 1
    ):
        start, end = (points[points[:, 0] == label, 1:][::10] for points in (planned, moved))
        nearest = lengths(start[:, None] - before.vertices).argmin(1)
        carried = after.with_vertices(after.vertices[nearest] + start - before.vertices[nearest]).transformed(
            fit.to_scan
        )
        assert lengths(carried.vertices - end).mean() < most_mm


def test_the_published_method_beats_the_unfitted_mean_when_its_modes_can_reach_the_day(course, first):
    """So few days span too little to leave one out. The day's histogram still comes from its blocks alone."""
    model, gains = distmatch.train(course.drawn(DAYS), first, allow_flagged=True), []
    for case in map(course.exact, DAYS):
        fitted, mean = (dices(distmatch.segment(case.image, model, method), case) for method in ("global", "mean"))
        gains.append(np.subtract(fitted, mean))
    assert np.mean(gains) > 0.01
