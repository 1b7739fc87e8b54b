"""Reading a scan at many points at once."""

from __future__ import annotations

import numpy as np

from shapecontour.geometry.image import Image


def values_and_gradients(image: Image, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Trilinear values at points shaped (3, ...), and their gradients per millimetre, shaped likewise.

    This is the inner loop of every fit. One gather serves both answers, at a quarter of the cost of scipy's four.
    """
    to_index = np.linalg.inv(image.grid.axes).astype(np.float32)
    shape = image.values.shape
    position = to_index.T @ (points.reshape(3, -1) - image.grid.origin[:, None].astype(np.float32))
    np.clip(position, 0, np.array(shape, np.float32)[:, None] - np.float32(1.001), out=position)
    corner = position.astype(np.int32)
    position -= corner.astype(np.float32)
    row, plane = shape[2], shape[1] * shape[2]
    first = (corner[0] * plane + corner[1] * row + corner[2]).astype(np.intp)
    flat = image.values.reshape(-1)
    starts = (0, row, plane, plane + row)
    left = np.stack([flat[start:].take(first) for start in starts])
    across = np.stack([flat[start + 1 :].take(first) for start in starts]) - left
    on_rows = left + position[2] * across
    down = on_rows[1::2] - on_rows[::2]
    on_planes = on_rows[::2] + position[1] * down
    across = across[::2] + position[1] * (across[1::2] - across[::2])
    up = on_planes[1] - on_planes[0]
    slopes = np.stack([up, *(pair[0] + position[0] * (pair[1] - pair[0]) for pair in (down, across))])
    values = on_planes[0] + position[0] * up
    return values.reshape(points.shape[1:]), (to_index @ slopes).reshape(points.shape)
