from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

pytest.importorskip("slicer", reason="needs slicer-core")

from shapecontour import fusion
from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.io.structure_file import open_structures
from shapecontour.io.structures import write_structures
from shapecontour.phantom.pair import PhantomPair
from shapecontour.scene.jobs import run
from shapecontour.scene.landmarks import LandmarkPairs
from shapecontour.scene.linked import LinkedLogic
from shapecontour.scene.linked_runs import LinkedNodes
from shapecontour.scene.models import summary_of
from shapecontour.scene.transforms import show_spline, transform_of
from shapecontour.scene.volumes import add_volume
from Testing.point_lists import write_landmarks

TO_RAS = np.array([-1, -1, 1])
PAIR = PhantomPair()


@pytest.fixture
def logic(scene):
    return LinkedLogic(scene)


@pytest.fixture
def scans(scene):
    return run(add_volume(scene, PAIR.mri, "MRI")), run(add_volume(scene, PAIR.ct, "CT"))


@pytest.fixture
def pairs(scans, tmp_path):
    files = tmp_path / "mri.mrk.json", tmp_path / "ct.fcsv"
    for landmarks, file in zip((PAIR.mri_landmarks, PAIR.ct_landmarks), files, strict=True):
        write_landmarks(landmarks, file)
    pairs = LandmarkPairs.add(*scans)
    run(pairs.take(*files))
    return pairs


def test_slicer_shows_the_mri_on_the_ct_by_the_fusion_even_under_a_parent(logic, scans, pairs, turned):
    mri, ct = scans
    for node in (ct, pairs.lists[1]):
        node.SetAndObserveTransformNodeID(turned[0].GetID())
    transform = logic.fuse(mri, ct, landmarks=pairs.lists)
    mri.SetAndObserveTransformNodeID(transform.GetID())
    on_ct = PAIR.ct_gland.region.surface().vertices[::400]
    for point in on_ct:
        shown = [0.0] * 3
        mri.TransformPointToWorld(PAIR.ct_to_mri(point) * TO_RAS, shown)
        assert shown == pytest.approx((turned[1] @ [*point * TO_RAS, 1])[:3], abs=2)
    read = run(transform_of(transform, mri, ct))
    assert fusion.to_mri(on_ct, read) == pytest.approx(PAIR.ct_to_mri(on_ct), abs=2)
    with pytest.raises(InputError, match="fusion of other scans"):
        run(transform_of(transform, ct, mri))


def test_a_users_own_linear_transform_is_read_from_ct_to_mri(scans, turned):
    read = run(transform_of(turned[0], *scans))
    on_ct = (turned[1] @ [1, 2, 3, 1])[:3] * TO_RAS
    assert read.TransformPoint(on_ct) == pytest.approx([-1, -2, 3])


def test_the_live_spline_is_the_fitted_one(scene):
    fit, node = (
        fusion.fit_spline(PAIR.mri_landmarks, PAIR.ct_landmarks),
        scene.AddNewNodeByClass("vtkMRMLTransformNode"),
    )
    show_spline(node, fit)
    point = fit.ct_points.mean(0, keepdims=True)
    shown = node.GetTransformFromParent().TransformDoublePoint(point[0] * TO_RAS)
    assert shown * TO_RAS == pytest.approx(fit.to_mri(point)[0], abs=0.01)


def test_a_pair_that_loses_one_point_loses_both_and_a_first_click_waits(pairs):
    pairs.lists[1].RemoveNthControlPoint(2)
    pairs.tidy()
    assert "3" not in pairs.numbers and pairs.lists[0].GetNumberOfControlPoints() == 11
    assert pairs.next_click == (0, "13")
    pairs.lists[0].AddControlPoint(0, 0, 0, "13")
    pairs.tidy()
    assert pairs.next_click == (1, "13")


