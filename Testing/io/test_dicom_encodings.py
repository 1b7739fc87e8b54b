"""How a series' pixels are stored: transfer syntaxes, compression, rescaling and padding."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_cases import (
    assert_shows_the_ramp,
    ct_slices,
    save,
    save_series,
)
from pydicom import uid

from shapecontour.errors import InputError
from shapecontour.io.images import read_image


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_other_encodings_give_the_same_values(syntax, tmp_path, image):
    assert np.array_equal(read_image(save_series(ct_slices(), tmp_path, syntax)).values, image.values)


@pytest.mark.parametrize("implicit", [True, False])
def test_files_without_a_preamble_are_read(implicit, tmp_path, image):
    for number, dataset in enumerate(ct_slices()):
        dataset.save_as(tmp_path / str(number), implicit_vr=implicit, little_endian=True)
    assert np.array_equal(read_image(tmp_path).values, image.values)


@pytest.mark.parametrize("modality", ["CT", "MR"])
@pytest.mark.parametrize("compressor", ["RLE", "JPEG", "JPEG2000"])
def test_lossless_compression_gives_the_same_values(compressor, modality, tmp_path, image):
    sop_class = uid.CTImageStorage if modality == "CT" else uid.MRImageStorage
    for number, dataset in enumerate(ct_slices(Modality=modality, SOPClassUID=sop_class)):
        dataset.PhotometricInterpretation = "MONOCHROME2" if modality == "CT" else "MONOCHROME1"
        path = save(dataset, tmp_path / f"{number}.dcm")
        if compressor == "RLE":
            dataset.compress(uid.RLELossless, generate_instance_uid=False)
        else:
            sitk.WriteImage(sitk.GetImageFromArray(dataset.pixel_array), path, True, compressor=compressor)
            packed = pydicom.dcmread(path)
            dataset.file_meta.TransferSyntaxUID = packed.file_meta.TransferSyntaxUID
            dataset["PixelData"] = packed["PixelData"]
        assert dataset.file_meta.TransferSyntaxUID.is_compressed
        dataset.save_as(path)
    assert np.array_equal(read_image(tmp_path).values, image.values)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"13\.dcm is truncated"):
        read_image(tmp_path)


def test_rescale_may_vary_by_slice(tmp_path, image):
    slices = ct_slices()
    for number, dataset in enumerate(slices):
        slope, intercept = [1, 0.5, 0.25][number % 3], -10 * number
        dataset.update({"RescaleSlope": slope, "RescaleIntercept": intercept})
        dataset.PixelData = ((image.values[number] - intercept) / slope).astype("<i2").tobytes()
    assert np.array_equal(read_image(save_series(slices, tmp_path)).values, image.values)


@pytest.mark.parametrize(
    ("vr", "declared", "stored", "read"),
    [("SS", -2000, -2000, -1000), ("US", 63536, -2000, -1000), ("SS", 1024, 1024, 0)],
)
def test_padding_becomes_air_unless_tissue_has_that_value(vr, declared, stored, read, tmp_path):
    slices = ct_slices()
    for dataset in slices:
        dataset.add_new("PixelPaddingValue", vr, declared)
        dataset.PixelData = np.int16(stored).tobytes() + dataset.PixelData[2:]
    image = read_image(save_series(slices, tmp_path))
    assert (image.values[:, 0, 0] == read).all()
    assert_shows_the_ramp(image)


def test_a_rescale_that_is_no_number_is_named(tmp_path):
    save_series(ct_slices(), tmp_path)
    (path := tmp_path / "3-002.dcm").write_bytes(path.read_bytes().replace(b"-1024", b"-1O24"))
    with pytest.raises(InputError, match=r"3-002\.dcm has no valid .* rescale"):
        read_image(tmp_path)
