import subprocess
import uuid

import numpy as np
import pydicom
import pytest
from dicom_cases import CENTRE, FRAME, SERIES, STUDY, ct_slices, cylinder, save_series
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet, Voxels
from shapecontour.geometry.measures import dice
from shapecontour.geometry.solids import ellipsoid
from shapecontour.io.dicom.rtstruct_writer import decimal_strings
from shapecontour.io.dicom.writer import write_series
from shapecontour.io.images import read_image
from shapecontour.io.structure_file import open_structures
from shapecontour.io.structures import check_structures_output, read_structures, write_structures

BALL = ellipsoid(CENTRE, (13, 11, 14))
FLAGS = ["The match is poor.", "Metal lies near the prostate (≥ 3000 HU)."]


@pytest.fixture(scope="module")
def structures(image):
    radius = np.linalg.norm(image.grid.points() - CENTRE, axis=-1)
    return [
        Structure("Prostate", BALL, fitted=True),
        Structure(
            "Wall", LevelSet(image.with_values(np.abs(radius - 12) - 3.5)), (1, 2, 3), "AVOIDANCE", corrected=True
        ),
        Structure("Voxels", Voxels(radius < 11, image.grid)),
        Structure("Empty", Voxels(radius < 0, image.grid)),
    ]


@pytest.fixture(scope="module")
def written(structures, image, tmp_path_factory):
    path = tmp_path_factory.mktemp("written") / "rs.dcm"
    write_structures(structures, image, path, flags=FLAGS)
    return path


def dciodvfy_errors(program, path):
    report = subprocess.run([program("dciodvfy"), path], capture_output=True, errors="replace").stderr
    assert report
    return [line for line in report.splitlines() if "Error" in line]


def test_dciodvfy_finds_no_error(written, program):
    assert dciodvfy_errors(program, written) == []


@pytest.mark.parametrize("modality", ["CT", "MR"])
def test_dciodvfy_finds_no_error_in_a_written_series(modality, image, program, tmp_path):
    write_series(image, tmp_path, modality=modality, patient_id="1", patient_name="Phantom^Pelvis", date="20200101")
    assert dciodvfy_errors(program, tmp_path / f"{modality}0001.dcm") == []


def test_plastimatch_reads_back_the_same_organs_holes_included(written, structures, ct, image, program, tmp_path):
    arguments = ["convert", "--input", written, "--referenced-ct", ct, "--output-prefix", tmp_path]
    subprocess.run([program("plastimatch"), *arguments], check=True, capture_output=True)
    for structure in structures[:3]:
        theirs = read_image(tmp_path / f"{structure.name}.mha")
        assert dice(theirs.values > 0, structure.region.mask(theirs.grid)) > 0.995
    filled = read_image(tmp_path / "Prostate.mha").values.sum() * image.grid.voxel_volume / 1000
    assert filled == pytest.approx(BALL.volume_cc, rel=0.02)


def test_the_set_belongs_to_the_images_but_has_new_uids(written):
    dataset = pydicom.dcmread(written)
    assert dataset.file_meta.TransferSyntaxUID == uid.ImplicitVRLittleEndian
    assert (dataset.PatientID, dataset.StudyInstanceUID, dataset.FrameOfReferenceUID) == ("P1", STUDY, FRAME)
    assert len({dataset.SeriesInstanceUID, dataset.SOPInstanceUID, SERIES}) == 3
    [series] = dataset.ReferencedFrameOfReferenceSequence[0].RTReferencedStudySequence[0].RTReferencedSeriesSequence
    assert series.SeriesInstanceUID == SERIES
    assert [one.ReferencedSOPInstanceUID for one in series.ContourImageSequence] == [
        f"{SERIES}.{n}" for n in range(1, 15)
    ]
    assert list(written.parent.iterdir()) == [written]


def test_contours_are_closed_with_three_points_and_short_decimals(written):
    contours = [one for roi in pydicom.dcmread(written).ROIContourSequence for one in roi.get("ContourSequence", [])]
    assert len(contours) > 20
    for contour in contours:
        assert contour.ContourGeometricType == "CLOSED_PLANAR"
        assert len(contour.ContourData) == 3 * contour.NumberOfContourPoints >= 9
        assert max(len(number.original_string) for number in contour.ContourData) <= 16


