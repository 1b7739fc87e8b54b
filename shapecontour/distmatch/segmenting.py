"""Contouring a day's CT, and correcting the result."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy.spatial import KDTree

from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.progress import Progress, Steps
from shapecontour.distmatch import review
from shapecontour.distmatch.bone import overview_of
from shapecontour.distmatch.gas import around_rectal_gas
from shapecontour.distmatch.global_fit import fit_globally
from shapecontour.distmatch.guides import toward_points
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.patches import SCALES
from shapecontour.distmatch.regional import Guide, State, fit_regionally
from shapecontour.distmatch.tissue import like_reference, near, soft_tissue_pyramid
from shapecontour.distmatch.uncertainty import expected_errors
from shapecontour.geometry.contacts import resolve_overlaps
from shapecontour.geometry.correction import bent_through, require_within_reach
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh, apply_affine
from shapecontour.geometry.region import Deferred
from shapecontour.geometry.remeshing import even_surface
from shapecontour.io.contouring import Contouring

FARTHEST_POINT_MM = 40.0


@dataclass(frozen=True, eq=False)
class Fit:
    """What a correction needs in order to carry on, all in the model's frame."""

    model: Model
    scan: Image
    """As it was given, in its own coordinates."""
    to_scan: np.ndarray
    scan_grid: Grid
    scan_flags: tuple[Flag, ...]
    meshes: Sequence[Mesh] = ()
    pyramid: Sequence[Image] = ()
    gas: Sequence[Guide] = ()
    state: State | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DailyContouring(Contouring):
    shifts: Mapping[str, np.ndarray]
    """Each centroid's move from the planning day relative to bone, in LPS. A population model gives none."""
    fit: Fit


def contour(scan: Image, model: Model, method: str, modes: int, flags: Sequence[Flag]) -> Steps[DailyContouring]:
    yield Progress("Aligning on bone", 0.0)
    overview = overview_of(scan)
    alignment = model.reference.align(overview)
    ct, overview = scan.moved(alignment.to_model), overview.moved(alignment.to_model)
    meshes = model.mean_surfaces
    review.require_coverage(model, ct, alignment, meshes)
    flags = as_flags(
        flags, ct.source.notes, review.scan_flags(model, overview, alignment, meshes), review.method_flags(method)
    )
    fit = Fit(model, scan, np.linalg.inv(alignment.to_model), ct.grid, flags, meshes)
    yield _progress(fit, "Aligned on bone", 0.1, None, meshes.copy)
    part = near(ct, meshes)
    if method == "global":
        rings, histograms = (np.array([getattr(day, name) for day in model.days]) for name in ("rings", "histograms"))
        for fraction, cost, meshes in fit_globally(part, rings, histograms, modes):
            yield _progress(fit, "Matching histograms", 0.1 + 0.8 * fraction, cost, meshes.copy)
        fit = replace(fit, meshes=[even_surface(mesh) for mesh in meshes])
    elif method == "regional":
        if not model.population:
            part = like_reference(part, overview, model.reference)
        pyramid = soft_tissue_pyramid(part, model.reference.bone_distance, model.template.bladder_among(meshes))
        fit = replace(fit, pyramid=pyramid, gas=around_rectal_gas(model, part))
        fit = yield from _followed(fit, fit_regionally(model, pyramid, guides=fit.gas))
    return _result(fit, fit, fit.meshes, ())


def fit_through(fit: Fit, on_scan: Mapping[int, np.ndarray]) -> Steps[DailyContouring]:
    """The fit, carried on through points that are keyed by their structure's position in the model."""
    model = fit.model
    points = {index: apply_affine(np.linalg.inv(fit.to_scan), given) for index, given in on_scan.items()}
    for index, given in points.items():
        require_within_reach(model.names[index], fit.meshes[index], given, FARTHEST_POINT_MM)
    guided = fit
    if points and fit.state:
        guides = [*fit.gas, toward_points(model, points)]
        guided = yield from _followed(fit, fit_regionally(model, fit.pyramid, fit.state, guides))
    meshes = [bent_through(mesh, points.get(index, np.empty((0, 3)))) for index, mesh in enumerate(guided.meshes)]
    return _result(fit, guided, meshes, list(points))


def _followed(fit: Fit, states: Iterator[State]) -> Steps[Fit]:
    stages = [f"Matching patches {scale.site_spacing:.0f} mm apart" for scale in SCALES for _ in range(scale.steps)]
    for step, state in enumerate(states):
        surfaces = partial(fit.model.surfaces, state.weights)
        yield _progress(fit, stages[step], 0.15 + 0.8 * step / len(stages), state.cost, surfaces)
    return replace(fit, meshes=surfaces(), state=state)


def _progress(
    fit: Fit, stage: str, fraction: float, cost: float | None, meshes: Callable[[], Sequence[Mesh]]
) -> Progress:
    built = cache(meshes)

    def placed(index: int) -> Mesh:
        return built()[index].transformed(fit.to_scan)

    surfaces = {name: Deferred(partial(placed, index)) for index, name in enumerate(fit.model.names)}
    return Progress(stage, fraction, cost, surfaces)


def _result(automatic: Fit, final: Fit, meshes: Sequence[Mesh], corrected: Sequence[int]) -> DailyContouring:
    model = final.model
    meshes = resolve_overlaps(meshes, model.contacts, corrected)
    flags = [*final.scan_flags, *review.shape_flags(model, meshes, final.scan_grid)]
    errors: Sequence[np.ndarray | None] = [None] * len(meshes)
    if final.state:
        flags += [
            *review.match_flags(model, final.state, final.meshes),
            *review.gas_flags(model, final.gas, final.state),
        ]
        errors = [
            error if len(error) == len(mesh.vertices) else error[KDTree(fitted.vertices).query(mesh.vertices)[1]]
            for error, fitted, mesh in zip(expected_errors(model, final.state), final.meshes, meshes, strict=True)
        ]
    structures = tuple(
        replace(style, region=mesh.transformed(final.to_scan), corrected=index in corrected, uncertainty=errors[index])
        for index, (style, mesh) in enumerate(zip(model.structures, meshes, strict=True))
    )
    moves = np.array([mesh.centroid for mesh in meshes]) - model.planning.centroids
    shifts = {} if model.population else dict(zip(model.names, moves, strict=True))
    return DailyContouring(structures, final.scan, tuple(flags), shifts=shifts, fit=automatic)
