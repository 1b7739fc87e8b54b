"""Text files as editors and spreadsheets save them."""

from __future__ import annotations

import codecs
from pathlib import Path

from shapecontour.errors import InputError
from shapecontour.io.kinds import TEXT_KINDS, wrong_kind
from shapecontour.io.limits import MOST_TEXT_BYTES, require_at_most


def require_file(path: Path, wanted: str) -> None:
    if not path.is_file():
        raise InputError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}.", f"Give {wanted}.")
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.", "Check its permissions.") from error


def read_text(path: Path, wanted: str, most_bytes: int = MOST_TEXT_BYTES) -> str:
    """UTF-8, UTF-16 with its mark, or Excel's Windows-1252, with every line ending as a line feed."""
    require_file(path, wanted)
    require_at_most(path.stat().st_size, most_bytes, "bytes", path, f"Give {wanted}.")
    content = path.read_bytes()
    try:
        text = content.decode("utf-16" if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("cp1252", "replace")
    if "\0" in text:
        other = wrong_kind(path, "text", f"Give {wanted}.", TEXT_KINDS)
        raise other or InputError(f"{path} is not text in a known encoding.", f"Give {wanted}, saved as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
