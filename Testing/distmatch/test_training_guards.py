import zipfile
from dataclasses import replace

import numpy as np
import pytest

from shapecontour import distmatch
from shapecontour.core.anatomy import anatomy_flags
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.solids import ellipsoid
from shapecontour.io.cases import Reading
from shapecontour.io.picking import pick_structures

LABELS = {"Prostate": 1, "Rectum": 2, "Bladder": 3}


@pytest.fixture(scope="module", params=["002", "003"])
def real(request, shared):
    folder = shared / "data/pelvis" / request.param
    return Reading(labels=LABELS).organs(folder / "ct.nii.gz", folder / "labels.nii.gz")


def codes(structures, image):
    return {flag.code for flag in anatomy_flags(structures, image)}


def test_real_outlines_pass_together_and_alone(real):
    assert not codes(real.structures, real.image)
    assert not any(codes([structure], real.image) for structure in real.structures)


@pytest.mark.parametrize("order", [(0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)])
def test_every_swap_of_real_labels_is_flagged(real, order):
    swapped = [replace(real.structures[index], name=name) for index, name in zip(order, LABELS, strict=True)]
    assert codes(swapped, real.image)


@pytest.mark.parametrize("axes", [0, 1, 2, (1, 2)])
def test_every_flip_of_a_real_label_map_is_flagged(real, axes):
    grid = real.image.grid
    flipped = [replace(each, region=Voxels(np.flip(each.region.mask(grid), axes), grid)) for each in real.structures]
    assert codes(flipped, real.image)


def test_another_real_organ_does_not_pass_for_the_prostate(real):
    assert all(codes([replace(other, name="Prostate")], real.image) for other in real.structures[1:])


def test_swapped_labels_are_refused_unless_allowed(days):
    image, (prostate, _, bladder) = days[0]
    case = distmatch.Case(image, [replace(bladder, name="Prostate"), replace(prostate, name="Bladder")])
    with pytest.raises(InputError, match=r"Bladder does not lie above Prostate.*pass allow_flagged=True"):
        distmatch.train([case])
    assert "Used although flagged" in distmatch.train([case], allow_flagged=True).days[0].notes[0]


def test_a_later_day_is_checked_against_the_model(days, planning_model):
    image, (prostate, *others) = days[1]
    with pytest.raises(InputError, match="Prostate is 9 cc, and was 31 cc before"):
        distmatch.train([(image, [Structure("Prostate", ellipsoid(prostate.centroid, 13)), *others])], planning_model)


def test_a_flagged_result_does_not_train(today, planning_model, tmp_path):
    unfitted = distmatch.segment(today.image, planning_model, "mean")
    unfitted.save(tmp_path / "day.seg.nrrd")
    for outlines in (unfitted, tmp_path / "day.seg.nrrd"):
        with pytest.raises(InputError, match="flagged: These are the mean shapes"):
            distmatch.train([(today.image, outlines)], planning_model)


def test_shifts_stay_when_the_planning_day_is_taken_out_and_added_again(days, today, model, result, tmp_path):
    model.without_day(1).save(tmp_path / "without.model")
    again = distmatch.train(days[:1], tmp_path / "without.model")
    assert [day.label for day in again.days] == [day.label for day in model.days]
    for changed, tolerance in ((again, 0.01), (tmp_path / "without.model", 0.5)):
        shifts = distmatch.segment(today.image, changed).shifts
        assert np.array(list(shifts.values())) == pytest.approx(np.array(list(result.shifts.values())), abs=tolerance)


@pytest.mark.parametrize("number", [0, 2])
def test_a_days_contours_are_replaced_in_place(days, model, number):
    image, (prostate, *others) = days[number]
    redrawn = replace(prostate, region=ellipsoid(prostate.centroid, (22, 16, 18)))
    reoriented = (
        image.with_values(image.values.astype(np.float32)).transposed((2, 0, 1)).crop((slice(None, None, -1),) * 3)
    )
    changed = distmatch.train([(reoriented, [redrawn, *others])], model)
    assert [day.label for day in changed.days] == [day.label for day in model.days]
    assert changed.days[number].volumes[0] == pytest.approx(redrawn.volume_cc, rel=0.02)


def test_the_order_of_dates_is_checked(days, planning_model):
    with pytest.raises(InputError, match="older than the planning day, 2026-03-03"):
        distmatch.train([days[1], days[0]])
    assert "out of date order" in distmatch.train([days[2], days[1]], planning_model).days[2].notes[0]
    with pytest.raises(InputError, match="same scan as case 1"):
        distmatch.train([days[1], days[1]], planning_model)


def test_a_population_model_keeps_no_free_text(days, tmp_path):
    image, (prostate, rectum, _) = days[0]
    named = [replace(prostate, name="CTV Garibaldi 4711"), replace(rectum, name="Garibaldi")]
    model = distmatch.train([distmatch.Case(image, named)], population=True)
    model.save(tmp_path / "model")
    text = zipfile.ZipFile(tmp_path / "model").read("model.json").decode()
    assert model.names == ["CTV", "Structure"]
    assert "Garibaldi" not in text and "4711" not in text


@pytest.mark.parametrize("scratch", ["_Prostate", "~Prostate", "#prostata", "Prostate~", "*Prostate", ".Prostate"])
def test_a_scratch_structure_is_not_the_organ(scratch):
    structures = [Structure(name, ellipsoid(0, 20)) for name in (scratch, "Rectum")]
    assert list(pick_structures(structures, (), "The set")) == ["Rectum"]
