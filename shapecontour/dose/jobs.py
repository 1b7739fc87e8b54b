"""The dose-volume job, for every front end."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from shapecontour.core.flags import Flag, as_flags, flag_report
from shapecontour.core.organs import colour_of
from shapecontour.core.progress import Progress, Steps, blocking
from shapecontour.core.structure import Structure
from shapecontour.dose.goals import GivenGoals, Goal, matched_goals, read_goals
from shapecontour.dose.histogram import Histogram, coverage_flags, histogram_of
from shapecontour.dose.metrics import Metric
from shapecontour.errors import InputError, public
from shapecontour.geometry.sampling import samples_of
from shapecontour.geometry.source import Source
from shapecontour.io.doses import Dose, GivenDose, read_dose, require_same_place
from shapecontour.io.output import check_output
from shapecontour.io.picking import Labels, Rois, pick_structures
from shapecontour.io.structure_file import Outlines, StructureFile, open_structures
from shapecontour.io.structures import read_case

USUAL_METRICS = ("Min[Gy]", "Mean[Gy]", "Max[Gy]", "D95%[Gy]", "D2%[Gy]")


class Verdict(NamedTuple):
    goal: Goal
    value: float | None
    met: bool | None
    """None if the structure is missing, or if the answer hangs on a part that the dose grid does not cover."""


@dataclass(frozen=True, eq=False, repr=False)
class DoseVolumes:
    """`result["Rectum"]` gives that structure's `volume_cc` and each metric, under the name that was asked."""

    histograms: Mapping[str, Histogram]
    metrics: tuple[Metric, ...]
    goals: tuple[Verdict, ...]
    dose: Dose
    colours: Mapping[str, tuple[int, int, int]]
    notes: tuple[str, ...]
    flags: tuple[Flag, ...]
    inputs: tuple[Path, ...] = ()

    def __getitem__(self, name: str) -> dict[str, float | None]:
        histogram = self.histograms[name]
        values = {metric.name: metric.of(histogram, self.dose.prescription_gy) for metric in self.metrics}
        return {"volume_cc": histogram.volume_cc, **values}

    def __repr__(self) -> str:
        return f"<DVHs of {', '.join(self.histograms)}; flags: {', '.join(f.code for f in self.flags) or 'none'}>"

    def summary(self) -> dict[str, Any]:
        """What `dvh --json` prints."""
        return {
            "structures": {name: self[name] for name in self.histograms},
            "goals": [{**goal.summary(), "value": value, "met": met} for goal, value, met in self.goals],
            "fractions": self.dose.fractions,
            "prescription_gy": self.dose.prescription_gy,
            "notes": list(self.notes),
            **flag_report(self.flags),
        }

    @public
    def save_picture(self, path: str | Path, overwrite: bool = False) -> None:
        """Draw the histograms into a PNG file."""
        from shapecontour.dose.picture import draw_histograms
        from shapecontour.io.pictures import write_picture

        if Path(path).suffix.lower() != ".png":
            raise InputError(f"{path} does not end in .png, which is the picture's format.", "Choose another name.")
        check_output(Path(path), overwrite, self.inputs)
        write_picture(draw_histograms(self.histograms, self.colours), Path(path), overwrite)


