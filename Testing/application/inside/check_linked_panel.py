import numpy as np
import slicer
from driving import PAIR, TO_RAS, LinkedTest, cells_of, text_of

from shapecontour.io.structures import write_structures
from shapecontour.io.volumes import write_volume
from shapecontour.phantom.pair import PhantomPair


class LinkedPanel(LinkedTest):
    def test_sample_data_leads_to_two_contours_that_evolve_together_and_two_rtstructs(self):
        slicer.util.selectModule("SampleData")
        self.press(slicer.util.findChild(slicer.modules.SampleDataWidget.parent, "MRI and CT phantomPushButton"))
        self.parameters.pace = 0.01
        self.press(self.ui.fit, settle=False)
        self.wait_until(lambda: self.panel.stage.live.nodes)
        self.assertEqual(set(self.panel.stage.live.nodes), {"MRI", "CT"})
        self.settle()
        self.assertGreater(min(map(float, cells_of(self.panel.review.ui.table)["Dice"])), 0.8)
        self.assertIs(self.shown_over_the_ct().GetParentTransformNode(), self.parameters.transform)

        on_mri, on_ct = (result for result, _ in self.panel.reviewed())
        self.assertFalse(on_mri.GetDisplayNode().IsDisplayableInView("vtkMRMLSliceNodeLinkedCT"))
        mesh, before = self.logic.review(on_mri)["Prostate"].structure.region, self.logic.review(on_ct)["Prostate"]
        self.press(self.panel.correction.ui.place)
        self.click_at("LinkedMRI", (mesh.vertices[mesh.vertices[:, 0].argmax()] + [5, 0, 0]) * TO_RAS)
        self.assertGreater(self.logic.review(on_ct)["Prostate"].volume_cc, before.volume_cc + 0.2)
        self.press(self.panel.export.ui.export)
        self.assertEqual(len(list(self.folder.glob("*.dcm"))), 2)
        self.assertRegex(text_of(self.ui.banner), r"^Phantom, Pair \(.+\)\nMR")
        self.assert_fits_the_screen(self.panel.export.ui.files)

    def test_a_rigid_fusion_is_shown_exported_and_imported_and_carries_the_zones(self):
        slicer.util.selectModule("SampleData")
        self.press(slicer.util.findChild(slicer.modules.SampleDataWidget.parent, "MRI and CT phantomPushButton"))
        self.ui.rigid.checked = self.ui.zones.checked = True
        self.ui.exchanging.collapsed, exchanging = False, self.panel.exchanging
        self.addCleanup(setattr, self.ui.exchanging, "collapsed", True)
        self.press(self.ui.fuse)
        made = self.parameters.transform
        self.assertTrue(made.IsLinear())
        self.assertIn("residual", text_of(self.ui.record))
        self.press(self.ui.showRecord)
        self.assertGreater(exchanging.page.grab().toImage().width(), 600)
        self.press(self.ui.exportFusion)
        written = {path.name for path in (self.folder / "fusion_1").iterdir()}
        self.assertEqual(written, {"registration.dcm", "mri_on_ct", "fusion.png"})
        exchanging.load(self.folder / "fusion_1/registration.dcm")
        self.settle()
        self.assertIsNot(self.parameters.transform, made)
        shown = [
            node.GetTransformFromParent().TransformDoublePoint(0, 0, 0) for node in (made, self.parameters.transform)
        ]
        self.assertLess(np.linalg.norm(np.subtract(*shown)), 0.01)

        self.press(self.ui.fit)
        display = self.parameters.result.GetDisplayNode()
        self.assertEqual([display.GetSegmentVisibility3D(f"Structure_{n}") for n in (1, 2, 3)], [False, True, True])
        self.parameters.colouring = "uncertainty"
        self.settle()
        self.assertEqual(len(self.panel.review.colouring.surfaces.nodes), 2)
        self.reopen_scene()
        review = self.logic.review(self.parameters.result)
        self.ui.fuseStep.collapsed = False
        self.settle()
        gland, peripheral, transition = (each.structure for each in review.findings.values())
        self.assertEqual(
            [peripheral.name, transition.name, peripheral.is_unedited], ["Prostate_PZ", "Prostate_TZ", True]
        )
        masks = [each.region.mask(PAIR.ct.grid).astype(int) for each in (gland, peripheral, transition)]
        self.assertTrue(np.array_equal(masks[0], masks[1] + masks[2]))

    def test_clicks_alternate_and_the_pairs_can_be_moved_deleted_fused_and_saved(self):
        self.load_pair()
        self.ui.landmarks.collapsed, landmarking = False, self.panel.landmarking
        self.addCleanup(setattr, self.ui.landmarks, "collapsed", True)
        self.press(self.ui.placePairs)
        self.click_at("LinkedCT", PAIR.ct_landmarks.points[0] * TO_RAS)
        self.assertIn("point 1 on the MRI", text_of(landmarking.hint))
        for index in (0, 1, 2, 3, 4, 5, 7, 8, 10):
            self.click_at("LinkedMRI", PAIR.mri_landmarks.points[index] * TO_RAS)
            self.assertIn("on the CT", text_of(landmarking.hint))
            self.click_at("LinkedCT", PAIR.ct_landmarks.points[index] * TO_RAS)
        # The next point is the MRI's, but the mouse is still over the CT.
        self.click_at("LinkedCT", PAIR.ct_landmarks.points[index] * TO_RAS + [20, 0, 0], "Right")
        self.assertFalse(self.ui.placePairs.checked)
        self.assertEqual(list(cells_of(self.ui.pairs)), list("123456789"))
        self.assertLess(max(float(row[0]) for row in cells_of(self.ui.pairs).values()), 2)

        def shown_at(point):
            return np.array(landmarking.spline.GetTransformFromParent().TransformDoublePoint(point))

        on_ct = landmarking.lists[1]
        point = np.array(on_ct.GetNthControlPointPosition(2))
        before = shown_at(point)
        on_ct.SetNthControlPointPosition(2, *np.add(point, [3, 0, 0]))
        self.settle()
        self.assertLess(shown_at(point)[0], before[0] - 1)
        on_ct.SetNthControlPointPosition(2, *np.add(point, [30, 0, 0]))
        self.parameters.overlay = "checkerboard"
        self.settle()
        self.assertEqual(cells_of(self.ui.pairs)["3"][2], "misplaced")
        self.assertTrue(self.shown_over_the_ct().GetDisplayNode().GetApplyThreshold())
        self.ui.pairs.selectRow(2)
        self.settle()
        self.press(self.ui.deletePair)
        self.press(self.ui.fusePairs)

        self.reopen_scene()
        self.assertEqual(list(cells_of(self.ui.pairs)), list("12456789"))
        centre = PAIR.ct_gland.region.centroid
        shown = self.parameters.transform.GetTransformFromParent().TransformDoublePoint(centre * TO_RAS)
        self.assertLess(np.linalg.norm(shown * TO_RAS - PAIR.ct_to_mri(centre)), 2)
        self.assertIs(self.shown_over_the_ct().GetParentTransformNode(), self.parameters.transform)
        self.assertEqual(self.ui.transform.nodeCount(), 1)

    def cohort(self, *modalities):
        rows = [";".join(["patient", *(f"{name};{name}_structures" for name in modalities)])]
        for seed in range(3):
            pair = PhantomPair(seed)
            for name in modalities:
                scan, gland = getattr(pair, name), getattr(pair, f"{name}_gland")
                write_volume(scan.values, scan.grid, self.folder / f"{name}{seed}.nrrd", {}, False)
                write_structures([gland], scan, self.folder / f"{name}_gland{seed}.nrrd")
            rows.append(";".join([f"P{seed}", *(f"{name}{seed}.nrrd;{name}_gland{seed}.nrrd" for name in modalities)]))
        (table := self.folder / "cohort.csv").write_text("\n".join(rows))
        return table

    def test_an_expert_model_trains_and_places_its_linked_shape(self):
        self.parameters.kind, self.parameters.route = "expert", "linked"
        self.panel.training.add_table(self.cohort("mri", "ct"))
        self.settle()
        self.press(self.panel.training.ui.train)
        self.assertIn("kind expert, from 3 patients", text_of(self.panel.model.ui.summary))
        self.load_pair()
        self.press(self.ui.fit)
        on_ct = self.logic.review(self.parameters.result)["Prostate"].structure.region
        self.assertLess(np.linalg.norm(on_ct.centroid - PAIR.ct_gland.region.centroid), 3)

    def test_learning_an_appearance_shows_progress_and_can_be_cancelled(self):
        self.parameters.appearance = "own"
        self.panel.training.add_table(self.cohort("mri"))
        self.settle()
        self.press(self.panel.training.ui.train, settle=False)
        self.wait_until(lambda: "Learning to find the gland" in text_of(self.panel.activity.ui.stage))
        self.press(self.panel.activity.ui.cancel)
        self.assertIn("cancelled", text_of(self.panel.training.message))
        self.assertIsNone(self.parameters.model)

    def test_a_cohort_table_trains_a_model_and_runs_a_study(self):
        self.panel.training.add_table(table := self.cohort("mri"))
        self.settle()
        self.press(self.panel.training.ui.train)
        self.assertIn("from 3 patients", text_of(self.panel.model.ui.summary))
        self.panel.loading.load_files([self.folder / "mri_gland0.nrrd", self.folder / "mri0.nrrd"])
        self.settle()
        self.press(self.ui.fit)
        self.assertGreater(float(cells_of(self.panel.review.ui.table)["Dice"][0]), 0.8)
        self.assertEqual(self.panel.export.ui.export.text, "Export .seg.nrrd")

        self.parameters.study_table = str(table)
        self.settle()
        self.press(self.panel.study.ui.start, settle=False)
        self.wait_until(lambda: self.panel.activity.ui.bar.value > 0)
        self.press(self.panel.activity.ui.cancel)
        self.assertIn("cancelled", text_of(self.panel.study.message))
        self.press(self.panel.study.ui.start)
        self.assertEqual(self.panel.study.ui.overview.item(0, 2).text(), "3 of 3")
        self.assertTrue(self.panel.study.ui.report.enabled)
        self.parameters.zones, self.parameters.study_folder = True, str(self.folder / "with zones")
        self.settle()
        self.press(self.panel.study.ui.start)
        self.assertIn("does not hold both zones", text_of(self.panel.study.message))
