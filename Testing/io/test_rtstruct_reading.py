import subprocess

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_cases import CENTRE, FRAME, HEIGHTS, SLAB, circle, cylinder, cylinder_cc, item, keyhole, rtstruct, save
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from shapecontour.errors import InputError
from shapecontour.geometry.contours_stacking import group_on_planes, stack
from shapecontour.geometry.grid import AXIAL, Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.measures import dice
from shapecontour.io import limits
from shapecontour.io.cases import Reading
from shapecontour.io.images import read_image
from shapecontour.io.picking import pick_structures
from shapecontour.io.structures import read_case, read_structures

RINGS = {
    "nested": cylinder(12) + cylinder(6),
    "keyholes": [keyhole(z) for z in SLAB],
    "xor": [("CLOSEDPLANAR_XOR", loop) for loop in cylinder(12) + cylinder(6)],
    "nested, each a little off": cylinder(12, SLAB + 0.4) + cylinder(6, SLAB - 0.3),
}


@pytest.mark.parametrize("form", RINGS)
def test_holes_in_any_form_give_the_same_ring(form, ct, image, drawn, tmp_path, command):
    path = drawn({"Wall": RINGS[form]})
    [ring] = read_structures(path, image)
    points = image.grid.points()
    radius = np.linalg.norm(points[..., :2] - CENTRE[:2], axis=-1)
    expected = (radius > 6) & (radius < 12) & (np.abs(points[..., 2]) < 7)
    assert np.array_equal(ring.region.mask(image.grid), expected)
    exact = cylinder_cc(12, 15) - cylinder_cc(6, 15)
    assert ring.region.volume_cc == pytest.approx(exact, rel=0.003)
    assert ring.region.surface().volume_cc == pytest.approx(exact, rel=0.01)
    command("convert", path, "--image", ct, "--out", tmp_path / "ring.nii.gz")
    assert np.array_equal(read_image(tmp_path / "ring.nii.gz").values > 0, expected)


def discs_mask(image, discs):
    points = image.grid.points()
    inside = [np.linalg.norm(points[..., :2] - centre, axis=-1) < radius for radius, centre in discs]
    return [mask & (np.abs(points[..., 2]) < 7) for mask in inside]


@pytest.mark.parametrize("kind", ["CLOSED_PLANAR", "CLOSEDPLANAR_XOR"])
def test_loops_that_cross_are_joined_and_keep_their_holes_unless_they_are_xor(kind, image, drawn):
    discs = [(12, (-6, 0)), (5, (-6, 0)), (9, (5, 1)), (2, (9, 1))]
    loops = [(kind, circle(radius, z, centre, 720)) for radius, centre in discs for z in SLAB]
    [structure] = read_structures(drawn({"A": loops}), image)
    a, hole, b, other_hole = discs_mask(image, discs)
    expected = (a & ~hole) | (b & ~other_hole) if kind == "CLOSED_PLANAR" else a ^ hole ^ b ^ other_hole
    assert np.array_equal(structure.region.mask(image.grid), expected)
    assert bool(structure.notes) == (kind == "CLOSED_PLANAR")


@pytest.mark.parametrize(
    "repeated",
    [
        lambda loop: [loop, np.roll(loop, 7, 0)[::-1]],
        lambda loop: [loop, loop.round(2), loop.round(1)],
        lambda loop: [loop, loop + np.array([0.2, 0, 0])],
        lambda loop: [loop, loop[::2]],
        lambda loop: [np.concatenate([loop, loop])],
    ],
)
def test_a_loop_that_repeats_in_any_way_does_not_cancel(repeated, drawn):
    [structure] = read_structures(drawn({"A": [copy for loop in cylinder() for copy in repeated(loop)]}))
    assert structure.region.volume_cc == pytest.approx(cylinder_cc(10, 15), rel=0.02)


@given(st.integers(0, 1000))
def test_boxes_that_share_sides_and_corners_give_their_union(seed):
    random, expected, loops = np.random.default_rng(seed), np.zeros((1, 12, 12), bool), []
    for _ in range(5):
        # Of one size, so that none is another's hole.
        x, y = random.integers(0, 8, 2)
        expected[0, y : y + 4, x : x + 4] = True
        loops.append(np.array([[x, y, 0], [x + 4, y, 0], [x + 4, y + 4, 0], [x, y + 4, 0]], float))
    solid, _ = stack(group_on_planes(loops, None), None, 1.0)
    assert np.array_equal(solid.mask(Grid((1, 12, 12), np.array([0.5, 0.5, 0]), AXIAL)), expected)


