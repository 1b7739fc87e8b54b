"""A dose for the phantom. It is drawn around the target, and not computed from beams."""

from __future__ import annotations

import numpy as np

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import distance_map
from shapecontour.geometry.region import Region

PRESCRIPTION_GY, FRACTIONS = 60.0, 20
HALF_DOSE_MM, PENUMBRA_MM = 11.0, 2.0
BATH_SHARE, BATH_REACH_MM = 0.45, 30.0


def phantom_dose(target: Region) -> Image:
    grid = Grid.covering(target.centroid, 2.5, (100.0, 85.0, 75.0))
    outside = np.maximum(distance_map(target.mask(grid), grid.spacing), 0)
    steep = 1 / (1 + np.exp((outside - HALF_DOSE_MM) / PENUMBRA_MM))
    bath = np.exp(-np.maximum(outside - HALF_DOSE_MM / 2, 0) / BATH_REACH_MM)
    return Image(PRESCRIPTION_GY * ((1 - BATH_SHARE) * steep + BATH_SHARE * bath), grid)