@blocking
def dvh(
    structures: Outlines,
    dose: GivenDose,
    metrics: Sequence[str] = (),
    goals: GivenGoals = None,
    *,
    prescription: float | None = None,
    image: str | Path | None = None,
    labels: Labels = None,
    rois: Rois = (),
    allow_different_patient: bool = False,
) -> Steps[DoseVolumes]:
    """The dose-volume histogram of each structure, with its metrics and goals.

    Args:
        structures: An RTSTRUCT or its folder, a `.seg.nrrd`, a label map, a result or a list of structures.
        dose: An RTDOSE or its folder, or a volume in Gy, in the structures' coordinates.
        metrics: In TG-263's notation, like "D95%[Gy]". The default is Min, Mean, Max, D95% and D2%.
        goals: A CSV file of structure, metric and limit, or a list of `Goal`. Without it no goal is checked.
        prescription: The Gy that count as 100% of the dose. The default is the RTPLAN's.
        image: The scan that an RTSTRUCT was drawn on, whose slices give each contour its thickness. Without it the
            contours' own spacing does.
        labels: The values of a plain label map, like {"Prostate": 1}.
        rois: The structures to take, each as (new name, name in the file). The default is all that have a volume.
        allow_different_patient: Whether to flag, and not refuse, DICOM patient IDs that differ.
    """
    asked = tuple(map(Metric.parse, [metrics] if isinstance(metrics, str) else metrics or USUAL_METRICS))
    chosen, file = read_goals(goals), open_structures(structures)
    dose = with_prescription(read_dose(dose), prescription)
    for metric in (*asked, *(goal.metric for goal in chosen)):
        metric.require_prescription(dose.prescription_gy)
    _, found = read_case(image, file, labels, pixels=False, allow_different_patient=allow_different_patient)
    found, notes, flags = _in_frame(found, file, dose, allow_different_patient)
    solids, left_out = _solids(list(pick_structures(found, rois, file.source.name).values()) if rois else found, file)

    histograms = {}
    for number, structure in enumerate(solids):
        yield Progress(f"Sampling the dose in {structure.name}", number / len(solids))
        histograms[structure.name] = histogram_of(samples_of(structure.region), dose.image)
    if not any(histogram.volumes_cc[0] for histogram in histograms.values()):
        raise InputError(
            f"The grid of {dose.image.source.name} covers none of the structures of {file.source.name}.",
            "Choose the dose that was calculated on the same scan.",
        )
    chosen, unmatched = matched_goals(chosen, list(histograms))
    if dose.is_of_one_session:
        flags += (Flag("one-fraction", "The dose is that of one fraction, and no RTPLAN says how many there are."),)
    return DoseVolumes(
        histograms,
        asked,
        tuple(Verdict(goal, *goal.judge(histograms.get(goal.structure), dose.prescription_gy)) for goal in chosen),
        dose,
        {structure.name: colour_of(structure, at) for at, structure in enumerate(solids)},
        (*dose.notes, *notes, *left_out, *(note for structure in solids for note in structure.notes)),
        as_flags(flags, dose.flags, *(each.flags for each in solids), coverage_flags(histograms), unmatched),
        (*file.source.files, *dose.image.source.files, *([Path(goals)] if isinstance(goals, str | Path) else [])),
    )


def with_prescription(dose: Dose, prescription: float | None) -> Dose:
    if prescription is None:
        return dose
    if not 0 < prescription < 10 * dose.image.values.max():
        raise InputError(f"{prescription:g} is not a prescription in Gy for this dose.", "Give it like 60.")
    return replace(dose, prescription_gy=float(prescription))


def _in_frame(
    found: Sequence[Structure], file: StructureFile, dose: Dose, allow_different_patient: bool
) -> tuple[list[Structure], list[str], tuple[Flag, ...]]:
    """The structures that lie in the dose's frame of reference. A set that has none there is refused."""
    source = dose.image.source
    places: list[Source] = [structure.scan or file.source for structure in found]
    if file.contours:
        frames = {roi.name: roi.frame_of_reference for roi in file.contours.rois}
        places = [replace(file.source, frame_of_reference=frames.get(each.name, "")) for each in found]
    is_foreign = [place.has_other_frame_than(source) for place in places]
    kept = [(each, place) for each, place, foreign in zip(found, places, is_foreign, strict=True) if not foreign]
    checked = [place for each, place in kept if not each.region.is_empty] or places
    flags = as_flags(*(require_same_place(source, place, allow_different_patient) for place in checked))
    names = [each.name for each, foreign in zip(found, is_foreign, strict=True) if foreign]
    notes = [f"Left out, as they are in another frame of reference: {', '.join(names)}."] if names else []
    return [each for each, _ in kept], notes, flags


def _solids(found: Sequence[Structure], file: StructureFile) -> tuple[list[Structure], list[str]]:
    """Those with a volume, each under a name of its own, and a note on the others."""
    solids: dict[str, Structure] = {}
    empty = []
    for structure in found:
        if structure.region.is_empty or not structure.volume_cc > 0:
            empty.append(structure.name)
        elif structure.name in solids:
            name = f"{structure.name} ({len(solids) + 1})"
            solids[name] = replace(structure, name=name)
        else:
            solids[structure.name] = structure
    if not solids:
        raise InputError(f"{file.source.name} has no structure with a volume.", "Choose another structure set.")
    return list(solids.values()), [f"Left out, as they have no volume: {', '.join(empty)}."] if empty else []
