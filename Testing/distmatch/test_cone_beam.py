import numpy as np
import pytest

from shapecontour import distmatch
from shapecontour.distmatch.consensus import consensus
from shapecontour.distmatch.markers import toward_markers
from shapecontour.distmatch.preparation import first_scan
from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import CT_WINDOW, Image, ct_window
from shapecontour.geometry.padding import scanned_voxels
from shapecontour.geometry.solids import ellipsoid
from shapecontour.phantom.cone_beam import as_cone_beam
from Testing.benchmarks.daily_variants import bent_grey_scale, cropped, padded


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)], ids=["axial", "sagittal"])
@pytest.mark.parametrize("padding", [0, -1000, -3024])
def test_padding_of_any_value_is_told_from_scanned_air(padding, order):
    grid = Grid.covering(np.zeros(3), 2.0, 30)
    x, y, z = np.moveaxis(grid.points(), -1, 0)
    seen = Image((np.hypot(x, y) < 25) & (np.abs(z) < 20), grid)
    values = np.where(np.hypot(x, y) < 15, 30, -1000) + np.random.default_rng(0).normal(0, 10, grid.shape)
    scan = Image(np.where(seen.values, values, np.where(z > 25, -2000, padding)), grid)
    assert np.array_equal(scanned_voxels(scan.transposed(order)), seen.transposed(order).values)


@pytest.mark.parametrize("padding", [0, -1000])
def test_a_padded_scan_is_contoured_and_flagged_like_a_cropped_one(padding, today, model, scores):
    found = distmatch.segment(padded(today, 110, -70, 42, padding).image, model)
    wanted = distmatch.segment(cropped(today, -70, 42).image, model)
    assert scores(found) == pytest.approx(scores(wanted), abs=0.015)
    assert "Bladder is cut by the edge of the scan." in found.flags
    assert found.flags == wanted.flags


def test_a_grey_scale_that_is_not_hounsfield_units_serves_for_a_day_but_not_for_planning(today, model, scores):
    unsigned = bent_grey_scale(today)
    found = distmatch.segment(unsigned.image, model)
    assert min(scores(found)) > 0.96
    assert found.flags == ()
    with pytest.raises(InputError, match="Hounsfield"):
        distmatch.train([unsigned])


def test_a_picture_shows_soft_tissue_on_any_grey_scale(today):
    assert ct_window(today.image.values) == CT_WINDOW
    for shift in (-400, 1000):
        low, high = ct_window(today.image.values + shift)
        assert low < shift - 95 < shift + 50 < high


def test_a_cone_beam_day_can_be_learned_from(days, today, planning_model, scores):
    grown = distmatch.train([distmatch.Case(as_cone_beam(days[1].image), days[1].structures)], planning_model)
    assert min(scores(distmatch.segment(today.image, grown))) > 0.96
    assert min(scores(distmatch.segment(as_cone_beam(today.image, 1), grown))) > 0.94


def test_markers_are_paired_by_their_pattern_and_a_migrated_one_is_left_out(days):
    image, structures = days[0]
    places = structures[0].region.centroid + np.array([[-10, 0, -8], [10, 3, -4], [0, -6, 9], [2, 8, 8]])

    def marked(places):
        gold = np.any([ellipsoid(place, 2.5).mask(image.grid) for place in places], 0)
        return image.with_values(np.where(gold, 2500, image.values))

    model, shift = distmatch.train([distmatch.Case(marked(places), structures[:1])]), np.array([1.5, 6, -3])
    moved = marked(places + shift + [[0, 0, 0], [0, 0, 0], [0, 0, 0], [9, 0, 0]])
    (guide,) = toward_markers(model, first_scan(moved).near(model.mean_surfaces))
    assert guide(model.template.at_rest).gaps.reshape(-1, 3) == pytest.approx(np.tile(shift, (3, 1)), abs=1.0)


@pytest.mark.parametrize("planning_slip", [0.0, 1.0, 3.0])
def test_later_outlines_overrule_the_planning_one_only_as_far_as_it_is_wrong(planning_slip):
    rng = np.random.default_rng(0)
    planned, later = rng.normal(0, planning_slip, (2000, 3)), rng.normal(0, 1, (5, 2000, 3))
    best_possible = planning_slip / np.sqrt(1 + 5 * planning_slip**2)
    assert consensus(planned, later).std() == pytest.approx(best_possible, abs=0.03)
