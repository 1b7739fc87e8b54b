"""The pelvis of ellipsoids that both phantoms are painted from."""

from __future__ import annotations

import numpy as np

# Hounsfield units and T2 brightness.
TISSUES = {
    "air": (-1000, 10),
    "fat": (-95, 820),
    "muscle": (50, 170),
    "cortex": (900, 40),
    "marrow": (220, 560),
    "urine": (8, 1100),
    "stool": (10, 110),
    "capsule": (40, 210),
    "peripheral zone": (38, 720),
    "transition zone": (42, 430),
}
# Centre and radii in millimetres, with the gland at the origin. Each is mirrored to the other side.
MUSCLES = (
    ((42, 2, -12), (10, 36, 30)),
    ((85, 62, -5), (52, 22, 70)),
    ((75, -52, 0), (26, 18, 80)),
    ((24, -68, 55), (21, 9, 50)),
    ((32, -40, -58), (24, 24, 26)),
    ((17, 24, -30), (7, 24, 14)),
)
BONES = (
    ((88, -4, 18), (23, 23, 23)),
    ((116, 10, -22), (16, 16, 42)),
    ((58, 0, 36), (9, 34, 32)),
    ((58, 30, -28), (12, 16, 30)),
    ((19, -42, -10), (17, 10, 19)),
    ((44, -36, 8), (20, 8, 8)),
    ((4, 70, 42), (18, 10, 34)),
)


def ellipsoid_distance(points: np.ndarray, centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Signed millimetres, right to first order near the surface."""
    inverse_squares = 1 / radii.astype(np.float32) ** 2
    squares = (points - centre.astype(np.float32)) ** 2 + 1e-6
    level = np.sqrt(squares @ inverse_squares)
    return np.asarray((level - 1) * level / np.sqrt(squares @ inverse_squares**2))
