"""Whether a linked model's file is as training left it, so that an altered one is refused before it is used."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from shapecontour.geometry.grid import Grid
from shapecontour.io.model_layout import Layout, require, require_grid, require_layouts, require_types
from shapecontour.linked.intensity import PERCENTILES
from shapecontour.linked.shapes import CT, FARTHEST_MM, MRI
from shapecontour.unet import views
from shapecontour.unet.network import CLOSE_UP, POOLS, initial_weights, with_outputs
from shapecontour.unet.storage import FRAMING, arrays_under, roles_in

LAYOUTS = {
    "explained": Layout("mode", 0, 1.001),
    FRAMING: Layout("2"),
    "densities/edges": Layout("edge"),
    "densities/log_ratio": Layout("bin bin bin bin bin", -100, 100),
    "densities/template": Layout(str(len(PERCENTILES))),
    r"\w+/mean": Layout("slice row column", -2 * FARTHEST_MM, 2 * FARTHEST_MM),
    r"\w+/modes": Layout("mode slice row column", -2 * FARTHEST_MM, 2 * FARTHEST_MM),
    r"\w+/strain": Layout("3 3", -3, 3),
    r"\w+/origin": Layout("3", -200, 200),
    r"\w+/axes": Layout("3 3", -10, 10),
}


def require_sound(details: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Raises ValueError, LookupError or TypeError if not."""
    require_types(details, shapes=int, scans=int, borrowed_appearance=bool)
    require(abs(details["size_slope"]) < 10 and 0 < details["offset_mm"] < 100, "a setting")
    sizes = require_layouts(arrays, LAYOUTS)
    require(sizes["bin"] == sizes["edge"] + 1 and (np.diff(arrays["densities/edges"]) >= 0).all(), "the bins")
    for modality in (MRI, CT):
        if (mean := arrays.get(f"{modality}/mean")) is not None:
            grid = Grid(mean.shape, arrays[f"{modality}/origin"], arrays[f"{modality}/axes"])
            require_grid(grid, 0.5, 10)
            require(np.abs(grid.centre).max() < 1, "the template is off centre")
            require(mean.min() < mean[0, 0, 0] > 0, "the mean is no solid")
    pixels, widths = arrays.get(FRAMING, CLOSE_UP)
    require(16 <= pixels <= 256 and 1 <= widths <= 4, "the framing")
    for role in roles_in(arrays) if f"{MRI}/mean" in arrays else ():
        _require_network(arrays_under(role, arrays), 2 if role == "zones" else 1)


def _require_network(weights: Mapping[str, np.ndarray], outputs: int) -> None:
    kernels = [weights[name] for level in range(len(POOLS)) if (name := f"encode{level}.within") in weights]
    widths = [kernel.shape[-1] for kernel in kernels]
    require(min(widths) > 0 and all(one.shape == (3, 3, *[one.shape[-1]] * 2) for one in kernels), "a layer's width")
    expected = initial_weights(views.CHANNELS, widths, np.random.default_rng(0))
    expected = with_outputs(expected, outputs)
    require(weights.keys() == expected.keys(), "the layers")
    for name, array in weights.items():
        require(array.shape == expected[name].shape and array.dtype.kind == "f" and np.abs(array).max() < 100, name)
