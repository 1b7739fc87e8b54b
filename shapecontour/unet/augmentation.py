"""Training views of one outlined scan as another patient, coil and scanner might have given it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.special import expit

from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import distance_map
from shapecontour.geometry.partition import continued
from shapecontour.geometry.region import Region
from shapecontour.unet import views
from shapecontour.unet.network import CLOSE_UP, Framing
from shapecontour.unet.views import Extent

SEARCH_SHAPE = (16, 48, 48)
CLOSE_UP_SLICES = 20
FAR_MM = 4.0
SURROUNDINGS_MM = 150.0
TIGHT_SLACK = 0.6
"""A tighter framing is set by the close-up's result, and so misses by only this share of what the close-up's may."""
SWELLING_CHANCE, SWELLING_RANGE, SWELLING_RADIUS = 0.6, (-0.3, 0.45), 0.33


@dataclass(frozen=True, eq=False)
class Example:
    """An upright scan and the signed distance to its outline within each slice."""

    scan: Image
    distance: np.ndarray
    gland: Extent
    back: float
    """Millimetres from the gland's centre to its back, in the midline."""
    brightness: float
    zone_distance: np.ndarray | None = None
    """The signed distance to the border between the zones, which is negative in the transition zone."""
    framing: Framing = CLOSE_UP

    @classmethod
    def of(cls, mri: Image, outline: Region, transition: Region | None = None, framing: Framing = CLOSE_UP) -> Example:
        scan = views.prepared(mri, framing.zoom)
        scan = scan.crop(scan.grid.box_around(outline.centroid, SURROUNDINGS_MM))
        mask = outline.mask(scan.grid)
        box = scan.grid.box_around(outline.surface().vertices, FAR_MM)
        distance, zone_distance = _distance_in_slices(mask, scan.grid, box), None
        if transition is not None:
            # Past the gland each voxel takes the nearest zone, so that the gland's own edge is no border.
            zone = transition.mask(scan.grid)
            zone[box] = continued(zone[box], mask[box], scan.grid.spacing)
            zone_distance = _distance_in_slices(zone, scan.grid, box)
        gland = Extent.of(mask, scan.grid)
        _, row, column = scan.grid.to_indices(gland.centre)
        back = (np.nonzero(mask[:, :, round(column)])[1].max(initial=round(row)) - row) * scan.grid.spacing[1]
        return cls(scan, distance, gland, back, float(scan.values[mask].mean()), zone_distance, framing)

    def downsample(self, spacing: np.ndarray) -> Example:
        distance = self.scan.with_values(self.distance).downsample(spacing, excess=0.01).values
        return replace(self, scan=self.scan.downsample(spacing, excess=0.01), distance=distance)


def _distance_in_slices(mask: np.ndarray, grid: Grid, box: tuple[slice, ...]) -> np.ndarray:
    distance = np.where(mask, -FAR_MM, FAR_MM).astype(np.float32)
    for index in np.flatnonzero(mask.any((1, 2))):
        part = np.s_[int(index), box[1], box[2]]
        if not mask[part].all():
            distance[part] = np.clip(distance_map(mask[part], grid.spacing[1:]), -FAR_MM, FAR_MM)
    return distance


@dataclass(frozen=True, eq=False)
class Sample:
    """What a network sees, the right answer for each of its outputs, and how far each answer is known."""

    features: np.ndarray
    answers: np.ndarray
    known: np.ndarray


def close_up_sample(example: Example, rng: np.random.Generator) -> Sample:
    gland, slack = example.gland, 1.0 if example.framing == CLOSE_UP else TIGHT_SLACK
    shift = slack * rng.normal(0, [5.5, 0.055 * gland.width, 0.045 * gland.width]) @ example.scan.grid.directions
    if rng.random() < 0.06:
        shift *= (5, 14, 18)  # The network must also learn to say that there is no gland.
    guess = replace(
        gland, centre=gland.centre + shift, width=gland.width * np.exp(rng.normal(0, 0.09 * np.sqrt(slack)))
    )
    grid = views.close_up_grid(example.scan.grid, guess, example.framing, CLOSE_UP_SLICES)
    return _sample(example, grid, rng, keeps_slices=rng.random() < 0.6, edge_mm=0.35 * grid.spacing[1])


def search_sample(example: Example, rng: np.random.Generator) -> Sample:
    directions = example.scan.grid.directions
    spacing = views.SEARCH_SPACING * np.exp(rng.normal(0, 0.12)) * (example.gland.width / 48) ** 0.2
    # Some views must show the hips, the bowel and the belly wall without the gland, and some the whole bladder.
    spread = (12, 24, 24) if rng.random() < 0.7 else (12, 50, 60)
    is_high = rng.random() < 0.3
    centre = example.gland.centre + rng.normal((35, -10, 0) if is_high else 0, spread) @ directions
    grid = views.centred_grid(centre, SEARCH_SHAPE, directions * spacing[:, None])
    return _sample(example, grid, rng, keeps_slices=False, edge_mm=1.2, crops=True, is_high=is_high)


