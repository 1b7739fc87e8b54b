import contextlib
import subprocess
import sys

import numpy as np
import pytest
from dicom_cases import CENTRE, cylinder

from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.solids import ellipsoid
from shapecontour.io.landmarks import Landmarks, write_landmarks
from shapecontour.io.modelfile import ModelFile, write_model_file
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
    if path.name.startswith("points"):
        write_landmarks(Landmarks(np.eye(3), ("a", "b", "c")), path, overwrite=True)
    elif path.name.startswith("model"):
        write_model_file(ModelFile("lssm", {}, {"a": np.arange(999.0)}), path, overwrite=True)
    else:
        write_structures([Structure("Prostate", ellipsoid(CENTRE, 12))], image, path, overwrite=True)


@pytest.mark.parametrize(
    "name", ["a.dcm", "a.seg.nrrd", "a.nrrd", "a.nii.gz", "a.nii", "points.fcsv", "points.mrk.json", "model.zip"]
)
def test_a_full_disk_at_any_point_leaves_the_old_file_whole(name, image, tmp_path):
    path = tmp_path / name
    write(path, image)
    size = path.stat().st_size
    path.write_text("old")
    for room in (0, size // 2, size - 1):
        with pytest.raises(InputError, match="could not be written"), room_for(room):
            write(path, image)
        assert path.read_text() == "old"
        assert list(tmp_path.iterdir()) == [path]


def test_a_kill_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "rs.dcm"
    path.write_text("old")
    arguments = [sys.executable, "-c", KILLED_WHILE_WRITING, path]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline()
        writer.kill()
    assert path.read_text() == "old"


def test_an_output_is_replaced_only_when_asked_and_an_input_never(ct, drawn, tmp_path, command):
    source, out = drawn({"Prostate": cylinder()}), tmp_path / "new folder" / "out.dcm"
    convert = ("convert", source, "--image", ct, "--out")
    assert "error" not in command(*convert, out)
    assert "--overwrite" in command(*convert, out)["error"]
    assert "error" not in command(*convert, out, "--overwrite")
    assert "one of the inputs" in command(*convert, out.parent / ".." / source.name, "--overwrite")["error"]
    assert "could not be written" in command(*convert, out / "under a file.dcm")["error"]
