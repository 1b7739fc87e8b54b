from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.stats import entropy

from shapecontour import fusion
from shapecontour.core.progress import run_steps
from shapecontour.errors import InputError
from shapecontour.fusion.between_mris import BINS, align_mris, mutual_information
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.measures import dice
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.source import Source
from shapecontour.io.images import read_image
from shapecontour.phantom.pair import PhantomPair
from Testing.benchmarks.fusion_trials import moved, roughened, slab, turn, with_implant


def fused(mri, ct, **options):
    return fusion.fuse(mri, ct, **options)


def mentions(result, words):
    return any(words in flag for flag in result.flags)


def test_automatic_fusion_finds_the_known_deformation(pair, automatic, target_error):
    carried = fusion.carry_structure(pair.mri_gland, automatic.transform, pair.ct)
    assert target_error(automatic.transform) < 1.0
    assert dice(carried.region.mask(pair.ct.grid), pair.ct_gland.region.mask(pair.ct.grid)) > 0.95
    assert 0.7 < automatic.jacobian_range[0] < 1 < automatic.jacobian_range[1] < 1.4
    assert not automatic.flags


def test_the_same_scans_give_the_same_transform_and_progress_only_rises(pair, automatic, gland_points):
    seen = []
    again = fusion.fuse(
        pair.mri, pair.ct, gland=pair.mri_gland.region, progress=lambda step: seen.append(step.fraction)
    )
    assert np.array_equal(*(fusion.to_mri(gland_points, result.transform) for result in (again, automatic)))
    assert len(seen) > 8
    assert seen == sorted(seen)


def test_refinement_improves_on_the_landmarks_and_the_published_chain_holds(pair, target_error):
    chain = {"planning_mri": pair.planning_mri, "landmarks": (pair.planning_landmarks, pair.ct_landmarks)}
    results = [fused(pair.mri, pair.ct, **chain, **options) for options in ({}, {"refine": False}, {"spline": "2d"})]
    refined, spline, published = (target_error(result.transform) for result in results)
    assert refined < 1.0 < min(spline, published) <= max(spline, published) < 2.2
    assert not any(result.flags for result in results)
    assert all(0 < np.mean([error.residual_mm for error in result.pairs]) < 2 for result in results)


def test_a_tilted_ct_a_metre_away_is_found(pair, target_error):
    tilt, pivot, shift = turn(-22, 5, 8), pair.ct.grid.centre, np.array([700, -400, 600])
    result = fused(pair.mri, moved(pair.ct, tilt, pivot, shift))
    assert target_error(result.transform, lambda points: (points - pivot) @ tilt.T + pivot + shift) < 1.2
    assert not result.flags


def test_the_order_and_direction_of_array_axes_do_not_matter(pair, target_error):
    mri, planning, ct = (
        Image.from_sitk(sitk.DICOMOrient(scan.to_sitk(), order), scan.source)
        for scan, order in ((pair.mri, "IPR"), (pair.planning_mri, "RAI"), (pair.ct, "ARS"))
    )
    result = fused(mri, ct, planning_mri=planning)
    assert target_error(result.transform) < 1.0
    assert not result.flags


@pytest.mark.parametrize(
    "contrast",
    [lambda mri: roughened(mri, np.random.default_rng(0)), lambda mri: mri.with_values((1500.0 - mri.values) * 1e-6)],
)
def test_no_contrast_or_scale_is_assumed_of_the_mri(pair, target_error, contrast):
    assert target_error(fused(contrast(pair.mri), pair.ct).transform) < 1.5


def test_two_mris_are_aligned_through_a_known_affine_change(pair):
    change, shift = turn(4, -3, 2) @ np.diag([1.04, 0.97, 1.0]), np.array([80, -30, 55])
    grid = Grid.covering(pair.mri.grid.corners() + shift, (4, 1, 1), margin=-8)
    back = sitk.AffineTransform(change.ravel().tolist(), (-change @ shift).tolist())
    matrix, correlation = run_steps(align_mris(pair.mri, pair.mri.resampled(grid, back)))
    probes = np.random.default_rng(0).uniform(-30, 30, (50, 3))
    assert np.linalg.norm(fusion.to_mri(apply_affine(matrix, probes), back) - probes, axis=1).max() < 0.5
    assert correlation > 0.9


def test_normalised_mutual_information_follows_its_definition_and_finite_differences():
    rng = np.random.default_rng(0)
    fixed = rng.integers(0, 4, 4000) * 5.0
    moving = np.where(rng.random(4000) < 0.7, fixed, rng.integers(0, 4, 4000) * 5.0)
    joint, window = np.histogram2d(fixed, moving, 4)[0], entropy([1, 6, 1])
    expected = (entropy(joint.sum(0)) + entropy(joint.sum(1)) + window) / (entropy(joint.ravel()) + window)
    assert mutual_information(fixed, moving)[0] == pytest.approx(expected, abs=1e-6)
    moving, nudge = np.clip(moving + rng.normal(0, 2, 4000), 1, BINS - 2), rng.normal(0, 1e-5, 4000)
    above, below = (mutual_information(fixed, moving + sign * nudge)[0] for sign in (1, -1))
    assert mutual_information(fixed, moving)[1] @ nudge == pytest.approx((above - below) / 2, rel=1e-3)


