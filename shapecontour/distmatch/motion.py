"""How pelvic organs can move, as a Gaussian process: a sum of smooth random fields, each with its own extent.

All tissue shares one field, which fades toward bone. The prostate, the rectum and the bladder each add one that drags
the tissue around them along. The prostate holds its neighbours where it touches them, so the bladder fills away from
its neck. Only a small field of each organ's own lets it slide.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from shapecontour.core.organs import BLADDER, BONE, PROSTATE, RECTUM, Organ
from shapecontour.geometry.contacts import Contact
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh, dots

Terms = Sequence[tuple[float, float]]
"""Gaussian covariances, each as a (standard deviation, reach) in millimetres."""

SHARED = ((2.0, 45.0), (1.3, 20.0), (0.9, 11.0))
SLIDING = ((1.0, 25.0),)
GLAND_SHARE = 0.6
"""How much of the shared field the prostate follows."""
BONE_HOLD_MM, GLAND_HOLD_MM, DRAG_MM = 8.0, 12.0, 14.0
"""How far into their surroundings bone, the prostate and a hollow organ carry their own motion."""
BONE_SKIN_MM = 2.0
GLAND_TILT, BLADDER_STRETCH = 0.05, 0.08
"""Standard deviations of the displacement's gradient, about the prostate's centre and the bladder's neck."""
BLADDER_FILLING = (0.22, 0.25, 0.3)
"""The strain of one standard deviation of filling, in LPS. The pelvic walls leave most room upward."""
FILLING_BONE_MM = 15.0
RECTAL_FILLING = 0.22
ANAL_CANAL_MM, CANAL_SHARE = 30.0, 0.8
"""The anal canal's length, and how much of the rectum's own motion it has."""


class Field(NamedTuple):
    """One of the independent random fields, at some points."""

    terms: Terms
    strength: np.ndarray
    """From 0 to 1 at each point."""
    levers: np.ndarray | None = None
    """If the field has a linear part: each point's offset from its pivot, times the gradient's deviation."""


