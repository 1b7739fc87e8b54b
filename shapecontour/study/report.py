"""A validation as one HTML page, which runs no script and loads nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from shapecontour.io.markup import tag
from shapecontour.io.page import aside, jpeg, page_bytes, table
from shapecontour.io.plots import Dot, dot_plot, line_plot
from shapecontour.study import tables
from shapecontour.study.shape_curves import ShapeCurve, mean_curve
from shapecontour.study.tables import grouped
from shapecontour.study.trials import UNFITTED, WORST_SHOWN, Trial, case_label, dice_of
from shapecontour.study.validation import Evaluation

STYLE = """
.overview tr > :nth-child(2) { text-align: left }
.words td:nth-child(3) { white-space: pre-wrap; overflow-wrap: anywhere }
.patients tbody th { white-space: pre }
.cases tbody tr:nth-last-child(-n+2) > * { font-weight: 600 }
summary { cursor: pointer; font-weight: 600; margin: .4em 0 }
@media print { details::details-content { content-visibility: visible } table { font-size: 7pt } }
.clear { fill: #0072b2; opacity: .7 } .flagged { fill: none; stroke: #d55e00; stroke-width: 1.5 }
"""


def report_bytes(evaluation: Evaluation, cohort_name: str) -> bytes:
    title, trials = f"Validation: {evaluation.design.title}", evaluation.trials
    return page_bytes(
        title,
        cohort_name,
        STYLE,
        tag("p", evaluation.design.description),
        *(tag("p", caution, class_="caution") for caution in evaluation.cautions),
        *_overview(evaluation),
        *_unscored(trials),
        *_spread(trials),
        *_worst(trials),
        *(_by_patient(trials) if evaluation.design.by_patient else ()),
        *_by_case(trials),
        *_shape_model(evaluation.curves),
        *([tag("h2", "Notes"), tag("ul", *(tag("li", n) for n in evaluation.notes))] if evaluation.notes else ()),
    )


def _overview(evaluation: Evaluation) -> Iterator[Element]:
    yield tag("h2", "Overview")
    if lacking := {trial.row for trial in evaluation.unscored}:
        cases = len({trial.row for trial in evaluation.trials})
        yield tag("p", f"{len(lacking)} of {cases} cases lack a score, for the reasons below.", class_="caution")
    yield table(evaluation.overview(), "overview")
    yield aside(
        "Means over the scored cases, against the table's contours, whose own errors they include. SD, Lowest and "
        "Unscored as 0 are of Dice. MAD is the mean distance between the surfaces, and HD95 its 95th percentile. "
        "Flagged counts the results that came with a reason to check them. "
        "Seconds are for all of a case's structures."
    )


def _unscored(trials: Sequence[Trial]) -> Iterator[Element]:
    if len(rows := tables.unscored_rows(trials)) > 1:
        yield tag("h2", "Cases without a score")
        yield table(rows, "words")


def _spread(trials: Sequence[Trial]) -> Iterator[Element]:
    yield tag("h2", "Spread")
    yield aside("A mark for each scored case, and a bar at the median. Orange rings were flagged; blue dots were not.")
    for target, own in grouped(trials, lambda trial: trial.target).items():
        yield tag("h3", target)
        for measure, title, ideal in (("dice", "Dice", 1), ("mean_surface_distance_mm", "MAD (mm)", 0)):
            arms = grouped(own, lambda trial: trial.arm.label)
            yield dot_plot({label: list(_dots(of_arm, measure)) for label, of_arm in arms.items()}, title, ideal)


def _dots(trials: Sequence[Trial], measure: str) -> Iterator[Dot]:
    for trial in trials:
        if (value := trial.measure(measure)) is not None:
            yield Dot(value, case_label(trial.row), bool(trial.flags) and trial.arm.method != UNFITTED)


def _worst(trials: Sequence[Trial]) -> Iterator[Element]:
    if not (drawn := [trial for trial in trials if trial.picture]):
        return
    yield tag("h2", "Worst cases")
    yield aside("The result in colour and the reference in white, cut through the structure with the lowest Dice.")
    for index, (arm, own) in enumerate(grouped(drawn, lambda trial: trial.arm).items()):
        worst = sorted(own, key=dice_of)[:WORST_SHOWN]
        yield _section(arm.label, not index, *map(_figure, worst))


def _figure(trial: Trial) -> Element:
    caption = f"{case_label(trial.row)}: {trial.target}, Dice {dice_of(trial):.3f}."
    flags = " ".join(f"CHECK: {flag}" for flag in trial.flags) or "Not flagged."
    return tag("figure", jpeg(trial.picture, caption), tag("figcaption", f"{caption} {flags}"))


def _by_patient(trials: Sequence[Trial]) -> Iterator[Element]:
    yield tag("h2", "Each patient")
    yield aside(
        "In the form of Freedman and others (2005). Detection is the share of the reference inside the result, and "
        "false alarm the share of the result outside the reference. Surface distance is along 1000 rays from the "
        "reference's centroid."
    )
    for index, (arm, own) in enumerate(grouped(trials, lambda trial: trial.arm).items()):
        yield _section(arm.label, not index, table(tables.patient_rows(own), "patients"))


def _by_case(trials: Sequence[Trial]) -> Iterator[Element]:
    yield tag("h2", "Each case")
    yield aside("In the form of Chowdhury and others (2011). DSC is Dice, and HD the Hausdorff distance.")
    one_kind = len({trial.arm.kind for trial in trials}) == 1
    for target, own in grouped(trials, lambda trial: trial.target).items():
        if one_kind:
            yield _section(target, True, table(tables.case_rows(own, lambda arm: arm.fitting), "cases"))
            continue
        for index, (fitting, alike) in enumerate(grouped(own, lambda trial: trial.arm.fitting).items()):
            cases = table(tables.case_rows(alike, lambda arm: arm.kind), "cases")
            yield _section(f"{target}, {fitting}", not index, cases)


def _shape_model(curves: Sequence[ShapeCurve]) -> Iterator[Element]:
    models = defaultdict(list)
    for curve in curves:
        models[curve.name].append(curve)
    if not models:
        return
    yield tag("h2", "Compactness and generalisation")
    yield aside(
        "Compactness is the share of the training variance in a model's first modes. Generalisation is how near those "
        "modes come to a held-out outline when they are matched to the outline itself, after alignment on bone "
        "(daily CT) or for place, size and proportions (MRI and CT). Both are means over the held-out cases. "
        "The default methods may leave the modes, and so can come nearer than this."
    )
    explained = {name: mean_curve([[100 * s for s in c.explained] for c in own]) for name, own in models.items()}
    errors = {name: mean_curve([curve.errors_mm for curve in own]) for name, own in models.items()}
    yield line_plot(explained, "Compactness: variance explained (%)")
    yield line_plot(errors, "Generalisation: mean distance (mm)")


def _section(title: str, is_open: bool, *content: Element) -> Element:
    return tag("details", tag("summary", title), *content, **({"open": ""} if is_open else {}))
