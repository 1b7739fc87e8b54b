"""Outputs are written whole or not at all, and never over an input."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from shapecontour.errors import InputError, Option
from shapecontour.io.dicom.headers import MANUFACTURER, read_header
from shapecontour.io.kinds import dicom_kind
from shapecontour.io.voxel_files import data_files

REPLACE = Option("overwrite", "replace it")
ANOTHER_NAME = "Choose another name for the output."


def files_among(inputs: Iterable[object]) -> tuple[Path, ...]:
    """The files behind a job's inputs, which may be paths, scans that were read from some, or lists of those."""
    files: list[Path] = []
    for given in inputs:
        if isinstance(given, str | Path):
            files.append(Path(given).absolute())
        elif isinstance(given, tuple | list):
            files += files_among(given)
        else:
            files += files_among(getattr(getattr(given, "source", None), "files", ()))
    return tuple(files)


def check_outputs(paths: Iterable[str | Path | None], overwrite: bool, inputs: Iterable[object]) -> None:
    """Refuse, before long work, a job's outputs that clash with each other, with its inputs or with other files."""
    outputs, sources = [Path(path) for path in paths if path], files_among(inputs)
    for number, path in enumerate(outputs):
        if str(path.resolve()).casefold() in (str(other.resolve()).casefold() for other in outputs[:number]):
            raise InputError(f"Two outputs name the same file, {path}.", "Give each its own.")
        check_output(path, overwrite, sources)


def check_output(path: Path, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output that would replace an input or a DICOM original, or any other file without `overwrite`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder.", "Give the name of a file to write.")
    if not path.exists():
        return
    if any(file.exists() and path.samefile(file) for given in inputs for file in (given, *data_files(given))):
        raise InputError(f"{path} is one of the inputs.", ANOTHER_NAME)
    header = read_header(path) if path.is_file() else None
    is_original = header and header.sop_class and header.modality != "RTSTRUCT"
    if header and is_original and (header.size or header.manufacturer != MANUFACTURER):
        raise InputError(f"{path} is {dicom_kind(header).name}, and may be one of the inputs.", ANOTHER_NAME)
    if not overwrite:
        raise _exists(path)


@contextlib.contextmanager
def atomic_write(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """A draft of the same name to write to, which becomes `path` only once it is complete."""
    check_output(path, overwrite)
    # Not a TemporaryDirectory: on Windows only its owner may read that, or any file that was moved out of it.
    folder = path.with_name(f".unfinished-{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(0o700 if os.name == "posix" and path.exists() else 0o777)
        try:
            yield (draft := folder / path.name)
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            if overwrite:
                _replace(draft, path)
            else:
                _create(draft, path)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise InputError(
            f"{path} could not be written: {error.strerror or error}.", "Free some space or choose another folder."
        ) from error


def _exists(path: Path) -> InputError:
    return InputError(f"{path} already exists.", "Choose another name.", REPLACE)


def _create(draft: Path, path: Path) -> None:
    """Another run may have written `path` in the meantime, so the name is claimed in one step."""
    try:
        try:
            (os.rename if os.name == "nt" else os.link)(draft, path)
        except FileExistsError:
            raise
        except OSError:  # A memory stick or a share may have no hard links.
            path.touch(exist_ok=False)
            draft.replace(path)
    except FileExistsError as error:
        raise _exists(path) from error


def _replace(draft: Path, path: Path) -> None:
    if path.exists():
        _copy_permissions(path, draft)
    draft.replace(path)


if sys.platform == "win32":

    def _copy_permissions(old: Path, new: Path) -> None:
        access_list, descriptor, needed = 4, ctypes.create_string_buffer(2**17), ctypes.c_ulong()
        security = ctypes.windll.advapi32
        # This fails on a disk that has no access lists, where there is nothing to keep.
        if security.GetFileSecurityW(str(old), access_list, descriptor, len(descriptor), ctypes.byref(needed)):
            security.SetFileSecurityW(str(new), access_list, descriptor)

else:

    def _copy_permissions(old: Path, new: Path) -> None:
        status = old.stat()
        with contextlib.suppress(OSError):  # Some shares have no permissions to set.
            shutil.copystat(old, new)
            os.utime(new)
            if new.stat().st_gid != status.st_gid:
                # Unless the old group can be kept, its rights must not pass to ours.
                new.chmod(status.st_mode & ~0o070)
                os.chown(new, -1, status.st_gid)
                new.chmod(status.st_mode)


def file_digest(path: Path) -> str:
    """For telling whether a file has changed. Empty if there is no such file."""
    if not path.is_file():
        return ""
    try:
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InputError(
            f"{path} cannot be opened: {error.strerror}.", "Close it, or check its permissions."
        ) from error
