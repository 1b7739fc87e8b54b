"""The learned appearance: one network finds the gland, and the others give the odds of "inside" around it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.special import expit

from shapecontour.core.progress import Progress, Steps
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.masks import largest_part
from shapecontour.unet import views
from shapecontour.unet.network import CLOSE_UP, GLAND, TRANSITION, ForwardPass, Framing, Networks, Weights
from shapecontour.unet.views import Extent

FIELD_OF_VIEW_MM = (20.0, 1200.0)
MOST_LITRES = 300.0
SMALLEST_FINDING_CC = 2.0
LEAST_SEARCH_PROBABILITY = 0.15
USUAL_WIDTH_MM = 48.0
WIDTH_RANGE_MM = (28.0, 110.0)
MOST_CANDIDATES = 3
MOST_REFRAMINGS = 3
CORE_SHARE = 0.4
BLADDER_RISE_MM = 25.0
# Each view's width as a share of the gland's, and its shift in slices. Every view is also seen mirrored.
VIEWS = ((0.97, 0), (1.03, 1))
MIRRORED, BACK_TO_FRONT = ((), (2,)), (1,)


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the networks make of a scan, on a grid around the gland that ends where the scan does."""

    views: np.ndarray
    """The log odds of "inside" from each view."""
    search: np.ndarray
    """The log odds from the search of the whole scan."""
    grid: Grid
    reversal: float
    """How much more confident the close-up is of the gland with front and back exchanged. Normally it is negative."""
    transition: Image | None
    """The log odds of "in the transition zone, if in the gland", on a finer grid, if a network gives those."""

    @property
    def log_odds(self) -> Image:
        return Image(self.views.mean(0), self.grid)

    def shows_gland(self, found: np.ndarray, has_centre: bool = False) -> bool:
        """Whether both networks see a gland in the mask. Where the user points at one, the close-up is enough."""
        is_seen = found.sum() * self.grid.voxel_volume / 1000 >= SMALLEST_FINDING_CC
        return bool(is_seen and (has_centre or expit(self.search[found]).mean() >= LEAST_SEARCH_PROBABILITY))


def fits_networks(scan: Grid) -> bool:
    size = scan.spacing * scan.shape
    return bool(
        FIELD_OF_VIEW_MM[0] <= size.min() <= size.max() <= FIELD_OF_VIEW_MM[1] and size.prod() <= MOST_LITRES * 1e6
    )


def predict(networks: Networks, mri: Image, centre: np.ndarray | None) -> Steps[Prediction]:
    """Find the gland, near `centre` if one is given, and run the close-up networks on it."""
    yield Progress("Finding the gland", 0.0)
    scan = views.without_padding(views.prepared(mri))
    coarse = scan.downsample(views.SEARCH_SPACING, excess=0.01)
    whole = views.search_grid(scan.grid)
    searched = _log_odds(networks.search, coarse, whole).mean(0)
    search = _within(Image(searched[GLAND], views.output_grid(whole)), scan.grid)
    guesses = _candidates(search) if centre is None else [Extent(centre, USUAL_WIDTH_MM, USUAL_WIDTH_MM)]
    scored = []
    for guess in guesses:
        yield Progress("Finding the gland", 0.3)
        gland, confidence = _reframed(networks, scan, guess)
        scored.append((confidence * expit(search.sample(gland.centre)) * _symmetry(coarse, gland.centre), gland))
    _, gland = max(scored, key=lambda pair: pair[0])

    yield Progress("Looking at the gland's edge", 0.5)
    grid = _answered_grid(scan.grid, gland, CLOSE_UP)
    outputs = [each[GLAND].resampled(grid).values for each in _in_views(networks.close_up, scan, gland, CLOSE_UP)]
    [reversed_] = _in_views(networks.close_up, scan, gland, CLOSE_UP, VIEWS[:1], [BACK_TO_FRONT])
    reversal, transition = _confidence(reversed_[GLAND].resampled(grid).values) - _confidence(outputs[0]), None
    if networks.zones:
        yield Progress("Looking at the finer detail", 0.7)
        framing = networks.zones_framing
        sharp = views.without_padding(views.prepared(mri, framing.zoom))
        detailed, fine = _in_views(networks.zones, sharp, gland, framing), _answered_grid(sharp.grid, gland, framing)
        transition = Image(np.mean([each[TRANSITION].resampled(fine).values for each in detailed], 0), fine)
        inner = [each[GLAND].resampled(grid, outside=np.nan).values for each in detailed]
        outputs += [np.where(np.isnan(own), wider, own) for own, wider in zip(inner, outputs, strict=True)]
    inside = np.array(outputs)
    inside = np.where(_bladder(Image(inside.mean(0), grid), gland.centre), -np.abs(inside), inside)
    return Prediction(inside, search.resampled(grid).values, grid, reversal, transition)


def _answered_grid(scan: Grid, gland: Extent, framing: Framing) -> Grid:
    grid = views.output_grid(views.close_up_grid(scan, gland, framing))
    return grid.crop(views.shared_box(grid, scan))


