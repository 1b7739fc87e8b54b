"""The table of the planning set's structures, each with the rule that brings it onto each day."""

from __future__ import annotations

from functools import partial

import qt
from slicer.i18n import tr as _

from shapecontour.distmatch.rules import FIT, RULES, SKIP
from shapecontour.errors import InputError
from shapecontour.scene.cases import names_in
from shapecontour.scene.derived import proposed_rules
from shapecontour.scene.models import digest_of, summary_of
from shapecontour.scene.parameters import Row, is_file
from shapecontour.scene.segmentations import stamp_of
from shapecontour.widgets.controls import NoWheel, fill_table
from shapecontour.widgets.model import ModelPart
from shapecontour.widgets.part import Host, Part
from shapecontour.widgets.training import TrainingPart

MOST_ROWS = 8
MEANINGS = {
    "fit": _("The model fits it to each day's scan."),
    "margin": _("It is made again from that day's structures, as the planner made it."),
    "rigid": _("A bone is aligned by itself, and a point moves with the pelvis."),
    "follow": _("It moves with the tissue."),
    "body": _("It is drawn from each day's scan."),
    "skip": _("It is left out."),
}


class RulesPart(Part):
    """One table sets the rules for training, and another shows those that the model has."""

    def __init__(self, panel: Host, model: ModelPart, training: TrainingPart) -> None:
        super().__init__(panel, panel.ui, training.outcome)
        self._group = training.ui.group
        training.ui.picking.layout().addWidget(self.ui.rules)
        model.ui.training.layout().insertWidget(0, self.ui.ruled)
        for table in (self.ui.rules, self.ui.modelRules):
            table.verticalHeader().hide()
        self.boxes: dict[str, qt.QComboBox] = {}
        """By structure."""
        self._no_wheel = NoWheel()
        self.fitted: list[str] = []

    def refresh(self) -> None:
        super().refresh()
        parameters, model = self.parameters, self.parameters.model
        planning: Row = next(iter(parameters.cases), {})
        drawn = planning.get("ct_structures") if planning.get("ct") and not parameters.population else None
        content = drawn and not is_file(drawn) and stamp_of(drawn)
        state = (planning, drawn, content, parameters.label_names, parameters.rules)
        if not self._group.collapsed and self.changed("planning", state):
            self.background.start(self._list(planning if drawn else {}))
        self.ui.ruled.visible = bool(model and summary_of(model).get("rules"))
        if self.changed("model", digest_of(model)):
            rows = summary_of(model).get("rules", []) if model else []
            fill_table(self.ui.modelRules, [_("Structure"), _("Rule"), _("How")], rows, MOST_ROWS, stretched=2)

    async def _list(self, planning: Row) -> None:
        labels = self.parameters.labels
        names = await names_in(planning["ct_structures"], labels, with_empty=True) if planning else []
        asked = {name: rule for name, rule in self.parameters.rules.items() if name in names}
        if (ticked := self.parameters.structures) and names and not self.parameters.node.GetParameter("rules"):
            # A scene from before there were rules has the structures that were ticked.
            asked = {name: FIT if name in ticked else SKIP for name in names}
        try:
            proposed = await proposed_rules(planning, labels, asked) if planning else {}
        except InputError:
            # Training says why, and the table is where a user then settles it.
            proposed = {}
        if asked != self.parameters.rules:
            self.parameters.rules = asked
        self.fitted = [name for name, rule in (proposed | asked).items() if rule == FIT]
        names = list(dict.fromkeys(names))
        fill_table(self.ui.rules, [_("Structure"), _("Rule")], [[name, ""] for name in names], MOST_ROWS)
        self.boxes = {name: self._box(name, proposed.get(name, ""), asked.get(name, "")) for name in names}
        for row, box in enumerate(self.boxes.values()):
            self.ui.rules.setCellWidget(row, 1, box)

    def _box(self, name: str, proposed: str, asked: str) -> qt.QComboBox:
        box = qt.QComboBox()
        box.installEventFilter(self._no_wheel)
        box.addItems([_("{rule} (automatic)").format(rule=proposed) if proposed else _("automatic"), *RULES])
        for index, rule in enumerate([proposed, *RULES]):
            box.setItemData(index, MEANINGS.get(rule, ""), qt.Qt.ToolTipRole)
        box.currentIndex = RULES.index(asked) + 1 if asked else 0
        box.connect("currentIndexChanged(int)", partial(self._set, name))
        return box

    def _set(self, name: str, index: int) -> None:
        others = {each: rule for each, rule in self.parameters.rules.items() if each != name}
        self.parameters.rules = {**others, name: RULES[index - 1]} if index else others
