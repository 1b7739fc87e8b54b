from dataclasses import replace

import pytest
import SimpleITK as sitk

from shapecontour.cli.main import main
from shapecontour.core.structure import Structure
from shapecontour.geometry.measures import dice
from shapecontour.geometry.solids import ellipsoid
from shapecontour.io.dicom.writer import write_series
from shapecontour.io.structure_file import open_structures
from shapecontour.io.structures import read_case, write_structures
from Testing.point_lists import write_landmarks


@pytest.fixture(scope="module")
def files(pair, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    write_series(pair.ct, folder / "ct", modality="CT", patient_id="A", patient_name="Phantom")
    write_series(pair.mri, folder / "mri", modality="MR", patient_id="A", patient_name="Phantom")
    write_series(pair.mri, folder / "stranger", modality="MR", patient_id="B", patient_name="Phantom")
    sitk.WriteImage(pair.planning_mri.to_sitk(), str(folder / "planning.nrrd"))
    write_structures([pair.mri_gland], pair.mri, folder / "mask.nii.gz")
    lesion = Structure("Lesion", ellipsoid((8, 5, 0), 6))
    write_structures([pair.mri_gland, lesion], pair.mri, folder / "both.seg.nrrd", flags=["The apex is doubtful."])
    swapped = pair.planning_landmarks.points[[0, 2, 1, *range(3, 12)]]
    write_landmarks(replace(pair.planning_landmarks, points=swapped), folder / "swapped.fcsv")
    write_landmarks(pair.ct_landmarks, folder / "ct.mrk.json")
    return folder


def test_one_command_takes_an_mri_outline_to_an_rtstruct_on_the_ct(command, pair, files, target_error, tmp_path):
    outputs = ["--out", tmp_path / "rs.dcm", "--transform", tmp_path / "fusion.h5"]
    report = command(
        "fuse", "--mri", files / "mri", "--ct", files / "ct", "--structures", files / "mask.nii.gz", *outputs
    )
    ct, [gland] = read_case(files / "ct", tmp_path / "rs.dcm")
    assert gland.name == "Prostate"
    assert dice(gland.region.mask(ct.grid), pair.ct_gland.region.mask(ct.grid)) > 0.93
    assert target_error(sitk.ReadTransform(str(tmp_path / "fusion.h5"))) < 1.0
    assert report["flags"] == []
    assert report["seconds"] > 0


def test_old_and_new_flags_are_printed_and_written_with_the_structures(files, tmp_path, capsys):
    scans = ["--mri", files / "mri", "--planning-mri", files / "planning.nrrd", "--ct", files / "ct"]
    rest = ["--landmarks", files / "swapped.fcsv", files / "ct.mrk.json", "--structures", files / "both.seg.nrrd"]
    assert main(["fuse", *map(str, (*scans, *rest, "--out", tmp_path / "rs.dcm"))]) == 0
    assert "CHECK: Landmark pair Right obturator, low looks swapped" in capsys.readouterr().out
    written = open_structures(tmp_path / "rs.dcm")
    assert [structure.name for structure in written.structures()] == ["Prostate", "Lesion"]
    assert written.flags[0] == "The apex is doubtful."
    assert "looks swapped" in written.flags[1]


def test_mistakes_are_refused_before_anything_is_written(command, files, tmp_path):
    (tmp_path / "old.h5").write_text("kept")
    mask = files / "mask.nii.gz"
    for arguments, message in (
        (("--mri", files / "stranger", "--transform", tmp_path / "new.h5"), "different patients"),
        (("--mri", files / "mri", "--transform", tmp_path / "old.h5"), "already exists"),
        (("--mri", files / "mri", "--transform", tmp_path / "new.xyz"), "End it with one of .h5"),
        (("--mri", files / "mri", "--structures", mask), "go together"),
        (("--mri", files / "mri", "--structures", mask, "--out", mask, "--overwrite"), "one of the inputs"),
    ):
        assert message in command("fuse", "--ct", files / "ct", *arguments)["error"]
    assert [(path.name, path.read_text("utf-8")) for path in tmp_path.iterdir()] == [("old.h5", "kept")]
