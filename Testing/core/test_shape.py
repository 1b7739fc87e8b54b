import numpy as np
import pytest

from shapecontour.core.progress import Progress, portion, run_steps
from shapecontour.geometry.components import principal_components
from shapecontour.geometry.correction import bent_through
from shapecontour.geometry.crossing import crossing_triangles
from shapecontour.geometry.solids import ellipsoid

SAMPLES = np.random.default_rng(0).normal(size=(7, 40, 3)) * np.linspace(0.1, 3, 7)[:, None, None]


def test_principal_components_agree_with_the_singular_value_decomposition():
    components = principal_components(SAMPLES)
    _, values, vectors = np.linalg.svd((SAMPLES - SAMPLES.mean(0)).reshape(7, -1), full_matrices=False)
    assert np.allclose(np.abs(components.modes.reshape(6, -1)), np.abs(values[:6, None] * vectors[:6]) / np.sqrt(6))
    weights = np.linalg.lstsq(components.modes.reshape(6, -1).T, (SAMPLES[2] - components.mean).ravel())[0]
    assert np.allclose(components.instance(weights), SAMPLES[2])


def test_the_fewest_modes_that_reach_the_variance_are_kept():
    explained = principal_components(SAMPLES, variance=0.8).explained
    assert explained[:-1].sum() < 0.8 <= explained.sum()


def test_one_sample_has_a_mean_and_no_modes():
    components = principal_components(SAMPLES[:1])
    assert len(components.modes) == 0
    assert np.array_equal(components.instance(np.empty(0)), SAMPLES[0])


def test_a_bent_surface_passes_through_the_points_and_stays_put_far_away():
    ball, points = ellipsoid(0, 20, 2000), np.array([[27.0, 0, 0], [0, 15, 3]])
    bent = bent_through(ball, points)
    assert np.abs(bent.signed_distance(points)).max() < 0.2
    assert abs(bent.signed_distance(np.array([[-14.14, -14.14, 0]]))[0]) < 0.2
    assert len(crossing_triangles(bent)) == 0


def test_a_portion_rescales_progress_and_passes_the_result_on():
    def job():
        yield Progress("half", 0.5)
        return "done"

    seen = []
    assert run_steps(portion(job(), 0.2, 0.6), seen.append) == "done"
    assert [progress.fraction for progress in seen] == [pytest.approx(0.4)]
