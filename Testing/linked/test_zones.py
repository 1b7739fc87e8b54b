from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import shapecontour as sc
from shapecontour import fusion, linked
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.measures import dice
from shapecontour.io.dicom.writer import write_series
from shapecontour.io.modelfile import read_model_file, write_model_file
from shapecontour.io.volumes import write_volume

NAMES = ["Prostate", "Prostate_PZ", "Prostate_TZ"]
BRIEFLY = linked.Recipe((4,), 2, (4,), 2, 2)


@pytest.fixture(scope="module")
def zoned(patient):
    return linked.segment(patient.mri, patient.ct, zones=True)


def assert_zones_fill_the_gland(structures, grid):
    gland, peripheral, transition = (each.region.mask(grid).astype(int) for each in structures)
    assert [each.name for each in structures] == NAMES
    assert peripheral.any() and transition.any() and np.array_equal(gland, peripheral + transition)


def zone_map(pair):
    gland, transition = (each.region.mask(pair.mri.grid) for each in (pair.mri_gland, pair.mri_transition_zone))
    return gland.astype(np.uint8) + (gland & transition)


def test_the_zones_fill_the_same_gland_on_both_scans(zoned, patient, overlap):
    assert_zones_fill_the_gland(zoned.on_mri.structures, patient.mri.grid)
    assert_zones_fill_the_gland(zoned.structures, patient.ct.grid)
    assert np.array_equal(zoned.mri.region.vertices, linked.segment(patient.mri).mri.region.vertices)
    assert overlap(zoned.on_mri["TZ"], patient.mri_transition_zone, patient.mri) > 0.7
    on_mri = patient.ct_to_mri(zoned["Prostate_TZ"].centroid)
    assert on_mri == pytest.approx(zoned.on_mri["Prostate_TZ"].centroid, abs=1.0)


def test_the_zones_follow_corrections_and_every_route(zoned, patient, expert_model):
    behind = [each.region.vertices[each.region.vertices[:, 1].argmax()] + (0, 9, 0) for each in (zoned.mri, zoned.ct)]
    for points in ({"boundary_points": behind[0]}, {"ct_points": behind[1]}):
        corrected = linked.correct(zoned, **points)
        assert_zones_fill_the_gland(corrected.structures, patient.ct.grid)
        assert corrected["Prostate_PZ"].volume_cc > zoned["Prostate_PZ"].volume_cc + 0.5
    placed = linked.segment(
        patient.mri, patient.ct, expert_model, zones=True, transform=zoned.transform, route="linked"
    )
    assert_zones_fill_the_gland(placed.structures, patient.ct.grid)
    assert dice(placed.to_numpy("Prostate_TZ"), zoned.to_numpy("Prostate_TZ")) > 0.85


@pytest.mark.parametrize("ending", [".dcm", ".seg.nrrd"])
def test_files_hold_the_gland_and_zones_that_fill_it(zoned, patient, ending, tmp_path):
    write_series(patient.ct, tmp_path / "ct", modality="CT", patient_id="A", patient_name="B")
    ct = sc.read_image(tmp_path / "ct")
    sc.write_structures([replace(each, scan=None) for each in zoned], ct, tmp_path / f"zones{ending}")
    assert_zones_fill_the_gland(sc.read_structures(tmp_path / f"zones{ending}", ct), ct.grid)


def test_a_plain_label_map_holds_the_two_zones(command, zoned, patient, tmp_path):
    write_volume(patient.mri.values, patient.mri.grid, tmp_path / "t2.nrrd")
    report = command("lssm", "segment", "--zones", "--mri", tmp_path / "t2.nrrd", "--out", tmp_path / "zones.nii.gz")
    assert report["mri"]["labels"] == {"Prostate_PZ": 1, "Prostate_TZ": 2}
    assert sum(report["mri"]["zones_cc"].values()) == pytest.approx(report["mri"]["volume_cc"])
    values = sc.read_image(tmp_path / "zones.nii.gz").values
    assert np.array_equal(values, zoned.on_mri.to_numpy()) and np.array_equal(
        values > 0, zoned.on_mri.to_numpy("Prostate")
    )


