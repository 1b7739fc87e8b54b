"""A step of a panel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import qt
import slicer
from slicer.i18n import tr as _

from shapecontour.errors import InputError
from shapecontour.scene.jobs import Job
from shapecontour.scene.loading import Loaded
from shapecontour.scene.nodes import Node, recall
from shapecontour.widgets.controls import UI_FOLDER, Widget, load_ui, plain_label, show_text
from shapecontour.widgets.messages import PERMISSIONS, in_panel, permission_for
from shapecontour.widgets.runner import Runner
from shapecontour.widgets.stage import Stage
from shapecontour.widgets.views import Pane


class Host(Protocol):
    """What a part needs of the panel that it is in."""

    moduleName: str
    logic: Any
    ui: Any
    parts: list[Part]
    runner: Runner
    stage: Stage

    @property
    def busy_reason(self) -> str: ...

    def run(self, part: Part, doing: str, job: Job[Any], is_fit: bool, can_cancel: bool) -> None: ...

    def refresh_soon(self, *event: object) -> None: ...

    def panes(self) -> dict[str, Pane]: ...

    def reviewed(self) -> list[tuple[Node, Node | None]]: ...

    async def load_demo(self, folder: Path) -> Loaded: ...


class Part:
    """`refresh` makes its controls agree with the scene, and is called after any change. Its messages, and the
    progress of its jobs, appear in its `outcome` widget."""

    def __init__(self, panel: Host, ui: Any, outcome: Widget) -> None:
        self.panel, self.ui, self.outcome = panel, ui, outcome
        self.logic, self.parameters = panel.logic, panel.logic.parameters
        self.hint, self.message = plain_label(outcome), plain_label(outcome)
        self.hint.font = qt.QFont(self.hint.font.family(), -1, -1, True)
        self.permit = qt.QPushButton()
        """Appears under a refusal that the user may overrule."""
        outcome.layout().addWidget(self.permit)
        self.permit.hide()
        self.permit.connect("clicked()", self._permitted)
        self.background = Runner(self.refuse)
        """For work that only updates what is shown, and so holds up no button."""
        self._again: Callable[[str], object] | None = None
        self._offer: tuple[Callable[[], object], object] | None = None
        self._bindings: list[Callable[[], None]] = []
        self._tips: dict[str, str] = {}
        self._seen: dict[str, object] = {}
        self._observed: list[tuple[Node, int]] = []
        panel.parts.append(self)

    @classmethod
    def loaded(cls, panel: Host, file_name: str, into: Widget) -> tuple[Host, Any, Widget]:
        ui = load_ui(UI_FOLDER / file_name, into)
        return panel, ui, ui.outcome

    def refresh(self) -> None:
        if self._offer and self._offer[1] != self.choices():
            self.say("")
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
        if self._offer:
            self.say("")

    def start(
        self,
        doing: str,
        job: Callable[..., Job[Any]],
        is_fit: bool = False,
        can_cancel: bool = True,
        allowed: Sequence[str] = (),
    ) -> None:
        """Run `job()`. If a user overrules its refusal, it runs again with that permission as a keyword."""
        if self.panel.busy_reason:
            self.complain(self.panel.busy_reason)
            return
        self._again = lambda permission: self.start(doing, job, is_fit, can_cancel, [*allowed, permission])
        self.panel.run(self, doing, job(**dict.fromkeys(allowed, True)), is_fit, can_cancel)

    def fail(self, error: InputError) -> None:
        """The job that `start` began was refused."""
        self.refuse(error, self._again)

    def refuse(self, error: InputError, again: Callable[[str], object] | None = None) -> None:
        """`again` takes a permission, which so holds for one job and for the inputs that were refused."""
        if not (again and (permission := permission_for(error))):
            self.complain(in_panel(error, self.remedies()))
            return
        self.complain(in_panel(error, {permission: _('click "{button}"').format(button=PERMISSIONS[permission])}))
        self._offer = partial(again, permission), self.choices()
        self.permit.text, self.permit.visible = PERMISSIONS[permission], True

    def remedies(self) -> Mapping[str, str]:
        """How a user sets each option that this part's jobs have a control for."""
        return {}

    def choices(self) -> object:
        """What this part's jobs work on."""
        return self.parameters.choices

    def say(self, text: str, tone: str = "") -> None:
        self._offer, self.permit.visible = None, False
        show_text(self.message, text, tone)

    def say_seconds(self) -> None:
        if self.changed("timed", result := self.parameters.result) and not self.panel.runner.busy:
            took = _("This result took {seconds:.1f} s of computing.")
            self.say(took.format(seconds=recall(result, "Seconds")) if result else "")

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

    def is_new(self, name: str) -> bool:
        """Whether `changed` has not been asked under that name since the scene was opened."""
        return name not in self._seen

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

    def _permitted(self) -> None:
        offer = self._offer
        self.say("")
        if offer and offer[1] == self.choices():
            offer[0]()
        self.panel.refresh_soon()


_PROPERTIES = {
    "QComboBox": ("currentIndex", "currentIndexChanged(int)"),
    "QCheckBox": ("checked", "toggled(bool)"),
    "QSpinBox": ("value", "valueChanged(int)"),
    "QLineEdit": ("text", "textChanged(QString)"),
    "ctkSliderWidget": ("value", "valueChanged(double)"),
    "ctkPathLineEdit": ("currentPath", "currentPathChanged(QString)"),
}
