"""A rigid motion and a smooth deformation, fitted to the evidence of images and landmarks by Gauss-Newton steps."""

from __future__ import annotations

import numpy as np
import SimpleITK as sitk
from scipy.sparse.linalg import LinearOperator, cg

from shapecontour.fusion.pairs import TISSUE_REACH_MM, TISSUE_SHIFT_MM, Pairs
from shapecontour.fusion.similarity import Evidence
from shapecontour.geometry.bspline import deformable_transform
from shapecontour.geometry.filters import along_axes, gaussian_basis
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.rigid import rigid_matrix, rigid_motions

CONTROL_SPACING = 0.8
INDEPENDENT_SAMPLES_PER_CELL = 25.0
# However sharp its edges, a cell is not taken to know its place better than this.
CELL_ERROR_MM = 0.6
# Holds back a rigid step in any direction that nothing decides: 10 mm and 0.1 radians.
RIGID_PRIOR_PRECISION = np.diag([10.0**-2] * 3 + [0.1**-2] * 3)


class Deformation:
    """Maps a CT point `x` to `rigid(x + shift(x))`.

    The shift is a Gaussian process: a sum of Gaussians at the control points, with standard normal weights.
    """

    def __init__(self, rigid: np.ndarray, cells: Grid) -> None:
        self.rigid, self.cells = rigid, cells
        self.control_points = Grid.covering(
            cells.corners(), CONTROL_SPACING * TISSUE_REACH_MM, TISSUE_REACH_MM, cells.directions
        )
        self.weights = np.zeros((*self.control_points.shape, 3))
        self.centres = cells.points().reshape(-1, 3)

    def shift_on(self, grid: Grid) -> np.ndarray:
        """The shift at every point of a grid that runs along the cells."""
        return along_axes(self._profiles_on(grid), self.weights)

    def mapped(self, grid: Grid, points: np.ndarray) -> np.ndarray:
        """Where such a grid's `points` go, in single precision for speed."""
        turned = (self.weights @ self.rigid[:3, :3].T).astype(np.float32)
        shift = along_axes([profile.astype(np.float32) for profile in self._profiles_on(grid)], turned)
        return shift + apply_affine(self.rigid.astype(np.float32), points.reshape(-1, 3)).reshape(shift.shape)

    def to_transform(self) -> sitk.Transform:
        return deformable_transform(self.rigid, self.shift_on, self.cells)

    def bending(self, cells: np.ndarray, weights: np.ndarray) -> float:
        """The weighted root mean square of those cells' shifts that no rigid motion accounts for."""
        scale = np.sqrt(weights / weights.sum())[:, None]
        shifts = (scale * self.shift_on(self.cells).reshape(-1, 3)[cells]).ravel()
        motions = (scale[..., None] * rigid_motions(self.centres[cells] - self.cells.centre)).reshape(-1, 6)
        return float(np.linalg.norm(shifts - motions @ np.linalg.lstsq(motions, shifts)[0]))

    def improve(self, evidence: Evidence, pairs: Pairs | None, deform: bool = True) -> float:
        """Take one step, and return how far it moved the cells that both scans show."""
        softening = np.linalg.inv(np.eye(3) / INDEPENDENT_SAMPLES_PER_CELL + CELL_ERROR_MM**2 * evidence.stiffness)
        points, stiffness = self.centres, softening @ evidence.stiffness
        pull = _times(softening, evidence.pull)
        at_pairs = np.zeros((0, self.weights.size // 3))
        if pairs is not None:
            basis = np.einsum("ni,nj,nk->nijk", *self._profiles(list(self.control_points.to_indices(pairs.ct).T)))
            at_pairs = basis.reshape(len(pairs), -1)
            shifts = apply_affine(np.linalg.inv(self.rigid), pairs.mri) - pairs.ct
            points = np.concatenate([points, pairs.ct])
            stiffness = np.concatenate([stiffness, np.tile(np.eye(3) / pairs.variance, (len(pairs), 1, 1))])
            pull = np.concatenate([pull, (shifts - at_pairs @ self.weights.reshape(-1, 3)) / pairs.variance])
        pivot, cell_count, profiles = self.cells.centre, len(self.centres), self._profiles_on(self.cells)
        motions = rigid_motions(points - pivot).reshape(-1, 6)
        resisted = (stiffness @ motions.reshape(-1, 3, 6)).reshape(-1, 6)
        compliance = np.linalg.inv(motions.T @ resisted + RIGID_PRIOR_PRECISION)

        def moves(weights: np.ndarray) -> np.ndarray:
            on_cells = along_axes(profiles, weights.reshape(self.weights.shape)).reshape(-1, 3)
            return np.concatenate([on_cells, at_pairs @ weights.reshape(-1, 3)])

        def on_weights(forces: np.ndarray) -> np.ndarray:
            """The force on each weight that remains once the rigid motion has taken its share."""
            left = forces - (resisted @ (compliance @ (forces.ravel() @ motions))).reshape(-1, 3)
            from_cells = along_axes([part.T for part in profiles], left[:cell_count].reshape(*self.cells.shape, 3))
            return np.asarray(from_cells.ravel() + (at_pairs.T @ left[cell_count:]).ravel())

        step = np.zeros(self.weights.size)
        if deform:
            curvature = LinearOperator(
                (step.size, step.size), lambda trial: trial + on_weights(_times(stiffness, moves(trial))), dtype=float
            )
            step = cg(curvature, on_weights(pull) - self.weights.ravel(), rtol=0.02, maxiter=40)[0]
        moved = moves(step).ravel()
        motion = compliance @ (pull.ravel() @ motions - moved @ resisted)
        self.weights += step.reshape(self.weights.shape)
        self.rigid = self.rigid @ rigid_matrix(motion, pivot)
        distances = np.linalg.norm((moved + motions @ motion).reshape(-1, 3)[:cell_count], axis=1)
        return float(np.average(distances, weights=evidence.seen))

    def _profiles_on(self, grid: Grid) -> list[np.ndarray]:
        first, steps = self.control_points.to_indices(grid.origin), grid.spacing / self.control_points.spacing
        return self._profiles([first[k] + steps[k] * np.arange(grid.shape[k]) for k in range(3)])

    def _profiles(self, indices: list[np.ndarray]) -> list[np.ndarray]:
        """Along each axis, each Gaussian's height at these indices, scaled to give the shift its variance."""
        height = TISSUE_SHIFT_MM ** (1 / 3) * np.sqrt(CONTROL_SPACING / np.sqrt(np.pi / 2))
        return [
            height * gaussian_basis(at, size, 1 / CONTROL_SPACING)
            for at, size in zip(indices, self.control_points.shape, strict=True)
        ]


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("nij,nj->ni", matrices, vectors))
