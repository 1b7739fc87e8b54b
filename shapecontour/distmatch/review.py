"""When a daily result is refused, and when it is flagged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from shapecontour.core.checks import share_outside
from shapecontour.core.metal import is_implant_sized, metal_in
from shapecontour.distmatch.bone import Alignment
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.regional import Guide, State
from shapecontour.errors import InputError
from shapecontour.geometry.correction import all_within
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh, dots, lengths
from shapecontour.geometry.rigid import degrees_turned

# Correlations of bone density: under the first a result is flagged, under the second training refuses a day,
# and under the third contouring refuses the scan.
SAME_BONES, OTHER_BONES, ANY_PELVIS = 0.92, 0.7, 0.3
MOST_TURN_DEGREES = 15.0
CUT_SHARE, UNCOVERED_SHARE = 0.03, 0.6
POOR_MATCH = 0.2
POOR_PART = 0.08
CRUSHED_SHARE = 0.04
STRAY_GAS_MM = 5.0
FARTHEST_POINT_MM = 40.0


def require_coverage(model: Model, ct: Image, alignment: Alignment, meshes: Sequence[Mesh]) -> None:
    if alignment.correlation < ANY_PELVIS:
        raise InputError(
            f"The model's pelvic bones were not found in {ct.source.name}. Choose a CT of this patient's pelvis."
        )
    for name, mesh in zip(model.names, meshes, strict=True):
        if share_outside(mesh, ct.grid) > UNCOVERED_SHARE:
            raise InputError(
                f"{ct.source.name} does not cover {name}. Choose a scan that does, or train a model without {name}."
            )


def require_within_reach(name: str, mesh: Mesh, points: np.ndarray) -> None:
    if not all_within(mesh, points, FARTHEST_POINT_MM):
        raise InputError(
            f"A point lies over {FARTHEST_POINT_MM:.0f} mm from {name}. Move it to the boundary, or delete it."
        )


def method_flags(method: str) -> Iterator[str]:
    if method == "global":
        yield "The global method cannot tell where an edge is, and is often off by several millimetres."
    if method == "mean":
        yield "These are the mean shapes aligned on bone. They were not fitted to the scan."


def scan_flags(model: Model, overview: Image, alignment: Alignment, meshes: Sequence[Mesh]) -> Iterator[str]:
    if model.population:
        yield "The model was trained on other patients, so it knows nothing of this one's anatomy."
    elif alignment.correlation < SAME_BONES:
        yield "The bones match the planning scan poorly: the alignment failed, or this is another patient."
    if degrees_turned(alignment.to_model) > MOST_TURN_DEGREES:
        yield f"The pelvis is turned by over {MOST_TURN_DEGREES:.0f} degrees from the planning scan."
    heights = np.concatenate([mesh.vertices[:, 2] for mesh in meshes])
    voxels = np.unravel_index(np.flatnonzero(metal_in(overview)), overview.grid.shape)
    metal = overview.grid.to_points(np.stack(voxels, 1))[:, 2]
    if is_implant_sized(np.count_nonzero((metal > heights.min()) & (metal < heights.max())), overview.grid):
        yield "Metal lies level with the organs, and its streaks may hide their edges."


def shape_flags(model: Model, meshes: Sequence[Mesh], scan_grid: Grid) -> Iterator[str]:
    for index, (name, organ, mesh) in enumerate(zip(model.names, model.template.organs, meshes, strict=True)):
        if share_outside(mesh, scan_grid) > CUT_SHARE:
            yield f"{name} is cut by the edge of the scan."
        trained = [day.volumes[index] for day in model.days]
        factor = organ.volume_factor
        natural = organ.everyday_cc[0] < mesh.volume_cc < organ.everyday_cc[1]
        if not (natural or min(trained) / factor < mesh.volume_cc < max(trained) * factor):
            yield f"{name} is {mesh.volume_cc:.0f} cc, far from the {np.median(trained):.0f} cc of training."
        shift = lengths(mesh.centroid - [day.centroids[index] for day in model.days]).min()
        if shift > organ.most_shift_mm:
            yield f"{name} lies {shift:.0f} mm from where it lay on any training day."


def match_flags(model: Model, state: State, fitted: Sequence[Mesh]) -> Iterator[str]:
    for name, (overall, poor_share, crushed_share) in zip(model.names, match_scores(model, state, fitted), strict=True):
        if overall > POOR_MATCH:
            yield f"{name} matches the scan poorly."
        elif poor_share > POOR_PART:
            yield f"Part of {name} matches the scan poorly."
        if crushed_share > CRUSHED_SHARE:
            yield f"{name} had to be bent into an implausible shape."


def gas_flags(gas_guides: Sequence[Guide], state: State) -> Iterator[str]:
    if any(np.sum(guide(state.weights).gaps > STRAY_GAS_MM) > 5 for guide in gas_guides):
        yield "Gas lies outside the rectum's contour, level with the prostate."


def match_scores(model: Model, state: State, fitted: Sequence[Mesh]) -> Iterator[tuple[float, float, float]]:
    """For each structure: its mean misfit, the share of it that fits badly, and the share that is crushed or folded."""
    assert state.misfit is not None
    patches = model.template.patches[-1]
    for index, (before, after) in enumerate(zip(model.mean_surfaces, fitted, strict=True)):
        misfit = state.misfit[(patches.owner == index) & patches.on_surface & np.isfinite(state.misfit)]
        areas = lengths(before.triangle_vectors)
        facing = dots(before.triangle_vectors, after.triangle_vectors) / np.maximum(areas, 1e-9) ** 2
        crushed = float(np.average(facing < 0.2 * np.median(facing), weights=areas))
        yield (float(misfit.mean()), float(np.mean(misfit > 0.5)), crushed) if len(misfit) else (1.0, 1.0, crushed)
