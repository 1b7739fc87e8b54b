"""Trained models as text nodes, so that a saved scene holds them whole."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from shapecontour.errors import InputError
from shapecontour.io.modelfile import check_model_output
from shapecontour.io.output import atomic_write
from shapecontour.scene.jobs import compute
from shapecontour.scene.nodes import PREFIX, Node, Scene, as_bytes, as_text, new_node, recall, remember, require_node

Model = TypeVar("Model")
MODEL = "vtkMRMLTextNode"
MODEL_ATTRIBUTE = PREFIX + "Model"


class ModelStore(Generic[Model]):
    """One method's models. A node's text is the model's file, and its attributes say what a panel shows of it."""

    def __init__(
        self,
        method: str,
        save: Callable[[Model, Path], None],
        load: Callable[[Path], Model],
        describe: Callable[[Model], dict[str, Any]],
    ) -> None:
        self.method, self._save, self._load, self._describe = method, save, load, describe
        self._latest: dict[str, Model] = {}

    async def add(self, scene: Scene, model: Model, name: str) -> Node:
        node = new_node(scene, MODEL, name)
        node.SetAttribute(MODEL_ATTRIBUTE, self.method)
        await self._fill(node, model)
        scene.AddNode(node)
        node.SetForceCreateStorageNode(node.CreateStorageNodeAlways)
        return node

    async def update(self, node: Node, model: Model) -> None:
        await self._fill(node, model, (node,))

    async def model_of(self, node: Node) -> Model:
        self._require(node)
        if latest := self._latest.get(digest := digest_of(node)):
            return await compute(lambda: latest, inputs=(node,))
        text, name = node.GetText(), node.GetName()
        model = await compute(lambda: self._parsed(text, name), "Opening the model", (node,))
        self._latest = {digest: model}
        return model

    async def read(self, scene: Scene, path: Path) -> Node:
        node = await self.add(scene, await compute(lambda: self._load(path), "Reading the model"), path.stem)
        _mark_saved(node, path)
        return node

    async def write(self, node: Node, path: Path, overwrite: bool) -> None:
        await self.model_of(node)
        text = node.GetText()

        def write() -> None:
            check_model_output(path, overwrite)
            with atomic_write(path, overwrite) as draft:
                draft.write_bytes(as_bytes(text))

        await compute(write, "Saving the model")
        _mark_saved(node, path)

    def _require(self, node: Node) -> None:
        require_node(node, MODEL, "a model")
        if node.GetAttribute(MODEL_ATTRIBUTE) != self.method:
            raise InputError(f"{node.GetName()} is not a model of this module.", "Train or load one.")

    async def _fill(self, node: Node, model: Model, inputs: tuple[Node, ...] = ()) -> None:
        def packed() -> tuple[str, str]:
            with tempfile.TemporaryDirectory() as folder:
                self._save(model, path := Path(folder, "scene.model"))
                content = path.read_bytes()
            return as_text(content), hashlib.sha256(content).hexdigest()

        text, digest = await compute(packed, "Storing the model", inputs)
        was_modifying = node.StartModify()
        node.SetText(text)
        remember(node, "Digest", digest)
        remember(node, "Summary", self._describe(model))
        node.EndModify(was_modifying)
        self._latest = {digest: model}

    def _parsed(self, text: str, name: str) -> Model:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "scene.model")
            try:
                path.write_bytes(as_bytes(text))
                return self._load(path)
            except ValueError as error:
                raise InputError(f"{name} is damaged.", "Load the model's file, or train it again.") from error
            except InputError as error:
                raise error.with_cause(error.cause.replace(str(path), name)) from error


def digest_of(node: Node | None) -> str:
    """Changes whenever the model does."""
    return str(recall(node, "Digest", "")) if node else ""


def summary_of(node: Node) -> dict[str, Any]:
    return dict(recall(node, "Summary", {}))


def file_of(node: Node) -> tuple[Path | None, bool]:
    """The file that the model was last read from or saved to, and whether it has stayed the same since."""
    path, digest = recall(node, "File", (None, ""))
    return path and Path(path), digest == digest_of(node)


def _mark_saved(node: Node, path: Path) -> None:
    remember(node, "File", (str(path.absolute()), digest_of(node)))
