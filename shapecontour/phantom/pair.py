"""A small synthetic patient with an MRI and a CT, and the exact transform between them, for tests and sample data."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial.transform import Rotation

from shapecontour.core.structure import Structure
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.source import Source
from shapecontour.io.landmarks import Landmarks
from shapecontour.phantom.pelvis import BONES, MUSCLES, TISSUES, ellipsoid_distance

LANDMARK_SITES = {
    "Pubis": (0, -42, -8),
    "Right obturator, low": (-42, 0, -10),
    "Left obturator, low": (42, 0, -10),
    "Rectum, low": (0, 36, -10),
    "Bladder front": (0, -42, 22),
    "Right acetabulum": (-52, 0, 22),
    "Left acetabulum": (52, 0, 22),
    "Rectum, high": (0, 36, 22),
    "Right ischium": (-52, 30, -32),
    "Left ischium": (52, 30, -32),
    "Below the pubis": (0, -36, -32),
    "Anal canal": (0, 30, -32),
}


class PhantomPair:
    """Each scan is made when first asked for. The seed sets the anatomy, the motion between scans and the noise."""

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        rng = np.random.default_rng([seed, 0])
        self._radii = np.array([23.0, 17.0, 19.0]) * rng.uniform(0.85, 1.15) * rng.uniform(0.9, 1.1, 3)
        self._taper, self._flattening, self._zone = rng.uniform((0.1, 0.0, 0.6), (0.25, 0.2, 0.75))
        self._build = rng.uniform(0.92, 1.08, 3)
        self._quirks = rng.uniform(-1, 1, (2 * len(MUSCLES + BONES), 2, 3))
        self._push = rng.uniform(3, 6)
        self._ct_pose = _pose(rng.normal(0, (3, 1, 1)), rng.uniform(-60, 60, 3))
        self._planning_pose = _pose(rng.normal(0, 1, 3), rng.normal(0, 2, 3))

    def ct_to_mri(self, points: np.ndarray) -> np.ndarray:
        """The exact answer: a change of couch, and the rectum pushing the gland forward."""
        posed = apply_affine(np.linalg.inv(self._ct_pose).astype(points.dtype), points)
        x, y, z = np.moveaxis(posed, -1, 0)
        posed[..., 1] -= self._push * np.exp(-((x / 30) ** 2) - ((y - 24) / 32) ** 2 - (z / 45) ** 2)
        return posed

    @cached_property
    def mri(self) -> Image:
        return self._mri("phantom MRI", _box((0, 0, 0), (140, 140, 84), (3.5, 0.9, 0.9)), np.eye(4), 1)

    @cached_property
    def planning_mri(self) -> Image:
        grid = _box((0, 5, 8), (260, 190, 125), (5.0, 1.5, 1.5))
        return self._mri("phantom planning MRI", grid, self._planning_pose, 2)

    @cached_property
    def ct(self) -> Image:
        grid = _box(apply_affine(self._ct_pose, np.array([0, 5, 10])), (310, 215, 135), (2.5, 1.5, 1.5))
        values = self._painted(grid, self.ct_to_mri, self._ct_pose, 0)
        values += 10 * np.random.default_rng([self.seed, 3]).standard_normal(grid.shape, np.float32)
        return Image(np.round(values).astype(np.int16), grid, self._source("phantom CT", "CT"))

    @cached_property
    def mri_gland(self) -> Structure:
        return self._outline(np.zeros(3), lambda points: points)

    @cached_property
    def mri_transition_zone(self) -> Structure:
        grid = _box(np.zeros(3), 2 * self._radii + 26, 1.0)
        distance = ellipsoid_distance(self._walnut(grid.points()), *self._transition_zone)
        return Structure("Prostate_TZ", LevelSet(Image(distance.astype(np.float32), grid)))

    @cached_property
    def ct_gland(self) -> Structure:
        return self._outline(self._ct_pose[:3, 3], self.ct_to_mri)

    @cached_property
    def ct_landmarks(self) -> Landmarks:
        """Four on each of three slices. Like the others, they are clicked half a millimetre off."""
        return self._clicked(self._sites, 4)

    @cached_property
    def mri_landmarks(self) -> Landmarks:
        return self._clicked(self.ct_to_mri(self._sites), 5)

    @cached_property
    def planning_landmarks(self) -> Landmarks:
        return self._clicked(apply_affine(self._planning_pose, self.ct_to_mri(self._sites)), 6)

    @property
    def _sites(self) -> np.ndarray:
        return np.asarray(np.array(list(LANDMARK_SITES.values())) + self._ct_pose[:3, 3])

    @property
    def _transition_zone(self) -> tuple[np.ndarray, np.ndarray]:
        """Its centre and radii."""
        return self._radii * (0, -0.25, 0.15), self._radii * self._zone

    def _clicked(self, points: np.ndarray, stream: int) -> Landmarks:
        slips = np.random.default_rng([self.seed, stream]).normal(0, 0.5, points.shape)
        return Landmarks(points=points + slips, labels=tuple(LANDMARK_SITES))

    def _source(self, name: str, modality: str) -> Source:
        return Source(name, modality=modality, patient_id=f"PHANTOM-PAIR-{self.seed}")

    def _outline(self, centre: np.ndarray, to_mri: Callable[[np.ndarray], np.ndarray]) -> Structure:
        grid = _box(centre, 2 * self._radii + 26, 1.0)
        distance = ellipsoid_distance(self._walnut(to_mri(grid.points())), np.zeros(3), self._radii)
        return Structure("Prostate", LevelSet(Image(distance.astype(np.float32), grid)))

    def _mri(self, name: str, grid: Grid, pose: np.ndarray, stream: int) -> Image:
        rng = np.random.default_rng([self.seed, stream])
        values = self._painted(grid, lambda points: apply_affine(np.linalg.inv(pose), points), pose, 1)
        texture = ndimage.gaussian_filter(rng.standard_normal(grid.shape, np.float32), 1.5 / grid.spacing)
        shading = 1 + 0.25 * np.tanh(grid.points()[..., 1] / 60)
        values = values * shading * (1 + 0.06 * texture / texture.std()) + rng.normal(0, 15, grid.shape)
        return Image(np.round(np.abs(values)).astype(np.int16), grid, self._source(name, "MR"))

    def _painted(
        self, grid: Grid, to_mri: Callable[[np.ndarray], np.ndarray], pose: np.ndarray, contrast: int
    ) -> np.ndarray:
        points = to_mri(grid.points().astype(np.float32)).astype(np.float32)
        values = np.full(grid.shape, TISSUES["air"][contrast], np.float32)
        for tissue, centre, radii, in_gland in self._parts():
            box = grid.box_around(apply_affine(pose, centre + np.array([[-1], [1]]) * radii), margin=14)
            distance = ellipsoid_distance(self._walnut(points[box]) if in_gland else points[box], centre, radii)
            values[box] += np.clip(0.5 - distance / 2, 0, 1) * (TISSUES[tissue][contrast] - values[box])
        return values

    def _parts(self) -> Iterator[tuple[str, np.ndarray, np.ndarray, bool]]:
        """Ellipsoids in the order of painting: tissue, centre, radii, and whether it takes the gland's shape."""
        origin, (_, depth, height) = np.zeros(3), self._radii
        yield "fat", np.array([0, 5, 0]), np.array([148, 98, 600]), False
        mirrored = [(np.multiply(centre, (side, 1, 1)), radii) for centre, radii in MUSCLES + BONES for side in (-1, 1)]
        frame = [
            (centre * self._build + 3 * moved, radii * self._build * (1 + 0.12 * grown))
            for (centre, radii), (moved, grown) in zip(mirrored, self._quirks, strict=True)
        ]
        muscles, bones = frame[: 2 * len(MUSCLES)], frame[2 * len(MUSCLES) :]
        bladder, rectum = np.array([0, -12, height + 22]), np.array([0, depth + 16, 10])
        yield from (("muscle", *muscle, False) for muscle in muscles)
        yield from (("cortex", *bone, False) for bone in bones)
        yield from (("marrow", centre, radii - 3, False) for centre, radii in bones)
        yield "muscle", bladder, np.array([36, 32, 26]), False
        yield "urine", bladder, np.array([32, 28, 22]), False
        yield "muscle", rectum, np.array([16, 14, 75]), False
        yield "stool", rectum, np.array([12, 10, 60]), False
        yield "capsule", origin, self._radii + 1, True
        yield "peripheral zone", origin, self._radii - 0.5, True
        yield "transition zone", *self._transition_zone, True

    def _walnut(self, points: np.ndarray) -> np.ndarray:
        """Bends space so that an ellipsoid is wider at its base and at its back."""
        _, y, z = np.moveaxis(points / self._radii, -1, 0)
        width = 1 + self._taper * np.tanh(z)
        return np.asarray(points / np.stack([width * (1 + self._flattening * np.tanh(y)), width, np.ones_like(z)], -1))


def _pose(degrees: np.ndarray, shift: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix(), shift
    return matrix


def _box(centre: ArrayLike, size: ArrayLike, spacing: ArrayLike) -> Grid:
    return Grid.covering(np.asarray(centre) + np.array([[-0.5], [0.5]]) * size, spacing)
