"""A patient's course: its days, and each day's dose on the contours as they are being corrected."""

from __future__ import annotations

import io
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from shapecontour import course as courses
from shapecontour.course import Course, Day, wording
from shapecontour.course.live import DayDose
from shapecontour.course.record import MATCHES, RECORD
from shapecontour.dose.picture import Colour, draw_histograms
from shapecontour.scene.cases import name_of
from shapecontour.scene.course import CONTOURS, CourseLogic
from shapecontour.scene.jobs import Work, compute
from shapecontour.scene.nodes import Node, linked_node
from shapecontour.scene.segmentations import segment_names, stamp_of, volume_of
from shapecontour.scene.sketch import Sketch
from shapecontour.widgets.controls import fill_table, load_ui, show_flags, show_text
from shapecontour.widgets.part import Host, Part

UI_FILE = Path(__file__).parents[1] / "Resources" / "UI" / "Course.ui"
ISODOSE_COLOURS = {_("magenta"): (255, 0, 255), _("orange"): (255, 150, 0), _("blue"): (70, 130, 255)}
PLOT_SIZE, LEGEND_WIDTH = (300, 230), 140


class CoursePart(Part):
    def __init__(self, panel: Host) -> None:
        ui = load_ui(UI_FILE, panel.ui.course)
        super().__init__(panel, ui, ui.outcome)
        self.jobs, self.sketch = CourseLogic(self.logic), Sketch(slicer.mrmlScene, is_thin=True)
        self.course: Course | None = None
        self.dose: DayDose | None = None
        self.bind(ui.folder, "course_folder")
        self.bind(ui.isodoses, "show_isodoses")
        ui.day.connect("activated(int)", lambda index: self.show_day(index + 1))
        self.on_click(ui.open, lambda: self.start(_("Opening the course"), self._open))
        self.on_click(ui.begin, lambda: self.start(_("Starting the course"), self._begin))
        self.on_click(ui.previous, lambda: self.show_day(ui.day.currentIndex))
        self.on_click(ui.next, lambda: self.show_day(ui.day.currentIndex + 2))
        self.on_click(ui.add, lambda: self.start(_("Adding the day"), self._add))
        self.on_click(ui.acceptDay, self.accept)
        self.on_click(ui.report, lambda: self.start(_("The report"), self._report))

    @property
    def day(self) -> Day | None:
        """The day that today's CT is."""
        return self.jobs.day_of(self.course, self.parameters.ct) if self.course else None

    @property
    def contours(self) -> Node | None:
        result, ct = self.parameters.result, self.parameters.ct
        return None if not self.day else result if result and volume_of(result) is ct else linked_node(ct, CONTOURS)

    def refresh(self) -> None:
        super().refresh()
        folder = Path(self.parameters.course_folder)
        if self.course and self.course.folder != folder:
            self.course = None
        course, day, ui = self.course, self.day, self.ui
        number = course.number_of(day) if course and day else 0
        if self.changed("course", course):
            ui.day.clear()
            ui.day.addItems(
                [f"{wording.day_name(course, d)}: {wording.day_state(course, d)}" for d in course.days]
                if course
                else []
            )
        ui.day.currentIndex, ui.day.enabled = number - 1, bool(course and not self.panel.runner.busy)
        closed = "" if course else _("Open a course.")
        is_course = bool(self.parameters.course_folder) and (folder / RECORD).is_file()
        self.enable(ui.open, "" if is_course else _("Choose a course's folder, or start a new course."), is_main=True)
        self._refresh_start(is_course)
        self.enable(ui.previous, closed or ("" if number > 1 else _("There is no earlier day.")))
        self.enable(ui.next, closed or ("" if number < ui.day.count else _("There is no later day.")))
        self.enable(ui.add, closed or ("" if self.parameters.ct and not day else _("Load a new day's CT in step 1.")))
        self.enable(ui.acceptDay, closed or ("" if self.contours else _("Choose a day.")))
        self.enable(ui.report, closed)
        show_flags(ui.flags, day.flags if day else (), "")
        self._follow_contours()

    def _refresh_start(self, is_course: bool) -> None:
        ui, plan = self.ui, (self.parameters.cases or [{}])[0]
        ct, drawn = plan.get("ct"), plan.get("ct_structures")
        # A dose and a fraction count are one patient's, and must not wait for the next.
        if self.changed("plan", (ct, drawn)):
            ui.planDose.currentPath, ui.fractions.value = "", 0
        ui.starting.visible = not is_course
        ui.plan.text = f"{name_of(ct)}, {name_of(drawn)}" if ct and drawn else _("None yet")
        no_folder = "" if self.parameters.course_folder else _("Choose a new or empty folder above.")
        self.enable(ui.begin, no_folder if ct and drawn else _("Load the planning CT with its contours in step 1."))

    def remedies(self) -> Mapping[str, str]:
        return {
            "fractions": _("fill in Fractions"),
            "dose": _("choose the planned dose"),
            "rules": _("choose its rule in the table under Train a new model"),
        }

    def _follow_contours(self) -> None:
        contours, stage = self.contours, self.panel.stage
        can_show = (
            contours and self.day and self.day.histograms and not (stage.stranger or self.logic.out_of_date(contours))
        )
        wanted = (self.course, contours, stamp_of(contours)) if can_show else None
        if self.changed("contours", wanted):
            self.background.cancel()
            # Figures of other contours must not stand as these contours' own.
            if self.changed("shown", wanted and wanted[:2]) or not wanted:
                self._clear()
            self.ui.figures.enabled = False
            if self.course and wanted:
                self.background.start(self._work_out(self.course, contours))
        pane = stage.pane_of(self.parameters.ct) if self.dose and self.parameters.show_isodoses else None
        if self.changed("isodoses", (self.dose, pane)):
            if not pane:
                self.sketch.clear()
            elif self.dose:
                for (gy, mesh), colour in zip(self.dose.isodoses.items(), ISODOSE_COLOURS.values(), strict=False):
                    self.sketch.draw(f"{gy:g} Gy", mesh, colour, pane.volume, pane.view_ids)

    def leave(self) -> None:
        super().leave()
        self.background.cancel()
        self.changed("contours", None)
        self._clear()

    def reset(self) -> None:
        super().reset()
        self.course = None
        self.jobs.forget()

    def show_day(self, number: int) -> None:
        self.start(_("Opening the day"), partial(self._show, number))

    def accept(self) -> None:
        self.panel.ui.courseStep.collapsed = False
        self.start(_("Accepting the day"), self._accept)

    def _clear(self) -> None:
        self.dose = None
        self.sketch.clear()
        self.ui.figures.hide()

    async def _begin(self, **allowed: bool) -> None:
        ui, parameters, plan = self.ui, self.parameters, self.parameters.cases[0]
        self.course = await self.jobs.new.job(
            parameters.course_folder,
            plan["ct"],
            plan["ct_structures"],
            dose=ui.planDose.currentPath or None,
            fractions=ui.fractions.value or None,
            goals=ui.planGoals.currentPath or None,
            match=MATCHES[ui.match.currentIndex],
            labels=parameters.labels,
            rules=parameters.rules,
            **allowed,
        )
        parameters.model = await self.jobs.model_of(self.course)
        remarks = [*self.course.plan.notes, *self.course.plan.flags]
        started = _("The course has started. Load a day's CT in step 1, and add it.")
        self.say(" ".join([started, *remarks]), "check" if remarks else "good")

    async def _open(self) -> None:
        self.course = await Work(courses.read.steps(self.parameters.course_folder))
        if day := self.day or next(iter(self.course.days[::-1]), None):
            await self._show(self.course.number_of(day))

    async def _show(self, number: int) -> None:
        assert self.course
        volume, contours, model = await self.jobs.open_day.job(self.course, number)
        parameters = self.parameters
        parameters.model, parameters.ct, parameters.reference = model, volume, None
        parameters.result = contours if contours in self.logic.results() else None
        self.jobs.close_others(volume)

    async def _add(self, **allowed: bool) -> None:
        assert self.course
        self.course = await self.jobs.add.job(self.course, self.parameters.ct, **allowed)
        if self.day and not self.contours:
            await self._show(self.course.number_of(self.day))

    async def _accept(self, **allowed: bool) -> None:
        assert self.course
        self.course = await self.jobs.accept.job(self.course, self.contours, **allowed)
        self.parameters.model = await self.jobs.model_of(self.course)
        self.say(_("Accepted. The course and its model have it."), "good")

    async def _report(self) -> None:
        assert self.course
        page = self.course.path(f"report-{self.course.revision}.html")
        assessment = await Work(courses.report.steps(self.course, page, overwrite=True))
        self.say(_("{verdict} Wrote {path}").format(verdict=wording.verdict(assessment), path=page))
        if not slicer.app.testingEnabled():
            qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(page.absolute())))

    async def _work_out(self, course: Course, contours: Node) -> None:
        dose, held = await self.jobs.dose_on.job(course, contours), contours.GetSegmentation()
        colours = {name: _colour(held.GetSegment(key).GetColor()) for key, name in segment_names(contours).items()}
        pixels = qt.QPixmap()
        pixels.loadFromData(await compute(lambda: _plot(dose, colours)))
        self.dose, self.ui.plot.pixmap = dose, pixels
        rows = [
            [
                str(goal),
                *(wording.value_text(goal.metric, each) for each in both),
                wording.range_text(goal.metric, both[1]),
            ]
            for goal, *both in dose.goals
        ]
        fill_table(self.ui.goals, [_("Goal"), _("Planned"), _("Today"), _("Range")], rows, 12, stretched=0)
        self.ui.goals.verticalHeader().hide()
        lines = ", ".join(f"{gy:g} Gy {colour}" for gy, colour in zip(dose.isodoses, ISODOSE_COLOURS, strict=False))
        missed = sum(today.met is False for _goal, _planned, today in dose.goals)
        about = _("As if every fraction were like today. Thin curves are the plan. Isodose lines: {lines}.")
        missing = _(" Goals missed today, marked with !: {count}.").format(count=missed) if missed else ""
        if absent := dict.fromkeys(goal.structure for goal, *_both in dose.goals if goal.structure not in dose.today):
            missing += _(" Not checked, since no structure has that name: {names}.").format(names=", ".join(absent))
        show_text(self.ui.about, about.format(lines=lines) + missing, "check" if missing else "")
        self.ui.figures.visible = self.ui.figures.enabled = True
        self.panel.refresh_soon()


def _colour(shares: tuple[float, float, float]) -> Colour:
    red, green, blue = (round(255 * share) for share in shares)
    return red, green, blue


def _plot(dose: DayDose, colours: dict[str, Colour]) -> bytes:
    stream, shown = io.BytesIO(), {name: colours[name] for name in dose.today}
    draw_histograms(dose.today, shown, dose.planned, PLOT_SIZE, LEGEND_WIDTH).save(stream, "BMP")
    return stream.getvalue()
