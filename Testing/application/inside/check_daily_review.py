"""Looking through a daily result, and choosing what is written."""

import numpy as np
import pydicom
import qt
import slicer
from distmatch.clinical_set import planned_set
from driving import TO_RAS, DailyTest, cells_of, course, rows_of, text_of

from shapecontour.io.images import read_image
from shapecontour.io.structures import read_structures, write_structures
from shapecontour.phantom.course import phantom_day


class DailyReview(DailyTest):
    def test_the_planning_day_lies_over_today_on_bone_and_serves_as_a_reference(self):
        self.load(course()[0][0][0].parent)
        planned = self.parameters.cases[0]["ct_structures"]
        result = self.contour_today()
        self.press(self.ui.showPlanning)
        layers = slicer.app.layoutManager().sliceWidget("Red").sliceLogic()
        self.assertIs(layers.GetForegroundLayer().GetVolumeNode(), self.panel.planning.overlay)
        self.assertEqual(text_of(self.panel.planning.message), "")
        finding = self.logic.review(result)["Prostate"]
        outline = slicer.util.arrayFromModelPoints(self.panel.planning.sketch.nodes["Prostate"]) * TO_RAS
        apart = np.linalg.norm(finding.structure.region.vertices.mean(0) - outline.mean(0))
        self.assertAlmostEqual(apart, np.linalg.norm(finding.shift), delta=1)
        before, now = (read_structures(contours)[2].volume_cc for _, contours in course()[0])
        self.assertAlmostEqual(float(self.listed["Bladder"]["Change"].text()[:-1]), 100 * (now / before - 1), delta=8)

        self.parameters.reference, self.parameters.show_reference = planned, True
        self.settle()
        self.assertGreater(float(cells_of(self.panel.review.ui.table)["Dice"][0]), 0.6)
        self.assertIn("aligned on bone", text_of(self.panel.review.message))
        self.assertEqual((len(self.panel.review.colouring.references.nodes), planned.GetDisplayVisibility()), (3, 0))
        self.press(self.ui.showPlanning)
        self.assertIsNone(layers.GetForegroundLayer().GetVolumeNode())

    def test_the_list_hides_a_structure_and_the_button_finds_its_least_certain_slice(self):
        result, review = self.contour_today(), self.panel.review
        self.listed["Bladder"]["Structure"].setCheckState(qt.Qt.Unchecked)
        self.assertFalse(result.GetDisplayNode().GetSegmentVisibility("Structure_3"))
        review.ui.structures.selectRow(1)
        rectum, heights = self.logic.review(result)["Rectum"].structure, []
        for _ in range(2):
            self.press(review.ui.leastCertain)
            heights.append(slicer.app.layoutManager().sliceWidget("Red").mrmlSliceNode().GetSliceOffset())
        errors = [rectum.uncertainty[abs(rectum.region.vertices[:, 2] - height) < 1.5].mean() for height in heights]
        self.assertGreater(errors[0], errors[1])
        self.assertGreater(errors[1], rectum.uncertainty.mean())
        self.assertEqual(self.panel.correction.ui.target.currentText, "Rectum")

    def test_a_stroke_moves_the_contour_along_its_length_and_is_undone_as_one(self):
        mesh, before = self.surface_of(self.contour_today("mean")), self.volume_of("Prostate")
        edge = mesh.vertices[mesh.vertices[:, 0].argmax()]
        stroke = edge + np.array([[4, along, 0] for along in range(-9, 10)])
        self.press(self.panel.correction.ui.place)
        self.mouse("Red", stroke * TO_RAS)
        self.assertLess(np.abs(self.surface_of(self.parameters.result).signed_distance(stroke)).max(), 1.0)
        self.click_at("Red", edge * TO_RAS, "Right")
        self.assertFalse(self.panel.correction.ui.place.checked)
        self.press(self.panel.correction.ui.undo)
        self.assertAlmostEqual(self.volume_of("Prostate"), before)

    def test_the_export_takes_a_label_and_the_ticked_structures_and_all_fits_one_screen(self):
        self.contour_today()
        export = self.panel.export.ui
        export.label.text = "Fraction 2"
        export.structures.setCheckState(export.structures.model().index(1, 0), qt.Qt.Unchecked)
        self.press(export.export)
        [written] = self.folder.glob("*.dcm")
        self.assertEqual(pydicom.dcmread(written).StructureSetLabel, "Fraction 2")
        self.assertEqual([each.name for each in read_structures(written)], ["Prostate", "Bladder"])
        self.assert_fits_the_screen(self.ui.accept)

    def test_a_flagged_result_that_is_loaded_is_known_and_trained_on_only_after_a_yes(self):
        self.logic.export(self.contour_today("mean"), written := self.folder / "mean.dcm")
        slicer.mrmlScene.Clear(0)
        self.load(course()[0][1][0])
        self.panel.loading.load_files([written])
        self.settle()
        self.assertIn("nobody has edited", text_of(self.panel.loading.message))
        training = self.panel.training
        self.assertIn("(unedited result, flagged)", training.ui.table.item(0, 1).text())
        self.press(training.ui.train)
        self.assertRegex(text_of(training.message), 'mean shapes.*click "Train on them anyway"')
        self.press(training.permit)
        self.assertIn("Used although flagged", text_of(training.message))

    def test_the_whole_planning_set_reaches_the_export_and_its_margin_follows_painting(self):
        series = course()[0][0][0]
        write_structures(planned_set(phantom_day(0)), read_image(series), plan := self.folder / "plan" / "rs.dcm")
        self.load(series)
        self.panel.loading.load_files([plan])
        self.settle()
        boxes = self.panel.rules.boxes
        shown = [boxes[name].currentText.split()[0] for name in ("CTV_6000", "PTV_6000", "CouchSurface", "Isocentre")]
        self.assertEqual(shown, ["fit", "margin", "skip", "rigid"])
        boxes["PenileBulb"].currentText = "skip"
        self.settle()
        self.press(self.panel.training.ui.train)
        self.assertIn("CTV_6000 with", rows_of(self.ui.modelRules)["PTV_6000"]["How"].text())
        self.load(course()[0][1][0])
        self.press(self.ui.fit)
        self.assertEqual(self.listed["Isocentre"]["cc"].text(), "point")
        self.assert_fits_the_screen(self.ui.accept)

        result, before = self.parameters.result, self.volume_of("PTV_6000")
        self.paint(result, "Structure_1", "Margin", MarginSizeMm=-1.5)
        self.assertLess(self.volume_of("PTV_6000"), before - 3)
        self.assertNotIn("Out of date", self.flags)
        self.parameters.show_planning = self.parameters.planning_deformed = True
        self.settle()
        bladder = self.surface_of(result, "Bladder").vertices[::200]
        to_planning = self.panel.planning.overlay.GetParentTransformNode().GetTransformFromParent()
        mapped = np.array([to_planning.TransformDoublePoint(point) for point in bladder * TO_RAS]) * TO_RAS
        self.assertLess(np.abs(phantom_day(0).structures[2].region.surface().signed_distance(mapped)).mean(), 1)

        self.press(self.panel.export.ui.export)
        written = {each.name: each for each in read_structures(next(self.folder.glob("*.dcm")))}
        self.assertEqual((len(written), len(written["Gold"].points), "PenileBulb" in written), (9, 3, False))
