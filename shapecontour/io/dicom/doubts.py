"""What a series' own tags say against contouring a prostate on it."""

from __future__ import annotations

import re

from shapecontour.core.flags import Flag
from shapecontour.io.dicom.headers import Header

DIFFUSION = "a diffusion image"
NOT_T2 = {
    "an ADC map": r"[DE]?ADC|APPARENT DIFF\w*",
    DIFFUSION: r"DIFFUSION|DIFF|DWI|DTI|TRACEW?|CALC BVAL(UE)?|EP B|ISOTROPIC DW",
    "a computed map": r"T[12] ?(STAR )?MAP|PERFUSION|KTRANS|PHASE MAP|FIELD MAP|FAT FRACTION",
    "a subtraction or projection": r"SUB|SUBTRACTION|MIP",
}
"""What a series is if one of these words is in its image type, contrast, sequence name or description."""


def tag_flags(files: list[Header]) -> list[Flag]:
    flags = []
    if any(file.sex == "F" for file in files):
        flags.append(Flag("female-patient", "The scan's header says that the patient is female. Check the choice."))
    mr = [file for file in files if file.modality == "MR"]
    if kind := next(filter(None, map(_other_than_t2, mr)), ""):
        flags.append(Flag("not-t2", f"The MRI's header says that it is {kind}. Choose the T2-weighted series."))
    return flags


def _other_than_t2(file: Header) -> str:
    description = _words(file.description)
    # People name a T2 series after what it goes with, as in "T2 for DWI fusion", or after its geometry.
    is_named_t2 = re.search(r"\b[A-Z]?T2(?! ?(STAR )?MAP)", description)
    said = _words(f"{file.image_type} {file.contrast}") + ("" if is_named_t2 else f" {description}")
    named = (kind for kind, words in NOT_T2.items() if re.search(rf"\b({words})(?![A-Z])", said))
    return next(named, DIFFUSION if file.b_value > 0 else "")


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", " ", text.upper())
