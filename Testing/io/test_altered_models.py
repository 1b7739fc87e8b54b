import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from shapecontour import distmatch, linked
from shapecontour.errors import InputError
from shapecontour.io.modelfile import ModelFile, read_model_file, write_model_file

TESTING = Path(__file__).parents[1]
STORED = {
    distmatch: TESTING / "distmatch/stored/format-1.model",
    linked: TESTING / "linked/models/format-1/expert.model",
}


def load_altered(method, folder, details=None, arrays=None):
    file = read_model_file(STORED[method])
    changed = {name: change(file.arrays[name]) for name, change in (arrays or {}).items()}
    write_model_file(ModelFile(file.method, file.details | (details or {}), file.arrays | changed), folder / "model")
    return method.load_model(folder / "model")


@pytest.mark.parametrize(
    ("method", "name", "change"),
    [
        (distmatch, "reference/axes", lambda axes: axes / 1000),
        (distmatch, "reference/values", lambda values: values.astype(str)),
        (distmatch, "mesh0/vertices", lambda vertices: vertices * 30),
        (distmatch, "mesh0/triangles", lambda triangles: triangles + 1),
        (distmatch, "vertex_modes", lambda modes: modes * np.nan),
        (distmatch, "scale2/owner", lambda owners: owners + 5),
        (distmatch, "scale1/points", lambda points: points[..., 1:]),
        (distmatch, "day1/weights", lambda weights: weights + 1e4),
        (distmatch, "day0/histograms", lambda counts: counts[:, 1:]),
        (linked, "MRI/axes", lambda axes: axes * 0),
        (linked, "CT/strain", lambda strain: strain + 50),
        (linked, "MRI/mean", lambda mean: -mean),
        (linked, "densities/template", lambda values: values[1:]),
        (linked, "close_up/head", lambda weights: weights.repeat(2, 1)),
    ],
)
def test_an_altered_array_is_refused_on_loading(method, name, change, tmp_path):
    with pytest.raises(InputError, match="damaged"):
        load_altered(method, tmp_path, arrays={name: change})


@pytest.mark.parametrize(
    ("method", "details"),
    [
        (distmatch, {"patient_id": ["A"]}),
        (distmatch, {"days": []}),
        (distmatch, {"structures": [{"name": 7, "colour": None, "type": "", "role": "Prostate"}]}),
        (distmatch, {"structures": [{"name": "A", "colour": [1, 2], "type": "", "role": "Prostate"}]}),
        (linked, {"offset_mm": "ten"}),
        (linked, {"size_slope": float("nan")}),
    ],
)
def test_an_altered_description_is_refused_on_loading(method, details, tmp_path):
    with pytest.raises(InputError, match="damaged"):
        load_altered(method, tmp_path, details)


def test_what_a_short_scan_did_not_show_is_no_damage(tmp_path):
    def partly_seen(observed):
        return np.where(np.arange(observed.shape[-1]) % 2, observed, np.nan)

    assert len(load_altered(distmatch, tmp_path, arrays={"day1/scale0": partly_seen}).days) == 2


def test_a_small_file_that_unpacks_large_is_refused_before_it_is_unpacked(tmp_path):
    write_model_file(ModelFile("lssm", {}, {"MRI/modes": np.zeros(2**25, np.float16)}), tmp_path / "model")
    tracemalloc.start()
    with pytest.raises(InputError, match="damaged"):
        linked.load_model(tmp_path / "model")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22
