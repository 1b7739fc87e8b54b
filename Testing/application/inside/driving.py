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
from shapecontour.phantom.pair import PhantomPair
from shapecontour.scene.jobs import run
from shapecontour.scene.volumes import add_volume

PATIENCE_SECONDS = 600
PAIR = PhantomPair()
TO_RAS = np.array([-1, -1, 1])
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


def rows_of(table):
    """By the text of the first column, then by the column's title."""
    titles = [table.horizontalHeaderItem(column).text() for column in range(table.columnCount)]
    return {
        table.item(row, 0).text(): {title: table.item(row, column) for column, title in enumerate(titles)}
        for row in range(table.rowCount)
    }


def shifted(*millimetres):
    """A new transform node."""
    node, matrix = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode"), np.eye(4)
    matrix[:3, 3] = millimetres
    slicer.util.updateTransformMatrixFromArray(node, matrix)
    return node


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

    def mouse(self, view_name, path, button="Left"):
        """Press at the first point of a slice view and let go at the last, through the view's own mouse handling."""
        widget = slicer.app.layoutManager().sliceWidget(view_name)
        widget.mrmlSliceNode().JumpSliceByOffsetting(*path[0])
        to_view = np.linalg.inv(slicer.util.arrayFromVTKMatrix(widget.mrmlSliceNode().GetXYToRAS()))
        interactor = widget.sliceView().interactor()
        for index, point in enumerate(path):
            interactor.SetEventPosition(*np.rint(to_view @ [*point, 1])[:2].astype(int).tolist())
            interactor.MouseMoveEvent()
            if index == 0:
                getattr(interactor, f"{button}ButtonPressEvent")()
            else:
                slicer.app.processEvents()
        getattr(interactor, f"{button}ButtonReleaseEvent")()
        self.settle()

    def click_at(self, view_name, ras, button="Left"):
        self.mouse(view_name, [ras], button)

    def visit(self, module):
        slicer.util.selectModule(module)
        slicer.app.processEvents()
        slicer.util.selectModule(self.module)
        self.settle()

    def paint(self, segmentation, segment_id, effect, **parameters):
        """Apply one of the Segment Editor's effects there, and come back."""
        self.press(self.panel.correction.ui.editor)
        editor = slicer.modules.segmenteditor.widgetRepresentation().self().editor
        editor.setSegmentationNode(segmentation)
        editor.setCurrentSegmentID(segment_id)
        editor.setActiveEffectByName(effect)
        for name, value in parameters.items():
            editor.activeEffect().setParameter(name, value)
        editor.activeEffect().self().onApply()
        editor.setActiveEffectByName("")
        slicer.util.selectModule(self.module)
        self.settle()

    @property
    def flags(self):
        return text_of(self.panel.review.ui.flags)

    @property
    def listed(self):
        return rows_of(self.panel.review.ui.structures)

    def surface_of(self, result, name="Prostate"):
        return self.logic.review(result)[name].structure.region

    def assert_fits_the_screen(self, last):
        """On a screen of 1080 pixels, with some for the window's title and the task bar."""
        window = slicer.util.mainWindow()
        window.resize(1920, 1010)
        probe = slicer.util.findChild(window, "DataProbeCollapsibleWidget")
        probe.collapsed = True
        area = last.parentWidget()
        while not area.inherits("QScrollArea"):
            area = area.parentWidget()
        for _ in range(20):
            slicer.app.processEvents()
        top, bottom = (each.mapTo(area.widget(), qt.QPoint()).y() for each in (self.ui.banner, last))
        self.assertLess(bottom + last.height - top, area.viewport().height)

    def reopen_scene(self):
        self.assertTrue(slicer.util.saveScene(path := str(self.folder / "scene.mrb")))
        slicer.mrmlScene.Clear(0)
        self.settle()
        slicer.util.loadScene(path)
        self.settle()


class DailyTest(PanelTest):
    module = "DistMatchSeg"

    def load_today(self, method="mean", folder=None):
        days, model = course()
        self.panel.model.load(model)
        self.settle()
        self.load(folder or days[1][0].parent)
        self.parameters.method = method

    def contour_today(self, method="regional", folder=None):
        self.load_today(method, folder)
        self.press(self.ui.fit)
        return self.parameters.result

    def volume_of(self, organ):
        return self.logic.review(self.parameters.result)[organ].volume_cc


class LinkedTest(PanelTest):
    module = "LinkedSSM"

    def load_pair(self):
        for scan in (PAIR.mri, PAIR.ct):
            run(add_volume(slicer.mrmlScene, scan, scan.source.name))
        self.settle()

    def shown_over_the_ct(self):
        return slicer.app.layoutManager().sliceWidget("LinkedFusion").sliceLogic().GetForegroundLayer().GetVolumeNode()
