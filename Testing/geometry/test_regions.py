import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet, Voxels, distance_map
from shapecontour.geometry.measures import agreement, dice
from shapecontour.geometry.solids import ellipsoid

seeds = st.integers(0, 2**31)
CENTRE, RADII = np.array([12.0, -40.0, 95.0]), np.array([20.0, 14.0, 17.0])


def any_grid(seed):
    rng = np.random.default_rng(seed)
    directions = Rotation.random(rng=rng).as_matrix() * rng.choice([-1, 1], (3, 1))
    return Grid.covering(CENTRE + rng.normal(size=3), rng.uniform(0.8, 2.0, 3), 27, directions)


def ellipsoid_field(points):
    return np.linalg.norm((points - CENTRE) / RADII, axis=-1) - 1


@given(seeds)
def test_a_grid_places_voxels_where_itk_does(seed):
    grid = any_grid(seed)
    itk_image = Image(np.zeros(grid.shape, np.int16), grid).to_sitk()
    assert np.allclose(itk_image.TransformIndexToPhysicalPoint((3, 5, 7)), grid.to_points([7, 5, 3]))
    assert Image.from_sitk(itk_image).grid.matches(grid)


@given(seeds)
def test_sampling_and_resampling_reproduce_a_linear_ramp(seed):
    grid, slope = any_grid(seed), np.array([1.0, -2.0, 0.5])
    image, inner = Image(grid.points() @ slope, grid), Grid.covering(CENTRE, 2.0, 10)
    assert np.allclose(image.sample(inner.points()), inner.points() @ slope, atol=1e-3)
    assert np.allclose(image.resampled(inner).values, inner.points() @ slope, atol=1e-3)


@given(seeds)
def test_a_mesh_fills_the_voxels_of_the_analytic_ellipsoid(seed):
    grid = any_grid(seed)
    assert dice(ellipsoid(CENTRE, RADII, 4000).mask(grid), ellipsoid_field(grid.points()) < 0) > 0.997


@given(seeds)
def test_a_level_set_has_the_analytic_volume_and_centroid(seed):
    grid = any_grid(seed)
    solid = LevelSet(Image(ellipsoid_field(grid.points()), grid))
    assert solid.volume_cc == pytest.approx(4 / 3 * np.pi * RADII.prod() / 1000, rel=0.015)
    assert np.allclose(solid.centroid, CENTRE, atol=0.05)


@given(seeds)
def test_any_mask_survives_the_trip_through_its_surface(seed):
    grid = any_grid(seed).crop((slice(6), slice(9), slice(8)))
    mask = np.random.default_rng(seed).random(grid.shape) < 0.5
    assert np.array_equal(Voxels(mask, grid).mask(grid), mask)
    assert np.array_equal(Voxels(mask, grid).surface().mask(grid), mask)


def test_a_mesh_that_overhangs_the_grid_fills_only_the_grid():
    grid = Grid.covering(CENTRE, 1.0, 5)
    assert ellipsoid(CENTRE, RADII).mask(grid).all()
    assert not ellipsoid(CENTRE + 100, RADII).mask(grid).any()


def test_outlines_of_a_sphere_are_circles():
    above, missed = ellipsoid(0, 10, 4000).outlines(np.array([0.0, 0.6, 0.8]), np.array([6.0, 11.0]))
    assert missed == []
    (loop,) = above
    assert np.allclose(np.linalg.norm(loop - [0, 3.6, 4.8], axis=1), 8, atol=0.05)
    assert np.linalg.norm(loop - np.roll(loop, 1, 0), axis=1).sum() == pytest.approx(16 * np.pi, rel=0.01)


def test_distances_to_a_sphere_are_signed_millimetres():
    grid = Grid.covering(np.zeros(3), (2.0, 1.0, 1.0), 20)
    exact = np.linalg.norm(grid.points(), axis=-1) - 12
    assert np.abs(distance_map(exact < 0, grid.spacing) - exact).mean() < 0.5
    assert np.allclose(ellipsoid(0, 12, 4000).signed_distance(np.array([[0, 0, 15.0], [8, 0, 0]])), [3, -4], atol=0.05)


def test_measures_of_nested_spheres_match_their_formulas():
    found = agreement(ellipsoid(0, 20, 8000), ellipsoid(0, 17, 8000), Grid.covering(np.zeros(3), 0.5, 23))
    assert found.dice == pytest.approx(2 * 17**3 / (17**3 + 20**3), abs=0.005)
    assert (found.detection, found.false_alarm) == pytest.approx((1, 1 - (17 / 20) ** 3), abs=0.005)
    assert (found.mean_surface_distance_mm, found.median_ray_distance_mm) == pytest.approx((3, 3), abs=0.2)
    assert (found.hausdorff_mm, found.hd95_mm) == pytest.approx((3, 3), abs=0.4)
    assert found.surface_dice == 0


def test_measures_of_a_shifted_sphere_match_their_formulas():
    found = agreement(ellipsoid([4, 0, 0], 15, 8000), ellipsoid(0, 15, 8000), Grid.covering(np.zeros(3), 0.5, 22))
    assert found.centroid_distance_mm == pytest.approx(4, abs=0.02)
    assert (found.mean_surface_distance_mm, found.hd95_mm, found.hausdorff_mm) == pytest.approx((2, 3.8, 4), abs=0.25)
    assert found.surface_dice == pytest.approx(0.5, abs=0.06)


def test_an_empty_result_scores_zero_and_has_no_distances():
    grid = Grid.covering(CENTRE, 2.0, 25)
    found = agreement(Voxels(np.zeros(grid.shape, bool), grid), ellipsoid(CENTRE, RADII), grid)
    assert (found.dice, found.hausdorff_mm) == (0, None)
