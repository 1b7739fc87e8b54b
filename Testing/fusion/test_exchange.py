"""What leaves the program, as other programs see it."""

import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image as Pillow

from shapecontour import fusion
from shapecontour.core.flags import Flag
from shapecontour.errors import InputError
from shapecontour.fusion.picture import BONE_COLOUR
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import apply_affine, lengths
from shapecontour.geometry.rigid import rigid_fit
from shapecontour.io.dicom.writer import write_series
from shapecontour.io.images import read_image


@pytest.fixture(scope="module")
def scans(pair, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    for name, modality in (("ct", "CT"), ("mri", "MR")):
        write_series(getattr(pair, name), folder / name, modality=modality, patient_id="A", patient_name="Åke^B")
    return folder


@pytest.fixture(scope="module")
def deformable(automatic, scans):
    return replace(automatic, mri=read_image(scans / "mri"), ct=read_image(scans / "ct"))


@pytest.fixture(scope="module")
def rigid(scans):
    return fusion.fuse(scans / "mri", scans / "ct", rigid=True)


def errors_of(program, path):
    verdict = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True, errors="replace").stderr
    return [line for line in verdict.splitlines() if line.startswith("Error")]


def test_the_rigid_fusion_finds_the_gland_and_is_nearly_the_best_there(rigid, pair, gland_points, target_error):
    true = pair.ct_to_mri(gland_points)
    best = lengths(apply_affine(rigid_fit(gland_points, true), gland_points) - true).mean()
    assert rigid.transform.IsLinear() and rigid.figures()["gland"]["found"] and not rigid.flags
    assert target_error(rigid.transform) < best + 0.5
    assert rigid.residuals.mean() == pytest.approx(best, abs=0.4)


def test_a_rigid_fusion_says_when_it_found_no_gland(pair):
    hidden = np.where(lengths(pair.mri.grid.points()) < 36, np.median(pair.mri.values), pair.mri.values)
    flags = fusion.fuse(pair.mri.with_values(hidden), pair.ct, rigid=True).flags
    assert "gland-not-found" in [flag.code for flag in flags]


@pytest.mark.parametrize("ending", [".dcm", ".nrrd", ".h5"])
@pytest.mark.parametrize("kind", ["rigid", "deformable"])
def test_each_file_gives_the_fusion_back(request, kind, ending, program, tmp_path):
    fused = request.getfixturevalue(kind)
    fused.save(path := tmp_path / f"fusion{ending}")
    points = fusion.to_ct(fused.mri.grid.points()[2:-2:2, ::9, ::9], fused.transform, fused.ct)
    read = fusion.read_transform(path, fused.mri, fused.ct)
    assert lengths(fusion.to_mri(points, read) - fusion.to_mri(points, fused.transform)).max() < 0.1
    assert ending != ".dcm" or not errors_of(program, path)


@pytest.mark.parametrize(("kind", "ending"), [("deformable", ".nrrd"), ("rigid", ".tfm")])
def test_plastimatch_moves_points_as_we_do(request, kind, ending, program, tmp_path):
    """The image that it warps holds each voxel's own coordinate."""
    fused = request.getfixturevalue(kind)
    fused.save(tmp_path / f"fusion{ending}")
    grid = fused.ct.grid.crop(fused.ct.grid.box_around(fused.gland.on_ct.centroid, 25))
    sitk.WriteImage(fused.ct.to_sitk(), tmp_path / "ct.mha")
    sitk.WriteImage(Image(fused.mri.grid.points()[..., 1].astype("f4"), fused.mri.grid).to_sitk(), tmp_path / "y.mha")
    options = ["--input", "y.mha", "--fixed", "ct.mha", "--xf", f"fusion{ending}", "--output-img", "warped.mha"]
    subprocess.run([program("plastimatch"), "warp", *options], cwd=tmp_path, capture_output=True, check=True)
    warped = read_image(tmp_path / "warped.mha").resampled(grid).values
    assert np.abs(warped - fusion.to_mri(grid.points(), fused.transform)[..., 1]).max() < 0.1


def test_the_resampled_series_joins_the_cts_study_and_frame(deformable, program, tmp_path):
    fused, folder = replace(deformable, flags=(Flag("metal", "Metal is near."),)), tmp_path / "on ct"
    fused.save_resampled(folder)
    expected = sitk.Resample(sitk.Cast(fused.mri.to_sitk(), sitk.sitkFloat32), fused.ct.to_sitk(), fused.transform)
    written = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    assert Image.from_sitk(written).grid.matches(fused.ct.grid)
    assert np.abs(sitk.GetArrayFromImage(written) - sitk.GetArrayFromImage(expected)).max() <= 0.51
    own, planning = (pydicom.dcmread(path) for path in (min(folder.iterdir()), fused.ct.source.files[0]))
    for keyword in ("PatientName", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert own[keyword].value == planning[keyword].value
    assert own.Modality == "MR" and own.SeriesInstanceUID != fused.mri.source.series_uid
    assert "[metal]" in own.ImageComments and not errors_of(program, min(folder.iterdir()))


def test_a_series_replaces_only_an_earlier_one_and_only_if_told_to(rigid, deformable, pair, scans, tmp_path):
    rigid.save_resampled(tmp_path / "series")
    for fused, path, overwrite, cause in (
        (deformable, tmp_path / "series", False, "already holds"),
        (deformable, scans / "mri", True, "holds other files"),
        (deformable, tmp_path / "one.dcm", True, "name a folder"),
        (replace(deformable, ct=pair.ct), tmp_path / "new", True, "has none"),
    ):
        with pytest.raises(InputError, match=cause):
            fused.save_resampled(path, overwrite)
    deformable.save_resampled(tmp_path / "series", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["series"]
    assert {pydicom.dcmread(path).SeriesDescription for path in tmp_path.glob("*/*")} == {"MRI fused to CT, deformed"}


def test_one_command_writes_them_all_and_a_contour_follows_its_registration(command, pair, scans, rigid, tmp_path):
    given = ["--mri", scans / "mri", "--ct", scans / "ct", "--transform", tmp_path / "reg.dcm"]
    outputs = ["--resampled", tmp_path / "mri.nii.gz", "--picture", tmp_path / "page.png"]
    report = command("fuse", "--rigid", *given, *outputs)
    assert report["rigid"] and report["gland"]["residual_mm"]["mean"] == pytest.approx(rigid.residuals.mean())
    assert pydicom.dcmread(tmp_path / "reg.dcm").SOPClassUID == pydicom.uid.SpatialRegistrationStorage
    assert np.allclose(read_image(tmp_path / "mri.nii.gz").values, rigid.resampled().values)
    assert (np.array(Pillow.open(tmp_path / "page.png"))[400:800] == BONE_COLOUR).all(-1).sum() > 1000
    found = command("lssm", "segment", *given, "--ct-out", tmp_path / "gland.nrrd")["ct"]["centre"]
    assert np.linalg.norm(found - pair.ct_gland.centroid) < 1.5
