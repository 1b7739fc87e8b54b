import pydicom
import pytest
from clinic_folders import KINDS, SAVINGS, check_rtstruct

from shapecontour.distmatch.demo import write_phantom_day
from shapecontour.errors import InputError
from shapecontour.io.structures import read_case, read_structures


@pytest.mark.parametrize("name", KINDS)
def test_the_functions_give_the_right_result(name, tmp_path):
    kind = KINDS[name]
    kind.write(tmp_path)
    try:
        scan, structures = read_case(tmp_path, tmp_path / kind.structures)
    except InputError as error:
        kind.check([], str(error))
    else:
        kind.check(structures, " ".join(note for each in (scan.source, *structures) for note in each.notes), scan)


@pytest.mark.parametrize("name", KINDS)
def test_the_command_gives_the_right_result(name, tmp_path, command):
    kind, folder, out = KINDS[name], tmp_path / "in", tmp_path / "out.seg.nrrd"
    kind.write(folder)
    report = command("convert", folder / kind.structures, "--image", folder, "--out", out)
    said = report.get("error") or " ".join([*report["notes"], *report["flags"]])
    kind.check(read_structures(out) if out.exists() else [], said)
    assert "error" not in command("inspect", folder)


def test_a_ct_is_contoured_alike_however_its_slices_are_saved(tmp_path, command):
    series, contours = write_phantom_day(0, tmp_path)
    command("distmatch", "train", "--case", series, contours, "--out", model := tmp_path / "model")

    def contoured(folder):
        return command("distmatch", "segment", folder, "--model", model, "--out", tmp_path / f"{folder.name}.dcm")

    expected = contoured(series)
    check_rtstruct(expected["out"], series)
    for name, saving in SAVINGS.items():
        saving([pydicom.dcmread(file) for file in sorted(series.iterdir())], tmp_path / name)
        found = contoured(tmp_path / name)
        assert found["flags"] == [], name
        for organ, row in expected["structures"].items():
            assert found["structures"][organ]["volume_cc"] == pytest.approx(row["volume_cc"], rel=1e-3), name
