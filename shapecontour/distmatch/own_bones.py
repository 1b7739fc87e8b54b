"""Aligning one bone by itself, since a leg may be turned against the pelvis."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapecontour.distmatch.bone import bone_density, refined_on_bone
from shapecontour.geometry.filters import blurred
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import Mesh, apply_affine
from shapecontour.geometry.rigid import rigid_matrix

VOXEL_MM = 2.5
BLURS_MM = (6.0, 2.0)
DEPTHS_MM = (-4.0, -1.5, 1.5)
PROBES_A_DEPTH = 600
REACH_MM = 25.0
LANDMARK_PERCENTILES = (15, 90)
SURE, FOUND = 0.9, 0.7
"""Correlations with the planning scan: above the first no other start is tried, and below the second none is used."""
TURNS_DEGREES = (0.0, 12.0, -12.0)
END_MM = 6.0


@dataclass(frozen=True, eq=False)
class BoneProbes:
    points: np.ndarray
    """Just under and over the bone's surface, on the planning scan."""
    values: np.ndarray
    """At each point: the Hounsfield units, and then the bone density at each of BLURS_MM."""

    @classmethod
    def of(cls, bone: Mesh, ct: Image) -> BoneProbes:
        chosen = slice(None, None, len(bone.vertices) // PROBES_A_DEPTH + 1)
        points = np.concatenate([bone.vertices[chosen] + depth * bone.normals[chosen] for depth in DEPTHS_MM])
        near = _near(ct, points)
        values = [near.sample(points), *(blurred(bone_density(near), blur).sample(points) for blur in BLURS_MM)]
        seen = _well_inside(ct, points)
        return cls(points[seen].astype(np.float32), np.array(values)[:, seen])

    def align(self, scan: Image, to_scan: np.ndarray) -> np.ndarray | None:
        """The bone's own rigid matrix from planning to the scan, found from the pelvis's, or else None."""
        seen = _well_inside(scan, placed := apply_affine(to_scan, self.points))
        if seen.sum() < PROBES_A_DEPTH // 3:
            return None
        near, points, (hounsfield, *densities) = _near(scan, placed), self.points[seen], self.values[:, seen]
        own, wanted = (np.percentile(each, LANDMARK_PERCENTILES) for each in (near.sample(placed[seen]), hounsfield))
        near = near.with_values(wanted[0] + (near.values - own[0]) * np.ptp(wanted) / max(np.ptp(own), 1e-6))
        blurs = [blurred(bone_density(near.with_values(near.values.astype(np.float32))), blur) for blur in BLURS_MM]
        # A femur turns about the long axis through its head, which is its highest part.
        top = self.points[self.points[:, 2] > np.percentile(self.points[:, 2], 85)].mean(0)
        best, best_correlation = None, FOUND
        for degrees in TURNS_DEGREES:
            matrix = to_scan @ rigid_matrix(np.array([0, 0, 0, 0, 0, np.radians(degrees)]), top)
            for density, image in zip(densities, blurs, strict=True):
                matrix, correlation = refined_on_bone(matrix, points, density, image)
            if correlation > best_correlation:
                best, best_correlation = matrix, correlation
            if best_correlation > SURE:
                break
        return best


def _near(scan: Image, points: np.ndarray) -> Image:
    return scan.crop(scan.grid.box_around(points, REACH_MM)).downsample(VOXEL_MM)


def _well_inside(scan: Image, points: np.ndarray) -> np.ndarray:
    """A scan's last slices may be part padding, and a cut there is no edge of the bone."""
    along = END_MM * scan.grid.directions[scan.grid.upward_axis]
    return np.asarray(scan.grid.contains(points + along) & scan.grid.contains(points - along))
