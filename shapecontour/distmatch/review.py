"""When a daily result is refused, and when it is flagged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from shapecontour.core.flags import Flag
from shapecontour.core.metal import is_implant_sized, metal_in, shows_implant
from shapecontour.core.organs import RECTUM
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.overview import Overview
from shapecontour.distmatch.preparation import AlignedScan
from shapecontour.distmatch.regional import Guide, State
from shapecontour.errors import InputError
from shapecontour.geometry.mesh import Mesh, lengths
from shapecontour.geometry.rigid import degrees_turned

# Correlations of bone density: under the first a result is flagged, under the second training refuses a day,
# and under the third contouring refuses the scan. An implant alone can bring it under the first.
SAME_BONES, OTHER_BONES, ANY_PELVIS = 0.92, 0.7, 0.3
MOST_TURN_DEGREES = 15.0
CUT_SHARE, UNCOVERED_SHARE = 0.03, 0.6
RECTUM_CUT_SHARE = 0.1
"""The ends of the rectum are a convention, and a cone-beam scan often clips one."""
STRAY_GAS_MM = 5.0


def require_coverage(model: Model, aligned: AlignedScan, meshes: Sequence[Mesh]) -> None:
    ct = aligned.scan
    if aligned.alignment.correlation < ANY_PELVIS:
        raise InputError(
            f"The model's pelvic bones were not found in {ct.source.name}.", "Choose a CT of this patient's pelvis."
        )
    for name, mesh in zip(model.names, meshes, strict=True):
        if _unscanned_share(mesh, aligned.overview) > UNCOVERED_SHARE:
            raise InputError(
                f"{ct.source.name} does not cover {name}.", f"Choose a scan that does, or train a model without {name}."
            )


def method_flags(method: str) -> Iterator[Flag]:
    if method == "global":
        yield Flag(
            "global-method", "The global method cannot tell where an edge is, and is often off by several millimetres."
        )
    if method == "mean":
        yield Flag("not-fitted", "These are the mean shapes aligned on bone. They were not fitted to the scan.")


def scan_flags(model: Model, aligned: AlignedScan, meshes: Sequence[Mesh]) -> Iterator[Flag]:
    alignment, overview = aligned.alignment, aligned.overview.image
    if model.population:
        yield Flag(
            "population-model", "The model was trained on other patients, so it knows nothing of this one's anatomy."
        )
    elif alignment.correlation < (OTHER_BONES if shows_implant(overview) else SAME_BONES):
        yield Flag(
            "bones-differ",
            "The bones match the planning scan poorly: the alignment failed, or this is another patient.",
        )
    if degrees_turned(alignment.to_model) > MOST_TURN_DEGREES:
        yield Flag(
            "pelvis-turned", f"The pelvis is turned by over {MOST_TURN_DEGREES:.0f} degrees from the planning scan."
        )
    heights = np.concatenate([mesh.vertices[:, 2] for mesh in meshes])
    voxels = np.unravel_index(np.flatnonzero(metal_in(overview)), overview.grid.shape)
    metal = overview.grid.to_points(np.stack(voxels, 1))[:, 2]
    if is_implant_sized(np.count_nonzero((metal > heights.min()) & (metal < heights.max())), overview.grid):
        yield Flag("metal", "Metal lies level with the organs, and its streaks may hide their edges.")


def shape_flags(model: Model, meshes: Sequence[Mesh], overview: Overview) -> Iterator[Flag]:
    for index, (name, organ, mesh) in enumerate(zip(model.names, model.template.organs, meshes, strict=True)):
        if _unscanned_share(mesh, overview) > (RECTUM_CUT_SHARE if organ is RECTUM else CUT_SHARE):
            yield Flag("cut-by-scan", f"{name} is cut by the edge of the scan.", name)
        trained = [day.volumes[index] for day in model.days]
        if not organ.allows_volume(mesh.volume_cc, trained):
            sentence = f"{name} is {mesh.volume_cc:.0f} cc, far from the {np.median(trained):.0f} cc of training."
            yield Flag("unusual-volume", sentence, name)
        shift = lengths(mesh.centroid - [day.centroids[index] for day in model.days]).min()
        if shift > organ.most_shift_mm:
            yield Flag("unusual-position", f"{name} lies {shift:.0f} mm from where it lay on any training day.", name)


def gas_flags(model: Model, gas_guides: Sequence[Guide], state: State) -> Iterator[Flag]:
    if any(np.sum(guide(state.weights).gaps > STRAY_GAS_MM) > 5 for guide in gas_guides):
        yield Flag(
            "gas-outside",
            "Gas lies outside the rectum's contour, level with the prostate.",
            model.names[model.template.organs.index(RECTUM)],
        )


def _unscanned_share(mesh: Mesh, overview: Overview) -> float:
    return float(np.average(~overview.covers(mesh.vertices), weights=mesh.vertex_areas))