def test_a_hole_that_touches_the_rim_is_still_a_hole(drawn):
    [ring] = read_structures(drawn({"A": cylinder(12, centre=(0, 0)) + cylinder(6, centre=(6.02, 0))}))
    assert ring.region.volume_cc == pytest.approx(cylinder_cc(12, 15) - cylinder_cc(6, 15), rel=0.005)


@pytest.mark.parametrize(
    ("spacing", "kept", "length"), [(3, [2, 3, 5, 6], 12), (3, [2, 4, 6, 8], 12), (6, [2, 4, 8], 18)]
)
def test_a_declared_plane_without_a_contour_is_a_gap(spacing, kept, length, image, tmp_path):
    dataset = rtstruct({"A": cylinder(10, HEIGHTS[kept])})
    dataset.ROIContourSequence[0].SourcePixelPlanesCharacteristicsSequence = [item(SpacingBetweenSlices=spacing)]
    for scan in (image, None):
        [structure] = read_structures(save(dataset, tmp_path / "rs.dcm"), scan)
        assert structure.region.volume_cc == pytest.approx(cylinder_cc(10, length), rel=0.003)


@pytest.mark.parametrize("fault", ["a number short", "a word", "far away", "a number used twice"])
def test_a_bad_contour_flags_its_own_structure_and_stops_no_other(fault, image, tmp_path):
    dataset = rtstruct({"Prostate": cylinder(), "Couch": [*cylinder(5), circle(3, 77.125)], "Rail": cylinder(2)})
    contour = dataset.ROIContourSequence[1].ContourSequence[-1]
    if fault == "a number short":
        contour.ContourData = contour.ContourData[:-1]
    elif fault == "a number used twice":
        dataset.StructureSetROISequence[2].ROINumber = 12
    path = save(dataset, tmp_path / "rs.dcm")
    path.write_bytes(
        path.read_bytes().replace(b"77.125", {"a word": b"NaN???", "far away": b"77125."}.get(fault, b"77.125"))
    )
    prostate, couch, *_ = read_structures(path, image)
    assert (prostate.flags, prostate.volume_cc) == ((), pytest.approx(cylinder_cc(10, 15), rel=0.003))
    assert [(flag.code, flag.structure) for flag in couch.flags] == [("damaged-contour", "Couch")]


def test_islands_and_separate_pieces_are_all_read(image, drawn, command):
    islands = cylinder(4, SLAB, (-10, 0)) + cylinder(4, SLAB, (10, 0))
    path = drawn({"Islands": islands, "Pieces": cylinder(8, HEIGHTS[1:4]) + cylinder(8, HEIGHTS[7:10])})
    for listed in (
        command("inspect", path)["structures"],
        command("inspect", path.parent)["structure_sets"][0]["structures"],
    ):
        assert [one["volume_cc"] for one in listed] == pytest.approx(
            [cylinder_cc(4, 30), cylinder_cc(8, 18)], rel=0.003
        )
    pieces = read_structures(path, image)[1]
    assert np.flatnonzero(pieces.region.mask(image.grid).any((1, 2))).tolist() == [1, 2, 3, 7, 8, 9]
    assert "2 pieces" in pieces.notes[0]


def test_the_three_sequences_are_joined_by_roi_number(tmp_path, command):
    dataset = rtstruct({"Empty": [], "Undrawn": cylinder(), "Unobserved": cylinder(5), "Unnamed": cylinder(7)})
    del dataset.ROIContourSequence[1], dataset.RTROIObservationsSequence[2], dataset.StructureSetROISequence[3]
    dataset.ROIContourSequence.reverse()
    listed = command("inspect", save(dataset, tmp_path / "rs.dcm"))["structures"]
    assert [(one["name"], one["empty"], one["type"]) for one in listed] == [
        ("Empty", True, "AVOIDANCE"),
        ("Undrawn", True, "AVOIDANCE"),
        ("Unobserved", False, ""),
        ("ROI_14", False, "AVOIDANCE"),
    ]
    assert [one["volume_cc"] for one in listed[2:]] == pytest.approx(
        [cylinder_cc(5, 15), cylinder_cc(7, 15)], rel=0.003
    )


