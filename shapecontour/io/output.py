"""Outputs are written whole or not at all, and never over an input."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from shapecontour.errors import InputError, Option

REPLACE = Option("overwrite", "replace it")


def check_outputs(paths: Iterable[str | Path | None], overwrite: bool, inputs: Iterable[object]) -> None:
    """Refuse, before long work, a job's outputs that clash with each other, with its inputs or with other files."""
    outputs, sources = [Path(path) for path in paths if path], [Path(p) for p in inputs if isinstance(p, str | Path)]
    for number, path in enumerate(outputs):
        if str(path.resolve()).casefold() in (str(other.resolve()).casefold() for other in outputs[:number]):
            raise InputError(f"Two outputs name the same file, {path}.", "Give each its own.")
        check_output(path, overwrite, sources)


def check_output(path: Path, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output that would replace an input, or any other file without `overwrite`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder.", "Give the name of a file to write.")
    if not path.exists():
        return
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is one of the inputs.", "Choose another name for the output.")
    if not overwrite:
        raise InputError(f"{path} already exists.", "Choose another name.", REPLACE)


@contextmanager
def atomic_write(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """A draft of the same name to write to, which becomes `path` only once it is complete."""
    check_output(path, overwrite)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            draft.replace(path)
    except OSError as error:
        raise InputError(
            f"{path} could not be written: {error.strerror or error}.", "Free some space or choose another folder."
        ) from error
