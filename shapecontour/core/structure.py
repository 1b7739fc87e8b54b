"""A named solid, as a planning system knows it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapecontour.geometry.region import Region


@dataclass(frozen=True, eq=False)
class Structure:
    name: str
    region: Region
    colour: tuple[int, int, int] | None = None
    kind: str = ""
    """DICOM's RT ROI Interpreted Type, such as ORGAN or PTV."""
    corrected: bool = False
    """Whether a user has changed an automatic result."""
    uncertainty: np.ndarray | None = None
    """The expected error in millimetres at each vertex of `region.surface()`."""
    notes: tuple[str, ...] = ()
    """What reading it skipped, filled in or renamed, in words for the user."""
