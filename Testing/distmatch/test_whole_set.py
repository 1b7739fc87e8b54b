"""Every structure of a plan on a later day, each by its rule."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

import shapecontour as sc
from shapecontour import distmatch
from shapecontour.distmatch.own_bones import BoneProbes
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.measures import dice
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.remeshing import even_surface
from shapecontour.io.dicom.writer import write_series
from Testing.distmatch.clinical_set import grown, planned_set, reach, solid

RULES = {
    "External": "body",
    "PTV_6000": "margin",
    "z_Rectum-PTV": "margin",
    "Femur_L": "rigid",
    "PenileBulb": "follow",
    "CouchSurface": "skip",
    "Isocentre": "rigid",
    "Gold": "follow",
}


@pytest.fixture(scope="module")
def planned(days):
    return planned_set(days[0])


@pytest.fixture(scope="module")
def clinic(tmp_path_factory, days, today, planned):
    folder = tmp_path_factory.mktemp("clinic")
    for name, day in (("planning", days[0]), ("today", today)):
        identity = {"patient_id": "P1", "patient_name": "Phantom", "date": day.image.source.date}
        write_series(day.image, folder / name, modality="CT", **identity)
    sc.write_structures(planned, sc.read_image(folder / "planning"), folder / "planning/set.dcm")
    distmatch.train([(folder / "planning", folder / "planning")]).save(folder / "whole.model")
    return folder


@pytest.fixture(scope="module")
def whole(clinic):
    return distmatch.segment(clinic / "today", clinic / "whole.model")


def rules_of(model):
    return {each.structure.name: each.rule for each in model.plan}


def test_each_structure_gets_its_rule_with_no_options(whole):
    model = whole.fit.model
    assert model.names == ["CTV_6000", "Rectum", "Bladder"]
    assert rules_of(model) == RULES
    assert {each.structure.name: each.how for each in model.plan}["z_Rectum-PTV"] == "Rectum minus PTV_6000"
    assert not whole.flags


def test_the_other_structures_do_not_change_the_fit(whole, days, clinic):
    rois = [(name, name) for name in whole.fit.model.names]
    three = distmatch.train([(clinic / "planning", clinic / "planning")], rois=rois)
    assert not three.plan
    for organ, alone in zip(whole.organs, distmatch.segment(clinic / "today", three), strict=True):
        assert np.array_equal(organ.region.surface().vertices, alone.region.surface().vertices)


def test_a_margin_keeps_its_width_around_todays_target(whole):
    assert reach(whole["PTV_6000"].region) - reach(whole["CTV_6000"].region) == pytest.approx([7] * 6, abs=1)
    rectum, ptv, rest = map(whole.to_numpy, ("Rectum", "PTV_6000", "z_Rectum-PTV"))
    assert dice(rest, rectum & ~ptv) > 0.99


def test_a_bone_keeps_its_volume_and_lands_on_todays(whole, planned, today):
    assert whole["Femur_L"].volume_cc == pytest.approx(planned[6].volume_cc, rel=0.01)
    assert np.mean(today.image.values[whole.to_numpy("Femur_L")] > 150) > 0.95


def test_the_body_is_todays(whole, today):
    outline = np.array([ndimage.binary_fill_holes(plane) for plane in today.image.values > -500])
    assert dice(whole.to_numpy("External"), outline) > 0.995


def test_the_isocentre_stays_with_bone_and_markers_go_with_the_gland(whole, planned, today):
    assert whole["Isocentre"].points == pytest.approx(apply_affine(whole.fit.to_scan, planned[9].points), abs=0.01)
    assert np.abs(whole["Gold"].points - today.structures[0].centroid - 8 * np.eye(3)).max() < 1.5


def test_a_correction_takes_the_margin_along(whole):
    vertices = whole["CTV_6000"].region.surface().vertices
    corrected = distmatch.correct(whole, {"CTV_6000": vertices[vertices[:, 0].argmax()] + (5, 0, 0)})
    gland, ptv = (reach(corrected[name].region)[1] - reach(whole[name].region)[1] for name in ("CTV_6000", "PTV_6000"))
    assert gland > 3
    assert ptv == pytest.approx(gland, abs=1)


def test_the_rtstruct_keeps_names_types_colours_and_points(whole, clinic, planned, tmp_path, program):
    whole.save(tmp_path / "today.dcm")
    before = {each.name: each for each in sc.read_case(clinic / "planning", clinic / "planning")[1]}
    after = {each.name: each for each in sc.read_structures(tmp_path / "today.dcm", whole.image)}
    assert set(after) == set(before) - {"CouchSurface"}
    assert all((each.kind, each.colour) == (before[name].kind, before[name].colour) for name, each in after.items())
    assert after["Gold"].points == pytest.approx(whole["Gold"].points, abs=0.001)
    checked = subprocess.run([program("dciodvfy"), tmp_path / "today.dcm"], capture_output=True, text=True, check=False)
    assert "Error" not in checked.stderr


def test_a_label_map_gets_the_fitted_structures_and_a_segmentation_says_what_it_lacks(whole, tmp_path):
    whole.save(tmp_path / "today.nii.gz")
    assert np.unique(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "today.nii.gz"))).tolist() == [0, 1, 2, 3]
    assert any(note.startswith("Isocentre: is made of points") for note in whole.save(tmp_path / "today.seg.nrrd"))


def test_a_days_own_output_can_be_added_and_the_plan_stays(whole, clinic, tmp_path, command):
    whole.save(tmp_path / "today.dcm")
    case = ("--case", clinic / "today", tmp_path / "today.dcm")
    command("distmatch", "train", "--add-to", clinic / "whole.model", *case, "--out", tmp_path / "two.model")
    model = distmatch.load_model(tmp_path / "two.model")
    assert (len(model.days), rules_of(model)) == (2, RULES)


def test_the_command_changes_rules(clinic, tmp_path, command):
    train = ("distmatch", "train", "--case", clinic / "planning", clinic / "planning", "--out", tmp_path / "m")
    assert "no such structure" in command(*train, "--rule", "Liver=follow")["error"]
    assert "No margin" in command(*train, "--rule", "PenileBulb=margin")["error"]
    command(*train, "--rule", "PTV_6000=follow", "--rule", "external=skip")
    changed = rules_of(distmatch.load_model(tmp_path / "m"))
    assert (changed["PTV_6000"], changed["External"]) == ("follow", "skip")


@pytest.mark.parametrize(
    ("names", "message"),
    [(["PTV"], "no contoured prostate or CTV. The candidates are PTV"), (["CTV_1", "CTV_2"], "several candidates")],
)
def test_an_unclear_target_is_refused(days, names, message):
    gland, *others = days[0].structures
    with pytest.raises(sc.InputError, match=message):
        distmatch.train([(days[0].image, [*(replace(gland, name=name) for name in names), *others])])


def test_a_short_scan_cuts_other_structures_with_a_note_and_targets_with_a_flag(days, today, tmp_path):
    grid, (gland, *_) = days[0].image.grid, days[0].structures
    from_gland = grid.points() - gland.centroid
    high = (np.abs(from_gland[..., 0] - 45) < 9) & (np.abs(from_gland[..., 1]) < 9) & (from_gland[..., 2] > 55)
    bowel = np.linalg.norm(from_gland - (-45, 0, 78), axis=-1) < 14
    others = [solid("CTV_Nodes", high, grid, "CTV"), solid("Bowel", bowel, grid)]
    model = distmatch.train([(days[0].image, [*days[0].structures, *others])])
    result = distmatch.segment(today.image.crop((slice(0, -7), slice(None), slice(None))), model)
    assert [flag.structure for flag in result.flags if flag.code == "cut-by-scan"] == ["CTV_Nodes"]
    assert any(note.startswith("Bowel: reaches past") for note in result.save(tmp_path / "short.seg.nrrd"))


def test_unequal_margins_and_rings_are_found_for_each_direction(days, today):
    grid, (gland, *_) = days[0].image.grid, days[0].structures
    # An ellipsoid of radii 10, 7.5 and 10, set 2.5 mm forward, reaches 10 mm on every side but 5 mm behind.
    fine = Grid.covering(gland.region.surface().vertices, 0.5, 12)
    inside = ndimage.distance_transform_edt(~gland.region.mask(fine), fine.spacing / (10, 7.5, 10)) <= 1
    ptv = solid("PTV", np.roll(inside, -5, 1), fine, "PTV")
    ptv_mask = ptv.region.mask(grid)
    ring = solid("Ring", grown(ptv_mask, grid, 15) & ~grown(ptv_mask, grid, 5), grid)
    model = distmatch.train([(days[0].image, [*days[0].structures, ptv, ring])])
    assert model.plan[0].terms[0].margins == pytest.approx([10, 10, 10, 5, 10, 10], abs=0.7)
    result = distmatch.segment(today.image, model)
    widths = reach(result["PTV"].region) - reach(result["Prostate"].region)
    assert widths == pytest.approx([10, 10, 10, 5, 10, 10], abs=1)
    grid, ptv_mask = today.image.grid, result.to_numpy("PTV")
    assert dice(result.to_numpy("Ring"), grown(ptv_mask, grid, 15) & ~grown(ptv_mask, grid, 5)) > 0.95


def test_a_turned_leg_is_followed(shared):
    ct, found = sc.read_case(*(shared / "data/pelvis/002" / name for name in ("ct.nii.gz", "rtstruct.dcm")))
    femur = even_surface(next(each for each in found if "femur" in each.name.lower()).region)
    head = femur.vertices[femur.vertices[:, 2] > np.percentile(femur.vertices[:, 2], 80)].mean(0)
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("yz", [4, 14], degrees=True).as_matrix()
    turn[:3, 3] = head - turn[:3, :3] @ head
    leg = grown(femur.mask(ct.grid) | femur.transformed(turn).mask(ct.grid), ct.grid, 3)
    turned = ct.with_values(np.where(leg, ct.moved(turn).resampled(ct.grid).values, ct.values))
    own = BoneProbes.of(femur, ct).align(turned, np.eye(4))
    assert np.linalg.norm(apply_affine(own, femur.vertices) - apply_affine(turn, femur.vertices), axis=1).max() < 1
