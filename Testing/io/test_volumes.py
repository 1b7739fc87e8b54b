import gzip
import zipfile

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from dicom_cases import CENTRE, ct_slices, item, ramp, save, save_series
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from scipy.spatial.transform import Rotation

from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.solids import ellipsoid
from shapecontour.io import itk_paths
from shapecontour.io.images import read_image
from shapecontour.io.modelfile import read_model_file
from shapecontour.io.structures import read_structures, write_structures
from shapecontour.io.transforms import read_itk_transform
from shapecontour.io.volumes import read_volume

SHEARED = np.array([[-1.5, 0, 0, 30], [0, -1.5, -0.8, 35], [0, 0, 3, -20], [0, 0, 0, 1]])
ENDINGS = ["nii", "nii.gz", "img", "img.gz", "nrrd", "nhdr", "mha", "mhd", "vtk", "gipl", "gipl.gz", "mrc", "tif"]


def ramp_on(affine, shape=(40, 40, 15)):
    """In nibabel's order of axes, for its affine to RAS."""
    return ramp(nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1)) * [-1, -1, 1])


def saved(image, path, compress=False):
    """The file that holds the voxels."""
    sitk.WriteImage(image.to_sitk(), path, compress)
    return max(path.parent.iterdir(), key=lambda file: file.stat().st_size)


@pytest.mark.parametrize("maker", [nibabel.Nifti1Image, nibabel.Nifti2Image, nibabel.Nifti1Pair])
@pytest.mark.parametrize(("qform_code", "sform_code"), [(0, 2), (1, 1), (1, 2), (1, 4)])
def test_the_sform_decides_whatever_the_qform_and_pixdim_say(maker, qform_code, sform_code, tmp_path):
    file = maker(ramp_on(SHEARED).astype(">f4")[..., None], None, maker.header_class(endianness=">"))
    file.header.set_qform(np.eye(4), qform_code)
    file.header.set_sform(SHEARED, sform_code)
    file.to_filename(path := tmp_path / ("a.hdr" if maker is nibabel.Nifti1Pair else "a.nii.gz"))
    assert read_image(path).sample([CENTRE]) == pytest.approx(ramp(CENTRE), abs=0.01)


@given(st.integers(0, 1000), st.sampled_from(["mm", "meter", "micron"]), st.booleans())
def test_a_qform_or_sform_in_any_unit_and_orientation_gives_nibabels_positions(tmp_path_factory, seed, unit, is_qform):
    random, affine = np.random.default_rng(seed), np.eye(4)
    turn = Rotation.random(rng=random).as_matrix() if seed % 2 else np.diag([-1, -1, 1])
    affine[:3] = np.column_stack([turn * random.uniform(0.5, 4, 3) * [1, 1, random.choice([-1, 1])], CENTRE])
    file = nibabel.Nifti1Image(ramp_on(affine, (3, 4, 5)), None)
    affine[:3] *= {"mm": 1, "meter": 1e-3, "micron": 1e3}[unit]
    (file.set_qform if is_qform else file.set_sform)(affine, 1)
    file.header.set_xyzt_units(unit, "sec")
    file.to_filename(path := tmp_path_factory.mktemp("nifti") / "a.nii")
    image = read_image(path)
    assert image.values == pytest.approx(ramp(image.grid.points()), abs=0.01)


@pytest.mark.parametrize(("stored", "highest"), [("u1", 3), ("u1", 150), ("i2", 3)])
def test_labels_that_nibabel_scaled_are_labels(stored, highest, tmp_path):
    labels = np.zeros((9, 9, 9))
    labels[1], labels[3], labels[5] = 1, 2, highest
    nibabel.Nifti1Image(labels, np.eye(4), dtype=stored).to_filename(path := tmp_path / "a.nii")
    assert nibabel.load(path).dataobj.slope != 1
    read = {each.name: round(each.volume_cc * 1000) for each in read_structures(path)}
    assert read == {"Label_1": 81, "Label_2": 81, f"Label_{highest}": 81}


