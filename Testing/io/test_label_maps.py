import numpy as np
import pytest
import SimpleITK as sitk
from dicom_cases import CENTRE, cylinder, cylinder_cc, ramp

from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.geometry.measures import dice
from shapecontour.geometry.solids import ellipsoid
from shapecontour.io.cases import Reading
from shapecontour.io.images import read_image
from shapecontour.io.picking import pick_structures
from shapecontour.io.structure_file import open_structures
from shapecontour.io.structures import read_structures, write_structures, written_labels

BALL = ellipsoid(CENTRE, (13, 11, 14))
APART = {
    name: cylinder(4, centre=(x, 0)) for name, x in [("Femur", -15), ("vescica", -5), ("prostata", 5), ("PTV", 15)]
}
NESTED = [
    Structure(name, ellipsoid(CENTRE, radius), (radius, 9, 200))
    for name, radius in [("Vessie é", 6), ("CTV", 9), ("PTV", 12)]
]


def save_map(values, grid, path):
    sitk.WriteImage(Image(values, grid).to_sitk(), path, True)
    return path


@pytest.fixture
def two_zones(image, tmp_path):
    mask = BALL.mask(image.grid)
    return save_map(
        mask * np.where(image.grid.points()[..., 0] > 4, 1, 2).astype(np.uint8), image.grid, tmp_path / "z.nrrd"
    )


@pytest.mark.parametrize("axes", [np.diag([-0.7, 0.9, -1.1]), np.diag([0.8, 0.8, 0.8])[[1, 2, 0]]])
def test_a_map_on_another_grid_is_resampled_by_position(axes, ct, image, tmp_path, command):
    grid = Grid((50, 50, 50), -24.5 * axes.sum(0), axes)
    path = save_map(BALL.mask(grid).astype(np.float32), grid, tmp_path / "other.nii.gz")
    for out in (tmp_path / "m.nrrd", tmp_path / "rs.dcm"):
        command("convert", path, "--image", ct, "--out", out)
        assert dice(read_structures(out, image)[0].region.mask(image.grid), BALL.mask(image.grid)) > 0.97


def test_unnamed_values_get_neutral_names_and_picking_says_to_name_them(two_zones):
    structures = read_structures(two_zones)
    assert [structure.name for structure in structures] == ["Label_1", "Label_2"]
    with pytest.raises(InputError, match=r"values 1, 2"):
        pick_structures(structures, [], "the map")
    named = read_structures(two_zones, labels={"Rectum": 2, "Bladder": 3})
    assert [(one.name, one.region.is_empty) for one in named] == [
        ("Rectum", False),
        ("Bladder", True),
        ("Label_1", False),
    ]


def test_a_one_structure_job_takes_every_value_unless_told_otherwise(two_zones, image):
    whole = Reading().gland(image, two_zones)[1]
    assert whole.name == "Prostate"
    assert np.array_equal(whole.region.mask(image.grid), BALL.mask(image.grid))
    for choice in ({"labels": {"Prostate": 2}}, {"rois": [("Prostate", "Label_2")]}):
        assert Reading(**choice).gland(image, two_zones)[1].region.centroid[0] < 0
    with pytest.raises(InputError, match="Prostate"):
        Reading(labels={"Prostate": 7}).gland(image, two_zones)[1]


def test_the_default_numbering_is_by_organ_and_is_reported(ct, drawn, tmp_path, command):
    report = command("convert", drawn(APART), "--image", ct, "--out", tmp_path / "m.nii.gz")
    assert report["labels"] == {"Femur": 4, "vescica": 3, "prostata": 1, "PTV": 5}
    assert read_image(tmp_path / "m.nii.gz").sample([(x, 0, 0) for x in (-15, -5, 5, 15)], 0).tolist() == [4, 3, 1, 5]
    assert written_labels(read_structures(tmp_path / "m.nii.gz"), tmp_path / "again.nrrd") == {
        f"Label_{n}": n for n in (1, 3, 4, 5)
    }


def test_labels_choose_the_structures_and_their_values(ct, drawn, tmp_path, command):
    report = command(
        "convert", drawn(APART), "--image", ct, "--out", tmp_path / "M.NRRD", "--labels", "Bladder=300,PTV=2"
    )
    assert (report["labels"], report["left_out"]) == ({"vescica": 300, "PTV": 2}, ["Femur", "prostata"])
    assert np.unique(read_image(tmp_path / "M.NRRD").values).tolist() == [0, 2, 300]


