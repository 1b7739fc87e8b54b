"""A small synthetic treatment course with exact contours, for the demo, tests and sample data."""

from __future__ import annotations

import datetime
from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from shapecontour.core.structure import Structure
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet
from shapecontour.geometry.source import Source
from shapecontour.io.cases import Case
from shapecontour.phantom.pelvis import BONES, MUSCLES, TISSUES, ellipsoid_distance

FIELD_OF_VIEW = np.array([[-150.0, -102.0, -72.0], [150.0, 108.0, 96.0]])
ORGAN_BOX = np.array([[-62.0, -72.0, -70.0], [62.0, 78.0, 94.0]])
FIRST_DATE = datetime.date(2026, 3, 2)

Distances = Callable[[np.ndarray], dict[str, np.ndarray]]


def phantom_day(day: int, seed: int = 0) -> Case:
    """Day 0 is the planning scan. The seed is the patient; organs, gas, set-up and noise change with the day."""
    rng = np.random.default_rng([seed, day, 1])
    organs = _organs(rng)
    turn = Rotation.from_rotvec(rng.normal(0, (1.5, 0.7, 0.7)), degrees=True).as_matrix().astype(np.float32)
    origin = rng.uniform(-80, 80, 3).round()
    grid = Grid.covering(FIELD_OF_VIEW + origin + rng.normal(0, 3, 3).round(), (3.0, 1.5, 1.5))
    points = (grid.points() - origin).astype(np.float32) @ turn
    values = np.full(grid.shape, TISSUES["air"][0], np.float32)

    def paint(box: tuple[slice, ...], distance: np.ndarray, tissue: str) -> None:
        values[box] += np.clip(0.5 - distance / 2, 0, 1) * (TISSUES[tissue][0] - values[box])

    for tissue, centre, radii in _frame(seed):
        box = grid.box_around(origin + centre + np.array([[-1], [1]]) * radii, 10)
        paint(box, ellipsoid_distance(points[box], centre, radii), tissue)
    box = grid.box_around(origin + ORGAN_BOX)
    distances = organs(points[box])
    for distance in distances.values():
        paint(box, distance, "muscle")
    paint(box, distances["Bladder"] + 3, "urine")
    paint(box, distances["Rectum"] + 3.5, "stool")
    pocket = ellipsoid_distance(points[box], np.array([0, 34, rng.uniform(0, 45)]), rng.uniform(6, 22, 3))
    paint(box, np.maximum(pocket, distances["Rectum"] + 3.5), "air")
    values += 10 * rng.standard_normal(grid.shape, np.float32)

    date = (FIRST_DATE + datetime.timedelta(day)).strftime("%Y%m%d")
    source = Source(f"phantom day {day}", modality="CT", patient_id=f"PHANTOM-COURSE-{seed}", date=date)
    structures = [
        Structure(name, LevelSet(Image(field, grid.crop(box))), kind="ORGAN") for name, field in distances.items()
    ]
    return Case(Image(values.round().astype(np.int16), grid, source), structures)


def _frame(seed: int) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """The body, muscles and bones, which are the patient's own and the same every day."""
    rng = np.random.default_rng([seed, 0, 0])
    parts = [("fat", np.array([0.0, 5, 0]), np.array([144.0, 96, 600]))]
    for tissue, table in (("muscle", MUSCLES), ("cortex", BONES)):
        for centre, radii in table:
            for side in (-1, 1):
                placed = np.multiply(centre, (side, 1, 1)) + rng.uniform(-4, 4, 3)
                parts.append((tissue, placed, np.multiply(radii, rng.uniform(0.85, 1.15, 3))))
    return parts + [("marrow", centre, radii - 3) for tissue, centre, radii in parts if tissue == "cortex"]


def _organs(rng: np.random.Generator) -> Distances:
    """Signed distances to one day's organs, which slide past and press on one another."""
    gland = rng.normal(0, (0.8, 2.5, 2.0))
    bladder = np.array([32, 28, 22]) * np.exp(np.clip(rng.normal(), -2, 2) * np.array([0.08, 0.1, 0.2]))
    girth, bulge, sway = 13 * np.exp(rng.normal(0, 0.1)), rng.uniform(0, 5), rng.normal(0, 2.5)

    def distances(points: np.ndarray) -> dict[str, np.ndarray]:
        x, y, z = np.moveaxis(points, -1, 0)
        prostate = ellipsoid_distance(points, gland, np.array([23.0, 17.0, 19.0]))
        radius = girth + bulge * np.exp(-(((z - 20) / 22) ** 2))
        axis = 35 + 0.7 * gland[1] - 0.004 * (z - 12) ** 2
        tube = np.maximum(np.hypot(x - sway * np.sin(z / 35), y - axis) - radius, np.abs(z - 2) - 52)
        rectum = np.maximum(tube, 0.5 - prostate)
        sac = ellipsoid_distance(points, gland + np.array([0, -14, 14 + bladder[2]]), bladder)
        return {"Prostate": prostate, "Rectum": rectum, "Bladder": np.maximum(sac, 0.5 - np.minimum(prostate, rectum))}

    return distances
