import os
from pathlib import Path
from unittest import mock

import pydicom
import slicer
from dicom_network import LOOPBACK, dcmtk, reserved_port, storescp
from DICOMLib import DICOMProcess
from driving import DailyTest, text_of


class Sending(DailyTest):
    def test_the_exported_rtstruct_is_sent_and_a_failure_is_never_called_a_success(self):
        if not dcmtk("storescu"):
            self.skipTest("needs DCMTK on the PATH")
        sending = self.panel.export.sending
        self.addCleanup(sending.destination.clear)

        def outcome_with_tools_in(folder):
            with mock.patch.object(
                DICOMProcess, "POSSIBLE_DCMTK_PATHS", [f"/{os.path.relpath(folder, slicer.app.slicerHome)}"]
            ):
                self.press(sending.button)
            return text_of(sending.message)

        self.contour_today("mean")
        tools, tps = Path(dcmtk("storescu")).parent, self.folder / "tps"
        with reserved_port() as port:
            sending.destination.text = f"TPS@{LOOPBACK}:{port}"
            self.settle()
            self.assertIn("Export an RTSTRUCT", sending.button.toolTip)
            self.press(self.panel.export.ui.export)
            self.assertIn("no storescu", outcome_with_tools_in(self.folder))
            self.assertIn("cannot be reached", outcome_with_tools_in(tools))
            with storescp(port, tps, "--abort-after"):
                self.assertIn("did not take", outcome_with_tools_in(tools))
            with storescp(port, tps):
                self.assertIn("TPS took 1", outcome_with_tools_in(tools))
        self.assertEqual(pydicom.dcmread(max(tps.iterdir())), pydicom.dcmread(*self.folder.glob("*.dcm")))
