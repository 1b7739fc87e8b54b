"""Moving the fused MRI by hand."""

from __future__ import annotations

from slicer.i18n import tr as _

from shapecontour.scene.transforms import nudge, nudge_of
from shapecontour.widgets.part import Host, Part


class Nudging(Part):
    def __init__(self, panel: Host) -> None:
        super().__init__(panel, panel.ui, panel.ui.fuseOutcome)
        self.boxes = [getattr(self.ui, f"{motion}{axis}") for motion in ("shift", "turn") for axis in "RAS"]
        for box in self.boxes:
            box.connect("valueChanged(double)", lambda value: self._nudge([each.value for each in self.boxes]))
        self.on_click(self.ui.resetNudge, lambda: self._nudge([0.0] * len(self.boxes)))

    def refresh(self) -> None:
        super().refresh()
        parameters, values = self.parameters, nudge_of(self.parameters.transform)
        is_fused = parameters.mri and parameters.ct and parameters.transform
        is_possible = bool(is_fused and not (self.panel.runner.busy or self.logic.out_of_date(parameters.transform)))
        for box, value in zip(self.boxes, values, strict=True):
            box.enabled = is_possible
            if box.value != value:
                was_blocked = box.blockSignals(True)
                box.value = value
                box.blockSignals(was_blocked)
        self.enable(self.ui.resetNudge, "" if is_possible and any(values) else _("The fusion has not been nudged."))

    def _nudge(self, values: list[float]) -> None:
        nudge(self.parameters.transform, self.parameters.mri, self.parameters.ct, values[:3], values[3:])
        self.panel.refresh_soon()
