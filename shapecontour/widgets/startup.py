"""What both modules do as Slicer starts."""

from __future__ import annotations

from typing import Any

import slicer

CATEGORY = "Radiotherapy"


def describe(module: Any) -> None:
    module.categories = [CATEGORY]
    module.dependencies = ["Markups", "Segmentations", "SegmentEditor", "SampleData"]
    module.contributors = ["The ShapeContour project"]
    module.acknowledgementText = (
        "Research software, not a medical device. The shipped MRI model was trained on the NCI-ISBI 2013 challenge's "
        "scans and outlines (Bloch et al. 2015, doi:10.7937/K9/TCIA.2015.zF0vlOPv, CC BY 3.0)."
    )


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
