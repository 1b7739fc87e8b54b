"""A daily-CT model as arrays and JSON."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from shapecontour.core.organs import BONE, organ_named
from shapecontour.core.structure import Structure
from shapecontour.distmatch.bone import Reference
from shapecontour.distmatch.model import Day, Model
from shapecontour.distmatch.patches import SCALES, Patches
from shapecontour.distmatch.template import Template
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh
from shapecontour.io.modelfile import ModelFile, read_model_file, refusing_damage, write_model_file

METHOD = "distmatch"
DAY_ARRAYS = ("weights", "offsets", "volumes", "centroids", "shares_inside", "gas_overhang", "rings", "histograms")
PATCH_ARRAYS = ("points", "modes", "owner", "on_surface", "inside")
HALVED = ("modes", "inside")
"""Arrays whose names end so are stored as 16-bit floats, which the template has rounded them to."""


def describe(model: Model) -> dict[str, Any]:
    return {
        "population": model.population,
        "patient_id": model.patient_id,
        "structures": [
            {"name": structure.name, "colour": structure.colour, "type": structure.kind, "role": organ.name}
            for structure, organ in zip(model.structures, model.template.organs, strict=True)
        ],
        "days": [
            {"day": number, "label": day.label, "fingerprint": day.fingerprint, "notes": day.notes}
            for number, day in enumerate(model.days, 1)
        ],
    }


def save_model(model: Model, path: Path | str, overwrite: bool = False) -> None:
    template, reference = model.template, model.reference.image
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
    for n, day in enumerate(model.days):
        arrays |= {f"day{n}/{name}": getattr(day, name) for name in DAY_ARRAYS}
        arrays |= {f"day{n}/scale{scale}": observed for scale, observed in enumerate(day.observations)}
    arrays = {name: array.astype(np.float16) if name.endswith(HALVED) else array for name, array in arrays.items()}
    write_model_file(ModelFile(METHOD, describe(model), arrays), Path(path), overwrite)


def load_model(path: Path | str) -> Model:
    file = read_model_file(Path(path), METHOD)
    arrays = {name: array.astype(np.float32) if name.endswith(HALVED) else array for name, array in file.arrays.items()}
    with refusing_damage(Path(path)):
        model = _assembled(file.details, arrays)
        model.shape()
        return model


def _assembled(details: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Model:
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
    return Model(
        tuple(
            Structure(each["name"], mesh, each["colour"] and tuple(each["colour"]), each["type"])
            for each, mesh in zip(listed, meshes, strict=True)
        ),
        Reference(Image(values, Grid(values.shape, arrays["reference/origin"], arrays["reference/axes"]))),
        Template(meshes, organs, arrays["vertex_modes"], patches, arrays["fillings"]),
        days,
        details["population"],
        details["patient_id"],
    )
