"""Numbering a name that is taken."""

from __future__ import annotations

import itertools
from collections.abc import Iterator


def numbered(name: str, separator: str = "_") -> Iterator[str]:
    """The name itself, and then name_2, name_3 and so on."""
    return itertools.chain([name], (f"{name}{separator}{number}" for number in itertools.count(2)))
