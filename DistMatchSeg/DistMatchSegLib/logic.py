"""The daily-CT jobs on the application's scene."""

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from shapecontour.scene.daily import DailyLogic


class DistMatchSegLogic(DailyLogic, ScriptedLoadableModuleLogic):
    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        DailyLogic.__init__(self, slicer.mrmlScene)