def test_nibabel_and_itk_read_a_result_with_its_extension_and_nibabel_keeps_that(image, tmp_path):
    ball = ellipsoid(CENTRE, 9)
    write_structures([Structure("Prostate", ball, fitted=True)], image, tmp_path / "a.nii.gz", flags=["Look."])
    theirs = nibabel.load(tmp_path / "a.nii.gz")
    assert np.array_equal(theirs.get_fdata().T, ball.mask(image.grid))
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "a.nii.gz")), ball.mask(image.grid))
    theirs.to_filename(tmp_path / "b.nii")
    [back] = read_structures(tmp_path / "b.nii")
    assert (back.fitted, back.corrected, back.flags) == (True, False, ("Look.",))


@pytest.mark.parametrize("intent", ["vector", "displacement vector"])
def test_a_field_in_nifti_reads_as_it_does_in_itk(intent, tmp_path):
    file = nibabel.Nifti1Image(np.random.default_rng(0).random((3, 4, 5, 1, 3), np.float32), np.eye(4))
    file.header.set_intent(intent)
    file.to_filename(path := tmp_path / "a.nii")
    assert np.array_equal(read_volume(path)[0].values, sitk.GetArrayFromImage(sitk.ReadImage(path)))


@pytest.mark.parametrize("ending", ["nrrd", "mha", "mhd"])
def test_a_volume_that_itk_made_from_a_nifti_is_sound(ending, image, tmp_path):
    sitk.WriteImage(sitk.ReadImage(saved(image, tmp_path / "a.nii")), tmp_path / f"b.{ending}", True)
    assert np.array_equal(read_image(tmp_path / f"b.{ending}").values, image.values)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_truncated_volume_is_refused(ending, compress, image, tmp_path):
    voxels = saved(image, path := tmp_path / f"ct.{ending}", compress)
    assert np.array_equal(read_image(path).values, image.values)
    assert voxels in read_image(path).source.files
    content = voxels.read_bytes()
    for length in (len(content) - (200 if ending == "tif" else 1), len(content) // 2):
        voxels.write_bytes(content[:length])
        with pytest.raises(InputError, match="truncated"):
            read_image(path)


@pytest.mark.parametrize("ending", ["nii.gz", "img.gz", "nrrd", "nhdr", "mha", "mhd", "gipl.gz"])
def test_a_failing_checksum_is_refused(ending, image, tmp_path):
    voxels = saved(image, path := tmp_path / f"ct.{ending}", compress=True)
    content = voxels.read_bytes()
    for place in (len(content) * 3 // 4, -3 if ending.startswith("mh") else -6):
        voxels.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        with pytest.raises(InputError, match="damaged"):
            read_image(path)


@pytest.mark.parametrize("ending", ["nrrd", "nhdr", "mha", "mhd", "img", "vtk"])
def test_a_volume_whose_name_itk_cannot_open_is_read_from_a_copy(ending, image, tmp_path, monkeypatch):
    monkeypatch.setattr(itk_paths, "_can_open", str.isascii)  # As on Windows.
    (folder := tmp_path / "plain").mkdir()
    saved(image, folder / f"ab.{ending}", compress=True)
    folder = folder.rename(tmp_path / "José 前")
    for file in list(folder.iterdir()):
        content = file.read_bytes()
        file.with_name(file.name.replace("ab", "é")).write_bytes(content.replace(b" ab.", " é.".encode(), 1))
        file.unlink()
    assert np.array_equal(read_image(folder / f"é.{ending}").values, image.values)


def test_a_gipl_file_of_512_by_512_is_not_taken_for_dicom(tmp_path):
    sitk.WriteImage(sitk.Image([512, 512, 3], sitk.sitkUInt8), tmp_path / "a.gipl")
    assert read_image(tmp_path / "a.gipl").grid.shape == (3, 512, 512)


@pytest.mark.parametrize("spacing", [(1e-3, 1e-3, 3e-3), (1e3, 1e3, 3e3), (1, 1, 1e-9), (1, 1, 1e30), (40, 40, 40)])
def test_absurd_voxel_sizes_are_refused_in_files_and_in_memory(spacing, image, tmp_path):
    absurd = Image(image.values, Grid(image.grid.shape, np.zeros(3), np.diag(spacing)[::-1]))
    scans = [absurd, absurd.to_sitk(), saved(absurd, tmp_path / "a.nrrd")]
    if spacing[0] != 1:
        scans.append(
            save_series(ct_slices(spacing=spacing[:2], size=(8, 8) if spacing[0] > 99 else (48, 48)), tmp_path / "ct")
        )
    for scan in scans:
        with pytest.raises(InputError, match=r"has voxels of .*the limit is"):
            read_image(scan)


def sound_files(folder, image):
    def dicom(name, sop_class, modality):
        return save(item(SOPClassUID=sop_class, SOPInstanceUID="1.2.3", Modality=modality), folder / name)

    def holding(name, content):
        (folder / name).write_bytes(content)
        return folder / name

    for name in ("t.h5", "t.tfm", "t.mat", "t.txt"):
        sitk.WriteTransform(sitk.AffineTransform(3), folder / name)
        yield folder / name, "ITK transform"
    for name, entry, kind in [("a.zip", "a", "zip archive"), ("a.mrb", "a/a.mrml", "3D Slicer scene")]:
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr(entry, "")
        yield folder / name, kind
    sitk.WriteImage(image.to_sitk(), folder / "a.mhd")
    yield folder / "a.raw", "voxel data of a.mhd"
    yield dicom("reg", uid.SpatialRegistrationStorage, "REG"), "DICOM registration"
    yield dicom("plan", uid.RTPlanStorage, "RTPLAN"), "RT plan"
    yield dicom("dose", uid.RTDoseStorage, "RTDOSE"), "RT dose"
    yield dicom("seg", uid.SegmentationStorage, "SEG"), "DICOM Segmentation"
    yield dicom("pdf", uid.EncapsulatedPDFStorage, "DOC"), "DICOM file of the kind Encapsulated PDF"
    yield (
        holding("a.vtk", b"# vtk DataFile Version 3.0\nmesh\nASCII\nDATASET POLYDATA\nPOINTS 0 float\n"),
        "surface mesh",
    )
    yield holding("a.stl", bytes(84)), "surface mesh"
    yield holding("a.nrrd.gz", gzip.compress(b"NRRD0004")), "gzip archive"
    yield holding("p.txt", b'(Transform "EulerTransform")\n'), "elastix parameter file"


def test_a_sound_file_of_another_kind_is_named_and_never_called_damaged(image, tmp_path, command):
    for path, kind in sound_files(tmp_path, image):
        assert command("inspect", path)["kind"] == kind
        for read in (read_image, read_structures, *([] if kind == "zip archive" else [read_model_file])):
            with pytest.raises(InputError, match=f"is (an?|the) {kind}, not "):
                read(path)


def test_a_header_without_its_voxels_says_which_file_is_missing(image, tmp_path):
    saved(image, tmp_path / "a.mhd").unlink()
    with pytest.raises(InputError, match=r"a\.raw is missing"):
        read_image(tmp_path / "a.mhd")


@pytest.mark.parametrize("ending", ["tfm", "mat", "h5"])
def test_a_transform_cut_anywhere_is_refused_and_never_read_as_another(ending, tmp_path):
    affine = sitk.AffineTransform(np.eye(3).ravel(), (10.5, 20.25, 30.125), (11, 22, 33.5))
    sitk.WriteTransform(affine, path := tmp_path / f"a.{ending}")
    assert read_itk_transform(path).GetParameters() == affine.GetParameters()
    content = path.read_bytes()
    for length in range(0, len(content) - 1, 1 if ending != "h5" else 1999):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match="truncated"):
            read_itk_transform(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_transform_saved_by_notepad_is_read(encoding, tmp_path):
    sitk.WriteTransform(sitk.AffineTransform(np.eye(3).ravel(), (1, 2, 3)), tmp_path / "a.tfm")
    (path := tmp_path / "é.TFM").write_text((tmp_path / "a.tfm").read_text("utf-8").strip(), encoding, newline="\r\n")
    assert read_itk_transform(path).TransformPoint((0, 0, 0)) == (1, 2, 3)
