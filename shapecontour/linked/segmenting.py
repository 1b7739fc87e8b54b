"""From scans to the prostate on each of them, with any corrections."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import SimpleITK as sitk

from shapecontour.core.checks import share_outside
from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.organs import PROSTATE
from shapecontour.core.progress import Progress, Steps, portion, relayed
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.correction import bent_through, require_within_reach
from shapecontour.geometry.image import Image
from shapecontour.io.contouring import Contouring
from shapecontour.linked.fitting import GlandFit, fit_ct, fit_mri
from shapecontour.linked.model import LinkedModel
from shapecontour.linked.placement import Placement
from shapecontour.linked.shapes import CT, MRI

PLACEMENT_ERROR_MM = 1.0
MOST_OUTSIDE_CT, UNCOVERED_SHARE = 0.02, 0.9
FARTHEST_POINT_MM = 30.0
NO_POINTS = np.empty((0, 3))


@dataclass(frozen=True, eq=False)
class Outcome:
    """What the images gave, from which a result is made again at each correction."""

    fit: GlandFit
    mri: Image | None
    ct: Image | None
    placement: Placement | None = None
    ct_flags: tuple[Flag, ...] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Segmentation(Contouring):
    """The contour on the CT if there is one, and otherwise on the MRI. `on_mri` and `on_ct` give each by itself.

    The CT's contour comes from the MRI's, so it has the MRI's flags too.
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
) -> Steps[Segmentation]:
    fuses = placement and (placement.transform is not None or placement.landmarks or placement.centre is None)
    fitting = relayed(fit_mri(model, mri, method, centre), partial(_with_ct, placement))
    fit = yield from portion(fitting, 0.0, 0.4 if fuses else 0.95)
    if placement and fuses:
        fused = yield from portion(placement.fusion(mri, fit.surface), 0.4, 0.95)
        placement, flags = replace(placement, transform=fused.transform), (*flags, *fused.flags)
    result = result_of(Outcome(fit, mri, placement.ct if placement else None, placement, tuple(flags)))
    glands = {MRI: result.mri, CT: result.ct}
    yield Progress("Done", 1.0, surfaces={name: gland.region for name, gland in glands.items() if gland})
    return result


def on_ct_alone(model: LinkedModel, ct: Image, centre: np.ndarray) -> Steps[Segmentation]:
    return result_of(Outcome((yield from fit_ct(model, ct, centre)), None, ct))


def result_of(outcome: Outcome, mri_points: np.ndarray = NO_POINTS, ct_points: np.ndarray = NO_POINTS) -> Segmentation:
    """The contours, bent through the points on the MRI and then through those on the CT."""
    fit, mri, ct = outcome.fit, outcome.mri, outcome.ct
    gland = Structure(PROSTATE.name, fit.surface, kind="ORGAN", uncertainty=fit.uncertainty, fitted=True)
    gland, flags = _bent(gland, mri_points), as_flags(mri.source.notes if mri else (), fit.flags)
    on_mri, on_ct = Contouring((gland,), mri, flags) if mri else None, None
    if outcome.placement:
        surface = outcome.placement.on_ct(gland.region.surface(), fit.shape)
        gland = replace(gland, region=surface, uncertainty=np.hypot(fit.uncertainty, PLACEMENT_ERROR_MM))
    if ct:
        gland = _bent(gland, ct_points)
        on_ct = Contouring((gland,), ct, as_flags(flags, outcome.ct_flags, ct.source.notes, _ct_flags(gland, ct)))
    last = on_ct or on_mri
    assert last
    return Segmentation(last.structures, last.image, last.flags, on_mri=on_mri, on_ct=on_ct, outcome=outcome)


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


def _ct_flags(gland: Structure, ct: Image) -> list[Flag]:
    outside = share_outside(gland.region, ct.grid)
    if outside > UNCOVERED_SHARE:
        raise InputError(f"{ct.source.name} does not cover the prostate.", "Choose a CT of the pelvis.")
    sentence = "The edge of the CT cuts the gland, so the contour is incomplete."
    return [Flag("cut-by-scan", sentence, gland.name)] if outside > MOST_OUTSIDE_CT else []
