"""`stored/format-1.mrb` was saved by the first release, with small phantom scans.

It holds a daily result that was corrected by a point and then accepted, a painted one, and a fusion by landmarks with
its two contours. The numbers here are what that release showed of them.
"""

from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("slicer", reason="needs slicer-core")

from shapecontour.io.structures import read_structures
from shapecontour.scene.daily import DailyLogic
from shapecontour.scene.landmarks import LandmarkPairs
from shapecontour.scene.linked import LinkedLogic
from shapecontour.scene.linked_runs import LinkedNodes
from shapecontour.scene.models import summary_of

TO_RAS = np.array([-1, -1, 1])
POINT = np.array([59.256, 64.315, 17.115])


@pytest.fixture
def stored(scene):
    assert scene.ReadFromMRB(str(Path(__file__).with_name("stored") / "format-1.mrb"))
    return scene


def test_daily_results_open_as_they_were_and_can_be_corrected_further(stored, tmp_path):
    logic = DailyLogic(stored)
    corrected, painted = logic.results()
    assert (logic.parameters.result, logic.parameters.pace) == (corrected, 0.05)
    assert len(summary_of(logic.parameters.model)["days"]) == 2
    before = logic.review(corrected)
    assert (before["Prostate"].volume_cc, before.flags) == (pytest.approx(31.0066, abs=1e-3), [])
    assert before["Prostate"].shift == pytest.approx([-1.292, -0.431, 4.963], abs=1e-3)
    logic.export(painted, tmp_path / "painted.seg.nrrd")
    [written] = read_structures(tmp_path / "painted.seg.nrrd")
    assert (written.volume_cc, written.corrected) == (pytest.approx(28.404, abs=1e-3), True)
    assert "mean shapes" in written.flags[0]

    mesh = before["Prostate"].structure.region
    opposite = mesh.vertices[mesh.vertices[:, 0].argmin()] - [3, 0, 0]
    logic.correct(corrected, {"Prostate": np.array([POINT, opposite]) * TO_RAS})
    after = logic.review(corrected)["Prostate"].structure.region
    assert np.abs(after.signed_distance(np.array([POINT, opposite]))).max() < 0.3
    far = mesh.vertices[np.linalg.norm(mesh.vertices - opposite, axis=1) > 30]
    assert np.abs(after.signed_distance(far)).max() < 0.2


def test_a_fusion_and_its_contours_open_as_they_were_and_notice_later_changes(stored, turned):
    logic = LinkedLogic(stored)
    chosen, contours = logic.parameters, LinkedNodes.of(logic.parameters.result)
    assert contours.transform is chosen.transform and len(LandmarkPairs.find(chosen.mri, chosen.ct).numbers) == 12
    reviews = [logic.review(node) for node in (contours.mri, contours.ct)]
    assert [review["Prostate"].volume_cc for review in reviews] == pytest.approx([27.1868, 28.3007], abs=1e-3)
    assert [review.flags for review in reviews] == [[], []]
    logic.correct(contours.ct, {})
    assert logic.review(contours.ct)["Prostate"].volume_cc == pytest.approx(28.3007, abs=0.01)
    chosen.transform.SetAndObserveTransformNodeID(turned[0].GetID())
    assert [flag.code for flag in logic.flags(contours.ct)] == ["out-of-date"]


def test_results_that_were_saved_after_their_scan_or_fusion_had_moved_open_as_out_of_date(stored, turned):
    daily, linked = DailyLogic(stored), LinkedLogic(stored)
    for node in (daily.parameters.ct, daily.parameters.result, linked.parameters.transform):
        node.SetAndObserveTransformNodeID(turned[0].GetID())
    daily.parameters.ct.HardenTransform()
    assert [logic.flags(logic.parameters.result)[0].code for logic in (daily, linked)] == ["out-of-date"] * 2
