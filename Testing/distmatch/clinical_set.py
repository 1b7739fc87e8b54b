"""A planner's structure set on the phantom, made with SciPy alone, and ways to measure what comes back."""

import numpy as np
from scipy import ndimage

from shapecontour.core.structure import Structure
from shapecontour.geometry.contours import Contours
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet


def solid(name, mask, grid, kind=""):
    return Structure(name, LevelSet(Image(np.where(mask, -1, 1).astype(np.float32), grid)), kind=kind)


def grown(mask, grid, millimetres):
    return ndimage.distance_transform_edt(~mask, grid.spacing) <= millimetres


def reach(region):
    """Its extremes toward the right, left, anterior, posterior, inferior and superior, each counted outward."""
    vertices = region.surface().vertices
    return np.stack([-vertices.min(0), vertices.max(0)], 1).ravel()


def planned_set(day):
    grid, values = day.image.grid, day.image.values
    gland, rectum, bladder = day.structures
    ptv = grown(gland.region.mask(grid), grid, 7)
    from_gland = grid.points() - gland.centroid
    thigh = (from_gland[..., 0] > 72) & (values > 150)
    pieces = ndimage.label(thigh)[0]
    couch = np.zeros(grid.shape, bool)
    couch[:, -3:-1] = True
    return [
        solid("External", np.array([ndimage.binary_fill_holes(plane) for plane in values > -500]), grid, "EXTERNAL"),
        Structure("CTV_6000", gland.region, (200, 10, 30), "CTV"),
        solid("PTV_6000", ptv, grid, "PTV"),
        rectum,
        bladder,
        solid("z_Rectum-PTV", rectum.region.mask(grid) & ~ptv, grid),
        solid("Femur_L", pieces == np.bincount(pieces[thigh]).argmax(), grid, "ORGAN"),
        solid("PenileBulb", np.linalg.norm(from_gland - (0, 0, -30), axis=-1) < 9, grid, "ORGAN"),
        solid("CouchSurface", couch, grid, "SUPPORT"),
        Structure("Isocentre", Contours.empty(), kind="ISOCENTER", points=gland.centroid[None]),
        Structure("Gold", Contours.empty(), kind="MARKER", points=gland.centroid + 8 * np.eye(3)),
    ]
