import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_cases import (
    CENTRE,
    HEIGHTS,
    SERIES,
    TILTED,
    assert_shows_the_ramp,
    ct_slices,
    cylinder,
    cylinder_cc,
    item,
    rtstruct,
    save,
    save_series,
)
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from scipy.spatial.transform import Rotation

from shapecontour.core.checks import require_scan
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.solids import ellipsoid
from shapecontour.io.dicom.writer import write_series
from shapecontour.io.images import read_dicom_files, read_image
from shapecontour.io.structures import read_case, read_structures, write_structures

OTHER_SERIES = SERIES[:-1] + "4"
MIXED = [-27, -21, -15, -9, -3, 0, 3, 6, 9, 15, 21, 27]
LAYOUTS = {
    "supine": {},
    "prone": {"cosines": (-1, 0, 0, 0, -1, 0)},
    "feet first": {"cosines": (-1, 0, 0, 0, 1, 0)},
    "prone and feet first": {"cosines": (1, 0, 0, 0, -1, 0)},
    "tilted": {"cosines": TILTED},
    "sagittal": {"cosines": (0, 1, 0, 0, 0, -1)},
    "oblong pixels": {"spacing": (0.8, 1.3), "size": (60, 40)},
    "mixed gaps": {"heights": MIXED},
    "gaps that do not divide": {"heights": [-20, -16, -12, -8, -4, -1.5, 1, 3.5, 6, 10, 14, 18, 22]},
    "gantry tilt": {"cosines": (1, 0, 0, 0, np.cos(0.3), -np.sin(0.3)), "shear": -np.tan(0.3)},
}
BALL = ellipsoid(CENTRE, (13, 11, 14), 3000)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_puts_pixels_and_contours_at_the_same_place_in_the_patient(layout, tmp_path, command):
    slices = ct_slices(**LAYOUTS[layout])
    folder = save_series(slices[::-1], tmp_path / "ct")
    image = read_image(folder)
    assert_shows_the_ramp(image)
    assert image.source.notes == ()
    assert np.allclose(image.grid.directions @ image.grid.directions.T, np.eye(3))

    write_structures([Structure("Prostate", BALL)], image, tmp_path / "rs.dcm")
    planes = {one.SOPInstanceUID: np.array(one.ImagePositionPatient, float) for one in slices}
    normal = np.cross(*np.reshape(slices[0].ImageOrientationPatient, (2, 3)))
    for contour in pydicom.dcmread(tmp_path / "rs.dcm").ROIContourSequence[0].ContourSequence:
        corner = planes[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        assert np.abs((np.reshape(contour.ContourData, (-1, 3)) - corner) @ normal).max() < 0.002

    assert "error" not in command("convert", tmp_path / "rs.dcm", "--image", folder, "--out", tmp_path / "map.nrrd")
    for path in (tmp_path / "rs.dcm", tmp_path / "map.nrrd"):
        [back] = read_structures(path, image)
        assert back.notes == ()
        assert back.region.volume_cc == pytest.approx(BALL.volume_cc, rel=0.04)
        assert np.linalg.norm(back.region.centroid - CENTRE) < 1


def test_a_label_map_of_mixed_gaps_is_even_at_the_finest_gap(tmp_path, drawn, command):
    folder = save_series(ct_slices(MIXED), tmp_path / "ct")
    report = command(
        "convert", drawn({"Rectum": cylinder(10, MIXED[1:-1])}), "--image", folder, "--out", tmp_path / "m.nrrd"
    )
    written = sitk.ReadImage(tmp_path / "m.nrrd")
    assert (written.GetSpacing(), written.GetSize()[2], report["notes"]) == ((1, 1, 3), 19, [])
    assert np.count_nonzero(sitk.GetArrayFromImage(written)) * 0.003 == pytest.approx(cylinder_cc(10, 48), rel=0.02)


def test_a_series_is_found_in_sub_folders_among_other_files(tmp_path, command):
    for number, dataset in enumerate(ct_slices()):
        save(dataset, tmp_path / f"é {number % 3}" / f"{number * 5 % 14}{['', '.IMA', '.txt'][number % 3]}")
    save(rtstruct({"Prostate": cylinder()}), tmp_path / "rs")
    save(item(SOPClassUID=uid.RTPlanStorage, SOPInstanceUID="1.2.3", Modality="RTPLAN"), tmp_path / "plan.dcm")
    [dose] = ct_slices([0], series=OTHER_SERIES, SOPClassUID=uid.RTDoseStorage, Modality="RTDOSE")
    save(dose, tmp_path / "dose.dcm")
    (tmp_path / "notes.dcm").write_text("not DICOM")
    (tmp_path / "Thumbs.db").write_bytes(np.random.default_rng(0).bytes(5000))
    assert_shows_the_ramp(read_image(tmp_path))
    listed = command("inspect", tmp_path)
    assert [series["slices"] for series in listed["series"]] == [14]
    assert listed["other_dicom"] == {"RTPLAN": 1, "RTDOSE": 1}
    assert listed["structure_sets"][0]["structures"][0]["volume_cc"] == pytest.approx(cylinder_cc(10, 15), rel=0.005)


def test_several_series_are_listed_and_a_structure_set_picks_its_own(tmp_path, drawn, command):
    folder = save_series(ct_slices() + ct_slices(HEIGHTS[2:], series=OTHER_SERIES), tmp_path / "both")
    with pytest.raises(InputError, match=r"2 series: series 3 .*14 slice.*series 4 .*12 slice.*pass series='3'"):
        read_image(folder)
    with pytest.raises(InputError, match="no series 9"):
        read_image(folder, "9")
    assert read_image(folder, "4").grid.shape[0] == read_image(folder, OTHER_SERIES).grid.shape[0] == 12
    assert read_image(folder / "3-000.dcm").grid.shape[0] == 14
    structures = drawn({"Prostate": cylinder()}, series=OTHER_SERIES)
    assert read_case(folder, structures)[0].source.series_uid == OTHER_SERIES
    assert len(command("inspect", folder)["series"]) == 2
    assert "error" not in command("convert", structures, "--image", folder, "--out", tmp_path / "m.nrrd")
    arguments = ("convert", tmp_path / "m.nrrd", "--image", folder, "--out", tmp_path / "back.dcm")
    assert "--series" in command(*arguments)["error"]
    assert "error" not in command(*arguments, "--series", "4")


@pytest.mark.parametrize("heights", [np.cumsum([2.4991, 2.4992] * 8) - 20, np.round(np.arange(-12, 12) * 1.25, 1)])
def test_gaps_that_differ_by_rounding_are_even_without_a_warning(heights, tmp_path, command):
    [series] = command("inspect", save_series(ct_slices(heights), tmp_path))["series"]
    assert (series["size"][2], series["notes"]) == (len(heights), [])
    assert read_image(tmp_path).values.dtype == np.int16


@pytest.mark.parametrize(("lost", "place"), [([6], "-3.0 and 3.0"), ([1], "-18.0 and -12.0"), ([6, 7], "-3.0 and 6.0")])
def test_a_missing_slice_is_reported_with_its_position_and_nothing_shifts(lost, place, tmp_path, drawn, command):
    folder = save_series(ct_slices(np.delete(HEIGHTS, lost)), tmp_path / "ct")
    image, [prostate] = read_case(folder, drawn({"Prostate": cylinder()}))
    assert_shows_the_ramp(image)
    assert place in image.source.notes[0]
    assert np.allclose(prostate.region.centroid, [4, -3, 0], atol=0.01)
    assert prostate.region.volume_cc == pytest.approx(cylinder_cc(10, 15), rel=0.005)
    report = command("convert", tmp_path / "rs.dcm", "--image", folder, "--out", tmp_path / "out.dcm")
    assert place in report["flags"][0]
    assert place in pydicom.dcmread(tmp_path / "out.dcm").StructureSetDescription


def test_an_exact_copy_of_a_slice_is_dropped_and_a_different_one_refused(tmp_path, command):
    slices = ct_slices()
    shutil.copy(save_series(slices, tmp_path) / "3-004.dcm", tmp_path / "copy")
    assert read_image(tmp_path).grid.shape[0] == 14
    slices[4].PixelData = slices[5].PixelData
    save(slices[4], tmp_path / "copy")
    with pytest.raises(InputError, match=r"3-004.dcm and .*copy are different images at one position \(-6.0 mm\)"):
        read_image(tmp_path)
    assert "one position" in command("inspect", tmp_path)["series"][0]["problem"]


def test_a_scout_view_inside_the_series_is_left_out_but_mixed_stacks_are_refused(tmp_path):
    scouts = ct_slices([0, 5], cosines=(1, 0, 0, 0, 0, -1))
    assert read_image(save_series(scouts[:1] + ct_slices(), tmp_path / "one")).grid.shape[0] == 14
    with pytest.raises(InputError, match="differs from the rest of its series"):
        read_image(save_series(scouts + ct_slices(), tmp_path / "two"))


def test_localisers_and_screen_saves_in_or_beside_the_series_are_left_out(tmp_path, image):
    scout = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"], "size": (20, 30)}
    extras = [
        *ct_slices([0, 5], cosines=(1, 0, 0, 0, 0, -1), FrameOfReferenceUID="1.2.3", **scout),
        *ct_slices([1], **scout),
        *ct_slices([0, 5, 10], series=OTHER_SERIES, **scout),
        *ct_slices([0], cosines=(0, 1, 0, 0, 0, -1)),
        *ct_slices([0], SOPClassUID=uid.SecondaryCaptureImageStorage, RescaleIntercept=0),
        *ct_slices([0], ImageType=["DERIVED", "SECONDARY"], ImagePositionPatient=None),
    ]
    assert np.array_equal(read_image(save_series(extras + ct_slices(), tmp_path)).values, image.values)
    assert read_image(tmp_path, "4").grid.shape == (3, 20, 30)


def test_two_echoes_in_one_file_get_advice_that_does_not_speak_of_folders(tmp_path):
    slices = ct_slices(HEIGHTS[:6])
    whole = ct_slices([0], NumberOfFrames=6, PixelData=b"".join(one.PixelData for one in slices))[0]
    whole.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)]) for one in slices[:3] * 2
    ]
    with pytest.raises(InputError, match=r"mr\.dcm holds several images at one position.*series of its own"):
        read_image(save(whole, tmp_path / "mr.dcm"))


