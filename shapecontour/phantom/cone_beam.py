"""A phantom's CT as a treatment machine's cone-beam scanner might show it. The faults are drawn, not computed."""

from __future__ import annotations

import numpy as np

from shapecontour.geometry.image import Image

RADIUS_MM, SOURCE_MM = 135.0, 1000.0
"""Of the field of view, and from the source to its axis."""
GAIN, WATER, PADDING = 0.8, -150.0, -1024
"""The grey scale, which is not in Hounsfield units."""
CUPPING_HU, STREAKS_HU, RINGS_HU, NOISE_HU = 120.0, 20.0, 8.0, 25.0


def as_cone_beam(ct: Image, seed: int = 0) -> Image:
    """`ct` is axial. Scatter darkens its middle and flattens its contrast there, and the cone cuts its ends."""
    rng = np.random.default_rng(seed)
    x, y, z = np.moveaxis((ct.grid.points() - ct.grid.centre).astype(np.float32), -1, 0)
    radius = np.hypot(x, y)
    scatter = np.exp(-((x / 100) ** 2) - (y / 70) ** 2) * (ct.values > -500)

    def noise(millimetres: tuple[float, float, float]) -> np.ndarray:
        field = ct.with_values(rng.standard_normal(ct.grid.shape, np.float32)).smoothed(millimetres).values
        return np.asarray(field / field.std())

    values = ct.values * (1 - 0.2 * scatter) - CUPPING_HU * scatter + STREAKS_HU * noise((3, 5, 40))
    values += RINGS_HU * rng.standard_normal(int(radius.max()) + 1)[radius.astype(int)] + NOISE_HU * noise((0, 0.5, 1))
    seen = (radius < RADIUS_MM) & (np.abs(z) < (z.max() + 5) * (1 - radius / SOURCE_MM))
    return ct.with_values(np.where(seen, np.maximum(GAIN * values + WATER, PADDING), PADDING).round().astype(np.int16))
