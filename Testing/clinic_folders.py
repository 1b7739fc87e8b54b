"""A folder of each kind that clinics have, with the result that functions, command and panels must all give."""

import re
import shutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pydicom
import SimpleITK as sitk
from dicom_cases import (
    FRAME,
    HEIGHTS,
    SERIES,
    SLAB,
    SUPINE,
    TILTED,
    circle,
    ct_slices,
    cylinder,
    cylinder_cc,
    item,
    keyhole,
    ramp,
    rtstruct,
    save,
    save_series,
)
from pydicom import uid

CENTROID, CYLINDER_CC = np.array([4.0, -3.0, 0.0]), cylinder_cc(10, 15)


@dataclass(frozen=True)
class Kind:
    write: Callable
    """Fills a folder with a scan and a file named `structures`."""
    volumes: dict = field(default_factory=lambda: {"prostata": CYLINDER_CC})
    centroid: np.ndarray = field(default_factory=lambda: CENTROID)
    """Of the first structure."""
    said: str = ""
    refused: str = ""
    structures: str = "rs.dcm"

    def check(self, structures, said, scan=None):
        """`said` is all that the user was told. After a refusal there are no structures."""
        assert re.search(self.refused or self.said or "^$", said), said
        assert bool(structures) != bool(self.refused)
        if structures:
            found = {each.name: each.region.volume_cc for each in structures}
            assert found.keys() == self.volumes.keys(), found
            assert np.allclose([found[name] for name in self.volumes], list(self.volumes.values()), 0.03), found
            assert np.linalg.norm(structures[0].region.centroid - self.centroid) < 0.3, structures[0].region.centroid
        if scan:
            points = np.random.default_rng(0).uniform(-6, 6, (200, 3))
            assert np.abs(scan.sample(points) - ramp(points)).max() < 0.6


