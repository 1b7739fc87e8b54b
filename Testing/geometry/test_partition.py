import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.partition import Part
from shapecontour.geometry.solids import ellipsoid

BALL = ellipsoid(0, 20, 2000)


def area(loops, normal):
    return sum(np.cross(loop, np.roll(loop, -1, 0)).sum(0) @ normal / 2 for loop in loops)


def test_two_balls_share_a_lens_of_the_known_volume():
    inner, outer = (Part(BALL, ellipsoid((20, 0, 0), 20, 2000), side) for side in (True, False))
    assert inner.volume_cc == pytest.approx(5 * np.pi * 20**3 / 12 / 1000, rel=0.01)
    assert inner.surface().volume_cc == pytest.approx(inner.volume_cc, rel=0.01)
    assert inner.centroid == pytest.approx((10, 0, 0), abs=0.1)
    assert inner.volume_cc + outer.volume_cc == pytest.approx(BALL.volume_cc)


@given(st.integers(0, 10**6))
def test_the_parts_outlines_fill_the_whole_and_enclose_their_own_voxels(seed):
    """The divider may cross the ball, cut it in three, lie within it or miss it."""
    rng = np.random.default_rng(seed)
    divider = ellipsoid(rng.normal(0, 8, 3), rng.uniform(4, 35, 3), 300)
    grid = Grid.covering(BALL.vertices, (7, 0.25, 0.25), directions=Rotation.random(rng=rng).as_matrix())
    normal, heights = grid.directions[0], grid.slice_heights
    whole = np.array([area(loops, normal) for loops in BALL.outlines(normal, heights)])
    parts = [Part(BALL, divider, side) for side in (True, False)]
    areas = np.array([[area(loops, normal) for loops in part.outlines(normal, heights)] for part in parts])
    assert areas.sum(0) == pytest.approx(whole, abs=0.01)
    for part, own in zip(parts, areas, strict=True):
        assert np.abs(own) == pytest.approx(part.mask(grid).sum((1, 2)) * 0.25**2, abs=2.5)
