"""What the MRI and CT panel shows once the fusion, or a scan, has changed."""

import shutil
from pathlib import Path

import numpy as np
import slicer
from driving import PAIR, TO_RAS, LinkedTest, shifted, text_of

from shapecontour.scene.volumes import files_of


class LinkedChanges(LinkedTest):
    def contour_pair(self):
        self.load_pair()
        self.press(self.ui.fit)
        self.assertIn("No flags", self.flags)
        return self.surface_of(self.parameters.result).centroid

    def test_hardening_the_mri_under_its_fusion_outdates_the_fusion_and_the_contours(self):
        self.contour_pair()
        self.parameters.mri.SetAndObserveTransformNodeID(self.parameters.transform.GetID())
        self.settle()
        self.assertIn("No flags", self.flags)
        self.parameters.mri.HardenTransform()
        self.settle()
        self.assertIn("Out of date", self.flags)
        self.assertIn("Out of date", text_of(self.ui.fusionFlags))
        self.assertEqual((self.ui.fit.enabled, self.ui.fuseStep.collapsed), (False, False))
        self.assertIsNone(self.shown_over_the_ct())

    def test_the_cts_contour_goes_where_a_moved_or_nudged_fusion_shows_the_mri(self):
        before = self.contour_pair()
        self.parameters.transform.SetAndObserveTransformNodeID(shifted(8, 0, 0).GetID())
        self.settle()
        self.assertIn("Out of date", self.flags)
        self.press(self.ui.fit)
        np.testing.assert_allclose(
            (self.surface_of(self.parameters.result).centroid - before) * TO_RAS, [8, 0, 0], atol=0.1
        )
        self.assertIn("Check this", self.flags)
        self.ui.shiftR.value, self.ui.shiftS.value = -8, 1
        self.settle()
        self.assertIn("Out of date", self.flags)
        self.press(self.ui.fit)
        self.reopen_scene()
        np.testing.assert_allclose(self.surface_of(self.parameters.result).centroid - before, [0, 0, 1], atol=0.1)
        self.assertEqual((self.ui.shiftR.value, "Out of date" in self.flags), (-8, False))

    def test_a_second_fusion_outdates_the_contour_and_the_next_keeps_its_points(self):
        self.contour_pair()
        first, mesh = self.parameters.result, self.surface_of(self.panel.reviewed()[0][0])
        point = mesh.vertices[mesh.vertices[:, 0].argmax()] + [5, 0, 0]
        self.press(self.panel.correction.ui.place)
        self.click_at("LinkedMRI", point * TO_RAS)
        self.press(self.ui.fuse)
        self.assertIn("Out of date", self.flags)
        self.press(self.ui.fit)
        self.assertIsNot(self.parameters.result, first)
        self.assertLess(abs(self.surface_of(self.panel.reviewed()[0][0]).signed_distance(point[None])[0]), 1.0)
        second, self.parameters.result = self.parameters.transform, first
        self.settle()
        self.assertIsNot(self.parameters.transform, second)
        self.assertNotIn("Out of date", self.flags)

    def test_a_refused_mri_export_does_not_hold_up_the_cts(self):
        self.panel.loading.load_demo()
        self.settle()
        self.press(self.ui.fit)
        shutil.rmtree(Path(files_of(self.parameters.mri)[0]).parent)
        self.press(self.panel.export.ui.export)
        self.assertIn("DICOM files are gone", text_of(self.panel.export.message))
        self.assertEqual(["_CT_" in file.name for file in self.folder.glob("*.dcm")], [True])

    def test_scrolling_either_scan_brings_the_other_to_the_same_anatomy(self):
        self.load_pair()
        self.press(self.ui.fuse)
        manager, on_ct = slicer.app.layoutManager(), PAIR.ct_gland.centroid + np.array([6, 6, 9])
        points = {"CT": on_ct * TO_RAS, "MRI": PAIR.ct_to_mri(on_ct) * TO_RAS}

        def gap(view, scan):
            normal, origin = slicer.util.arrayFromVTKMatrix(manager.sliceWidget(view).mrmlSliceNode().GetSliceToRAS())[
                :3, 2:
            ].T
            return abs((points[scan] - origin) @ normal)

        for plane, moved, other in (("", "MRI", "CT"), ("Sagittal", "CT", "MRI"), ("Coronal", "MRI", "CT")):
            self.assertGreater(gap(f"Linked{other}{plane}", other), 2.5)
            manager.sliceWidget(f"Linked{moved}{plane}").mrmlSliceNode().JumpSliceByOffsetting(*points[moved])
            self.assertLess(gap(f"Linked{other}{plane}", other), 2.5)
        self.assertLess(gap("LinkedFusion", "CT"), 2.5)

    def test_the_daily_panel_gives_the_users_layout_back(self):
        manager, own = slicer.app.layoutManager(), slicer.vtkMRMLLayoutNode.SlicerLayoutConventionalView
        manager.setLayout(own)
        self.load_pair()
        self.assertNotEqual(manager.layout, own)
        slicer.util.selectModule("DistMatchSeg")
        self.wait_until(lambda: slicer.util.getModuleWidget("DistMatchSeg").is_idle)
        self.assertEqual(manager.layout, own)
