"""Validating prostate contouring on MRI and CT, for each kind of model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from shapecontour import linked
from shapecontour.core.checks import require_choice
from shapecontour.core.organs import PROSTATE, ZONES
from shapecontour.core.progress import Progress, Steps, portion
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.io.cases import Reading
from shapecontour.io.cohort import CohortRow, read_cohort
from shapecontour.io.contouring import Contouring
from shapecontour.linked import CT, MRI
from shapecontour.linked.cases import require_usable
from shapecontour.linked.jobs import FEWEST_CASES
from shapecontour.linked.training import fused_case
from shapecontour.linked.zones import require_kind_with_zones
from shapecontour.study.courses import require_choices
from shapecontour.study.folds import across_patients, same_patients
from shapecontour.study.shape_curves import linked_curve
from shapecontour.study.tasks import Failure, attempt
from shapecontour.study.trials import UNFITTED, Arm, Entry, Findings, Fold, Folds, case_label
from shapecontour.study.validation import Design, design_across

SHIPPED = "shipped"
KINDS = (SHIPPED, *linked.KINDS)
KEPT_AROUND_GLAND_MM = 90.0
SEEN_BEFORE = (
    "These kinds of model use the shipped MRI appearance: {}. It learned from the NCI-ISBI 2013 scans, so if this "
    "cohort holds any of them, or scans made from them, those were not unseen and the figures are too good."
)


@dataclass(frozen=True, kw_only=True)
class LinkedValidation(Reading):
    kinds: Sequence[str] = ()
    """Of KINDS, where `shipped` is the shipped model as it is. By default, those that the table can train."""
    methods: Sequence[str] = linked.METHODS
    appearance: str = SHIPPED
    """`adapted` and `own` train the networks in each fold, from the shipped ones or anew, which takes minutes."""
    route: str | None = "linked"
    """Of linked.ROUTES. The default, `linked`, tests the CT half of a kind that has one, and carries for the rest."""
    zones: bool = False
    """Score the peripheral and transition zones on each MRI too. Networks that a fold trains then learn them."""
    recipe: linked.Recipe | None = None

    def read(self, cohort: Path) -> list[CohortRow]:
        require_choices(self.kinds or KINDS, KINDS, "kind of model")
        require_choices(self.methods, linked.METHODS, "method")
        require_choice(self.appearance, (SHIPPED, "adapted", "own"), "source of appearance")
        require_choice(self.route, [None, *linked.ROUTES], "route")
        if self.zones:
            require_kind_with_zones(self.kinds)
        rows = read_cohort(cohort, ["patient"])
        if not any(row.mri_structures or row.ct_structures for row in rows):
            raise InputError(f"{cohort} has no mri_structures to score against.", "Add the clinic's contours.")
        return rows

    def taking_part(self, rows: Sequence[CohortRow]) -> list[CohortRow]:
        return [row for row in rows if row.mri_structures or row.ct_structures]

    def check(self, row: CohortRow) -> Steps[Entry]:
        yield Progress("Reading", 0.0)
        if row.ct_structures and not row.ct:
            raise InputError(f"Line {row.line} has ct_structures but no ct.", "Fill it in.")
        fuses = _trains(row, "fused") and "fused" in (self.kinds or KINDS)
        case = self._case(row, with_ct=fuses or bool(row.ct_structures))
        for kind in linked.KINDS:
            if _trains(row, kind) and (fuses or kind != "fused"):
                require_usable(case, kind, self)
        if case.mri and case.peripheral_zone:
            self.check_flags(case.mri.source.name, case.peripheral_zone.flags)
        entry = Entry.of(row, [(case.outlined(each)[0], _references(case, each)) for each in (MRI, CT)])
        if not fuses:
            return entry
        fused = yield from attempt(partial(fused_case, case))
        if isinstance(fused, Failure):
            return replace(entry, notes=(*entry.notes, f"{case_label(row)} trains no fused model. {fused.message}"))
        return replace(entry, carried=fused[0].ct_gland, notes=(*entry.notes, *fused[1]))

    def design(self, entries: Sequence[Entry], folds: Folds) -> Design:
        kinds = list(dict.fromkeys(self.kinds)) or _possible_kinds([entry.row for entry in entries])
        arms = [Arm(kind, method) for kind in kinds for method in self._methods(kind)]
        expected = {
            entry.row: [(arm, target) for arm in arms for target in self._targets(entry.row, arm.kind)]
            for entry in entries
        }
        for kind in kinds:
            if not any(_tested_on(entry.row, kind) for entry in entries):
                needed = "ct with ct_structures" if kind == "ct" else "mri with mri_structures"
                raise InputError(f"No row can test a model of the kind {kind}.", f"Fill in {needed}.")
        patients = same_patients(entries, not self.allow_different_patient)
        split = across_patients(patients, None if kinds == [SHIPPED] else folds)
        sentence, cautions = design_across(patients, split, 1 if kinds == [SHIPPED] else FEWEST_CASES + 1)
        if kinds == [SHIPPED]:
            sentence = f"The shipped model, as it is, on {len(patients)} patient{'s' if len(patients) > 1 else ''}."
        if borrowers := [kind for kind in kinds if kind == SHIPPED or (kind != "ct" and self.appearance != "own")]:
            cautions.insert(0, SEEN_BEFORE.format(", ".join(borrowers)))
        if "ct" in kinds:
            cautions.append("The kind ct cannot find the gland, so it was given the centroid of the reference.")
        if self.route != "linked" and {"fused", "expert"} & set(kinds):
            cautions.append(
                "The CT contour is the MRI's, placed by fusion, so the kinds hardly differ. "
                "To test their CT halves, take the linked route."
            )
        if self.route and any(CT in _tested_on(entry.row, kind) for entry in entries for kind in set(kinds) - {"ct"}):
            sentence += f" CT contours took the {self.route} route"
            sentence += ", or the carried one for a kind with no CT half." if self.route == "linked" else "."
        sentence += " The unfitted mean is the model's mean shape, placed on the centroid of the reference."
        sentence += " It has no zones, so the whole of it stands for each." if self.zones else ""
        return Design("Prostate on MRI and CT", sentence, cautions, split, arms, expected)

    def test(self, fold: Fold, arms: Sequence[Arm]) -> Steps[Findings]:
        findings, kinds = Findings(fold.number), list(dict.fromkeys(arm.kind for arm in arms))
        models = yield from portion(self._models(fold.training, kinds), 0.0, 0.5)
        for done, entry in enumerate(fold.tested):
            row, reached = entry.row, 0.5 + 0.5 * done / len(fold.tested)
            case = self._case(row, with_ct=bool(row.ct_structures))
            for arm in (arm for arm in arms if _tested_on(row, arm.kind)):
                model = models[arm.kind]
                if isinstance(model, Failure):
                    findings.failures[row, arm] = replace(model, message=f"Training failed. {model.message}")
                    continue
                steps = attempt(partial(self._try_arm, model, arm, row, case, findings))
                if failure := (yield from portion(steps, reached, reached)):
                    findings.failures[row, arm] = failure
        return findings

    def _methods(self, kind: str) -> list[str]:
        return list(dict.fromkeys((*(["intensity"] if kind == "ct" else self.methods), UNFITTED)))

    def _targets(self, row: CohortRow, kind: str) -> list[str]:
        names = {MRI: [PROSTATE.name, *ZONES] if self.zones else [PROSTATE.name], CT: [PROSTATE.name]}
        return [f"{name} on {modality}" for modality in _tested_on(row, kind) for name in names[modality]]

    def _case(self, row: CohortRow, with_ct: bool) -> linked.LinkedCase:
        """The outlines as an expert model reads them, and with a CT the aids to fusion as a fused model does."""
        read = partial(
            linked.read_case, labels=self.labels, rois=self.rois, allow_different_patient=self.allow_different_patient
        )
        case = read(row, "expert" if with_ct else "mri", zones=self.zones)
        if not (case.mri and case.ct):
            return case
        aids = read(replace(row, mri=None, mri_structures=None, ct=None), "fused")
        return replace(case, planning_mri=aids.planning_mri, landmarks=aids.landmarks)

    def _models(self, entries: Sequence[Entry], kinds: Sequence[str]) -> Steps[dict[str, linked.LinkedModel | Failure]]:
        cases = {}
        for entry in (entry for entry in entries if any(_trains(entry.row, kind) for kind in kinds)):
            yield Progress("Reading", 0.0)
            cases[entry.row] = self._training_case(entry, any(kind not in (SHIPPED, "mri") for kind in kinds))
        models: dict[str, linked.LinkedModel | Failure] = {}
        appearance: str | linked.LinkedModel = self.appearance
        for done, kind in enumerate(kinds):
            if kind == SHIPPED:
                models[kind] = linked.load_model()
                continue
            if kind == "fused":
                chosen = [replace(cases[entry.row], ct_gland=entry.carried) for entry in entries if entry.carried]
            else:
                chosen = [case for row, case in cases.items() if _trains(row, kind)]
            steps = attempt(partial(self._train, chosen, kind, appearance))
            model = models[kind] = yield from portion(steps, done / len(kinds), (done + 1) / len(kinds))
            if appearance in ("adapted", "own") and not isinstance(model, Failure) and model.networks:
                appearance = model
        return models

    def _training_case(self, entry: Entry, with_ct: bool) -> linked.LinkedCase:
        """Training looks at a CT only near the gland, and a fold of whole CTs would not fit in memory."""
        case = self._case(entry.row, with_ct and bool(entry.row.ct_structures or entry.carried))
        ct, gland = case.ct, case.ct_gland or entry.carried
        if ct and gland:
            ct = ct.crop(ct.grid.box_around(gland.region.surface().vertices, KEPT_AROUND_GLAND_MM))
            ct = ct.with_values(ct.values.copy())
        return replace(case, ct=ct, planning_mri=None)

    def _train(
        self, cases: Sequence[linked.LinkedCase], kind: str, appearance: str | linked.LinkedModel
    ) -> Steps[linked.LinkedModel]:
        """A fused model is an expert one whose CT outlines were carried, which `check` has done already."""
        model = yield from linked.train.steps(
            cases,
            "expert" if kind == "fused" else kind,
            zones=self.zones and kind != "ct",
            appearance=appearance,
            recipe=self.recipe,
            allow_flagged=True,  # `check` has judged them, and a carried outline is not the user's to correct.
            allow_different_patient=self.allow_different_patient,
        )
        return replace(model, kind=kind)

    def _try_arm(
        self, model: linked.LinkedModel, arm: Arm, row: CohortRow, case: linked.LinkedCase, findings: Findings
    ) -> Steps[None]:
        results = {} if arm.method == UNFITTED else (yield from self._segment(model, arm.method, case))
        for modality in _tested_on(row, arm.kind):
            (scan, gland), references = case.outlined(modality), _references(case, modality)
            assert scan and gland
            if arm.method == UNFITTED:
                side = modality if modality in model.modalities else MRI
                mean = model.mean_shape(gland.region.centroid, side)
                results[modality] = Contouring(tuple(Structure(each.name, mean) for each in references), scan, ())
                if side == modality:
                    findings.curves.append(linked_curve(f"{arm.kind}, {side}", model, side, gland.region))
            findings.score(
                row, arm, scan, results[modality], {f"{each.name} on {modality}": each for each in references}
            )

    def _segment(self, model: linked.LinkedModel, method: str, case: linked.LinkedCase) -> Steps[dict[str, Contouring]]:
        if model.kind == "ct":
            assert case.ct_gland
            result = yield from linked.segment.steps(
                None, case.ct, model, method, ct_centre=case.ct_gland.region.centroid
            )
        else:
            has_route = case.ct and (self.route != "linked" or CT in model.modalities)
            result = yield from linked.segment.steps(
                case.mri,
                case.ct,
                model,
                method,
                zones=bool(case.transition_zone),
                planning_mri=case.planning_mri,
                landmarks=case.landmarks,
                route=self.route if has_route else None,
                allow_different_patient=self.allow_different_patient,
            )
        found = {MRI: result.on_mri, CT: result.on_ct}
        return {name: replace(each, seconds=result.seconds) for name, each in found.items() if each}


def _references(case: linked.LinkedCase, modality: str) -> list[Structure]:
    """What was drawn on that scan, under the names that results have."""
    zones = (case.peripheral_zone, case.transition_zone) if modality == MRI else (None, None)
    drawn = zip((PROSTATE.name, *ZONES), (case.outlined(modality)[1], *zones), strict=True)
    return [replace(structure, name=name) for name, structure in drawn if structure]


def _trains(row: CohortRow, kind: str) -> bool:
    return kind != SHIPPED and all(getattr(row, column) for column in linked.REQUIRED_COLUMNS[kind])


def _tested_on(row: CohortRow, kind: str) -> list[str]:
    on_ct = [CT] if row.ct_structures else []
    if kind == "ct":
        return on_ct
    if not row.mri:
        return []
    return [MRI, *on_ct] if row.mri_structures else on_ct


def _possible_kinds(rows: Sequence[CohortRow]) -> list[str]:
    def enough(kind: str) -> bool:
        return len({row.patient for row in rows if _trains(row, kind)}) > FEWEST_CASES

    if not any(row.mri for row in rows):
        return ["ct"]
    return [SHIPPED, *(list(filter(enough, ("fused", "expert"))) or filter(enough, ["mri"]))]
