"""Whether a daily-CT model's file is as training left it, so that an altered one is refused before it is used."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from shapecontour.distmatch import histograms, rings
from shapecontour.distmatch.patches import DEPTHS, SCALES
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.mesh import Mesh
from shapecontour.io.limits import FARTHEST_MM, LONGEST_MM
from shapecontour.io.model_layout import Layout, require, require_grid, require_layouts, require_types

FARTHEST_MOVE_MM = 300.0
MOST_MODES = 2000
PLACE, MOVE, HU = (-FARTHEST_MM, FARTHEST_MM), (-FARTHEST_MOVE_MM, FARTHEST_MOVE_MM), (-(2**15), 2**15)
LAYOUTS = {
    "reference/values": Layout("slice row column", *HU, "if"),
    "reference/origin": Layout("3", *PLACE),
    "reference/axes": Layout("3 3"),
    "vertex_modes": Layout("vertex mode", *MOVE),
    "fillings": Layout("hollow mode 3"),
    "planning/centroids": Layout("structure 3", *PLACE),
    r"(mesh\d+|carried\d+)/vertices": Layout("vertex_of_{} 3", *PLACE),
    r"(mesh\d+|carried\d+)/triangles": Layout("triangle_of_{} 3", 0, kinds="i"),
    r"(carried\d+)/points": Layout("point_of_{} 3", *PLACE),
    r"scale(\d+)/points": Layout("3 in_patch{0} depth site{0}", *PLACE),
    r"scale(\d+)/modes": Layout("site{0} mode{0}", *MOVE),
    r"scale(\d+)/owner": Layout("site{}", 0, kinds="i"),
    r"scale(\d+)/on_surface": Layout("site{}", kinds="b"),
    r"scale(\d+)/inside": Layout("depth site{} structure", -0.01, 1.01),
    r"day\d+/weights": Layout("mode 3"),
    r"day\d+/offsets": Layout("vertex 3", *MOVE),
    r"day\d+/volumes": Layout("structure", 1e-6, 1e6),
    r"day\d+/centroids": Layout("structure 3", *PLACE),
    r"day\d+/shares_inside": Layout("structure structure", 0, 1.01),
    r"day\d+/gas_overhang": Layout(""),
    r"day\d+/rings": Layout(f"structure {rings.SLICES} {rings.POINTS} 3", *PLACE),
    r"day\d+/histograms": Layout(f"structure {histograms.BINS}", 0, 1.01),
    r"day\d+/scale(\d+)": Layout("observed{0} depth site{0}", *HU, has_gaps=True),
}


def require_sound(details: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Raises ValueError, LookupError or TypeError if not."""
    _require_records(details)
    count = len(details["structures"])
    sizes = require_layouts(arrays, LAYOUTS, structure=count, depth=len(DEPTHS))
    grid = Grid(arrays["reference/values"].shape, arrays["reference/origin"], arrays["reference/axes"])
    require_grid(grid, 1, 10)
    meshes = [Mesh(arrays[f"mesh{n}/vertices"], arrays[f"mesh{n}/triangles"].astype(int)) for n in range(count)]
    for mesh in meshes:
        require(_is_closed(mesh) and mesh.volume_cc > 0 and grid.contains(mesh.vertices).all(), "a surface")
    require(sizes["vertex"] == sum(len(mesh.vertices) for mesh in meshes), "the number of vertices")
    require(0 < sizes[f"mode{len(SCALES) - 1}"] == sizes["mode"] <= MOST_MODES, "the number of modes")
    for n in range(len(SCALES)):
        points = np.moveaxis(arrays[f"scale{n}/points"], 0, -1)
        require(0 < sizes[f"mode{n}"] <= sizes["mode"] and arrays[f"scale{n}/owner"].max() < count, "a scale")
        require(sizes[f"observed{n}"] - 3 == sizes[f"in_patch{n}"] > 1, "a scale's patches")
        require(grid.padded(20).contains(points).all() and np.ptp(points, axis=1).any(-1).all(), "a scale's sites")
    modes = arrays["vertex_modes"].astype(np.float32)
    for n in range(len(details["days"])):
        require(np.abs(modes @ arrays[f"day{n}/weights"]).max() < FARTHEST_MOVE_MM, "a day's deformation")
    for name, points in arrays.items():
        if name.startswith("carried") and name.endswith("/vertices"):
            triangles = arrays[name.replace("vertices", "triangles")]
            require(np.abs(points - grid.centre).max() < LONGEST_MM / 2 and triangles.max() < len(points), name)


def _require_records(details: Mapping[str, Any]) -> None:
    require_types(details, population=bool, patient_id=str, frame_of_reference=str, structures=list, days=list)
    require(details["structures"] and details["days"], "no structures or days")
    listed = [*details["structures"], *details.get("carried", ())]
    for each in listed:
        require_types(each, name=str, type=str, role=str, rule=str, colour=(list, type(None)))
        colour = (0, 0, 0) if each["colour"] is None else each["colour"]
        require(len(colour) == 3 and all(isinstance(part, int) and 0 <= part <= 255 for part in colour), "a colour")
    require(len({each["name"] for each in details["structures"]}) == len(details["structures"]), "a repeated name")
    for each in (*details["days"], details.get("planning", {})):
        require_types(each, label=str, fingerprint=str, notes=list, other_patient=bool)
        "".join(each.get("notes", ())).encode()


def _is_closed(mesh: Mesh) -> bool:
    """Whether nearly every edge is run along both ways."""
    starts, ends, count = mesh.triangles.ravel(), mesh.triangles[:, [1, 2, 0]].ravel(), len(mesh.vertices)
    return bool(starts.max() < count and np.isin(starts * count + ends, ends * count + starts).mean() > 0.99)
