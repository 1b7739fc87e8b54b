import contextlib
import io
import json
import zipfile

import numpy as np
import pytest

from shapecontour.errors import InputError
from shapecontour.io import modelfile
from shapecontour.io.modelfile import ModelFile, read_model_file, write_model_file

MODEL = ModelFile("lssm", {"kind": "mri", "organs": ["Próstata"]}, {"mean": np.arange(60.0).reshape(3, 20)})
HEADER = {"format": "shapecontour-model", "version": 1, "method": "lssm", "details": {}}


@pytest.fixture
def path(tmp_path):
    write_model_file(MODEL, tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, header, **entries):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(header))
        for name, content in entries.items():
            archive.writestr(f"{name}.npy", content)
    return path


class LeavesATrace:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_model_reads_back_and_is_listed(path, command):
    back = read_model_file(path, "lssm")
    assert back.details == MODEL.details
    assert np.array_equal(back.arrays["mean"], MODEL.arrays["mean"])
    listed = command("inspect", path)
    assert (listed["method"], listed["format_version"], listed["details"]) == ("lssm", 1, MODEL.details)


def test_a_model_cut_or_changed_anywhere_is_refused_or_unharmed(path):
    content = path.read_bytes()
    for at in range(len(content)):
        path.write_bytes(content[:at])
        with pytest.raises(InputError, match="damaged"):
            read_model_file(path)
        path.write_bytes(content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :])
        with contextlib.suppress(InputError):
            back = read_model_file(path)
            assert back.details == MODEL.details
            assert np.array_equal(back.arrays["mean"], MODEL.arrays["mean"])


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ([], "not a ShapeContour model"),
        (HEADER | {"format": "other"}, "not a ShapeContour model"),
        (HEADER | {"details": 3}, "not a ShapeContour model"),
        (HEADER | {"version": 99}, "newer release"),
        (HEADER | {"method": "distmatch"}, "a model for `distmatch`"),
    ],
)
def test_a_foreign_or_newer_model_is_refused(header, cause, path):
    with pytest.raises(InputError, match=cause):
        read_model_file(rewrite(path, header), "lssm")


def test_a_pickle_is_refused_and_never_run(path, tmp_path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([LeavesATrace(tmp_path / "ran")]), allow_pickle=True)
    with pytest.raises(InputError, match="damaged"):
        read_model_file(rewrite(path, HEADER, mean=pickled.getvalue()))
    assert not (tmp_path / "ran").exists()


def test_a_model_that_unpacks_too_large_is_neither_read_nor_written(path, tmp_path, monkeypatch):
    monkeypatch.setattr(modelfile, "MOST_UNPACKED_BYTES", 400)
    with pytest.raises(InputError, match="the limit for a model"):
        read_model_file(path)
    with pytest.raises(InputError, match="the limit for a model"):
        write_model_file(MODEL, tmp_path / "large")
    assert not (tmp_path / "large").exists()


def test_an_array_that_claims_more_than_it_holds_is_refused(path):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(claim, {"descr": "<f8", "fortran_order": False, "shape": (10**15,)})
    with pytest.raises(InputError, match="damaged"):
        read_model_file(rewrite(path, HEADER, mean=claim.getvalue()))
