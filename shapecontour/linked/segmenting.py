"""From scans to the prostate on each of them, with any corrections."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import SimpleITK as sitk

from shapecontour.core.anatomy import density_flags
from shapecontour.core.checks import share_outside
from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.organs import PROSTATE
from shapecontour.core.progress import Progress, Steps, portion, relayed
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.fusion import carry_region
from shapecontour.geometry.correction import bent_through, require_within_reach
from shapecontour.geometry.image import Image
from shapecontour.geometry.partition import divider_for
from shapecontour.io.contouring import Contouring
from shapecontour.linked.fitting import GlandFit, fit_ct, fit_mri
from shapecontour.linked.model import LinkedModel
from shapecontour.linked.placement import Placement
from shapecontour.linked.shapes import CT, MRI
from shapecontour.linked.zones import peripheral_log_odds, zone_flags, zones_of

PLACEMENT_ERROR_MM = 1.0
MOST_OUTSIDE_CT, UNCOVERED_SHARE = 0.02, 0.9
FARTHEST_POINT_MM = 30.0
MOST_CENTRE_GAP_MM = 6.0
UNCHECKED_CENTRE = Flag(
    "centre-unchecked", "The scans could not be fused, so nothing confirms the centre given on the CT."
)
NO_POINTS = np.empty((0, 3))


@dataclass(frozen=True, eq=False)
class Outcome:
    """What the images gave, from which a result is made again at each correction."""

    fit: GlandFit
    mri: Image | None
    ct: Image | None
    placement: Placement | None = None
    ct_flags: tuple[Flag, ...] = ()
    fused_centre: np.ndarray | None = None
    """Where the fusion puts the gland on the CT, if a user has put it there by a centre of his own."""
    with_zones: bool = False


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Segmentation(Contouring):
    """The contour on the CT if there is one, and otherwise on the MRI. `on_mri` and `on_ct` give each by itself.

    The CT's contour comes from the MRI's, so it has the MRI's flags too. The gland comes first, and then any zones.
    """

    on_mri: Contouring | None
    on_ct: Contouring | None
    outcome: Outcome

    @property
    def mri(self) -> Structure | None:
        return self.on_mri.structures[0] if self.on_mri else None

    @property
    def ct(self) -> Structure | None:
        return self.on_ct.structures[0] if self.on_ct else None

    @property
    def mri_flags(self) -> tuple[Flag, ...]:
        return self.on_mri.flags if self.on_mri else ()

    @property
    def weights(self) -> np.ndarray:
        """The fitted mode weights, in standard deviations."""
        return self.outcome.fit.shape.weights

    @property
    def route(self) -> str | None:
        return self.outcome.placement.route if self.outcome.placement else None

    @property
    def transform(self) -> sitk.Transform | None:
        """From points of the CT to points of the MRI, if the scans were fused."""
        return self.outcome.placement.transform if self.outcome.placement else None


def from_mri(
    model: LinkedModel,
    mri: Image,
    method: str,
    centre: np.ndarray | None,
    placement: Placement | None,
    flags: Sequence[Flag],
    zones: bool,
) -> Steps[Segmentation]:
    fitting = relayed(fit_mri(model, mri, method, centre), partial(_with_ct, placement))
    fit = yield from portion(fitting, 0.0, 0.4 if placement else 0.95)
    outcome = Outcome(fit, mri, placement.ct if placement else None, placement, tuple(flags), with_zones=zones)
    if placement:
        outcome = yield from portion(_with_fusion(outcome, mri, placement), 0.4, 0.95)
    result = result_of(outcome)
    glands = {MRI: result.mri, CT: result.ct}
    yield Progress("Done", 1.0, surfaces={name: gland.region for name, gland in glands.items() if gland})
    return result


def _with_fusion(outcome: Outcome, mri: Image, placement: Placement) -> Steps[Outcome]:
    """A centre that is given with no fusion places the contour by itself. An automatic fusion then only checks it."""
    gland, ct = outcome.fit.surface, placement.ct
    only_checks = placement.centre is not None and placement.transform is None and not placement.landmarks
    try:
        fused = yield from placement.fusion(mri, gland)
    except InputError:
        if not only_checks:
            raise
        return replace(outcome, ct_flags=(*outcome.ct_flags, UNCHECKED_CENTRE))
    if only_checks and any(flag.code == "fusion-poor-match" for flag in fused.flags):
        return replace(outcome, ct_flags=(*outcome.ct_flags, UNCHECKED_CENTRE))
    return replace(
        outcome,
        placement=placement if only_checks else replace(placement, transform=fused.transform),
        ct_flags=(*outcome.ct_flags, *fused.flags),
        fused_centre=None if placement.centre is None else carry_region(gland, fused.transform, ct).centroid,
    )


def on_ct_alone(model: LinkedModel, ct: Image, centre: np.ndarray) -> Steps[Segmentation]:
    return result_of(Outcome((yield from fit_ct(model, ct, centre)), None, ct))


def result_of(outcome: Outcome, mri_points: np.ndarray = NO_POINTS, ct_points: np.ndarray = NO_POINTS) -> Segmentation:
    """The contours, bent through the points on the MRI and then through those on the CT."""
    fit, mri, ct = outcome.fit, outcome.mri, outcome.ct
    gland = Structure(PROSTATE.name, fit.surface, kind="ORGAN", uncertainty=fit.uncertainty, fitted=True)
    gland = _bent(gland, mri_points)
    flags = as_flags(mri.source.notes if mri else (), fit.flags_of(gland.region.surface()))
    drawn, zones = gland.region.surface(), tuple[Structure, ...]()
    if outcome.with_zones:
        assert fit.prediction
        side = peripheral_log_odds(fit.prediction)
        zones = zones_of(gland, divider_for(drawn, side))
        flags = as_flags(_for_all(flags, zones), zone_flags(fit.prediction, zones))
    on_mri, on_ct = Contouring((gland, *zones), mri, flags) if mri else None, None
    if outcome.placement:
        surface = outcome.placement.on_ct(drawn, fit.shape)
        error = max(PLACEMENT_ERROR_MM, _gap_to_fusion(outcome, surface.centroid))
        gland = replace(gland, region=surface, uncertainty=np.hypot(fit.uncertainty, error))
    if ct:
        gland = _bent(gland, ct_points)
        if zones and outcome.placement:
            bent_mm = np.linalg.norm(gland.region.surface().vertices - surface.vertices, axis=1).max()
            zones = zones_of(gland, outcome.placement.alongside(divider_for(drawn, side, bent_mm), drawn, surface))
        own_flags = _for_all(as_flags(outcome.ct_flags, ct.source.notes, _ct_flags(gland, ct, outcome)), zones)
        on_ct = Contouring((gland, *zones), ct, as_flags(flags, own_flags))
    last = on_ct or on_mri
    assert last
    return Segmentation(last.structures, last.image, last.flags, on_mri=on_mri, on_ct=on_ct, outcome=outcome)


def _for_all(flags: Sequence[Flag], zones: Sequence[Structure]) -> tuple[Flag, ...]:
    """A reason to check the gland is one to check its zones."""
    return tuple(Flag(flag.code, flag) if zones else flag for flag in flags)


def _with_ct(placement: Placement | None, progress: Progress) -> Progress:
    """Adds the CT's surface to a step of the fit, if its place is known by then."""
    if placement is None or (placement.transform is None and placement.centre is None):
        return progress
    return placement.on_both(progress)


