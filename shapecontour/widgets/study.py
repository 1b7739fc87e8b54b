"""Starting a validation study on a cohort table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from shapecontour import study
from shapecontour.errors import InputError
from shapecontour.scene.jobs import Work
from shapecontour.widgets import dialogs
from shapecontour.widgets.controls import Widget, fill_table, shortened, show_text
from shapecontour.widgets.messages import wording
from shapecontour.widgets.part import Host, Part


class StudyPart(Part):
    def __init__(self, panel: Host, into: Widget, about: str, plan: Callable[[], Any], training: Part) -> None:
        super().__init__(*self.loaded(panel, "Study.ui", into))
        self._plan = plan
        self._training = training
        show_text(self.ui.about, about)
        self.ui.overview.hide()
        self.bind(self.ui.table, "study_table")
        self.bind(self.ui.folder, "study_folder")
        self.on_click(self.ui.start, self._start)
        self.on_click(self.ui.report, lambda: qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(self._report))))

    def refresh(self) -> None:
        super().refresh()
        if self.changed("table", self.parameters.study_table):
            self.ui.anyPatient.checked = False
        self.enable(self.ui.start, "" if self.parameters.study_table else _("Choose a cohort table."), is_main=True)
        self.enable(self.ui.report, "" if self._report.is_file() else _("There is no report yet."), while_busy=True)

    def reset(self) -> None:
        super().reset()
        self.ui.overview.hide()

    def remedies(self) -> Mapping[str, str]:
        """A study takes its settings from the training step, except for rules, which are one patient's."""
        shared = {name: how for name, how in self._training.remedies().items() if name != "rules"}
        return {**shared, "allow_different_patient": _('tick "Allow different patient IDs" above')}

    def fail(self, error: InputError) -> None:
        self.refuse(error)

    @property
    def _folder(self) -> Path:
        table = Path(self.parameters.study_table)
        return Path(self.parameters.study_folder or table.parent / f"{table.stem}-validation")

    @property
    def _report(self) -> Path:
        return next(path for path in study.evaluation_files(self._folder) if path.suffix == ".html")

    def _start(self) -> None:
        exists = any(path.exists() for path in study.evaluation_files(self._folder))
        question = _("{folder} holds an earlier report. Replace it?").format(folder=self._folder)
        if not exists or dialogs.confirm(question, _("Replace")):
            self.start(_("The study"), partial(self._evaluate, exists))

    async def _evaluate(self, overwrite: bool) -> None:
        plan = replace(self._plan(), allow_different_patient=self.ui.anyPatient.checked)
        steps = study.evaluate.steps(
            self.parameters.study_table, self._folder, plan, overwrite=overwrite, wording=wording(self.remedies())
        )
        evaluation = await Work(steps)
        header, *rows = evaluation.overview()
        fill_table(self.ui.overview, header, rows, most_rows=12)
        self.ui.overview.horizontalHeader().setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        self.ui.overview.verticalHeader().hide()
        self.ui.overview.horizontalHeader().minimumSectionSize = 0
        failed = _("Trials that failed or were refused: {count}.").format(count=len(evaluation.unscored))
        notes = [failed, *evaluation.cautions] if evaluation.unscored else list(evaluation.cautions)
        self.say(shortened([_("Wrote {path}").format(path=evaluation.report), *notes]), "check" if notes else "good")
