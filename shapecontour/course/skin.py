"""Whether the body's outline has changed so much that a moved dose no longer holds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shapecontour.core.flags import Flag
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import apply_affine, lengths
from shapecontour.geometry.region import Region

RAYS, LONGEST_RAY_MM = 36, 400.0
EDGE_MM = 9.0
"""Skin that is this near the edge of the field of view may be that edge."""
ALL_ROUND_MM, ONE_SIDE_MM, RAYS_ON_A_SIDE = 6.0, 12.0, 6
"""The mean change that is flagged, over all rays and over neighbouring ones."""


def skin_depths(body: Region, scan: Image, centre: np.ndarray, to_scan: np.ndarray) -> list[float | None]:
    """Millimetres from `centre` to the skin in the planning scan's axial plane; None where the scan lacks it.

    `centre` is a planning point, and `to_scan` the rigid matrix from planning to the scan.
    """
    plane = Grid.covering(centre, 1.0, (0.0, LONGEST_RAY_MM, LONGEST_RAY_MM))
    inside = Image(body.mask(plane.transformed(to_scan)).view(np.uint8), plane)
    angles, radii = np.arange(RAYS) * 2 * np.pi / RAYS, np.arange(LONGEST_RAY_MM)
    rays = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(RAYS)])
    depths = (inside.sample(centre + rays[:, None] * radii[:, None], order=0) * radii).max(1)
    beyond = apply_affine(to_scan, centre + rays * (depths[:, None] + EDGE_MM))
    grid = scan.upright().grid
    # A scanner reconstructs the circle that fits its slices, and pads the corners.
    off_axis = lengths((beyond - grid.centre) @ grid.directions[1:].T)
    is_seen = grid.contains(beyond) & (off_axis < (grid.spacing * grid.shape)[1:].max() / 2) & (depths > 0)
    return [float(depth) if seen else None for depth, seen in zip(depths, is_seen, strict=True)]


def outline_flags(planned: Sequence[float | None], today: Sequence[float | None]) -> list[Flag]:
    changes = np.array(today, float) - np.array(planned, float)
    seen = changes[np.isfinite(changes)]
    sides = np.nan_to_num(np.mean([np.roll(changes, step) for step in range(RAYS_ON_A_SIDE)], 0))
    if len(seen) >= RAYS / 3 and abs(seen.mean()) > ALL_ROUND_MM:
        change, where = seen.mean(), "all round"
    elif np.abs(sides).max() > ONE_SIDE_MM:
        change, where = sides[np.abs(sides).argmax()], "on one side"
    else:
        return []
    sentence = f"The skin lies {abs(change):.0f} mm further {'out' if change > 0 else 'in'} than planned, {where}."
    return [Flag("body-changed", f"{sentence} A moved dose does not allow for that, so recalculate it.")]
