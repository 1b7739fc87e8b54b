"""What training and contouring tell the user about the files that they are given."""

from dicom_cases import HEIGHTS, ct_slices, cylinder, rtstruct, save, save_series


def test_training_says_what_it_did_with_skipped_slices_and_pieces(drawn, tmp_path, command):
    ct = save_series(ct_slices(RescaleSlope=4, RescaleIntercept=-4096), tmp_path / "with bone")
    pieces = cylinder(8, HEIGHTS[1:7], (-12, 0)) + cylinder(4, HEIGHTS[10:12], (-12, 0))
    structures = drawn({"prostata": cylinder(8, HEIGHTS[2:11:2], (10, 0)), "RettoAno": pieces})
    said = str(command("distmatch", "train", "--case", ct, structures, "--out", tmp_path / "model", "--allow-flagged"))
    assert "prostata: interpolated across 4 slice(s)" in said
    assert "RettoAno: lies in 2 pieces" in said
    assert command("inspect", tmp_path / "model")["method"] == "distmatch"


def test_contouring_refuses_two_slices_and_structures_without_images(drawn, tmp_path, command):
    thin = save_series(ct_slices(HEIGHTS[:2], Modality="MR"), tmp_path / "thin")
    for scan, cause in ((thin, "only 2 slice(s)"), (drawn({"Prostate": cylinder()}), "not a scan")):
        assert cause in command("lssm", "segment", "--mri", scan, "--out", tmp_path / "out.dcm")["error"]
    assert not (tmp_path / "out.dcm").exists()


def test_a_model_never_replaces_a_file_inside_an_input_folder(tmp_path, command):
    folder = save_series(ct_slices(), tmp_path)
    before = save(rtstruct({"Prostate": cylinder()}), folder / "rs.dcm").read_bytes()
    refusal = command("distmatch", "train", "--case", folder, folder, "--out", folder / "rs.dcm", "--overwrite")
    assert "may be one of the inputs" in refusal["error"]
    assert (folder / "rs.dcm").read_bytes() == before
