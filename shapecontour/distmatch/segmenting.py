"""Contouring a day's CT, and correcting the result."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import zip_longest

import numpy as np
from scipy.spatial import KDTree

from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.progress import Progress, Steps
from shapecontour.distmatch import review
from shapecontour.distmatch.dome import under_fat_and_gas
from shapecontour.distmatch.doubt import doubt_flags
from shapecontour.distmatch.gas import around_rectal_gas
from shapecontour.distmatch.global_fit import fit_globally
from shapecontour.distmatch.markers import toward_markers
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.overview import Overview
from shapecontour.distmatch.patches import SCALES
from shapecontour.distmatch.preparation import AlignedScan, aligned_scan
from shapecontour.distmatch.regional import fit_regionally
from shapecontour.distmatch.tissue import soft_tissue
from shapecontour.distmatch.uncertainty import expected_errors
from shapecontour.geometry.contacts import resolve_overlaps
from shapecontour.geometry.correction import bent_through, require_within_reach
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
    overview: Overview
    flags: tuple[Flag, ...]
    """Those that no correction can answer."""
    meshes: Sequence[Mesh] = ()
    """Before overlaps are resolved. Except from the global method, their vertices are the template's."""
    errors: Sequence[np.ndarray] = ()
    """The expected error at each vertex, in millimetres."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DailyContouring(Contouring):
    shifts: Mapping[str, np.ndarray]
    """Each centroid's move from the planning day relative to bone, in LPS. A population model gives none."""
    fit: Fit


def contour(scan: Image, model: Model, method: str, modes: int, flags: Sequence[Flag]) -> Steps[DailyContouring]:
    yield Progress("Aligning on bone", 0.0)
    aligned = aligned_scan(scan, model.reference, not model.population)
    meshes = model.mean_surfaces
    review.require_coverage(model, aligned, meshes)
    flags = as_flags(flags, scan.source.notes, review.scan_flags(model, aligned, meshes), review.method_flags(method))
    fit = Fit(model, scan, np.linalg.inv(aligned.alignment.to_model), aligned.overview, flags, meshes)
    yield _progress(fit, "Aligned on bone", 0.1, None, meshes.copy)
    if method == "global":
        rings, histograms = (np.array([getattr(day, name) for day in model.days]) for name in ("rings", "histograms"))
        for fraction, cost, meshes in fit_globally(aligned.near(model.mean_surfaces), rings, histograms, modes):
            yield _progress(fit, "Matching histograms", 0.1 + 0.8 * fraction, cost, meshes.copy)
        fit = replace(fit, meshes=[even_surface(mesh) for mesh in meshes])
    elif method == "regional":
        fit = yield from _regionally(fit, aligned)
    return _result(fit, {})


def fit_through(fit: Fit, on_scan: Mapping[int, np.ndarray]) -> Steps[DailyContouring]:
    """The surfaces, bent through points that are keyed by their structure's position in the model."""
    points = {index: apply_affine(np.linalg.inv(fit.to_scan), given) for index, given in on_scan.items()}
    for index, given in points.items():
        require_within_reach(fit.model.names[index], fit.meshes[index], given, FARTHEST_POINT_MM)
    yield Progress("Bending the surfaces through the points", 0.1)
    return _result(fit, points)


def _regionally(fit: Fit, aligned: AlignedScan) -> Steps[Fit]:
    model, part = fit.model, aligned.near(fit.meshes)
    tissue = soft_tissue(part, aligned, model.reference.bone_distance, model.template.bladder_among(fit.meshes))
    gas = around_rectal_gas(model, part)
    guides = [*gas, *toward_markers(model, part), *under_fat_and_gas(model, tissue)]
    stages = [f"Matching patches {scale.site_spacing:.0f} mm apart" for scale in SCALES for _ in range(scale.steps)]
    for step, state in enumerate(fit_regionally(model, tissue, guides=guides)):
        surfaces = partial(model.surfaces, state.weights)
        yield _progress(fit, stages[step], 0.15 + 0.8 * step / len(stages), state.cost, surfaces)
    meshes, errors = surfaces(), expected_errors(model, state)
    doubts = doubt_flags(model, state, meshes, errors, tissue, aligned.scan.grid, fit.to_scan)
    flags = as_flags(fit.flags, doubts, review.gas_flags(model, gas, state))
    return replace(fit, meshes=meshes, errors=errors, flags=flags)


def _progress(
    fit: Fit, stage: str, fraction: float, cost: float | None, meshes: Callable[[], Sequence[Mesh]]
) -> Progress:
    built = cache(meshes)

    def placed(index: int) -> Mesh:
        return built()[index].transformed(fit.to_scan)

    surfaces = {name: Deferred(partial(placed, index)) for index, name in enumerate(fit.model.names)}
    return Progress(stage, fraction, cost, surfaces)


def _result(fit: Fit, points: Mapping[int, np.ndarray]) -> DailyContouring:
    model = fit.model
    meshes = resolve_overlaps(fit.meshes, model.contacts)
    if points:
        bent = [bent_through(mesh, points.get(index, np.empty((0, 3)))) for index, mesh in enumerate(meshes)]
        meshes = resolve_overlaps(bent, model.contacts, list(points))
    errors = [
        error if len(error) == len(mesh.vertices) else error[KDTree(fitted.vertices).query(mesh.vertices)[1]]
        for error, fitted, mesh in zip(fit.errors, fit.meshes, meshes, strict=False)
    ]
    structures = tuple(
        replace(style, region=mesh.transformed(fit.to_scan), corrected=index in points, uncertainty=error)
        for index, (style, mesh, error) in enumerate(zip_longest(model.structures, meshes, errors))
    )
    shifts = model.shifts_to(np.array([mesh.centroid for mesh in meshes]))
    flags = as_flags(fit.flags, review.shape_flags(model, meshes, fit.overview))
    return DailyContouring(structures, fit.scan, flags, shifts=shifts, fit=fit)