@dataclass(frozen=True, eq=False)
class Motion:
    meshes: Sequence[Mesh]
    organs: Sequence[Organ]
    contacts: Sequence[Contact]
    bone_distance: Image

    def modes(self, anchors: np.ndarray, anchor_owners: np.ndarray, count: int) -> np.ndarray:
        """The matrix that turns covariances with the anchors into the `count` largest modes."""
        variances, vectors = linalg.eigh(self.covariance(anchors, anchor_owners, anchors, anchor_owners), driver="evd")
        kept = np.flatnonzero(variances > 1e-5 * variances[-1])[::-1][:count]
        return np.asarray(vectors[:, kept] / np.sqrt(variances[kept]))

    def covariance(
        self, points: np.ndarray, owners: np.ndarray, others: np.ndarray, other_owners: np.ndarray
    ) -> np.ndarray:
        squares = cdist(points, others, "sqeuclidean").astype(np.float32)
        covariance = np.zeros_like(squares)
        for first, second in zip(self._fields(points, owners), self._fields(others, other_owners), strict=True):
            rows, columns = np.flatnonzero(first.strength > 1e-3), np.flatnonzero(second.strength > 1e-3)
            block = _gaussians(squares[np.ix_(rows, columns)], first.terms)
            if first.levers is not None and second.levers is not None:
                block += first.levers[rows] @ second.levers[columns].T
            block *= first.strength[rows, None].astype(np.float32)
            block *= second.strength[columns].astype(np.float32)
            covariance[np.ix_(rows, columns)] += block
        return covariance

    def filling(self, index: int, points: np.ndarray) -> np.ndarray:
        """How points on a hollow organ's wall move as it fills by one standard deviation."""
        mesh, free = self.meshes[index], 1 - 0.7 * self._held_by_gland(points)
        if self.organs[index] is RECTUM:
            level = np.exp(-(((points[:, 2, None] - mesh.vertices[:, 2]) / 5) ** 2)) + 1e-12
            outward = (points - level @ mesh.vertices / level.sum(1, keepdims=True)) * (1, 1, 0)
            return np.asarray(RECTAL_FILLING * (free * above_canal(mesh, points))[:, None] * outward)
        free *= 1 - np.exp(-self.bone_distance.sample(points) / FILLING_BONE_MM)
        return np.asarray(free[:, None] * (points - _neck(mesh)) * BLADDER_FILLING)

    def _fields(self, points: np.ndarray, owners: np.ndarray) -> list[Field]:
        soft = np.array([organ is not BONE for organ in self.organs])[owners]
        held, bodies = soft * self._held_by_gland(points), self._bodies()
        free = soft * (1 - held) * (1 - 0.9 * np.exp(-self.bone_distance.sample(points) / BONE_HOLD_MM))
        fields = [Field(SHARED, free + GLAND_SHARE * held)]
        for body in np.unique(bodies):
            organ, mesh, own = self.organs[body], self.meshes[body], bodies[owners] == body
            if organ is PROSTATE:
                fields.append(Field(organ.own_motion, held, GLAND_TILT * (points - mesh.centroid)))
            elif organ is BLADDER:
                dragged = free * _nearness(mesh, points, DRAG_MM)
                fields += [
                    Field(organ.own_motion, dragged, BLADDER_STRETCH * (points - _neck(mesh))),
                    Field(SLIDING, own),
                ]
            elif organ is RECTUM:
                dragged = (
                    free
                    * _nearness(mesh, points, DRAG_MM)
                    * np.interp(above_canal(mesh, points), (0, 1), (CANAL_SHARE, 1))
                )
                fields += [Field(organ.own_motion, dragged), Field(SLIDING, own)]
            else:
                fields.append(Field(organ.own_motion, own))
        return fields

    def _held_by_gland(self, points: np.ndarray) -> np.ndarray:
        if PROSTATE not in self.organs:
            return np.zeros(len(points))
        # Between the gland and a bone, the motion passes from the one's to the other's within the gap.
        outside = _outside(self.meshes[self.organs.index(PROSTATE)], points)
        room = np.maximum(self.bone_distance.sample(points) - BONE_SKIN_MM, 0.1)
        return np.asarray(np.exp(-((outside / GLAND_HOLD_MM) ** 2)) * room**2 / (room**2 + outside**2))

    def _bodies(self) -> np.ndarray:
        """Which structure each one moves with: margins such as a PTV move with the organ inside them."""
        bodies = np.arange(len(self.meshes))
        slides = np.array([organ.is_hollow or organ is BONE for organ in self.organs])
        for outer in bodies[~slides]:
            inside = [contact.first for contact in self.contacts if contact.nested and contact.second == outer]
            if inside and not slides[inside].any() and self.organs[outer] is not PROSTATE:
                bodies[outer] = min(inside, key=lambda inner: self.meshes[inner].volume_cc)
        return bodies


def _nearness(mesh: Mesh, points: np.ndarray, reach: float) -> np.ndarray:
    """1 in and on the mesh, and fading outside it."""
    return np.asarray(np.exp(-((_outside(mesh, points) / reach) ** 2)))


def _outside(mesh: Mesh, points: np.ndarray) -> np.ndarray:
    """Roughly how many millimetres each point lies outside the mesh."""
    vertices, normals = mesh.vertices[::3], mesh.normals[::3]
    distances, nearest = KDTree(vertices).query(points)
    outside = dots(points - vertices[nearest], normals[nearest]) > 0
    # A point on the surface lies up to 1.5 mm from the nearest of every third vertex.
    return np.asarray(outside * (distances - 1.5).clip(0))


def _neck(bladder: Mesh) -> np.ndarray:
    return np.append(bladder.centroid[:2], bladder.vertices[:, 2].min())


def above_canal(rectum: Mesh, points: np.ndarray) -> np.ndarray:
    """0 in the anal canal, and 1 well above it."""
    return np.asarray(np.clip((points[:, 2] - rectum.vertices[:, 2].min()) / ANAL_CANAL_MM - 0.5, 0, 1))


def _gaussians(squares: np.ndarray, terms: Terms) -> np.ndarray:
    total = np.zeros_like(squares)
    for deviation, reach in terms:
        # The floor keeps far pairs out of the subnormal numbers, which are very slow.
        total += deviation**2 * np.exp(np.maximum(squares * (-0.5 / reach**2), -20))
    return total