def _bent(gland: Structure, points: np.ndarray) -> Structure:
    if not len(points):
        return gland
    require_within_reach("the contour", gland.region.surface(), points, FARTHEST_POINT_MM)
    return replace(gland, region=bent_through(gland.region.surface(), points), corrected=True)


def _ct_flags(gland: Structure, ct: Image, outcome: Outcome) -> Iterator[Flag]:
    outside = share_outside(gland.region, ct.grid)
    if outside > UNCOVERED_SHARE:
        raise InputError(f"{ct.source.name} does not cover the prostate.", "Choose a CT of the pelvis.")
    if outside > MOST_OUTSIDE_CT:
        yield Flag("cut-by-scan", "The edge of the CT cuts the gland, so the contour is incomplete.", gland.name)
    yield from density_flags(gland, ct)
    if (gap := _gap_to_fusion(outcome, gland.centroid)) > MOST_CENTRE_GAP_MM:
        yield Flag(
            "fusion-disagrees",
            f"Fusing the scans puts the gland {gap:.0f} mm from the centre given on the CT. That centre must be in LPS "
            "millimetres; from Slicer's RAS, change the sign of the first two numbers.",
        )


def _gap_to_fusion(outcome: Outcome, centroid: np.ndarray) -> float:
    return 0.0 if outcome.fused_centre is None else float(np.linalg.norm(centroid - outcome.fused_centre))
