"""Hard and corrupted versions of a simulated day. Each takes a case with exact contours and returns another."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from shapecontour.core.structure import Structure
from shapecontour.distmatch import Case
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import Voxels, distance_map

PROSTATE, RECTUM, BLADDER = range(3)
WATER_PER_MM, METAL_PER_MM = 0.02, 0.12
PHOTONS, SCATTER = 1e7, 2e-5


def coordinates(grid):
    """x, y and z of an axial grid, shaped to broadcast."""
    z, y, x = np.ogrid[tuple(map(slice, grid.shape))]
    return [
        (start + step * index).astype(np.float32)
        for start, step, index in zip(grid.origin, grid.spacing[::-1], (x, y, z), strict=True)
    ]


def repainted(case, values):
    return Case(case.image.with_values(np.clip(values, -1024, 3071).astype(np.int16)), case.structures)


def lumen(case, organ):
    """The share of each voxel that lies inside the organ's wall."""
    inner = ndimage.binary_erosion(case.structures[organ].region.mask(case.image.grid), np.ones((1, 5, 5)))
    return case.image.with_values(inner).smoothed((0, 0.8, 0.8)).values


def warped(case, organ, displacement_at):
    """Soft tissue near the organ moved by the velocity `displacement_at(points)`; bone stays."""
    ct = case.image
    coarse = ct.downsample(4.0, 0.35)
    grid = coarse.grid
    to_organ = distance_map(case.structures[organ].region.mask(grid), grid.spacing)
    pieces, _ = ndimage.label(coarse.values > 170)
    bone = (pieces > 0) & (np.bincount(pieces.ravel())[pieces] > 300) & (to_organ > 0)
    free = np.exp(-((np.maximum(to_organ, 0) / 20) ** 2)) * np.clip(distance_map(bone, grid.spacing) / 10, 0, 1)
    if organ == BLADDER:
        free *= np.clip(distance_map(case.structures[PROSTATE].region.mask(grid), grid.spacing) / 10, 0, 1)
    points = grid.points()
    field = -free[..., None] * displacement_at(points) / 8
    for _ in range(3):
        field = field + np.stack([Image(part, grid).sample(points + field) for part in np.moveaxis(field, -1, 0)], -1)
    vectors = sitk.Compose([Image(part.copy(), grid).to_sitk() for part in np.moveaxis(field, -1, 0)])
    transform = sitk.DisplacementFieldTransform(vectors)
    structures = [
        Structure(each.name, Voxels(each.region.field.resampled(ct.grid, transform, 1.0).values < 0, ct.grid))
        for each in case.structures
    ]
    return repainted(Case(ct, structures), ct.resampled(ct.grid, transform).values)


def bladder_filled(case, planning_cc, factor):
    """The bladder brought to about `factor` times its planning volume."""
    for _ in range(2):
        bladder = case.structures[BLADDER].region
        neck = np.append(bladder.centroid[:2], bladder.surface().vertices[:, 2].min())
        strain = np.log(factor * planning_cc / bladder.volume_cc) * np.array([0.3, 0.35, 0.45])
        case = warped(case, BLADDER, lambda points, neck=neck, strain=strain: (points - neck) * strain)
        if abs(case.structures[BLADDER].region.volume_cc / planning_cc / factor - 1) < 0.1:
            break
    return case


def hip_implant(case, rng, sides=(1,), streak_hu=250):
    x, y, z = coordinates(case.image.grid)
    values, gland = case.image.values.astype(np.float32), case.structures[PROSTATE].region.centroid
    for side in sides:
        dx, dy, dz = x - gland[0] - side * 88, y - gland[1] + 5, z - gland[2] - 20
        radius, angle = np.hypot(dx, dy), np.arctan2(dy, dx)
        rays = sum(np.sin(count * angle + rng.uniform(0, 7)) for count in (11, 23, 37)) / 2
        shadow = 1.5 * (len(sides) - 1) * np.exp(-((dy / 18) ** 2))
        values += streak_hu * (rays - shadow) * 25 / (radius + 5) * (np.abs(dz) < 24)
        values[radius**2 + dz**2 < 22**2] = 3071
    return repainted(case, values)


