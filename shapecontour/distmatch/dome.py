"""Keeping fat and bowel gas out of the bladder. They show that it has emptied, even far inside its surface."""

from __future__ import annotations

import numpy as np

from shapecontour.core.organs import BLADDER
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.regional import Guide, Pulls
from shapecontour.distmatch.tissue import SoftTissue
from shapecontour.geometry.mesh import lengths

DEPTHS = np.linspace(0.0, 0.7, 12)
"""Where each site of the dome looks, as shares of its way to the bladder's lower half."""
RIM_MM = 3.0
"""Fat within this depth is the patches' concern."""
STIFFNESS = 0.05


def under_fat_and_gas(model: Model, tissue: SoftTissue) -> list[Guide]:
    patches, dome = model.template.patches[1], model.expectations[1].dome
    if len(dome) == 0:
        return []
    wall = np.flatnonzero(patches.on_surface & (patches.owner == model.template.organs.index(BLADDER)))
    shares = np.where(np.isin(wall, dome), 0.5, 1.0)
    # These sites have only their own scale's modes, and the finer ones do not move them.
    every_mode = np.pad(patches.modes, [(0, 0), (0, len(model.learned.mean) - patches.modes.shape[1])])
    hub, hub_modes = (np.average(each[wall], 0, shares) for each in (patches.sites, every_mode))
    sites, modes = patches.sites[dome], every_mode[dome]

    def pulls(weights: np.ndarray) -> Pulls:
        moved = sites + modes @ weights
        inward = hub + hub_modes @ weights - moved
        foreign = tissue.fat_or_gas.sample(moved + DEPTHS[:, None, None] * inward, order=0) > 0
        gaps = (DEPTHS[:, None] * foreign).max(0) * lengths(inward) - RIM_MM
        pulled = gaps > 0
        return Pulls(modes[pulled], inward[pulled] / lengths(inward[pulled])[:, None], gaps[pulled], STIFFNESS)

    return [pulls]
