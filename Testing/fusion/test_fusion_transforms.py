import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from shapecontour import fusion
from shapecontour.errors import InputError
from shapecontour.fusion.transforms import jacobian_range, require_usable
from shapecontour.geometry.bspline import deformable_transform
from shapecontour.geometry.dense_transform import Field
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.measures import dice
from shapecontour.geometry.solids import ellipsoid


def wave(height, centre, matrix=None):
    """Shifts x by `height * sin(x / 12)` near `centre`, so that the Jacobian runs over 1 +- height / 12."""
    domain = Grid.covering(centre, 6.0, margin=48)
    matrix = np.eye(4) if matrix is None else matrix
    return deformable_transform(matrix, lambda grid: height * np.sin(grid.points() / 12) * (1, 0, 0), domain)


def test_the_jacobian_range_is_the_analytic_one():
    box = np.array([[-45.0] * 3, [45.0] * 3])
    assert jacobian_range(wave(6, np.zeros(3)), box, 2.0) == pytest.approx((0.5, 1.5), abs=0.01)


def test_a_deformation_fades_out_without_a_tear():
    line = np.arange(-140, 140, 0.5)[:, None] * (1, 0, 0)
    shifts = fusion.to_mri(line, wave(6, np.zeros(3))) - line
    assert np.abs(np.diff(shifts, axis=0)).max() < 0.3
    assert not shifts[[0, -1]].any()


@given(st.integers(0, 10_000))
def test_points_go_to_the_mri_and_back(pair, seed):
    rng, matrix = np.random.default_rng(seed), np.eye(4)
    matrix[:3] = np.column_stack([Rotation.random(rng=rng).as_matrix(), rng.normal(0, 500, 3)])
    transform, points = (
        wave(rng.uniform(0, 8), pair.ct.grid.centre, matrix),
        pair.ct.grid.centre + rng.normal(0, 50, (30, 3)),
    )
    assert fusion.to_ct(fusion.to_mri(points, transform), transform, pair.ct) == pytest.approx(points, abs=0.05)


def test_a_carried_solid_holds_the_points_that_map_into_the_original(pair):
    grid = Grid.covering(pair.ct.grid.centre, 0.7, margin=36)
    solid, transform = ellipsoid(grid.centre, (25, 18, 20), 4000), wave(5, grid.centre)
    distance = np.linalg.norm(
        (fusion.to_mri(grid.points()[::3, ::3, ::3], transform) - grid.centre) / (25, 18, 20), axis=-1
    )
    assert dice(fusion.carry_region(solid, transform, pair.ct).mask(grid)[::3, ::3, ::3], distance < 1) > 0.99


@pytest.mark.parametrize("name", ["fusion.h5", "fusión 1.tfm"])
def test_a_saved_transform_opens_in_simpleitk_and_here(pair, automatic, gland_points, tmp_path, name):
    automatic.save(tmp_path / name)
    plain = shutil.copyfile(tmp_path / name, tmp_path / name.replace("ó", "o").replace("fusion", "plain"))
    # On Windows, SimpleITK itself cannot open a name with an accent.
    for loaded in (sitk.ReadTransform(str(plain)), fusion.read_transform(tmp_path / name, pair.mri, pair.ct)):
        assert fusion.to_mri(gland_points, loaded) == pytest.approx(fusion.to_mri(gland_points, automatic.transform))
    shouted = shutil.copyfile(tmp_path / name, tmp_path / f"copy {name}".upper())
    assert fusion.read_transform(shouted, pair.mri, pair.ct).GetParameters() == loaded.GetParameters()
    assert (tmp_path / name).stat().st_size < 1.5e6
    with pytest.raises(InputError, match="already exists"):
        automatic.save(tmp_path / name)


def test_slicer_loads_the_transform_and_its_own_copy_comes_back(pair, automatic, gland_points, tmp_path):
    slicer = pytest.importorskip("slicer")
    automatic.save(tmp_path / "fusion.h5")
    node, storage = slicer.vtkMRMLTransformNode(), slicer.vtkMRMLTransformStorageNode()
    storage.SetFileName(str(tmp_path / "fusion.h5"))
    assert storage.ReadData(node)
    ras, expected = np.array([-1, -1, 1]), fusion.to_mri(gland_points, automatic.transform)
    in_slicer = [node.GetTransformFromParent().TransformDoublePoint(point) for point in gland_points * ras]
    assert in_slicer * ras == pytest.approx(expected, abs=0.01)
    storage.SetFileName(str(tmp_path / "again.h5"))
    assert storage.WriteData(node)
    again = fusion.read_transform(tmp_path / "again.h5", pair.mri, pair.ct)
    assert fusion.to_mri(gland_points, again) == pytest.approx(expected, abs=0.01)


def test_transforms_that_fold_mirror_or_miss_are_refused(pair, tmp_path):
    centre, onto_mri = pair.ct_gland.region.centroid, np.eye(4)
    onto_mri[:3, 3] = -centre
    refused = {
        "folds or mirrors": wave(15, centre, onto_mri),
        "falls to -1.00": sitk.AffineTransform((-1, 0, 0, 0, 1, 0, 0, 0, 1), (-centre).tolist(), centre.tolist()),
        "is not inverted": sitk.TranslationTransform(3, (900, 0, 0)),
        "not a 3D transform": sitk.Euler2DTransform(),
    }
    for message, transform in refused.items():
        sitk.WriteTransform(transform, str(tmp_path / "brought.h5"))
        with pytest.raises(InputError, match=message):
            fusion.read_transform(tmp_path / "brought.h5", pair.mri, pair.ct)


def test_a_missing_or_cut_transform_file_is_refused(pair, automatic, tmp_path):
    path = tmp_path / "fusion.h5"
    with pytest.raises(InputError, match="does not exist"):
        fusion.read_transform(path, pair.mri, pair.ct)
    automatic.save(path)
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(InputError, match="not a transform of a kind"):
        fusion.read_transform(path, pair.mri, pair.ct)


def test_a_field_that_ends_at_the_edge_of_the_ct_does_not_fold_there(pair):
    ct, shift = pair.ct.grid, pair.mri.grid.centre - pair.ct.grid.corners()[0] + (0, 0, -40)
    nodes = Grid((20, 20, 20), ct.to_points(np.divide(ct.shape, 40) - 0.5), ct.axes * np.divide(ct.shape, 20)[:, None])
    field = sitk.DisplacementFieldTransform(Field(np.broadcast_to(shift, (20, 20, 20, 3)), nodes).to_sitk())
    assert require_usable(field, pair.mri, pair.ct, "It") == pytest.approx((1, 1))
    past_the_edge = ct.to_points([-2, 5, 5])
    for transform in (field, sitk.CompositeTransform([sitk.AffineTransform(3), field])):
        read = fusion.read_transform(transform, pair.mri, pair.ct)
        assert fusion.to_ct(past_the_edge + shift, read, pair.ct) == pytest.approx(past_the_edge, abs=0.05)
