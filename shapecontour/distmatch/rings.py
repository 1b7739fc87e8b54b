"""The published method's surfaces: corresponding rings of points on a variational implicit surface."""

from __future__ import annotations

import numpy as np
import scipy

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet
from shapecontour.geometry.mesh import Mesh
from shapecontour.geometry.region import Region

SLICES = 20
POINTS = 20
MOST_CONSTRAINED_SLICES = 24
CONSTRAINTS_PER_SLICE = 16


def corresponding_rings(region: Region, scan: Grid) -> np.ndarray:
    """Points shaped (SLICES, POINTS, 3): rings from bottom to top, each starting at the front."""
    frame, heights = _transverse_slices(scan)
    drawn = [_largest(loops) @ frame.T for loops in region.outlines(frame[2], heights) if loops]
    kept = np.unique(np.linspace(0, len(drawn) - 1, MOST_CONSTRAINED_SLICES).round().astype(int))
    contours = np.array([_resampled(drawn[index], CONSTRAINTS_PER_SLICE) for index in kept])
    bottom, top, half = contours[0, 0, 2], contours[-1, 0, 2], (heights[1] - heights[0]) / 2
    levels = np.linspace(bottom - half, top + half, SLICES)
    if len(contours) == 1:
        rings = np.repeat(_resampled(drawn[0], POINTS)[None], SLICES, 0)
    else:
        function = _implicit_function(contours)
        rings = np.array([_ring_at(function, contours, level) for level in levels.clip(bottom, top)])
    rings[..., 2] = levels[:, None]
    return np.asarray(rings @ frame)


def ring_mesh(rings: np.ndarray) -> Mesh:
    """The closed surface through rings, with a flat cap at each end."""
    count, around = rings.shape[:2]
    here = np.arange(count * around).reshape(count, around)
    after = np.roll(here, -1, 1)
    bottom, top = np.full(around, here.size), np.full(around, here.size + 1)
    corners = [
        (here[:-1], after[:-1], after[1:]),
        (here[:-1], after[1:], here[1:]),
        (bottom, after[0], here[0]),
        (top, here[-1], after[-1]),
    ]
    triangles = np.concatenate([np.stack(part, -1).reshape(-1, 3) for part in corners])
    return Mesh(np.concatenate([rings.reshape(-1, 3), rings[[0, -1]].mean(1)]), triangles)


def _transverse_slices(scan: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Rows left, back and up, where up is the scan's axis nearest the body's; and its slices' heights."""
    axis = scan.upward_axis
    up = scan.directions[axis] * np.sign(scan.directions[axis, 2])
    left = np.cross((0.0, 1.0, 0.0), up)
    left /= np.linalg.norm(left)
    heights = np.sort((scan.origin + np.arange(scan.shape[axis])[:, None] * scan.axes[axis]) @ up)
    return np.array([left, np.cross(up, left), up]), heights


def _largest(loops: list[np.ndarray]) -> np.ndarray:
    return max(loops, key=lambda loop: float(np.linalg.norm(np.cross(loop, np.roll(loop, -1, 0)).sum(0))))


def _resampled(loop: np.ndarray, count: int) -> np.ndarray:
    """Evenly spaced points of a spline through a level loop, anticlockwise from its front."""
    if np.cross(loop, np.roll(loop, -1, 0))[:, 2].sum() < 0:
        loop = loop[::-1]
    loop = loop[np.linalg.norm(loop - np.roll(loop, 1, 0), axis=1) > 1e-6]
    closed = np.concatenate([loop, loop[:1]])
    lengths = np.concatenate([[0], np.linalg.norm(np.diff(closed, axis=0), axis=1).cumsum()])
    dense = scipy.interpolate.CubicSpline(lengths, closed, bc_type="periodic")(
        np.linspace(0, lengths[-1], 20 * count, endpoint=False)
    )
    offsets = dense - dense.mean(0)
    return np.roll(dense, -np.abs(np.arctan2(offsets[:, 0], -offsets[:, 1])).argmin(), 0)[::20]


def _implicit_function(contours: np.ndarray) -> scipy.interpolate.RBFInterpolator:
    """The smoothest function that is 0 on the contours and 1 a short way inside them."""
    along = np.roll(contours, -1, 1) - np.roll(contours, 1, 1)
    lengths = np.linalg.norm(along, axis=2, keepdims=True)
    inward = np.cross((0.0, 0.0, 1.0), along) / lengths
    inset = min(0.5, np.median(lengths) / 8)
    points = np.concatenate([contours, contours + inset * inward]).reshape(-1, 3)
    values = np.repeat([0.0, 1.0], len(points) // 2)
    return scipy.interpolate.RBFInterpolator(points, values, kernel="thin_plate_spline", smoothing=1e-4)


def _ring_at(function: scipy.interpolate.RBFInterpolator, contours: np.ndarray, level: float) -> np.ndarray:
    nearest = contours[np.argsort(np.abs(contours[:, 0, 2] - level))[:2]].reshape(-1, 3)
    flat = np.column_stack([nearest[:, :2], np.full(len(nearest), level)])
    step = np.ptp(flat, axis=0).max() / 18
    grid = Grid.covering(flat, step, (0, 2 * step, 2 * step))
    inside = function(grid.points().reshape(-1, 3)).reshape(grid.shape)
    (loops,) = LevelSet(Image(-inside, grid)).outlines(np.array([0.0, 0.0, 1.0]), np.array([level]))
    return _resampled(_largest(loops) if loops else flat[:CONSTRAINTS_PER_SLICE], POINTS)
