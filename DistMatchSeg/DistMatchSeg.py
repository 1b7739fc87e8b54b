"""The DistMatchSeg module's entry for 3D Slicer."""

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# In a checkout the shared package lies beside this module's folder. Once installed, it lies beside this file.
CHECKOUT = Path(__file__).resolve().parents[1]
if (CHECKOUT / "shapecontour").is_dir() and str(CHECKOUT) not in sys.path:
    sys.path.insert(0, str(CHECKOUT))

from DistMatchSegLib.logic import DistMatchSegLogic  # noqa: E402
from DistMatchSegLib.widget import DistMatchSegWidget  # noqa: E402

from shapecontour.widgets import startup  # noqa: E402

__all__ = ["DistMatchSeg", "DistMatchSegLogic", "DistMatchSegWidget"]


class DistMatchSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("DistMatchSeg (daily CT)")
        parent.helpText = _(
            "Contours the prostate, rectum and bladder on each day's CT with a model of the patient's own earlier "
            "scans. Follow the numbered steps; Demo makes a simulated patient to try them on."
        )
        startup.describe(parent)
        slicer.app.connect("startupCompleted()", self._offer)

    def _offer(self) -> None:
        startup.offer_sample(self, "Daily CT phantom")
        startup.offer_rtstruct_loading()
