"""A daily result in numbers and words."""

from __future__ import annotations

from typing import Any

import numpy as np

from shapecontour.core.flags import flag_report
from shapecontour.distmatch.segmenting import DailyContouring

SHIFT_CAUTION = "Shifts are of each centroid relative to bone since planning. They are not a couch correction."
WAYS = ("left", "anterior", "superior")
DIRECTIONS = (("right", "left"), ("anterior", "posterior"), ("inferior", "superior"))


def shift_in_words(shift: np.ndarray) -> str:
    """Like "1.2 mm left, 3.0 mm anterior, 0.4 mm superior"."""
    return ", ".join(f"{abs(mm):.1f} mm {words[int(mm > 0)]}" for mm, words in zip(shift, DIRECTIONS, strict=True))


def signed_shift(shift: np.ndarray) -> dict[str, float]:
    return dict(zip(WAYS, (shift * (1, -1, 1) + 0.0).tolist(), strict=True))


def summarise(result: DailyContouring) -> dict[str, Any]:
    structures: dict[str, dict[str, Any]] = {}
    for structure in result.structures:
        structures[structure.name] = {"volume_cc": structure.region.volume_cc}
        if structure.points is not None:
            structures[structure.name] |= {"points_lps_mm": structure.points.tolist()}
        if (shift := result.shifts.get(structure.name)) is not None:
            structures[structure.name] |= {"shift_mm": signed_shift(shift), "shift": shift_in_words(shift)}
    caution = {"shift_note": SHIFT_CAUTION} if result.shifts else {}
    return {"structures": structures, **caution, **flag_report(result.flags), "seconds": result.seconds}
