"""How pelvic organs can move, as a Gaussian process: a field that all share, and one for each organ that slides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from shapecontour.core.organs import BLADDER, BONE, RECTUM, Organ
from shapecontour.geometry.contacts import Contact
from shapecontour.geometry.mesh import Mesh

# Each term is a (standard deviation, reach) in millimetres.
SHARED = ((3.0, 45.0), (2.0, 22.0), (2.0, 10.0))
BLADDER_STRETCH = 0.2
"""The standard deviation of the bladder's strain about its neck."""
RECTAL_STRETCH = 0.22
ANAL_CANAL_MM = 30.0


@dataclass(frozen=True, eq=False)
class Motion:
    meshes: Sequence[Mesh]
    organs: Sequence[Organ]
    contacts: Sequence[Contact]

    def modes(self, anchors: np.ndarray, anchor_owners: np.ndarray, count: int) -> np.ndarray:
        """The matrix that turns covariances with the anchors into the `count` largest modes."""
        variances, vectors = linalg.eigh(self.covariance(anchors, anchor_owners, anchors, anchor_owners), driver="evd")
        kept = np.flatnonzero(variances > 1e-5 * variances[-1])[::-1][:count]
        return np.asarray(vectors[:, kept] / np.sqrt(variances[kept]))

    def covariance(
        self, points: np.ndarray, owners: np.ndarray, others: np.ndarray, other_owners: np.ndarray
    ) -> np.ndarray:
        squares = cdist(points, others, "sqeuclidean").astype(np.float32)
        soft = np.array([organ is not BONE for organ in self.organs])
        covariance = _gaussians(squares, SHARED) * soft[owners, None] * soft[other_owners]
        bodies = self._bodies()
        for body in np.unique(bodies):
            rows, columns = bodies[owners] == body, bodies[other_owners] == body
            own = _gaussians(squares[np.ix_(rows, columns)], self.organs[body].own_motion)
            if self.organs[body] is BLADDER:
                neck = neck_of(self.meshes[body])
                own += BLADDER_STRETCH**2 * (points[rows] - neck) @ (others[columns] - neck).T
            covariance[np.ix_(rows, columns)] += own
        return np.asarray(covariance)

    def _bodies(self) -> np.ndarray:
        """Which structure each one moves with: margins such as a PTV move with the organ inside them."""
        bodies = np.arange(len(self.meshes))
        slides = np.array([organ.is_hollow or organ is BONE for organ in self.organs])
        for outer in bodies[~slides]:
            inside = [contact.first for contact in self.contacts if contact.nested and contact.second == outer]
            if inside and not slides[inside].any():
                bodies[outer] = min(inside, key=lambda inner: self.meshes[inner].volume_cc)
        return bodies


def neck_of(bladder: Mesh) -> np.ndarray:
    return np.append(bladder.centroid[:2], bladder.vertices[:, 2].min())


def _bladder_filling(bladder: Mesh, points: np.ndarray) -> np.ndarray:
    return np.asarray(BLADDER_STRETCH * (points - neck_of(bladder)))


def _rectal_filling(rectum: Mesh, points: np.ndarray) -> np.ndarray:
    """Outward from the rectum's axis, and not at all in the anal canal."""
    level = np.exp(-(((points[:, 2, None] - rectum.vertices[:, 2]) / 5) ** 2)) + 1e-12
    axis = level @ rectum.vertices / level.sum(1, keepdims=True)
    above_canal = np.clip((points[:, 2:] - rectum.vertices[:, 2].min() - ANAL_CANAL_MM / 2) / ANAL_CANAL_MM, 0, 1)
    return np.asarray(RECTAL_STRETCH * above_canal * (points - axis) * (1, 1, 0))


FILLING = {BLADDER: _bladder_filling, RECTUM: _rectal_filling}


def _gaussians(squares: np.ndarray, terms: Sequence[tuple[float, float]]) -> np.ndarray:
    total = np.zeros_like(squares)
    for deviation, reach in terms:
        # The floor keeps far pairs out of the subnormal numbers, which are very slow.
        total += deviation**2 * np.exp(np.maximum(squares * (-0.5 / reach**2), -20))
    return total
