"""A batch of MRIs, each with its CT if the row has one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from shapecontour import linked
from shapecontour.core.checks import require_choice
from shapecontour.core.progress import Steps
from shapecontour.errors import InputError
from shapecontour.io.cohort import CohortRow
from shapecontour.io.landmarks import both_or_neither
from shapecontour.io.picking import Labels
from shapecontour.linked.zones import require_zones_from
from shapecontour.study.batching import BatchRun, rows_with_scans
from shapecontour.study.ledger import Item, Summary

SCANS = ["mri", "ct"]
WITH_CT = (*SCANS, "planning_mri", "mri_landmarks", "ct_landmarks")


@dataclass(frozen=True, kw_only=True)
class LinkedBatch:
    """The default `model` is the shipped one."""

    METHOD: ClassVar[str] = "lssm"
    model: Path | None = None
    method: str = "learned"
    route: str | None = None
    zones: bool = False
    labels: Labels = None
    allow_different_patient: bool = False

    def read(self, cohort: Path) -> list[CohortRow]:
        require_choice(self.method, linked.METHODS, "method")
        require_choice(self.route, [None, *linked.ROUTES], "route")
        model = linked.load_model(self.model)
        if model.kind == "ct":
            raise InputError(
                f"{self.model} is of the kind ct, which needs the gland's centre on each scan.",
                "Choose a model with an MRI half, or contour each CT by itself with its centre.",
            )
        if self.zones:
            require_zones_from(model)
        return rows_with_scans(cohort, "mri")

    def contour(self, run: BatchRun) -> Steps[None]:
        model, jobs = Path(self.model or linked.SHIPPED_MODEL).absolute(), {}
        settings = repr(("lssm", self.method, self.route, self.labels, self.allow_different_patient))
        settings += " zones" if self.zones else ""
        for row, name in run.names("mri").items():
            used = WITH_CT if row.ct else ("mri",)
            files = {column: path for column, path in row.files.items() if column in used}
            outputs = {scan: run.file_name(name, scan, files[scan]) for scan in SCANS if scan in files}
            files["model"] = model
            make = partial(self._contour_patient, files, outputs)
            jobs[row] = Item(run.out, tuple(outputs.values()), files, settings, make)
        yield from run.perform(jobs, "Contouring")

    def _contour_patient(self, files: Mapping[str, Path], outputs: Mapping[str, str], folder: Path) -> Steps[Summary]:
        report = yield from linked.segment_files.steps(
            mri=files["mri"],
            out=folder / outputs["mri"],
            ct=files.get("ct"),
            ct_out=folder / outputs["ct"] if "ct" in files else None,
            model=files["model"],
            method=self.method,
            zones=self.zones,
            planning_mri=files.get("planning_mri"),
            landmarks=both_or_neither(files.get("mri_landmarks"), files.get("ct_landmarks")),
            route=self.route if "ct" in files else None,
            labels=self.labels,
            allow_different_patient=self.allow_different_patient,
        )
        figures = {
            f"{name} on {scan.upper()} (cc)": volume
            for scan in outputs
            for name, volume in {"Volume": report[scan]["volume_cc"], **report[scan]["zones_cc"]}.items()
        }
        return {
            "flags": [flag.stored for flag in report["flags"]],
            "notes": report["notes"],
            "seconds": report["seconds"],
            "figures": figures,
        }
