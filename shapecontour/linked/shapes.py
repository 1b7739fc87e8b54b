"""The linked shape model: principal components of distance maps, stacked across modalities."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shapecontour.geometry.components import Components, principal_components
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet, distance_map
from shapecontour.geometry.mesh import Mesh, apply_affine
from shapecontour.geometry.region import Region
from shapecontour.linked.pose import Pose

MRI, CT = "MRI", "CT"
TEMPLATE = Grid.covering(np.zeros(3), 2.5, 37.5)
FARTHEST_MM = 10.0
KEPT_VARIANCE = 0.95
WEIGHT_LIMIT = 3.0
SIZE_SLOPE_PRIOR = 0.05


@dataclass(frozen=True, eq=False)
class Aligned:
    """A training outline as a signed distance map on the template, and the pose that takes it back."""

    distance: np.ndarray
    pose: Pose

    @classmethod
    def of(cls, region: Region) -> Aligned:
        pose = Pose.of(region)
        fine = Grid(tuple(2 * size - 1 for size in TEMPLATE.shape), TEMPLATE.origin, TEMPLATE.axes / 2)
        distance = distance_map(region.surface().transformed(pose.inverse).mask(fine), fine.spacing)
        return cls(np.clip(distance[::2, ::2, ::2], -FARTHEST_MM, FARTHEST_MM), pose)


@dataclass(frozen=True, eq=False)
class ShapeBasis:
    """One modality's mean and modes."""

    components: Components
    strain: np.ndarray
    """That of the mean pose."""
    grid: Grid = TEMPLATE

    def field(self, weights: np.ndarray) -> Image:
        return Image(self.components.instance(np.asarray(weights, np.float32)), self.grid)

    def radii(self, weights: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """How far a shape reaches from the template's centre along unit vectors."""
        steps = np.arange(0.0, np.abs(self.grid.origin).max(), 1.5)
        profiles = self.field(weights).sample(directions[:, None] * steps[:, None])
        return np.asarray(np.trapezoid(np.clip(0.5 - profiles / 3, 0, 1), steps))


@dataclass(frozen=True, eq=False)
class Shape(Region):
    """One shape of the model, in a patient. Its surface is built only when asked for."""

    basis: ShapeBasis
    weights: np.ndarray
    pose: Pose

    def surface(self) -> Mesh:
        return self._surface

    def template_distance(self, points: np.ndarray) -> np.ndarray:
        return self.basis.field(self.weights).sample(apply_affine(self.pose.inverse, points))

    @cached_property
    def _surface(self) -> Mesh:
        return LevelSet(self.basis.field(self.weights)).surface().transformed(self.pose.matrix)


@dataclass(frozen=True, eq=False)
class ShapeModel:
    by_modality: Mapping[str, ShapeBasis]
    size_slope: float = 1.0
    """How the logarithm of the CT gland's size follows that of the MRI gland's."""

    @classmethod
    def of(cls, outlines: Mapping[str, list[Aligned]]) -> ShapeModel:
        """From each modality's outlines, in the same order of patients."""
        stacked = np.stack([[outline.distance for outline in column] for column in outlines.values()], 1)
        joint = principal_components(stacked, variance=KEPT_VARIANCE)
        by_modality = {
            modality: ShapeBasis(
                Components(_rounded(joint.mean[index]), _rounded(joint.modes[:, index]), joint.explained),
                np.mean([outline.pose.strain for outline in column], 0),
            )
            for index, (modality, column) in enumerate(outlines.items())
        }
        if len(by_modality) == 1:
            return cls(by_modality)
        on_mri, on_ct = (np.array([outline.pose.size for outline in outlines[side]]) for side in (MRI, CT))
        spread = on_mri - on_mri.mean()
        # Drawn toward 1, since a few patients of much the same size say little about the slope.
        return cls(by_modality, float(1 + spread @ (on_ct - on_mri) / (spread @ spread + SIZE_SLOPE_PRIOR)))

    def linked_surface(self, surface: Mesh, fitted: Shape) -> Mesh:
        """The CT shape with the weights fitted on the MRI, keeping the detail by which `surface` leaves that fit."""
        on_mri, on_ct = self.by_modality[MRI], self.by_modality[CT]
        points = apply_affine(fitted.pose.inverse, surface.vertices)
        directions = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-6)
        growth = on_ct.radii(fitted.weights, directions) / np.maximum(on_mri.radii(fitted.weights, directions), 1.0)
        unusual = fitted.pose.strain - on_mri.strain
        strain = on_ct.strain + unusual + (self.size_slope - 1) * np.trace(unusual) / 3 * np.eye(3)
        return surface.with_vertices(apply_affine(Pose(fitted.pose.centre, strain).matrix, points * growth[:, None]))


def _rounded(distances: np.ndarray) -> np.ndarray:
    """To 1/64 mm, which half precision holds exactly and which packs well."""
    return (np.round(distances * 64) / 64).astype(np.float32)