def test_multi_frame_needs_a_position_for_each_frame(tmp_path, command):
    slices = ct_slices()
    whole = ct_slices([0], NumberOfFrames=14, PixelData=b"".join(one.PixelData for one in slices))[0]
    with pytest.raises(InputError, match="thickness is not spacing"):
        read_image(save(whole, tmp_path / "ct.dcm"))
    assert "thickness is not spacing" in command("inspect", tmp_path / "ct.dcm")["problem"]
    whole.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)]) for one in slices
    ]
    image = read_image(save(whole, tmp_path / "ct.dcm"))
    assert_shows_the_ramp(image)
    write_structures([Structure("Prostate", BALL)], image, tmp_path / "rs.dcm")
    lowest = pydicom.dcmread(tmp_path / "rs.dcm").ROIContourSequence[0].ContourSequence[0]
    assert HEIGHTS[lowest.ContourImageSequence[0].ReferencedFrameNumber - 1] == lowest.ContourData[2]


def test_a_slice_cut_at_any_length_is_refused_by_name(tmp_path, drawn, command):
    path = save_series(ct_slices(HEIGHTS[:4], size=(6, 6)), tmp_path / "ct") / "3-003.dcm"
    content = path.read_bytes()
    for length in range(0, len(content), 3):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"3-003\.dcm is truncated"):
            read_image(path.parent)
    refusal = command("convert", drawn({"Prostate": cylinder()}), "--image", path.parent, "--out", tmp_path / "m.nrrd")
    assert "3-003.dcm is truncated" in refusal["error"]
    assert not (tmp_path / "m.nrrd").exists()


