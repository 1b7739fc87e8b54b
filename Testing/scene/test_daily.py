import numpy as np
import pytest
import SimpleITK as sitk

pytest.importorskip("slicer", reason="needs slicer-core")
from distmatch.clinical_set import planned_set, reach
from vtkmodules.util.numpy_support import vtk_to_numpy

from shapecontour import distmatch
from shapecontour.errors import InputError
from shapecontour.io.images import read_image
from shapecontour.io.structure_file import open_structures
from shapecontour.io.structures import read_structures, write_structures
from shapecontour.phantom.cone_beam import as_cone_beam
from shapecontour.phantom.course import phantom_day
from shapecontour.scene.daily import DailyLogic
from shapecontour.scene.jobs import run
from shapecontour.scene.models import file_of, summary_of
from shapecontour.scene.nodes import nodes_of, remember
from shapecontour.scene.overlay import add_planning_overlay
from shapecontour.scene.volumes import add_volume

TO_RAS = np.array([-1, -1, 1])


@pytest.fixture
def logic(scene):
    return DailyLogic(scene)


@pytest.fixture
def today(logic, course):
    """The second day's CT and true contours, and the model of the first."""
    loaded = logic.load_folder(course[0][1][0].parent)
    return loaded.volumes[0], loaded.segmentations[0], logic.load_model(course[1])


