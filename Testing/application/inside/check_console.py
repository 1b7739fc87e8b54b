import contextlib
import io

import slicer
from application.examples import example, write_patient
from driving import PanelTest

from shapecontour.io.structures import read_structures


class Console(PanelTest):
    module = "DistMatchSeg"

    def test_the_console_examples_run_as_the_manual_prints_them(self):
        write_patient(self.folder / "patient")
        with contextlib.chdir(self.folder), contextlib.redirect_stdout(io.StringIO()):
            for heading in ("Daily CT in the console", "MRI and CT in the console"):
                exec(example(heading), {"slicer": slicer})
        self.assertEqual(
            [each.name for each in read_structures(self.folder / "today.dcm")], ["Prostate", "Rectum", "Bladder"]
        )
        self.assertGreater(read_structures(self.folder / "prostate.dcm")[0].region.volume_cc, 15)
