"""Whether outlines can be the organs that they are named for: by size, place, density, and the scan's own edges."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from shapecontour.core.flags import Flag
from shapecontour.core.organs import BLADDER, KNOWN, PROSTATE, RECTUM, organ_named, organ_of
from shapecontour.core.structure import Structure
from shapecontour.geometry.contours import bounding_points
from shapecontour.geometry.image import Image

LEAST_OFFSET_MM = 5.0
"""How far the bladder's centroid lies above the prostate's at least, and the rectum's behind both."""
MOST_SIDEWAYS_MM = 30.0
EDGE_DEPTHS_MM = (2.0, 4.0)
FULL_EDGE_HU, GAS_EDGE_HU = 60.0, 250.0
MIRROR_GAIN, MIRROR_MARGIN_HU = 1.2, 3.0
"""Outlines count as flipped if their mirror image has edges stronger by both this factor and this step."""
EDGE_SAMPLES = 1000


def anatomy_flags(structures: Sequence[Structure], ct: Image, in_hounsfield_units: bool = True) -> list[Flag]:
    """Every check on a CT's outlines. A target that only stands for an organ may have any size and density."""
    organs = [each for each in structures if organ_of(each).name in KNOWN and not each.region.is_empty]
    flags = [flag for organ in organs for flag in size_flags(organ)]
    flags += position_flags(organs)
    if in_hounsfield_units:
        flags += [flag for organ in organs for flag in density_flags(organ, ct)]
    return [*flags, *mirror_flags(organs, ct)]


def size_flags(structure: Structure) -> Iterator[Flag]:
    organ, name = organ_named(structure.name), structure.name
    width, _, height = np.ptp(structure.region.surface().vertices, axis=0)
    if not organ.usual_cc[0] <= structure.volume_cc <= organ.usual_cc[1]:
        yield Flag("unusual-volume", f"{name} is {structure.volume_cc:.0f} cc, which is unusual for that organ.", name)
    elif not organ.height_to_width[0] <= height / width <= organ.height_to_width[1]:
        sentence = f"{name} is {height:.0f} mm tall and {width:.0f} mm wide, which is unlike that organ."
        yield Flag("unusual-shape", sentence, name)


def position_flags(structures: Sequence[Structure]) -> Iterator[Flag]:
    by_organ = {organ_of(structure): structure for structure in structures}
    back, up = 1, 2
    for organ, other, axis, side in (
        (BLADDER, PROSTATE, up, "above"),
        (RECTUM, PROSTATE, back, "behind"),
        (RECTUM, BLADDER, back, "behind"),
    ):
        if organ in by_organ and other in by_organ:
            first, second = by_organ[organ], by_organ[other]
            offset = first.centroid - second.centroid
            if offset[axis] < LEAST_OFFSET_MM or abs(offset[0]) > MOST_SIDEWAYS_MM:
                sentence = f"{first.name} does not lie {side} {second.name}. The labels may be swapped or flipped."
                yield Flag("unusual-position", sentence, first.name)


def values_inside(structure: Structure, scan: Image) -> np.ndarray:
    near = scan.crop(scan.grid.box_around(bounding_points(structure.region)))
    return near.values[structure.region.mask(near.grid)] if near.values.size else near.values


def density_flags(structure: Structure, ct: Image) -> Iterator[Flag]:
    if (inside := values_inside(structure, ct)).size:
        organ, (low, median, high) = organ_named(structure.name), np.percentile(inside, [25, 50, 75])
        is_usual = organ.median_hu[0] <= median <= organ.median_hu[1]
        if not (is_usual and organ.quartiles_hu[0] <= low and high <= organ.quartiles_hu[1]):
            sentence = f"Most of {structure.name} lies at {low:.0f} to {high:.0f} HU, which is unlike that organ."
            yield Flag("unusual-density", sentence, structure.name)


def mirror_flags(structures: Sequence[Structure], scan: Image) -> Iterator[Flag]:
    """A label map whose array was flipped fits the scan better once it is flipped back along that axis."""
    surfaces = [structure.region.surface() for structure in structures]
    samples = [
        (mesh.vertices[::step], mesh.normals[::step])
        for mesh in surfaces
        if (step := len(mesh.vertices) // EDGE_SAMPLES + 1)
    ]

    def strength(mirror: np.ndarray) -> float:
        centre = scan.grid.centre
        return sum(_edge(scan, (points - centre) @ mirror + centre, normals @ mirror) for points, normals in samples)

    given = strength(np.eye(3))
    mirrors = [np.eye(3) - 2 * np.outer(axis, axis) for axis in scan.grid.directions]
    best = max(map(strength, [*mirrors, mirrors[1] @ mirrors[2]]))
    if best > MIRROR_GAIN * given + MIRROR_MARGIN_HU:
        yield Flag("mirrored", f"The contours fit {scan.source.name} better when flipped. Check how they were saved.")


def _edge(scan: Image, points: np.ndarray, normals: np.ndarray) -> float:
    """How much denser it is just inside a surface than just outside, where fat lies around each of these organs."""
    inner, outer = (
        np.mean([scan.sample(points + side * depth * normals) for depth in EDGE_DEPTHS_MM], 0) for side in (-1, 1)
    )
    steps = (inner - outer)[np.abs(inner - outer) < GAS_EDGE_HU]
    return float(np.clip(steps, -FULL_EDGE_HU, FULL_EDGE_HU).mean()) if len(steps) else 0.0
