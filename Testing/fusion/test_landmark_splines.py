from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonTransforms import vtkThinPlateSplineTransform

from shapecontour.errors import InputError
from shapecontour.fusion import fit_spline, to_mri
from shapecontour.io.landmarks import Landmarks


def named(points, prefix="P"):
    return Landmarks(np.array(points, float), tuple(f"{prefix}{number}" for number in range(len(points))))


def picked(landmarks, order):
    return Landmarks(landmarks.points[order], tuple(landmarks.labels[at] for at in order))


def vtk_spline(source, target, basis):
    spline = vtkThinPlateSplineTransform()
    for points, assign in ((source, spline.SetSourceLandmarks), (target, spline.SetTargetLandmarks)):
        stored = vtkPoints()
        stored.SetData(numpy_to_vtk(np.ascontiguousarray(points), deep=True))
        assign(stored)
    getattr(spline, f"SetBasisTo{basis}")()
    return lambda points: np.array([spline.TransformDoublePoint(point) for point in points])


@given(st.integers(0, 10_000), st.sampled_from(["3d", "2d"]))
def test_any_rigid_motion_is_recovered_exactly(pair, seed, spline):
    rng = np.random.default_rng(seed)
    turn, shift, probes = Rotation.random(rng=rng), rng.normal(0, 500, 3), rng.normal(0, 80, (20, 3))
    ct = pair.ct_landmarks
    fit = fit_spline(replace(ct, points=turn.apply(ct.points) + shift), ct, spline)
    assert fit.to_mri(probes) == pytest.approx(turn.apply(probes) + shift, abs=1e-6)
    assert fit.jacobian_range == pytest.approx((1, 1))
    assert not fit.flags


def test_the_3d_spline_is_the_one_that_a_slicer_transform_node_computes(pair, gland_points):
    fit = fit_spline(pair.mri_landmarks, pair.ct_landmarks)
    in_vtk = vtk_spline(fit.ct_points, fit.smoothed_mri_points, "R")
    assert fit.to_mri(gland_points) == pytest.approx(in_vtk(gland_points), abs=1e-3)
    assert to_mri(gland_points, fit.to_transform()) == pytest.approx(in_vtk(gland_points), abs=0.02)


def test_2d_splines_are_vtks_on_each_slice_and_blend_between_them():
    rng = np.random.default_rng(0)
    ring = np.array([[-40, 0], [40, 0], [0, 35], [0, -35], [5, 5]])
    ct = np.vstack([np.column_stack([ring, np.full(5, height)]) for height in (0, 20)])
    mri = ct + rng.normal(0, 1.5, ct.shape) * (1, 1, 0)
    fit = fit_spline(named(mri), named(ct), "2d", click_error=1e-4)
    probes = rng.uniform(-25, 25, (10, 3)) * (1, 1, 0)
    low, high = (vtk_spline(ct[on], mri[on], "R2LogR") for on in (slice(5), slice(5, 10)))
    up = np.array([0, 0, 20])
    assert fit.to_mri(probes) == pytest.approx(low(probes), abs=1e-3)
    assert fit.to_mri(probes + up / 4) == pytest.approx(0.75 * low(probes) + 0.25 * high(probes + up), abs=1e-3)


def test_a_larger_click_error_smooths_more(pair):
    fits = [fit_spline(pair.mri_landmarks, pair.ct_landmarks, click_error=error) for error in (0.01, 1, 3)]
    exact, usual, loose = (np.mean([error.residual_mm for error in fit.pairs]) for fit in fits)
    assert exact < 0.01 < usual < loose


def test_the_leave_one_out_error_is_that_of_a_spline_without_the_pair(pair):
    mri, ct, others = pair.mri_landmarks, pair.ct_landmarks, list(range(1, 12))
    without = vtk_spline(ct.points[others], mri.points[others], "R")(ct.points[:1])
    reported = fit_spline(mri, ct, click_error=1e-4).pairs[0].leave_one_out_mm
    assert reported == pytest.approx(np.linalg.norm(without - mri.points[0]), abs=1e-3)


def test_four_pairs_fit_but_have_no_leave_one_out_error(pair):
    four = [0, 1, 6, 11]
    fit = fit_spline(picked(pair.mri_landmarks, four), picked(pair.ct_landmarks, four))
    assert [error.leave_one_out_mm for error in fit.pairs] == [None] * 4


def test_swapped_and_misplaced_pairs_are_named_and_left_out(pair, gland_points):
    points = pair.mri_landmarks.points.copy()
    points[[1, 2]] = points[[2, 1]]
    points[7] += (0, 12, 14)
    fit = fit_spline(replace(pair.mri_landmarks, points=points), pair.ct_landmarks)
    assert {error.label: error.problem for error in fit.pairs if error.problem} == {
        "Right obturator, low": "swapped with Left obturator, low",
        "Left obturator, low": "swapped with Right obturator, low",
        "Rectum, high": "misplaced",
    }
    assert len(fit.flags) == 3
    assert np.linalg.norm(fit.to_mri(gland_points) - pair.ct_to_mri(gland_points), axis=1).mean() < 3


def test_points_pair_by_name_or_else_in_order(pair, gland_points):
    mri, ct = pair.mri_landmarks, pair.ct_landmarks
    expected = fit_spline(mri, ct).to_mri(gland_points)
    shuffled = picked(mri, np.random.default_rng(0).permutation(12))
    assert fit_spline(shuffled, ct).to_mri(gland_points) == pytest.approx(expected)
    assert fit_spline(named(mri.points, "M"), named(ct.points, "C")).to_mri(gland_points) == pytest.approx(expected)


def test_close_pairs_that_cross_are_smoothed_until_nothing_folds(pair):
    ct = np.vstack([pair.ct_landmarks.points, pair.ct_landmarks.points.mean(0) + np.array([[-2, 0, 0], [2, 0, 0]])])
    fit = fit_spline(named(ct[[*range(12), 13, 12]]), named(ct), click_error=0.1)
    assert fit.jacobian_range[0] > 0
    assert fit.flags


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda mri, ct: (picked(mri, [0, 1, 5]), picked(ct, [0, 1, 5])), "There are 3 landmark pairs"),
        (lambda mri, ct: (picked(mri, [0, 1, 2, 3]), picked(ct, [0, 1, 2, 3])), "lie in one plane"),
        (lambda mri, ct: (picked(mri, list(range(1, 12))), ct), "no partner: Pubis"),
        (lambda mri, ct: (replace(named(mri.points, "M"), unplaced=(3,)), ct), "cannot be paired"),
        (lambda mri, ct: (replace(mri, points=mri.points[[0, 0, *range(2, 12)]]), ct), "same point on the MRI"),
        (lambda mri, ct: (replace(mri, points=mri.points * (-1, 1, 1)), ct), "left and right"),
        (lambda mri, ct: (replace(mri, points=np.roll(mri.points, 1, 0)), ct), "contradict each other"),
        (lambda mri, ct: (picked(mri, [0, 1, 6, 11]), picked(ct, [0, 1, 6, 11]), "2d"), "three or more landmarks"),
        (lambda mri, ct: (mri, ct, "3d", float("nan")), "click error"),
    ],
)
def test_unusable_landmarks_are_refused_with_the_cause(pair, change, message):
    with pytest.raises(InputError, match=message):
        fit_spline(*change(pair.mri_landmarks, pair.ct_landmarks))
