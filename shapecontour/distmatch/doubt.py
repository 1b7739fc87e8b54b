"""Where a fitted surface deserves a second look, by structure and by slice."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from shapecontour.core.flags import Flag
from shapecontour.core.organs import BLADDER, PROSTATE
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.regional import State
from shapecontour.distmatch.tissue import FAT_HU, SoftTissue
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh, apply_affine, dots, lengths

POOR_MATCH = 0.2
POOR_PART = 0.08
"""A structure's mean misfit, and the share of its sites with a misfit over a half."""
CRUSHED_SHARE = 0.04
FOREIGN_SHARE = 0.04
"""Of a prostate's or bladder's core that is fat or gas, beyond the share on the planning scan."""
UNSURE_SHARE, UNSURE_MM = 0.34, 1.3
"""A structure is uncertain if its expected errors sweep this share of its volume, and are this large on average."""


def doubt_flags(
    model: Model,
    state: State,
    fitted: Sequence[Mesh],
    errors: Sequence[np.ndarray],
    tissue: SoftTissue,
    scan: Grid,
    to_scan: np.ndarray,
) -> Iterator[Flag]:
    """`scan` is the day's grid in the model's frame, as `fitted` and `tissue` are."""
    assert state.misfit is not None
    template, patches = model.template, model.template.patches[-1]
    for index, (name, mesh, error) in enumerate(zip(model.names, fitted, errors, strict=True)):
        found = []
        judged = (patches.owner == index) & patches.on_surface & np.isfinite(state.misfit)
        misfit, sites = state.misfit[judged], (patches.sites + patches.shifts(state.weights))[judged]
        if len(misfit) == 0:
            found.append(("poor-match", "has no edge that could be matched", mesh.vertices))
        elif misfit.mean() > POOR_MATCH or np.mean(misfit > 0.5) > POOR_PART:
            found.append(("poor-match", "matches the scan poorly", sites[misfit >= np.quantile(misfit, 0.85)]))
        if template.organs[index] in (PROSTATE, BLADDER):
            share, points = _foreign(mesh, tissue.fat_or_gas)
            if share > FOREIGN_SHARE and share > FOREIGN_SHARE + _foreign_when_planned(model, index):
                found.append(("fat-inside", "takes in fat or gas", points))
        share, points = _crushed(model.mean_surfaces[index], mesh)
        if share > CRUSHED_SHARE:
            found.append(("unusual-shape", "had to be bent into an implausible shape", points))
        swept = error @ mesh.vertex_areas
        if swept > UNSURE_SHARE * 1000 * mesh.volume_cc and swept > UNSURE_MM * mesh.vertex_areas.sum():
            found.append(("unclear-edge", "has an unclear edge", mesh.vertices[error >= np.quantile(error, 0.85)]))
        for code, finding, points in found:
            yield Flag(code, f"{name} {finding}, mostly {slices_in_words(points, scan, to_scan)}.", name)


def slices_in_words(points: np.ndarray, scan: Grid, to_scan: np.ndarray) -> str:
    """The transverse slices that hold most of the points. Viewers number slices in either direction, so z is given."""
    axis = scan.upward_axis
    indices = scan.to_indices(points)[:, axis].clip(0, scan.shape[axis] - 1)
    from_feet = indices if scan.directions[axis, 2] > 0 else scan.shape[axis] - 1 - indices
    (first, last), (low, high) = (
        np.percentile(each, (5, 95)) for each in (from_feet + 1, apply_affine(to_scan, points)[:, 2])
    )
    return f"on slices {first:.0f} to {last:.0f} from the feet (z = {low:.0f} to {high:.0f} mm)"


def _foreign(mesh: Mesh, fat_or_gas: Image) -> tuple[float, np.ndarray]:
    """The share of the solid's core that is fat or gas, and where."""
    near = fat_or_gas.crop(fat_or_gas.grid.box_around(mesh.vertices))
    core = ndimage.binary_erosion(mesh.mask(near.grid))
    foreign = np.argwhere(core & near.values)
    return len(foreign) / max(core.sum(), 1), near.grid.to_points(foreign)


def _foreign_when_planned(model: Model, index: int) -> float:
    first = model.reference.image
    return _foreign(model.template.meshes[index], first.with_values(first.values < FAT_HU))[0]


def _crushed(before: Mesh, after: Mesh) -> tuple[float, np.ndarray]:
    """The share of the surface that is crushed or folded, and where."""
    areas = lengths(before.triangle_vectors)
    facing = dots(before.triangle_vectors, after.triangle_vectors) / np.maximum(areas, 1e-9) ** 2
    crushed = facing < 0.2 * np.median(facing)
    return float(np.average(crushed, weights=areas)), after.vertices[after.triangles[crushed, 0]]
