import re
from dataclasses import replace

import numpy as np
import pytest

from shapecontour import distmatch
from shapecontour.errors import InputError
from shapecontour.geometry.solids import ellipsoid
from shapecontour.geometry.source import Source
from shapecontour.phantom.course import phantom_day
from Testing.benchmarks.daily_variants import reconstructed_implant


def flags_of(image, model, **options):
    return " ".join(distmatch.segment(image, model, **options).flags)


def slices(image, low, high):
    return image.crop((slice(low, high), slice(None), slice(None)))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda ct: replace(ct, source=Source(modality="MR")), "modality MR"),
        (lambda ct: ct.with_values(np.zeros_like(ct.values)), "blank"),
        (lambda ct: ct.with_values(np.where(ct.values > 900, np.nan, ct.values)), "not numbers"),
        (lambda ct: ct.with_values(ct.values.clip(max=90)), "bones were not found"),
        (lambda ct: slices(ct, 20, 22), "only 2 slice"),
        (lambda ct: slices(ct, 0, 28), "does not cover Bladder"),
        (lambda ct: replace(ct, source=replace(ct.source, patient_id="OTHER")), "different patients"),
    ],
)
def test_what_is_certainly_wrong_is_refused(spoil, cause, today, model):
    with pytest.raises(InputError, match=cause):
        flags_of(spoil(today.image), model)


def test_another_patients_anatomy_is_flagged_when_the_ids_are_overridden(model):
    assert "another patient" in flags_of(phantom_day(0, seed=5).image, model, allow_different_patient=True)


def test_an_organ_cut_by_the_scan_is_flagged(today, model):
    assert "Rectum is cut by the edge" in flags_of(slices(today.image, 14, None), model)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 0, 1)], ids=["axial", "coronal", "sagittal"])
def test_metal_is_flagged(order, today, model):
    implant = ellipsoid(today.structures[0].region.centroid + np.array([88, 0, 18]), 18).mask(today.image.grid)
    scan = today.image.with_values(np.where(implant, 3000, today.image.values))
    assert "Metal" in flags_of(scan.transposed(order), model)


def test_streaks_that_the_planning_scan_lacked_are_overcome(today, model, scores):
    streaked = reconstructed_implant(today, np.random.default_rng(0)).image
    assert min(scores(distmatch.segment(streaked, model))) > 0.95


def test_a_missing_organ_is_flagged(today, model):
    gone = ellipsoid(today.structures[0].region.centroid, (28, 20, 22)).mask(today.image.grid)
    flags = distmatch.segment(today.image.with_values(np.where(gone, -95, today.image.values)), model).flags
    sentence = next(flag for flag in flags if flag.structure == "Prostate" and "slices" in flag)
    first, last, low, high = map(int, re.findall(r"-?\d+", sentence))
    assert low < today.structures[0].region.centroid[2] < high
    assert today.image.grid.slice_heights[[first - 1, last - 1]] == pytest.approx([low, high], abs=2.1)


def test_a_scans_own_problems_become_flags(today, model):
    noted = replace(today.image, source=replace(today.image.source, notes=("A slice is missing.",)))
    assert flags_of(noted, model) == "A slice is missing."


def test_a_correction_far_from_its_organ_is_refused(result):
    with pytest.raises(InputError, match="from Prostate"):
        distmatch.correct(result, {"Prostate": result.structures[0].region.centroid + 100})


def test_a_model_that_learned_from_another_patient_id_flags_its_results_until_that_day_is_out(
    days, planning_model, tmp_path
):
    image, structures = days[1]
    other = replace(image, source=replace(image.source, patient_id="B"))
    distmatch.train([(other, structures)], planning_model, allow_different_patient=True).save(tmp_path / "mixed.model")
    mixed = distmatch.load_model(tmp_path / "mixed.model")
    result = distmatch.segment(days[2].image, mixed)
    assert [flag.code for flag in result.flags] == ["different-patient"]
    with pytest.raises(InputError, match="different patients"):
        distmatch.with_contours(result, [replace(structures[0], scan=other.source)])
    assert not distmatch.segment(days[2].image, mixed.without_day(2)).flags
