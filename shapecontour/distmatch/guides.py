"""Pulling the template toward drawn outlines."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from shapecontour.distmatch.regional import Guide, Pulls
from shapecontour.distmatch.template import Template
from shapecontour.geometry.mesh import Mesh

FACING_MM = 6.0
"""Pairing compares normals too, scaled by this, so that a wall is not paired with the opposite one."""
EVERY = 5
OUTLINE_STIFFNESS = 0.6
SLIPPING_STIFFNESS = 0.1
"""What an outline is worth once the template lies on it. Its slips are a millimetre deep and centimetres wide."""


def toward_outlines(template: Template, outlines: Sequence[Mesh], stiffness: float) -> Guide:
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
        vertices, directions, gaps = map(np.concatenate, zip(*parts, strict=True))
        return Pulls(template.vertex_modes[vertices], directions, gaps, stiffness)

    return pulls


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
