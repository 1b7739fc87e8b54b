"""A daily-CT model's parts as named arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shapecontour.core.organs import BONE, organ_named
from shapecontour.distmatch.bone import Reference
from shapecontour.distmatch.day import Day
from shapecontour.distmatch.patches import SCALES, Patches
from shapecontour.distmatch.template import Template
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh

DAY_ARRAYS = ("weights", "offsets", "volumes", "centroids", "shares_inside", "gas_overhang", "rings", "histograms")
PATCH_ARRAYS = ("points", "modes", "owner", "on_surface", "inside")
HALVED = ("modes", "inside")
"""Arrays whose names end so are stored as 16-bit floats, which the template has rounded them to."""


def packed(reference: Image, template: Template, days: Sequence[Day]) -> dict[str, np.ndarray]:
    arrays = {
        "reference/values": reference.values,
        "reference/origin": reference.grid.origin,
        "reference/axes": reference.grid.axes,
        "vertex_modes": template.vertex_modes,
        "fillings": template.fillings,
    }
    for n, mesh in enumerate(template.meshes):
        arrays |= {f"mesh{n}/vertices": mesh.vertices, f"mesh{n}/triangles": mesh.triangles.astype(np.int32)}
    for n, patches in enumerate(template.patches):
        arrays |= {f"scale{n}/{name}": getattr(patches, name) for name in PATCH_ARRAYS}
    for n, day in enumerate(days):
        arrays |= {f"day{n}/{name}": getattr(day, name) for name in DAY_ARRAYS}
        arrays |= {f"day{n}/scale{scale}": observed for scale, observed in enumerate(day.observations)}
    return {name: array.astype(np.float16) if name.endswith(HALVED) else array for name, array in arrays.items()}


def unpacked(
    details: Mapping[str, Any], stored: Mapping[str, np.ndarray]
) -> tuple[Reference, Template, tuple[Day, ...]]:
    arrays = {name: array.astype(np.float32) if name.endswith(HALVED) else array for name, array in stored.items()}
    listed, scales = details["structures"], range(len(SCALES))
    meshes = tuple(
        Mesh(arrays[f"mesh{n}/vertices"], arrays[f"mesh{n}/triangles"].astype(int)) for n in range(len(listed))
    )
    patches = tuple(Patches(*(arrays[f"scale{n}/{name}"] for name in PATCH_ARRAYS)) for n in scales)
    organs = tuple(BONE if each["role"] == BONE.name else organ_named(each["role"]) for each in listed)
    values = arrays["reference/values"]
    days = tuple(
        Day(
            day["label"],
            day["fingerprint"],
            tuple(day["notes"]),
            observations=tuple(arrays[f"day{n}/scale{scale}"] for scale in scales),
            **{name: arrays[f"day{n}/{name}"] for name in DAY_ARRAYS},
        )
        for n, day in enumerate(details["days"])
    )
    reference = Image(values, Grid(values.shape, arrays["reference/origin"], arrays["reference/axes"]))
    return Reference(reference), Template(meshes, organs, arrays["vertex_modes"], patches, arrays["fillings"]), days