def reconstructed_implant(case, rng, sides=(1,)):
    """Streaks from first principles: scatter and photon noise on the rays through the metal, back-projected."""
    x, y, z = coordinates(case.image.grid)
    values, gland = case.image.values.astype(np.float32), case.structures[PROSTATE].region.centroid
    hips = gland + np.array([(side * 88, -5, 20) for side in sides])
    angles, offsets = np.arange(360) * np.pi / 360, np.arange(-256, 256.0)
    across, along = np.stack([np.cos(angles), np.sin(angles)], 1), np.stack([-np.sin(angles), np.cos(angles)], 1)
    ramp = np.fft.rfftfreq(2 * len(offsets)) * np.cos(np.pi * np.fft.rfftfreq(2 * len(offsets))) ** 2
    for index in np.flatnonzero(np.abs(z.ravel() - hips[0, 2]) < 21):
        height = z.ravel()[index]
        radius = np.sqrt(22**2 - (height - hips[0, 2]) ** 2)
        metal, body = np.zeros((2, len(angles), len(offsets)))
        for hip in hips:
            chord = 2 * np.sqrt(np.maximum(radius**2 - (offsets - across @ (hip - gland)[:2, None]) ** 2, 0))
            line = np.insert(hip[:2] + along[:, None] * np.arange(-260, 260, 4.0)[:, None], 2, height, -1)
            density = (1 + case.image.sample(line) / 1000) * case.image.grid.contains(line)
            metal, body = metal + chord, np.maximum(body, 4 * density.sum(1)[:, None] * (chord > 0))
        passed = np.exp(-WATER_PER_MM * body - METAL_PER_MM * metal)
        counted = passed + SCATTER + rng.normal(0, np.sqrt((passed + SCATTER) / PHOTONS))
        errors = np.log(passed / counted) * (metal > 0)
        filtered = np.fft.irfft(np.fft.rfft(errors, 2 * len(offsets)) * ramp)[:, : len(offsets)]
        for (cosine, sine), view in zip(across, filtered * np.pi / len(angles) * 1000 / WATER_PER_MM, strict=True):
            values[index] += view[((x[0] - gland[0]) * cosine + ((y[0] - gland[1]) * sine + 256.5)).astype(int)]
    for hip in hips:
        values[(x - hip[0]) ** 2 + (y - hip[1]) ** 2 + (z - hip[2]) ** 2 < 22**2] = 3071
    return repainted(case, values)


def filled(case, organ, hu):
    return repainted(case, case.image.values + lumen(case, organ) * (hu - case.image.values))


def offset_set_up(case, rng):
    """The patient 40 mm off in the same field of view."""
    direction, grid = rng.normal(size=3), case.image.grid
    shifted = Grid(grid.shape, grid.origin + 40 * direction / np.linalg.norm(direction) * (1, 1, 0.5), grid.axes)
    return Case(case.image.resampled(shifted, outside=-1000), case.structures)


def resliced(case, thickness, rng):
    grid = Grid.covering(case.image.grid.corners(), (thickness, 1.0, 1.0))
    image = case.image.smoothed((1.2, 0, 0)) if thickness > 3 else case.image
    image = image.resampled(grid)
    return noisy(Case(image, case.structures), rng, 15) if thickness < 3 else Case(image, case.structures)


def cropped(case, below, above):
    """Only the slices from `below` to `above` millimetres around the prostate."""
    heights = case.image.grid.slice_heights - case.structures[PROSTATE].region.centroid[2]
    kept = np.flatnonzero((heights >= below) & (heights <= above))
    return Case(case.image.crop((slice(kept[0], kept[-1] + 1), slice(None), slice(None))), case.structures)


def noisy(case, rng, hu, blur=0.0):
    noise = case.image.with_values(rng.standard_normal(case.image.grid.shape, np.float32)).smoothed(blur).values
    return repainted(case, case.image.values + hu * noise / noise.std())


