"""Starting a validation study on a cohort table."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt

from shapecontour import study
from shapecontour.scene.jobs import Work
from shapecontour.widgets import dialogs
from shapecontour.widgets.controls import Widget, fill_table, shortened, show_text
from shapecontour.widgets.messages import as_control
from shapecontour.widgets.panel import Panel
from shapecontour.widgets.part import Part


class StudyPart(Part):
    def __init__(self, panel: Panel, into: Widget, about: str, plan: Callable[[], Any]) -> None:
        super().__init__(*self.loaded(panel, "Study.ui", into))
        self._plan = plan
        show_text(self.ui.about, about)
        self.ui.overview.hide()
        self.bind(self.ui.table, "study_table")
        self.bind(self.ui.folder, "study_folder")
        self.on_click(self.ui.start, self._start)
        self.on_click(self.ui.report, lambda: qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self._report))))

    def refresh(self) -> None:
        super().refresh()
        self.enable(self.ui.start, "" if self.parameters.study_table else "Choose a cohort table.", is_main=True)
        self.enable(self.ui.report, "" if self._report.is_file() else "There is no report yet.", while_busy=True)

    def reset(self) -> None:
        super().reset()
        self.ui.overview.hide()

    @property
    def _folder(self) -> Path:
        table = Path(self.parameters.study_table)
        return Path(self.parameters.study_folder or table.parent / f"{table.stem}-validation")

    @property
    def _report(self) -> Path:
        return next(path for path in study.evaluation_files(self._folder) if path.suffix == ".html")

    def _start(self) -> None:
        exists = any(path.exists() for path in study.evaluation_files(self._folder))
        if not exists or dialogs.confirm(f"{self._folder} holds an earlier report. Replace it?", "Replace"):
            self.panel.start(self, "The study", self._evaluate(exists))

    async def _evaluate(self, overwrite: bool) -> None:
        steps = study.evaluate.steps(
            self.parameters.study_table, self._folder, self._plan(), overwrite=overwrite, wording=as_control
        )
        evaluation = await Work(steps)
        header, *rows = evaluation.overview()
        fill_table(self.ui.overview, header, rows, most_rows=12)
        self.ui.overview.horizontalHeader().setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        self.ui.overview.verticalHeader().hide()
        self.ui.overview.horizontalHeader().minimumSectionSize = 0
        failed = [f"Trials that failed or were refused: {len(evaluation.unscored)}."] if evaluation.unscored else []
        notes = [*failed, *evaluation.cautions]
        self.say(shortened([f"Wrote {evaluation.report}", *notes]), "check" if notes else "good")
