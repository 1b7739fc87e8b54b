import numpy as np
import pytest
from dicom_cases import circle
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from shapecontour.geometry.contours import Contours
from shapecontour.geometry.contours_keyholes import with_keyholes
from shapecontour.geometry.contours_stacking import group_on_planes, own_spacing, stack
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.measures import dice

UP = np.array([0.0, 0.0, 1.0])
RADIUS = 20.0
HEIGHTS = np.arange(-19.0, 20.0, 2.0)
SPHERE = [circle(np.sqrt(RADIUS**2 - z**2), z, (0, 0)) for z in HEIGHTS]


def solid(loops):
    drawing = group_on_planes(loops, None)
    return stack(drawing, None, own_spacing([drawing]))[0]


def is_closed(mesh):
    directed = mesh.triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)
    return sorted(map(tuple, directed.tolist())) == sorted(map(tuple, directed[:, ::-1].tolist()))


@given(st.integers(0, 1000))
def test_a_sphere_drawn_on_any_planes_is_a_sphere_on_any_grid(seed):
    random = np.random.default_rng(seed)
    turn, centre = Rotation.random(rng=random), random.uniform(-300, 300, 3)
    sphere = solid([turn.apply(loop) + centre for loop in SPHERE])
    for region in (sphere, sphere.surface()):
        assert region.volume_cc == pytest.approx(4 / 3 * np.pi * RADIUS**3 / 1000, rel=0.006)
        assert np.allclose(region.centroid, centre, atol=0.05)
    assert np.abs(np.linalg.norm(sphere.surface().vertices - centre, axis=1) - RADIUS).mean() < 0.1
    for directions in (Rotation.random(rng=random).as_matrix(), turn.as_matrix().T[::-1] * random.choice([-1, 1])):
        grid = Grid.covering(centre, random.uniform(0.7, 2, 3), 24, directions)
        assert dice(sphere.mask(grid), np.linalg.norm(grid.points() - centre, axis=-1) < RADIUS) > 0.99


def test_each_piece_is_closed_and_ends_half_a_slice_past_its_last_contour():
    pieces = solid([circle(8, z) for z in (0, 3, 6, 30, 33, 36)])
    assert is_closed(pieces.surface())
    heights = pieces.surface().vertices[:, 2]
    assert (heights.min(), heights[heights < 20].max(), heights[heights > 20].min(), heights.max()) == (
        -1.5,
        7.5,
        28.5,
        37.5,
    )
    assert [len(plane) for plane in pieces.outlines(UP, np.array([-1.6, -1.4, 4.0, 7.4, 7.6]))] == [0, 1, 1, 1, 0]


@pytest.mark.parametrize("side", [1, -1])
def test_outlines_on_the_drawn_planes_are_the_drawn_loops(side):
    outlines = solid(SPHERE).outlines(side * UP, HEIGHTS)
    assert all(np.allclose(plane[0], loop) for plane, loop in zip(outlines, SPHERE[::side], strict=True))


def test_without_images_a_steady_wider_gap_is_a_thicker_slice():
    heights = [0, 3, 6, 9, 12, 15, 21, 27, 33]
    assert solid([circle(10, z, count=900) for z in heights]).volume_cc == pytest.approx(np.pi * 0.1 * 37.5, rel=1e-3)


@given(st.integers(0, 1000))
def test_any_polygon_fills_by_the_even_odd_rule(seed):
    corners = np.random.default_rng(seed).uniform(-10, 10, (9, 3)) * [1, 1, 0]
    grid = Grid.covering(np.zeros(3), (1, 0.1, 0.1), (0, 11, 11))
    spokes = (corners[:, :2] - grid.points()[0, ..., None, :2]) @ [1, 1j]
    windings = np.rint(np.angle(np.roll(spokes, -1, -1) / spokes).sum(-1) / (2 * np.pi))
    polygon = solid([corners])
    assert np.array_equal(polygon.mask(grid)[0], windings % 2 == 1)
    assert polygon.volume_cc == pytest.approx(np.sum(windings % 2) * 1e-5, rel=0.01)
    assert is_closed(polygon.surface())


