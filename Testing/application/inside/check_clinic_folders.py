import shutil
import subprocess

import dicom_cases
import pydicom
import slicer
from clinic_folders import KINDS, SYNONYMS, check_rtstruct
from driving import PanelTest, course, nodes, text_of

from shapecontour.scene.jobs import run
from shapecontour.scene.segmentations import structures_of, volume_of
from shapecontour.scene.volumes import scan_of

WITH_BONE = {"RescaleSlope": 4, "RescaleIntercept": -4096}


class ClinicFolders(PanelTest):
    module = "DistMatchSeg"

    def load_contoured(self, rois, **layout):
        dicom_cases.save(dicom_cases.rtstruct(rois), self.folder / "in" / "rs.dcm")
        self.load(dicom_cases.save_series(dicom_cases.ct_slices(**layout), self.folder / "in"))

    def train(self):
        """Small cylinders are unlike any organ."""
        self.press(self.panel.training.ui.train)
        self.assertIn("are flagged", text_of(self.panel.training.message))
        self.press(self.panel.training.permit)

    def test_every_kind_of_folder_loads_with_the_right_result(self):
        for name, kind in KINDS.items():
            with self.subTest(name):
                slicer.mrmlScene.Clear(0)
                self.settle()
                kind.write(folder := self.folder / name)
                self.answer("Load")
                self.load(folder)
                if kind.structures != "rs.dcm":
                    self.answer("Cancel")
                    self.panel.loading.load_files([folder / kind.structures])
                    self.settle()
                said = text_of(self.panel.loading.message)
                said = said.partition("\n")[2] if said.startswith("Loaded") else said
                if segmentations := nodes("vtkMRMLSegmentationNode"):
                    [drawn] = segmentations
                    structures = list(run(structures_of(drawn, volume_of(drawn))).values())
                    kind.check(structures, said, run(scan_of(volume_of(drawn))))
                else:
                    kind.check([], said)

    def test_two_slices_load_but_are_not_contoured(self):
        self.panel.model.load(course()[1])
        self.settle()
        self.load(dicom_cases.save_series(dicom_cases.ct_slices([0, 3], PatientID=""), self.folder))
        self.press(self.ui.fit)
        self.assertIn("only 2 slice", text_of(self.panel.fitting.message))

    def test_synonyms_are_fitted_and_training_says_what_it_did_with_gaps_and_pieces(self):
        heights, cylinder = dicom_cases.HEIGHTS, dicom_cases.cylinder
        pieces = cylinder(8, heights[1:7], (-12, 0)) + cylinder(4, heights[10:12], (-12, 0))
        drawn = [cylinder(8, heights[2:11:2], (10, -9)), pieces, cylinder(6, centre=(10, 12))]
        self.load_contoured({"PTV": cylinder(), **dict(zip(SYNONYMS, drawn, strict=True))}, **WITH_BONE)
        self.assertEqual(
            tuple(name for name, box in self.panel.rules.boxes.items() if "fit" in box.currentText), SYNONYMS
        )
        self.train()
        self.assertRegex(text_of(self.panel.training.message), "(?s)interpolated across 4.*in 2 pieces")

    def test_among_several_candidates_the_user_says_which_to_fit(self):
        drawn = {"Prostate": dicom_cases.cylinder(7), "prostata": dicom_cases.cylinder()}
        self.load_contoured(drawn, **WITH_BONE)
        self.press(self.panel.training.ui.train)
        self.assertRegex(text_of(self.panel.training.message), "several candidates.*give it the rule fit")
        self.panel.rules.boxes["prostata"].currentText = "fit"
        self.settle()
        self.train()
        self.assertIn("prostata and 1 more of the plan, from 1 scan", text_of(self.panel.model.ui.summary))

    def test_the_exported_rtstruct_conforms_and_keeps_the_planning_sets_style(self):
        accented = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^José"}
        self.load_contoured({"Próstata": dicom_cases.cylinder()}, **WITH_BONE, **accented)
        self.train()
        self.parameters.ct, self.parameters.method = self.parameters.cases[0]["ct"], "mean"
        self.settle()
        self.press(self.ui.fit)
        self.press(self.panel.export.ui.export)
        [written] = self.folder.glob("*.dcm")
        (self.folder / "in" / "rs.dcm").unlink()
        dataset = check_rtstruct(written, self.folder / "in")
        roi, drawn, observed = (
            dataset[keyword][0]
            for keyword in ("StructureSetROISequence", "ROIContourSequence", "RTROIObservationsSequence")
        )
        self.assertEqual((roi.ROIName, roi.ROIGenerationAlgorithm), ("Próstata", "AUTOMATIC"))
        self.assertEqual((drawn.ROIDisplayColor, observed.RTROIInterpretedType), ([11, 20, 30], "AVOIDANCE"))
        self.assertIn("mean shapes", pydicom.dcmread(written).StructureSetDescription)
        if shutil.which("dciodvfy"):
            self.assertNotIn(b"Error", subprocess.run(["dciodvfy", written], capture_output=True).stderr)