def without_preamble(slices, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for number, dataset in enumerate(slices):
        dataset.preamble = None
        dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.save_as(folder / str(number), implicit_vr=True, little_endian=True)


def compressed(slices, folder):
    for number, dataset in enumerate(slices):
        path = save(dataset, folder / f"{number}.dcm")
        dataset.compress(uid.RLELossless, generate_instance_uid=False)
        dataset.save_as(path)


def rescaled_by_slice(slices, folder):
    for number, dataset in enumerate(slices):
        values = np.frombuffer(dataset.PixelData, "<i2") + float(dataset.RescaleIntercept)
        dataset.RescaleSlope, dataset.RescaleIntercept = slope, intercept = [1, 0.5][number % 2], -10 * number
        dataset.PixelData = ((values - intercept) / slope).astype("<i2").tobytes()
    save_series(slices, folder)


def padded(slices, folder):
    for dataset in slices:
        dataset.add_new("PixelPaddingValue", "SS", 30000)
        dataset.PixelData = np.full(dataset.Columns, 30000, "<i2").tobytes() + dataset.PixelData[2 * dataset.Columns :]
    save_series(slices, folder)


def scattered(slices, folder):
    for number, dataset in enumerate(slices):
        save(dataset, folder / f"é {number % 3}" / f"{999 - number}{['', '.IMA', '.txt'][number % 3]}")
    save(item(SOPClassUID=uid.RTPlanStorage, SOPInstanceUID="1.2.3", Modality="RTPLAN"), folder / "plan.dcm")
    save(ct_slices([0], series="1.2.4", SOPClassUID=uid.RTDoseStorage, Modality="RTDOSE")[0], folder / "dose.dcm")
    (folder / "notes.dcm").write_text("not DICOM")


def with_a_copy(slices, folder):
    shutil.copy(min(save_series(slices, folder).iterdir()), folder / "copy")


# Ways of saving the same slices.
SAVINGS = {
    "no preamble": without_preamble,
    "implicit VR": lambda slices, folder: save_series(slices, folder, uid.ImplicitVRLittleEndian),
    "lossless compression": compressed,
    "rescale by slice": rescaled_by_slice,
    "padding": padded,
    "any names, among other files": scattered,
    "an exact copy of a slice": with_a_copy,
}


def _rival_slice(slices, folder):
    save_series(slices, folder)
    slices[4].PixelData = slices[5].PixelData
    save(slices[4], folder / "rival")


def _multi_frame(slices, folder):
    save(ct_slices([0], NumberOfFrames=14, PixelData=b"".join(one.PixelData for one in slices))[0], folder / "ct.dcm")


def _truncated(slices, folder):
    file = save_series(slices, folder) / "3-004.dcm"
    file.write_bytes(file.read_bytes()[:-500])


def _scan(saving=save_series, layout=None, **expected):
    """A cylinder on the slices of a series."""
    layout = layout or {}
    across, down = np.reshape(layout.get("cosines", SUPINE), (2, 3))
    axes = np.array([across, down, np.cross(across, down)])

    def write(folder):
        saving(ct_slices(**layout), folder)
        save(rtstruct({"prostata": [loop @ axes for loop in cylinder()]}), folder / "rs.dcm")

    return Kind(write, **{"centroid": CENTROID @ axes, **expected})


def _contours(rois, change=lambda dataset: None, options=None, **expected):
    def write(folder):
        dataset = rtstruct(rois if isinstance(rois, dict) else {"prostata": rois}, **options or {})
        change(dataset)
        with warnings.catch_warnings(action="ignore"):
            save(dataset, save_series(ct_slices(), folder) / "rs.dcm")

    return Kind(write, **expected)


def _out_of_step(dataset):
    del dataset.ROIContourSequence[2], dataset.RTROIObservationsSequence[0]
    dataset.ROIContourSequence.reverse()


def _flipped_label_map(folder):
    save_series(ct_slices(), folder)
    x, y, z = 20.25 - 0.5 * np.indices((80, 80, 80))[::-1]
    labels = sitk.GetImageFromArray(((np.hypot(x - 4, y + 3) < 10) & (np.abs(z) < 7.5)).astype(np.uint8))
    labels.SetSpacing([0.5] * 3), labels.SetOrigin([20.25] * 3), labels.SetDirection(-np.eye(3).ravel())
    sitk.WriteImage(labels, str(folder / "labels.nii.gz"))


RING = {"volumes": {"prostata": cylinder_cc(12, 15) - cylinder_cc(6, 15)}}
FAR = circle(20, 15)
SYNONYMS = ("prostata", "RettoAno", "BLADDER")
KINDS = {
    "prone": _scan(layout={"cosines": (-1, 0, 0, 0, -1, 0)}),
    "feet first": _scan(layout={"cosines": (-1, 0, 0, 0, 1, 0)}),
    "prone and feet first": _scan(layout={"cosines": (1, 0, 0, 0, -1, 0)}),
    "tilted": _scan(layout={"cosines": TILTED}),
    "oblong pixels": _scan(layout={"spacing": (0.8, 1.3), "size": (60, 40)}),
    "several series": _scan(lambda slices, folder: save_series(slices + ct_slices(series=SERIES + "1"), folder)),
    "gaps that differ by rounding": _scan(layout={"heights": HEIGHTS + np.resize([0, 0.0001, -0.0009], 14)}),
    "mixed gaps": _scan(layout={"heights": [-27, -21, -15, -9, -6, -3, 0, 3, 6, 9, 15, 21, 27]}),
    "gantry tilt": _scan(layout={"cosines": (1, 0, 0, 0, np.cos(0.3), -np.sin(0.3)), "shear": -np.tan(0.3)}),
    "a missing slice": _scan(layout={"heights": np.delete(HEIGHTS, 10)}, said="missing between 9.0 and 15.0"),
    "two images at one position": _scan(_rival_slice, refused="different images at one position"),
    **{name: _scan(saving) for name, saving in SAVINGS.items()},
    "multi-frame without positions": _scan(_multi_frame, refused="thickness is not spacing"),
    "a truncated file": _scan(_truncated, refused=r"3-004\.dcm is truncated"),
    "structures without their images": _scan(lambda slices, folder: None, refused="no DICOM images, only RTSTRUCT"),
    "nested holes": _contours(cylinder(12) + cylinder(6), **RING),
    "keyholes": _contours([keyhole(z) for z in SLAB], **RING),
    "XOR holes": _contours([("CLOSEDPLANAR_XOR", loop) for loop in cylinder(12) + cylinder(6)], **RING),
    "islands": _contours(
        cylinder(7, SLAB, (-6, -3)) + cylinder(7, SLAB, (14, -3)), volumes={"prostata": cylinder_cc(7, 30)}
    ),
    "two pieces": _contours(
        cylinder(10, HEIGHTS[[1, 2, 3, 9, 10, 11]]), volumes={"prostata": cylinder_cc(10, 18)}, said="in 2 pieces"
    ),
    "empty and unlisted ROIs": _contours(
        {"prostata": cylinder(), "Empty": [], "Undrawn": cylinder(5)},
        _out_of_step,
        volumes={"prostata": CYLINDER_CC, "Empty": 0, "Undrawn": 0},
    ),
    "points and open contours": _contours(
        [*cylinder(), ("POINT", FAR[:1]), ("OPEN_PLANAR", FAR), FAR[:2]], said="(?s)1 point.*1 open.*one or two points"
    ),
    "no references": _contours(cylinder(), options={"series": None, "frame": ""}),
    "slightly off the slices": _contours(cylinder(10, SLAB + 0.9), said="moved by up to 0.9 mm"),
    "on other planes": _contours(cylinder(10, np.arange(-7.0, 8)), said="drawn on other planes"),
    "every second slice": _contours(
        cylinder(10, HEIGHTS[2:11:2]), volumes={"prostata": cylinder_cc(10, 27)}, said="interpolated across 4"
    ),
    "contours over 64 KB": _contours([circle(10, z, count=4000) for z in SLAB]),
    "another frame of reference": _contours(cylinder(), options={"frame": FRAME + "9"}, refused="frame of reference"),
    "synonyms": _contours(dict.fromkeys(SYNONYMS, cylinder()), volumes=dict.fromkeys(SYNONYMS, CYLINDER_CC)),
    "a label map with flipped axes": Kind(_flipped_label_map, {"Label_1": CYLINDER_CC}, structures="labels.nii.gz"),
}


def check_rtstruct(path, series):
    """What every RTSTRUCT written for the slices in the folder `series` must be. Returns its dataset."""
    dataset, slices = pydicom.dcmread(path), [pydicom.dcmread(file) for file in series.iterdir()]
    assert dataset.file_meta.TransferSyntaxUID == uid.ImplicitVRLittleEndian
    for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "FrameOfReferenceUID", "SpecificCharacterSet"):
        assert dataset[keyword] == slices[0][keyword]
    assert dataset.SeriesInstanceUID != slices[0].SeriesInstanceUID
    assert dataset.ApprovalStatus == "UNAPPROVED"
    heights = {one.SOPInstanceUID: float(one.ImagePositionPatient[2]) for one in slices}
    for contour in (contour for roi in dataset.ROIContourSequence for contour in roi.ContourSequence):
        assert contour.ContourGeometricType == "CLOSED_PLANAR" and contour.NumberOfContourPoints >= 3
        assert max(len(number.original_string) for number in contour.ContourData) <= 16
        height = heights[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        assert np.allclose(contour.ContourData[2::3], height, atol=0.002)
    return dataset
