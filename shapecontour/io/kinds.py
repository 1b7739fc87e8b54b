"""Telling what a file is when it is not what a job needs, so that a sound file is never called damaged."""

from __future__ import annotations

import gzip
import re
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from pydicom import uid

from shapecontour.errors import InputError
from shapecontour.io.dicom.headers import Header, is_dicom, read_header
from shapecontour.io.voxel_files import DETACHED_ENDINGS, data_files, first_bytes, is_gzip


class Kind(NamedTuple):
    name: str
    """With its article, like "an RT dose"."""
    advice: str = ""
    """How to get from it to something that can be used, where that is not plain."""


UNPACK = "Unpack it first."
VIA_SLICER = "Open it in 3D Slicer, and save it as NRRD."
MODEL, ITK_TRANSFORM = Kind("a ShapeContour model"), Kind("an ITK transform")
POINT_LIST, TABLE = Kind("a point list"), Kind("a table")
JSON, XML = Kind("a JSON file"), Kind("an XML file")
TEXT_KINDS = (TABLE, POINT_LIST, JSON, XML)
SCENE = Kind("a 3D Slicer scene", "Open it in Slicer, and use the panel there.")
SURFACE = Kind("a surface mesh", "Load it into 3D Slicer as a segmentation, and save that as a .seg.nrrd.")
ZIP_ARCHIVE = Kind("a zip archive", UNPACK)
ARRAYS = Kind("a set of NumPy arrays", "Save a volume as NRRD or NIfTI, with its position and voxel size.")
WORKBOOK = Kind("an Excel workbook", "Save a table as CSV.")
SEGMENTATION = Kind("a DICOM Segmentation", "Export the contours as an RTSTRUCT, or from 3D Slicer as a .seg.nrrd.")
DICOM_KINDS = {
    uid.RTStructureSetStorage: Kind("an RTSTRUCT file"),
    uid.RTDoseStorage: Kind("an RT dose"),
    uid.RTPlanStorage: Kind("an RT plan"),
    uid.RTIonPlanStorage: Kind("an RT plan"),
    uid.RTImageStorage: Kind("an RT image, such as a portal image"),
    uid.SpatialRegistrationStorage: Kind("a DICOM registration"),
    uid.DeformableSpatialRegistrationStorage: Kind("a deformable DICOM registration"),
    uid.SegmentationStorage: SEGMENTATION,
    uid.SurfaceSegmentationStorage: SEGMENTATION,
    uid.MediaStorageDirectoryStorage: Kind("a DICOMDIR, the index of a disc", "Give the folder that holds it."),
}
SIGNATURES = {
    rb"(\xef\xbb\xbf)?#Insight Transform File": ITK_TRANSFORM,
    rb".{20}\w+Transform\w*_(double|float)_\d_\d": ITK_TRANSFORM,
    rb"(.*\n)?\(Transform \"": Kind("an elastix parameter file", "Have transformix save its deformation field."),
    rb"NRRD.*\nencoding: *(bz2|bzip2|zrl)": Kind("an NRRD with a compression other than gzip", "Save it with gzip."),
    rb"# vtk DataFile.*\nDATASET +(POLYDATA|UNSTRUCTURED_GRID)|ply\r?\n|solid .*facet": SURFACE,
    rb".{0,200}<VTKFile[^>]*type=\"(PolyData|UnstructuredGrid|vtkMultiBlockDataSet)": SURFACE,
    rb".{0,200}<VTKFile[^>]*type=\"ImageData": Kind("a VTK XML image", VIA_SLICER),
    rb".{0,200}<MRML": SCENE,
    rb"# Markups fiducial file|.{0,400}markups-schema": POINT_LIST,
    rb"# === DATA DESCRIPTION FILE": Kind("a Philips PAR header", "Convert it to NIfTI, or export DICOM."),
    rb"CDF[\x01\x02]": Kind("a netCDF or MINC 1 file", "Convert it to NIfTI."),
    rb"version https://git-lfs": Kind("a Git LFS pointer", "Fetch the file itself with git lfs pull."),
    rb"%PDF": Kind("a PDF document"),
    rb"\x93NUMPY": Kind("a NumPy array", "Save a volume as NRRD or NIfTI, with its position and voxel size."),
    rb"MATLAB \d": Kind("a MATLAB file", "Export its content as DICOM, NRRD or NIfTI."),
    rb"\xd0\xcf\x11\xe0": Kind("an old Office document", "Save a table as CSV."),
    rb"7z\xbc\xaf|Rar!|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|.{257}ustar": Kind("an archive", UNPACK),
    rb"\x89PNG|\xff\xd8\xff|GIF8": Kind("a picture"),
}
ENDINGS = {
    **dict.fromkeys((".stl", ".obj"), SURFACE),
    **dict.fromkeys((".mgz", ".mgh"), Kind("a FreeSurfer volume", VIA_SLICER)),
    **dict.fromkeys((".csv", ".tsv"), TABLE),
    ".json": JSON,
    ".xml": XML,
    ".roi": Kind("a planning system's own file of contours", "Export the contours as an RTSTRUCT."),
}
ZIP_ENTRIES = {
    r"model\.json": MODEL,
    r".*\.mrml": SCENE,
    r"xl/workbook\..*": WORKBOOK,
    r"content\.xml": Kind("an OpenDocument file", "Save a table as CSV."),
    r"word/document\.xml": Kind("a Word document"),
    r".*\.npy": ARRAYS,
}
VOLUME_ENDINGS = (*DETACHED_ENDINGS, ".nii", ".hdr", ".img", ".vtk", ".gipl", ".mnc", ".gz")
SIGNATURE_BYTES = 2**14


