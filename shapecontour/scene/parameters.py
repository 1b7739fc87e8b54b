"""A module's state, kept in its parameter node and so saved with the scene."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

import slicer

from shapecontour.scene.nodes import Node, Scene

Value = TypeVar("Value")
Cell: TypeAlias = Any
"""A node, or the path of a file."""
Row: TypeAlias = Mapping[str, Any]
"""A training case: a node or a file for each of a cohort table's columns that it uses."""


class Setting(Generic[Value]):
    def __init__(self, default: Value) -> None:
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, parameters: Parameters, owner: type | None = None) -> Value:
        stored = parameters.node.GetParameter(self.name)
        return json.loads(stored) if stored else self.default

    def __set__(self, parameters: Parameters, value: Value) -> None:
        parameters.node.SetParameter(self.name, json.dumps(value))


class NodeReference:
    def __set_name__(self, owner: type, name: str) -> None:
        self.role = name

    def __get__(self, parameters: Parameters, owner: type | None = None) -> Node:
        return parameters.node.GetNodeReference(self.role)

    def __set__(self, parameters: Parameters, node: Node | None) -> None:
        parameters.node.SetNodeReferenceID(self.role, node.GetID() if node else None)


class Parameters:
    """What both modules keep."""

    ct = NodeReference()
    model = NodeReference()
    result = NodeReference()
    reference = NodeReference()
    mri_reference = NodeReference()
    structures = Setting[list[str]]([])
    label_names = Setting("")
    pace = Setting(0.15)
    colouring = Setting("")
    show_reference = Setting(False)
    export_folder = Setting("")
    export_ending = Setting("")
    export_label = Setting("")
    study_table = Setting("")
    study_folder = Setting("")
    _files = Setting[list[dict[str, str | None]]]([])

    def __init__(self, scene: Scene, module: str) -> None:
        self._scene, self._module = scene, module

    @property
    def node(self) -> Node:
        node = self._scene.GetSingletonNode(self._module, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetName(self._module)
            node.SetSingletonTag(self._module)
            node.SetModuleName(self._module)
            node = self._scene.AddNode(node)
        return node

    @property
    def choices(self) -> list[object]:
        """Every node that is chosen, and the cases. What a user has allowed holds only while these stay the same."""
        roles = [
            name for kind in type(self).__mro__ for name, each in vars(kind).items() if type(each) is NodeReference
        ]
        return [*(getattr(self, role) for role in roles), self.cases]

    @property
    def labels(self) -> dict[str, int] | None:
        return labels_from(self.label_names)

    @property
    def cases(self) -> list[dict[str, Any]]:
        """A cell whose node has been deleted is None."""
        return [
            {
                column: self.node.GetNodeReference(f"case{number}.{column}") if file is None else Path(file)
                for column, file in row.items()
            }
            for number, row in enumerate(self._files)
        ]

    @cases.setter
    def cases(self, rows: Sequence[Row]) -> None:
        was_modifying = self.node.StartModify()
        for number, row in enumerate(self._files):
            for column in row:
                self.node.RemoveNodeReferenceIDs(f"case{number}.{column}")
        for number, cells in enumerate(rows):
            for column, cell in cells.items():
                if cell and not is_file(cell):
                    self.node.SetNodeReferenceID(f"case{number}.{column}", cell.GetID())
        self._files = [{column: str(cell) if is_file(cell) else None for column, cell in row.items()} for row in rows]
        self.node.EndModify(was_modifying)


class DailyParameters(Parameters):
    method = Setting("regional")
    modes = Setting(10)
    population = Setting(False)
    rules = Setting[dict[str, str]]({})
    course_folder = Setting("")
    show_isodoses = Setting(True)
    planning_deformed = Setting(False)
    show_planning = Setting(False)
    planning_blend = Setting(0.5)


class LinkedParameters(Parameters):
    pace = Setting(0.3)
    mri = NodeReference()
    planning_mri = NodeReference()
    transform = NodeReference()
    to_carry = NodeReference()
    method = Setting("learned")
    route = Setting("")
    kind = Setting("mri")
    appearance = Setting("auto")
    zones = Setting(False)
    train_zones = Setting(False)
    rigid = Setting(False)
    spline = Setting("3d")
    refine = Setting(True)
    overlay = Setting("blend")
    blend = Setting(0.5)
    scroll_together = Setting(True)


def is_file(cell: Cell | None) -> bool:
    return isinstance(cell, str | Path)


def labels_from(names: str) -> dict[str, int] | None:
    """The values 1, 2, 3 and so on of a plain label map, from their names with commas between."""
    return {name.strip(): value for value, name in enumerate(names.split(","), 1) if name.strip()} or None
