"""A named solid, as a planning system knows it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shapecontour.core.flags import Flag
from shapecontour.geometry.region import Region
from shapecontour.geometry.source import Source


@dataclass(frozen=True, eq=False, repr=False)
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
    fitted: bool = False
    """Whether it began as a result of ShapeContour."""
    flags: tuple[Flag, ...] = ()
    """The reasons to check it. They go with it into any file that it is written to."""
    scan: Source | None = None
    """The scan that it was made or drawn on, if that is known."""
    algorithm: str = ""
    """DICOM's ROI Generation Algorithm, such as MANUAL, if it came from another program's RTSTRUCT."""
    organ: str = ""
    """The organ that it stands for if its name does not say, as a CTV may stand for the prostate."""
    points: np.ndarray | None = None
    """For an isocentre or markers, which have no volume: LPS millimetres, shaped (count, 3)."""

    @property
    def volume_cc(self) -> float:
        return self.region.volume_cc

    @property
    def centroid(self) -> np.ndarray:
        """In LPS millimetres."""
        return self.region.centroid

    @property
    def is_unedited(self) -> bool:
        """Whether it is a result of ShapeContour that nobody has changed."""
        return self.fitted and not self.corrected

    def __repr__(self) -> str:
        return f"<Structure {self.name}: {self.volume_cc:.1f} cc>"
