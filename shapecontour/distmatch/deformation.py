"""The day's deformation: rigid on bone, equal to the contours on the organs, and smooth between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from shapecontour.core.organs import BLADDER
from shapecontour.distmatch.model import Model
from shapecontour.errors import public
from shapecontour.geometry.dense_transform import DenseTransform, Field
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh, apply_affine, dots, lengths
from shapecontour.geometry.source import Source
from shapecontour.geometry.warping import Pulls, improved
from shapecontour.io.transforms import write_transform

SPACING_MM = 4.0
MARGIN_MM, FADE_MM = 40.0, 24.0
"""How far past the organs tissue may move, and over what distance that dies away."""
FOLLOWING_MM = (22.0, 14.0, 9.0, 9.0)
"""The reach of each step in which tissue follows the fitted vertices. These run on a grid of twice the spacing."""
FINISHING_MM = (6.0, 4.0)
"""The reach of each step that then lays the final surfaces on the planned ones."""
SAMPLE_AREA_MM2 = 16.0
BONE_RAMP_MM = (0.5, 5.0)
"""Tissue is fixed within the first distance of bone, and free beyond the second."""
FACING_MM = 4.0
"""Pairing compares normals too, scaled by this, so that a wall is not paired with the opposite one."""
TURNED_BONE_MM, TURNED_BONE_REACH_MM, FADED_BONE_MM = 1.5, 8.0, 32.0
"""A bone that moves by more than the first against the pelvis takes the tissue within the second along, and none
beyond the third."""
CHECKED_POINTS = 2000
LARGE_MISS_MM, MOST_CATCHING_UP = 3.0, 4
"""A surface that still misses by more than the first, as an edited one may, gets up to so many more coarse steps."""


@dataclass(frozen=True, eq=False, repr=False)
class DayDeformation:
    """From points of a day's scan to points of the planning scan, and back. Points are LPS millimetres, (..., 3)."""

    transform: DenseTransform
    day: Image
    planning: Source

    @property
    def bone(self) -> np.ndarray:
        """The rigid 4 x 4 matrix that the pelvic bones follow from the day to planning."""
        return self.transform.matrix

    def to_planning(self, points: ArrayLike) -> np.ndarray:
        return self.transform.forward(points)

    def to_day(self, points: ArrayLike) -> np.ndarray:
        return self.transform.inverse(points)

    @cached_property
    def jacobian_range(self) -> tuple[float, float]:
        """The least and greatest ratio of a piece of tissue's volume at planning to its volume on the day."""
        jacobians = self.transform.field.jacobians()
        return float(jacobians.min()), float(jacobians.max())

    @cached_property
    def inverse_consistency_mm(self) -> float:
        """The farthest that a point ends from where it began, once mapped to planning and back."""
        grid = self.transform.field.grid
        points = grid.to_points(np.random.default_rng(0).uniform(0, np.array(grid.shape) - 1, (CHECKED_POINTS, 3)))
        return float(lengths(self.to_day(self.to_planning(points)) - points).max())

    def quality(self) -> dict[str, object]:
        """What TG-132 asks to have on record."""
        return {"jacobian_range": self.jacobian_range, "inverse_consistency_mm": self.inverse_consistency_mm}

    @public
    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write it as `.h5` for ITK and Slicer, a `.nrrd` displacement field, or a `.dcm` deformable registration."""
        write_transform(self.transform.to_sitk(), Path(path), self.day, self.planning, overwrite)

    def __repr__(self) -> str:
        return f"<DayDeformation: Jacobian {self.jacobian_range[0]:.2f} to {self.jacobian_range[1]:.2f}>"


def deformation_of(
    model: Model,
    day: Image,
    to_day: np.ndarray,
    fitted: Sequence[Mesh],
    final: Sequence[Mesh],
    bones: Sequence[tuple[Mesh, np.ndarray]] = (),
) -> DayDeformation:
    """Everything is worked out in the day's frame, to which `to_day` brings the planning scan rigidly.

    Args:
        fitted: The template's meshes as the fit left them, in the model's frame. Their vertices follow the tissue.
        final: The day's surfaces as they are to be, which corrections or edits may have changed.
        bones: Each bone that was aligned on its own, as it lies today, with its rigid matrix from planning to the day.
    """
    planned = [mesh.transformed(to_day) for mesh in model.planning_surfaces]
    turned = [(mesh, to_day @ np.linalg.inv(own)) for mesh, own in bones]
    turned = [(mesh, back) for mesh, back in turned if _largest_move(mesh, back) > TURNED_BONE_MM]
    points = np.concatenate([mesh.vertices for mesh in (*planned, *final, *(mesh for mesh, _ in turned))])
    coarse = Grid.covering(points, 2 * SPACING_MM, MARGIN_MM)
    fine = Grid(tuple(2 * size - 1 for size in coarse.shape), coarse.origin, coarse.axes / 2)
    mobility = _mobility(model, to_day, fine)

    field = _turned_bones(turned, coarse)
    if tissue := _following([mesh.transformed(to_day) for mesh in fitted], planned, model):
        for reach in FOLLOWING_MM:
            field = improved(field, tissue, mobility[::2, ::2, ::2], reach)
    for _ in range(MOST_CATCHING_UP):
        pulls = _finishing(field, final, planned)
        if np.percentile(lengths(pulls.misses(pulls.points + field.at(pulls.points))), 99.5) < LARGE_MISS_MM:
            break
        field = improved(field, pulls, mobility[::2, ::2, ::2], FOLLOWING_MM[-1])
    field = Field(field.at(fine.points()), fine)
    for reach in FINISHING_MM:
        field = improved(field, _finishing(field, final, planned), mobility, reach)
    return DayDeformation(DenseTransform(np.linalg.inv(to_day), field), day, model.source)


def _mobility(model: Model, to_day: np.ndarray, grid: Grid) -> np.ndarray:
    distance = model.reference.bone_distance.moved(to_day).resampled(grid).values
    mobility = np.clip((distance - BONE_RAMP_MM[0]) / (BONE_RAMP_MM[1] - BONE_RAMP_MM[0]), 0, 1)
    for steps, size in zip(np.indices(grid.shape, sparse=True), grid.shape, strict=True):
        mobility = mobility * np.minimum(np.minimum(steps, size - 1 - steps) * SPACING_MM / FADE_MM, 1)
    return np.asarray(mobility, np.float32)


def _largest_move(mesh: Mesh, matrix: np.ndarray) -> float:
    return float(lengths(apply_affine(matrix, mesh.vertices) - mesh.vertices).max())


def _turned_bones(bones: Sequence[tuple[Mesh, np.ndarray]], grid: Grid) -> Field:
    field, nodes = Field.zero(grid), grid.points()
    for mesh, back in bones:
        distance = np.where(mesh.mask(grid), 0, KDTree(mesh.vertices[::8]).query(nodes)[0])
        share = np.clip((FADED_BONE_MM - distance) / (FADED_BONE_MM - TURNED_BONE_REACH_MM), 0, 1)
        field.vectors[...] += share[..., None] * (apply_affine(back, nodes) - nodes)
    return field


def _samples(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Some of the vertices, and the area that each then stands for."""
    area = mesh.vertex_areas.sum()
    chosen = np.arange(0, len(mesh.vertices), max(round(len(mesh.vertices) * SAMPLE_AREA_MM2 / area), 1))
    return chosen, np.full(len(chosen), area / len(chosen))