def _sample(
    example: Example,
    grid: Grid,
    rng: np.random.Generator,
    keeps_slices: bool,
    edge_mm: float,
    crops: bool = False,
    is_high: bool = False,
) -> Sample:
    scan, gland = example.scan, example.gland
    start = (scan.grid.directions @ (grid.origin - gland.centre)).tolist()
    lines = [first + step * np.arange(size) for first, step, size in zip(start, grid.spacing, grid.shape, strict=True)]
    up, back, left = _deformed(np.ix_(*(line.astype(np.float32) for line in lines)), gland, keeps_slices, rng)
    if example.zone_distance is not None:
        back, left = _with_other_zones(up, back, left, gland, rng)
    gain: np.ndarray | float = 1.0
    balloon = None
    if rng.random() < 0.3:
        back, left, gain, balloon = _with_endorectal_coil(up, back, left, example, rng)

    indices = np.empty((3, *grid.shape), np.float32)
    centre = scan.grid.to_indices(gland.centre).tolist()
    for axis, offset in enumerate((up, back, left)):
        indices[axis] = offset / float(scan.grid.spacing[axis]) + centre[axis]
    in_scan = _within(indices, np.zeros(3), np.array(scan.grid.shape) - 1.0)
    seen = in_scan
    if rng.random() < 0.5 or is_high:
        # A slab is planned around the gland, so its ends must not be a reliable cue: invent what lies past them.
        past = np.abs(indices[0] - np.clip(indices[0], 0, scan.grid.shape[0] - 1)) * float(scan.grid.spacing[0])
        for axis in (1, 2):
            indices[axis] += past * _field(grid.shape, 4, rng) * (0.6 / float(scan.grid.spacing[axis]))
        seen = np.ones(grid.shape, bool)
    if rng.random() < (0.5 if crops else 0.15) and not is_high:
        reach = rng.uniform([0.35 * gland.height, 45, 45], [gland.height, 90, 90], (2, 3)) / scan.grid.spacing
        seen = seen & _within(indices, centre - reach[0], centre + reach[1])

    values = ndimage.map_coordinates(scan.values, indices, order=1, mode="nearest")
    pooled = _pooled(indices)
    distance = ndimage.map_coordinates(example.distance, pooled, order=1, mode="nearest")
    inside, transition = expit(distance / -float(edge_mm)), None
    brightening = 0.14 * _field(inside.shape, 6, rng) + rng.normal(0, 0.12)
    if example.zone_distance is not None:
        zone_distance = ndimage.map_coordinates(example.zone_distance, pooled, order=1, mode="nearest")
        transition = expit(zone_distance / -float(edge_mm))
        brightening += (1 - transition) * _peripheral_change(inside.shape, rng)
    values *= np.exp(brightening * inside).repeat(2, 1).repeat(2, 2)
    if rng.random() < 0.35 or is_high:
        values = _with_full_bladder(values, distance.repeat(2, 1).repeat(2, 2), (up, back, left), example, rng)
    if balloon is not None:
        values += balloon * (rng.choice([0.05, 0.15, 2.0], p=[0.6, 0.3, 0.1]).item() - values)
        inside *= 1 - _pooled(balloon)
    if crops and rng.random() < 0.25:
        # A wide scan shows the air around the patient.
        values *= np.hypot(back, 0.6 * left) < rng.uniform(70, 120)
    values = _rescanned(values, gain, example.framing.zoom, rng)
    # Past the slab, only a gland that was cut off is unknown.
    known = _pooled(seen.astype(np.float32)) * np.maximum(_pooled(in_scan.astype(np.float32)), distance > 0.9 * FAR_MM)
    features = views.features(values, seen, example.framing.zoom)
    if transition is None:
        return Sample(features, inside[..., None], known[..., None])
    return Sample(features, np.stack([inside, transition], -1), np.stack([known, known * inside], -1))


