"""Reading and writing files."""

from importlib import import_module
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    """Lets `shapecontour.io.images` and the other public modules be used without an import of their own."""
    if name in ("cohort", "comparison", "conversion", "images", "inspection", "landmarks", "structures"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
