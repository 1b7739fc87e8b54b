"""Gold markers and calcifications as landmarks. They move with the prostate, and show on the noisiest scan."""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from shapecontour.core.organs import PROSTATE
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.overview import overview_of
from shapecontour.distmatch.prior import gland_modes
from shapecontour.distmatch.regional import Guide, Pulls
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import lengths

MARKER_HU = 250
"""In the 3 mm voxels of an overview."""
REACH_MM = 15.0
BONE_MM = 5.0
PAIRING_MM = 3.0
"""How far a marker may lie from where the others put it. One that has migrated farther is left out."""
MOST_MARKERS = 12
"""More than these are seeds or a field of stones, which cannot be told apart."""
STIFFNESS = 1.0


def toward_markers(model: Model, ct: Image) -> list[Guide]:
    if PROSTATE not in model.template.organs or model.population:
        return []
    gland, reference = model.template.meshes[model.template.organs.index(PROSTATE)], model.reference
    around = reference.image.crop(reference.image.grid.box_around(gland.vertices, 3.0))
    planned = _bright_spots(around, reference.bone_distance)
    planned = planned[around.with_values(gland.mask(around.grid)).sample(planned) > 0.3]
    if not 2 <= len(planned) <= MOST_MARKERS:
        return []
    today = _bright_spots(overview_of(ct.crop(ct.grid.box_around(planned, REACH_MM + 5))), reference.bone_distance)
    planned, today = _paired(planned, today)
    if len(planned) < 2:
        return []
    mean, gradients = gland_modes(model.template)
    modes = (mean + (planned - np.average(gland.vertices, 0, gland.vertex_areas)) @ gradients).astype(np.float32)

    def pulls(weights: np.ndarray) -> Pulls:
        gaps = today - planned - modes @ weights
        return Pulls(np.repeat(modes, 3, 0), np.tile(np.eye(3), (len(modes), 1)), gaps.ravel(), STIFFNESS)

    return [pulls]


def _bright_spots(ct: Image, bone_distance: Image) -> np.ndarray:
    """The centre of each bright thing that is not part of the skeleton."""
    spots, count = ndimage.label(ct.values > MARKER_HU / 2)
    labels = np.arange(1, count + 1)
    labels = labels[np.asarray(ndimage.maximum(ct.values, spots, labels)) > MARKER_HU] if count else labels
    centres = ct.grid.to_points(np.reshape(ndimage.center_of_mass(ct.values - MARKER_HU / 2, spots, labels), (-1, 3)))
    return centres[bone_distance.sample(centres) > BONE_MM]


def _paired(planned: np.ndarray, today: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The spots that correspond under the shift that explains most of them."""
    shifts = (today[:, None] - planned).reshape(-1, 3)
    shifts = shifts[lengths(shifts) < REACH_MM]
    if len(shifts) == 0:
        return shifts, shifts
    distances, nearest = KDTree(today).query(planned + shifts[:, None])
    best = np.minimum(distances, PAIRING_MM).sum(1).argmin()
    close = distances[best] < PAIRING_MM
    return planned[close], today[nearest[best, close]]
