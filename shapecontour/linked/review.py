"""How far to trust a contour on MRI: refusals, flags, and the expected error at each point."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from shapecontour.core.flags import Flag
from shapecontour.core.organs import PROSTATE
from shapecontour.errors import InputError, Option
from shapecontour.geometry.image import Image
from shapecontour.geometry.measures import dice, expected_dice
from shapecontour.geometry.mesh import Mesh
from shapecontour.linked.shapes import Shape
from shapecontour.unet.prediction import FIELD_OF_VIEW_MM, MOST_LITRES, Prediction, fits_networks

CT_ALONE = Flag(
    "ct-alone", "The contour was fitted on CT alone, where the gland's edge is barely visible. Check every slice."
)
USUAL_VOLUME_CC = (10.0, 250.0)
LEAST_EXPECTED_DICE = 0.875
LEAST_VIEW_AGREEMENT = 0.94
LEAST_SEARCH_AGREEMENT = 0.45
LEAST_SHAPE_AGREEMENT = 0.92
MOST_CUT_SHARE = 0.55
LEAST_SIDE_SIGNAL = 0.45
MOST_CENTRE_GAP_MM = 20.0
BESIDE_MM = np.arange(4.0, 25.0, 4.0)
PROFILE_MM = np.arange(0.5, 8.0)
ERROR_SCALE = 0.9
SLICE_ERROR_MM = 0.6


@dataclass(frozen=True)
class QualityMetrics:
    """The measurements behind the flags."""

    volume_cc: float
    expected_dice: float
    """Against a gland drawn from the close-up network's probabilities."""
    view_agreement: float
    """The mean Dice with what each zoomed or mirrored view gives alone."""
    search_agreement: float
    shape_agreement: float
    cut_share: float
    """The gland's section at an edge of the scan, as a share of its largest parallel section."""
    side_signal: float
    """The signal beside the gland on its darker side, as a share of that on the other side or within it."""
    centre_gap_mm: float
    reversal: float

    @classmethod
    def of(
        cls, surface: Mesh, shape: Shape, prediction: Prediction, mri: Image, centre: np.ndarray | None
    ) -> QualityMetrics:
        mask, probability = surface.mask(prediction.grid), expit(prediction.views).mean(0)
        return cls(
            surface.volume_cc,
            expected_dice(mask, probability),
            float(np.mean([dice(mask, view > 0) for view in prediction.views])),
            dice(mask, prediction.search > 0),
            dice(mask, shape.mask(prediction.grid)),
            _cut_share(mask),
            _side_signal(surface, mri),
            0.0 if centre is None else float(np.linalg.norm(surface.centroid - centre)),
            prediction.reversal,
        )

    def flags(self) -> Iterator[Flag]:
        if self.expected_dice < LEAST_EXPECTED_DICE or self.view_agreement < LEAST_VIEW_AGREEMENT:
            yield (
                Flag(
                    "poor-match",
                    "The contour matches the MRI poorly. Check that the scan is T2-weighted and free of motion or "
                    "metal artefacts, and check every slice.",
                    PROSTATE.name,
                )
            )
        if self.search_agreement < LEAST_SEARCH_AGREEMENT:
            yield Flag(
                "unusual-surroundings",
                "The surroundings are unlike a prostate's. Check that the contour lies on the gland.",
            )
        if self.reversal > 0:
            yield Flag(
                "back-to-front",
                "The gland looks more natural back to front. Check the patient position in the scan's header.",
            )
        if self.shape_agreement < LEAST_SHAPE_AGREEMENT:
            yield Flag("unusual-shape", "The shape is unlike those that the model was trained on.", PROSTATE.name)
        if not USUAL_VOLUME_CC[0] <= self.volume_cc <= USUAL_VOLUME_CC[1]:
            yield Flag(
                "unusual-volume", f"The volume, {self.volume_cc:.0f} cc, is unusual for a prostate.", PROSTATE.name
            )
        if self.cut_share > MOST_CUT_SHARE:
            yield Flag(
                "cut-by-scan", "The edge of the MRI cuts the gland, so the contour is incomplete.", PROSTATE.name
            )
        if self.side_signal < LEAST_SIDE_SIGNAL:
            yield Flag(
                "signal-loss",
                "The MRI has lost its signal beside the gland, as near a metal hip. Check that side.",
            )
        if self.centre_gap_mm > MOST_CENTRE_GAP_MM:
            yield Flag("far-from-centre", f"The gland was found {self.centre_gap_mm:.0f} mm from the centre given.")


def flags_on_mri(
    surface: Mesh, shape: Shape, prediction: Prediction, mri: Image, centre: np.ndarray | None
) -> tuple[Flag, ...]:
    return tuple(QualityMetrics.of(surface, shape, prediction, mri, centre).flags())


def _side_signal(surface: Mesh, mri: Image) -> float:
    def signal(points: np.ndarray) -> float:
        seen = points[mri.grid.contains(points)]
        return max(float(mri.sample(seen).mean() - floor), 1e-20) if len(seen) else np.nan

    floor = np.percentile(mri.values[::2, ::8, ::8], 0.5)
    outward = surface.vertices[:, None] + surface.normals[:, None] * BESIDE_MM[:, None]
    within = signal((surface.vertices + surface.centroid) / 2)
    right, left = np.nan_to_num([signal(outward[side * surface.normals[:, 0] > 0.8]) for side in (-1, 1)], nan=within)
    return float(min(right, left) / max(right, left, within / 3))


def _cut_share(mask: np.ndarray) -> float:
    sections = [mask.sum(axes) for axes in ((1, 2), (0, 2), (0, 1))]
    return max(float(max(areas[0], areas[-1]) / max(areas.max(), 1)) for areas in sections)


def uncertainty(surface: Mesh, log_odds: Image) -> np.ndarray:
    """The expected distance to the true edge: the probability, along each normal, of being on the wrong side.

    Where the surface runs along the slices, an outline can only be placed to the nearest slice, which adds to that.
    """
    reach = surface.normals[:, None] * PROFILE_MM[:, None]
    outward, inward = surface.vertices[:, None] + reach, surface.vertices[:, None] - reach
    wrong = expit(log_odds.sample(outward)) * log_odds.grid.contains(outward) + expit(-log_odds.sample(inward))
    along_slices = np.abs(surface.normals @ log_odds.grid.directions[0])
    return np.asarray(ERROR_SCALE * wrong.sum(1) + SLICE_ERROR_MM * along_slices)


def require_field_of_view(scan: Image) -> None:
    if not fits_networks(scan.grid):
        measures = " x ".join(f"{side:.0f}" for side in (scan.grid.spacing * scan.grid.shape)[::-1])
        raise InputError(
            f"{scan.source.name} measures {measures} mm; the limits are {FIELD_OF_VIEW_MM[0]:.0f} to "
            f"{FIELD_OF_VIEW_MM[1]:.0f} mm a side and {MOST_LITRES:.0f} litres.",
            "Check its voxel size, or choose a scan of the pelvis.",
        )


def require_gland(prediction: Prediction, found: np.ndarray, mri: Image, has_centre: bool) -> None:
    """Refuse a scan that shows no gland."""
    if prediction.shows_gland(found, has_centre):
        return
    remedy = "Choose a T2-weighted MRI that covers it"
    if has_centre:
        raise InputError(
            f"No prostate was found in {mri.source.name} near the centre given.",
            f"{remedy}, or check the centre, which is in LPS millimetres.",
        )
    centre = Option("mri_centre", "say where the gland's centre is", ("X", "Y", "Z"))
    raise InputError(f"No prostate was found in {mri.source.name}.", f"{remedy}.", centre)
