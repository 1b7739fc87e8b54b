"""The dose of one day: where it lay, what each structure got, and which planned tissue got it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from shapecontour.core.flags import Flag
from shapecontour.core.structure import Structure
from shapecontour.course.record import BONE, Plan
from shapecontour.distmatch import DailyResult
from shapecontour.distmatch.rules import BODY
from shapecontour.dose.histogram import histogram_of
from shapecontour.dose.spread import Spread, spread_of, uncertainty_of
from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import apply_affine
from shapecontour.geometry.rigid import degrees_turned
from shapecontour.geometry.sampling import samples_of
from shapecontour.io.dicom.rtplan import EXTERNAL_BEAM
from shapecontour.io.doses import Dose

MOST_SUMMED_VOXELS, COARSEST_SUM_MM = 2_000_000, 3.0
"""A dose grid with more voxels than the first is thinned for summing, to a spacing of at most the second."""
FARTHEST_MATCH_MM, MOST_MATCH_DEGREES = 20.0, 10.0
"""A treatment machine's match that is further than this from the match on bone is doubtful."""
TAKEN_AS = "The day's own dose was taken as"
SAME_SCALE = 1.3
"""A recalculated dose's mean in the target is within this factor of the plan's, or of one fraction of the plan's."""


def require_movable(dose: Dose) -> None:
    if dose.technique != EXTERNAL_BEAM:
        raise InputError(
            f"{dose.image.source.name} is the dose of {'an' if dose.technique[0] == 'i' else 'a'} {dose.technique} "
            "plan. It changes with the anatomy, so it cannot be moved onto another day's scan.",
            "Make the course without a dose, and recalculate each day in the planning system.",
        )


def placement_of(result: DailyResult, plan: Plan, registration: ArrayLike | None) -> np.ndarray:
    """The rigid matrix from the day's points to the planned dose's, as the patient was set up."""
    if registration is not None:
        return np.asarray(registration)
    matrix = np.linalg.inv(result.frame.to_scan)
    if plan.match != BONE:
        matrix[:3, 3] -= result.shifts[plan.target]
    return matrix


def registration_flags(result: DailyResult, plan: Plan, registration: ArrayLike | None) -> list[Flag]:
    if registration is None:
        return []
    apart = result.frame.to_scan @ np.asarray(registration)
    centre = result[plan.target].centroid
    distance, degrees = float(np.linalg.norm(apply_affine(apart, centre) - centre)), degrees_turned(apart)
    if distance < FARTHEST_MATCH_MM and degrees < MOST_MATCH_DEGREES:
        return []
    sentence = f"The registration is {distance:.0f} mm and {degrees:.0f} degrees from the match on bone."
    return [Flag("registration-differs", f"{sentence} Check that it is the one that was treated with.")]


def at_course_scale(own: Dose, placed: Image, target: Structure, fractions: int) -> tuple[Image, str]:
    """A recalculated dose as if every fraction were like it, and a note on what it was taken for.

    Planning systems export either one fraction or the whole plan, and seldom say which.
    """
    samples = samples_of(target.region)
    given, planned = (histogram_of(samples, image).mean_gy for image in (own.image, placed))
    for factor, meaning in ((1, "the whole plan's"), (fractions, "one fraction's")):
        if planned / SAME_SCALE < given * factor < planned * SAME_SCALE:
            return own.image.with_values(own.image.values * factor), f"{TAKEN_AS} {meaning}."
    raise InputError(
        f"{own.image.source.name} gives {target.name} a mean of {given:.2f} Gy, which is neither the plan's "
        f"{planned:.2f} Gy nor one fraction of it.",
        "Choose the dose of this plan, recalculated on this day's scan.",
    )


def measured(result: DailyResult, structures: Sequence[Structure]) -> list[Structure]:
    """Those whose dose is kept for each day. A daily scan holds too little of the body for its histogram to compare."""
    body = [each.structure.name for each in result.frame.model.plan if each.rule == BODY]
    return [each for each in structures if each.name not in body and not each.region.is_empty and each.volume_cc > 0]


def spreads_on(structures: Sequence[Structure], dose: Image, known_mm: Mapping[str, float]) -> dict[str, Spread]:
    """`known_mm` holds uncertainties from before the contours went through a file, which does not keep them."""
    return {
        each.name: spread_of(samples_of(each.region), dose, known_mm.get(each.name) or uncertainty_of(each, dose))
        for each in structures
    }


def summing_grid(planned: Grid) -> Grid:
    if np.prod(planned.shape) <= MOST_SUMMED_VOXELS:
        return planned
    return planned.crop(tuple(slice(None, None, max(int(COARSEST_SUM_MM / step), 1)) for step in planned.spacing))


def on_planning_tissue(result: DailyResult, placed: Image, own: Image | None, grid: Grid) -> Image:
    """At each point of `grid`, the dose where that tissue lay on the day. Past `own`'s grid, it is the plan's."""
    to_day = result.deformation.transform.inverted(grid).to_sitk()
    mapped = placed.resampled(grid, to_day)
    if own is None:
        return mapped
    recalculated = own.resampled(grid, to_day, outside=-1.0).values
    return replace(mapped, values=np.where(recalculated < 0, mapped.values, recalculated))
