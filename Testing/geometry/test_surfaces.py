import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shapecontour.geometry.contacts import Contact, lasting_contacts, resolve_overlaps, shares_inside
from shapecontour.geometry.crossing import crossing_triangles, untangled
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet, Voxels
from shapecontour.geometry.measures import dice
from shapecontour.geometry.remeshing import even_surface
from shapecontour.geometry.solids import ellipsoid

seeds = st.integers(0, 2**31)
FINE = Grid.covering(np.zeros(3), 0.5, (22, 22, 40))


def crosses_itself(mesh):
    """Every edge against every triangle, by Cramer's rule."""
    a, b, c = mesh.vertices[mesh.triangles.T]
    for edge in mesh.edges:
        start, end = mesh.vertices[edge]
        systems = np.stack([b - a, c - a, np.broadcast_to(start - end, a.shape)], -1)
        usable = ~np.isin(mesh.triangles, edge).any(1) & (np.abs(np.linalg.det(systems)) > 1e-9)
        u, v, t = np.linalg.solve(systems[usable], (start - a[usable])[..., None])[..., 0].T
        if ((u > 0) & (v > 0) & (u + v < 1) & (t > 0) & (t < 1)).any():
            return True
    return False


def dented(seed):
    """A flattened ball with one side pushed toward the other, often through it."""
    rng = np.random.default_rng(seed)
    ball = ellipsoid(0, (14, 14, 5), 250)
    site = ball.vertices[rng.integers(250)]
    closeness = np.exp(-((ball.vertices - site) ** 2).sum(1) / rng.uniform(15, 60))
    return ball.with_vertices(ball.vertices + closeness[:, None] * (rng.normal(0, 5, 3) - site))


@settings(max_examples=12)
@given(seeds)
def test_self_crossing_is_found_exactly_when_brute_force_finds_it(seed):
    mesh = dented(seed)
    assert (len(crossing_triangles(mesh)) > 0) == crosses_itself(mesh)


def test_a_folded_surface_is_untangled_and_keeps_its_shape():
    folded = [mesh for mesh in map(dented, range(8)) if len(crossing_triangles(mesh))]
    assert len(folded) >= 3
    for mesh in folded:
        sound = untangled(mesh)
        assert not crosses_itself(sound)
        assert dice(sound.mask(FINE), mesh.mask(FINE)) > 0.85


def test_a_surface_crumpled_to_a_speck_survives_being_settled():
    ball = ellipsoid(0, 15, 300)
    speck = ball.with_vertices(np.random.default_rng(0).normal(0, 0.2, ball.vertices.shape))
    crumpled, _ = resolve_overlaps([speck, ellipsoid([14, 0, 0], 14, 300)], [Contact(0, 1, nested=False)])
    assert not crumpled.is_empty


@settings(max_examples=8)
@given(st.floats(0.1, 9))
def test_overlapping_neighbours_are_parted_with_equal_losses(depth):
    balls = [ellipsoid([side * (15 - depth / 2), 0, 0], 15, 700) for side in (-1, 1)]
    left, right = resolve_overlaps(balls, [Contact(0, 1, nested=False)])
    assert not (left.mask(FINE) & right.mask(FINE)).any()
    assert left.volume_cc == pytest.approx(right.volume_cc, rel=0.02)
    assert dice(left.mask(FINE) | right.mask(FINE), balls[0].mask(FINE) | balls[1].mask(FINE)) > 0.97


def test_a_structure_that_pokes_out_of_its_margin_is_nested_again():
    inner, outer = resolve_overlaps(
        [ellipsoid([8, 0, 0], 12, 600), ellipsoid(0, 16, 900)], [Contact(0, 1, nested=True)]
    )
    assert not (inner.mask(FINE) & ~outer.mask(FINE)).any()


def test_only_relations_that_hold_on_every_day_count():
    def day(third_x):
        return shares_inside([ellipsoid(0, 8), ellipsoid(0, 14), ellipsoid([third_x, 0, 0], 10)])

    assert set(lasting_contacts(np.array([day(30)]))) == {(0, 1, True), (0, 2, False), (1, 2, False)}
    assert set(lasting_contacts(np.array([day(30), day(19)]))) == {(0, 1, True), (0, 2, False)}


def test_remeshing_thick_slices_recovers_the_smooth_ellipsoid():
    exact, slices = ellipsoid(0.7, (24, 17, 19), 5000), Grid.covering(np.zeros(3), (3, 1, 1), 30)
    mesh = even_surface(Voxels(exact.mask(slices), slices))
    assert np.abs(exact.signed_distance(mesh.vertices)).mean() < 0.25
    assert mesh.volume_cc == pytest.approx(exact.volume_cc, rel=0.01)


def test_remeshing_keeps_holes_and_pieces():
    grid = Grid.covering(np.zeros(3), 1.0, (25, 28, 28))
    x, y, z = np.moveaxis(grid.points(), -1, 0)
    rings = np.minimum(*(np.hypot(np.hypot(x, y) - 17, z - height) - 6 for height in (-10, 10)))
    mesh = even_surface(LevelSet(Image(rings, grid)))
    assert len(mesh.vertices) - len(mesh.edges) + len(mesh.triangles) == 0
    assert mesh.volume_cc == pytest.approx(2 * 2 * np.pi**2 * 17 * 6**2 / 1000, rel=0.02)
    assert len(crossing_triangles(mesh)) == 0
