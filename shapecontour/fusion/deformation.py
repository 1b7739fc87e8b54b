"""A rigid motion and a smooth deformation, fitted to the evidence of images and landmarks by Gauss-Newton steps."""

from __future__ import annotations

import numpy as np
import SimpleITK as sitk
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial.transform import Rotation

from shapecontour.fusion.likeness import Evidence, along_axes
from shapecontour.fusion.pairs import Pairs, rigid_motions
from shapecontour.fusion.transforms import deformable_transform
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.mesh import apply_affine

Q = dict(reach=30.0, shift=2.5, gain=10.0, tau=1.0, over=1.0, robust=1.5, cg=40)


class Deformation:
    """Maps a CT point `x` to `rigid(x + shift(x))`.

    The shift is a Gaussian process: a sum of overlapping bumps whose weights are standard normal beforehand.
    """

    def __init__(self, rigid: np.ndarray, cells: Grid) -> None:
        self.rigid, self.cells = rigid, cells
        self.bumps = Grid.covering(cells.corners(), 0.8 * Q["reach"], margin=Q["reach"], directions=cells.directions)
        self.weights = np.zeros((*self.bumps.shape, 3))
        self.centres = cells.points().reshape(-1, 3)

    def shift_on(self, grid: Grid) -> np.ndarray:
        """The shift at every point of a grid that runs along the cells."""
        return along_axes(self._profiles_on(grid), self.weights)

    def mapped(self, grid: Grid, points: np.ndarray) -> np.ndarray:
        """Where the grid's points go, in single precision for speed."""
        turned = self.weights @ self.rigid[:3, :3].T
        shift = along_axes([part.astype(np.float32) for part in self._profiles_on(grid)], turned.astype(np.float32))
        return shift + apply_affine(self.rigid.astype(np.float32), points.reshape(-1, 3)).reshape(shift.shape)

    def to_transform(self) -> sitk.Transform:
        return deformable_transform(self.rigid, self.shift_on, self.cells)

    def improve(self, evidence: Evidence, pairs: Pairs | None, click_error: float, deform: bool = True) -> float:
        """Take one step, and return how far the well-seen cells moved."""
        # However sharp its edges, a cell is never taken to know its place better than the model can describe it.
        softening = np.linalg.inv(np.eye(3) + Q["gain"] * Q["tau"] ** 2 * evidence.stiffness)
        stiffness = Q["gain"] * softening @ evidence.stiffness
        pull = Q["gain"] * np.einsum("nij,nj->ni", softening, evidence.pull) * Q["over"]
        points, profiles = self.centres, self._profiles_on(self.cells)
        at_pairs = np.zeros((0, self.weights.size // 3))
        if pairs is not None:
            at_pairs = np.einsum("ni,nj,nk->nijk", *self._profiles(self.bumps.to_indices(pairs.ct).T)).reshape(
                len(pairs), -1
            )
            gaps = (
                apply_affine(np.linalg.inv(self.rigid), pairs.mri) - pairs.ct - at_pairs @ self.weights.reshape(-1, 3)
            )
            precision = 1 / (2 * click_error**2)
            points = np.concatenate([points, pairs.ct])
            stiffness = np.concatenate([stiffness, np.tile(precision * np.eye(3), (len(pairs), 1, 1))])
            pull = np.concatenate([pull, precision * gaps])
        pivot, cell_count = self.cells.centre, len(self.centres)
        motions = rigid_motions(points - pivot).reshape(-1, 6)
        resisted = (stiffness @ motions.reshape(-1, 3, 6)).reshape(-1, 6)
        compliance = np.linalg.inv(motions.T @ resisted + np.diag([1e-2] * 3 + [1e2] * 3))

        def spread(weights: np.ndarray) -> np.ndarray:
            on_cells = along_axes(profiles, weights.reshape(self.weights.shape)).reshape(-1, 3)
            return np.concatenate([on_cells, at_pairs @ weights.reshape(-1, 3)]).ravel()

        def gathered(forces: np.ndarray) -> np.ndarray:
            """The force on each weight that remains once the rigid motion has taken its share."""
            left = (forces - resisted @ (compliance @ (forces @ motions))).reshape(-1, 3)
            from_cells = along_axes([part.T for part in profiles], left[:cell_count].reshape(*self.cells.shape, 3))
            return from_cells.ravel() + (at_pairs.T @ left[cell_count:]).ravel()

        def curvature(step: np.ndarray) -> np.ndarray:
            return step + gathered(np.einsum("nij,nj->ni", stiffness, spread(step).reshape(-1, 3)).ravel())

        step = np.zeros(self.weights.size)
        if deform:
            system = LinearOperator((step.size, step.size), curvature, dtype=float)
            step = cg(system, gathered(pull.ravel()) - self.weights.ravel(), rtol=0.02, maxiter=Q["cg"])[0]
        moved = spread(step)
        motion = compliance @ (pull.ravel() @ motions - moved @ resisted)
        self.weights += step.reshape(self.weights.shape)
        update = np.eye(4)
        update[:3, :3] = Rotation.from_rotvec(motion[3:]).as_matrix()
        update[:3, 3] = pivot + motion[:3] - update[:3, :3] @ pivot
        self.rigid = self.rigid @ update
        distances = np.linalg.norm((moved + motions @ motion).reshape(-1, 3)[:cell_count], axis=1)
        return float(np.average(distances, weights=evidence.seen))

    def _profiles_on(self, grid: Grid) -> list[np.ndarray]:
        first, steps = self.bumps.to_indices(grid.origin), grid.spacing / self.bumps.spacing
        return self._profiles([first[k] + steps[k] * np.arange(grid.shape[k]) for k in range(3)])

    def _profiles(self, positions: list[np.ndarray] | np.ndarray) -> list[np.ndarray]:
        """Along each axis, every bump's height at positions given as indices of `self.bumps`."""
        height = Q["shift"] ** (1 / 3) * np.sqrt(0.8 / np.sqrt(np.pi / 2))
        profiles = [
            height * np.exp(-((0.8 * np.subtract.outer(along, np.arange(count))) ** 2))
            for along, count in zip(positions, self.bumps.shape, strict=True)
        ]
        return [np.where(profile > 1e-6, profile, 0) for profile in profiles]
