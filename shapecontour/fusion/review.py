"""Reasons to refuse or doubt a fusion."""

from __future__ import annotations

from shapecontour.errors import InputError
from shapecontour.fusion.pairs import Pairs
from shapecontour.geometry.image import Image


def require_on_scans(pairs: Pairs, mri: Image, ct: Image) -> None:
    for points, scan in ((pairs.mri, mri), (pairs.ct, ct)):
        off = ~scan.grid.padded(2).contains(points)
        if off.mean() > 0.5:
            raise InputError(
                f"{off.sum()} of {len(pairs)} landmarks lie outside {scan.source.name}. Give the MRI's landmarks first "
                "and the CT's second, and place the MRI's on the planning MRI if there is one."
            )
