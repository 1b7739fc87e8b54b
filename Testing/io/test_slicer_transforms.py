"""The files and the points that they move were saved by 3D Slicer 5.12: see slicer_transforms/save.py."""

import json
from pathlib import Path

import numpy as np
import pytest

from shapecontour.errors import InputError
from shapecontour.geometry.source import Source
from shapecontour.io import inspection, slicer_transforms
from shapecontour.io.transforms import read_transform

FOLDER = Path(__file__).with_name("slicer_transforms")
SAVED = json.loads((FOLDER / "points.json").read_text("utf-8"))


@pytest.fixture(autouse=True)
def few_nodes(monkeypatch):
    """The spline is then less exact, and quicker to make."""
    monkeypatch.setattr(slicer_transforms, "MOST_NODES", 30_000)


@pytest.mark.parametrize("ending", [".h5", ".tfm"])
@pytest.mark.parametrize("name", SAVED["moved"])
def test_points_go_where_slicer_puts_them(name, ending):
    transform = read_transform(FOLDER / f"{name}{ending}", Source(), Source())
    moved = [transform.TransformPoint(point) for point in SAVED["points"]]
    assert np.array(moved) == pytest.approx(np.array(SAVED["moved"][name]), abs=0.15)
    assert inspection.inspect(FOLDER / f"{name}{ending}")["kind"] == "ITK transform"


@pytest.mark.parametrize("name", ["hardened.h5", "thin_plate.tfm", "grid_inverted.tfm"])
@pytest.mark.parametrize("share", [0.5, 0.8, 0.995])
def test_a_file_that_was_cut_short_is_refused(name, share, tmp_path):
    content = (FOLDER / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match="damaged"):
        read_transform(tmp_path / name, Source(), Source())
