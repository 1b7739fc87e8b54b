"""A scan with its structures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from shapecontour.core.structure import Structure
from shapecontour.geometry.image import Image


class Case(NamedTuple):
    image: Image
    structures: Sequence[Structure]
    """A new model takes all of its first case's; after that, only those of the same names or synonyms."""
