import shutil

import dicom_cases
import numpy as np
import pydicom
import qt
import slicer
from DICOMLib import DICOMUtils
from driving import TO_RAS, DailyTest, cells_of, course, nodes, text_of

from shapecontour import distmatch
from shapecontour.io.structures import read_structures
from shapecontour.scene.jobs import run
from shapecontour.scene.nodes import remember
from shapecontour.scene.volumes import scan_of


class DailyPanel(DailyTest):
    def test_a_new_user_gets_from_two_folders_to_an_rtstruct_and_a_model_that_has_learned(self):
        (planning, _), (today, truth) = course()[0]
        self.assertIn("Load the planning CT", text_of(self.panel.training.hint))
        self.assertIn("Train or load a model", self.ui.fit.toolTip)
        self.load(planning.parent)
        self.press(self.panel.training.ui.train)
        self.load(today.parent)
        self.press(self.ui.fit)
        measures = cells_of(self.panel.review.ui.table)
        self.assertGreater(min(map(float, measures["Dice"])), 0.85)
        self.assertRegex(self.listed["Prostate"]["Shift (mm)"].text(), r"^[\d.]+[RL] [\d.]+[AP] [\d.]+[IS]$")
        for colouring in ("uncertainty", "error"):
            self.parameters.colouring = colouring
            self.settle()
            shown = [node.GetDisplayNode() for node in self.panel.review.colouring.surfaces.nodes.values()]
            self.assertEqual([display.GetScalarVisibility() for display in shown], [1, 1, 1])

        self.press(self.panel.export.ui.export)
        self.press(self.panel.export.ui.export)
        first, _ = sorted(self.folder.glob("*.dcm"))
        self.assertEqual(*(pydicom.dcmread(file).StudyInstanceUID for file in (first, truth)))
        self.assertAlmostEqual(
            read_structures(first)[0].region.volume_cc, float(self.listed["Prostate"]["cc"].text()), delta=1
        )

        self.press(self.ui.accept)
        self.panel.model.save(self.folder / "two.model")
        self.settle()
        self.assertEqual(len(distmatch.load_model(self.folder / "two.model").days), 2)
        self.ui.modelStep.collapsed = self.panel.model.ui.modes.collapsed = False
        self.settle()
        mean = slicer.util.arrayFromModelPoints(self.panel.model.sketch.nodes["Bladder"]).copy()
        self.panel.model.sliders[0].value = 2
        self.settle()
        self.assertGreater(
            np.abs(slicer.util.arrayFromModelPoints(self.panel.model.sketch.nodes["Bladder"]) - mean).max(), 1
        )
        self.panel.model.ui.modes.collapsed = True
        self.ui.days.selectRow(1)
        self.settle()
        self.press(self.ui.removeDay, answer="Take it out")
        self.assertEqual(self.ui.days.rowCount, 1)

    def test_a_fit_can_be_paused_stepped_and_cancelled(self):
        self.load_today("regional")
        self.parameters.pace, activity, live = 0.01, self.panel.activity.ui, self.panel.stage.live
        self.press(self.ui.fit, settle=False)
        self.wait_until(lambda: self.panel.runner.run)
        shapes = []
        for _ in range(3):
            self.press(activity.step, settle=False)
            self.wait_until(lambda: self.panel.runner.run.paused)
            shapes.append(slicer.util.arrayFromModelPoints(live.nodes["Prostate"]).copy())
        self.assertGreater(np.abs(shapes[1] - shapes[0]).max(), 0.1)
        self.assertEqual(activity.chart.chart().GetPlot(0).GetInput().GetNumberOfRows(), 2)
        self.assertIn("has to finish first", self.panel.export.ui.export.toolTip + self.ui.fit.toolTip)
        self.press(activity.cancel)
        self.assertEqual((self.logic.results(), live.nodes), ([], {}))
        self.assertIn("cancelled", text_of(self.panel.fitting.message))

    def test_deleting_the_scan_or_closing_the_scene_stops_a_fit(self):
        for interrupt in (lambda: slicer.mrmlScene.RemoveNode(self.parameters.ct), lambda: slicer.mrmlScene.Clear(0)):
            self.load_today("regional")
            self.parameters.pace = 0.01
            self.press(self.ui.fit, settle=False)
            self.wait_until(lambda: self.panel.stage.live.nodes)
            interrupt()
            self.settle()
            self.assertEqual((self.logic.results(), self.panel.stage.live.nodes), ([], {}))
            self.assertIsNone(self.parameters.ct)

    def test_a_click_moves_the_contour_and_undo_moves_it_back(self):
        self.load_today()
        self.press(self.ui.fit)
        mesh, before = (
            self.logic.review(self.parameters.result)["Prostate"].structure.region,
            self.volume_of("Prostate"),
        )
        point = mesh.vertices[mesh.vertices[:, 0].argmax()] + [5, 0, 0]
        self.press(self.panel.correction.ui.place)
        self.click_at("Red", point * TO_RAS)
        corrected = self.logic.review(self.parameters.result)["Prostate"].structure.region
        self.assertLess(abs(corrected.signed_distance(point[None])[0]), 1.0)
        self.click_at("Red", np.add(point, [60, 0, 0]) * TO_RAS)
        self.assertIn("mm", text_of(self.panel.correction.message))
        self.assertAlmostEqual(self.volume_of("Prostate"), corrected.volume_cc)
        self.press(self.panel.correction.ui.undo)
        self.assertAlmostEqual(self.volume_of("Prostate"), before)

    def test_an_edit_in_the_segment_editor_is_exported_and_survives_a_second_run_and_a_saved_scene(self):
        self.load_today()
        self.press(self.ui.fit)
        edited, before = self.parameters.result, self.volume_of("Prostate")
        self.paint(edited, "Structure_1", "Margin", MarginSizeMm=-3)
        self.assertIn("edited by hand", text_of(self.panel.correction.hint))
        self.press(self.ui.fit)
        self.assertIsNot(self.parameters.result, edited)
        self.parameters.result = edited
        self.reopen_scene()
        self.assertEqual((self.ui.method.currentIndex, self.ui.days.rowCount), (2, 1))
        self.assertIs(self.ui.ct.currentNode(), nodes("vtkMRMLScalarVolumeNode")[0])
        self.press(self.panel.export.ui.export)
        prostate, rectum, _ = read_structures(next(self.folder.glob("*.dcm")))
        self.assertLess(prostate.region.volume_cc, 0.8 * before)
        self.assertEqual((prostate.corrected, rectum.corrected), (True, False))

    def test_a_flagged_result_is_added_only_after_a_yes(self):
        self.load_today()
        self.press(self.ui.fit)
        remember(self.parameters.result, "Flags", ["The <b>match</b> is poor."])
        self.press(self.ui.accept)
        self.assertIn("The <b>match</b> is poor.", text_of(self.panel.learning.message))
        self.assertEqual(self.ui.days.rowCount, 1)
        self.press(self.panel.learning.permit)
        self.assertEqual(self.ui.days.rowCount, 2)

    def test_several_series_are_listed_with_the_ct_ticked(self):
        dicom_cases.save_series(
            dicom_cases.ct_slices() + dicom_cases.ct_slices(series="1.2.3.4", Modality="MR"), self.folder
        )
        dicom_cases.save(dicom_cases.rtstruct({"prostata": dicom_cases.cylinder()}), self.folder / "rs.dcm")
        self.answer("Load")
        self.load(self.folder)
        self.assertIn("Which series", self.asked)
        self.assertEqual([len(nodes(f"vtkMRML{kind}Node")) for kind in ("ScalarVolume", "Segmentation")], [1, 1])

    def test_a_series_from_the_dicom_browser_is_picked_and_exported_on_its_own_slices(self):
        days, model = course()
        series = shutil.copytree(days[1][0], self.folder / "ct")
        # Without one slice, Slicer spaces the rest evenly and mends that with a transform.
        (series / "CT0004.dcm").unlink()
        self.panel.model.load(model)
        with DICOMUtils.TemporaryDICOMDatabase(str(self.folder / "database")) as database:
            DICOMUtils.importDicom(str(series), database)
            DICOMUtils.loadPatientByUID(database.patients()[0])
            self.settle()
            self.assertIsNotNone(self.parameters.ct.GetParentTransformNode())
            self.assertEqual(run(scan_of(self.parameters.ct)).source.patient_id, "PHANTOM-COURSE-0")
            self.press(self.ui.fit)
            self.assertIn("Slices are missing", text_of(self.panel.review.ui.flags))
            self.press(self.panel.export.ui.export)
        written, true = (read_structures(file)[0].region for file in (next(self.folder.glob("*.dcm")), days[1][1]))
        self.assertLess(np.linalg.norm(written.centroid - true.centroid), 1.5)

    def test_a_case_is_added_by_its_files_and_edited_in_a_dialog(self):
        training, (series, contours) = self.panel.training, course()[0][0]
        files = {"ct": next(series.iterdir()), "ct_structures": contours}

        def fill_in():
            fields = slicer.app.activeModalWidget().findChildren("ctkPathLineEdit")
            for field, path in zip(fields, files.values(), strict=True):
                field.currentPath = str(path)
            self.answer("OK")

        qt.QTimer.singleShot(0, fill_in)
        self.press(training.ui.add)
        self.assertEqual(self.parameters.cases, [files])
        self.answer("OK")
        training.ui.table.cellDoubleClicked(0, 0)
        self.assertIn("Choose each part", self.asked)
        self.assertEqual(self.parameters.cases, [files])
        self.press(training.ui.train)
        self.assertIsNotNone(self.parameters.model)

    def test_a_validation_study_starts_from_the_panel(self):
        rows = "".join(f"P1,{series},{contours}\n" for series, contours in course()[0])
        (self.folder / "cohort.csv").write_text(f"patient,ct,ct_structures\n{rows}")
        self.parameters.study_table = str(self.folder / "cohort.csv")
        self.settle()
        self.press(self.panel.study.ui.start)
        self.assertTrue((self.folder / "cohort-validation" / "report.html").is_file())
        self.assertTrue(self.panel.study.ui.report.enabled)
