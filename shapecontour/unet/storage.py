"""The networks within a model's file, and the shipped ones."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from shapecontour.io.modelfile import read_model_file
from shapecontour.unet import views
from shapecontour.unet.network import CLOSE_UP, INPUT_MULTIPLE, ForwardPass, Framing, Networks

SHIPPED_MODEL = Path(__file__).with_name("prostate-mri.model")
FRAMING = "zones_framing"


def shipped_networks() -> Networks:
    return networks_in(read_model_file(SHIPPED_MODEL).arrays)


def networks_in(arrays: Mapping[str, np.ndarray]) -> Networks:
    roles = [arrays_under(role, arrays) for role in roles_in(arrays)]
    for weights in roles:
        # One tiny run shows that every layer is there and fits the next.
        ForwardPass(weights, np.zeros((*INPUT_MULTIPLE, views.CHANNELS), np.float32))
    search, close_up, *zones = roles
    if not zones:
        return Networks(search, close_up)
    pixels, widths = arrays.get(FRAMING, CLOSE_UP)
    return Networks(search, close_up, zones[0], Framing(int(pixels), float(widths)))


def arrays_of(networks: Networks) -> dict[str, np.ndarray]:
    roles = {"search": networks.search, "close_up": networks.close_up, "zones": networks.zones or {}}
    arrays = {f"{role}/{name}": each.astype(np.float16) for role, held in roles.items() for name, each in held.items()}
    return arrays | ({FRAMING: np.array(networks.zones_framing, float)} if networks.zones else {})


def roles_in(arrays: Mapping[str, np.ndarray]) -> list[str]:
    """The networks that the arrays must hold, in the order of `Networks`."""
    return ["search", "close_up", *(["zones"] if any(name.startswith("zones/") for name in arrays) else [])]


def arrays_under(folder: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {
        name.removeprefix(f"{folder}/"): array.astype(np.float32) if array.dtype == np.float16 else array
        for name, array in arrays.items()
        if name.startswith(f"{folder}/")
    }
