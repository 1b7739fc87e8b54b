"""Reasons to check a result."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

UNSPECIFIED = "unspecified"
"""The code of a sentence that came without one: from a user, or from a file that an earlier release wrote."""
_STORED = re.compile(r"(.*) \[([a-z0-9-]+)(?:: ([^\[\]]*))?\]", re.DOTALL)


class Flag(str):
    """A sentence that says what to check, with a `code` that never changes and the `structure` that it concerns.

    `structure` is empty if the flag concerns the whole result.
    """

    code: str
    structure: str

    def __new__(cls, code: str, sentence: str, structure: str = "") -> Flag:
        flag = super().__new__(cls, sentence)
        flag.code, flag.structure = code, structure
        return flag

    def __reduce__(self) -> tuple[type[Flag], tuple[str, str, str]]:
        return Flag, (self.code, str(self), self.structure)

    @property
    def tag(self) -> str:
        """What follows the sentence in a file, like "[poor-match: Rectum]"."""
        return f"[{self.code}: {quote(self.structure, ' ')}]" if self.structure else f"[{self.code}]"

    @property
    def stored(self) -> str:
        """The text that files and scenes keep, which `as_flags` reads back."""
        return f"{self} {self.tag}"

    def reworded(self, sentence: str) -> Flag:
        return Flag(self.code, sentence, self.structure)

    def concerns(self, structure: str) -> bool:
        return self.structure in ("", structure)


def as_flags(*groups: Iterable[str]) -> tuple[Flag, ...]:
    """The flags of all the groups, each once. A plain string is a flag's stored text, or a bare sentence."""
    flags = (text if isinstance(text, Flag) else _parsed(text) for group in groups for text in group)
    return tuple(dict.fromkeys(flags))


def flag_report(flags: Iterable[Flag]) -> dict[str, list[str]]:
    """The two lists that every JSON object has."""
    listed = list(flags)
    return {"flags": list(listed), "flag_codes": [flag.code for flag in listed]}


def _parsed(text: str) -> Flag:
    if found := _STORED.fullmatch(text):
        return Flag(found[2], found[1], unquote(found[3] or ""))
    return Flag(UNSPECIFIED, text)