def _in_views(
    weights: Weights,
    scan: Image,
    gland: Extent,
    framing: Framing,
    framed: Sequence[tuple[float, int]] = VIEWS,
    flips: Sequence[tuple[int, ...]] = MIRRORED,
) -> list[list[Image]]:
    """For each view and flip, the log odds of each of the network's outputs."""
    found = []
    for scale, shift in framed:
        view = views.close_up_grid(scan.grid, replace(gland, width=scale * gland.width), framing)
        view = replace(view, origin=view.origin + shift * view.axes[0])
        answers = _log_odds(weights, scan, view, flips, framing.zoom)
        found += [[Image(output, views.output_grid(view)) for output in answer] for answer in answers]
    return found


def _log_odds(
    weights: Weights, scan: Image, grid: Grid, flips: Sequence[tuple[int, ...]] = MIRRORED, zoom: float = 1.0
) -> np.ndarray:
    """The log odds on `grid` for each way of flipping what the network sees, shaped (flip, output, *grid)."""
    seen = np.zeros(grid.shape, bool)
    seen[views.shared_box(grid, scan.grid)] = True
    nearby = scan.crop(scan.grid.box_around(grid.corners(), 4.0))
    values = nearby.resampled(grid).values
    features = views.features(values, seen & ~views.padding(values), zoom)
    answers = [np.flip(ForwardPass(weights, np.flip(features, axes)).log_odds, axes) for axes in flips]
    return np.moveaxis(np.array(answers), -1, 1)


def _confidence(log_odds: np.ndarray) -> float:
    """The mean probability over what is taken for the gland."""
    probability = expit(log_odds)
    return float((probability**2).sum() / (probability.sum() + 1e-6))


def _candidates(search: Image) -> list[Extent]:
    """The places most like a gland. A wide scan may show more than one."""
    likelihood = search.with_values(expit(search.values)).smoothed(4.0).values
    labels, count = ndimage.label(likelihood >= 0.5 * likelihood.max())
    masses = np.bincount(labels.ravel(), likelihood.ravel() ** 2, count + 1)[1:]
    best = np.argsort(-masses)[:MOST_CANDIDATES]
    return [_extent(labels == label + 1, search.grid) for label in best if masses[label] >= 0.1 * masses.max()]


def _reframed(networks: Networks, scan: Image, gland: Extent) -> tuple[Extent, float]:
    """The gland's extent once the close-up frames it, and how sure the network is of it."""
    confidence = 0.0
    for _ in range(MOST_REFRAMINGS):
        view = views.close_up_grid(scan.grid, gland)
        output = _log_odds(networks.close_up, scan, view, [()])[0, GLAND]
        found = _within(Image(output, views.output_grid(view)), scan.grid)
        mask = largest_part((found.values > 0) & ~_bladder(found, gland.centre))
        if not mask.any():
            return gland, 0.0
        before, gland, confidence = gland, _extent(mask, found.grid), float(expit(found.values[mask]).mean())
        if np.linalg.norm(gland.centre - before.centre) < 4 and abs(np.log(gland.width / before.width)) < 0.08:
            break
    return gland, confidence


def _bladder(log_odds: Image, centre: np.ndarray) -> np.ndarray:
    """The even inside of a full bladder can pass for a second gland, on top of the one at `centre`. This marks it."""
    cores, count = ndimage.label(log_odds.values > CORE_SHARE * max(log_odds.values.max(), 0))
    if count < 2:
        return np.zeros(cores.shape, bool)
    grid = log_odds.grid
    middles = grid.to_points(ndimage.center_of_mass(cores > 0, cores, range(1, count + 1)))
    nearest = ndimage.distance_transform_edt(cores == 0, grid.spacing, return_distances=False, return_indices=True)
    owners = cores[tuple(nearest)] - 1
    heights = middles @ grid.directions[0]
    own = np.argmax(np.bincount(cores.ravel())[1:] * np.exp(-((middles - centre) ** 2).sum(1) / 20**2))
    return np.asarray((heights > heights[own] + BLADDER_RISE_MM)[owners])


def _symmetry(scan: Image, centre: np.ndarray) -> float:
    """From 0 to 1, how well left mirrors right around a point. The gland lies in the midline, and a hip does not."""
    points = Grid.covering(centre, 5.0, (10, 40, 50), scan.grid.directions).points()
    seen = scan.grid.contains(points)
    values = scan.sample(points)[seen & seen[..., ::-1]]
    mirrored = scan.sample(points[:, :, ::-1])[seen & seen[..., ::-1]]
    return float(np.exp(-((values - mirrored) ** 2).mean() / (values.var() + 1e-12))) if values.size else 0.0


def _extent(mask: np.ndarray, grid: Grid) -> Extent:
    extent = Extent.of(mask, grid)
    width, height = np.clip([extent.width, extent.height], *WIDTH_RANGE_MM)
    return Extent(extent.centre, width, height)


def _within(image: Image, scan: Grid) -> Image:
    return image.crop(views.shared_box(image.grid, scan))