def test_drawn_zones_still_fill_the_gland_once_carried(patient):
    values, grid = zone_map(patient), patient.mri.grid
    drawn = [
        Structure(name, Voxels(mask, grid))
        for name, mask in zip(NAMES, (values > 0, values == 1, values == 2), strict=True)
    ]
    fused = fusion.fuse(patient.mri, patient.ct, gland=fusion.find_gland(drawn[1:]))
    carried = fusion.carry_structures(drawn, fused, patient.mri, patient.ct)
    assert_zones_fill_the_gland(carried.structures, patient.ct.grid)
    alone = fusion.carry_structure(drawn[2], fused.transform, patient.ct)
    assert dice(alone.region.mask(patient.ct.grid), carried.to_numpy("Prostate_TZ")) > 0.97


def test_a_model_of_the_first_format_says_that_it_has_no_zones(patient):
    with pytest.raises(InputError, match="has not learned the gland's zones"):
        linked.segment(patient.mri, model=Path(__file__).with_name("models") / "format-1/mri.model", zones=True)


def test_a_file_keeps_the_framing_of_its_zones_and_one_without_has_the_close_ups(shipped, tmp_path):
    shipped.save(tmp_path / "a.model")
    stored = read_model_file(tmp_path / "a.model")
    assert linked.load_model(tmp_path / "a.model").networks.zones_framing == (96, 1.4)
    arrays = {name: array for name, array in stored.arrays.items() if name != "zones_framing"}
    write_model_file(replace(stored, arrays=arrays), tmp_path / "b.model")
    assert linked.load_model(tmp_path / "b.model").networks.zones_framing == (80, 1.75)


@pytest.mark.parametrize(
    ("values", "labels"), [((1, 2), None), ((2, 1), None), ((5, 3), {"PZ": 5, "Central gland": 3})]
)
def test_training_tells_the_zones_by_their_names_or_places(patient, values, labels):
    drawn = patient.mri.with_values(np.array([0, *values], np.uint8)[zone_map(patient)]).to_sitk()
    case = linked.read_case({"patient": "1", "mri": patient.mri, "mri_structures": drawn}, "mri", labels, zones=True)
    assert np.array_equal(case.transition_zone.region.mask(patient.mri.grid), zone_map(patient) == 2)
    assert np.array_equal(case.mri_gland.region.mask(patient.mri.grid), zone_map(patient) > 0)


def test_training_for_zones_refuses_a_case_without_them(patient):
    with pytest.raises(InputError, match=r"Case 1: .* does not hold both zones"):
        linked.train([{"mri": patient.mri, "mri_structures": [patient.mri_gland]}] * 3, "mri", zones=True)


def test_new_networks_have_zones_only_if_they_learned_them(cases, phantom):
    drawn = [replace(case, transition_zone=phantom(seed).mri_transition_zone) for seed, case in enumerate(cases[:3], 1)]
    for zones in (True, False):
        assert linked.train(drawn, "mri", zones=zones, appearance="own", recipe=BRIEFLY).has_zones == zones


def test_a_large_cohort_adapts_the_shipped_networks_and_keeps_their_zones(cases, patient, zoned, shipped, monkeypatch):
    monkeypatch.setattr(linked.training, "FEWEST_SCANS_TO_ADAPT", 3)
    model = linked.train(
        cases[:3], "mri", recipe=linked.Recipe(search_steps=5, close_up_steps=10, zone_steps=10, pace=0.2)
    )
    assert not model.borrowed_appearance
    assert not np.array_equal(model.networks.close_up["head"], shipped.networks.close_up["head"])
    assert not np.array_equal(model.networks.zones["head"], shipped.networks.zones["head"])
    adapted = linked.segment(patient.mri, model=model, zones=True)
    assert all(dice(adapted.to_numpy(name), zoned.on_mri.to_numpy(name)) > 0.8 for name in NAMES)