@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_slices_are_listed_but_not_contoured(count, tmp_path, command):
    save(
        rtstruct({"Prostate": cylinder(10, HEIGHTS[:count])}), save_series(ct_slices(HEIGHTS[:count]), tmp_path) / "rs"
    )
    listed = command("inspect", tmp_path)
    assert listed["series"][0]["slices"] == count
    assert not listed["structure_sets"][0]["structures"][0]["empty"]
    with pytest.raises(InputError, match=f"only {count} slice"):
        require_scan(read_image(tmp_path), "CT")


def test_structures_without_their_images_are_listed_but_are_no_scan(tmp_path, drawn, command):
    path = drawn({"Prostate": cylinder()})
    [structure] = command("inspect", tmp_path)["structure_sets"][0]["structures"]
    assert structure["volume_cc"] == pytest.approx(cylinder_cc(10, 15), rel=0.005)
    with pytest.raises(InputError, match="holds no DICOM images, only RTSTRUCT"):
        read_image(tmp_path)
    with pytest.raises(InputError, match="RTSTRUCT file, not a scan"):
        read_image(path)


def test_too_many_voxels_are_refused_from_the_headers(tmp_path):
    with pytest.raises(InputError, match="voxels; the limit is 1,073,741,824"):
        read_image(save_series(ct_slices([0, 0.03, 9000], size=(64, 64)), tmp_path / "ct"))
    header = "NRRD0004\ntype: short\ndimension: 3\nsizes: 2000 2000 2000\nendian: little\nencoding: raw\n\n"
    (tmp_path / "huge.nrrd").write_text(header)
    with pytest.raises(InputError, match="8,000,000,000 voxels"):
        read_image(tmp_path / "huge.nrrd")


