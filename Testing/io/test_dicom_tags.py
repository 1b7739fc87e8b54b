"""What a series' other attributes do, and do not, change."""

import numpy as np
import pytest
from dicom_cases import (
    CENTRE,
    HEIGHTS,
    assert_shows_the_ramp,
    ct_slices,
    save_series,
)
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from shapecontour.core.structure import Structure
from shapecontour.geometry.solids import ellipsoid
from shapecontour.io.images import read_image
from shapecontour.io.structures import read_structures, write_structures


def test_cone_beam_slices_with_couch_attributes_are_read(tmp_path):
    assert_shows_the_ramp(read_image(save_series(ct_slices(TableTopLongitudinalPosition="12"), tmp_path)))


@pytest.mark.parametrize(
    ("keyword", "vr", "value"),
    [
        ("SliceThickness", "DS", b"n/a "),
        ("PixelSpacing", "DS", b"1,0\\1,0 "),
        ("NumberOfFrames", "IS", b"1.0 "),
        ("SeriesNumber", "IS", b"two "),
        ("PixelPaddingValue", "US", b"\1\2\3"),
        ("PlanarConfiguration", "US", b"\1\2\3"),
        ("SpecificCharacterSet", "CS", b"Latin one "),
        ("StudyDate", "DA", b"4 March "),
        ("PatientName", "PN", b"\xff\x1b(\xfe"),
        ("SeriesDescription", "FD", b"\xff\xfe"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_malformed_attribute_that_is_not_needed_stops_nothing(keyword, vr, value, tmp_path, image):
    slices = ct_slices()
    for dataset in slices:
        dataset[Tag(keyword)] = RawDataElement(Tag(keyword), vr, len(value), value, 0, False, True)
        dataset.set_original_encoding(False, True, dataset._character_set)
    scan = read_image(save_series(slices, tmp_path / "ct"))
    assert np.array_equal(scan.values, image.values)
    write_structures([Structure("Próstata", ellipsoid(CENTRE, 12))], scan, tmp_path / "rs.dcm")
    assert read_structures(tmp_path / "rs.dcm", scan)[0].name == "Próstata"


@pytest.mark.parametrize(
    ("tags", "codes"),
    [
        ({"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC", "ND"]}, ["not-t2"]),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "T2 MAP"], "SeriesDescription": "T2"}, ["not-t2"]),
        ({"SeriesDescription": "ep2d_diff_tra_DYNDIST"}, ["not-t2"]),
        ({"SeriesDescription": "Apparent Diffusion Coefficient (mm2/s)"}, ["not-t2"]),
        ({"SequenceName": "*ep_b1400t"}, ["not-t2"]),
        ({"DiffusionBValue": 800.0}, ["not-t2"]),
        ({"PatientSex": "F"}, ["female-patient"]),
        ({"DiffusionBValue": 0.0, "PatientSex": "O", "ImageType": ["DERIVED", "PRIMARY", "MPR", "NORM"]}, []),
        ({"SeriesDescription": "t2_tse_tra for DWI fusion"}, []),
        ({"SeriesDescription": "Broadcast subject", "SequenceName": "*tse2d1_25"}, []),
    ],
)
def test_tags_that_speak_against_a_prostate_on_t2_raise_a_flag(tags, codes, tmp_path):
    scan = read_image(save_series(ct_slices(HEIGHTS[:3], Modality="MR", **tags), tmp_path))
    assert [flag.code for flag in scan.source.notes] == codes


@pytest.mark.parametrize(
    ("creator", "group", "element", "value"),
    [("SIEMENS MR HEADER", 0x19, 0x0C, [800]), ("GEMS_PARM_01", 0x43, 0x39, [1000000800, 8, 0, 0])],
)
@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def test_a_makers_own_b_value_raises_the_flag(creator, group, element, value, syntax, tmp_path):
    slices = ct_slices(HEIGHTS[:3], Modality="MR", ScanningSequence=["EP", "SE"])
    for dataset in slices:
        dataset.private_block(group, creator, create=True).add_new(element, "IS", value)
    assert [flag.code for flag in read_image(save_series(slices, tmp_path, syntax)).source.notes] == ["not-t2"]
