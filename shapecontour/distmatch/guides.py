"""Pulling the template toward drawn outlines, toward points that a user placed, or around gas."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial import KDTree

from shapecontour.distmatch.model import Model
from shapecontour.distmatch.regional import Guide, Pulls
from shapecontour.distmatch.template import Template
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh, dots

FACING_MM = 6.0
"""Pairing compares normals too, scaled by this, so that a wall is not paired with the opposite one."""
EVERY = 5
OUTLINE_STIFFNESS = 0.6
POINT_STIFFNESS = 60.0
GAS_STIFFNESS = 2.0
GAS_REACH_MM = 22.0
THINNEST_WALL_MM = 2.0


def toward_outlines(template: Template, outlines: Sequence[Mesh]) -> Guide:
    """Pairs nearest points both ways, so that neither surface can leave part of the other uncovered."""
    trees = [KDTree(_with_facing(outline)) for outline in outlines]

    def pulls(weights: np.ndarray) -> Pulls:
        parts = []
        for mesh, outline, tree, first in zip(
            template.deformed(weights), outlines, trees, template.first_vertices, strict=True
        ):
            own_tree = KDTree(_with_facing(mesh), balanced_tree=False)
            own = np.concatenate([np.arange(0, own_tree.n, EVERY), own_tree.query(tree.data[::EVERY])[1]])
            drawn = np.concatenate([tree.query(own_tree.data[::EVERY])[1], np.arange(0, tree.n, EVERY)])
            normals = outline.normals[drawn]
            parts.append((first + own, normals, ((outline.vertices[drawn] - mesh.vertices[own]) * normals).sum(1)))
        return _joined(parts, OUTLINE_STIFFNESS)

    return pulls


def toward_points(model: Model, points: Mapping[int, np.ndarray]) -> Guide:
    """`points` are keyed by the position of their structure in the model."""

    def pulls(weights: np.ndarray) -> Pulls:
        meshes, parts = model.surfaces(weights), []
        for index, wanted in points.items():
            own = KDTree(meshes[index].vertices).query(wanted)[1]
            normals = meshes[index].normals[own]
            gaps = ((wanted - meshes[index].vertices[own]) * normals).sum(1)
            parts.append((model.template.first_vertices[index] + own, normals, gaps))
        return _joined(parts, POINT_STIFFNESS)

    return pulls


def around_rectal_gas(model: Model, ct: Image) -> list[Guide]:
    """Keeps gas inside the rectal wall. Level with the prostate no other organ holds any, and no edge is plainer."""
    roles = model.template.roles
    if "Rectum" not in roles or "Prostate" not in roles:
        return []
    index = roles.index("Rectum")
    rectum, heights = model.mean_surfaces[index], model.mean_surfaces[roles.index("Prostate")].vertices[:, 2]
    low, high = max(heights.min(), rectum.vertices[:, 2].min()) + 5, min(heights.max(), rectum.vertices[:, 2].max()) - 5
    own = np.flatnonzero((rectum.vertices[:, 2] > low - 10) & (rectum.vertices[:, 2] < high + 10))
    if high <= low or len(own) == 0:
        return []
    part = ct.part(ct.grid.box_around(rectum.vertices[own], GAS_REACH_MM))
    gas = part.grid.to_points(np.argwhere(part.values < -500))
    gas = gas[(gas[:, 2] > low) & (gas[:, 2] < high)]
    gas = gas[:: len(gas) // 1500 + 1]
    distances, nearest = KDTree(rectum.vertices[own]).query(gas)
    # Behind the rectum, the air of the cleft between the buttocks can come close.
    gas = gas[(distances < GAS_REACH_MM) & (rectum.normals[own[nearest], 1] < 0.3)]
    if len(gas) == 0:
        return []
    vertices = model.template.first_vertices[index] + own
    modes, normals = model.template.vertex_modes[vertices], rectum.normals[own]

    def pulls(weights: np.ndarray) -> Pulls:
        wall = rectum.vertices[own] + modes @ (weights - model.learned.mean)
        nearest = KDTree(wall, balanced_tree=False).query(gas)[1]
        gaps = np.full(len(wall), -np.inf)
        np.maximum.at(gaps, nearest, dots(gas - wall[nearest], normals[nearest]) + THINNEST_WALL_MM)
        return Pulls(vertices[gaps > 0], normals[gaps > 0], gaps[gaps > 0], GAS_STIFFNESS)

    return [pulls]


def offsets_to(outline: Mesh, mesh: Mesh) -> np.ndarray:
    """Smooth moves that lay a nearly fitting mesh on an outline."""
    tree, offsets = KDTree(outline.vertices), np.zeros_like(mesh.vertices)
    for _ in range(4):
        nearest = tree.query(mesh.vertices + offsets)[1]
        gaps = ((outline.vertices[nearest] - mesh.vertices - offsets) * outline.normals[nearest]).sum(1, keepdims=True)
        offsets = offsets + mesh.neighbour_mean @ (gaps * outline.normals[nearest])
    return offsets


def _with_facing(mesh: Mesh) -> np.ndarray:
    return np.column_stack([mesh.vertices, FACING_MM * mesh.normals])


def _joined(parts: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], stiffness: float) -> Pulls:
    vertices, directions, gaps = map(np.concatenate, zip(*parts, strict=True))
    return Pulls(vertices, directions, gaps, stiffness)
