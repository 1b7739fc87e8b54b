"""Points that fill a region evenly, for integrating over it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shapecontour.geometry.contours import Contours
from shapecontour.geometry.contours_field import chords
from shapecontour.geometry.grid import AXIAL
from shapecontour.geometry.levelset import EVEN_STRIDES
from shapecontour.geometry.region import Region
from shapecontour.geometry.slicing import cut_triangles, expand_ranges

FEWEST_SAMPLES, MOST_SAMPLES = 30_000, 400_000
USUAL_STEP_MM, WIDEST_STEP_MM = 1.25, 2.5
"""A sample stands for a cube of the usual step, unless that gives too few samples or too many."""
LAYERS_IN_A_STEP = 3
THIN_SLAB_MM = 1.3
LARGE_CC = 1000.0
"""Contours on thin slices, and large ones, are sampled as upright slabs: the shape between slices changes nothing."""


class Samples(NamedTuple):
    points: np.ndarray
    """Inside the region, shaped (count, 3)."""
    volumes_cc: np.ndarray
    """What each point stands for. They add up to the region's volume."""
    boundary: np.ndarray
    """Points on its surface."""
    step: float
    """The side of the cube that a point stands for, in millimetres."""


class _Layers(NamedTuple):
    """Polygons on parallel planes, with their sides' ends measured along `directions[1:]`."""

    directions: np.ndarray
    bounds: np.ndarray
    planes: np.ndarray
    ends: np.ndarray


def samples_of(region: Region) -> Samples:
    """The region must have a volume. The points follow no lattice, so that a gradient's histogram has no steps."""
    volume_cc = region.volume_cc
    finest, coarsest = np.cbrt(1000 * volume_cc / np.array([MOST_SAMPLES, FEWEST_SAMPLES]))
    step = float(min(np.clip(USUAL_STEP_MM, finest, coarsest), WIDEST_STEP_MM))
    if isinstance(region, Contours) and _fills_its_slabs(region):
        field = region.field
        layers = _Layers(field.directions, field.bounds, field.planes, field.ends)
        boundary = np.column_stack([field.heights[field.planes], field.ends[:, 0]]) @ field.directions
    else:
        layers, boundary = _cut(region, step / LAYERS_IN_A_STEP), region.surface().vertices
    points, volumes = _fill(layers, float(np.sqrt(step**3 / np.diff(layers.bounds).mean())))
    return Samples(points, volumes * (volume_cc / volumes.sum()), boundary, step)


def _fills_its_slabs(region: Contours) -> bool:
    is_thin = np.diff(region.bounds).max() < THIN_SLAB_MM and not region.field.tips
    return bool(is_thin or region.volume_cc > LARGE_CC or region.surface().is_empty)


def _cut(region: Region, thickness: float) -> _Layers:
    directions, surface = region.field.directions if isinstance(region, Contours) else AXIAL, region.surface()
    along = surface.vertices @ directions.T
    low, high = along[:, 0].min(), along[:, 0].max()
    edges = np.linspace(low, high, int(np.ceil((high - low) / thickness)) + 1)
    bounds = np.column_stack([edges[:-1], edges[1:]])
    cuts = cut_triangles(along[:, 1:], surface.triangles, along[:, 0], bounds.mean(1))
    return _Layers(directions, bounds, cuts.plane, cuts.ends)


def _fill(layers: _Layers, pitch: float) -> tuple[np.ndarray, np.ndarray]:
    """Lines cross each layer `pitch` apart. Each is cut into equal pieces from edge to edge, with a point in each."""
    stagger = np.arange(len(layers.bounds)) * EVEN_STRIDES[0] % 1
    rows = layers.ends[..., 0] / pitch - stagger[layers.planes, None]
    plane, row, first, last = chords(layers.planes, rows, layers.ends[..., 1])
    counts = np.ceil((last - first) / pitch).astype(int)
    length, thickness = (last - first) / np.maximum(counts, 1), np.diff(layers.bounds)[plane, 0]
    chord, piece = expand_ranges(np.zeros_like(counts), counts)
    up, along = (np.modf(np.arange(len(chord)) * stride)[0] for stride in EVEN_STRIDES[1:])
    coordinates = [
        layers.bounds[plane, 0][chord] + up * thickness[chord],
        ((row + stagger[plane]) * pitch)[chord],
        first[chord] + (piece + along) * length[chord],
    ]
    return (layers.directions.T @ coordinates).T, (length * thickness)[chord]
