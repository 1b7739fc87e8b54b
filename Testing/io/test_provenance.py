import hashlib
import itertools
import json
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_cases import SERIES, ct_slices, cylinder, decimals, item, rtstruct, save, save_series

from shapecontour.core.flags import Flag
from shapecontour.core.structure import Structure
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.solids import ellipsoid
from shapecontour.io.contouring import Contouring
from shapecontour.io.images import read_image
from shapecontour.io.structure_file import open_structures
from shapecontour.io.structures import read_structures, write_structures

FORMATS = ["a.dcm", "a.seg.nrrd", "a.nrrd", "a.nii.gz", "a.nii"]
LABELS = {"Prostate": 1, "Rectum": 2, "Bladder": 3}
POOR = Flag("poor-match", "Rectum matches poorly: look, é | 50%.", "Rectum")
SET = [
    Structure("Prostate", ellipsoid((-14, 0, 0), (6, 7, 9)), fitted=True),
    Structure("Rectum", ellipsoid((0, 3, 2), (5, 8, 12)), fitted=True, corrected=True, flags=(POOR,)),
    Structure("Bladder", ellipsoid((14, 0, 0), 7)),
]
AS_WRITTEN = [(True, False, ()), (True, True, (POOR,)), (False, False, ())]
EDITED = [(True, True, ()), *AS_WRITTEN[1:]]


def origins(given, image=None, labels=LABELS):
    return [(each.fitted, each.corrected, each.flags) for each in read_structures(given, image, labels)]


def written(structures, image, path):
    write_structures(structures, image, path)
    return path


@pytest.mark.parametrize("first", FORMATS)
def test_the_origin_and_flags_of_each_structure_survive_every_format_and_convert(first, ct, image, tmp_path, command):
    path = written(SET, image, tmp_path / first)
    assert origins(path) == origins(path, image) == origins(path, labels=None) == AS_WRITTEN
    assert [one["result"] for one in command("inspect", path)["structures"]] == ["unedited", "corrected", None]
    for second in FORMATS:
        report = command("convert", path, "--image", ct, "--out", tmp_path / "again" / second)
        assert report["flag_codes"] == ["poor-match"]
        assert origins(tmp_path / "again" / second) == AS_WRITTEN


def test_a_structure_keeps_its_own_flags_under_a_new_name_and_gets_no_others(ct, image, tmp_path, command):
    convert = ("convert", written(SET, image, tmp_path / "a.dcm"), "--image", ct, "--overwrite", "--out")
    command(*convert, tmp_path / "b.nrrd", "--roi", "CTV=Prostate", "--roi", "Bowel=Rectum")
    assert origins(tmp_path / "b.nrrd", labels=None) == AS_WRITTEN[:2]
    assert command(*convert, tmp_path / "b.dcm", "--roi", "Prostate=Prostate")["flags"] == []


def test_a_contour_moved_in_another_program_is_corrected_but_one_saved_again_is_not(image, tmp_path):
    dataset = pydicom.dcmread(written(SET, image, tmp_path / "a.dcm"))
    dataset.Manufacturer, dataset.StructureSetDescription = "A planning system", ""
    contours = dataset.ROIContourSequence[0].ContourSequence
    contours.reverse()
    for contour in contours:
        contour.ContourData = decimals(np.roll(np.reshape(contour.ContourData, (-1, 3))[::-1], 5, 0).round(2))
    assert origins(save(dataset, tmp_path / "saved.dcm")) == AS_WRITTEN
    contours[2].ContourData = decimals(np.reshape(contours[2].ContourData, (-1, 3)) + np.array([0.5, 0, 0]))
    assert origins(save(dataset, tmp_path / "moved.dcm")) == EDITED


@pytest.mark.parametrize("name", ["a.seg.nrrd", "a.nrrd"])
def test_one_voxel_changed_in_another_program_makes_that_structure_corrected(name, image, tmp_path):
    volume = sitk.ReadImage(written(SET, image, tmp_path / name))
    assert origins(volume) == AS_WRITTEN
    volume[0, 0, 0] = 1
    sitk.WriteImage(volume, tmp_path / name)
    assert origins(tmp_path / name) == EDITED


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd"])
def test_a_nifti_that_itk_saved_again_is_still_a_flagged_result(name, image, tmp_path):
    volume = sitk.ReadImage(written(SET[:2], image, tmp_path / name))
    for is_edited in (False, True):
        volume[0, 0, 0] = int(is_edited)
        sitk.WriteImage(volume, tmp_path / "again.nii.gz")
        for each in read_structures(tmp_path / "again.nii.gz"):
            assert (each.fitted, each.corrected, each.flags[0].code) == (True, is_edited, "reason-lost")