def _peripheral_change(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """The log of a gain. Hormone therapy darkens the whole peripheral zone, and a tumour darkens a patch of it."""
    patches = np.clip(2 * (_field(shape, 8, rng) - rng.uniform(0.5, 2.5)), 0, 1)
    return rng.normal(0, 0.15) - rng.uniform(0.2, 0.7) * patches


def _deformed(
    offsets: tuple[np.ndarray, ...], gland: Extent, keeps_slices: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Millimetres from the gland's centre, mirrored, turned, stretched, sheared and warped."""
    up, back, left = offsets
    shape = (up.size, back.size, left.size)
    turn, aspect, lean, sway = rng.normal(0, [0.12, 0.07, 0.13, 0.05]).tolist()
    left = left * rng.choice([-1, 1]).item()
    back, left = back * (1 + aspect) + turn * left + lean * up, left * (1 - aspect) - turn * back + sway * up
    back, left = (part + 0.04 * gland.width * _field(shape, 5, rng) for part in (back, left))
    if not keeps_slices:
        stretch, tilt = rng.normal(0, [0.14, 0.14]).tolist()
        up = up * (1 + stretch) + tilt * back + 1.5 * _field(shape, 4, rng)
    return up, back, left


def _with_other_zones(
    up: np.ndarray, back: np.ndarray, left: np.ndarray, gland: Extent, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The transition zone swells and presses the peripheral zone thin, or shrinks. Its border also ripples."""
    if rng.random() < SWELLING_CHANCE:
        behind = back + 0.12 * gland.width
        squares = ((up / gland.height) ** 2 / 2 + (behind**2 + left**2) / gland.width**2) / SWELLING_RADIUS**2
        swelling = float(rng.uniform(*SWELLING_RANGE)) * np.exp(-(squares**2) / 2)
        back, left = back - swelling * behind, left - swelling * left
    back, left = (part + 0.015 * gland.width * _field(part.shape, 10, rng) for part in (back, left))
    return back, left


def _with_endorectal_coil(
    up: np.ndarray, back: np.ndarray, left: np.ndarray, example: Example, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A balloon dents the gland from behind, and the signal falls away steeply from the coil inside it."""
    radius, dent, wall, falloff, floor = rng.uniform([13, 0, 0.5, 15, 0.03], [23, 7, 4, 40, 0.4]).tolist()
    behind = back - (float(example.back) + wall + radius - dent) - rng.normal(0, 0.08) * up
    from_axis = np.sqrt(behind**2 + left**2) + 1e-3
    from_wall = np.sqrt(from_axis**2 + np.maximum(np.abs(up) - 25, 0) ** 2) - radius
    pull = dent * np.exp(np.maximum(from_wall, 0) / -18) / from_axis
    gain = floor + 1 / (1 + np.maximum(from_wall, 0) / falloff) ** 3
    return back - pull * behind, left - pull * left, gain, np.clip(0.5 - from_wall / 1.5, 0, 1)


def _with_full_bladder(
    values: np.ndarray,
    distance: np.ndarray,
    offsets: tuple[np.ndarray, ...],
    example: Example,
    rng: np.random.Generator,
) -> np.ndarray:
    """Diagnostic slabs end at the floor of an empty bladder; scans for radiotherapy show all of a full one."""
    radii = rng.uniform([18, 25, 28], [45, 50, 52])
    centre = [example.gland.height / 2 + radii[0] - rng.uniform(0, 14), rng.uniform(-28, 0), rng.normal(0, 4)]
    squares = sum(
        ((part - float(at)) / float(radius)) ** 2 for part, at, radius in zip(offsets, centre, radii, strict=True)
    )
    depth = (1 - np.sqrt(squares)) * float(radii.mean())
    wall, muscle, urine = rng.uniform([0, 0.3, 1.1], [4, 0.8, 3.0]).tolist()
    tissue = muscle + (urine - muscle) * np.clip(np.minimum(depth - wall, distance - wall / 2) / 2 + 0.5, 0, 1)
    tissue *= 1 + rng.uniform(0, 0.1) * _field(values.shape, 12, rng)
    return values + np.clip(np.minimum(depth / 2, distance), 0, 1) * (example.brightness * tissue - values)


def _rescanned(values: np.ndarray, gain: np.ndarray | float, zoom: float, rng: np.random.Generator) -> np.ndarray:
    """Other tissue contrast, shading, resolution and noise.

    Pixels that are finer than the close-up's also show a scanner's edge enhancement, and the grain of its noise.
    """
    values = np.maximum(values, 1e-3)
    exponent, ripple, phase = rng.normal([0, 0, 0], [0.25, 0.1, 3]).tolist()
    logarithm = np.log(values)
    logarithm = float(np.exp(exponent)) * (logarithm + ripple * np.sin(3 * logarithm + phase))
    values = np.exp(logarithm + rng.uniform(0, 0.35) * _field(values.shape, 4, rng)) * gain
    if rng.random() < 0.4:
        blur = rng.uniform(0.3, zoom)
        values = ndimage.gaussian_filter(values, (rng.choice([0, 0.5], p=[0.7, 0.3]), blur, blur), truncate=2.5)
    elif zoom > 1 and rng.random() < 0.25:
        values = values + rng.uniform(0.3, 1.2) * (values - ndimage.gaussian_filter(values, (0, 1, 1), truncate=2))
    noise = rng.random(values.shape, np.float32) - 0.5
    if zoom > 1 and rng.random() < 0.5:
        noise = 2 * ndimage.gaussian_filter(noise, (0, 0.7, 0.7), truncate=2)
    return np.abs(values + noise * (0.7 * rng.random() ** 2 * float(values.mean())))


def _field(shape: tuple[int, ...], knots: int, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise of about unit size, with `knots` bumps along each axis."""
    slices, rows, columns = (
        np.exp(-(np.subtract.outer(np.linspace(0, knots - 1, size), np.arange(knots)) ** 2)).astype(np.float32)
        for size in shape
    )
    bumps = rng.standard_normal((knots,) * 3, np.float32)
    return (slices @ (rows @ bumps @ columns.T).reshape(knots, -1)).reshape(shape) * 0.8


def _within(indices: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    bounds = zip(indices, (low - 0.5).tolist(), (high + 0.5).tolist(), strict=True)
    return np.logical_and.reduce([(index >= first) & (index <= last) for index, first, last in bounds])


def _pooled(values: np.ndarray) -> np.ndarray:
    rows = values[..., ::2, :] + values[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) / 4
