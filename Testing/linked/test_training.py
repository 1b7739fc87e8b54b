import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from shapecontour import linked
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.levelset import Voxels
from shapecontour.geometry.solids import ellipsoid
from shapecontour.geometry.source import Source
from shapecontour.io.modelfile import read_model_file, write_model_file

STORED = sorted(Path(__file__).with_name("models").glob("*/*.model"))


def test_six_patients_build_on_the_shipped_appearance(expert_model, shipped):
    assert expert_model.borrowed_appearance
    assert np.array_equal(expert_model.networks.close_up["head"], shipped.networks.close_up["head"])


def test_a_fused_model_needs_no_ct_outlines_and_learns_the_experts_ct_shape(cases):
    fused = linked.train([replace(case, ct_gland=None) for case in cases[:3]], "fused")
    expert = linked.train(cases[:3], "expert")
    found, expected = (model.shapes_for()[linked.CT].surface() for model in (fused, expert))
    assert np.abs(expected.signed_distance(found.vertices)).mean() < 0.6


def test_outlines_without_scans_add_to_the_shapes(cases):
    extra = [linked.LinkedCase(case.name, mri_gland=case.mri_gland) for case in cases[1:]]
    model = linked.train([cases[0], *extra], "mri")
    assert (model.shape_count, model.scan_count) == (6, 1)


def test_a_bad_case_is_named_before_any_work(cases):
    last = cases[-1]
    for fault, cause in (
        ({"mri": replace(last.ct, source=Source("ct.nii"))}, "looks like a CT"),
        ({"mri_gland": Structure("Prostate", Voxels(last.mri.values < 0, last.mri.grid))}, "is empty"),
        ({"mri_gland": Structure("Prostate", ellipsoid(400, 20))}, "does not lie on"),
        ({"mri_gland": Structure("Seed", ellipsoid(0, 3))}, "which no prostate does"),
        ({"ct_gland": None}, "needs ct_structures"),
        ({"ct": replace(last.ct, source=cases[0].ct.source)}, "different patients"),
    ):
        with pytest.raises(InputError, match=f"Case {last.name}: .*{cause}"):
            next(linked.train([*cases[:-1], replace(last, **fault)], "expert"))


def test_a_saved_model_gives_the_same_contours_and_the_same_bytes(expert_model, patient, tmp_path):
    linked.save_model(expert_model, tmp_path / "first.model")
    loaded = linked.load_model(tmp_path / "first.model")
    linked.save_model(loaded, tmp_path / "second.model")
    assert (tmp_path / "first.model").read_bytes() == (tmp_path / "second.model").read_bytes()
    for method in linked.METHODS:
        before, after = (
            linked.segment(patient.mri, patient.ct, model, method, ct_centre=patient.ct_gland.region.centroid)
            for model in (expert_model, loaded)
        )
        assert np.allclose(before.ct.region.vertices, after.ct.region.vertices)


def test_a_model_holds_no_names_ids_dates_uids_or_paths(cases, tmp_path):
    source = Source("Müller.nii", (Path("/scans/Müller"),), "", "ID-7351", "20190305", "1.2.826.11", "1.2.826.22")
    named = [
        replace(case, mri=replace(case.mri, source=source), ct=replace(case.ct, source=source)) for case in cases[:3]
    ]
    linked.save_model(linked.train(named, "expert"), tmp_path / "named.model")
    linked.save_model(linked.train([replace(case, name="") for case in cases[:3]], "expert"), tmp_path / "plain.model")
    assert (tmp_path / "named.model").read_bytes() == (tmp_path / "plain.model").read_bytes()
    with zipfile.ZipFile(tmp_path / "named.model") as archive:
        assert {entry.date_time[0] for entry in archive.infolist()} == {1980}
        assert not any(b"PHANTOM" in archive.read(name) for name in archive.namelist())


def test_a_model_with_a_part_missing_or_from_a_newer_release_is_refused(tmp_path):
    stored = read_model_file(linked.SHIPPED_MODEL)
    without = {name: array for name, array in stored.arrays.items() if name != "close_up/up2"}
    for change, cause in (
        ({"arrays": without}, "damaged"),
        ({"details": stored.details | {"appearance": "x"}}, "newer"),
    ):
        write_model_file(replace(stored, **change), tmp_path / "odd.model", overwrite=True)
        with pytest.raises(InputError, match=cause):
            linked.load_model(tmp_path / "odd.model")


def test_the_shipped_model_is_small_and_has_no_ct_half(shipped):
    assert linked.SHIPPED_MODEL.stat().st_size < 15e6
    assert shipped.modalities == (linked.MRI,)


def test_a_model_of_each_kind_is_stored():
    assert {path.stem for path in STORED} == set(linked.KINDS)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_model_from_an_earlier_release_still_contours(path, patient, overlap):
    model, on_ct = linked.load_model(path), path.stem == "ct"
    scans = {"ct": patient.ct, "ct_centre": patient.ct_gland.region.centroid} | ({} if on_ct else {"mri": patient.mri})
    result = linked.segment(model=model, **scans)
    assert model.kind == path.stem
    assert overlap(result.ct, patient.ct_gland, patient.ct) > (0.6 if on_ct else 0.82)
    assert result.flags or not on_ct
