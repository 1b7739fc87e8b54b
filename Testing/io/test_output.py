import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_cases import CENTRE, SERIES, ct_slices, cylinder, item, save, save_series
from pydicom import uid

from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.solids import ellipsoid
from shapecontour.io.modelfile import ModelFile, write_model_file
from shapecontour.io.output import atomic_write, check_outputs
from shapecontour.io.structures import write_structures

KILLED_WHILE_WRITING = """
import sys
from pathlib import Path
from shapecontour.io.output import atomic_write
with atomic_write(Path(sys.argv[1]), overwrite=True) as draft:
    draft.write_text("half")
    print(flush=True)
    sys.stdin.read()
"""


@contextlib.contextmanager
def room_for(size):
    """Writes fail past `size` bytes of a file, as they do on a full disk."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def write(path, image):
    if path.name.startswith("model"):
        write_model_file(ModelFile("lssm", {}, {"a": np.arange(999.0)}), path, overwrite=True)
    else:
        write_structures([Structure("Prostate", ellipsoid(CENTRE, 12))], image, path, overwrite=True)


@pytest.mark.parametrize("name", ["a.dcm", "a.seg.nrrd", "a.nrrd", "a.nii.gz", "a.nii", "model.zip"])
def test_a_full_disk_at_any_point_leaves_the_old_file_whole(name, image, tmp_path):
    path = tmp_path / name
    write(path, image)
    size = path.stat().st_size
    path.write_text("old")
    for room in (0, size // 2, size - 1):
        with pytest.raises(InputError, match="could not be written"), room_for(room):
            write(path, image)
        assert path.read_text("utf-8") == "old"
        assert list(tmp_path.iterdir()) == [path]


def test_a_kill_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "rs.dcm"
    path.write_text("old")
    arguments = [sys.executable, "-c", KILLED_WHILE_WRITING, path]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline()
        writer.kill()
    assert path.read_text("utf-8") == "old"


def test_an_output_is_replaced_only_when_asked_and_an_input_never(ct, drawn, tmp_path, command):
    source, out = drawn({"Prostate": cylinder()}), tmp_path / "new folder" / "out.dcm"
    convert = ("convert", source, "--image", ct, "--out")
    assert "error" not in command(*convert, out)
    assert "--overwrite" in command(*convert, out)["error"]
    assert "error" not in command(*convert, out, "--overwrite")
    assert "one of the inputs" in command(*convert, out.parent / ".." / source.name, "--overwrite")["error"]
    assert "could not be written" in command(*convert, out / "under a file.dcm")["error"]


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_of_two_runs_to_one_output_only_the_first_to_finish_succeeds(has_hard_links, tmp_path, monkeypatch):
    def unsupported(*_):
        raise PermissionError

    if not has_hard_links:
        monkeypatch.setattr(os, "link", unsupported)
    path = tmp_path / "out.dcm"
    with pytest.raises(InputError, match="already exists"), atomic_write(path) as slower:
        slower.write_text("slower")
        with atomic_write(path) as faster:
            faster.write_text("faster")
    assert path.read_text("utf-8") == "faster"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permission bits")
def test_a_new_output_is_as_open_as_any_new_file_and_a_replaced_one_stays_private(image, tmp_path):
    (usual := tmp_path / "usual").mkdir()
    (usual / "file").touch()
    with atomic_write(tmp_path / "new") as draft:
        draft.touch()
        assert draft.parent.stat().st_mode == usual.stat().st_mode
    write(path := tmp_path / "a.nrrd", image)
    assert path.stat().st_mode == (usual / "file").stat().st_mode
    path.chmod(0o600)
    write(path, image)
    assert path.stat().st_mode & 0o777 == 0o600


def test_overwriting_spares_slices_plans_scans_and_the_voxels_of_a_header(image, drawn, tmp_path, command):
    folder = save_series(ct_slices() + ct_slices(series=f"{SERIES}7"), tmp_path / "two series")
    plan = save(item(SOPClassUID=uid.RTPlanStorage, SOPInstanceUID="1.2.3", Modality="RTPLAN"), folder / "plan.dcm")
    for name in ("ct.mhd", "mri.nrrd"):
        sitk.WriteImage(image.to_sitk(), tmp_path / name)
    convert = ("convert", drawn({"Prostate": cylinder()}), "--image", folder, "--overwrite", "--out")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for path in (folder / "37-020.dcm", plan, tmp_path / "mri.nrrd"):
        assert "one of the inputs" in command(*convert, path)["error"]
    with pytest.raises(InputError, match="one of the inputs"):
        check_outputs([tmp_path / "ct.raw"], True, [tmp_path / "ct.mhd"])
    for path in before:
        with pytest.raises(InputError, match="one of the inputs"):
            write_model_file(ModelFile("lssm", {}, {}), path, overwrite=True)
    assert {path: path.read_bytes() for path in before} == before
