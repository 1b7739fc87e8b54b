"""Names and flags as DICOM's text attributes can hold them."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Sequence

from pydicom.charset import convert_encodings, decode_bytes, default_encoding, encode_string
from pydicom.valuerep import TEXT_VR_DELIMS

from shapecontour.core.flags import Flag, as_flags

LONGEST_NAME, LONGEST_DESCRIPTION = 64, 1024
CHECK = "CHECK: "


def fitted(text: str, most_bytes: int) -> str:
    encoded = "".join(c if c.isprintable() else " " for c in text).encode()
    return encoded.decode() if len(encoded) <= most_bytes else encoded[: most_bytes - 3].decode(errors="ignore") + "..."


def unique_names(names: Sequence[str]) -> list[str]:
    """Names that fit and that differ in more than their case. A repeated one gets a number, like Rectum_2."""
    wanted = [fitted(name.replace("\\", "/"), LONGEST_NAME).strip() or "ROI" for name in names]
    reserved, taken = {name.casefold() for name in wanted}, dict[str, str]()
    for name in wanted:
        numbered = (f"{fitted(name, LONGEST_NAME - 5)}_{number}" for number in itertools.count(2))
        if name.casefold() in taken:
            name = next(one for one in numbered if one.casefold() not in reserved and one.casefold() not in taken)
        taken[name.casefold()] = name
    return list(taken.values())


def flags_text(flags: Sequence[Flag]) -> str:
    """When the flags are too long for a description, their sentences are shortened so that every code is kept."""
    for longest in range(LONGEST_DESCRIPTION, 3, -4):
        listed = " ".join(f"{CHECK}{fitted(flag.replace(CHECK, ''), longest)} {flag.tag}" for flag in flags)
        if len(listed.encode()) <= LONGEST_DESCRIPTION:
            break
    return fitted(listed, LONGEST_DESCRIPTION)


def flags_in(description: str) -> tuple[Flag, ...]:
    return as_flags(flag.strip() for flag in description.split(CHECK)[1:])


def can_encode(text: str, character_set: str | Sequence[str] | None) -> bool:
    """Whether `text` reads back the same from a file that declares this Specific Character Set."""
    if text.isascii():
        return True
    try:
        with warnings.catch_warnings(action="error"):
            encodings = convert_encodings(
                character_set if isinstance(character_set, str) else list(character_set or ())
            )
            # pydicom takes DICOM's default repertoire for Latin-1, but it is ASCII.
            if default_encoding in encodings and any("\x7f" < character <= "\xff" for character in text):
                return False
            return decode_bytes(encode_string(text, encodings), encodings, TEXT_VR_DELIMS) == text
    except (Warning, UnicodeError, LookupError):
        return False
