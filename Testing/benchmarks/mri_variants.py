"""Simulated hard and corrupted versions of a real MRI. Each takes (scan, outline, rng) and gives (scan, outline)."""

import numpy as np
from scipy.spatial.transform import Rotation

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image


def _regridded(scan, centre, size, spacing, directions=None):
    directions = scan.grid.directions if directions is None else directions
    return scan.resampled(Grid.covering(centre, spacing, np.divide(size, 2), directions), outside=0)


def _noisy(scan, gland, rng, share):
    level = share * scan.values[gland.mask(scan.grid)].mean()
    real, imaginary = level * rng.standard_normal((2, *scan.grid.shape), np.float32)
    return scan.with_values(np.hypot(scan.values + real, imaginary))


def _distance(scan, point):
    at = scan.grid.to_indices(point)
    lines = [(np.arange(size) - at[axis]) * scan.grid.spacing[axis] for axis, size in enumerate(scan.grid.shape)]
    return np.sqrt(sum(line.astype(np.float32) ** 2 for line in np.ix_(*lines)))


def _mislabelled(scan, gland, linear):
    """The same voxels under a wrong header."""
    matrix = np.eye(4)
    matrix[:3, :3] = linear
    return scan.moved(matrix), gland.surface().transformed(matrix)


def narrow(scan, gland, rng):
    return scan.crop(scan.grid.box_around(gland.centroid + rng.uniform(-8, 8, 3), 50)), gland


def wide(scan, gland, rng):
    grid = scan.grid
    shift = np.array([0, *rng.uniform(-90, 90, 2)]) @ grid.directions
    size = ((grid.shape[0] - 1) * grid.spacing[0] - 0.01, 400, 400)
    return _noisy(_regridded(scan, grid.centre + shift, size, (grid.spacing[0], 1, 1)), gland, rng, 0.05), gland


def thick(scan, gland, rng):
    size = scan.grid.spacing * (np.array(scan.grid.shape) - 2)
    return _regridded(scan.smoothed((2, 0.6, 0.6)), scan.grid.centre, size, (6, 1.5, 1.5)), gland


def sagittal(scan, gland, rng):
    size = scan.grid.spacing[0] * (scan.grid.shape[0] - 1)
    return _regridded(scan, scan.grid.centre, (140, size, 160), (3, 0.8, 0.8), scan.grid.directions[[2, 0, 1]]), gland


def rolled(scan, gland, rng):
    turn = Rotation.from_rotvec(rng.choice([-20, 20]) * scan.grid.directions[0], degrees=True).as_matrix()
    size = scan.grid.spacing * (np.array(scan.grid.shape) - 1) - 0.01
    return _regridded(scan, scan.grid.centre, size, scan.grid.spacing, scan.grid.directions @ turn), gland


def shaded(scan, gland, rng):
    gain = 0.1 + np.exp(-_distance(scan, gland.centroid + np.array([0, 35, 0])) / 25)
    return _noisy(scan.with_values(scan.values * gain), gland, rng, 0.08), gland


def noisy(scan, gland, rng):
    return _noisy(scan, gland, rng, 0.3), gland


def drowned(scan, gland, rng):
    return _noisy(scan, gland, rng, rng.uniform(1, 2.5)), gland


def moved(scan, gland, rng):
    """The patient shifts between the lines of k-space, which blurs and ghosts."""
    rows = scan.grid.shape[1]
    shifts = rng.normal(0, rng.uniform(3, 10) / scan.grid.spacing[1], (scan.grid.shape[0], rows, 1))
    shifts *= rng.random(shifts.shape) < rng.uniform(0.1, 0.6)
    phase = np.exp(2j * np.pi * np.fft.fftfreq(rows)[:, None] * shifts).astype(np.complex64)
    return scan.with_values(
        np.abs(np.fft.ifft(np.fft.fft(scan.values.astype(np.float32), axis=1) * phase, axis=1))
    ), gland


def metal(scan, gland, rng):
    """A signal void with a bright rim reaches the gland from one hip."""
    radius = rng.uniform(40, 60)
    depth = _distance(scan, gland.centroid + np.array([rng.choice([-50, 50]), 0, 0])) - radius
    return _noisy(
        scan.with_values(scan.values * (np.clip(depth / 6, 0, 1) + np.exp(-(((depth - 7) / 3) ** 2)))), gland, rng, 0.05
    ), gland


def short(scan, gland, rng):
    middle = round(scan.grid.to_indices(gland.centroid)[0]) + rng.integers(-1, 2)
    return scan.crop((rng.choice([slice(middle + 1), slice(middle, None)]), slice(None), slice(None))), gland


def missed(scan, gland, rng):
    """The scan shows a hip, and none of the gland."""
    return scan.crop(np.s_[:, :, : round(scan.grid.to_indices(gland.surface().vertices)[:, 2].min()) - 2]), gland


def inverted(scan, gland, rng):
    return scan.with_values(np.maximum(np.percentile(scan.values, 99) - scan.values, 0)), gland


def shuffled(scan, gland, rng):
    return Image(rng.permutation(scan.values), scan.grid), gland


def back_to_front(scan, gland, rng):
    return _mislabelled(scan, gland, np.diag([-1.0, -1, 1]))


def upside_down(scan, gland, rng):
    return _mislabelled(scan, gland, np.diag([-1.0, 1, -1]))


HARD = {
    "100 mm field of view": narrow,
    "400 mm field of view (padded), off centre": wide,
    "6 mm slices, 1.5 mm pixels": thick,
    "Resliced to 3 mm sagittal": sagittal,
    "Rolled by 20 degrees": rolled,
    "Tenfold coil shading": shaded,
    "Noise at 30% of the gland's signal": noisy,
}
CORRUPTED = {
    "Noise above the gland's signal": drowned,
    "Motion": moved,
    "Metal void": metal,
    "Half the gland scanned": short,
    "None of the gland scanned": missed,
    "Inverted contrast": inverted,
    "Slices out of order": shuffled,
    "Header back to front": back_to_front,
    "Header upside down": upside_down,
}
