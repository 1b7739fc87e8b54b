"""The step that chooses, loads and saves a model, and shows its modes of variation."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import ctk
import numpy as np
import qt
import slicer

from shapecontour.geometry.region import Region
from shapecontour.linked import CT, MRI
from shapecontour.scene.jobs import Job, compute
from shapecontour.scene.models import MODEL, MODEL_ATTRIBUTE, digest_of, file_of
from shapecontour.scene.nodes import Node
from shapecontour.scene.segmentations import flags_of
from shapecontour.scene.sketch import Sketch
from shapecontour.widgets.controls import Widget, show_text
from shapecontour.widgets.panel import Panel
from shapecontour.widgets.part import Part

MODEL_FILES = "ShapeContour models (*.model);;All files (*)"
SLIDER_COUNT = 4
SLIDER_REACH = 3.0
BELOW = np.array([0, 0, -70.0])
"""Where a linked CT shape goes when it has to share a view with the MRI's."""
Modes = tuple[Sequence[float], Callable[[Sequence[float]], Mapping[str, Region]]]
"""Each mode's share of the variance, and the function from weights to shapes."""


class ModelPart(Part):
    """A module says how to describe a model and how to get its modes."""

    NO_MODEL = "None"

    def __init__(self, panel: Panel, into: Widget) -> None:
        super().__init__(*self.loaded(panel, "Model.ui", into))
        self.ui.model.addAttribute(MODEL, MODEL_ATTRIBUTE, self.logic.METHOD)
        self.ui.model.noneDisplay = self.NO_MODEL
        self.bind(self.ui.model, "model")
        self.on_click(self.ui.load, self._ask_to_load)
        self.on_click(self.ui.save, self.ask_to_save)
        self.on_click(self.ui.mean, lambda: [slider.setValue(0) for slider in self.sliders])
        self.sketch = Sketch(slicer.mrmlScene, in_slices=False)
        self.sliders = [ctk.ctkSliderWidget() for _ in range(SLIDER_COUNT)]
        for slider in self.sliders:
            slider.decimals, slider.singleStep, slider.pageStep, slider.suffix = 1, 0.1, 1.0, " SD"
            slider.minimum, slider.maximum = -SLIDER_REACH, SLIDER_REACH
            slider.connect("valueChanged(double)", panel.refresh_soon)
            self.ui.sliders.layout().addRow(" ", slider)
        self.ui.modes.connect("toggled(bool)", panel.refresh_soon)

    def describe(self, model: Node | None) -> str:
        raise NotImplementedError

    def modes_of(self, model: Node | None) -> Job[Modes]:
        raise NotImplementedError

    def refresh(self) -> None:
        super().refresh()
        model = self.parameters.model
        unsaved = ["Not saved to a model file yet."] if model and not file_of(model)[1] else []
        flags = flags_of(model) if model else []
        show_text(self.ui.summary, " ".join([self.describe(model), *unsaved, *flags]).strip(), "check" if flags else "")
        self.enable(self.ui.load, "")
        self.enable(self.ui.save, "" if model else "Train a model first.")
        # The model's shapes must not be taken for a new result.
        if self.changed("result", self.parameters.result) or self.panel.stage.is_fitting:
            self.ui.modes.collapsed = True
        is_open = not self.ui.modes.collapsed
        weights = [slider.value for slider in self.sliders]
        if self.changed("model", (digest_of(model), self.panel.panes())) or not is_open:
            self.leave()
        if is_open and self.changed("weights", weights):
            self.background.start(self._draw(model, weights))

    def leave(self) -> None:
        self.background.cancel()
        self.changed("weights", None)
        if self.sketch.nodes:
            self.sketch.clear()
            self.panel.stage.covered_by.discard("modes")
            self.panel.refresh_soon()

    def load(self, path: Path) -> None:
        async def job() -> None:
            self.parameters.model = await self.logic.load_model.job(path)

        self.panel.start(self, "Loading the model", job())

    def save(self, path: Path, part: Part | None = None) -> None:
        """The file dialog has asked before replacing a file."""

        async def job() -> None:
            await self.logic.save_model.job(self.parameters.model, path, overwrite=True)
            (part or self).say(f"Saved {path}")

        self.panel.start(part or self, "Saving the model", job(), can_cancel=False)

    def ask_to_save(self, part: Part | None = None) -> None:
        model, dialog = self.parameters.model, qt.QFileDialog(slicer.util.mainWindow(), "Save the model")
        dialog.acceptMode, dialog.defaultSuffix = qt.QFileDialog.AcceptSave, "model"
        dialog.setNameFilter(MODEL_FILES)
        dialog.selectFile(str(file_of(model)[0] or Path(slicer.app.defaultScenePath, f"{model.GetName()}.model")))
        if dialog.exec_():
            self.save(Path(dialog.selectedFiles()[0]), part)
        dialog.deleteLater()

    def _ask_to_load(self) -> None:
        if path := self.ask_for_file("Load a model", MODEL_FILES):
            self.load(Path(path))

    async def _draw(self, model: Node | None, weights: Sequence[float]) -> None:
        explained, shapes_for = await self.modes_of(model)
        for number, slider in enumerate(self.sliders):
            label, exists = self.ui.sliders.layout().labelForField(slider), number < len(explained)
            label.text = f"Mode {number + 1} ({explained[number]:.0%}):" if exists else ""
            label.visible = slider.visible = exists
        hint = "The 3D view shows the model, and follows the sliders."
        show_text(self.ui.modesHint, hint if len(explained) else "Modes need a model of two or more scans.")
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
            stage.covered_by.add("modes")
            self.panel.refresh_soon()
