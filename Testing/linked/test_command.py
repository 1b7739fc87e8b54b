import pytest

from shapecontour.io.cases import Reading
from shapecontour.io.dicom.writer import write_series
from shapecontour.io.images import read_image
from shapecontour.io.structure_file import open_structures
from shapecontour.io.structures import write_structures
from shapecontour.io.volumes import write_volume
from Testing.point_lists import write_landmarks


@pytest.fixture(scope="module")
def clinic(patient, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    for name, scan, modality in (("mri", patient.mri, "MR"), ("ct", patient.ct, "CT")):
        write_series(scan, folder / name, modality=modality, patient_id="P1", patient_name="Phantom")
    return folder


def test_one_command_takes_an_mri_and_a_ct_to_an_rtstruct_on_the_ct(command, clinic, patient, overlap, tmp_path):
    arguments = ("lssm", "segment", "--mri", clinic / "mri", "--ct", clinic / "ct", "--ct-out", tmp_path / "rs.dcm")
    report = command(*arguments)
    assert (report["flags"], report["route"]) == ([], "carried")
    assert report["seconds"] > 0
    written = Reading().gland(read_image(clinic / "ct"), tmp_path / "rs.dcm")[1]
    assert overlap(written, patient.ct_gland, patient.ct) > 0.85
    assert "already exists" in command(*arguments)["error"]


def test_flags_are_written_into_the_rtstruct(command, patient, tmp_path):
    cut = patient.mri.crop((slice(14), slice(None), slice(None)))
    write_series(cut, tmp_path / "mri", modality="MR", patient_id="P1", patient_name="Phantom")
    report = command("lssm", "segment", "--mri", tmp_path / "mri", "--out", tmp_path / "rs.dcm")
    assert report["flags"]
    assert list(open_structures(tmp_path / "rs.dcm").flags) == report["flags"]


def test_a_fused_model_is_trained_from_a_table_and_used(command, phantom, clinic, patient, overlap, tmp_path):
    lines = ["patient,mri,mri_structures,ct,mri_landmarks,ct_landmarks"]
    for pair in map(phantom, (1, 2, 3)):
        mri, gland, ct, *points = (
            f"{pair.seed}{end}" for end in ("m.nii", "g.nii", "c.nii", "m.mrk.json", "c.mrk.json")
        )
        for name, scan in ((mri, pair.mri), (ct, pair.ct)):
            write_volume(scan.values, scan.grid, tmp_path / name, {}, False)
        write_structures([pair.mri_gland], pair.mri, tmp_path / gland)
        for name, landmarks in zip(points, (pair.mri_landmarks, pair.ct_landmarks), strict=True):
            write_landmarks(landmarks, tmp_path / name)
        lines.append(",".join([f"P{pair.seed}", mri, gland, ct, *points]))
    (tmp_path / "cohort.csv").write_text("\n".join(lines))
    training = ("lssm", "train", tmp_path / "cohort.csv", "--out", tmp_path / "fused.model", "--kind")
    assert "ct_structures" in command(*training, "expert")["error"]
    assert command(*training, "fused")["modalities"] == ["MRI", "CT"]
    scans = ("--mri", clinic / "mri", "--ct", clinic / "ct", "--ct-out", tmp_path / "ct.seg.nrrd")
    centre = patient.ct_gland.region.centroid
    report = command("lssm", "segment", *scans, "--model", tmp_path / "fused.model", "--ct-centre", *centre)
    assert report["route"] == "linked"
    assert overlap(Reading().gland(patient.ct, tmp_path / "ct.seg.nrrd")[1], patient.ct_gland, patient.ct) > 0.85


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--mri m", "give --out OUT"),
        ("--mri m --out a.nrrd --ct c", "give --ct-out OUT"),
    ],
)
def test_outputs_that_do_not_match_the_scans_are_refused(command, arguments, cause):
    assert cause in command("lssm", "segment", *arguments.split())["error"]


def test_both_contours_cannot_go_to_one_file(clinic, command, tmp_path):
    outputs = ("--out", tmp_path / "a.nrrd", "--ct-out", tmp_path / "A.nrrd")
    assert (
        "the same file" in command("lssm", "segment", "--mri", clinic / "mri", "--ct", clinic / "ct", *outputs)["error"]
    )
