"""Keeping neighbouring surfaces apart, or one inside another."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from shapecontour.geometry.crossing import untangled
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.mesh import Mesh, dots

CLEARANCE_MM = 0.3
"""A little more than a flat triangle departs from the curved surface through its corners."""
DEEPEST_MM = 12.0
"""How deep one push reaches. A deeper overlap is worn away from its rim, push by push."""
DRAWING_SLIP = 0.03
"""The share of a structure that may stray across a neighbour while the two still count as apart or nested."""


class Contact(NamedTuple):
    first: int
    second: int
    nested: bool
    """Whether the first lies inside the second; otherwise they lie apart."""


def shares_inside(meshes: Sequence[Mesh]) -> np.ndarray:
    """At [i, j], the share of solid i that lies inside solid j."""
    shares = np.eye(len(meshes))
    for index, mesh in enumerate(meshes):
        grid = Grid.covering(mesh.vertices, (np.ptp(mesh.vertices, axis=0)[::-1] + 1) / 40)
        own = mesh.mask(grid)
        shares[index] = [(other.mask(grid) & own).sum() / max(own.sum(), 1) for other in meshes]
    return shares


def lasting_contacts(shares: np.ndarray) -> list[Contact]:
    """The relations that hold on every day, from each day's `shares_inside`."""
    least, most = shares.min(0), shares.max(0)
    contacts = []
    for i, j in itertools.combinations(range(len(least)), 2):
        inner, outer = (i, j) if least[i, j] >= least[j, i] else (j, i)
        if max(most[i, j], most[j, i]) < DRAWING_SLIP:
            contacts.append(Contact(i, j, False))
        elif least[inner, outer] > 1 - DRAWING_SLIP:
            contacts.append(Contact(inner, outer, True))
    return contacts


def resolve_overlaps(meshes: Sequence[Mesh], contacts: Sequence[Contact], fixed: Sequence[int] = ()) -> list[Mesh]:
    """Surfaces that keep their contacts and do not cross themselves. Both sides give way unless one is `fixed`."""
    meshes = list(meshes)
    unchecked = set(range(len(meshes)))
    for _ in range(4):
        moved = set(range(len(meshes)))
        for _ in range(15):
            disturbed = [contact for contact in contacts if moved & {contact.first, contact.second}]
            moved = {index for contact in disturbed for index in _resolve(meshes, contact, fixed)}
            unchecked |= moved
        repaired = {index: sound for index in unchecked if (sound := untangled(meshes[index])) is not meshes[index]}
        meshes = [repaired.get(index, mesh) for index, mesh in enumerate(meshes)]
        unchecked = set()
        if not repaired:
            break
    return meshes


def _resolve(meshes: list[Mesh], contact: Contact, fixed: Sequence[int]) -> list[int]:
    """Push the pair's offending vertices toward their proper side, in place. Returns which meshes moved."""
    first, second, nested = contact
    sides = [(first, second, -1.0 if nested else 1.0), (second, first, 1.0)]
    pushes = [_push_clear(meshes[own], meshes[other], side) for own, other, side in sides]
    moved = []
    for (own, other, _), push in zip(sides, pushes, strict=True):
        if push is not None:
            share = 0.5 if (own in fixed) == (other in fixed) else 0.05 if own in fixed else 0.95
            spread = 0.3 * push + 0.7 * (meshes[own].neighbour_mean @ push)
            meshes[own] = meshes[own].with_vertices(meshes[own].vertices + share * spread)
            moved.append(own)
    return moved


def _push_clear(mesh: Mesh, other: Mesh, side: float) -> np.ndarray | None:
    """The moves that put `mesh` outside (`side` 1) or inside (-1) of `other`; None if it is there already."""
    near = _within_box(mesh.vertices, other.vertices, 1.0 if side > 0 else np.inf)
    if len(near) == 0:
        return None
    facing = _within_box(other.vertices, mesh.vertices[near], DEEPEST_MM)
    tree = KDTree(other.vertices[facing], balanced_tree=False, compact_nodes=False)
    distances, nearest = tree.query(mesh.vertices[near], distance_upper_bound=DEEPEST_MM)
    found = np.isfinite(distances)
    near, distances, nearest = near[found], distances[found], facing[nearest[found]]
    away = side * other.normals[nearest]
    heights = dots(mesh.vertices[near] - other.vertices[nearest], away)
    # Beside a sharp tip, a distant point can lie below the tip's tangent plane without being inside.
    offending = (heights < CLEARANCE_MM) & (distances < 3 + 2 * np.abs(heights))
    if not (heights[offending] < CLEARANCE_MM / 2).any():
        return None
    push = np.zeros_like(mesh.vertices)
    push[near[offending]] = (1.5 * CLEARANCE_MM - 1.1 * heights[offending, None]) * away[offending]
    return push


def _within_box(points: np.ndarray, around: np.ndarray, margin: float) -> np.ndarray:
    within = [
        (own > other.min() - margin) & (own < other.max() + margin)
        for own, other in zip(points.T, around.T, strict=True)
    ]
    return np.flatnonzero(within[0] & within[1] & within[2])