def test_status_algorithm_type_colour_and_flags_are_written(written):
    dataset = pydicom.dcmread(written)
    assert dataset.ApprovalStatus == "UNAPPROVED"
    assert [roi.ROIGenerationAlgorithm for roi in dataset.StructureSetROISequence[:2]] == ["AUTOMATIC", "SEMIAUTOMATIC"]
    assert [roi.RTROIInterpretedType for roi in dataset.RTROIObservationsSequence[:2]] == ["ORGAN", "AVOIDANCE"]
    assert dataset.ROIContourSequence[1].ROIDisplayColor == [1, 2, 3]
    assert all(flag in dataset.StructureSetDescription for flag in FLAGS)
    assert list(open_structures(written).flags) == FLAGS


def test_name_type_and_colour_survive_a_trip_through_slicers_format(ct, drawn, tmp_path, command):
    command("convert", drawn({"Vessie pleine é": cylinder()}), "--image", ct, "--out", tmp_path / "s.seg.nrrd")
    command("convert", tmp_path / "s.seg.nrrd", "--image", ct, "--out", tmp_path / "back.dcm")
    [back] = read_structures(tmp_path / "back.dcm")
    assert (back.name, back.kind, back.colour) == ("Vessie pleine é", "AVOIDANCE", (11, 20, 30))


@pytest.mark.parametrize(
    ("character_set", "patient", "name", "written_set"),
    [
        ("ISO_IR 100", "Müller^José", "Próstata", "ISO_IR 100"),
        ("ISO_IR 100", "Müller^José", "前立腺", "ISO_IR 192"),
        ("ISO_IR 144", "Иванов^Иван", "Простата", "ISO_IR 144"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎", "前立腺", ["", "ISO 2022 IR 87"]),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎", "Blære", "ISO_IR 192"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎", "前立腺 5°", "ISO_IR 192"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=홍^길동", "전립선", ["", "ISO 2022 IR 149"]),
        ("ISO_IR 13", "ﾔﾏﾀﾞ^ﾀﾛｳ", "前立腺", "ISO_IR 192"),
        ("GB18030", "王^小东", "前列腺", "GB18030"),
    ],
)
def test_accents_survive_in_the_images_character_set_if_it_holds_them(
    character_set, patient, name, written_set, tmp_path
):
    image = read_image(save_series(ct_slices(SpecificCharacterSet=character_set, PatientName=patient), tmp_path / "ct"))
    write_structures([Structure(name, BALL)], image, tmp_path / "rs.dcm")
    dataset = pydicom.dcmread(tmp_path / "rs.dcm")
    assert (dataset.SpecificCharacterSet, dataset.PatientName) == (written_set, patient)
    assert dataset.StructureSetROISequence[0].ROIName == name


def test_overlong_and_odd_text_still_makes_a_valid_file(image, program, tmp_path):
    write_structures([Structure("a\\b\n" + "é" * 80, BALL)], image, tmp_path / "rs.dcm", flags=["Look.\n" * 400])
    assert dciodvfy_errors(program, tmp_path / "rs.dcm") == []


def test_the_same_input_gives_the_same_bytes_and_other_input_other_uids(written, structures, image, tmp_path):
    write_structures(structures, image, tmp_path / "same.dcm", flags=FLAGS)
    write_structures(structures[:1], image, tmp_path / "other.dcm", flags=FLAGS)
    assert (tmp_path / "same.dcm").read_bytes() == written.read_bytes()
    assert pydicom.dcmread(tmp_path / "other.dcm").SOPInstanceUID != pydicom.dcmread(written).SOPInstanceUID


def set_on(slices, folder, names=("Prostate",), **options):
    scan = read_image(save_series(slices, folder / "ct"))
    write_structures([Structure(name, BALL) for name in names], scan, folder / "rs.dcm", **options)
    return pydicom.dcmread(folder / "rs.dcm")


def test_the_same_contours_under_another_patient_or_label_get_other_uids_that_are_uuids(tmp_path):
    sets = [
        set_on(ct_slices(), tmp_path / "1"),
        set_on(ct_slices(PatientName="Trial^17"), tmp_path / "2"),
        set_on(ct_slices(StudyInstanceUID=f"{STUDY}.1"), tmp_path / "3"),
        set_on(ct_slices(), tmp_path / "4", label="Fraction 3"),
    ]
    uids = {one[keyword].value for one in sets for keyword in ("SOPInstanceUID", "SeriesInstanceUID")}
    assert len(uids) == 8
    assert {uuid.UUID(int=int(one.removeprefix("2.25."))).version for one in uids} == {5}