def padded(case, radius, below, above, value):
    """Only a cylinder about the prostate is scanned, and the rest is `value`."""
    centre = case.structures[PROSTATE].region.centroid
    x, y, z = (along - middle for along, middle in zip(coordinates(case.image.grid), centre, strict=True))
    seen = (np.hypot(x, y) < radius) & (z >= below) & (z <= above)
    return Case(case.image.with_values(np.where(seen, case.image.values, np.int16(value))), case.structures)


def bent_grey_scale(case):
    """Unsigned values that rise ever more slowly, as a detector that saturates would give."""
    return repainted(case, 700 * (np.maximum(case.image.values + 1000, 0) / np.float32(1000)) ** 0.7)


def crescent(case, rng):
    """A bright and a dark arc through the organs, as a sagging bow-tie filter leaves, and bands along the slices."""
    centre = case.structures[PROSTATE].region.centroid + rng.uniform(-15, 15, 3)
    x, y, z = (along - middle for along, middle in zip(coordinates(case.image.grid), centre, strict=True))
    radius = np.hypot(x, y) + 0.01
    arcs = 60 * np.exp(-(((radius - 40) / 10) ** 2)) * (x + y) / radius
    return repainted(case, case.image.values + (arcs + 20 * np.sin(z / 7)) * (case.image.values > -900))


def mirrored(case, axis):
    grid = case.image.grid
    structures = [Structure(s.name, Voxels(np.flip(s.region.mask(grid), axis), grid)) for s in case.structures]
    return Case(case.image.with_values(np.flip(case.image.values, axis).copy()), structures)


def shrunk(case, organ, strain):
    centre = case.structures[organ].region.centroid
    return warped(case, organ, lambda points: (centre - points) * strain)


# Each maker takes (case, rng, the planning bladder's volume).
HARD = {
    "Hip implant with streaks": lambda case, rng, _: hip_implant(case, rng),
    "Hip implant, back-projected": lambda case, rng, _: reconstructed_implant(case, rng),
    "Contrast in the bladder": lambda case, rng, _: filled(case, BLADDER, rng.uniform(150, 500)),
    "Bladder at half volume": lambda case, _, cc: bladder_filled(case, cc, 0.5),
    "Bladder at double volume": lambda case, _, cc: bladder_filled(case, cc, 2.0),
    "Rectum full of gas": lambda case, *_: filled(case, RECTUM, -950),
    "40 mm set-up offset": lambda case, rng, _: offset_set_up(case, rng),
    "1 mm slices": lambda case, rng, _: resliced(case, 1.0, rng),
    "5 mm slices": lambda case, rng, _: resliced(case, 5.0, rng),
    "Short scan, 90 mm": lambda case, *_: cropped(case, -40, 50),
    "Short scan, padded with -1000": lambda case, *_: padded(case, 999, -40, 50, -1000),
    "Field of view of 200 mm, padded with 0": lambda case, *_: padded(case, 100, -999, 999, 0),
    "Field of view of 260 mm, padded with -3024": lambda case, *_: padded(case, 130, -999, 999, -3024),
    "Unsigned, bent grey scale": lambda case, *_: bent_grey_scale(case),
    "Crescents of 60 HU, and bands": lambda case, rng, _: crescent(case, rng),
    "60 HU more noise": lambda case, rng, _: noisy(case, rng, 60),
}
CORRUPTED = {
    "Two implants, heavy streaks": lambda case, rng, _: hip_implant(case, rng, (-1, 1), 900),
    "Mirrored left to right": lambda case, *_: mirrored(case, 2),
    "Mirrored head to foot": lambda case, *_: mirrored(case, 0),
    "Blotches of 120 HU": lambda case, rng, _: noisy(case, rng, 120, 3.0),
    "Scan ends at the prostate": lambda case, *_: cropped(case, -200, 0),
    "Bladder at a fifth": lambda case, _, cc: bladder_filled(case, cc, 0.2),
    "Bladder at five times": lambda case, _, cc: bladder_filled(case, cc, 5.0),
    "Prostate shrunk to a third": lambda case, *_: shrunk(case, PROSTATE, 0.42),
    "Rectum pushed 30 mm aside": lambda case, *_: warped(case, RECTUM, lambda _: np.array([30.0, 8, 0])),
}
