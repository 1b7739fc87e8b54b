"""What the daily panel shows once something has changed under a result."""

import shutil
from pathlib import Path

import dicom_cases
import numpy as np
import pydicom
import qt
import slicer
from DICOMLib import DICOMUtils
from driving import TO_RAS, DailyTest, course, nodes, shifted, text_of

from shapecontour.io.structure_file import open_structures
from shapecontour.io.structures import read_structures
from shapecontour.scene.segmentations import volume_of


class DailyChanges(DailyTest):
    def copy_of_today(self, name, **changes):
        """Without its contours."""
        folder = shutil.copytree(course()[0][1][0], self.folder / name)
        for file in folder.iterdir() if changes else ():
            dataset = pydicom.dcmread(file)
            dataset.update(changes)
            dataset.save_as(file)
        return folder

    def test_hardening_the_ct_outdates_its_result_with_or_without_a_visit_in_between(self):
        for is_visited in (False, True):
            slicer.mrmlScene.Clear(0)
            self.parameters.export_folder, self.parameters.pace = str(self.folder / str(is_visited)), 0.0
            self.contour_today()
            self.assertIn("No flags", self.flags)
            slicer.util.selectModule("Data")
            self.parameters.ct.SetAndObserveTransformNodeID(shifted(15, 0, 0).GetID())
            if is_visited:
                self.visit("Data")
                self.assertIn("No flags", self.flags)
            self.parameters.ct.HardenTransform()
            self.visit("Data")
            self.assertIn("Out of date", self.flags)
            self.assertIn("out of date", text_of(self.ui.banner))
            self.assertNotIn("Shift (mm)", self.listed["Prostate"])
            self.assertFalse(self.ui.accept.enabled or self.panel.correction.ui.place.enabled)

        self.parameters.export_ending = ".seg.nrrd"
        self.press(self.panel.export.ui.export)
        self.assertEqual(list(self.folder.glob("*/*.nrrd")), [])
        self.press(self.panel.export.permit)
        self.assertEqual(open_structures(next(self.folder.glob("*/*.nrrd"))).flags[0].code, "out-of-date")
        self.press(self.ui.fit)
        self.assertIn("No flags", self.flags)

    def test_a_rescan_from_the_dicom_browser_does_not_train_with_the_planning_contours(self):
        (planning, contours), (rescan, _) = course()[0]
        with DICOMUtils.TemporaryDICOMDatabase(str(self.folder / "database")) as database:
            for folder in (planning.parent, rescan):
                DICOMUtils.importDicom(str(folder), database)
            uids = [pydicom.dcmread(file).SeriesInstanceUID for file in (contours, next(rescan.iterdir()))]
            for uid in uids:
                DICOMUtils.loadSeriesByUID([uid])
                self.settle()
        # The RTSTRUCT has brought its scan with it.
        [case], other = self.parameters.cases, self.parameters.ct
        self.assertIs(volume_of(case["ct_structures"]), case["ct"])
        self.assertIn("PHANTOM-COURSE-0)\nCT 2026-03-03", text_of(self.ui.banner))
        self.parameters.cases = [{**case, "ct": other}]
        self.settle()
        self.press(self.panel.training.ui.train)
        self.assertIn("another frame of reference", text_of(self.panel.training.message))
        self.assertIsNone(self.parameters.model)

    def test_an_rtstruct_chosen_with_its_scan_in_the_browser_loads_onto_that_scan(self):
        with DICOMUtils.TemporaryDICOMDatabase(str(self.folder / "database")) as database:
            DICOMUtils.importDicom(str(course()[0][0][0].parent), database)
            DICOMUtils.loadPatientByUID(database.patients()[0])
            self.settle()
        [scan], [drawn] = nodes("vtkMRMLScalarVolumeNode"), nodes("vtkMRMLSegmentationNode")
        tree = slicer.mrmlScene.GetSubjectHierarchyNode()
        self.assertEqual(*(tree.GetItemParent(tree.GetItemByDataNode(node)) for node in (scan, drawn)))
        self.assertEqual(self.parameters.cases, [{"ct": scan, "ct_structures": drawn}])

    def test_painting_outdates_the_file_and_the_mark_and_erasing_is_flagged(self):
        result, export = self.contour_today(), self.panel.export
        for name in ("Prostate", "Rectum"):
            self.listed[name]["Reviewed"].setCheckState(qt.Qt.Checked)
            self.settle()
        self.press(export.ui.export)
        self.assertRegex(text_of(export.ui.files), "^Wrote")
        self.paint(result, "Structure_1", "Margin", MarginSizeMm=-1.5)
        self.assertRegex(text_of(export.ui.files), "^Out of date")
        marks = [row["Reviewed"].checkState() == qt.Qt.Checked for row in self.listed.values()]
        self.assertEqual(marks, [False, True, False])

        self.paint(result, "Structure_1", "Logical operators", Operation="CLEAR")
        self.assertIn("Prostate has been erased", self.flags)
        self.press(export.ui.export)
        written = pydicom.dcmread(sorted(self.folder.glob("*.dcm"))[-1])
        self.assertIn("[missing-structure: Prostate]", written.StructureSetDescription)

    def test_allowing_another_patient_holds_for_one_job_and_is_flagged(self):
        self.load(self.copy_of_today("b", PatientID="B", PatientName="Roe^Richard", StudyInstanceUID="1.2.3"))
        self.panel.model.load(course()[1])
        self.settle()
        self.assertRegex(text_of(self.ui.banner), r"(?s)Roe, Richard \(B\).*model is another patient's")
        self.press(self.ui.fit)
        self.assertRegex(text_of(self.panel.fitting.message), 'different patients.*click "Allow different IDs')
        self.press(self.panel.fitting.permit)
        self.assertIn("different patient IDs", self.flags)
        self.press(self.ui.fit)
        self.assertEqual(len(self.logic.results()), 1)
        self.parameters.ct = None
        self.settle()
        self.assertTrue(self.panel.fitting.permit.isHidden())

    def test_nothing_of_one_patient_stays_beside_anothers_images(self):
        self.load(course()[0][0][0].parent)
        result, first = self.contour_today("mean"), self.parameters.ct
        self.load(dicom_cases.save_series(dicom_cases.ct_slices(), self.folder / "other"))
        self.assertEqual((self.parameters.result, self.parameters.model, self.parameters.cases), (None, None, []))
        self.assertEqual((self.listed, self.flags, result.GetDisplayVisibility()), ({}, "", 0))
        other, self.parameters.ct = self.parameters.ct, first
        self.settle()
        self.assertTrue(result.GetDisplayVisibility())
        slicer.util.setSliceViewerLayers(background=other)
        self.settle()
        self.assertIn("views show another patient", text_of(self.ui.banner))
        self.assertFalse(result.GetDisplayVisibility())

    def test_a_corrected_scene_is_exported_once_its_moved_series_is_loaded_again(self):
        mesh = self.surface_of(self.contour_today("mean", series := self.copy_of_today("before")))
        self.press(self.panel.correction.ui.place)
        self.click_at("Red", (mesh.vertices[mesh.vertices[:, 0].argmax()] + [5, 0, 0]) * TO_RAS)
        corrected = self.volume_of("Prostate")
        series = series.rename(self.folder / "after")
        self.reopen_scene()
        self.press(self.panel.export.ui.export)
        self.assertIn("Load the series again", text_of(self.panel.export.message))
        self.load(series)
        self.press(self.panel.export.ui.export)
        self.assertEqual(len(nodes("vtkMRMLScalarVolumeNode")), 1)
        self.assertAlmostEqual(read_structures(next(self.folder.glob("*.dcm")))[0].volume_cc, corrected, delta=0.5)

    def test_points_still_correct_after_accept_and_reopening_and_outlive_a_second_run(self):
        result = self.contour_today()
        mesh, rectum = self.surface_of(result), self.surface_of(result, "Rectum")
        self.press(self.ui.accept)
        self.reopen_scene()
        point = mesh.vertices[mesh.vertices[:, 0].argmax()] + [4, 0, 0]
        self.press(self.panel.correction.ui.place)
        self.click_at("Red", point * TO_RAS)
        self.assertLess(np.abs(self.surface_of(self.parameters.result, "Rectum").vertices - rectum.vertices).max(), 0.5)
        for _ in range(2):
            self.assertLess(abs(self.surface_of(self.parameters.result).signed_distance(point[None])[0]), 1.0)
            self.press(self.ui.fit)

    def test_the_users_layout_outlives_a_visit_to_another_module(self):
        manager, own = slicer.app.layoutManager(), slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView
        self.addCleanup(manager.setLayout, manager.layout)
        self.contour_today("mean")
        manager.setLayout(own)
        self.visit("Data")
        self.assertEqual(manager.layout, own)

    def test_a_scene_of_format_1_opens_in_both_panels(self):
        slicer.util.loadScene(str(Path(__file__).parents[2] / "scene" / "stored" / "format-1.mrb"))
        self.settle()
        self.assertEqual((self.listed["Prostate"]["cc"].text(), self.ui.days.rowCount), ("31.0", 2))
        self.assertIn("No flags", self.flags)
        self.assertTrue(self.panel.correction.ui.clear.enabled and self.panel.correction.ui.place.enabled)
        slicer.util.selectModule("LinkedSSM")
        self.panel = slicer.util.getModuleWidget("LinkedSSM")
        self.settle()
        self.assertEqual([row["cc"].text() for row in self.listed.values()], ["27.2", "28.3"])
        self.assertIn("No flags", self.flags)
        self.assertEqual(self.panel.ui.pairs.rowCount, 12)
