"""A daily-CT model's parts as named arrays.

Coordinates are LPS millimetres in the first scan's frame, and N counts from 0.

In `details`:
    population, patient_id: Whether it spans patients; otherwise whose it is.
    structures: Each one's name, colour, RT type and role, which is its standard name or bone.
    carried: Each other structure of the plan: its name, colour, type and rule, and for a margin the terms that make it.
    frame_of_reference: The planning scan's UID, which a DICOM registration must name.
    settings: The scales, patch depths and intensity windows that give the arrays their meaning.
    planning: The planning scan's label and fingerprint. Its centroids are the array planning/centroids.
    days: Each one's label, training notes, and a fingerprint hash by which its scan is recognised. It has
        other_patient if its patient ID differed.

The arrays:
    reference/values, origin, axes: The first scan in 3 mm voxels, for bone alignment; -2000 outside it.
    meshN/vertices, triangles: Each structure's template.
    carriedN/vertices, triangles, points: The planned surface or points of a structure that is rigid or follows the
        tissue.
    carriedN/probes: For a bone: points near its surface, each with its HU and its bone density at two blurs.
    vertex_modes: (vertex, mode), over all the meshes in order. Vertices move by vertex_modes @ weights.
    fillings: For each hollow organ, the weights that fill it by one standard deviation.
    scaleN/points: Sample points, (xyz, point, depth, site), for each of three scales from coarse to fine.
    scaleN/modes, owner, on_surface, inside: Each site's modes and structure, whether it is on a surface, and each
        patch's share in each structure.
    dayN/weights, offsets: The day's deformation, (mode, xyz), and what then remains to the drawn outlines.
    dayN/scaleN: Each patch's four quantiles in HU and its gradient; NaN outside the field of view.
    dayN/volumes, centroids, shares_inside: For each structure: cc, centre, and its share inside each other.
    dayN/gas_overhang: Millimetres by which the drawn rectum failed to hold its gas.
    dayN/rings, histograms: The global method's corresponding points and 100-bin histograms.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shapecontour.core.organs import BONE, organ_named
from shapecontour.distmatch import histograms, tissue
from shapecontour.distmatch.bone import Reference
from shapecontour.distmatch.day import Day, Planning
from shapecontour.distmatch.patches import DEPTHS, PATCH_RADIUS, SCALES, Patches
from shapecontour.distmatch.template import Template
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh

SETTINGS = {
    "scales_mm": [[scale.voxel, scale.blur, scale.site_spacing, scale.depth_step] for scale in SCALES],
    "depths": list(DEPTHS),
    "patch_radius": PATCH_RADIUS,
    "window_hu": list(tissue.WINDOW_HU),
    "gas_as_hu": [tissue.GAS_HU, tissue.STOOL_HU],
    "contrast_as_hu": [tissue.CONTRAST_HU, tissue.URINE_HU],
    "histogram_hu": list(histograms.RANGE_HU),
}
"""What gives the stored quantiles and histograms their meaning. A file that lists none was made with these."""
DAY_ARRAYS = ("weights", "offsets", "volumes", "centroids", "shares_inside", "gas_overhang", "rings", "histograms")
PATCH_ARRAYS = ("points", "modes", "owner", "on_surface", "inside")
HALVED = ("modes", "inside")
"""Arrays whose names end so are stored as 16-bit floats, which the template has rounded them to."""


def packed(reference: Image, template: Template, planning: Planning, days: Sequence[Day]) -> dict[str, np.ndarray]:
    arrays = {
        "reference/values": reference.values,
        "reference/origin": reference.grid.origin,
        "reference/axes": reference.grid.axes,
        "vertex_modes": template.vertex_modes,
        "fillings": template.fillings,
        "planning/centroids": planning.centroids,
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
) -> tuple[Reference, Template, Planning, tuple[Day, ...]]:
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
            other_patient=day.get("other_patient", False),
            observations=tuple(arrays[f"day{n}/scale{scale}"] for scale in scales),
            **{name: arrays[f"day{n}/{name}"] for name in DAY_ARRAYS},
        )
        for n, day in enumerate(details["days"])
    )
    reference = Image(values, Grid(values.shape, arrays["reference/origin"], arrays["reference/axes"]))
    template = Template(meshes, organs, arrays["vertex_modes"], patches, arrays["fillings"])
    if "planning" in details:
        planning = Planning(**details["planning"], centroids=arrays["planning/centroids"])
    else:
        # The first files had no such record. Their planning day is the one at rest, and its outlines are the template.
        at_rest = (Planning.of(day) for day in days if not day.weights.any())
        planning = next(at_rest, Planning("", "", np.array([mesh.centroid for mesh in meshes])))
    return Reference(reference), template, planning, days
