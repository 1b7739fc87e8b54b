"""Compactness and generalisation: how much a model's first modes explain, in training and on an unseen shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from shapecontour import distmatch, linked
from shapecontour.distmatch.day import Day
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.region import Region
from shapecontour.linked.shapes import Aligned, Shape

MOST_MODES = 15
MEASURED_POINTS = 1000


@dataclass(frozen=True)
class ShapeCurve:
    """For one held-out shape. Both lists are indexed by the number of modes, from none."""

    name: str
    explained: Sequence[float]
    """The share of the training set's variance."""
    errors_mm: Sequence[float]
    """The mean distance between the shape and the model's least-squares match to it."""


def daily_curve(name: str, model: distmatch.Model, unseen: Day) -> ShapeCurve:
    template, learned = model.template, model.learned
    wanted = template.deformed(unseen.weights, unseen.offsets)
    mean = template.vertices + template.vertex_modes @ learned.mean + model.mean_offsets
    target = np.concatenate([mesh.vertices for mesh in wanted]) - mean
    errors = []
    for weights in _least_squares(template.vertex_modes @ learned.modes[:MOST_MODES], target):
        errors.append(float(np.mean(list(map(_gap, model.surfaces(learned.instance(weights)), wanted)))))
    return ShapeCurve(name, _running_total(learned.explained), errors)


def linked_curve(name: str, model: linked.LinkedModel, modality: str, unseen: Region) -> ShapeCurve:
    basis, aligned = model.shapes.by_modality[modality], Aligned.of(unseen)
    matches = _least_squares(basis.components.modes[:MOST_MODES], aligned.distance - basis.components.mean)
    errors = [_gap(Shape(basis, weights, aligned.pose).surface(), unseen.surface()) for weights in matches]
    return ShapeCurve(name, _running_total(model.explained), errors)


def mean_curve(curves: Sequence[Sequence[float]]) -> list[float]:
    """Folds differ in their number of modes. Past its last, a model stays as it is."""
    longest = max(map(len, curves))
    return np.mean([np.pad(curve, (0, longest - len(curve)), "edge") for curve in curves], 0).tolist()


def _least_squares(modes: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
    """The best weights with no mode, with the first, with the first two, and so on."""
    flat = modes.reshape(len(modes), target.size).astype(float)
    products, projections = flat @ flat.T, flat @ target.ravel()
    return [np.linalg.lstsq(products[:n, :n], projections[:n])[0] for n in range(len(modes) + 1)]


def _running_total(explained: np.ndarray) -> list[float]:
    return [0.0, *np.cumsum(explained[:MOST_MODES]).tolist()]


def _gap(first: Mesh, second: Mesh) -> float:
    """Measured along the other surface's normal, so that the spacing of its vertices does not count as error."""
    gaps = []
    for own, other in ((first, second), (second, first)):
        points = own.vertices[:: max(len(own.vertices) // MEASURED_POINTS, 1)]
        nearest = KDTree(other.vertices, balanced_tree=False).query(points)[1]
        gaps.append(np.abs(((points - other.vertices[nearest]) * other.normals[nearest]).sum(1)).mean())
    return float(np.mean(gaps))
