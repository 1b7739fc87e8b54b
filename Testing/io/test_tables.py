"""Landmark lists and cohort tables."""

import json

import numpy as np
import pytest

from shapecontour.errors import InputError
from shapecontour.io.cohort import read_cohort
from shapecontour.io.landmarks import Landmarks, read_landmarks
from Testing.point_lists import write_landmarks

POINTS = Landmarks(np.array([[1.5, -2.25, 3.0], [-4.0, 5.0, 6.125]]), ('Apex, "é"', "Base"))
TABLE = "patient,mri,ct\n007,José M/t2.nii.gz,ct 1\nB,b.nrrd,\n"
FCSV_HEADER = "# CoordinateSystem = {}\n# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"


def markups(path, points, **settings):
    path.write_text(json.dumps({"markups": [{"type": "Fiducial", "controlPoints": points, **settings}]}))
    return path


@pytest.mark.parametrize(("name", "storage"), [("p.mrk.json", "Json"), ("p.fcsv", "Fiducial")])
def test_points_go_to_slicer_and_come_back_in_either_coordinate_system(name, storage, tmp_path):
    slicer = pytest.importorskip("slicer")
    write_landmarks(POINTS, tmp_path / name)
    scene = slicer.vtkMRMLScene()
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    storage = scene.AddNode(getattr(slicer, f"vtkMRMLMarkups{storage}StorageNode")())
    storage.SetFileName(str(tmp_path / name))
    assert storage.ReadData(node)
    assert tuple(node.GetNthControlPointPosition(0)) == (-1.5, 2.25, 3)
    node.UnsetNthControlPointPosition(node.AddControlPoint([9.0, 9.0, 9.0], "Skipped"))
    for system in (storage.CoordinateSystemRAS, storage.CoordinateSystemLPS):
        storage.SetCoordinateSystem(system)
        assert storage.WriteData(node)
        back = read_landmarks(tmp_path / name)
        assert (back.points.tolist(), back.labels, back.unplaced) == (POINTS.points.tolist(), POINTS.labels, (2,))


@pytest.mark.parametrize(("system", "first"), [("0", -1.5), ("RAS", -1.5), ("1", 1.5), ("lps", 1.5)])
@pytest.mark.parametrize("row", ["a,1.5,2,3,0,0,0,1,1,1,0,F-1,,", "a;1,5;2;3;0;0;0;1;1;1;0;F-1;;"])
def test_an_fcsv_is_in_the_system_that_it_names(system, first, row, tmp_path, command):
    (tmp_path / "p.fcsv").write_text(FCSV_HEADER.format(system) + row)
    [point] = command("inspect", tmp_path / "p.fcsv")["points"]
    assert (point["label"], point["lps_mm"][0], point["lps_mm"][2]) == ("F-1", first, 3)


def test_micrometres_become_millimetres(tmp_path):
    path = markups(
        tmp_path / "p.mrk.json", [{"position": [1000, 0, -500]}], coordinateUnits=["um", "UCUM", "micrometer"]
    )
    assert read_landmarks(path).points.tolist() == [[1, 0, -0.5]]


@pytest.mark.parametrize(
    ("points", "settings", "cause"),
    [
        ([], {}, "no placed points"),
        ([{"position": [1, 2]}], {}, "damaged"),
        ([{"position": [1, 2, 3], "positionStatus": "set"}], {}, "unknown positionStatus"),
        ([{"position": [1, 2, float("nan")]}], {}, "not a number"),
        ([{"position": [1, 2, 3]}], {"coordinateSystem": "IJK"}, "LPS or RAS"),
        ([{"position": [1, 2, 3]}], {"coordinateUnits": "inch"}, "in inch"),
    ],
)
def test_unusable_points_are_refused_with_the_cause(points, settings, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_landmarks(markups(tmp_path / "p.mrk.json", points, **settings))


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode(),
        TABLE.encode("utf-8-sig"),
        TABLE.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        TABLE.replace(",", "\t").encode("utf-16"),
        ("Patient list, 2020;;\n;;\n" + TABLE.replace(",", ";") + ";;\n\n").encode(),
        ("sep=;\n" + TABLE.replace(",", " ; ").replace("\n", "\r")).encode(),
        TABLE.replace("patient,mri,ct", " Patient ,MRI,Ct,Notes").replace("/", "\\").encode(),
    ],
)
def test_a_cohort_reads_the_same_however_it_was_saved(content, tmp_path):
    (tmp_path / "cohort.csv").write_bytes(content)
    rows = read_cohort(tmp_path / "cohort.csv", ["mri"])
    assert [(row.patient, row.mri, row.ct, row.planning_mri) for row in rows] == [
        ("007", tmp_path / "José M/t2.nii.gz", tmp_path / "ct 1", None),
        ("B", tmp_path / "b.nrrd", None, None),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TABLE, "line 3 has no ct"),
        ("patient,mri\nA,a\n", "no column named ct"),
        ("patient,ct,CT\nA,a,b\n", "two columns named ct"),
        ("patient,ct\n", "no rows"),
        ("patient,ct\nDoe, John,a\n", "line 2 has more cells"),
        ('patient,ct\nA,"a\nB,b\n', "quotation mark"),
        ("PK\3\4\0\0", "not text"),
        ("patient,ct\nA,a\n".encode("utf-16-le").decode(), "not text in a known encoding"),
        ("", "no column"),
    ],
)
def test_an_unusable_cohort_is_refused_with_the_cause(content, cause, tmp_path):
    (tmp_path / "cohort.csv").write_text(content, "utf-8")
    with pytest.raises(InputError, match=cause):
        read_cohort(tmp_path / "cohort.csv", ["ct"])


@pytest.mark.parametrize("name", ["p.mrk.json", "p.fcsv"])
def test_a_point_list_in_an_unknown_encoding_is_refused_for_that(name, tmp_path):
    write_landmarks(POINTS, path := tmp_path / name)
    path.write_bytes(path.read_text("utf-8").encode("utf-16-le"))
    with pytest.raises(InputError, match="not text in a known encoding"):
        read_landmarks(path)


def test_inspect_lists_a_cohorts_missing_files(tmp_path, command):
    (tmp_path / "cohort.csv").write_text(TABLE, encoding="utf-8")
    (tmp_path / "ct 1").mkdir()
    problems = command("inspect", tmp_path / "cohort.csv")["problems"]
    assert [problem[:6] for problem in problems] == ["Line 2", "Line 3"]
