import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from shapecontour.core.progress import run_steps
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.measures import dice
from shapecontour.geometry.solids import ellipsoid
from shapecontour.linked.energy import RegionEnergy, fit_shape
from shapecontour.linked.pose import TEMPLATE_SPREAD_MM, Pose
from shapecontour.linked.shapes import CT, MRI, Aligned, Shape, ShapeModel

GRID = Grid.covering(np.zeros(3), 2.0, 50)


def pear(taper, scale=1.0):
    ball = ellipsoid(radii=(24, 19, 21))
    width = 1 + taper * ball.vertices[:, 2:] / 21
    return ball.with_vertices(scale * ball.vertices * np.hstack([width, width, np.ones_like(width)]))


def evidence_for(region):
    return Image(np.where(region.mask(GRID), 4, -4).astype(np.float32), GRID).smoothed(1.5)


@pytest.fixture(scope="module")
def opposed():
    """Patients whose CT gland is a tenth larger than their MRI gland, and tapers the other way."""
    tapers, scales = np.linspace(-0.4, 0.4, 6), (1.0, 0.8, 1.2, 0.9, 1.1, 1.0)
    return ShapeModel.of(
        {
            name: [Aligned.of(pear(sign * taper, growth * scale)) for taper, scale in zip(tapers, scales, strict=True)]
            for name, sign, growth in ((MRI, 1, 1.0), (CT, -1, 1.1))
        }
    )


@given(st.tuples(*[st.floats(12, 40)] * 3))
def test_the_pose_of_an_ellipsoid_has_its_centre_and_radii(radii):
    pose = Pose.of(ellipsoid((5, -70, 300), radii))
    assert np.allclose(pose.centre, (5, -70, 300), atol=0.1)
    assert np.allclose(pose.matrix[:3, :3] * TEMPLATE_SPREAD_MM * 5**0.5, np.diag(radii), atol=0.4)


def test_aligned_outlines_are_distance_maps_in_millimetres():
    distance = Aligned.of(ellipsoid(100, (30, 15, 20))).distance
    assert np.allclose(distance[15, 15, 22:27], np.arange(7, 12) * 2.5 - TEMPLATE_SPREAD_MM * 5**0.5, atol=0.7)


def test_weights_fitted_on_the_mri_give_the_linked_shape_and_size_on_the_ct(opposed):
    basis, on_mri, on_ct = opposed.by_modality[MRI], pear(0.3, 1.15), pear(-0.3, 1.15 * 1.1)
    start = Shape(basis, np.zeros(len(basis.components.modes)), Pose(np.array([3.0, -2, 2]), basis.strain))
    costs = []
    fitted = run_steps(fit_shape(start, evidence_for(on_mri), 150, MRI), lambda progress: costs.append(progress.cost))
    assert costs == sorted(costs, reverse=True)
    assert dice(fitted.mask(GRID), on_mri.mask(GRID)) > 0.96
    linked = opposed.linked_surface(fitted.surface(), fitted)
    linked = linked.with_vertices(linked.vertices - linked.centroid + on_ct.centroid)
    assert dice(linked.mask(GRID), on_ct.mask(GRID)) > 0.95
    assert dice(pear(0.3, 1.15 * 1.1).mask(GRID), on_ct.mask(GRID)) < 0.85


def test_weights_stay_within_three_standard_deviations():
    basis = ShapeModel.of({MRI: [Aligned.of(pear(taper)) for taper in (-0.08, 0, 0.08)]}).by_modality[MRI]
    start = Shape(basis, np.zeros(len(basis.components.modes)), Pose.of(pear(0.7)))
    assert np.abs(run_steps(fit_shape(start, evidence_for(pear(0.7)), 30, MRI)).weights).max() == pytest.approx(3)


def test_the_energy_gradient_agrees_with_finite_differences(shipped):
    energy = RegionEnergy(shipped.mean_shape((2, 1, -3)), evidence_for(pear(0.3)).smoothed(3), 150)
    parameters = np.random.default_rng(0).normal(0, 0.5, len(shipped.explained) + 12)
    expected = approx_fprime(parameters, lambda moved: energy(moved)[0], 1e-3)
    found = energy(parameters)[1]
    assert np.allclose(found[:-12], expected[:-12], atol=0.1)
    # The pose's part interpolates central differences of the image, so it is close but not exact.
    assert np.linalg.norm(found[-12:] - expected[-12:]) < 0.06 * np.linalg.norm(expected[-12:])


def test_the_modes_kept_explain_95_percent(shipped):
    assert shipped.explained[:-1].sum() < 0.95 <= shipped.explained.sum()


def test_one_weight_vector_changes_both_shapes(expert_model):
    mean, moved = expert_model.shapes_for(), expert_model.shapes_for([3])
    assert set(moved) == {MRI, CT}
    assert all(0.8 < dice(mean[name].mask(GRID), moved[name].mask(GRID)) < 0.995 for name in moved)
