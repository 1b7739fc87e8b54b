"""A result knows when what it was made from has changed, and its flags describe it as it is now."""

import shutil
from dataclasses import replace

import dicom_cases as cases
import numpy as np
import pytest
from hypothesis import given, strategies

pytest.importorskip("slicer", reason="needs slicer-core")
from vtkmodules.util.numpy_support import vtk_to_numpy

from shapecontour.errors import InputError
from shapecontour.io.images import read_image
from shapecontour.io.structure_file import open_structures
from shapecontour.io.structures import read_structures
from shapecontour.phantom.pair import PhantomPair
from shapecontour.scene import inputs
from shapecontour.scene.colours import told_apart
from shapecontour.scene.daily import DailyLogic
from shapecontour.scene.jobs import run
from shapecontour.scene.landmarks import LandmarkPairs
from shapecontour.scene.markups import set_points
from shapecontour.scene.review import mark_reviewed
from shapecontour.scene.transforms import add_fusion, is_moved, nudge, transform_of
from shapecontour.scene.volumes import add_volume


@pytest.fixture
def logic(scene):
    return DailyLogic(scene)


@pytest.fixture
def today(logic, course):
    """The second day's CT, and the first day's mean shapes on it."""
    ct = logic.load_scan(course[0][1][0])
    return ct, logic.segment(ct, logic.load_model(course[1]), "mean")


@pytest.fixture
def folder(tmp_path):
    cases.save(cases.rtstruct({"prostata": cases.cylinder()}), tmp_path / "ct" / "rs.dcm")
    return cases.save_series(cases.ct_slices(), tmp_path / "ct")


def codes(logic, node):
    return {flag.code for flag in logic.flags(node)} - {"not-fitted"}


def erase(segmentation, segment_id, slices):
    """Slices count from the segment's lowest. Once a scene has been saved, segments share their label map."""
    segment = segmentation.GetSegmentation().GetSegment(segment_id)
    labelmap = segment.GetRepresentation("Binary labelmap")
    voxels = vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(labelmap.GetDimensions()[::-1])
    for index in np.flatnonzero((voxels == segment.GetLabelValue()).any((1, 2)))[slices]:
        voxels[index][voxels[index] == segment.GetLabelValue()] = 0
    labelmap.Modified()


def test_a_result_on_a_scan_that_was_hardened_is_neither_accepted_nor_exported_as_sound(logic, today, turned, tmp_path):
    ct, result = today
    ct.SetAndObserveTransformNodeID(turned[0].GetID())
    assert codes(logic, result) == set()
    ct.HardenTransform()
    assert codes(logic, result) == {"out-of-date"} and logic.review(result)["Prostate"].shift is None
    for job in (
        lambda: logic.accept(result, despite_flags=True),
        lambda: logic.correct(result, {}),
        lambda: logic.export(result, tmp_path / "out.seg.nrrd"),
    ):
        with pytest.raises(InputError, match="Out of date"):
            job()
    logic.export(result, tmp_path / "out.seg.nrrd", allow_out_of_date=True)
    assert "out-of-date" in [flag.code for flag in open_structures(tmp_path / "out.seg.nrrd").flags]


def test_a_scans_fingerprint_follows_its_voxels_and_not_the_order_of_its_slices(scene, folder):
    image = read_image(folder)
    flipped = image.crop((slice(None, None, -1), slice(None), slice(None)))
    masked = image.with_values(np.where(image.grid.points()[..., 0] > 0, image.values, 0).astype(image.values.dtype))
    first, *others = (inputs.fingerprint(run(add_volume(scene, each, "CT"))) for each in (image, flipped, masked))
    assert [inputs.is_same(first, other) for other in others] == [True, False]


@pytest.mark.parametrize("is_hardened_too", [False, True])
def test_drawn_contours_are_flagged_if_their_scan_moves_without_them(logic, folder, turned, is_hardened_too):
    loaded = logic.load_folder(folder)
    for node in [*loaded.volumes, *loaded.segmentations] if is_hardened_too else loaded.volumes:
        node.SetAndObserveTransformNodeID(turned[0].GetID())
        node.HardenTransform()
    assert codes(logic, loaded.segmentations[0]) == (set() if is_hardened_too else {"out-of-date"})


