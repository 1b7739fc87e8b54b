"""Reading what a dose needs to know of its RT Plan."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pydicom import uid
from pydicom.dataset import Dataset

from shapecontour.io.dicom.attributes import numbers, parsing, read_dataset, text

EXTERNAL_BEAM, ION, BRACHYTHERAPY = "external beam", "ion", "brachytherapy"
ION_BEAMS = ("PROTON", "ION")


@dataclass(frozen=True)
class FractionGroup:
    fractions: int | None
    beams: frozenset[int]
    """The numbers of the beams that deliver dose, so without set-up and imaging beams."""


@dataclass(frozen=True)
class Plan:
    path: Path
    technique: str
    groups: dict[int, FractionGroup]
    prescription_gy: float | None
    """None unless the plan prescribes just one dose."""


def read_plan(path: Path) -> Plan:
    with parsing(path):
        dataset = read_dataset(path)
        beams = [*(dataset.get("BeamSequence") or []), *(dataset.get("IonBeamSequence") or [])]
        idle = {int(beam.BeamNumber) for beam in beams if text(beam, "TreatmentDeliveryType") not in ("", "TREATMENT")}
        groups = dataset.get("FractionGroupSequence") or []
        if text(dataset, "SOPClassUID") == uid.RTIonPlanStorage or any(
            text(beam, "RadiationType") in ION_BEAMS for beam in beams
        ):
            technique = ION
        elif text(dataset, "BrachyTreatmentType") or any(
            numbers(group, "NumberOfBrachyApplicationSetups").any() for group in groups
        ):
            technique = BRACHYTHERAPY
        else:
            technique = EXTERNAL_BEAM
        references = dataset.get("DoseReferenceSequence") or []
        prescribed = {float(gy) for each in references for gy in numbers(each, "TargetPrescriptionDose") if gy > 0}
        return Plan(
            path,
            technique,
            {int(group.get("FractionGroupNumber") or 1): _group(group, idle) for group in groups},
            prescribed.pop() if len(prescribed) == 1 else None,
        )


def _group(group: Dataset, idle: set[int]) -> FractionGroup:
    listed = group.get("ReferencedBeamSequence") or []
    metered = [beam for beam in listed if numbers(beam, "BeamMeterset").any()] or listed
    beams = frozenset(int(beam.ReferencedBeamNumber) for beam in metered) - idle
    return FractionGroup(int(group.get("NumberOfFractionsPlanned") or 0) or None, beams)
