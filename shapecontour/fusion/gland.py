"""The fusion at the gland: where that is, the rigid motion that fits it best, and the figures to keep on record."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from shapecontour.core.progress import Steps
from shapecontour.fusion.carrying import carry_region
from shapecontour.fusion.transforms import jacobian_range
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet
from shapecontour.geometry.masks import largest_part
from shapecontour.geometry.mesh import Mesh, apply_affine, lengths
from shapecontour.geometry.region import Region
from shapecontour.geometry.rigid import rigid_fit
from shapecontour.geometry.solids import ellipsoid
from shapecontour.unet.prediction import fits_networks, predict
from shapecontour.unet.storage import shipped_networks

TYPICAL_GLAND_RADIUS_MM = 20.0


@dataclass(frozen=True, eq=False)
class AtGland:
    """The gland's surface on both scans, vertex for vertex. Without one, a ball in the MRI's middle stands in."""

    on_mri: Mesh
    on_ct: Mesh
    is_outlined: bool
    jacobian_range: tuple[float, float]
    """The least and greatest ratio of MRI volume to CT volume in the box around it."""

    @classmethod
    def of(cls, transform: sitk.Transform, mri: Image, ct: Image, gland: Region | None) -> AtGland:
        on_mri = gland.surface() if gland else ellipsoid(mri.grid.centre, TYPICAL_GLAND_RADIUS_MM, 200)
        on_ct = carry_region(on_mri, transform, ct)
        return cls(on_mri, on_ct, gland is not None, jacobian_range(transform, on_ct.vertices, 3.0, ct.grid))

    @property
    def name(self) -> str:
        return "the gland" if self.is_outlined else "the middle of the MRI"

    @property
    def volume_ratio(self) -> float:
        """On the CT over that on the MRI."""
        return self.on_ct.volume_cc / self.on_mri.volume_cc

    @property
    def rigid(self) -> np.ndarray:
        """The 4 x 4 matrix from CT points to MRI points that fits the surface best."""
        return rigid_fit(self.on_ct.vertices, self.on_mri.vertices)

    @property
    def rigid_residuals(self) -> np.ndarray:
        """How many millimetres that matrix leaves at each vertex."""
        return lengths(apply_affine(self.rigid, self.on_ct.vertices) - self.on_mri.vertices)


def located(mri: Image) -> Steps[Region | None]:
    """The gland as the shipped networks see it, if they do. A fusion has no need of their finest detail."""
    if not fits_networks(mri.grid):
        return None
    prediction = yield from predict(replace(shipped_networks(), zones=None), mri, None)
    odds = prediction.log_odds.values
    found = largest_part(odds > 0)
    if not prediction.shows_gland(found):
        return None
    return LevelSet(prediction.log_odds.with_values(np.where(found, -odds, np.abs(odds))))
