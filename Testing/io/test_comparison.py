import numpy as np
import pytest
from dicom_cases import HEIGHTS, cylinder

from shapecontour.cli.main import main
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.solids import ellipsoid
from shapecontour.io.comparison import compare_structures, match_structures
from shapecontour.io.images import read_image
from shapecontour.io.structures import write_structures
from shapecontour.io.volumes import write_volume

LEFT, RIGHT = ellipsoid((-10, 0, 0), 8), ellipsoid((10, 0, 0), 8)


def named(*names):
    return [Structure(name, LEFT) for name in names]


def matched(results, references, rois=()):
    pairs = match_structures(named(*results), named(*references), rois)
    return {name: (result.name, reference.name) for name, (result, reference) in pairs.items()}


def test_names_match_exactly_before_they_match_by_synonym():
    assert matched(["Prostate", "ptv 1", "X"], ["PTV_1", "prostata"]) == {
        "Prostate": ("Prostate", "prostata"),
        "ptv 1": ("ptv 1", "PTV_1"),
    }
    assert matched(["Bladder"], ["vescica", "Bladder"]) == {"Bladder": ("Bladder", "Bladder")}
    assert matched(["prostata"], ["prostata", "Prostate_DL"], [("Prostate", "Prostate_DL")]) == {
        "Prostate": ("prostata", "Prostate_DL")
    }
    for sides in ((["Bladder"], ["vescica", "vessie"]), (["vescica", "vessie"], ["Bladder"])):
        with pytest.raises(InputError, match="several candidates"):
            matched(*sides)


def test_two_rtstructs_give_the_analytic_overlap_without_an_image(drawn, command):
    result, reference = drawn({"Prostate": cylinder(8), "X": cylinder()}), drawn({"prostata": cylinder(10)}, "ref.dcm")
    report = command("compare", result, reference)
    score = report["structures"]["Prostate"]
    assert score["dice"] == pytest.approx(2 * 64 / 164, abs=0.005)
    assert (score["detection"], score["false_alarm"]) == pytest.approx((0.64, 0), abs=0.005)
    assert score["hausdorff_mm"] == pytest.approx(2, abs=0.5)
    assert (score["reference_name"], report["only_in_result"]) == ("prostata", ["X"])


def test_a_result_that_leaves_a_cropped_reference_is_still_counted_whole(image, drawn, tmp_path, command):
    crop = image.crop(image.grid.box_around(LEFT.vertices))
    write_structures(named("Prostate"), crop, tmp_path / "ref.seg.nrrd")
    result = drawn({"Prostate": cylinder(20, HEIGHTS, (0, 0))})
    score = command("compare", result, tmp_path / "ref.seg.nrrd")["structures"]["Prostate"]
    assert score["volume_cc"] == pytest.approx(np.pi * 400 * 42 / 1000, rel=0.02)


def test_plain_maps_match_by_value_or_by_labels_or_as_one_structure(ct, image, tmp_path, command):
    both = [Structure("Prostate", LEFT), Structure("Rectum", RIGHT)]
    files = {"both.nrrd": both, "both.dcm": both, "one.nrrd": both[:1], "one.dcm": both[:1], "two.nrrd": both[1:]}
    for name, structures in files.items():
        write_structures(structures, image, tmp_path / name)

    def dice(result, reference, *options):
        report = command("compare", tmp_path / result, tmp_path / reference, *options)
        return report.get("error") or {name: round(score["dice"], 2) for name, score in report["structures"].items()}

    assert dice("both.nrrd", "both.nrrd") == {"Label_1": 1, "Label_2": 1}
    assert dice("two.nrrd", "both.nrrd") == {"Label_2": 1}
    assert "--labels Prostate=1,Rectum=2" in dice("both.dcm", "both.nrrd")
    assert dice("both.dcm", "both.nrrd", "--labels", "Prostate=1,Rectum=2", "--image", ct) == {
        "Prostate": 1,
        "Rectum": 1,
    }
    assert "holds separate organs" in dice("one.dcm", "both.nrrd")

    zones = read_image(tmp_path / "one.nrrd")
    zones.values[..., 1::2] *= 2
    write_volume(zones.values, zones.grid, tmp_path / "zones.nrrd")
    assert dice("one.dcm", "zones.nrrd") == dice("zones.nrrd", "one.dcm") == {"Prostate": 1}
    assert dice("one.nrrd", "zones.nrrd") == {"Label_1": 1}
    assert "count as one structure" in command("compare", tmp_path / "one.dcm", tmp_path / "zones.nrrd")["notes"][0]


def test_an_empty_result_scores_zero_and_has_no_distances(drawn, command):
    score = command("compare", drawn({"Rectum": []}), drawn({"Rectum": cylinder()}, "ref.dcm"))["structures"]["Rectum"]
    assert (score["dice"], score["hd95_mm"]) == (0, None)


def test_meshes_are_compared_without_any_grid():
    shifted = [Structure("Prostate", ellipsoid((-10, 3, 0), 8))]
    [score] = compare_structures(shifted, named("prostata")).scores
    assert score.agreement.centroid_distance_mm == pytest.approx(3, abs=0.05)


def test_the_commands_print_readable_text(ct, drawn, tmp_path, capsys):
    path = str(drawn({"prostata": cylinder()}))
    for arguments, expected in [
        (["inspect", str(ct)], "48 x 48 x 14"),
        (["inspect", path], "prostata   Prostate  AVOIDANCE  4.71"),
        (["convert", path, "--image", str(ct), "--out", str(tmp_path / "m.nrrd")], "Values: prostata=1"),
        (["compare", str(tmp_path / "m.nrrd"), path], "Dice                        1.000"),
    ]:
        assert main(arguments) == 0
        assert expected in capsys.readouterr().out
