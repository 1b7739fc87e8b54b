"""Prostate, rectum and bladder contours for radiotherapy, from statistical shape models.

import shapecontour as sc

model = sc.distmatch.train([("planning/", "planning/rs.dcm")])
sc.distmatch.segment("today/", model).save("today.dcm")
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each is imported on first use, so that `shapecontour --help` does not wait for the numerical libraries.
_PACKAGES = ("distmatch", "dose", "course", "linked", "fusion", "study", "io", "errors")
_HOMES = {
    "InputError": "errors",
    "Flag": "core.flags",
    "Progress": "core.progress",
    "Structure": "core.structure",
    "Image": "geometry.image",
    "read_image": "io.images",
    "read_case": "io.structures",
    "read_structures": "io.structures",
    "write_structures": "io.structures",
    "compare_files": "io.comparison",
    "compare_structures": "io.comparison",
    "convert": "io.conversion",
    "inspect": "io.inspection",
}


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_PACKAGES, *_HOMES])
