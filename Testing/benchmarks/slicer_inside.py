"""The half of the Slicer benchmark that runs inside the application."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import qt
import slicer

from shapecontour.scene.markups import set_points
from shapecontour.scene.segmentations import volume_of


class Stopwatch:
    def __init__(self, module, folder):
        slicer.mrmlScene.Clear(0)
        slicer.util.selectModule(module)
        self.panel, self.rows = slicer.util.getModuleWidget(module), []
        self.parameters = self.panel.logic.parameters
        self.parameters.export_folder, self.parameters.pace = str(folder), 0.0
        self.settle()

    def settle(self):
        self.time("", "", self.panel.refresh_soon)
        self.rows.pop()

    def time(self, job, size, action, until=None):
        """A freeze is the processor time between two ticks of a 5 ms timer, so other load does not count."""
        loop, timer, ticks = qt.QEventLoop(), qt.QTimer(), [time.process_time()]

        def tick():
            ticks.append(time.process_time())
            if (until or (lambda: self.panel.is_idle))():
                loop.quit()

        timer.timeout.connect(tick)
        timer.start(5)
        action()
        loop.exec_()
        timer.stop()
        if errors := [part.message.text for part in self.panel.parts if "220, 50, 50" in part.message.styleSheet]:
            raise RuntimeError(errors)
        self.rows.append([job, size, ticks[-1] - ticks[0], max(np.diff(ticks))])

    def fit(self, size):
        panel = self.panel
        self.time("Contour, not animated", size, panel.ui.fit.click)
        self.parameters.pace = 0.001
        self.time("Contour, every step drawn", size, panel.ui.fit.click)
        target = panel.logic.targets(self.parameters.result)[0]
        mesh = panel.logic.review(target.segmentation).findings[target.segment_id].structure.region
        point = (mesh.vertices + 4 * mesh.normals)[[mesh.vertices[:, 0].argmax()]]
        points, before = panel.correction.list_for(target), self.parameters.result.GetAttribute("ShapeContour.Points")
        self.settle()
        self.time(
            "Correct with a point",
            size,
            lambda: set_points(points, point, volume_of(target.segmentation)),
            lambda: self.parameters.result.GetAttribute("ShapeContour.Points") != before,
        )
        self.time("Measure and review", size, panel.refresh_soon)
        self.time("Export", size, panel.export.ui.export.click)


def daily(size, case, folder):
    watch = Stopwatch("DistMatchSeg", folder)
    watch.time("Load the series and its RTSTRUCT", size, lambda: watch.panel.loading.load_folder(case))
    if "50 structures" not in size:
        watch.time("Train on 1 scan", size, watch.panel.training.ui.train.click)
        watch.parameters.ct = watch.parameters.cases[0]["ct"]
        watch.settle()
        watch.fit(size)
    return watch.rows


def many_days(days, folder):
    watch = Stopwatch("DistMatchSeg", folder)
    watch.parameters.label_names = "Prostate, Rectum, Bladder"
    watch.parameters.cases = [{"ct": f"{day}/ct.nii.gz", "ct_structures": f"{day}/labels.nii.gz"} for day in days]
    watch.settle()
    watch.time(f"Train on {len(days)} scans", "288 x 240 x 72, from files", watch.panel.training.ui.train.click)
    return watch.rows


def linked(plan, folder):
    alone = Stopwatch("LinkedSSM", folder)
    alone.time("Load the series", "MRI", lambda: alone.panel.loading.load_folder(Path(plan["mri"])))
    alone.fit("MRI")
    both, size = Stopwatch("LinkedSSM", folder), "Simulated MRI and CT"
    files = [Path(plan["pair"], name) for name in ("diagnostic_mri.nii.gz", "ct.nii.gz")]
    both.time("Load the files", size, lambda: both.panel.loading.load_files(files))
    both.time("Fuse automatically", size, both.panel.ui.fuse.click)
    both.fit(size)
    return alone.rows + both.rows


def rows_of(plan, folder):
    rows = [row for size, case in plan["cases"].items() for row in daily(size, Path(case), folder)]
    return rows + (many_days(plan["days"], folder) if plan["days"] else []) + linked(plan, folder)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    plan = json.loads((folder / "plan.json").read_text("utf-8"))
    drawn = rows_of(plan, folder)
    with slicer.util.RenderBlocker():
        paused = rows_of(plan, folder)
    (folder / "times.json").write_text(json.dumps([drawn, paused]))
    slicer.util.exit(0)