def test_both_contours_reopen_with_their_landmarks_and_can_be_corrected(logic, scene, scans, pairs, reopened, tmp_path):
    contours = logic.segment(*scans, landmarks=pairs.lists)
    write_structures([PAIR.ct_gland], PAIR.ct, tmp_path / "truth.nii.gz")
    truth = logic.load_structures(tmp_path / "truth.nii.gz", scans[1])
    assert logic.review(contours.ct, truth)["Prostate"].agreement.dice > 0.8
    settings = logic.parameters
    settings.mri, settings.ct, settings.result = *scans, contours.result

    later = LinkedLogic(reopened(scene))
    assert len(LandmarkPairs.find(later.parameters.mri, later.parameters.ct).numbers) == 12
    contours = LinkedNodes.of(later.parameters.result)
    before = [later.review(node)["Prostate"] for node in (contours.mri, contours.ct)]
    mesh = before[0].structure.region
    point = mesh.vertices[mesh.vertices[:, 0].argmax()] + [4, 0, 0]
    later.correct(contours.result, {"MRI": point * TO_RAS})
    for node, earlier in zip((contours.mri, contours.ct), before, strict=True):
        assert 0.1 < later.review(node)["Prostate"].volume_cc - earlier.volume_cc < 3

    contours.mri.GetSegmentation().ClearSegment("Structure_1")
    assert "has not followed" in later.review(contours.ct).flags[-1]
    later.export(contours.ct, tmp_path / "ct.seg.nrrd")
    assert "has not followed" in open_structures(tmp_path / "ct.seg.nrrd").flags[-1]


def test_a_result_on_a_tilted_mri_lies_on_the_gland_by_slicers_own_geometry(logic, scene):
    tilt, grid = Rotation.from_rotvec([0.3, 0, 0.1]).as_matrix(), PAIR.mri.grid
    tilted = replace(PAIR.mri, grid=Grid(grid.shape, tilt @ grid.origin + (30, -20, 10), grid.axes @ tilt.T))
    result = logic.segment(run(add_volume(scene, tilted, "Tilted"))).mri
    true = tilt @ PAIR.mri_gland.region.centroid + (30, -20, 10)
    assert result.GetSegmentCenterRAS("Structure_1") == pytest.approx(true * TO_RAS, abs=3)


def test_contours_are_carried_from_the_mri_to_the_ct(logic, scans, tmp_path):
    write_structures([PAIR.mri_gland], PAIR.mri, tmp_path / "gland.seg.nrrd")
    drawn = logic.load_structures(tmp_path / "gland.seg.nrrd", scans[0])
    carried = logic.review(logic.carry(drawn, logic.fuse(*scans), *scans))["Prostate"].structure
    assert carried.region.centroid == pytest.approx(PAIR.ct_gland.region.centroid, abs=1.5)


def test_a_model_trains_on_nodes_and_files(logic, scans, tmp_path):
    rows = []
    for seed in range(3):
        write_structures([PhantomPair(seed).mri_gland], PAIR.mri, path := tmp_path / f"{seed}.nii.gz")
        rows.append({"mri_structures": path})
    rows[0] = {"mri": scans[0], "mri_structures": logic.load_structures(tmp_path / "0.nii.gz", scans[0])}
    assert summary_of(logic.train(rows, "mri"))["shapes"] == 3
    with pytest.raises(InputError, match=r"Case 1: .* needs ct"):
        logic.train(rows, "expert")


def test_the_zones_stand_for_the_gland_in_3d_and_slicer_has_no_complaint(logic, scans, capfd):
    display = logic.segment(scans[0], zones=True).result.GetDisplayNode()
    assert [display.GetSegmentVisibility3D(f"Structure_{n}") for n in (1, 2, 3)] == [False, True, True]
    assert "no display properties" not in capfd.readouterr().err


def test_zones_follow_a_point_and_are_flagged_once_the_gland_is_gone(logic, scans):
    result = logic.segment(scans[0], zones=True).result
    gland, before, _ = (each.structure for each in logic.review(result).findings.values())
    behind = gland.region.vertices[gland.region.vertices[:, 1].argmax()] + (0, 5, 0)
    logic.correct(result, {"MRI": [behind * TO_RAS]})
    review = logic.review(result)
    whole, peripheral, transition = (each.structure.region.mask(PAIR.mri.grid) for each in review.findings.values())
    assert np.array_equal(whole, peripheral ^ transition) and review["Prostate_PZ"].volume_cc > before.volume_cc
    result.RemoveSegment("Structure_1")
    assert "zones-apart" in [flag.code for flag in logic.flags(result)]
