import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from shapecontour import distmatch
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.solids import ellipsoid
from shapecontour.geometry.source import Source
from shapecontour.io.modelfile import read_model_file, write_model_file
from shapecontour.phantom.course import phantom_day

STORED = Path(__file__).with_name("stored")


def test_a_saved_model_gives_the_same_contours_and_the_same_file(today, model, result, tmp_path):
    distmatch.save_model(model, tmp_path / "first")
    loaded = distmatch.load_model(tmp_path / "first")
    distmatch.save_model(loaded, tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    for first, second in zip(result.structures, distmatch.segment(today.image, loaded).structures, strict=True):
        assert np.allclose(first.region.vertices, second.region.vertices, atol=1e-2)


@pytest.mark.parametrize("path", sorted(STORED.glob("*.model")), ids=lambda path: path.name)
def test_models_of_every_released_format_still_contour_and_learn(path, days, today, scores):
    """Each holds the prostate of phantom days 0 and 1. Add a file for each new format, and replace none."""
    stored = distmatch.load_model(path)
    assert [day.label for day in stored.days] == ["2026-03-02", "2026-03-03"]
    assert scores(distmatch.segment(today.image, stored))[0] > 0.95
    assert scores(distmatch.segment(today.image, stored, "global"))[0] > 0.7
    assert len(distmatch.train(days[2:3], stored).days) == 3


def test_a_model_with_a_part_missing_is_refused(planning_model, tmp_path):
    distmatch.save_model(planning_model, tmp_path / "whole")
    file = read_model_file(tmp_path / "whole")
    write_model_file(replace(file, arrays={**file.arrays, "day0/offsets": np.zeros((5, 3))}), tmp_path / "broken")
    with pytest.raises(InputError, match="damaged"):
        distmatch.load_model(tmp_path / "broken")


def test_taking_the_last_day_out_undoes_adding_it(days, today, model):
    without = distmatch.segment(today.image, model.without_day(4))
    never_had = distmatch.segment(today.image, distmatch.train(days[:3]))
    assert np.allclose(without.structures[1].region.vertices, never_had.structures[1].region.vertices, atol=1e-2)


def test_the_planning_day_can_be_taken_out_but_not_the_only_day(today, model, planning_model, scores):
    assert min(scores(distmatch.segment(today.image, model.without_day(1)))) > 0.95
    with pytest.raises(InputError, match="only this day"):
        planning_model.without_day(1)


def test_an_accepted_result_becomes_a_day(today, model, result):
    grown = distmatch.train([distmatch.Case(today.image, result.structures)], model)
    assert [day.label for day in grown.days][-2:] == ["2026-03-05", "2026-03-06"]


def test_later_days_may_use_synonyms_and_another_order(days, planning_model):
    image, (prostate, rectum, bladder) = days[1]
    case = distmatch.Case(image, [replace(bladder, name="vescica"), rectum, replace(prostate, name="PROSTATA ")])
    grown = distmatch.train([case], planning_model)
    assert grown.days[1].volumes == pytest.approx([each.region.volume_cc for each in days[1].structures], rel=0.02)


def test_the_modes_span_the_training_days(model):
    volumes = [model.shape([deviations])["Bladder"].volume_cc for deviations in (-1, 0, 1)]
    assert len(model.learned.modes) == 3
    assert volumes[1] == pytest.approx(np.mean([day.volumes[2] for day in model.days]), rel=0.05)
    assert abs(volumes[2] - volumes[0]) > 5


def test_a_population_model_holds_nothing_that_identifies_and_flags_its_results(days, tmp_path):
    cases = [days[0], phantom_day(0, seed=5)]
    with pytest.raises(InputError, match="different patients"):
        distmatch.train(cases)
    model = distmatch.train(cases, population=True)
    distmatch.save_model(model, tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        text = archive.read("model.json").decode().lower()
    assert "phantom" not in text
    assert "2026-" not in text
    result = distmatch.segment(phantom_day(1, seed=6).image, model)
    assert "other patients" in result.flags[0]
    assert result.shifts == {}


def test_another_patient_without_an_id_is_told_by_the_bones(planning_model):
    image, structures = phantom_day(0, seed=5)
    with pytest.raises(InputError, match="population=True"):
        distmatch.train([distmatch.Case(replace(image, source=Source()), structures)], planning_model)


def test_unusable_cases_are_refused_with_their_cause(days, planning_model):
    image, structures = days[1]
    speck = Structure("Speck", ellipsoid(structures[0].region.centroid, 0.4))
    for case, start, cause in [
        ((image, structures[:2]), planning_model, "has no structure named Bladder"),
        ((image, [Structure("Prostate", Voxels(image.values > 9999, image.grid))]), None, "is empty"),
        ((image, [Structure("Prostate", ellipsoid(900, 20))]), None, "does not lie on"),
        ((image, [speck]), None, "too small"),
    ]:
        with pytest.raises(InputError, match=cause):
            distmatch.train([distmatch.Case(*case)], start)