def test_edits_bring_their_own_flags_and_take_away_the_mark_and_the_export(logic, today, reopened, tmp_path):
    _, result = today
    for key, finding in logic.review(result).findings.items():
        mark_reviewed(result, key, finding)
    erase(result, "Structure_3", slice(-1, None))
    logic.export(result, tmp_path / "out.dcm")
    logic = DailyLogic(reopened(logic.scene))
    [result] = logic.results()
    assert logic.review(result).is_exported and codes(logic, result) == set()

    erase(result, "Structure_1", slice(2, -3))
    review = logic.review(result)
    assert not review.is_exported and codes(logic, result) == {"in-pieces", "unusual-volume"}
    assert (review["prostata"].is_reviewed, review["retto"].is_reviewed) == (False, True)
    result.GetSegmentation().RemoveSegment("Structure_1")
    assert "Prostate has been erased or deleted." in logic.flags(result)
    logic.export(result, tmp_path / "rectum.dcm", structures=["Rectum"])
    assert [flag.code for flag in open_structures(tmp_path / "rectum.dcm").flags] == ["not-fitted"]


def test_a_result_outlives_a_day_that_is_added_but_not_one_that_is_taken_out(logic, today, course):
    _, result = today
    model = result.GetNodeReference("ShapeContour.Model")
    logic.accept(result, despite_flags=True)
    assert codes(logic, result) == set()
    logic.remove_day(model, 1)
    assert codes(logic, result) == {"out-of-date"}


def test_a_model_of_mixed_patients_flags_its_results(logic, scene, course):
    image = read_image(course[0][0][0])
    other = run(add_volume(scene, replace(image, source=replace(image.source, patient_id="B", files=())), "B"))
    model = logic.train([(other, course[0][0][1])], ["Prostate"], allow_different_patient=True)
    assert codes(logic, logic.segment(other, model, "mean")) == {"different-patient"}


def test_a_series_that_has_moved_is_found_again_and_not_loaded_twice(logic, folder, tmp_path):
    first = logic.load_folder(folder)
    again = logic.load_folder(shutil.move(folder, tmp_path / "moved"))
    assert (again.volumes, again.segmentations) == (first.volumes, [])
    logic.export(first.segmentations[0], tmp_path / "out.dcm")
    assert read_structures(tmp_path / "out.dcm")[0].name == "prostata"


def test_scans_and_contours_sit_under_their_patient_and_study(logic, scene, folder):
    loaded, tree = logic.load_folder(folder), scene.GetSubjectHierarchyNode()
    series, drawn = (tree.GetItemByDataNode(node) for node in (*loaded.volumes, *loaded.segmentations))
    assert series == tree.GetItemByUID("DICOM", cases.SERIES)
    assert tree.GetItemParent(series) == tree.GetItemParent(drawn)
    assert tree.GetItemParent(tree.GetItemParent(series)) == tree.GetItemByUID("DICOM", "P1")
    assert tree.GetItemAttribute(drawn, "DicomRtImport.RoiReferencedSeriesUid") == cases.SERIES
    instances = {dataset.SOPInstanceUID for dataset in cases.ct_slices()}
    assert set(loaded.volumes[0].GetAttribute("DICOM.instanceUIDs").split()) == instances


def test_a_fusion_follows_a_nudge_and_is_outdated_by_its_landmarks(scene, turned):
    import SimpleITK as sitk

    pair = PhantomPair()
    mri, ct = run(add_volume(scene, pair.mri, "MRI")), run(add_volume(scene, pair.ct, "CT"))
    points = LandmarkPairs.add(mri, ct).lists[1]
    made_from = inputs.snapshot(MRI=mri, CT=ct, Points=inputs.Placed(points, ct))
    fusion = run(add_fusion(sitk.TranslationTransform(3, (0, 0, 10)), mri, ct, [], made_from))
    ct.SetAndObserveTransformNodeID(turned[0].GetID())
    assert not (is_moved(fusion) or inputs.changes(fusion))

    nudge(fusion, mri, ct, [2, 0, 0], [0, 0, 90])
    ct.SetAndObserveTransformNodeID(None)
    middle, to_mri = pair.mri.grid.centre, run(transform_of(fusion, mri, ct)).TransformPoint
    assert to_mri(np.add(middle, [-2, 0, -10])) == pytest.approx(middle)
    assert to_mri(np.add(middle, [-2, 5, -10])) == pytest.approx(np.add(middle, [5, 0, 0]))
    assert is_moved(fusion) and not inputs.changes(fusion)
    set_points(points, np.zeros((1, 3)), ct)
    with pytest.raises(InputError, match="CT landmarks has been moved or changed"):
        run(transform_of(fusion, mri, ct))


@given(strategies.lists(strategies.tuples(*[strategies.sampled_from([0, 128, 255])] * 3), max_size=6))
def test_colours_on_screen_differ_from_each_other_and_from_grey(colours):
    shown = told_apart(colours)
    assert len(set(shown)) == len(colours) and all(max(each) - min(each) >= 50 for each in shown)
    assert told_apart([(255, 0, 0), (0, 128, 255)]) == [(255, 0, 0), (0, 128, 255)]