def test_scans_that_are_certainly_wrong_are_refused(pair):
    stranger = replace(pair.ct, source=Source("other CT", modality="CT", patient_id="OTHER"))
    far = replace(pair.mri_landmarks, points=pair.mri_landmarks.points + 400)
    for scans, options, message in (
        ((pair.ct, pair.ct), {}, "an MRI is needed"),
        ((pair.mri, pair.mri), {}, "a CT is needed"),
        ((pair.mri, pair.ct), {"planning_mri": pair.ct}, "an MRI is needed"),
        ((pair.mri.with_values(0 * pair.mri.values), pair.ct), {}, "is blank"),
        ((pair.mri, stranger), {}, "different patients"),
        ((pair.mri, pair.ct), {"landmarks": (far, pair.ct_landmarks)}, "landmarks lie outside phantom MRI"),
        ((pair.mri, pair.ct), {"spline": "2d"}, "needs landmarks"),
    ):
        with pytest.raises(InputError, match=message):
            fused(*scans, **options)
    assert [flag.code for flag in fused(pair.mri, stranger, allow_different_patient=True).flags] == [
        "different-patient"
    ]


def test_a_ct_that_cuts_the_gland_is_flagged_and_one_that_misses_it_is_refused(pair):
    height, gland = pair.ct_gland.region.centroid[2], pair.mri_gland.region
    assert mentions(fused(pair.mri, slab(pair.ct, height - 8, np.inf), gland=gland), "edge of the CT cuts the gland")
    with pytest.raises(InputError, match=r"outside phantom CT|hardly overlap"):
        fused(pair.mri, slab(pair.ct, height + 26, np.inf), gland=gland, planning_mri=pair.planning_mri)


def test_faults_of_the_ct_are_flagged_by_name(pair):
    centre = pair.ct_gland.region.centroid
    assert mentions(fused(pair.mri, moved(pair.ct, turn(0, 0, 180), centre)), "Check the patient position")
    assert mentions(fused(pair.mri, moved(pair.ct, np.diag([-1, 1, 1]), centre)), "left and right exchanged")
    assert mentions(fused(pair.mri, with_implant(pair.ct, centre, np.random.default_rng(0))), "Metal")


def test_another_patients_anatomy_is_flagged(pair):
    other = PhantomPair(2)
    assert mentions(fused(pair.mri, other.ct, allow_different_patient=True), "has to bend bone")
    assert len(fused(pair.mri, pair.ct, planning_mri=other.planning_mri, allow_different_patient=True).flags) > 1


def test_two_mris_that_differ_in_scale_are_flagged(pair):
    stretched = moved(pair.mri, np.diag([1.15, 1.15, 1]), np.zeros(3))
    assert mentions(fused(stretched, pair.ct, planning_mri=pair.planning_mri), "two MRIs match poorly")


def test_a_transform_that_the_user_brings_is_kept_and_flagged_if_the_images_disagree(pair, automatic):
    assert not fusion.review_transform(automatic.transform, pair.mri, pair.ct).flags
    slipped = sitk.CompositeTransform([sitk.TranslationTransform(3, (0, 0, 8)), automatic.transform])
    reviewed = fusion.review_transform(slipped, pair.mri, pair.ct)
    assert reviewed.transform is slipped
    assert mentions(reviewed, "puts the gland 8 mm")


def test_a_real_mri_of_another_man_lands_on_the_prostate_of_a_whole_ct_and_is_flagged(shared):
    mri, mask = (read_image(shared / f"data/mri/nci33/{name}.nii.gz") for name in ("t2", "mask"))
    ct, labels = read_image(shared / "data/dicom/pelvis003"), read_image(shared / "data/pelvis/003/labels.nii.gz")
    result = fused(mri, ct)
    landed = fusion.to_ct(Voxels(mask.values > 0, mask.grid).centroid, result.transform, ct)
    assert np.linalg.norm(landed - Voxels(labels.values == 1, labels.grid).centroid) < 20
    assert mentions(result, "different patients")


def test_a_leg_posed_otherwise_is_not_another_man(shared):
    """The one real pair: half a pelvis, without the prostate."""
    flags = fusion.fuse(shared / "data/mri_ct_real/t1", shared / "data/mri_ct_real/ct").flags
    assert [flag.code for flag in flags] == ["pose-differs"]
    assert not any("patient" in flag for flag in flags)