def test_a_result_as_a_simpleitk_image_is_still_a_result(image):
    result = Contouring(tuple(SET), image, (POOR,))
    assert origins(result.to_sitk()) == AS_WRITTEN
    assert origins(result.to_sitk("Prostate"), labels=None) == AS_WRITTEN[:1]


@pytest.mark.parametrize("cropped", [False, True])
def test_slicer_keeps_the_marks_when_it_saves_a_segmentation_again(cropped, image, tmp_path):
    slicer = pytest.importorskip("slicer")
    scene = slicer.vtkMRMLScene()
    node, storage = map(scene.AddNewNodeByClass, ("vtkMRMLSegmentationNode", "vtkMRMLSegmentationStorageNode"))
    storage.SetFileName(str(written(SET, image, tmp_path / "a.seg.nrrd")))
    assert storage.ReadData(node)
    node.GetSegmentation().GetNthSegment(1).SetName("Retto")
    storage.SetCropToMinimumExtent(cropped)
    assert storage.WriteData(node)
    assert origins(tmp_path / "a.seg.nrrd") == AS_WRITTEN
    assert open_structures(tmp_path / "a.seg.nrrd").flags == (POOR,)


def test_another_programs_contours_are_no_result_and_keep_their_algorithm(ct, tmp_path, command):
    dataset = rtstruct({name: cylinder() for name in "ABCD"}, Manufacturer="Another")
    for roi, algorithm in zip(
        dataset.StructureSetROISequence, ["AUTOMATIC", "SEMIAUTOMATIC", "MANUAL", ""], strict=True
    ):
        roi.ROIGenerationAlgorithm = algorithm
    paths = [save(dataset, tmp_path / "theirs.dcm"), tmp_path / "a.seg.nrrd", tmp_path / "a.dcm"]
    for path, out in itertools.pairwise(paths):
        command("convert", path, "--image", ct, "--out", out)
        assert origins(path) == origins(out) == [(False, False, ())] * 4
    algorithms = [roi.ROIGenerationAlgorithm for roi in pydicom.dcmread(paths[-1]).StructureSetROISequence]
    assert algorithms == ["AUTOMATIC", "SEMIAUTOMATIC", "MANUAL", "MANUAL"]


def test_the_first_releases_results_are_known_by_their_maker_or_by_their_batchs_record(image, tmp_path):
    converted = Structure("Label_1", Voxels(SET[2].region.mask(image.grid), image.grid))
    dataset = pydicom.dcmread(written([SET[2], converted], image, tmp_path / "new.dcm"))
    del dataset.ManufacturerModelName
    dataset.StructureSetDescription = "CHECK: Look."
    for roi in dataset.StructureSetROISequence:
        roi.ROIGenerationAlgorithm = "AUTOMATIC"
    assert origins(save(dataset, tmp_path / "old.dcm")) == [(True, False, ("Look.",)), (False, False, ("Look.",))]
    path, record = written(SET[2:], image, tmp_path / "a.seg.nrrd"), tmp_path / ".shapecontour" / "a.seg.nrrd.json"
    record.parent.mkdir()
    for digest, is_result in ((hashlib.sha256(path.read_bytes()).hexdigest(), True), ("of another file", False)):
        record.write_text(json.dumps({"written": digest}))
        assert origins(path) == [(is_result, False, ())]


@pytest.mark.parametrize(
    ("series", "one_slice", "is_flagged"),
    [
        (SERIES, None, False),
        (None, None, False),
        (SERIES, f"{SERIES}7.5", False),
        (f"{SERIES}7", f"{SERIES}.5", False),
        (f"{SERIES}7", None, True),
        (f"{SERIES}7", f"{SERIES}7.5", True),
        (None, f"{SERIES}7.5", True),
    ],
)
def test_a_set_that_refers_only_to_another_series_is_flagged(series, one_slice, is_flagged, ct, tmp_path, command):
    dataset = rtstruct({"Prostate": cylinder()}, series=series)
    if one_slice:
        dataset.ROIContourSequence[0].ContourSequence[0].ContourImageSequence = [
            item(ReferencedSOPInstanceUID=one_slice)
        ]
    report = command("convert", save(dataset, tmp_path / "rs.dcm"), "--image", ct, "--out", tmp_path / "a.dcm")
    expected = ["drawn-on-another-series"] if is_flagged else []
    assert report["flag_codes"] == [flag.code for flag in open_structures(tmp_path / "a.dcm").flags] == expected


def test_structures_in_memory_are_flagged_on_another_series(image, drawn, tmp_path):
    rescan = read_image(save_series(ct_slices(series=f"{SERIES}7"), tmp_path / "rescan"))
    path = drawn({"Prostate": cylinder()})
    for held in ([replace(SET[0], scan=image.source)], read_structures(path), read_structures(path, image)):
        assert read_structures(held, image)[0].flags == ()
        assert [flag.code for flag in read_structures(held, rescan)[0].flags] == ["drawn-on-another-series"]