def test_what_encloses_nothing_is_skipped_and_listed(drawn, command):
    far = circle(20, 15)
    line = np.array([[0, 0, 15], [1, 1, 15], [2, 2, 15]])
    odd = [("POINT", far[:1]), ("OPEN_PLANAR", far), ("OPEN_NONPLANAR", far), far[:1], far[:2], line, cylinder()[0]]
    [structure] = command("inspect", drawn({"Prostate": cylinder() + odd}))["structures"]
    assert structure["volume_cc"] == pytest.approx(cylinder_cc(10, 15), rel=0.003)
    assert structure["notes"] == [
        "Prostate: skipped 1 point(s).",
        "Prostate: skipped 2 open contour(s).",
        "Prostate: skipped 2 contour(s) of one or two points.",
        "Prostate: skipped 1 repeated contour(s).",
        "Prostate: skipped 1 contour(s) without area.",
    ]


def test_one_roi_on_crossing_planes_does_not_stop_the_others(drawn, image):
    crossed, whole = read_structures(drawn({"A": [circle(9, 0), circle(9, 0)[:, ::-1]], "B": cylinder()}), image)
    assert crossed.region.is_empty
    assert "not drawn on parallel planes" in crossed.notes[0]
    assert not whole.region.is_empty


def test_a_set_without_references_is_matched_by_geometry(ct, drawn):
    image, [prostate] = read_case(ct, drawn({"Prostate": cylinder()}, series=None, frame=""))
    assert np.flatnonzero(prostate.region.mask(image.grid).any((1, 2))).tolist() == [4, 5, 6, 7, 8]


@pytest.mark.parametrize("offset", [0.04, -0.9, 1.4])
def test_contours_within_half_a_slice_go_onto_it(offset, image, drawn):
    [moved] = read_structures(drawn({"Prostate": cylinder(10, SLAB + offset)}), image)
    [exact] = read_structures(drawn({"Prostate": cylinder()}), image)
    assert np.array_equal(moved.region.mask(image.grid), exact.region.mask(image.grid))
    assert bool(moved.notes) == (abs(offset) > 0.1)


@pytest.mark.parametrize(
    ("heights", "length", "said"),
    [
        (SLAB + 1.5, 15, "on no slice"),
        (SLAB + 21, 15, "past the image's ends"),
        (np.arange(-5.0, 6), 11, "other planes"),
    ],
)
def test_contours_on_no_slice_stay_where_they_are_and_are_reported(heights, length, said, ct, drawn, tmp_path, command):
    path = drawn({"Prostate": cylinder(10, heights)})
    _, [prostate] = read_case(ct, path)
    assert prostate.region.centroid[2] == pytest.approx(heights.mean(), abs=0.01)
    assert prostate.region.volume_cc == pytest.approx(cylinder_cc(10, length), rel=0.003)
    assert said in command("convert", path, "--image", ct, "--out", tmp_path / "m.nrrd")["notes"][0]


@pytest.mark.parametrize("kept", [[2, 4, 6, 8, 10], [2, 5, 8, 10], [2, 3, 4, 5, 7, 8, 9, 10]])
def test_skipped_slices_are_interpolated_and_said_so(kept, ct, image, drawn, tmp_path, command):
    def cone(indices):
        return [circle(10 + HEIGHTS[index] / 4, HEIGHTS[index]) for index in indices]

    [whole] = read_structures(drawn({"Rectum": cone(range(2, 11))}), image)
    report = command("convert", drawn({"Rectum": cone(kept)}), "--image", ct, "--out", tmp_path / "m.nrrd")
    assert report["notes"] == [f"Rectum: interpolated across {9 - len(kept)} slice(s) without a contour."]
    assert dice(read_image(tmp_path / "m.nrrd").values > 0, whole.region.mask(image.grid)) > 0.99


@pytest.mark.filterwarnings("ignore:The value for the data element")
def test_contour_data_over_64_kb_stored_as_un_is_read(tmp_path, command):
    path = save(rtstruct({"Body": [circle(15, z, count=4000) for z in (0, 3)]}), tmp_path / "rs.dcm")
    assert b"\x06\x30\x50\x00UN" in path.read_bytes()
    assert command("inspect", path)["structures"][0]["volume_cc"] == pytest.approx(cylinder_cc(15, 6), rel=0.002)


def test_another_frame_of_reference_or_patient_is_refused(ct, drawn, tmp_path, command):
    arguments = ("--image", ct, "--out", tmp_path / "m.nrrd")
    elsewhere = drawn({"Prostate": cylinder()}, "elsewhere.dcm", frame=FRAME + "9")
    assert (
        "another frame of reference" in command("convert", elsewhere, *arguments, "--allow-different-patient")["error"]
    )
    other = drawn({"Prostate": cylinder()}, PatientID="P2")
    assert "another frame of reference" in command("compare", elsewhere, other, "--allow-different-patient")["error"]
    assert "different patients" in command("compare", elsewhere, other)["error"]
    assert "(patient ID P2)" in command("convert", other, *arguments)["error"]
    assert "error" not in command("convert", other, *arguments, "--allow-different-patient")


