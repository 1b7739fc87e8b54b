"""A day's dose on contours that are still being corrected."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shapecontour.core.structure import Structure
from shapecontour.course import files
from shapecontour.course.assessment import Reading
from shapecontour.course.delivery import spreads_on
from shapecontour.course.goals import goals_of
from shapecontour.course.record import TARGET, Course, Day
from shapecontour.dose.goals import Goal, matched_goals
from shapecontour.dose.histogram import Histogram, histogram_of
from shapecontour.geometry.image import Image
from shapecontour.geometry.levelset import LevelSet
from shapecontour.geometry.mesh import Mesh, apply_affine
from shapecontour.geometry.sampling import samples_of
from shapecontour.io.images import read_image

ISODOSE_SHARES = (0.95, 0.8, 0.5)
"""Of the prescription or, if that is not known, of the target's planned mean dose."""


@dataclass(frozen=True, eq=False)
class DayDose:
    """Everything is scaled to the whole course."""

    planned: Mapping[str, Histogram]
    today: Mapping[str, Histogram]
    goals: Sequence[tuple[Goal, Reading, Reading]]
    """Each as planned, and today."""
    isodoses: Mapping[float, Mesh]
    """By their Gy, in the day's coordinates."""


class LiveDose:
    """Reads the course once, so that `on` is quick."""

    def __init__(self, course: Course, day: Day) -> None:
        self._plan, self._day = course.plan, day
        planned = read_image(course.path(course.plan.dose))
        structures = files.contours_of(course, course.plan, files.scan_of(course, course.plan, pixels=False))
        solids = {each.name: each for each in structures if not each.region.is_empty}
        self._goals = matched_goals(goals_of(course), list(solids))[0]
        wanted = {*course.plan.fitted, *(goal.structure for goal in self._goals)}
        self._planned = {
            name: histogram_of(samples_of(solids[name].region), planned) for name in solids if name in wanted
        }
        self._centre = solids[course.plan.target].centroid
        self._dose = read_image(course.path(day.own_dose)) if day.own_dose else planned
        full = course.plan.prescription_gy or self._planned[course.plan.target].mean_gy
        self._isodoses = {gy: _isodose(self._dose, gy) for gy in (round(share * full, 1) for share in ISODOSE_SHARES)}

    def on(self, structures: Sequence[Structure]) -> DayDose:
        """With a match on the target, the dose moves with the target's contour."""
        solids = {each.name: each for each in structures if each.name in self._planned and not each.region.is_empty}
        placement, prescription = np.array(self._day.placement), self._plan.prescription_gy
        if self._plan.match == TARGET and not self._day.registration and self._plan.target in solids:
            placement[:3, 3] += self._centre - apply_affine(placement, solids[self._plan.target].centroid)
        to_day = np.eye(4) if self._day.own_dose else np.linalg.inv(placement)
        spreads = spreads_on(list(solids.values()), self._dose.moved(to_day), {})
        goals = [
            (
                goal,
                Reading(*goal.judge(self._planned.get(goal.structure), prescription)),
                Reading.of(goal, spreads.get(goal.structure), prescription),
            )
            for goal in self._goals
        ]
        isodoses = {gy: mesh.transformed(to_day) for gy, mesh in self._isodoses.items() if not mesh.is_empty}
        return DayDose(self._planned, {name: spread.nominal for name, spread in spreads.items()}, goals, isodoses)


def _isodose(dose: Image, gy: float) -> Mesh:
    return LevelSet(dose.with_values(gy - dose.values)).surface()
