"""Finding, making and labelling nodes."""

from __future__ import annotations

import base64
import json
from typing import Any, TypeAlias

import slicer

from shapecontour.errors import InputError

Node: TypeAlias = Any
Scene: TypeAlias = Any
PREFIX = "ShapeContour."


def nodes_of(scene: Scene, class_name: str, hidden: bool = False) -> list[Node]:
    """The nodes of a class that selectors list, or the hidden ones, oldest first."""
    found = (scene.GetNthNodeByClass(n, class_name) for n in range(scene.GetNumberOfNodesByClass(class_name)))
    return [node for node in found if bool(node.GetHideFromEditors()) == hidden]


def is_present(node: Node | None) -> bool:
    return bool(node and node.GetScene() and node.GetScene().IsNodePresent(node))


def require_node(node: Node | None, class_name: str, wanted: str) -> None:
    if not (isinstance(node, slicer.vtkMRMLNode) and node.IsA(class_name) and is_present(node)):
        raise InputError(f"This needs {wanted} that is in the scene.", "Load or choose one.")


def new_node(scene: Scene, class_name: str, name: str) -> Node:
    """A node with a name of its own that is not in the scene yet, so that nothing reacts to it half made."""
    node = getattr(slicer, class_name)()
    node.SetName(scene.GenerateUniqueName(name) if scene.GetFirstNodeByName(name) else name)
    return node


def add_transient(scene: Scene, class_name: str, name: str) -> Node:
    """A node for display alone, which no selector lists and no scene file holds."""
    node = getattr(slicer, class_name)()
    node.SetName(name)
    node.SetHideFromEditors(True)
    node.SetSaveWithScene(False)
    return scene.AddNode(node)


def remove(node: Node | None) -> None:
    """Take a node out of its scene, with its display nodes."""
    if node and is_present(node):
        count = node.GetNumberOfDisplayNodes() if node.IsA("vtkMRMLDisplayableNode") else 0
        scene = node.GetScene()
        for part in [node, *(node.GetNthDisplayNode(n) for n in range(count))]:
            if is_present(part):
                scene.RemoveNode(part)


def recall(node: Node, key: str, default: Any = None) -> Any:
    stored = node.GetAttribute(PREFIX + key)
    return default if stored is None else json.loads(stored)


def remember(node: Node, key: str, value: Any) -> None:
    node.SetAttribute(PREFIX + key, json.dumps(value))


def linked_node(node: Node, role: str) -> Node | None:
    return node.GetNodeReference(PREFIX + role)


def link(node: Node, role: str, other: Node | None) -> None:
    node.SetNodeReferenceID(PREFIX + role, other.GetID() if other else None)


def as_text(content: bytes) -> str:
    """Bytes in the form that a text node can carry into a saved scene."""
    return base64.encodebytes(content).decode()


def as_bytes(text: str) -> bytes:
    return base64.b64decode(text)
