"""The scans as registration works on them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from shapecontour.errors import InputError
from shapecontour.fusion.similarity import CELL_MM
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.region import Region

WORKING_SPACING_MM = 1.7


@dataclass(frozen=True, eq=False)
class Scans:
    """Shrunk scans. `detail` is the sharpest MRI, lying where `mri` does, and `focus` is the gland's place on them."""

    mri: Image
    detail: Image
    ct: Image
    focus: np.ndarray

    @classmethod
    def of(cls, mri: Image, ct: Image, gland: Region | None) -> Scans:
        small = _working_copy(mri)
        return cls(small, small, ct.downsample(WORKING_SPACING_MM), gland.centroid if gland else mri.grid.centre)

    def through(self, planning_mri: Image, to_planning: np.ndarray) -> Scans:
        """With the planning MRI for the wide view, and this MRI moved on to it for the detail."""
        planning, moved = _working_copy(planning_mri), self.mri.moved(to_planning)
        _, order = linear_sum_assignment(np.abs(planning.grid.directions @ moved.grid.directions.T), maximize=True)
        detail = moved.transposed(order)
        return Scans(planning, detail, self.ct, apply_affine(to_planning, self.focus))

    def cells(self, rigid: np.ndarray, side: float) -> Grid:
        """Cells on the CT, along the MRI's axes, that cover what both scans show near the focus."""
        directions = self.mri.grid.directions
        boxes = [self.mri.grid.corners(), apply_affine(rigid, self.ct.grid.corners()), self.box(side)]
        low = np.max([(box @ directions.T).min(0) for box in boxes], 0)
        high = np.min([(box @ directions.T).max(0) for box in boxes], 0)
        self.require_overlap((high - low > CELL_MM).all())
        box = apply_affine(np.linalg.inv(rigid), np.array([low, high]) @ directions)
        return Grid.covering(box, CELL_MM, -CELL_MM / 2, directions @ rigid[:3, :3])

    def box(self, side: float) -> np.ndarray:
        """Two opposite corners of a cube around the focus."""
        return np.asarray(self.focus + np.outer([-side / 2, side / 2], self.mri.grid.directions.sum(0)))

    def require_overlap(self, is_enough: bool | np.bool_) -> None:
        if not is_enough:
            raise InputError(
                f"{self.mri.source.name} and {self.ct.source.name} hardly overlap where the gland should be.",
                "Choose scans that both show the prostate, and check their voxel sizes and any landmarks.",
            )


def _working_copy(mri: Image) -> Image:
    """Shrunk, in units of its own spread, with the thick axis first."""
    small = mri.downsample(WORKING_SPACING_MM).transposed(
        np.argsort(-mri.grid.spacing.round(2), kind="stable").tolist()
    )
    return small.with_values(np.ascontiguousarray(small.values) / max(float(small.values.std()), 1e-30))
