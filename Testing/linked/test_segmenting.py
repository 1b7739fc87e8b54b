from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from shapecontour import linked
from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.source import Source
from shapecontour.io.cases import Reading
from shapecontour.io.images import read_image


def segment(*arguments, **options):
    return linked.segment(*arguments, **options)


@pytest.fixture(scope="module")
def both(patient):
    return segment(patient.mri, patient.ct)


def test_the_shipped_model_takes_an_mri_and_a_ct_to_both_contours_with_no_click(patient, both, overlap):
    assert overlap(both.mri, patient.mri_gland, patient.mri) > 0.88
    assert overlap(both.ct, patient.ct_gland, patient.ct) > 0.85
    assert (both.route, both.flags) == ("carried", ())
    for gland in (both.mri, both.ct):
        assert gland.uncertainty.shape == (len(gland.region.surface().vertices),)


def test_the_same_scan_gives_the_same_surface(patient, both):
    assert np.array_equal(segment(patient.mri).mri.region.vertices, both.mri.region.vertices)


def test_storage_order_tilt_origin_and_brightness_do_not_change_the_result(patient, both):
    grid, turn = patient.mri.grid, Rotation.from_euler("x", 20, degrees=True).as_matrix()
    moved = Grid(grid.shape[::-1], grid.origin + 500, (grid.axes @ turn)[::-1])
    scan = Image(patient.mri.values.T * 1e-4 + 3, moved).crop((slice(None, None, -1),) * 3)
    found, expected = segment(scan).mri.region.mask(moved).T, both.mri.region.mask(grid)
    assert (found != expected).sum() < 0.03 * expected.sum()


def test_the_gland_is_found_far_off_centre_in_a_wide_scan_and_the_bladder_is_left_out(patient, overlap):
    scan = patient.planning_mri
    grid = Grid.covering(np.array([[-90, -90, -50], [310, 310, 120]]), scan.grid.spacing)
    wide = scan.resampled(grid, outside=0)
    assert overlap(segment(wide).mri, patient.mri_gland, wide) > 0.85


@pytest.mark.parametrize("tilt", [0, 20])
def test_the_zeros_around_a_resampled_scan_are_not_taken_for_tissue(shared, overlap, tilt):
    scan = read_image(shared / "data/mri/nci00/t2.nii.gz")
    gland = Reading().gland(scan, shared / "data/mri/nci00/mask.nii.gz")[1]
    directions = scan.grid.directions @ Rotation.from_euler("x", tilt, degrees=True).as_matrix()
    padded = scan.resampled(Grid.covering(scan.grid.centre, (3, 1, 1), (80, 130, 130), directions), outside=0)
    assert overlap(segment(padded).mri, gland, scan) > 0.87


def test_a_real_scan_from_another_hospital_is_contoured(shared, overlap):
    folder = shared / "data/mri_endorectal/promise38"
    scan = read_image(folder / "t2.nii.gz")
    assert overlap(segment(scan).mri, Reading().gland(scan, folder / "mask.nii.gz")[1], scan) > 0.8


def test_the_intensity_method_recovers_from_a_centre_that_is_off(patient, expert_model, overlap):
    start = replace(patient.mri_gland, region=expert_model.mean_shape((5, -5, 4)))
    found = segment(patient.mri, model=expert_model, method="intensity", mri_centre=(5, -5, 4)).mri
    assert overlap(found, patient.mri_gland, patient.mri) > max(
        0.8, overlap(start, patient.mri_gland, patient.mri) + 0.1
    )


def test_a_centre_on_the_ct_places_the_linked_shape_and_both_surfaces_evolve(patient, expert_model, overlap):
    centre, seen = patient.ct_gland.region.centroid, []
    result = linked.segment(patient.mri, patient.ct, expert_model, ct_centre=centre, progress=seen.append)
    assert (result.route, result.transform) == ("linked", None)
    assert np.allclose(result.ct.region.centroid, centre)
    assert overlap(result.ct, patient.ct_gland, patient.ct) > 0.85
    fitting = [progress for progress in seen if progress.stage == "Fitting the shape"]
    assert fitting[-1].cost < fitting[0].cost
    assert np.allclose(fitting[0].surfaces[linked.CT].centroid, centre)
    assert [progress.fraction for progress in seen] == sorted(progress.fraction for progress in seen)


