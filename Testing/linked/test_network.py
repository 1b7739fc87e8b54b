import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.special import expit

from shapecontour import linked
from shapecontour.core.progress import run_steps
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.measures import dice
from shapecontour.unet import loss, network, views
from shapecontour.unet.training import learn_networks


@pytest.mark.parametrize(("taps", "as_3d"), [((3, 3), (1, 3, 3)), ((3,), (3, 1, 1)), ((), (1, 1, 1))])
def test_convolutions_agree_with_scipy(taps, as_3d):
    rng = np.random.default_rng(0)
    values, kernel = rng.normal(size=(5, 17, 16, 3)), rng.normal(size=(*taps, 3, 2))
    found = network._convolve(network._taps(values, kernel.ndim), kernel, values.shape)
    for out in range(2):
        parts = [
            ndimage.correlate(values[..., k], kernel[..., k, out].reshape(as_3d), mode="constant") for k in range(3)
        ]
        assert np.allclose(found[..., out], sum(parts))


def test_every_gradient_agrees_with_finite_differences():
    rng = np.random.default_rng(0)
    weights = {name: array.astype(float) for name, array in network.initial_weights(3, (3, 4, 5, 6), rng).items()}
    features = rng.normal(size=(8, 16, 32, 3))
    run = network.ForwardPass(weights, features, learning=True)
    slope = rng.normal(size=run.log_odds.shape)
    gradients = run.backward(slope)
    for name, array in weights.items():
        nudge = rng.normal(size=array.shape)
        moved = network.ForwardPass(weights | {name: array + 1e-8 * nudge}, features).log_odds
        expected = ((moved - run.log_odds) * slope).sum() / 1e-8
        assert (gradients[name] * nudge).sum() == pytest.approx(expected, rel=1e-3, abs=1e-4), name


def test_the_gradient_of_the_loss_with_zones_agrees_with_finite_differences():
    rng = np.random.default_rng(0)
    log_odds, nudge = rng.normal(size=(2, 3, 8, 8, 2))
    answers, known = rng.random((2, 3, 8, 8, 2))

    def value(at):
        found = expit(at)
        total = -(known * (answers * np.log(found) + (1 - answers) * np.log(1 - found))).sum(-1).mean()
        for share in (lambda p: p[..., 0] * p[..., 1], lambda p: p[..., 0] * (1 - p[..., 1])):
            own, wanted, weights = share(found), share(answers), known[..., 0]
            overlap, size = (2 * weights * own * wanted).sum(), (weights * (own**2 + wanted**2)).sum()
            total += loss.DICE_WEIGHT * (
                1 - (overlap + loss.DICE_SMOOTHING_VOXELS) / (size + loss.DICE_SMOOTHING_VOXELS)
            )
        return total

    expected = (value(log_odds + 1e-6 * nudge) - value(log_odds - 1e-6 * nudge)) / 2e-6
    assert (loss.loss_gradient(log_odds, answers, known) * nudge).sum() == pytest.approx(expected, rel=1e-5)


def test_learning_finds_an_unseen_gland_and_repeats_exactly(cases, patient):
    scans = [(case.mri, case.mri_gland.region, None) for case in cases[:2]]
    networks = run_steps(learn_networks(scans, linked.Recipe((4,), 1, (6, 12, 12), 120)))
    scan, gland = views.prepared(patient.mri), patient.mri_gland.region
    grid = views.close_up_grid(scan.grid, views.Extent.of(gland.mask(scan.grid), scan.grid))
    features = views.features(scan.resampled(grid).values, scan.grid.contains(grid.points()))
    assert (
        dice(network.ForwardPass(networks.close_up, features).log_odds[..., 0] > 0, gland.mask(views.output_grid(grid)))
        > 0.7
    )
    first, second = (run_steps(learn_networks(scans, linked.Recipe((4,), 3, (4,), 3))) for _ in range(2))
    assert all(np.array_equal(array, second.close_up[name]) for name, array in first.close_up.items())


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([1, -1])] * 3))
def test_any_storage_order_is_turned_upright_without_moving_a_voxel(order, signs):
    grid = Grid((4, 5, 6), np.array([3.0, -8, 20]), np.array([[0, 0.9, 3], [0, 1, -0.3], [0.5, 0, 0]]))
    image = Image(np.arange(120.0).reshape(grid.shape), grid)
    stored = Image(
        image.values.transpose(order), Grid(tuple(np.take(grid.shape, order)), grid.origin, grid.axes[order])
    )
    turned = stored.crop(tuple(slice(None, None, sign) for sign in signs)).upright()
    assert turned.grid.matches(grid)
    assert np.array_equal(turned.values, image.values)


@given(st.tuples(*[st.floats(0.5, 4)] * 3))
def test_reducing_keeps_a_linear_ramp_in_place(spacing):
    grid = Grid.covering(np.array([[0.0, 0, 0], [11, 12, 13]]), (1.0, 0.7, 0.5))
    small = Image(grid.points() @ [1, 2, 3], grid).downsample(spacing, excess=0.01)
    assert np.allclose(small.values, small.grid.points() @ [1, 2, 3], atol=1e-3)
