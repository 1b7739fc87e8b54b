"""A step of a panel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import qt
import slicer

from shapecontour.scene.nodes import Node, recall
from shapecontour.widgets.controls import UI_FOLDER, Widget, load_ui, plain_label, show_text
from shapecontour.widgets.runner import Runner

if TYPE_CHECKING:
    from shapecontour.widgets.panel import Panel


class Part:
    """`refresh` makes its controls agree with the scene, and is called after any change. Its messages, and the
    progress of its jobs, appear in its `outcome` widget."""

    def __init__(self, panel: Panel, ui: Any, outcome: Widget) -> None:
        self.panel, self.ui, self.outcome = panel, ui, outcome
        self.logic, self.parameters = panel.logic, panel.logic.parameters
        self.hint, self.message = plain_label(outcome), plain_label(outcome)
        self.hint.font = qt.QFont(self.hint.font.family(), -1, -1, True)
        self.background = Runner(self.complain)
        """For work that only updates what is shown, and so holds up no button."""
        self._bindings: list[Callable[[], None]] = []
        self._tips: dict[str, str] = {}
        self._seen: dict[str, object] = {}
        self._observed: list[tuple[Node, int]] = []
        panel.parts.append(self)

    @classmethod
    def loaded(cls, panel: Panel, file_name: str, into: Widget) -> tuple[Panel, Any, Widget]:
        ui = load_ui(UI_FOLDER / file_name, into)
        return panel, ui, ui.outcome

    def refresh(self) -> None:
        for show in self._bindings:
            show()

    def reset(self) -> None:
        """The scene is closing."""
        self.background.cancel()
        self.leave()
        self.observe([], [])
        self._seen.clear()
        self.say("")

    def leave(self) -> None:
        """The user has gone to another module."""

    def say(self, text: str, tone: str = "") -> None:
        show_text(self.message, text, tone)

    def say_seconds(self) -> None:
        if self.changed("timed", result := self.parameters.result):
            self.say(f"This result took {recall(result, 'Seconds'):.1f} s of computing." if result else "")

    def complain(self, text: str) -> None:
        self.say(text, "error")

    def enable(self, button: Widget, reason: str, is_main: bool = False, while_busy: bool = False) -> None:
        """Disable a button if there is a reason to. Its tooltip gives the reason, and for a main button a line does."""
        if is_main:
            show_text(self.hint, reason)
        reason = reason or ("" if while_busy else self.panel.busy_reason)
        button.enabled, button.toolTip = not reason, reason or self._tips.setdefault(button.name, button.toolTip)

    def on_click(self, button: Widget, action: Callable[[], object]) -> None:
        self._tips[button.name] = button.toolTip

        def act() -> None:
            action()
            self.panel.refresh_soon()

        button.connect("clicked()", act)

    def changed(self, name: str, state: object) -> bool:
        """Whether `state` differs from what it was when this was last asked under that name."""
        differs, self._seen[name] = name not in self._seen or self._seen[name] != state, state
        return differs

    def observe(
        self, nodes: Sequence[Node | None], events: Sequence[int], call: Callable[..., None] | None = None
    ) -> None:
        """Observe these nodes in place of those before."""
        if self.changed("observed", list(nodes)):
            for node, tag in self._observed:
                node.RemoveObserver(tag)
            call = call or self.panel.refresh_soon
            self._observed = [(node, node.AddObserver(event, call)) for node in nodes if node for event in events]

    def bind(self, widget: Widget, name: str, values: Sequence[str] = ()) -> None:
        """Keep a control and a parameter the same. A list's items stand for `values`."""
        if widget.inherits("qMRMLNodeComboBox"):
            # Only a user's own choice counts: the box also jumps to a neighbour when its node is deleted.
            widget.connect("nodeActivated(vtkMRMLNode*)", lambda node: setattr(self.parameters, name, node))
            self._bindings.append(lambda: widget.setCurrentNode(getattr(self.parameters, name)))
            return
        kind = next(kind for kind in _PROPERTIES if widget.inherits(kind))
        held, signal = _PROPERTIES[kind]
        widget.connect(signal, lambda value: setattr(self.parameters, name, values[value] if values else value))

        def show() -> None:
            value = values.index(getattr(self.parameters, name)) if values else getattr(self.parameters, name)
            if getattr(widget, held) != value:
                was_blocked = widget.blockSignals(True)
                setattr(widget, held, value)
                widget.blockSignals(was_blocked)

        self._bindings.append(show)

    def ask_for_file(self, title: str, kinds: str) -> str:
        return str(qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, "", kinds))


_PROPERTIES = {
    "QComboBox": ("currentIndex", "currentIndexChanged(int)"),
    "QCheckBox": ("checked", "toggled(bool)"),
    "QSpinBox": ("value", "valueChanged(int)"),
    "QLineEdit": ("text", "textChanged(QString)"),
    "ctkSliderWidget": ("value", "valueChanged(double)"),
    "ctkPathLineEdit": ("currentPath", "currentPathChanged(QString)"),
}
