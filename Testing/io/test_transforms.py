import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from shapecontour.errors import InputError
from shapecontour.geometry.dense_transform import DenseTransform, Field, affine_matrix, affine_transform
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.rigid import rigid_matrix
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.writer import write_series
from shapecontour.io.images import read_image
from shapecontour.io.transforms import read_transform, write_transform

RIGID = rigid_matrix(np.array([4, -7, 3, 0.05, 0.02, -0.08]), np.zeros(3))
POINTS = np.random.default_rng(0).uniform(-25, 25, (40, 3))


def swirl(strength=5.0):
    grid = Grid.covering(np.zeros(3), 4.0, 60.0)
    nodes = grid.points()
    vectors = strength * np.exp(-(nodes**2).sum(-1, keepdims=True) / 700) * np.sin(nodes[..., [1, 2, 0]] / 15 + 1)
    return DenseTransform(RIGID, Field(vectors.astype(np.float32), grid))


def mapped(transform, points=POINTS):
    return np.array([transform.TransformPoint(point) for point in points.tolist()])


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Two series whose voxels hold a hundred times their own x and y."""
    folder, grid = tmp_path_factory.mktemp("scans"), Grid.covering(np.zeros(3), (3, 2, 2), 60.0)
    for axis, name in enumerate(("fixed", "moving")):
        image = Image(100 * grid.points()[..., axis], grid)
        write_series(image, folder / name, modality="CT", patient_id="1", patient_name="A^B", date="20260302")
    return read_image(folder / "fixed"), read_image(folder / "moving")


@given(st.floats(-12, 12))
def test_a_dense_transform_is_itks_and_has_an_inverse(strength):
    transform = swirl(strength)
    assert transform.forward(POINTS) == pytest.approx(mapped(transform.to_sitk()), abs=1e-3)
    assert transform.inverse(transform.forward(POINTS)) == pytest.approx(POINTS, abs=0.03)


def test_the_jacobian_of_a_linear_field_is_its_determinant():
    grid, matrix = Grid.covering(np.zeros(3), (4, 3, 2), 12.0), np.array([[0.2, 0.1, 0], [0, -0.3, 0.1], [0.1, 0, 0.4]])
    jacobians = Field((grid.points() @ matrix).astype(np.float32), grid).jacobians()
    assert jacobians == pytest.approx(np.linalg.det(np.eye(3) + matrix), abs=1e-4)


@pytest.mark.parametrize("ending", [".h5", ".nrrd", ".dcm"])
@pytest.mark.parametrize("is_rigid", [True, False])
def test_every_format_reads_back_the_same(scans, tmp_path, ending, is_rigid):
    transform, path = affine_transform(RIGID) if is_rigid else swirl().to_sitk(), tmp_path / f"fusión{ending}"
    write_transform(transform, path, scans[0], scans[1].source)
    assert mapped(read_transform(path, scans[0].source, scans[1].source)) == pytest.approx(mapped(transform), abs=0.01)


@pytest.mark.parametrize("is_rigid", [True, False])
def test_a_registration_conforms_runs_both_ways_and_knows_its_scans(scans, program, tmp_path, is_rigid):
    transform, path = affine_transform(RIGID) if is_rigid else swirl().to_sitk(), tmp_path / "reg.dcm"
    fixed, moving = (scan.source for scan in scans)
    write_transform(transform, path, scans[0], moving)
    verdict = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True).stderr
    assert "SpatialRegistration" in verdict and "Error" not in verdict
    assert mapped(read_transform(path, moving, fixed), mapped(transform)) == pytest.approx(POINTS, abs=0.15)
    with pytest.raises(InputError, match="registration of other scans"):
        read_transform(path, fixed, replace(moving, frame_of_reference="1.2.3", files=()))
    with pytest.raises(InputError, match="has none"):
        write_transform(transform, tmp_path / "other.dcm", scans[0], Source("a.nii"))


def test_plastimatch_warps_by_the_field_as_we_do(scans, program, tmp_path):
    transform = swirl()
    write_transform(transform.to_sitk(), tmp_path / "field.nrrd", scans[0], scans[1].source)
    sitk.WriteImage(scans[1].with_values(scans[1].values.astype(np.float32)).to_sitk(), tmp_path / "scan.mha")
    options = ["--input", "scan.mha", "--fixed", "scan.mha", "--xf", "field.nrrd", "--output-img", "warped.mha"]
    subprocess.run([program("plastimatch"), "warp", *options], cwd=tmp_path, capture_output=True, check=True)
    warped = read_image(tmp_path / "warped.mha").crop((slice(10, -10),) * 3)
    assert warped.values / 100 == pytest.approx(transform.forward(warped.grid.points())[..., 1], abs=0.05)


def test_ihe_ros_sample_turns_its_second_frame_into_its_first(shared):
    [path] = (shared / "data/dicom/ihe_registration").iterdir()
    first, second = pydicom.dcmread(path, force=True).RegistrationSequence
    fixed, moving = (Source(frame_of_reference=item.FrameOfReferenceUID) for item in (second, first))
    stored = second.MatrixRegistrationSequence[0].MatrixSequence[0].FrameOfReferenceTransformationMatrix
    assert affine_matrix(read_transform(path, fixed, moving)) == pytest.approx(np.reshape(stored, (4, 4)), abs=1e-6)