def _following(fitted: Sequence[Mesh], planned: Sequence[Mesh], model: Model) -> Pulls | None:
    """Each fitted vertex goes to where it lay at planning.

    The bladder's vertices slide along its featureless wall, so they count only across it. Its neck then moves with
    the prostate.
    """
    if [len(mesh.vertices) for mesh in fitted] != [len(mesh.vertices) for mesh in planned]:
        return None
    parts = []
    for today, before, organ in zip(fitted, planned, model.template.organs, strict=True):
        chosen, areas = _samples(today)
        slides = np.full(len(chosen), organ is BLADDER)
        parts.append((today.vertices[chosen], areas, before.vertices[chosen], before.normals[chosen], slides))
    points, areas, targets, normals, slides = map(np.concatenate, zip(*parts, strict=True))

    def misses(moved: np.ndarray) -> np.ndarray:
        whole = targets - moved
        return np.where(slides[:, None], dots(whole, normals)[:, None] * normals, whole)

    return Pulls(points, areas, misses)


def _finishing(field: Field, final: Sequence[Mesh], planned: Sequence[Mesh]) -> Pulls:
    """Each point of a final surface goes straight onto the planned one, without sliding along it."""
    parts = []
    for today, before in zip(final, planned, strict=True):
        chosen, areas = _samples(today)
        points = today.vertices[chosen]
        tree = KDTree(np.column_stack([before.vertices, FACING_MM * before.normals]), balanced_tree=False)
        nearest = tree.query(np.column_stack([points + field.at(points), FACING_MM * today.normals[chosen]]))[1]
        parts.append((points, areas, before.vertices[nearest], before.normals[nearest]))
    points, areas, targets, normals = map(np.concatenate, zip(*parts, strict=True))
    return Pulls(points, areas, lambda moved: dots(targets - moved, normals)[:, None] * normals)
