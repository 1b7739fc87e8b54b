"""What a contouring run returns."""

from __future__ import annotations

from dataclasses import dataclass

from shapecontour.core.structure import Structure


@dataclass(frozen=True, eq=False)
class Contouring:
    structures: tuple[Structure, ...]
    flags: tuple[str, ...]
    """Reasons to check the result, in plain words; empty when there are none."""
    seconds: float = 0.0
