"""Using a panel as its user does."""

import functools
import sys
import tempfile
import time
import traceback
import unittest
from pathlib import Path

import numpy as np
import qt
import slicer

from shapecontour import distmatch
from shapecontour.distmatch.demo import write_phantom_day

PATIENCE_SECONDS = 600
SCRATCH = tempfile.TemporaryDirectory()


@functools.cache
def course():
    """Two phantom days as DICOM, each as (series, RTSTRUCT), and the file of a model of the first."""
    folder = Path(SCRATCH.name, "course")
    days = [write_phantom_day(day, folder) for day in range(2)]
    distmatch.save_model(distmatch.train(distmatch.CaseFiles(days[:1])), folder / "first.model")
    return days, folder / "first.model"


def text_of(label):
    return label.text.replace("\u200b", "") if not label.isHidden() else ""


def cells_of(table):
    """By row name."""
    return {
        table.verticalHeaderItem(row).text(): [table.item(row, column).text() for column in range(table.columnCount)]
        for row in range(table.rowCount)
    }


def nodes(class_name):
    return slicer.util.getNodesByClass(class_name)


class PanelTest(unittest.TestCase):
    module = ""

    def setUp(self):
        slicer.mrmlScene.Clear(0)
        # An exception in a slot goes here and not to the caller.
        self.exceptions, hook = [], sys.excepthook
        sys.excepthook = lambda *raised: self.exceptions.append("".join(traceback.format_exception(*raised)))
        self.addCleanup(setattr, sys, "excepthook", hook)
        self.folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
        slicer.util.selectModule(self.module)
        self.panel = slicer.util.getModuleWidget(self.module)
        self.ui, self.logic, self.parameters = self.panel.ui, self.panel.logic, self.panel.logic.parameters
        self.parameters.export_folder, self.parameters.pace = str(self.folder), 0.0
        self.settle()

    def tearDown(self):
        self._watcher = None
        slicer.mrmlScene.Clear(0)
        self.settle()
        self.assertEqual(self.exceptions, [])

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            self.assertEqual(self.exceptions, [])
            self.assertLess(time.monotonic(), deadline, "the panel did not get there")
            slicer.app.processEvents()
            time.sleep(0.002)

    def settle(self):
        self.wait_until(lambda: self.panel.is_idle)

    def press(self, button, answer=None, settle=True):
        self.assertTrue(button.enabled, f"{button.name} is disabled: {button.toolTip}")
        if answer:
            self.answer(answer)
        button.click()
        if settle:
            self.settle()

    def answer(self, action):
        """Press that button of the next dialog. Its text is then in `self.asked`."""

        def look():
            if dialog := slicer.app.activeModalWidget():
                self._watcher.stop()
                self.asked = dialog.findChildren(qt.QLabel)[0].text
                next(
                    each for each in dialog.findChildren(qt.QPushButton) if action in each.text.replace("&", "")
                ).click()

        self.asked, self._watcher = "", qt.QTimer()
        self._watcher.timeout.connect(look)
        self._watcher.start(20)

    def load(self, folder):
        self.panel.loading.load_folder(folder)
        self.settle()

    def click_at(self, view_name, ras):
        """Click at a point in a slice view, through the view's own mouse handling."""
        widget = slicer.app.layoutManager().sliceWidget(view_name)
        widget.mrmlSliceNode().JumpSliceByOffsetting(*ras)
        to_view = np.linalg.inv(slicer.util.arrayFromVTKMatrix(widget.mrmlSliceNode().GetXYToRAS()))
        x, y = np.rint(to_view @ [*ras, 1])[:2].astype(int).tolist()
        interactor = widget.sliceView().interactor()
        interactor.SetEventPosition(x, y)
        for event in (interactor.MouseMoveEvent, interactor.LeftButtonPressEvent, interactor.LeftButtonReleaseEvent):
            event()
        self.settle()

    def reopen_scene(self):
        self.assertTrue(slicer.util.saveScene(path := str(self.folder / "scene.mrb")))
        slicer.mrmlScene.Clear(0)
        self.settle()
        slicer.util.loadScene(path)
        self.settle()
