"""RT Dose and RT Plan files as planning systems write them, and shapes whose histograms are known exactly."""

import csv

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

import shapecontour as sc
from shapecontour.geometry.contours_stacking import group_on_planes, own_spacing, stack
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image

FRAME, PLAN_UID = "1.2.3.4", "1.2.3.5"
METRICS = ("Mean[Gy]", "D99%[Gy]", "D95%[Gy]", "D5%[Gy]", "D1%[Gy]", "D0.03cc[Gy]")


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def saved(dataset, path):
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def ramp(points):
    return 30 + points @ [0.1, 0.2, 0.3]


def write_dose(
    path, field=ramp, across=(1, 0, 0), down=(0, 1, 0), offsets=range(0, 61, 3), bits=16, beam=None, centre=0, **others
):
    """`field` gives the Gy at points. The grid is 60 mm wide."""
    across, down, offsets = np.array(across, float), np.array(down, float), np.array(offsets, float)
    normal = np.cross(across, down)
    corner = centre - 30 * (across + down) - offsets[-1] / 2 * normal
    plane, row, column = np.meshgrid(offsets, np.arange(21) * 3.0, np.arange(31) * 2.0, indexing="ij")
    gy = field(corner + plane[..., None] * normal + row[..., None] * down + column[..., None] * across)
    scaling = float(f"{gy.max() / (2**bits - 9):.9e}") * 1.0001
    group = item(ReferencedFractionGroupNumber=1, ReferencedBeamSequence=[item(ReferencedBeamNumber=beam)])
    plan = item(ReferencedSOPClassUID=uid.RTPlanStorage, ReferencedSOPInstanceUID=PLAN_UID)
    if beam:
        plan.ReferencedFractionGroupSequence = [group]
    dataset = item(
        SOPClassUID=uid.RTDoseStorage,
        SOPInstanceUID=uid.generate_uid(entropy_srcs=[path.name]),
        Modality="RTDOSE",
        PatientID="P1",
        FrameOfReferenceUID=FRAME,
        ImagePositionPatient=corner.round(6).tolist(),
        ImageOrientationPatient=np.round([*across, *down], 9).tolist(),
        PixelSpacing=[3, 2],
        GridFrameOffsetVector=offsets.tolist(),
        NumberOfFrames=len(offsets),
        Rows=21,
        Columns=31,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=bits,
        BitsStored=bits,
        HighBit=bits - 1,
        PixelRepresentation=0,
        DoseUnits="GY",
        DoseType="PHYSICAL",
        DoseSummationType="BEAM" if beam else "PLAN",
        DoseGridScaling=f"{scaling:.9e}",
        ReferencedRTPlanSequence=[plan],
    )
    dataset.update(others)
    dataset.add_new("PixelData", "OW", np.rint(gy / scaling).astype(f"<u{bits // 8}").tobytes())
    return saved(dataset, path)


def write_plan(path, fractions=20, beams=(1, 2), radiation="PHOTON", **others):
    """With a set-up beam, number 9, besides `beams`."""
    listed = [item(ReferencedBeamNumber=n, BeamMeterset=100) for n in beams] + [item(ReferencedBeamNumber=9)]
    dataset = item(
        SOPClassUID=uid.RTPlanStorage,
        SOPInstanceUID=PLAN_UID,
        Modality="RTPLAN",
        PatientID="P1",
        DoseReferenceSequence=[item(TargetPrescriptionDose=40)],
        FractionGroupSequence=[
            item(FractionGroupNumber=1, NumberOfFractionsPlanned=fractions, ReferencedBeamSequence=listed)
        ],
        BeamSequence=[item(BeamNumber=n, RadiationType=radiation) for n in beams],
    )
    dataset.update(others)
    return saved(dataset, path)


def nelms_errors(folder, shift=(0, 0, 0), work=None):
    """The relative error of each volume and metric of the Nelms set, with each shape moved by `shift` millimetres."""
    errors = {name: [] for name in ("volume_cc", *METRICS)}
    for row in csv.DictReader((folder / "analytic.csv").read_text("utf-8").splitlines()):
        structures, dose = folder / row["structure"], sc.dose.read_dose(folder / row["dose"])
        if any(shift):
            structures = _shifted(structures, shift, work / row["structure"])
        [found] = sc.dose.dvh(structures, dose, METRICS).summary()["structures"].values()
        gained = float(np.diff(dose.image.sample(dose.image.grid.centre + np.array([(0, 0, 0), shift])))[0])
        for name, listed in errors.items():
            listed.append(found[name] / (float(row[name]) + (gained if name in METRICS else 0)) - 1)
    return errors


def _shifted(path, shift, out):
    dataset = pydicom.dcmread(path, force=True)
    for contour in (each for roi in dataset.ROIContourSequence for each in roi.get("ContourSequence", [])):
        points = np.array(contour.get_item("ContourData").value.split(b"\\"), float).reshape(-1, 3) + shift
        text = "\\".join(f"{value:.3f}" for value in points.ravel()).encode()
        text += b" " * (len(text) % 2)
        contour["ContourData"] = contour.get_item("ContourData")._replace(value=text, length=len(text))
    dataset.save_as(out)
    return out


def ball(radius=12.0, gap=3.0, phase=0.5, centre=(0, 0, 0), name="Ball"):
    """A sphere drawn on slices that pass `phase` of a gap from its centre."""
    heights = (np.arange(-50, 50) + phase) * gap
    turn = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    loops = [
        np.column_stack([np.cos(turn), np.sin(turn), 0 * turn]) * np.sqrt(radius**2 - z**2) + [0, 0, z] + centre
        for z in heights[np.abs(heights) < radius]
    ]
    drawing = group_on_planes(loops, None)
    return sc.Structure(name, stack(drawing, None, own_spacing([drawing]))[0])


def resliced_ball_errors(seed, count):
    """Relative errors for 24 mm spheres that slices cut anywhere, in gradients of 1 Gy/mm that point any way."""
    random, errors = np.random.default_rng(seed), []
    depths = np.linspace(0, 24, 4001)
    caps = np.pi * depths**2 * (12 - depths / 3) / 1000
    hottest = [*(caps[-1] * share for share in (0.5, 0.99, 0.95, 0.05, 0.01)), 0.03]
    exact = [caps[-1], *(28 - np.interp(hottest, caps, depths))]
    for number in range(count):
        gap, centre = 1 + number % 3, random.uniform(-2, 2, 3)
        direction = [np.eye(3)[2], np.eye(3)[1], random.normal(size=3)][number // 3 % 3]
        grid = Grid.covering(np.zeros(3), gap, 20)
        dose = Image((16 + (grid.points() - centre) @ direction / np.linalg.norm(direction)).clip(0), grid)
        found = sc.dose.dvh([ball(12, gap, random.random(), centre)], dose, METRICS)["Ball"]
        errors.append(np.array(list(found.values())) / exact - 1)
    return np.array(errors)