def erase_top(segmentation, segment_id):
    labelmap = segmentation.GetSegmentation().GetSegment(segment_id).GetRepresentation("Binary labelmap")
    voxels = vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(labelmap.GetDimensions()[::-1])
    voxels[len(voxels) // 2 :] = 0
    labelmap.Modified()


def point_outside(finding, millimetres=4):
    mesh = finding.structure.region
    front = mesh.vertices[:, 0].argmax()
    return mesh.vertices[front] + millimetres * mesh.normals[front]


def test_the_result_is_the_commands_and_exports_the_same_contours(logic, today, course, tmp_path):
    ct, truth, model = today
    result = logic.segment(ct, model)
    direct = distmatch.segment(read_image(course[0][1][0]), distmatch.load_model(course[1]))
    review = logic.review(result, truth)
    logic.export(result, tmp_path / "out.dcm")
    for structure, written in zip(direct.structures, read_structures(tmp_path / "out.dcm"), strict=True):
        finding = review[structure.name]
        assert finding.structure.region.vertices == pytest.approx(structure.region.vertices, abs=1e-3)
        assert finding.shift == pytest.approx(direct.shifts[structure.name], abs=1e-3)
        assert finding.agreement.dice > 0.85
        assert np.mean(finding.errors()) == pytest.approx(finding.agreement.mean_surface_distance_mm, abs=0.6)
        assert len(finding.structure.uncertainty) == len(finding.errors())
        assert written.region.volume_cc == pytest.approx(finding.volume_cc, rel=0.02)
        assert not written.corrected


def test_a_result_on_a_prone_ct_lies_on_the_organ_by_slicers_own_geometry(logic, scene, today, course):
    _, truth, model = today
    prone = read_image(course[0][1][0]).crop((slice(None), slice(None, None, -1), slice(None, None, -1)))
    result = logic.segment(run(add_volume(scene, prone, "Prone")), model)
    for key in ("Structure_1", "Structure_3"):
        assert result.GetSegmentCenterRAS(key) == pytest.approx(truth.GetSegmentCenterRAS(key), abs=3.1)  # a slice


def test_training_takes_nodes_and_files_together(logic, today, course):
    model = logic.train([course[0][0], today[:2]], ["Prostate", "vescica"])
    summary = summary_of(model)
    assert [structure["name"] for structure in summary["structures"]] == ["Prostate", "Bladder"]
    assert [day["label"] for day in summary["days"]] == ["2026-03-02", "2026-03-03"]


def test_contours_of_another_day_are_not_trained_on_with_this_days_scan(logic, today, course):
    planning = logic.load_scan(course[0][0][0])
    with pytest.raises(InputError, match="another frame of reference"):
        logic.train([(planning, today[1])])


def test_a_correction_under_a_parent_transform_passes_through_its_point(logic, today, turned):
    ct, _, model = today
    ct.SetAndObserveTransformNodeID(turned[0].GetID())
    result = logic.segment(ct, model, "mean")
    assert result.GetParentTransformNode() is turned[0]
    before = logic.review(result)["Prostate"]
    point = point_outside(before)
    logic.correct(result, {"Prostate": (turned[1] @ [*point * TO_RAS, 1])[:3]})
    after = logic.review(result)["Prostate"].structure
    assert abs(after.region.signed_distance(point[None])[0]) < 0.3 and after.corrected
    logic.correct(result, {})
    assert logic.review(result)["Prostate"].volume_cc == pytest.approx(before.volume_cc)


def test_edits_are_exported_and_outlive_a_correction_and_a_second_run(logic, today, tmp_path):
    ct, _, model = today
    result = logic.segment(ct, model, "mean")
    before = logic.review(result)
    erase_top(result, "Structure_3")
    notes = logic.correct(result, {"Prostate": point_outside(before["Prostate"]) * TO_RAS})
    assert notes == ["Bladder was edited by hand, so it stays as it is."]
    assert logic.segment(ct, model, "mean") is not result
    logic.export(result, tmp_path / "out.dcm")
    prostate, rectum, bladder = read_structures(tmp_path / "out.dcm")
    assert bladder.region.volume_cc < 0.7 * before["Bladder"].volume_cc
    assert (prostate.corrected, rectum.corrected, bladder.corrected) == (True, False, True)
    assert logic.review(result)["Bladder"].shift[2] < before["Bladder"].shift[2] - 3


def test_a_flagged_result_is_exported_with_its_flags_and_accepted_only_on_purpose(logic, today, tmp_path):
    ct, _, model = today
    result = logic.segment(ct, model, "mean")
    remember(result, "Flags", ["The match is poor."])
    logic.export(result, tmp_path / "out.dcm")
    assert open_structures(tmp_path / "out.dcm").flags == ("The match is poor.",)
    with pytest.raises(InputError, match="is flagged: The match is poor"):
        logic.accept(result)
    result.GetSegmentation().GetSegment("Structure_1").SetName("CTV")
    logic.accept(result, despite_flags=True)
    assert len(summary_of(model)["days"]) == 2 and not file_of(model)[1]
    logic.save_model(model, tmp_path / "two.model")
    assert len(distmatch.load_model(tmp_path / "two.model").days) == 2 and file_of(model)[1]
    with pytest.raises(InputError, match="may be one of the inputs"):
        logic.save_model(model, tmp_path / "out.dcm", overwrite=True)
    logic.remove_day(model, 2)
    assert len(summary_of(model)["days"]) == 1


def test_another_patients_scan_is_refused(logic, today, tmp_path):
    from shapecontour.io.dicom.writer import write_series

    write_series(phantom_day(1).image, tmp_path / "other", modality="CT", patient_id="OTHER", patient_name="Other")
    with pytest.raises(InputError, match="different patients"):
        logic.segment(logic.load_scan(tmp_path / "other"), today[2])


def test_a_saved_scene_reopens_with_its_settings_model_and_exact_result(logic, scene, today, reopened, tmp_path):
    ct, truth, model = today
    settings = logic.parameters
    settings.ct, settings.model, settings.result = ct, model, logic.segment(ct, model, "mean")
    settings.cases = [{"ct": ct, "ct_structures": truth}, {"ct": tmp_path / "é; 100%", "ct_structures": None}]
    settings.method = "global"
    erase_top(settings.result, "Structure_3")
    before = logic.review(settings.result)

    later = DailyLogic(reopened(scene))
    settings = later.parameters
    assert settings.method == "global"
    assert settings.cases[0]["ct"] is settings.ct and settings.cases[1] == {
        "ct": tmp_path / "é; 100%",
        "ct_structures": None,
    }
    after = later.review(settings.result)
    assert np.array_equal(after["Prostate"].structure.region.vertices, before["Prostate"].structure.region.vertices)
    assert after["Bladder"].volume_cc == pytest.approx(before["Bladder"].volume_cc) and not after["Bladder"].is_exact
    assert after.flags == before.flags
    later.correct(settings.result, {"Prostate": point_outside(after["Prostate"]) * TO_RAS})
    assert later.review(settings.result)["Prostate"].volume_cc > after["Prostate"].volume_cc
    later.export(settings.result, tmp_path / "out.dcm")
    assert len(read_structures(tmp_path / "out.dcm")) == 3


def test_a_deleted_result_leaves_no_outlines_behind(logic, scene, today):
    scene.RemoveNode(logic.segment(today[0], today[2], "mean"))
    logic.segment(today[0], today[2], "mean")
    assert len(nodes_of(scene, "vtkMRMLTextNode", hidden=True)) == 1


def test_margins_follow_an_edit_and_points_reach_the_export_from_a_saved_scene(logic, course, reopened, tmp_path):
    (planning, _), (series, _) = course[0]
    plan = [each for each in planned_set(phantom_day(0)) if each.name in ("CTV_6000", "PTV_6000", "Isocentre")]
    write_structures(plan, read_image(planning), tmp_path / "plan.dcm")
    ct = logic.load_scan(planning)
    model = logic.train([(ct, logic.load_structures(tmp_path / "plan.dcm", ct))])
    direct = distmatch.segment(series, run(logic.models.model_of(model)), "mean")
    logic.segment(logic.load_scan(series), model, "mean")
    logic = DailyLogic(reopened(logic.scene))
    [result] = logic.results()
    assert [target.key for target in logic.targets(result)] == ["CTV_6000"]
    assert logic.correct(result, {}) == []

    erase_top(result, "Structure_1")
    assert logic.flags(result)[0].code == "out-of-date"
    logic.export(result, tmp_path / "out.dcm")
    written = {each.name: each for each in read_structures(tmp_path / "out.dcm")}
    assert written["Isocentre"].points == pytest.approx(direct["Isocentre"].points, abs=0.01)
    assert reach(written["PTV_6000"].region) - reach(written["CTV_6000"].region) == pytest.approx([6.5] * 6, abs=1.6)
    logic.export(result, tmp_path / "out.nrrd")
    assert len(read_structures(tmp_path / "out.nrrd")) == 1


def test_points_move_with_a_segmentation_that_is_hardened(logic, course, turned, tmp_path):
    series, plan = course[0][0][0], planned_set(phantom_day(0))
    write_structures([plan[1], plan[-1]], read_image(series), tmp_path / "plan.dcm")
    ct = logic.load_scan(series)
    drawn = logic.load_structures(tmp_path / "plan.dcm", ct)
    for node in (ct, drawn):
        node.SetAndObserveTransformNodeID(turned[0].GetID())
        node.HardenTransform()
    moved = (plan[-1].points * TO_RAS) @ turned[1][:3, :3].T + turned[1][:3, 3]
    assert logic.review(drawn)["Gold"].structure.points * TO_RAS == pytest.approx(moved, abs=0.01)


@pytest.mark.parametrize("offset", [-500, 0, 1000])
def test_a_cone_beam_day_and_the_planning_scan_over_it_both_show_soft_tissue_as_grey(scene, offset):
    planning, day = phantom_day(0), phantom_day(1)
    scan = as_cone_beam(day.image)
    scan = scan.with_values(scan.values + np.int16(offset))
    volume = run(add_volume(scene, scan, "today"))
    overlay, _ = run(add_planning_overlay(planning.image, sitk.Transform(), volume))
    for node, image, gland in ((volume, scan, day.structures[0]), (overlay, planning.image, planning.structures[0])):
        display, tissue = node.GetDisplayNode(), image.values[gland.region.mask(image.grid)].mean()
        assert 0.25 < (tissue - display.GetWindowLevelMin()) / display.GetWindow() < 0.75
