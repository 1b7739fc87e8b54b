"""Slicer's data tree: each scan under its patient and study, and what was made on it beside it.

The items carry the UIDs and attributes that Slicer's DICOM module gives its own, which is where SlicerRT looks.
"""

from __future__ import annotations

from collections.abc import Sequence

from shapecontour.core.patient import patient_title
from shapecontour.geometry.source import Source
from shapecontour.scene.nodes import Node

UID, INSTANCE_UIDS = "DICOM", "DICOMInstanceUID"


def file_scan(volume: Node, source: Source, instance_uids: Sequence[str]) -> None:
    """A scan that did not come from DICOM stays at the top."""
    if not (source.series_uid and source.study_uid):
        return
    tree = volume.GetScene().GetSubjectHierarchyNode()
    patient_uid = source.patient_id or f"Patient-{source.study_uid}"
    if not (patient := tree.GetItemByUID(UID, patient_uid)):
        patient = tree.CreateSubjectItem(tree.GetSceneItemID(), patient_title(source) or "No name")
        _describe(tree, patient, patient_uid, PatientID=source.patient_id, PatientName=source.patient_name)
    if not (study := tree.GetItemByUID(UID, source.study_uid)):
        study = tree.CreateStudyItem(patient, f"Study {source.iso_date}".strip())
        _describe(tree, study, source.study_uid, StudyInstanceUID=source.study_uid, StudyDate=source.date)
    series = tree.CreateItem(study, volume)
    _describe(tree, series, source.series_uid, Modality=source.modality, FrameOfReferenceUID=source.frame_of_reference)
    tree.SetItemUID(series, INSTANCE_UIDS, " ".join(instance_uids))
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(instance_uids))


def file_beside(node: Node, volume: Node) -> None:
    """Put a segmentation, a point list or a fusion in its scan's study. A segmentation names the series too."""
    tree = volume.GetScene().GetSubjectHierarchyNode()
    if not (series := tree.GetItemByDataNode(volume)):
        return
    item = tree.CreateItem(tree.GetItemParent(series), node)
    if node.IsA("vtkMRMLSegmentationNode") and (series_uid := tree.GetItemUID(series, UID)):
        tree.SetItemAttribute(item, "DicomRtImport.RoiReferencedSeriesUid", series_uid)
        tree.SetItemAttribute(item, "DICOM.ReferencedInstanceUIDs", tree.GetItemUID(series, INSTANCE_UIDS))


def source_in_tree(volume: Node) -> Source:
    """What Slicer's DICOM module noted of a series that it loaded."""
    tree = volume.GetScene().GetSubjectHierarchyNode()
    item = tree.GetItemByDataNode(volume)
    if not (item and volume.GetAttribute("DICOM.instanceUIDs")):
        return Source(volume.GetName())

    def above(keyword: str) -> str:
        return str(tree.GetAttributeFromItemAncestor(item, f"DICOM.{keyword}"))

    # For a series without an ID or a name, that module makes them up.
    study_uid, patient_id, name = above("StudyInstanceUID"), above("PatientID"), above("PatientName")
    return Source(
        volume.GetName(),
        modality=tree.GetItemAttribute(item, "DICOM.Modality"),
        patient_id="" if patient_id == f"Patient-{study_uid}" else patient_id,
        patient_name="" if name == "No name" else name,
        date=(tree.GetItemAttribute(item, "DICOM.SeriesDate") or above("StudyDate")).replace("-", ""),
        frame_of_reference=tree.GetItemAttribute(item, "DICOM.FrameOfReferenceUID"),
        series_uid=tree.GetItemUID(item, UID),
        study_uid=study_uid,
    )


def _describe(tree: Node, item: int, uid: str, **attributes: str) -> None:
    tree.SetItemUID(item, UID, uid)
    for keyword, value in attributes.items():
        tree.SetItemAttribute(item, f"DICOM.{keyword}", value)
