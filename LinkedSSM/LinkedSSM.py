"""The LinkedSSM module's entry for 3D Slicer."""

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

from LinkedSSMLib.layout import add_layout  # noqa: E402
from LinkedSSMLib.logic import LinkedSSMLogic  # noqa: E402
from LinkedSSMLib.widget import LinkedSSMWidget  # noqa: E402

from shapecontour.widgets import startup  # noqa: E402

__all__ = ["LinkedSSM", "LinkedSSMLogic", "LinkedSSMWidget"]


class LinkedSSM(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("LinkedSSM (MRI and CT)")
        parent.helpText = _(
            "Contours the prostate on MRI, fuses the MRI with the planning CT, and puts the contour on the CT. "
            "Follow the numbered steps; Demo makes a simulated patient to try them on."
        )
        startup.describe(parent)
        slicer.app.connect("startupCompleted()", self._offer)

    def _offer(self) -> None:
        startup.offer_sample(self, "MRI and CT phantom")
        startup.offer_rtstruct_loading()
        add_layout()