@pytest.mark.parametrize("route", linked.ROUTES)
def test_every_route_follows_a_checked_transform(patient, both, expert_model, overlap, route):
    result = segment(patient.mri, patient.ct, expert_model, transform=both.transform, route=route)
    assert overlap(result.ct, patient.ct_gland, patient.ct) > 0.85


def test_a_wrong_transform_is_flagged(patient, both):
    wrong = sitk.CompositeTransform([sitk.TranslationTransform(3, (15, 10, 0)), both.transform])
    result = segment(patient.mri, patient.ct, transform=wrong)
    assert result.flags
    assert not result.mri_flags


def test_a_correction_passes_through_the_points_reaches_the_ct_and_can_be_undone(both):
    surface = both.mri.region
    point = surface.vertices[[100]] + 4 * surface.normals[[100]]
    corrected = linked.correct(both, point)
    assert abs(corrected.mri.region.signed_distance(point)[0]) < 0.3
    assert corrected.mri.corrected
    assert corrected.ct.corrected
    assert corrected.ct.region.volume_cc > both.ct.region.volume_cc + 0.2
    assert np.array_equal(linked.correct(corrected).ct.region.vertices, both.ct.region.vertices)
    with pytest.raises(InputError, match="more than 30 mm from the contour"):
        linked.correct(both, point + 200)


def test_a_correction_on_the_ct_leaves_the_mri_alone(both):
    point = both.ct.region.vertices[[100]] + 3 * both.ct.region.normals[[100]]
    corrected = linked.correct(both, ct_points=point)
    assert abs(corrected.ct.region.signed_distance(point)[0]) < 0.3
    assert not corrected.mri.corrected


def test_a_gland_cut_by_the_scan_is_flagged(patient):
    assert any("cuts the gland" in flag for flag in segment(patient.mri.crop(np.s_[:14, :, :])).flags)


def test_a_scan_without_the_gland_is_refused(patient):
    noise = np.random.default_rng(0).rayleigh(100, patient.mri.grid.shape)
    for scan in (patient.mri.with_values(noise), patient.planning_mri.crop(np.s_[:, :, :50])):
        with pytest.raises(InputError, match="No prostate was found in phantom"):
            segment(scan)


def test_lost_signal_beside_the_gland_is_flagged(patient):
    shadow = np.where(patient.mri.grid.points()[..., 0] > 24, 0.05, 1)
    assert any(
        "lost its signal" in flag for flag in segment(patient.mri.with_values(patient.mri.values * shadow)).flags
    )


def test_mistakes_are_refused_with_their_cause(patient, phantom, shipped):
    mri, ct = patient.mri, patient.ct
    in_metres = replace(mri, grid=replace(mri.grid, axes=mri.grid.axes / 1000))
    for options, cause in (
        ({"mri": ct}, "has modality CT"),
        ({"mri": replace(ct, source=Source("ct.nii"))}, "ct.nii looks like a CT"),
        ({"mri": mri.with_values(0 * mri.values)}, "blank"),
        ({"mri": in_metres}, "Check its voxel size"),
        ({"ct": ct}, "Give the patient's MRI"),
        ({"mri": mri, "ct": phantom(1).ct}, "different patients"),
        ({"mri": mri, "mri_centre": (500, 0, 0)}, "lies outside phantom MRI"),
        ({"mri": mri, "ct": ct, "route": "linked"}, "no CT half"),
        ({"mri": mri, "planning_mri": mri}, "needs both an MRI and a CT"),
    ):
        with pytest.raises(InputError, match=cause):
            next(linked.segment(model=shipped, **options))


def test_a_header_that_swaps_front_and_back_is_flagged(shared):
    scan = read_image(shared / "data/mri/nci20/t2.nii.gz")
    assert segment(scan).flags == ()
    assert any("back to front" in flag for flag in segment(scan.moved(np.diag([-1.0, -1, 1, 1]))).flags)
