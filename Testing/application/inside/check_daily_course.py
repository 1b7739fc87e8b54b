"""Stepping through a course, and watching its dose follow a correction."""

import numpy as np
import slicer
from driving import TO_RAS, DailyTest, course, nodes, rows_of, text_of

import shapecontour as sc
from shapecontour.distmatch.demo import write_phantom_day
from shapecontour.io.volumes import write_volume
from shapecontour.phantom.dose import phantom_dose


class DailyCourse(DailyTest):
    def test_a_course_is_started_from_the_loaded_plan_and_takes_a_day(self):
        days, folder, part = course()[0], self.folder / "new course", self.panel.course
        ct, structures = sc.read_case(*days[0])
        write_volume((dose := phantom_dose(structures[0].region)).values, dose.grid, self.folder / "dose.nrrd")
        self.parameters.course_folder, self.ui.courseStep.collapsed = str(folder), False
        self.settle()
        self.assertFalse(part.ui.begin.enabled)
        self.load(days[0][0].parent)
        part.ui.planDose.currentPath, part.ui.planGoals.currentPath = (
            str(self.folder / "dose.nrrd"),
            str(sc.dose.EXAMPLE_GOALS),
        )
        part.ui.match.currentText = "Bone"
        self.press(part.ui.begin)
        self.assertIn("fill in Fractions", text_of(part.message))
        part.ui.fractions.value = 20
        self.press(part.ui.begin)
        self.assertIn("has started", text_of(part.message))
        plan = sc.course.read(folder).plan
        self.assertEqual((plan.fractions, plan.match, plan.series_uid), (20, "bone", ct.source.series_uid))
        self.assertTrue(plan.contours.endswith(".dcm") and part.ui.starting.isHidden())

        with (folder / "goals.csv").open("a") as goals:
            goals.write("\nUrethra,Max[Gy],<= 62\n")
        self.load(days[1][0])
        self.press(part.ui.add)
        self.assertIn("no structure has that name: Urethra", text_of(part.ui.about))
        sc.course.new(self.folder / "plain", *days[0], dose, fractions=20, goals=sc.dose.EXAMPLE_GOALS, match="bone")
        sc.course.add(self.folder / "plain", days[1][0])
        found, expected = (
            [each.today.value for each in sc.course.report(at).goals] for at in (folder, self.folder / "plain")
        )
        np.testing.assert_allclose(found[:-1], expected, atol=0.5)

    def test_a_courses_goals_and_isodoses_follow_a_correction_which_is_then_accepted(self):
        days, folder, part = course()[0], self.folder / "course", self.panel.course
        dose = phantom_dose(sc.read_case(*days[0])[1][0].region)
        sc.course.new(folder, *days[0], dose, fractions=20, goals=sc.dose.EXAMPLE_GOALS)
        sc.course.add(folder, days[1][0])
        self.parameters.course_folder, self.ui.courseStep.collapsed = str(folder), False
        self.settle()
        self.press(part.ui.open)

        def today(goal="Rectum V40Gy[%] <= 50"):
            return float(rows_of(part.ui.goals)[goal]["Today"].text())

        self.assertEqual(part.ui.day.currentText, "Day 1, 2026-03-03: unreviewed")
        self.assertAlmostEqual(before := today(), sc.course.report(folder).goals[3].today.value, delta=0.2)
        lines = slicer.util.arrayFromModelPoints(next(iter(part.sketch.nodes.values()))) * TO_RAS
        gland = self.surface_of(self.parameters.result)
        self.assertLess(np.linalg.norm(lines.mean(0) - gland.centroid), 1.5)
        self.assertFalse(part.ui.plot.pixmap.isNull())

        self.panel.correction.ui.target.setCurrentText("Rectum")
        rectum = self.surface_of(self.parameters.result, "Rectum").vertices
        front = rectum[np.linalg.norm(rectum - gland.centroid, axis=1).argmin()]
        self.press(self.panel.correction.ui.place)
        self.click_at("Red", (front + np.array([0, 5, 0])) * TO_RAS)
        self.click_at("Red", front * TO_RAS, "Right")
        self.assertLess(corrected := today(), before - 0.3)
        self.press(self.ui.accept)
        if part.permit.visible:
            self.press(part.permit)
        self.assertIn("Accepted", text_of(part.message))
        self.assertAlmostEqual(sc.course.report(folder).goals[3].today.value, corrected, delta=0.3)

        self.load(write_phantom_day(2, self.folder)[0])
        self.assertFalse(part.ui.figures.visible or part.sketch.nodes)
        self.press(part.ui.add)
        self.assertEqual(part.ui.day.currentText, "Day 2, 2026-03-04: unreviewed")
        self.assertEqual(len(nodes("vtkMRMLScalarVolumeNode")), 1)
        self.press(part.ui.previous)
        self.assertAlmostEqual(today(), corrected, delta=0.3)
        self.press(part.ui.report)
        self.assertIn("2 of 20 fractions", next(folder.glob("report*.html")).read_text("utf-8"))
