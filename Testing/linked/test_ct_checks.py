from dataclasses import replace

import numpy as np
import pytest

from shapecontour import linked
from shapecontour.errors import InputError
from shapecontour.phantom.pair import PhantomPair


@pytest.fixture(scope="module")
def pair():
    return PhantomPair(7)


def codes(result):
    return {flag.code for flag in result.flags}


def test_a_right_centre_passes_and_keeps_its_place(pair):
    result = linked.segment(pair.mri, pair.ct, ct_centre=pair.ct_gland.centroid + 1)
    assert not result.flags
    assert result.ct.centroid == pytest.approx(pair.ct_gland.centroid + 1, abs=0.01)


@pytest.mark.parametrize(("offset", "is_bone"), [((88, -4, 18), True), ((-85, 62, -5), False), ((0, 0, 12), False)])
def test_a_wrong_centre_is_flagged_and_its_stated_error_says_so(pair, offset, is_bone):
    result = linked.segment(pair.mri, pair.ct, ct_centre=pair.ct_gland.centroid + offset)
    assert "fusion-disagrees" in codes(result)
    assert "unusual-density" in codes(result) or not is_bone
    assert result.ct.uncertainty.min() > np.linalg.norm(offset) - 4


def test_a_planning_mri_takes_part_on_every_route(pair):
    stranger = replace(PhantomPair(3).planning_mri, source=pair.planning_mri.source)
    transform = linked.segment(pair.mri, pair.ct).transform
    assert not linked.segment(pair.mri, pair.ct, transform=transform, planning_mri=pair.planning_mri).flags
    for route in ({"transform": transform}, {"ct_centre": pair.ct_gland.centroid}):
        assert linked.segment(pair.mri, pair.ct, planning_mri=stranger, **route).flags


def test_a_correction_works_out_the_flags_again(pair):
    result = linked.segment(pair.mri)
    surface = result.mri.region
    swollen = linked.correct(result, (surface.vertices + 12 * surface.normals)[::200])
    assert not result.flags and "poor-match" in codes(swollen)
    assert not linked.correct(swollen).flags


def test_the_organs_of_a_real_label_map_do_not_merge_but_real_zones_do(shared):
    pelvis, zones = shared / "data/pelvis/003", shared / "data/mri/nci16/mask.nii.gz"
    with pytest.raises(InputError, match=r"holds separate organs.*pass labels="):
        linked.train([{"ct": pelvis / "ct.nii.gz", "ct_structures": pelvis / "labels.nii.gz"}] * 3, "ct")
    case = linked.read_case({"patient": "A", "mri_structures": zones}, "mri")
    assert case.mri_gland.volume_cc == pytest.approx(313, abs=1)
