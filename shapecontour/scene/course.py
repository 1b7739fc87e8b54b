"""A course's days as nodes. The course's folder stays the record: the scene only shows it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from shapecontour import course as courses
from shapecontour.core.patient import was_allowed
from shapecontour.course import Course, Day
from shapecontour.course.live import DayDose, LiveDose
from shapecontour.course.record import UNREVIEWED
from shapecontour.errors import InputError
from shapecontour.scene import inputs
from shapecontour.scene.cases import case_of
from shapecontour.scene.daily import DailyLogic
from shapecontour.scene.jobs import Work, compute, one_call
from shapecontour.scene.models import MODEL, file_of
from shapecontour.scene.nodes import Node, link, linked_node, nodes_of, recall, remember, remove
from shapecontour.scene.parameters import Cell
from shapecontour.scene.segmentations import SEGMENTATION, is_fitted, stamp_of, structures_of, volume_of
from shapecontour.scene.volumes import scan_of, scans_in

DAY, CONTOURS, AS_OPENED = "CourseDay", "CourseContours", "CourseAsOpened"


class OpenDay(NamedTuple):
    volume: Node
    contours: Node
    """An unreviewed day's are a result, which points can correct. Any other day's are its file's."""
    model: Node


class CourseLogic:
    def __init__(self, daily: DailyLogic) -> None:
        self._daily, self._scene = daily, daily.scene
        self._live: tuple[object, LiveDose] | None = None

    def day_of(self, course: Course, volume: Node | None) -> Day | None:
        """The day that a volume was opened as."""
        mark = recall(volume, DAY) if volume else None
        return next((day for day in course.days if _mark(course, day) == mark), None)

    @one_call
    async def new(self, folder: Path | str, ct: Cell, structures: Cell, **options: Any) -> Course:
        """Start a course from a planning CT and its contours, as nodes or paths. `options` are `course.new`'s."""
        case = await case_of({"ct": ct, "ct_structures": structures})
        return await Work(courses.new.steps(folder, case["ct"], case["ct_structures"], **options))

    @one_call
    async def open_day(self, course: Course, number: int) -> OpenDay:
        """A day's scan and contours, with the course's model. A day that is in the scene keeps its corrections."""
        day, daily = course.day(number), self._daily
        model = await self.model_of(course)
        volume = next((each for each in scans_in(self._scene) if self.day_of(course, each) is day), None)
        if volume is None:
            volume = await daily.load_scan.job(course.path(day.scan), day.series_uid or None)
            volume.SetName(f"Day {number} {day.date}".strip())
            remember(volume, DAY, _mark(course, day))
        contours = linked_node(volume, CONTOURS)
        if contours is None or (_is_untouched(contours) and recall(contours, CONTOURS) != day.contours_digest):
            remove(contours)
            allowed = was_allowed(day.flags)
            if course.status(day) == UNREVIEWED:
                contours = await daily.segment.job(volume, model, allow_different_patient=allowed)
            else:
                path = course.path(day.contours)
                contours = await daily.load_structures.job(path, volume, allow_different_patient=allowed)
            _keep(volume, contours, day)
        return OpenDay(volume, contours, model)

    def close_others(self, kept: Node) -> None:
        """Free the memory of the days that were only looked at. One with any change or second result stays."""
        for volume in scans_in(self._scene):
            own = [node for node in nodes_of(self._scene, SEGMENTATION) if volume_of(node) is volume]
            if volume is not kept and recall(volume, DAY) and own and all(map(_is_untouched, own)):
                for node in (*own, volume):
                    remove(node)

    @one_call
    async def dose_on(self, course: Course, contours: Node) -> DayDose:
        """The day's histograms, goals and isodose surfaces, on its contours as they are now."""
        day = self._require_day(course, contours)
        if not self._live or self._live[0] != (course, day):
            self._live = (course, day), await compute(lambda: LiveDose(course, day))
        live, structures = self._live[1], await structures_of(contours, volume_of(contours))
        return await compute(lambda: live.on(list(structures.values())), inputs=(contours,))

    @one_call
    async def add(self, course: Course, volume: Node, *, allow_different_patient: bool = False) -> Course:
        """Add a scan of the scene as a day."""
        image = await scan_of(volume)
        added = await Work(courses.add.steps(course, image, allow_different_patient=allow_different_patient))
        remember(volume, DAY, _mark(added, next(day for day in added.days if day.folder in added.latest)))
        return added

    @one_call
    async def accept(self, course: Course, contours: Node, *, allow_flagged: bool = False) -> Course:
        """Accept a day's contours as they are now."""
        # Another run may have renumbered the days.
        course = await Work(courses.read.steps(course))
        number, volume = course.number_of(self._require_day(course, contours)), volume_of(contours)
        if is_fitted(contours):
            await self._daily.follow_edits.job(contours)
        flags = await self._daily.flags.job(contours)
        inputs.require_current(flags, "Contour the scan again.")
        structures = [
            replace(each, flags=tuple(flag for flag in flags if flag.concerns(each.name)))
            for each in (await structures_of(contours, volume)).values()
        ]
        accepted = await Work(courses.accept.steps(course, number, structures, allow_flagged=allow_flagged))
        remember(volume, DAY, _mark(accepted, accepted.day(number)))
        _keep(volume, contours, accepted.day(number))
        return accepted

    def forget(self) -> None:
        self._live = None

    def _require_day(self, course: Course, contours: Node) -> Day:
        if not (day := self.day_of(course, volume_of(contours))):
            raise InputError(f"{contours.GetName()} is not of a day of {course.folder}.", "Open the day again.")
        inputs.require_current(self._daily.out_of_date(contours), "Contour the scan again.")
        return day

    async def model_of(self, course: Course) -> Node:
        path = course.path(course.model).absolute()
        known = [node for node in nodes_of(self._scene, MODEL) if file_of(node) == (path, True)]
        return known[0] if known else await self._daily.models.read(self._scene, path)


def _mark(course: Course, day: Day) -> list[str]:
    return [course.plan.fingerprint, day.folder, day.scan]


def _keep(volume: Node, contours: Node, day: Day) -> None:
    link(volume, CONTOURS, contours)
    remember(contours, CONTOURS, day.contours_digest)
    remember(contours, AS_OPENED, stamp_of(contours))


def _is_untouched(contours: Node) -> bool:
    return bool(recall(contours, AS_OPENED) == [list(each) for each in stamp_of(contours)])
