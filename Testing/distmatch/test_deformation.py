"""The day's dense transform, against the phantom's known motion and against other programs."""

import subprocess

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial import KDTree

import shapecontour as sc
from shapecontour import distmatch
from shapecontour.geometry.measures import dice
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.writer import write_series
from shapecontour.io.transforms import read_transform


def gaps(deformation, organs, model):
    """For each organ, how far its surface lands from the planned one, at the 99th percentile."""
    for organ, planned in zip(organs, model.planning_surfaces, strict=True):
        landed = deformation.to_planning(organ.region.surface().vertices)
        nearest = KDTree(planned.vertices).query(landed)[1]
        yield np.percentile(np.abs(((landed - planned.vertices[nearest]) * planned.normals[nearest]).sum(1)), 99)


def test_organs_land_on_their_planned_outlines(result, model):
    assert max(gaps(result.deformation, result.organs, model)) < 1.5


def test_the_gland_which_only_shifts_is_shifted_throughout(result, days, today):
    before, after = days[0].structures[0], today.structures[0]
    offsets = np.random.default_rng(0).uniform(-9, 9, (200, 3))
    expected = before.centroid + offsets @ result.deformation.bone[:3, :3].T
    assert np.linalg.norm(result.deformation.to_planning(after.centroid + offsets) - expected, axis=1).mean() < 1


def test_bone_is_rigid(result, today):
    bone = today.image.grid.to_points(np.argwhere(today.image.values > 700))[::20]
    moved = result.deformation.to_planning(bone) - apply_affine(result.deformation.bone, bone)
    assert np.linalg.norm(moved, axis=1).mean() < 0.2


def test_it_never_folds_and_has_an_inverse(result, today):
    image = today.image.to_sitk()
    field = sitk.TransformToDisplacementField(
        result.deformation.transform.to_sitk(),
        sitk.sitkVectorFloat64,
        image.GetSize(),
        image.GetOrigin(),
        image.GetSpacing(),
        image.GetDirection(),
    )
    jacobians = sitk.GetArrayFromImage(sitk.DisplacementFieldJacobianDeterminant(field))
    least, greatest = result.deformation.jacobian_range
    assert 0 < least < jacobians.min() + 0.05
    assert greatest == pytest.approx(jacobians.max(), rel=0.25)
    assert result.deformation.inverse_consistency_mm < 0.1


def test_edited_contours_are_followed(result, model, days):
    bladder = result["Bladder"].region.surface()
    heights = bladder.vertices[:, 2]
    fuller = bladder.with_vertices(bladder.vertices + np.outer(0.3 * (heights - heights.min()), (0, 0, 1)))
    edited = distmatch.with_contours(result, [sc.Structure("Bladder", fuller)])
    assert edited["Bladder"].volume_cc == pytest.approx(1.3 * result["Bladder"].volume_cc, rel=0.02)
    assert max(gaps(edited.deformation, edited.organs, model)) < 1.5
    assert edited.deformation.jacobian_range[0] > 0


def test_another_patients_contours_are_refused(result, days):
    scan = Source("another scan", patient_id="OTHER")
    with pytest.raises(sc.InputError, match="different patients"):
        distmatch.with_contours(result, [sc.Structure("Bladder", result["Bladder"].region, scan=scan)])


@pytest.mark.parametrize("ending", [".h5", ".nrrd", ".dcm"])
def test_other_programs_warp_the_planning_bladder_onto_todays(ending, days, today, tmp_path, command, program):
    for name, day in (("planning", days[0]), ("today", today)):
        write_series(day.image, tmp_path / name, modality="CT", patient_id="P1", patient_name="Phantom")
    distmatch.train([(tmp_path / "planning", days[0].structures)]).save(tmp_path / "m")
    path, outputs = tmp_path / f"day{ending}", ("--model", tmp_path / "m", "--out", tmp_path / "today.nrrd")
    report = command("distmatch", "segment", tmp_path / "today", *outputs, "--transform", path)
    assert report["transform"]["jacobian_range"][0] > 0
    planned = days[0].image.with_values(days[0].structures[2].region.mask(days[0].image.grid).astype(np.float32))
    fitted = sitk.ReadImage(tmp_path / "today.nrrd")
    if ending == ".h5":
        warped = sitk.Resample(planned.to_sitk(), fitted, sitk.ReadTransform(str(path)))
    elif ending == ".nrrd":
        sitk.WriteImage(planned.to_sitk(), tmp_path / "planned.mha")
        warp = [program("plastimatch"), "warp", "--input", tmp_path / "planned.mha", "--xf", path]
        places = ["--fixed", tmp_path / "today.nrrd", "--output-img", tmp_path / "warped.mha"]
        subprocess.run([*warp, *places], check=True, capture_output=True)
        warped = sitk.ReadImage(tmp_path / "warped.mha")
    else:
        assert "Error" not in subprocess.run([program("dciodvfy"), path], capture_output=True, text=True).stderr
        scans = (sc.read_image(tmp_path / name).source for name in ("today", "planning"))
        warped = sitk.Resample(planned.to_sitk(), fitted, read_transform(path, *scans))
    assert dice(sitk.GetArrayFromImage(warped) > 0.5, sitk.GetArrayFromImage(fitted) == 3) > 0.97
