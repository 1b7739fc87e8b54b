import numpy as np
import pytest

from shapecontour import distmatch
from shapecontour.distmatch import histograms
from shapecontour.distmatch.rings import corresponding_rings, ring_mesh
from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.solids import ellipsoid


def spike(bin_number):
    return np.eye(histograms.BINS)[bin_number]


def test_the_cdf_distance_of_two_plain_images_is_the_gap_between_their_bins():
    assert histograms.cdf_distance(spike(99), spike(98)) == 1
    assert histograms.cdf_distance(spike(99), spike(0)) == 99
    assert histograms.cdf_distance((spike(0) + spike(1)) / 2, spike(1)) == pytest.approx(0.5**1.2)


def test_the_bins_span_minus_160_to_240_hounsfield_units():
    values = np.array([[[-1000, -160, -156, 40, 239, 3000]]], np.int16)
    assert histograms.binned_intensities(Image(values, None)).values.tolist() == [[[0, 0, 1, 50, 99, 99]]]


def test_the_surface_integral_matches_finite_differences():
    grid = Grid.covering(np.zeros(3), 0.5, 28)
    x, y, z = np.moveaxis(grid.points(), -1, 0)
    bins = histograms.binned_intensities(Image(4 * x + 60 * np.cos(y / 9) + 0.15 * z**2, grid))
    mesh = ellipsoid(0, (18, 15, 20), 1500)
    wanted = histograms.histogram_inside(bins, ellipsoid((6, 3, 2), 12))
    modes = np.array([np.broadcast_to([1.0, 0, 0], mesh.vertices.shape), mesh.normals, mesh.vertices * [0, 0.05, 0]])

    def cost(move):
        return histograms.cdf_distance(
            histograms.without_gas(histograms.histogram_inside(bins, mesh.with_vertices(mesh.vertices + move))), wanted
        )

    differences = [(cost(0.5 * mode) - cost(-0.5 * mode)) for mode in modes]
    assert histograms.distance_gradient(bins, mesh, modes, wanted) == pytest.approx(differences, rel=0.05)


def test_the_model_histogram_comes_from_the_blocks_that_lie_in_the_organ():
    grid = Grid.covering(np.zeros(3), 1.0, 45)
    bins = histograms.binned_intensities(Image(np.where(ellipsoid(0, 28).mask(grid), 50, -100), grid))
    start = ellipsoid((18, 0, 0), 26)
    assert histograms.histogram_inside(bins, start)[52] < 0.7
    assert histograms.model_histogram(bins, start, spike(50)[None])[52] > 0.98


def test_rings_lie_on_the_drawn_surface_and_start_at_its_front():
    exact = ellipsoid((5, -8, 30), (24, 17, 20), 4000)
    rings = corresponding_rings(exact, Grid.covering(exact.vertices, (3, 1, 1), 8))
    assert rings.shape == (20, 20, 3)
    assert np.abs(exact.signed_distance(rings[1:-1].reshape(-1, 3))).max() < 0.6
    assert np.allclose(rings[:, 0, 0], 5, atol=0.6)
    assert (rings[:, 0, 1] < -8).all()
    assert ring_mesh(rings).volume_cc == pytest.approx(exact.volume_cc, rel=0.04)


def test_the_descent_lowers_its_cost_and_improves_on_the_mean_shape(today, model, scores):
    steps = []
    found = distmatch.segment(today.image, model, "global", progress=steps.append)
    costs = [step.cost for step in steps if step.cost is not None]
    assert len(costs) > 1
    assert costs == sorted(costs, reverse=True)
    assert np.mean(scores(found)) > np.mean(scores(distmatch.segment(today.image, model, "mean")))


def test_one_scan_is_refused(today, planning_model):
    with pytest.raises(InputError, match="two or more scans"):
        distmatch.segment(today.image, planning_model, "global")