def kind_of(path: Path) -> Kind | None:
    """None for a volume that SimpleITK should read, and for a file that is damaged or unknown."""
    try:
        if is_dicom(path):
            header = read_header(path)
            return dicom_kind(header) if header and not header.damaged else None
        return _by_content(path) or ENDINGS.get(path.suffix.lower()) or _data_of_a_header(path)
    except (OSError, EOFError, ValueError, NotImplementedError, zlib.error, zipfile.BadZipFile):
        return None


def dicom_kind(header: Header) -> Kind:
    if known := DICOM_KINDS.get(uid.UID(header.sop_class)):
        return known
    if header.is_auxiliary:
        return Kind("a DICOM localiser or screen save")
    if header.size:
        return Kind(f"a DICOM {header.modality} image".replace("  ", " "))
    name = uid.UID(header.sop_class).name.removesuffix(" Storage")
    return Kind(f"a DICOM file of the kind {name if name != header.sop_class else header.modality}")


def wrong_kind(path: Path, wanted: str, remedy: str, fitting: Collection[Kind] = ()) -> InputError | None:
    """The refusal of a sound file that is not `wanted`, such as "a scan"; None if its kind is unknown or `fitting`."""
    kind = kind_of(path)
    if kind is None or kind in fitting:
        return None
    return InputError(f"{path} is {kind.name}, not {wanted}.", kind.advice or remedy)


def _by_content(path: Path) -> Kind | None:
    start = first_bytes(path, SIGNATURE_BYTES)
    if start.startswith(b"PK"):
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        known = (kind for entry, kind in ZIP_ENTRIES.items() if any(re.fullmatch(entry, name) for name in names))
        return next(known, ZIP_ARCHIVE)
    if start.startswith(b"\x89HDF") and b"TransformGroup" in start:
        return ITK_TRANSFORM
    if start.startswith(b"NRRD") and path.suffix.lower() not in DETACHED_ENDINGS:
        return Kind("an NRRD file under another ending", "Rename it to end in .nrrd.")
    if is_gzip(path) and not path.name.lower().endswith((".nii.gz", ".hdr.gz", ".img.gz", ".gipl.gz", ".mgz")):
        with gzip.open(path) as stream:
            stream.read(1)
        return _data_of_a_header(path) or Kind("a gzip archive", UNPACK)
    return next((kind for signature, kind in SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)


def _data_of_a_header(path: Path) -> Kind | None:
    stem = Path(path.name.removesuffix(".gz")).stem
    headers = (path.with_name(stem + ending) for ending in DETACHED_ENDINGS)
    header = next((header for header in headers if path in data_files(header)), None)
    return Kind(f"the voxel data of {header.name}", f"Give {header}.") if header else None
