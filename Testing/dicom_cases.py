"""Small DICOM files of the kinds that clinics have, written with pydicom alone so that they test the readers."""

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from scipy.spatial.transform import Rotation

FRAME, STUDY, SERIES = "1.2.826.0.1.3680043.8.498.1", "1.2.826.0.1.3680043.8.498.2", "1.2.826.0.1.3680043.8.498.3"
CENTRE = np.array([4.0, -3.0, 2.0])
HEIGHTS = np.arange(-18.0, 22.0, 3.0)
SLAB = HEIGHTS[4:9]
SUPINE = (1, 0, 0, 0, 1, 0)
TILTED = Rotation.from_euler("xyz", [20, -12, 33], degrees=True).as_matrix()[:2].ravel()


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def decimals(values):
    return [f"{value:.6f}" for value in np.ravel(values)]


def ramp(points):
    """The scans' Hounsfield units: linear in position, so that any misplaced pixel shows."""
    return points @ [3.0, -5.0, 7.0]


def assert_shows_the_ramp(image, tolerance=0.6):
    points = np.random.default_rng(0).uniform(-9, 9, (200, 3))
    assert np.abs(image.sample(points) - ramp(points)).max() < tolerance


def save(dataset, path, syntax=uid.ExplicitVRLittleEndian):
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def ct_slices(heights=HEIGHTS, cosines=SUPINE, spacing=(1.0, 1.0), size=(48, 48), shear=0.0, series=SERIES, **extra):
    """Slices centred on the line through the origin along their normal, or `shear` mm down for each mm along it."""
    across, down = np.reshape(cosines, (2, 3)).astype(float)
    steps = np.array([down * spacing[0], across * spacing[1]])
    slices = []
    for number, height in enumerate(heights, 1):
        corner = height * (np.cross(across, down) + shear * down) - (np.array(size) - 1) / 2 @ steps
        values = ramp(corner + np.moveaxis(np.indices(size), 0, -1) @ steps)
        dataset = item(
            SOPClassUID=uid.CTImageStorage,
            SOPInstanceUID=f"{series}.{number}",
            Modality="CT",
            PatientID="P1",
            PatientName="Phantom^Pelvis",
            StudyInstanceUID=STUDY,
            SeriesInstanceUID=series,
            SeriesNumber=series.rpartition(".")[2],
            FrameOfReferenceUID=FRAME,
            InstanceNumber=number * 7 % 11,
            ImagePositionPatient=decimals(corner),
            ImageOrientationPatient=decimals(cosines),
            PixelSpacing=decimals(spacing),
            SliceThickness="5",
            Rows=size[0],
            Columns=size[1],
            SamplesPerPixel=1,
            PhotometricInterpretation="MONOCHROME2",
            BitsAllocated=16,
            BitsStored=16,
            HighBit=15,
            PixelRepresentation=1,
            RescaleSlope="1",
            RescaleIntercept="-1024",
        )
        dataset.add_new("PixelData", "OW", np.rint(values + 1024).astype("<i2").tobytes())
        dataset.update(extra)
        slices.append(dataset)
    return slices


def save_series(slices, folder, syntax=uid.ExplicitVRLittleEndian):
    for number, dataset in enumerate(slices):
        save(dataset, folder / f"{dataset.SeriesNumber}-{number:03}.dcm", syntax)
    return folder


def circle(radius, z, centre=CENTRE[:2], count=90):
    turn = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.column_stack([centre[0] + radius * np.cos(turn), centre[1] + radius * np.sin(turn), np.full(count, z)])


def cylinder(radius=10.0, heights=SLAB, centre=CENTRE[:2]):
    return [circle(radius, z, centre) for z in heights]


def keyhole(z):
    outer, inner = circle(12, z), circle(6, z)
    return np.concatenate([outer, outer[:1], inner[:1], inner[::-1]])


def cylinder_cc(radius, length):
    return np.pi * radius**2 * length / 1000


def rtstruct(rois, series=SERIES, frame=FRAME, **extra):
    """`rois` maps each name to its contours: arrays of points, or (geometric type, points)."""
    referenced = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=series)])
    dataset = item(
        SpecificCharacterSet="ISO_IR 100",
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=f"{STUDY}.9",
        Modality="RTSTRUCT",
        PatientID="P1",
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[referenced] if series else [])
        ],
        StructureSetROISequence=[],
        ROIContourSequence=[],
        RTROIObservationsSequence=[],
    )
    dataset.update(extra)
    for number, (name, contours) in enumerate(rois.items(), 11):
        typed = [contour if isinstance(contour, tuple) else ("CLOSED_PLANAR", contour) for contour in contours]
        drawn = [
            item(ContourGeometricType=kind, NumberOfContourPoints=len(points), ContourData=decimals(points))
            for kind, points in typed
        ]
        dataset.StructureSetROISequence.append(
            item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame)
        )
        dataset.ROIContourSequence.append(
            item(ReferencedROINumber=number, ROIDisplayColor=[number, 20, 30], ContourSequence=drawn)
        )
        dataset.RTROIObservationsSequence.append(item(ReferencedROINumber=number, RTROIInterpretedType="AVOIDANCE"))
    return dataset