def test_a_list_of_files_gives_the_image_and_a_source_to_export_with(ct, image, tmp_path):
    files = sorted(ct.iterdir(), reverse=True)
    assert np.array_equal(read_dicom_files(files).values, image.values)
    source = read_dicom_files(files, "CT node").source
    assert (source.name, source.patient_id, source.modality) == ("CT node", "P1", "CT")
    assert source.files == image.source.files
    write_structures([Structure("Prostate", BALL)], Image(image.values, image.grid, source), tmp_path / "rs.dcm")
    assert read_structures(tmp_path / "rs.dcm", image)[0].region.volume_cc == pytest.approx(BALL.volume_cc, rel=0.02)


@given(st.integers(0, 1000))
def test_a_written_series_reads_back_in_any_orientation(tmp_path_factory, seed):
    random = np.random.default_rng(seed)
    axes = Rotation.random(rng=random).as_matrix() * random.uniform(0.4, 4, (3, 1)) * random.choice([-1, 1])
    original = Image(random.integers(-1000, 3000, (3, 4, 5)), Grid((3, 4, 5), random.uniform(-900, 900, 3), axes))
    folder = tmp_path_factory.mktemp("series")
    write_series(original, folder, modality="MR", patient_id="7", patient_name="Åse", date="20200101")
    back = read_image(folder)
    assert np.array_equal(back.sample(original.grid.points(), order=0), original.values)
    assert (back.source.modality, back.source.patient_id, back.source.date) == ("MR", "7", "20200101")


def test_the_scanners_mri_reads_as_it_does_in_itk(shared):
    series = read_image(shared / "data/dicom/mri_nci34")
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(shared / "data/dicom/mri_nci34")))
    expected = Image.from_sitk(reader.Execute())
    assert series.grid.matches(expected.grid)
    assert np.array_equal(series.values, expected.values)
