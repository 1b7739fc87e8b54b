"""Names that ITK can open. It knows only lower-case endings, and on Windows only paths without accents.

To test that under Wine, set WINEDLLOVERRIDES=ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n, put Python's folder and
its Library/bin on WINEPATH, delete its _wmi.pyd, and keep its shutil from calling CopyFile2.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shapecontour.io.voxel_files import DETACHED_ENDINGS, data_files


@contextmanager
def scratch_file(ending: str) -> Iterator[Path]:
    """A name in a private folder, which is deleted afterwards."""
    # On Windows the temporary folder has the user's name in its path.
    parent = None if _can_open(tempfile.gettempdir()) else os.environ.get("PROGRAMDATA")
    with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
        yield Path(folder, f"file{ending.lower()}")


@contextmanager
def readable(path: Path) -> Iterator[Path]:
    """The file itself or, if ITK could not open that, a copy of it with its data files."""
    ending, detached = "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]), data_files(path)
    if ending == ending.lower() and all(_can_open(str(file.absolute())) for file in (path, *detached)):
        yield path
        return
    with scratch_file(ending if ending.isascii() else "") as copy:
        shutil.copyfile(path, copy)
        if ending.lower() not in DETACHED_ENDINGS:
            names = [f"file.{file.name.lower().removesuffix('.gz')[-3:]}" + _packing(file) for file in detached]
        elif len(detached) == 1:
            names = [f"data{_packing(detached[0])}"]
            before, _, after = path.read_bytes().rpartition(os.fsencode(detached[0].name))
            start = max(before.rfind(b"="), before.rfind(b": "))
            copy.write_bytes(before[: start + 1] + b" " + names[0].encode() + after)
        else:
            names = [file.name for file in detached]
        for file, name in zip(detached, names, strict=True):
            shutil.copyfile(file, copy.with_name(name))
        yield copy


def _packing(path: Path) -> str:
    return ".gz" if path.suffix.lower() == ".gz" else ""


def _can_open(name: str) -> bool:
    """Elsewhere than on Windows, only a name that is not UTF-8 fails."""
    return name.isascii() if os.name == "nt" else name.encode(errors="replace").decode() == name
