"""The step that chooses, loads and saves a model, and shows its modes of variation."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import ctk
import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from shapecontour.core.flags import as_flags
from shapecontour.geometry.region import Region
from shapecontour.linked import CT, MRI
from shapecontour.scene.jobs import Job, compute
from shapecontour.scene.models import MODEL, MODEL_ATTRIBUTE, digest_of, file_of, summary_of
from shapecontour.scene.nodes import Node
from shapecontour.scene.segmentations import flags_of
from shapecontour.scene.sketch import Sketch
from shapecontour.widgets.controls import Widget, show_text
from shapecontour.widgets.part import Host, Part

MODEL_FILES = _("ShapeContour models (*.model);;All files (*)")
MODE = _("Mode {number} ({share:.0%}):")
SLIDER_COUNT = 4
SLIDER_REACH = 3.0
BELOW = np.array([0, 0, -70.0])
"""Where a linked CT shape goes when it has to share a view with the MRI's."""
Modes = tuple[Sequence[float], Callable[[Sequence[float]], Mapping[str, Region]]]
"""Each mode's share of the variance, and the function from weights to shapes."""


class ModelPart(Part):
    """A module says how to describe a model and how to get its modes."""

    NO_MODEL = _("None")

    def __init__(self, panel: Host, into: Widget) -> None:
        super().__init__(*self.loaded(panel, "Model.ui", into))
        self.ui.model.addAttribute(MODEL, MODEL_ATTRIBUTE, self.logic.METHOD)
        self.ui.model.noneDisplay = self.NO_MODEL
        self.bind(self.ui.model, "model")
        self.on_click(self.ui.load, self._ask_to_load)
        self.on_click(self.ui.save, self.ask_to_save)
        self.on_click(self.ui.mean, lambda: [slider.setValue(0) for slider in self.sliders])
        self.sketch = Sketch(slicer.mrmlScene, in_slices=False)
        self.sliders = [ctk.ctkSliderWidget() for _number in range(SLIDER_COUNT)]
        for slider in self.sliders:
            slider.decimals, slider.singleStep, slider.pageStep, slider.suffix = 1, 0.1, 1.0, _(" SD")
            slider.minimum, slider.maximum = -SLIDER_REACH, SLIDER_REACH
            slider.connect("valueChanged(double)", panel.refresh_soon)
            self.ui.sliders.layout().addRow(" ", slider)
        for group in (self.ui.modes, panel.ui.modelStep):
            group.connect("toggled(bool)", panel.refresh_soon)

    def describe(self, model: Node | None) -> str:
        raise NotImplementedError

    def modes_of(self, model: Node | None) -> Job[Modes]:
        raise NotImplementedError

    def refresh(self) -> None:
        super().refresh()
        model = self.parameters.model
        unsaved = [_("Not saved to a model file yet.")] if model and not file_of(model)[1] else []
        flags = as_flags(flags_of(model), summary_of(model).get("flags", ())) if model else ()
        show_text(self.ui.summary, " ".join([self.describe(model), *unsaved, *flags]).strip(), "check" if flags else "")
        self.enable(self.ui.load, "")
        self.enable(self.ui.save, "" if model else _("Train a model first."))
        # The model's shapes must not be taken for a new result.
        if self.changed("result", self.parameters.result) or self.panel.stage.is_fitting:
            self.ui.modes.collapsed = True
        is_open = not (self.ui.modes.collapsed or self.panel.ui.modelStep.collapsed)
        weights = [slider.value for slider in self.sliders]
        if self.changed("model", (digest_of(model), self.panel.panes())) or not is_open:
            self._clear()
        if is_open and self.changed("weights", weights):
            self.background.start(self._draw(model, weights))

    def leave(self) -> None:
        super().leave()
        self._clear()

    def _clear(self) -> None:
        self.background.cancel()
        self.changed("weights", None)
        self.sketch.clear()
        self.panel.stage.uncover("modes")

    def load(self, path: Path) -> None:
        async def job() -> None:
            self.parameters.model = await self.logic.load_model.job(path)

        self.start(_("Loading the model"), job)

    def save(self, path: Path, part: Part | None = None) -> None:
        """The file dialog has asked before replacing a file."""

        async def job() -> None:
            await self.logic.save_model.job(self.parameters.model, path, overwrite=True)
            (part or self).say(_("Saved {path}").format(path=path))

        (part or self).start(_("Saving the model"), job, can_cancel=False)

    def ask_to_save(self, part: Part | None = None) -> None:
        model, dialog = self.parameters.model, qt.QFileDialog(slicer.util.mainWindow(), _("Save the model"))
        dialog.acceptMode, dialog.defaultSuffix = qt.QFileDialog.AcceptSave, "model"
        dialog.setNameFilter(MODEL_FILES)
        dialog.selectFile(str(file_of(model)[0] or Path(slicer.app.defaultScenePath, f"{model.GetName()}.model")))
        if dialog.exec_():
            self.save(Path(dialog.selectedFiles()[0]), part)
        dialog.deleteLater()

    def _ask_to_load(self) -> None:
        if path := self.ask_for_file(_("Load a model"), MODEL_FILES):
            self.load(Path(path))

    async def _draw(self, model: Node | None, weights: Sequence[float]) -> None:
        explained, shapes_for = await self.modes_of(model)
        for number, slider in enumerate(self.sliders):
            label, exists = self.ui.sliders.layout().labelForField(slider), number < len(explained)
            label.text = MODE.format(number=number + 1, share=explained[number]) if exists else ""
            label.visible = slider.visible = exists
        hint = _("The 3D view shows the model, and follows the sliders.")
        show_text(self.ui.modesHint, hint if len(explained) else _("Modes need a model of two or more scans."))
        shapes = await compute(
            lambda: {key: each.surface() for key, each in shapes_for(weights[: len(explained)]).items()}
        )
        stage = self.panel.stage
        for pane, regions in stage.sorted_out(shapes).items():
            meshes = {name: region.surface() for name, region in regions.items()}
            if set(meshes) == {MRI, CT}:
                meshes[CT] = meshes[CT].with_vertices(meshes[CT].vertices + BELOW)
            if not any(name in self.sketch.nodes for name in meshes):
                pane.aim_camera(list(meshes.values()))
            for name, mesh in meshes.items():
                self.sketch.draw(name, mesh, stage.colour_for(name), pane.volume, pane.view_ids)
        if shapes:
            stage.cover("modes")
