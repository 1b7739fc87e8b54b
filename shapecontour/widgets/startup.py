"""What both modules do as Slicer starts."""

from __future__ import annotations

from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate


def describe(module: Any) -> None:
    module.categories = [translate("qSlicerAbstractCoreModule", "Radiotherapy")]
    module.dependencies = ["Markups", "Segmentations", "SegmentEditor", "SampleData", "DICOM"]
    module.contributors = ["The ShapeContour project"]
    module.acknowledgementText = _(
        "Research software, not a medical device. The shipped MRI model was trained on the NCI-ISBI 2013 challenge's "
        "scans and outlines (Bloch et al. 2015, doi:10.7937/K9/TCIA.2015.zF0vlOPv, CC BY 3.0)."
    )


def offer_rtstruct_loading() -> None:
    """Added after Slicer's own plugins, so that a scan that is chosen with its contours is loaded first."""
    from shapecontour.widgets.rtstruct_plugin import RtstructPlugin

    slicer.modules.dicomPlugins["ShapeContourRtstructPlugin"] = RtstructPlugin


def offer_sample(module: Any, title: str) -> None:
    """List a module's phantom in Sample Data. It is made on the spot, and nothing is downloaded."""
    from SampleData import SampleDataLogic

    def make(source: object) -> None:
        slicer.util.selectModule(module.moduleName)
        slicer.util.getModuleWidget(module.moduleName).loading.load_demo()

    SampleDataLogic.registerCustomSampleDataSource(
        category="ShapeContour",
        sampleName=title,
        uris="",
        nodeNames=title,
        customDownloader=make,
        thumbnailFileName=module.resourcePath(f"Icons/{module.moduleName}.png"),
    )
