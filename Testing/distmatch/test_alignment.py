import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from shapecontour.distmatch.preparation import aligned_scan
from shapecontour.distmatch.sampling import values_and_gradients
from shapecontour.geometry.filters import blurred
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import apply_affine

seeds = st.integers(0, 2**31)


@given(seeds)
def test_values_match_scipy_and_gradients_match_finite_differences(seed):
    rng = np.random.default_rng(seed)
    grid = Grid.covering(np.zeros(3), rng.uniform(1, 3, 3), 9, Rotation.random(rng=rng).as_matrix())
    image = Image(rng.normal(size=grid.shape).astype(np.float32), grid)
    points = grid.to_points(rng.integers(0, 5, (50, 3)) + rng.uniform(0.1, 0.9, (50, 3)))
    values, gradients = values_and_gradients(image, points.T.astype(np.float32))
    differences = [(image.sample(points + step) - image.sample(points - step)) / 0.02 for step in 0.01 * np.eye(3)]
    assert np.allclose(values, image.sample(points), atol=1e-4)
    assert np.allclose(gradients, differences, atol=2e-3)


def test_binning_and_blurring_keep_a_spot_in_place_and_widen_it_as_asked():
    grid = Grid.covering(np.zeros(3), (2.0, 1.0, 0.7), 30)
    spot = Image(np.exp(-((grid.points() - [2, -3, 1]) ** 2).sum(-1) / (2 * 3.0**2)).astype(np.float32), grid)
    wide = blurred(spot.downsample(2.0, 0.35), 4.0)
    points, mass = wide.grid.points().reshape(-1, 3), wide.values.ravel()
    assert np.allclose(np.average(points, 0, mass), [2, -3, 1], atol=0.01)
    assert np.allclose(np.sqrt(np.cov(points.T, aweights=mass).diagonal()), 5.0, atol=0.05)


@settings(max_examples=10)
@given(seed=seeds)
def test_any_offset_and_a_set_up_rotation_are_recovered(seed, days, planning_model):
    rng, motion = np.random.default_rng(seed), np.eye(4)
    motion[:3, :3] = Rotation.from_rotvec(rng.uniform(-6, 6, 3), degrees=True).as_matrix()
    motion[:3, 3] = rng.uniform(-900, 900, 3)
    alignment = aligned_scan(days[0].image.moved(motion), planning_model.reference).alignment
    points = planning_model.template.vertices
    assert np.abs(apply_affine(alignment.to_model @ motion, points) - points).max() < 0.5
