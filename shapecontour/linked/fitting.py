"""From one scan to one surface, by either method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage

from shapecontour.core.flags import Flag
from shapecontour.core.progress import Steps, portion
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet
from shapecontour.geometry.masks import largest_part
from shapecontour.geometry.mesh import Mesh
from shapecontour.linked import review
from shapecontour.linked.energy import fit_shape
from shapecontour.linked.intensity import Neighbourhood
from shapecontour.linked.model import LinkedModel
from shapecontour.linked.pose import Pose
from shapecontour.linked.shapes import CT, MRI, Shape
from shapecontour.unet.prediction import Prediction, predict

# The volume that counts as one observation. Intensities alone say far less than the networks do.
LEARNED_MM3 = 150.0
INTENSITY_MM3 = 2500.0
SHAPE_ODDS_PER_MM = 0.4


@dataclass(frozen=True, eq=False)
class GlandFit:
    surface: Mesh
    shape: Shape
    """The model's nearest shape, which the surface may leave."""
    uncertainty: np.ndarray
    flags_of: Callable[[Mesh], tuple[Flag, ...]]
    """The reasons to check this surface, or a corrected one."""
    prediction: Prediction | None = None
    """What the networks made of the scan, if it is an MRI."""


def fit_mri(model: LinkedModel, mri: Image, method: str, centre: np.ndarray | None) -> Steps[GlandFit]:
    assert model.networks
    prediction = yield from portion(predict(model.networks, mri, centre), 0.0, 0.6)
    log_odds = prediction.log_odds
    found = largest_part(log_odds.values > 0)
    if centre is None or method == "learned":
        review.require_gland(prediction, found, mri, centre is not None)
    points = log_odds.grid.to_points(np.argwhere(found))
    if method == "learned":
        start = replace(model.mean_shape(np.zeros(3)), pose=Pose.of_points(points))
        shape = yield from portion(fit_shape(start, log_odds, LEARNED_MM3, MRI), 0.6, 1.0)
        surface = _freed(shape, log_odds)
    else:
        shape, _ = yield from portion(
            _fit_intensities(model, mri, points.mean(0) if centre is None else centre), 0.6, 1
        )
        surface = shape.surface()
    flags_of = partial(review.flags_on_mri, shape=shape, prediction=prediction, mri=mri, centre=centre)
    return GlandFit(surface, shape, review.uncertainty(surface, log_odds), flags_of, prediction)


def fit_ct(model: LinkedModel, ct: Image, centre: np.ndarray) -> Steps[GlandFit]:
    shape, log_odds = yield from _fit_intensities(model, ct, centre)
    return GlandFit(
        shape.surface(), shape, review.uncertainty(shape.surface(), log_odds), lambda surface: (review.CT_ALONE,)
    )


def _fit_intensities(model: LinkedModel, scan: Image, centre: np.ndarray) -> Steps[tuple[Shape, Image]]:
    modality = CT if model.kind == "ct" else MRI
    log_odds = model.densities.log_odds(Neighbourhood.of(scan, centre, modality))
    return (yield from fit_shape(model.mean_shape(centre, modality), log_odds, INTENSITY_MM3, modality)), log_odds


def _freed(shape: Shape, log_odds: Image) -> Mesh:
    """The shape becomes a prior on each voxel, so it decides only where the image is unclear."""
    prior = -SHAPE_ODDS_PER_MM * shape.template_distance(log_odds.grid.points())
    return likeliest_surface(log_odds.with_values(log_odds.values + prior))


def likeliest_surface(log_odds: Image) -> Mesh:
    """The largest solid within which the odds are better than even."""
    coarse = log_odds.grid
    odds = ndimage.zoom(log_odds.values, (1, 2, 2), order=3, mode="nearest", grid_mode=True)
    grid = Grid(odds.shape, coarse.to_points([0, -0.25, -0.25]), coarse.axes / [[1], [2], [2]])
    solid = ndimage.binary_fill_holes(largest_part(odds > 0))
    return LevelSet(Image(np.where(solid, -np.abs(odds), np.abs(odds)), grid)).surface()
