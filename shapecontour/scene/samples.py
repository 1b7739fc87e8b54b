"""The demo phantoms, made on the spot as DICOM so that every step works on them, export too."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from shapecontour.distmatch.demo import TRAINING_DAYS, write_phantom_day
from shapecontour.io.dicom.writer import write_series
from shapecontour.io.images import read_image
from shapecontour.io.structures import write_structures
from shapecontour.phantom.pair import PhantomPair
from shapecontour.scene.daily import DailyLogic
from shapecontour.scene.jobs import compute
from shapecontour.scene.linked import LinkedLogic
from shapecontour.scene.loading import Loaded


async def load_course(logic: DailyLogic, folder: Path) -> Loaded:
    """Contoured days of one simulated patient. All but the last become the cases, and the last is today's."""
    loaded = Loaded([], [], [])
    for day in range(TRAINING_DAYS + 1):
        series, _ = await compute(partial(write_phantom_day, day, folder, True), f"Making phantom day {day + 1}")
        one = await logic.load_folder.job(series.parent)
        loaded.volumes.extend(one.volumes)
        loaded.segmentations.extend(one.segmentations)
    days = [{"ct": ct, "ct_structures": drawn} for ct, drawn in zip(loaded.volumes, loaded.segmentations, strict=True)]
    logic.parameters.cases, logic.parameters.ct = days[:-1], loaded.volumes[-1]
    logic.parameters.model = None
    return loaded


async def load_pair(logic: LinkedLogic, folder: Path) -> Loaded:
    """The MRI and the CT of one simulated patient, each with its true outline."""
    pair, loaded = PhantomPair(), Loaded([], [], [])

    def write(name: str) -> None:
        scan, series = getattr(pair, name), folder / name / "scan"
        identity = {"patient_id": scan.source.patient_id, "patient_name": "Phantom^Pair"}
        write_series(scan, series, modality=scan.source.modality, overwrite=True, **identity)
        gland = getattr(pair, f"{name}_gland")
        write_structures([gland], read_image(series), folder / name / "contours.dcm", overwrite=True)

    for name in ("mri", "ct"):
        await compute(partial(write, name), f"Making the phantom's {name.upper()}")
        one = await logic.load_folder.job(folder / name)
        loaded.volumes.extend(one.volumes)
        loaded.segmentations.extend(one.segmentations)
    logic.parameters.mri, logic.parameters.ct = loaded.volumes
    logic.parameters.planning_mri = None
    return loaded
