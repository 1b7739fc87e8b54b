"""Fitting the shape model by the region energy."""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.linalg import expm_frechet
from scipy.optimize import minimize

from shapecontour.core.progress import Progress, Steps
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import apply_affine
from shapecontour.linked.pose import Pose
from shapecontour.linked.shapes import WEIGHT_LIMIT, Shape

ROUNDS = 4
STEPS_A_ROUND = 6
EDGE_MM = 2.0
STRONGEST_EVIDENCE = 4.0
CENTRE_SPREAD_MM = 3.0
SIZE_SPREAD = 0.2
STRAIN_SPREAD = 0.12
# A unit step of any parameter moves the surface by a similar distance.
SHIFT_UNIT_MM = 0.6
STRAIN_UNIT = 0.04


class RegionEnergy:
    """Minus the log odds of "inside" summed over the shape, plus priors on its weights and pose.

    Parameters are the mode weights, the shift from the start, and the strain. `independent_mm3` is the volume of the
    template that counts as one observation: the larger it is, the more the priors weigh.
    """

    def __init__(self, start: Shape, log_odds: Image, independent_mm3: float) -> None:
        self._start, self._grid = start, log_odds.grid.padded(2)
        evidence = np.pad(np.clip(log_odds.values, -STRONGEST_EVIDENCE, STRONGEST_EVIDENCE), 2)
        self._evidence = [evidence, *np.gradient(evidence)]
        basis = start.basis
        self._points = basis.grid.points().reshape(-1, 3)
        self._mean = basis.components.mean.ravel()
        self._modes = basis.components.modes.reshape(-1, self._mean.size)
        self._scale = basis.grid.voxel_volume / independent_mm3 / np.exp(3 * start.pose.size)

    def shape(self, parameters: np.ndarray) -> Shape:
        weights, shift, strain = np.split(parameters, [-12, -9])
        start = self._start.pose
        pose = Pose(start.centre + SHIFT_UNIT_MM * shift, start.strain + STRAIN_UNIT * strain.reshape(3, 3))
        return Shape(self._start.basis, weights, pose)

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        shape = self.shape(parameters)
        matrix, weights = shape.pose.matrix, shape.weights
        distance = self._mean + weights.astype(np.float32) @ self._modes
        near = np.flatnonzero(distance < EDGE_MM)
        depth = np.minimum(0.5 - distance[near] / (2 * EDGE_MM), 1).astype(float)
        inside, inside_slope = depth**2 * (3 - 2 * depth), -3 * depth * (1 - depth) / EDGE_MM
        indices = self._grid.to_indices(apply_affine(matrix, self._points[near])).T
        evidence, *slopes = (ndimage.map_coordinates(part, indices, order=1) for part in self._evidence)
        scale = -self._scale * np.exp(3 * shape.pose.size)
        cost = scale * inside @ evidence

        by_distance = np.zeros_like(self._mean)
        by_distance[near] = scale * inside_slope * evidence
        by_point = scale * np.linalg.inv(self._grid.axes) @ (np.array(slopes) * inside)
        by_strain = expm_frechet(shape.pose.strain.T, by_point @ self._points[near], compute_expm=False)
        by_strain += cost * np.eye(3)

        unusual = shape.pose.strain - shape.basis.strain
        size = np.trace(unusual) / 3 * np.eye(3)
        prior_gradient = (unusual - size) / STRAIN_SPREAD**2 + size / (3 * SIZE_SPREAD**2)
        shift = (shape.pose.centre - self._start.pose.centre) / CENTRE_SPREAD_MM
        gradient = np.concatenate(
            [
                self._modes @ by_distance + weights,
                SHIFT_UNIT_MM * (by_point.sum(1) + shift / CENTRE_SPREAD_MM),
                STRAIN_UNIT * (by_strain + prior_gradient).ravel(),
            ]
        )
        return float(cost + (weights @ weights + shift @ shift + (prior_gradient * unusual).sum()) / 2), gradient


def fit_shape(start: Shape, log_odds: Image, independent_mm3: float, modality: str) -> Steps[Shape]:
    """The shape and pose of least energy near `start`. Progress shows it under the name `modality`."""
    energy, count = RegionEnergy(start, log_odds, independent_mm3), len(start.weights)
    parameters = np.concatenate([start.weights, np.zeros(12)])
    bounds = [(-WEIGHT_LIMIT, WEIGHT_LIMIT)] * count + [(-50, 50)] * 3 + [(-15, 15)] * 9
    yield Progress("Fitting the shape", 0.0, energy(parameters)[0], {modality: start})
    for done in range(1, ROUNDS + 1):
        options = {"maxiter": STEPS_A_ROUND, "maxls": 4}
        best = minimize(energy, parameters, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        parameters = best.x
        yield Progress("Fitting the shape", done / ROUNDS, float(best.fun), {modality: energy.shape(parameters)})
    return energy.shape(parameters)
