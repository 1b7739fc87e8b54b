"""The running job's progress bar, its pause, step and cancel buttons, and its cost plot."""

from __future__ import annotations

import qt
import vtk
from slicer.i18n import tr as _

from shapecontour.core.progress import Progress
from shapecontour.widgets.controls import UI_FOLDER, Widget, load_ui, show_text
from shapecontour.widgets.runner import Runner


class Activity:
    """There is one in a panel. It moves to the step that started the job."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self.widget = runner, qt.QWidget()
        qt.QVBoxLayout(self.widget).setContentsMargins(0, 0, 0, 0)
        self.ui = load_ui(UI_FOLDER / "Activity.ui", self.widget)
        self.ui.pause.clicked.connect(self._pause)
        self.ui.step.clicked.connect(self._step)
        self._lines: dict[str, vtk.vtkTable] = {}
        self._count, self._is_long = 0, False
        chart = self.ui.chart.chart()
        chart.SetInteractive(False)
        for side, title in ((vtk.vtkAxis.LEFT, _("Cost")), (vtk.vtkAxis.BOTTOM, "")):
            chart.GetAxis(side).SetTitle(title)
            chart.GetAxis(side).SetGridVisible(False)

    def begin(self, place: Widget, doing: str, is_fit: bool, can_cancel: bool) -> None:
        place.layout().insertWidget(0, self.widget)
        self._lines, self._count = {}, 0
        self.ui.chart.chart().ClearPlots()
        self.ui.pause.checked = False
        # Without a graphics card, an animated bar redraws the whole window and takes more time than the job.
        self.ui.bar.value, self.ui.bar.textVisible, self._is_long = 0, False, can_cancel
        show_text(self.ui.stage, f"{doing}...")
        for control in (self.ui.pause, self.ui.step, self.ui.chart):
            control.setVisible(is_fit)
        self.ui.bar.visible, self.ui.cancel.visible, self.widget.visible = can_cancel, can_cancel, True

    def show(self, progress: Progress) -> None:
        if self._is_long:
            show_text(self.ui.stage, f"{progress.stage}...")
        if progress.fraction:
            self.ui.bar.value, self.ui.bar.textVisible = round(100 * progress.fraction), True
        if progress.surfaces and progress.cost is not None:
            self._plot(progress.stage, progress.cost)

    def end(self) -> None:
        self.widget.hide()

    def _plot(self, stage: str, cost: float) -> None:
        """Each stage has a cost of its own, and so a line of its own."""
        chart = self.ui.chart.chart()
        if stage not in self._lines:
            table = self._lines[stage] = vtk.vtkTable()
            for name in ("Step", stage):
                table.AddColumn(column := vtk.vtkDoubleArray())
                column.SetName(name)
        table, self._count = self._lines[stage], self._count + 1
        table.GetColumn(0).InsertNextValue(self._count)
        table.GetColumn(1).InsertNextValue(cost)
        table.Modified()
        if table.GetNumberOfRows() == 2:
            line = chart.AddPlot(vtk.vtkChart.LINE)
            line.SetInputData(table, 0, 1)
            line.SetWidth(2)
        chart.RecalculateBounds()
        self.ui.chart.update()

    def _pause(self) -> None:
        if self._runner.run:
            self._runner.run.paused = self.ui.pause.checked

    def _step(self) -> None:
        if self._runner.run:
            self.ui.pause.checked = True
            self._runner.run.step()
