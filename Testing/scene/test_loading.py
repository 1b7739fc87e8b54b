import shutil

import dicom_cases as cases
import numpy as np
import pytest

pytest.importorskip("slicer", reason="needs slicer-core")
import slicer
import vtk

from shapecontour.core.flags import Flag
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.solids import ellipsoid
from shapecontour.io.structures import read_structures, write_structures
from shapecontour.scene.cases import structures_on
from shapecontour.scene.daily import DailyLogic
from shapecontour.scene.jobs import run
from shapecontour.scene.loading import Folder
from shapecontour.scene.segmentations import structures_of
from shapecontour.scene.volumes import scan_of

CYLINDER_CC = cases.cylinder_cc(10, 15)
TILTED = (1, 0, 0, 0, np.cos(0.3), np.sin(0.3))


@pytest.fixture
def logic(scene):
    return DailyLogic(scene)


@pytest.fixture
def folder(tmp_path):
    cases.save(cases.rtstruct({"prostata": cases.cylinder(), "Empty": []}), tmp_path / "ct" / "rs.dcm")
    return cases.save_series(cases.ct_slices(), tmp_path / "ct")


def value_at(volume, lps):
    """By Slicer's own geometry."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetRASToIJKMatrix(matrix)
    index = np.rint(matrix.MultiplyPoint([-lps[0], -lps[1], lps[2], 1])[:3]).astype(int)
    volume.GetIJKToRASMatrix(matrix)
    centre = np.multiply(matrix.MultiplyPoint([*index, 1])[:3], [-1, -1, 1])
    return volume.GetImageData().GetScalarComponentAsDouble(*index, 0), centre


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"cosines": (-1, 0, 0, 0, -1, 0)},
        {"cosines": (-1, 0, 0, 0, 1, 0)},
        {"cosines": TILTED},
        {"spacing": (0.8, 1.3), "size": (60, 40)},
        {"heights": [-12, -6, 0, 3, 6, 9]},
        {"shear": 0.3},
    ],
    ids=["supine", "prone", "feet first", "tilted", "oblong pixels", "mixed gaps", "gantry tilt"],
)
def test_each_voxel_lies_where_its_dicom_file_says(logic, tmp_path, layout):
    [volume] = logic.load_folder(cases.save_series(cases.ct_slices(**layout), tmp_path)).volumes
    value, centre = value_at(volume, (7.0, -5.0, 3.0))
    assert value == pytest.approx(cases.ramp(centre), abs=1)
    assert run(scan_of(volume)).source.files


def test_an_rtstruct_becomes_segments_in_the_right_place(logic, folder):
    [segmentation] = logic.load_folder(folder).segmentations
    segment = segmentation.GetSegmentation().GetNthSegment(0)
    assert (segment.GetName(), np.rint(np.multiply(segment.GetColor(), 255)).tolist()) == ("prostata", [11, 20, 30])
    assert segmentation.GetSegmentCenterRAS("Structure_1") == pytest.approx([-4, 3, 0], abs=0.6)
    review = logic.review(segmentation)
    assert review["prostata"].volume_cc == pytest.approx(CYLINDER_CC, rel=0.02)
    assert review["Empty"].volume_cc == 0


def test_a_structure_set_goes_to_its_own_series_and_a_series_can_be_picked(logic, folder):
    cases.save_series(cases.ct_slices(series=cases.SERIES + "1", FrameOfReferenceUID="1.2.3"), folder)
    loaded = logic.load_folder(folder)
    assert (len(loaded.volumes), len(loaded.segmentations)) == (2, 1)
    other = logic.load_folder(folder, ["31"])
    assert (len(other.volumes), other.segmentations) == (1, [])


@pytest.mark.parametrize(
    ("change", "cause"), [({"frame": "1.2.3"}, "frame of reference"), ({"PatientID": "P2"}, "different patients")]
)
def test_foreign_contours_are_refused_and_the_scan_still_loads(logic, folder, change, cause):
    cases.save(cases.rtstruct({"prostata": cases.cylinder()}, **change), folder / "rs.dcm")
    loaded = logic.load_folder(folder)
    assert (len(loaded.volumes), loaded.segmentations) == (1, [])
    assert cause in loaded.notes[0]


def test_the_axial_t2_is_the_likely_series_of_an_mri_study(tmp_path):
    kinds = [("t2_tse_tra", cases.SUPINE), ("t2_tse_sag", (0, 1, 0, 0, 0, -1)), ("ep2d_diff", cases.SUPINE)]
    for number, (name, cosines) in enumerate(kinds):
        slices = cases.ct_slices(cosines=cosines, series=f"1.2.{number}", Modality="MR", SeriesDescription=name)
        cases.save_series(slices, tmp_path)
    assert [series.first.description for series in Folder.at(tmp_path).likely(["MR"])] == ["t2_tse_tra"]


def test_a_missing_slice_is_reported_and_stays_with_the_scan(logic, tmp_path):
    loaded = logic.load_folder(cases.save_series(cases.ct_slices(np.delete(cases.HEIGHTS, 5)), tmp_path))
    assert "missing between -6.0 and 0.0" in loaded.notes[0]
    assert "missing" in run(scan_of(loaded.volumes[0])).source.notes[0]


def test_a_truncated_file_is_refused_by_name(logic, folder):
    file = folder / "3-004.dcm"
    file.write_bytes(file.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"3-004\.dcm is truncated"):
        logic.load_folder(folder)


def test_a_structure_off_the_scan_does_not_keep_the_others_out(logic, folder):
    drawn = {"prostata": cases.cylinder(), "Couch": cases.cylinder(centre=(0, 300))}
    cases.save(cases.rtstruct(drawn), folder / "rs.dcm")
    loaded = logic.load_folder(folder)
    assert logic.review(loaded.segmentations[0])["prostata"].volume_cc > 0
    assert loaded.notes == ["Couch: lies off the scan, and is empty."]


def test_export_under_a_parent_transform_lies_on_the_original_slices(logic, folder, turned, tmp_path):
    loaded = logic.load_folder(folder)
    for node in (*loaded.volumes, *loaded.segmentations):
        node.SetAndObserveTransformNodeID(turned[0].GetID())
    logic.export(loaded.segmentations[0], tmp_path / "out.dcm")
    written = read_structures(tmp_path / "out.dcm")[0]
    assert written.region.centroid == pytest.approx([4, -3, 0], abs=0.1)
    assert (written.name, written.kind, written.colour) == ("prostata", "AVOIDANCE", (11, 20, 30))


def test_contours_follow_a_scan_that_is_put_under_a_transform_later(logic, folder, turned):
    loaded = logic.load_folder(folder)
    loaded.volumes[0].SetAndObserveTransformNodeID(turned[0].GetID())
    assert logic.review(loaded.segmentations[0])["prostata"].structure.region.centroid == pytest.approx(
        [4, -3, 0], abs=0.1
    )
    assert loaded.segmentations[0].GetParentTransformNode() is turned[0]


def test_a_segmentation_under_its_own_transform_is_taken_where_it_is_shown(logic, folder, turned):
    loaded = logic.load_folder(folder)
    loaded.segmentations[0].SetAndObserveTransformNodeID(turned[0].GetID())
    moved = run(structures_of(loaded.segmentations[0], loaded.volumes[0]))["Structure_1"]
    assert moved.region.centroid * [-1, -1, 1] == pytest.approx((turned[1] @ [-4, 3, 0, 1])[:3], abs=0.1)


@pytest.mark.parametrize("change", ["hardened", "files gone"])
def test_a_scan_that_left_its_dicom_files_gives_no_rtstruct_but_other_formats(logic, folder, turned, tmp_path, change):
    loaded = logic.load_folder(folder)
    if change == "files gone":
        shutil.rmtree(folder)
    for node in (*loaded.volumes, *loaded.segmentations) if change == "hardened" else ():
        node.SetAndObserveTransformNodeID(turned[0].GetID())
        node.HardenTransform()
    with pytest.raises(InputError, match="must refer to the original slices"):
        logic.export(loaded.segmentations[0], tmp_path / "out.dcm")
    logic.export(loaded.segmentations[0], tmp_path / "out.seg.nrrd")
    assert read_structures(tmp_path / "out.seg.nrrd")[0].region.volume_cc == pytest.approx(CYLINDER_CC, rel=0.02)
    assert run(scan_of(loaded.volumes[0])).source.patient_id == "P1"


def test_planar_contours_as_slicerrt_keeps_them_are_read_without_conversion(logic, scene, folder):
    [volume] = logic.load_folder(folder).volumes
    points, lines, polydata = vtk.vtkPoints(), vtk.vtkCellArray(), vtk.vtkPolyData()
    for loop in cases.cylinder():
        ids = [points.InsertNextPoint(-x, -y, z) for x, y, z in loop]
        lines.InsertNextCell(len(ids) + 1, [*ids, ids[0]])
    polydata.SetPoints(points)
    polydata.SetLines(lines)
    segment, segmentation = slicer.vtkSegment(), scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    segment.SetName("Prostate")
    segment.AddRepresentation("Planar contour", polydata)
    segmentation.GetSegmentation().SetSourceRepresentationName("Planar contour")
    segmentation.GetSegmentation().AddSegment(segment)
    [structure] = run(structures_of(segmentation, volume)).values()
    assert structure.region.volume_cc == pytest.approx(CYLINDER_CC, rel=0.01)
    assert structure.region.centroid == pytest.approx([4, -3, 0], abs=0.1)


def test_a_closed_surface_segmentation_is_read(logic, scene, folder):
    [volume] = logic.load_folder(folder).volumes
    sphere = vtk.vtkSphereSource(radius=10, center=(2, 3, 4), theta_resolution=60, phi_resolution=60)
    segmentation = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    segmentation.SetSourceRepresentationToClosedSurface()
    segmentation.AddSegmentFromClosedSurfaceRepresentation(sphere(), "Ball")
    [structure] = run(structures_of(segmentation, volume)).values()
    assert structure.region.volume_cc == pytest.approx(4.19, rel=0.01)
    assert structure.region.centroid == pytest.approx([-2, -3, 4], abs=0.01)


@pytest.mark.parametrize("name", ["mim", "oncentra", "monaco"])
def test_planning_systems_folders_load_with_their_structures(logic, shared, name):
    loaded = logic.load_folder(shared / "data" / "dicom" / name)
    assert len(loaded.volumes) == len(loaded.segmentations) == 1


def test_a_results_marks_last_through_the_scene_whichever_loader_read_it(logic, folder, tmp_path):
    [volume], flag = logic.load_folder(folder).volumes, Flag("poor-match", "Look.", "Rectum")
    saved = [
        Structure("Prostate", ellipsoid((-10, 0, 0), 8), fitted=True),
        Structure("Rectum", ellipsoid((10, 0, 0), 8), fitted=True, corrected=True, flags=(flag,)),
    ]
    write_structures(saved, run(scan_of(volume)), path := tmp_path / "a.seg.nrrd")
    theirs, storage = map(logic.scene.AddNewNodeByClass, ("vtkMRMLSegmentationNode", "vtkMRMLSegmentationStorageNode"))
    storage.SetFileName(str(path))
    assert storage.ReadData(theirs)
    for node in (theirs, logic.load_structures(path, volume)):
        prostate, rectum = read_structures(run(structures_on(node, volume)))
        assert (prostate.is_unedited, rectum.fitted, rectum.corrected, rectum.flags) == (True, True, True, (flag,))