def test_a_plain_map_refuses_nested_structures_and_reports_a_slight_overlap(ct, image, drawn, tmp_path, command):
    with pytest.raises(InputError, match=r"Vessie é and CTV overlap.*\.seg\.nrrd"):
        write_structures(NESTED, image, tmp_path / "m.nrrd")
    touching = drawn({"Bladder": cylinder(12, centre=(-8, 0)), "Prostate": cylinder(8, centre=(10, 0))})
    report = command("convert", touching, "--image", ct, "--out", tmp_path / "m.nrrd")
    assert "shares with Prostate went to Prostate" in report["notes"][0]
    assert read_structures(tmp_path / "m.nrrd")[0].region.volume_cc == pytest.approx(cylinder_cc(8, 15), rel=0.05)


def test_a_segmentation_keeps_nested_structures_names_colours_and_flags(image, tmp_path):
    write_structures(NESTED, image, tmp_path / "s.seg.nrrd", flags=["Poor match.", "Métal."])
    for original, back in zip(NESTED, read_structures(tmp_path / "s.seg.nrrd"), strict=True):
        assert (back.name, back.colour) == (original.name, original.colour)
        assert np.array_equal(back.region.mask(image.grid), original.region.mask(image.grid))
    assert open_structures(tmp_path / "s.seg.nrrd").flags == ("Poor match.", "Métal.")


@pytest.mark.parametrize("cropped", [False, True])
def test_slicer_reads_a_segmentation_and_its_own_copy_reads_back(cropped, image, tmp_path):
    slicer = pytest.importorskip("slicer")
    write_structures(NESTED, image, tmp_path / "ours.seg.nrrd")
    scene = slicer.vtkMRMLScene()
    node, storage = map(scene.AddNewNodeByClass, ("vtkMRMLSegmentationNode", "vtkMRMLSegmentationStorageNode"))
    storage.SetFileName(str(tmp_path / "ours.seg.nrrd"))
    assert storage.ReadData(node)
    assert node.GetSegmentation().GetNthSegment(0).GetName() == "Vessie é"
    storage.SetFileName(str(tmp_path / "slicers.seg.nrrd"))
    storage.SetCropToMinimumExtent(cropped)
    assert storage.WriteData(node)
    copy = open_structures(tmp_path / "slicers.seg.nrrd")
    assert copy.voxels.grid.matches(image.grid) != cropped
    for original, back in zip(NESTED, copy.structures(), strict=True):
        assert (back.name, back.colour) == (original.name, original.colour)
        assert np.array_equal(back.region.mask(image.grid), original.region.mask(image.grid))


def test_a_scan_is_not_taken_for_a_label_map(image, tmp_path, command):
    for values in (image.values, np.abs(image.values), (image.values > 0) * 0.5):
        path = save_map(values, image.grid, tmp_path / "ct.nrrd")
        with pytest.raises(InputError, match="not a label map"):
            read_structures(path)
        assert command("inspect", path)["kind"] == "image"


def test_a_volume_with_sheared_axes_goes_on_a_square_grid(tmp_path):
    sheared = Grid((15, 40, 40), np.array([-20.0, -27, -21]), np.array([[0, 1.0, 3], [0, 1, 0], [1, 0, 0]]))
    image = read_image(save_map(ramp(sheared.points()), sheared, tmp_path / "ct.nrrd"))
    assert np.allclose(image.grid.directions @ image.grid.directions.T, np.eye(3))
    assert image.sample([CENTRE]) == pytest.approx(ramp(CENTRE), abs=0.01)


def test_only_a_single_3d_volume_is_a_scan(tmp_path):
    sitk.WriteImage(sitk.Image([4, 4], sitk.sitkUInt8), tmp_path / "flat.png")
    sitk.WriteImage(sitk.Image([4, 4, 4, 2], sitk.sitkUInt8), tmp_path / "4d.nii")
    sitk.WriteImage(sitk.Image([4, 4, 4], sitk.sitkVectorUInt8, 3), tmp_path / "rgb.nrrd")
    for name, cause in {
        "flat.png": "2D",
        "4d.nii": "4D",
        "rgb.nrrd": "several values",
        "none": "does not exist",
    }.items():
        with pytest.raises(InputError, match=cause):
            read_image(tmp_path / name)