def test_each_days_set_has_its_own_date_number_and_label(tmp_path):
    first = set_on(ct_slices(SeriesDate="20260304", SeriesTime="091530.25"), tmp_path / "1")
    second = set_on(ct_slices(StudyDate="20260305", StudyTime="0900"), tmp_path / "2", label="Día 2")
    listed = [(s.StructureSetLabel, s.StructureSetDate, s.StructureSetTime, s.SeriesNumber) for s in (first, second)]
    assert listed == [("SC 20260304 0915", "20260304", "091530", 30403), ("Día 2", "20260305", "090000", 30503)]
    with pytest.raises(InputError, match="takes 16 characters"):
        set_on(ct_slices(), tmp_path / "3", label="Seventeen letters")


def test_names_are_unique_each_has_a_type_and_a_users_own_contours_are_manual(tmp_path):
    dataset = set_on(ct_slices(), tmp_path, ["CTV 60", "ctv 60", "ctv 60_2", "Body", "", "x" * 70, "x" * 71])
    names = [roi.ROIName for roi in dataset.StructureSetROISequence]
    assert names[:5] == ["CTV 60", "ctv 60_3", "ctv 60_2", "Body", "ROI"]
    assert names[5] != names[6]
    kinds = [roi.RTROIInterpretedType for roi in dataset.RTROIObservationsSequence]
    assert kinds == ["CTV", "CTV", "CTV", "EXTERNAL", "ORGAN", "ORGAN", "ORGAN"]
    assert {roi.ROIGenerationAlgorithm for roi in dataset.StructureSetROISequence} == {"MANUAL"}


def test_slices_that_share_a_uid_cannot_be_referred_to(tmp_path):
    with pytest.raises(InputError, match="do not each have a UID of their own"):
        set_on(ct_slices(SOPInstanceUID=f"{SERIES}.1"), tmp_path)


def test_an_rtstruct_needs_a_dicom_image(image, tmp_path):
    with pytest.raises(InputError, match=r"is not DICOM.*\.seg\.nrrd"):
        check_structures_output(tmp_path / "rs.dcm", Image(image.values, image.grid))


def test_an_output_never_replaces_a_slice_and_needs_a_known_ending(image, tmp_path):
    with pytest.raises(InputError, match="one of the inputs"):
        write_structures([Structure("Prostate", BALL)], image, image.source.files[3], overwrite=True)
    with pytest.raises(InputError, match="no ending that names a format"):
        check_structures_output(tmp_path / "out.stl", image)


@pytest.mark.parametrize("name", ["rs.dcm", "s.seg.nrrd", "m.nii.gz"])
def test_a_structure_off_the_image_is_refused_and_one_partly_off_is_noted(name, image, tmp_path):
    with pytest.raises(InputError, match="would lose it"):
        write_structures([Structure("Far", ellipsoid((0, 0, 200), 9))], image, tmp_path / name)
    assert list(tmp_path.iterdir()) == []
    [note] = write_structures([Structure("Cut", ellipsoid((0, 0, 20), 9))], image, tmp_path / name)
    assert "only the part on it" in note


@given(st.lists(st.lists(st.floats(-9999, 9999), min_size=1, max_size=9), min_size=1, max_size=4))
def test_decimal_strings_parse_to_the_nearest_micrometre(loops):
    for loop, text in zip(loops, decimal_strings(list(map(np.array, loops))), strict=True):
        assert list(map(float, text.split(b"\\"))) == pytest.approx(loop, abs=5.01e-4)


@given(st.integers(0, 1000), st.sampled_from(["rs.dcm", "s.seg.nrrd", "m.nrrd", "m.nii.gz"]))
def test_any_mask_survives_any_format_voxel_for_voxel(image, tmp_path_factory, seed, name):
    random = np.random.default_rng(seed)
    mask = image.with_values(random.normal(size=image.grid.shape)).smoothed(random.uniform(0.5, 2)).values > 0
    mask[random.integers(14, size=2)] = False
    path = tmp_path_factory.mktemp("trip") / name
    write_structures([Structure("Noise", Voxels(mask, image.grid))], image, path)
    assert np.array_equal(read_structures(path, image)[0].region.mask(image.grid), mask)