def test_synonyms_are_matched_and_shown_and_keep_their_own_name(drawn, command):
    path = drawn({name: cylinder() for name in ("prostata", "RettoAno", "BLADDER ", "Prostate_DL", "PTV-Rectum")})
    picked = pick_structures(read_structures(path), [], "the set")
    assert {organ: one.name for organ, one in picked.items()} == {
        "Prostate": "prostata",
        "Rectum": "RettoAno",
        "Bladder": "BLADDER",
    }
    assert [one["organ"] for one in command("inspect", path)["structures"]] == [
        "Prostate",
        "Rectum",
        "Bladder",
        None,
        None,
    ]


def test_among_several_candidates_the_user_picks(drawn, image):
    path = drawn({"Bladder": cylinder(5), "vescica": cylinder(9), "Prostate": [], "Próstata": cylinder()})
    structures = read_structures(path)
    with pytest.raises(InputError, match=r"several candidates for Bladder: Bladder, vescica\. Rename"):
        pick_structures(structures, [], "the set")
    [(key, picked)] = pick_structures(structures, [("Bladder", "VESCICA")], "the set").items()
    assert (key, picked.name, picked.region) == ("Bladder", "Bladder", structures[1].region)
    assert Reading().gland(image, path)[1].name == "Próstata"
    with pytest.raises(InputError, match=r"no structure named CTV. It holds Bladder, vescica, Prostate \(empty\)"):
        pick_structures(structures, [("CTV", "CTV")], "the set")


@pytest.mark.parametrize("undefined_lengths", [False, True])
def test_a_cut_structure_set_never_gives_fewer_contours(undefined_lengths, tmp_path):
    dataset = rtstruct({name: [circle(9, z, count=4) for z in SLAB] for name in "AB"})
    for element in dataset.iterall():
        element.is_undefined_length = undefined_lengths and element.VR == "SQ"
    path = save(dataset, tmp_path / "rs.dcm", uid.ImplicitVRLittleEndian)
    content = path.read_bytes()
    for length in range(0, content.rindex(b"\x06\x30\x80\x00"), 7):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"rs\.dcm is truncated"):
            read_structures(path)


@pytest.mark.parametrize(
    ("limit", "things"),
    [("MOST_CONTOURS", "contours"), ("MOST_STRUCTURES", "structures"), ("MOST_RTSTRUCT_BYTES", "bytes")],
)
def test_a_set_past_a_limit_is_refused(limit, things, drawn, monkeypatch):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(InputError, match=f"{things}; the limit is 1"):
        read_structures(drawn({"A": cylinder(), "B": []}))


def test_absurd_coordinates_are_refused(drawn):
    with pytest.raises(InputError, match="over 10 m"):
        read_structures(drawn({"A": [circle(5, 1e6)]}))


def test_every_planning_systems_files_open(shared, command):
    for folder in sorted((shared / "data/dicom").iterdir()):
        listed = command("inspect", folder)
        assert listed["problems"] == [], folder
        assert listed["series"] or listed["structure_sets"] or listed["other_dicom"] == {"REG": 1}
        assert not any("problem" in series for series in listed["series"])
        assert all(any(one["volume_cc"] > 0 for one in found["structures"]) for found in listed["structure_sets"])


def test_pinnacles_sphere_has_its_analytic_volume(shared):
    sphere = read_structures(shared / "data/dicom/pinnacle/Sphere_20_0.dcm")[1]
    assert sphere.region.volume_cc == pytest.approx(4 / 3 * np.pi * 1.2**3, rel=0.01)


@pytest.mark.parametrize("system", ["mim", "oncentra"])
def test_plastimatch_fills_the_same_voxels(system, shared, program, tmp_path):
    folder = shared / "data/dicom" / system
    arguments = ["convert", "--input", folder, "--output-prefix", tmp_path, "--xor-contours"]
    subprocess.run([program("plastimatch"), *arguments], check=True, capture_output=True)
    for structure in read_case(folder, folder)[1]:
        theirs = Image.from_sitk(sitk.ReadImage(tmp_path / f"{structure.name}.mha"))
        assert dice(structure.region.mask(theirs.grid), theirs.values > 0) > 0.99
