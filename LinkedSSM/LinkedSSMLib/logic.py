"""The MRI and CT jobs on the application's scene."""

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from shapecontour.scene.linked import LinkedLogic


class LinkedSSMLogic(LinkedLogic, ScriptedLoadableModuleLogic):
    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        LinkedLogic.__init__(self, slicer.mrmlScene)