def test_keyholes_keep_the_area_and_leave_no_loop_inside_another_but_islands():
    loops = [
        circle(radius, 0, centre)
        for radius, centre in [(2, (-8, 0)), (20, (0, 0)), (6, (-8, 0)), (4, (9, 3)), (3, (30, 0))]
    ]
    joined = with_keyholes(loops, UP)
    grid = Grid.covering(np.array([0.013, 0.017, 0]), (1, 0.3, 0.3), (0, 35, 35))
    assert len(joined) == 3
    assert np.array_equal(np.any([solid([loop]).mask(grid) for loop in joined], axis=0), solid(loops).mask(grid))


def test_an_empty_stack_answers_every_question():
    empty = Contours.empty()
    assert (empty.is_empty, empty.volume_cc, empty.outlines(UP, np.zeros(1))) == (True, 0, [[]])
    assert not empty.mask(Grid.covering(np.zeros(3), 1, 2)).any()
    assert empty.surface().is_empty


def lying_cylinder(heights, radius=12.0):
    half_widths = np.sqrt(np.maximum(radius**2 - heights**2, 1e-4))
    return [
        np.array([[-w, -12, z], [w, -12, z], [w, 12, z], [-w, 12, z]])
        for w, z in zip(half_widths, heights, strict=True)
    ]


THICK = np.arange(-12.0, 12.1, 3.0)
SHAPES = {
    "sphere": [circle(np.sqrt(max(144 - z**2, 1e-2)), z, (0, 0)) for z in THICK],
    "sphere between slices": [circle(np.sqrt(144 - z**2), z, (0, 0)) for z in THICK[:-1] + 1],
    "lying cylinder": lying_cylinder(THICK),
    "slanting tube": [circle(3, z, (z, 0)) for z in THICK],
    "ring that closes": [circle(12, z, (0, 0)) for z in THICK] + [circle(9, z, (0, 0)) for z in THICK[:4]],
    "island that ends": [circle(6, z, (0, 0)) for z in THICK] + [circle(6, z, (25, 0)) for z in THICK[3:5]],
}


@pytest.mark.parametrize("name", SHAPES)
def test_contours_on_thick_slices_have_one_volume_on_any_grid(name):
    region = solid(SHAPES[name])
    assert region.surface().volume_cc == pytest.approx(region.volume_cc, rel=0.015)
    for directions in (np.eye(3)[::-1], Rotation.random(rng=0).as_matrix()):
        grid = Grid.covering(region.corners(), (0.25, 0.3, 0.3), 1.1, directions)
        assert region.mask(grid).sum() * grid.voxel_volume / 1000 == pytest.approx(region.volume_cc, rel=0.015)


def test_an_island_keeps_its_own_volume_and_lends_none_to_its_neighbour():
    region = solid(SHAPES["island that ends"])
    grid = Grid.covering(np.array([25.0, 0, 0]), 0.25, (12.1, 9, 9))
    assert region.mask(grid).sum() * grid.voxel_volume == pytest.approx(np.pi * 36 * 6, rel=0.03)


@pytest.mark.parametrize("radius", [3.5, 12.0])
def test_a_mask_has_one_volume_on_any_grid(radius):
    coarse = Grid.covering(np.zeros(3), (3, 1, 1), 15)
    mask = np.linalg.norm(coarse.points() - 0.2, axis=-1) < radius
    region = Voxels(mask, coarse)
    assert np.array_equal(region.mask(coarse), mask)
    halved, turned = Grid.covering(np.zeros(3), coarse.spacing / 2, 15), Rotation.random(rng=0).as_matrix()
    for grid, within in ((halved, 0.2 / radius), (Grid.covering(np.zeros(3), 0.3, 15, turned), 0.01)):
        assert region.mask(grid).sum() * grid.voxel_volume / 1000 == pytest.approx(region.volume_cc, rel=within)
