"""The report on a course, as one page."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

from shapecontour.core.patient import patient_title
from shapecontour.course import charts, wording
from shapecontour.course.assessment import MET, STAGES, SUMMED_METRICS, Assessment, Reading
from shapecontour.course.charts import Point, Timeline
from shapecontour.course.files import picture_of
from shapecontour.course.record import Course
from shapecontour.distmatch.summary import WAYS
from shapecontour.dose.metrics import Metric
from shapecontour.dose.picture import line_colours
from shapecontour.io.markup import tag
from shapecontour.io.page import aside, jpeg, page_bytes, table

STYLE = """
@page { margin: 14mm }
h2, h2 + .aside { break-after: avoid } tr, svg, .caution, .verdict { break-inside: avoid }
.verdict { font-size: 1.1em; font-weight: 600; border: 2px solid; padding: .6em .9em }
ul.caution { padding-left: 1.8em; font-size: .92em } .goals { width: 100% }
.missed { color: #b3261e; font-weight: 700 } small { display: block; color: #57606a }
.goals td:last-child, .goals th:last-child, .days tr > :nth-child(-n+3) { text-align: left }
.days td:nth-child(2) { white-space: normal } .days tbody th { white-space: nowrap }
.plots, .pictures { display: grid; grid-template-columns: repeat(3, 1fr); gap: 8px 16px }
.pictures { grid-template-columns: repeat(2, 1fr) } .plots svg { width: 100%; margin: 0 } figure { margin: 0 }
svg .title { font-weight: 600 } .range { stroke: #8c959f; stroke-width: 1.5 } polyline.today { stroke-width: 1 }
.planned { stroke: #1c2128; stroke-width: 1.2; stroke-dasharray: 5 3 } .limit { stroke: #b3261e; stroke-width: 1.5 }
.missing { stroke: #8c959f; stroke-dasharray: 1 3 }
@media screen and (max-width: 700px) { .plots, .pictures { grid-template-columns: 1fr } }
@media print { body { font-size: 9.5pt; margin: 0; padding: 0 } .wide { overflow: visible }
               th, td { white-space: normal } }
"""
MARKS = (
    "A filled mark is an accepted day and a hollow one is unreviewed. An orange triangle is a flagged day. "
    "A dotted vertical line is a weekday with no scan, and the dashed line is the plan."
)


def report_bytes(assessment: Assessment) -> bytes:
    course = assessment.course
    patient = patient_title(replace(course.source, patient_name=course.patient_name))
    last = f", the last on {course.days[-1].date}" if course.days and course.days[-1].date else ""
    cautions = wording.cautions(assessment)
    return page_bytes(
        f"Course of {patient or course.folder.resolve().name}",
        f"Planned on {course.plan.date}" if course.plan.date else course.folder.resolve().name,
        STYLE,
        tag("p", tag("strong", wording.progress_line(assessment)), f"{last}."),
        tag("p", wording.verdict(assessment), class_="verdict"),
        *([tag("ul", *(tag("li", each) for each in cautions), class_="caution")] if cautions else ()),
        *_goals(assessment),
        *_histograms(assessment),
        *(_by_date(assessment) if course.days else ()),
        *_motion(assessment),
        *(_days(assessment) if course.days else ()),
        *_method(course),
    )


def _goals(assessment: Assessment) -> Iterator[Element]:
    if not assessment.goals:
        return
    rows: list[list[str | Element]] = [list(wording.GOAL_COLUMNS)]
    if days := assessment.course.days:
        rows[0][2] = tag("span", "Today", tag("small", wording.day_state(assessment.course, days[-1])))
    for outlook in assessment.goals:
        cells = [_cell(outlook.goal.metric, getattr(outlook, stage)) for stage in STAGES]
        style = "missed" if outlook.is_at_risk else ""
        status = outlook.status if outlook.status == MET else tag("strong", outlook.status, class_=style)
        rows.append([str(outlook.goal), *cells, status])
    yield table(rows, "goals")
    yield aside(
        "Every value is scaled to the whole course. Today is the last day, as if all fractions were like it. So far is "
        "the accumulated dose, as if the remaining fractions went the same way. Projected is the accumulated dose with "
        "the remaining fractions as planned. Under each value is how far the contours' uncertainty could move it. "
        "A ! misses the limit, and a ? hangs on tissue outside the dose grid."
    )


def _cell(metric: Metric, reading: Reading) -> Element:
    value = tag("span", wording.value_text(metric, reading), class_="missed" if reading.met is False else "")
    return tag("span", value, tag("small", wording.range_text(metric, reading)))


def _histograms(assessment: Assessment) -> Iterator[Element]:
    if not (summed := assessment.structures):
        return
    colours = line_colours({name: assessment.colours[name] for name in summed})
    highest = max(each.planned.nominal.highest_gy for each in summed.values())
    yield tag("h2", "Dose-volume histograms")
    yield aside(
        "Scaled to the whole course. The dashed line is the plan and the thin one today. The thick line is the dose so "
        "far, in the band that the contours' uncertainty allows."
    )
    plots = (
        charts.histograms(name, colours[name], each.planned.nominal, assessment.today.get(name), each.so_far, highest)
        for name, each in summed.items()
    )
    yield tag("div", *plots, class_="plots")
    if assessment.dose:
        names = [metric.name.removesuffix("[Gy]") for metric in SUMMED_METRICS]
        rows = [[f"After {assessment.delivered} fractions", *(f"{n} ({u})" for u in ("Gy", "EQD2") for n in names)]]
        rows += [
            [name, *(m.shown(m.of(h)) for h in (each.in_gy, each.in_eqd2) if h for m in SUMMED_METRICS)]
            for name, each in summed.items()
        ]
        yield table(rows, "summed")
        yield aside(f"The accumulated dose, not scaled. EQD2 is for an alpha/beta of {assessment.alpha_beta:g} Gy.")


def _by_date(assessment: Assessment) -> Iterator[Element]:
    course = assessment.course
    timeline, target = Timeline.of(course, assessment.missing_dates), course.plan.target
    if checked := [each for each in assessment.goals if any(day.value is not None for day in each.days)]:
        yield tag("h2", "Goals by date")
        yield aside(f"Each day by itself, with a bar for the contours' uncertainty. The red line is the limit. {MARKS}")
        plots = [
            charts.trend(
                timeline,
                str(each.goal),
                [Point(day.value, day.range) for day in each.days],
                {"planned": each.planned.value, "limit": each.goal.limit},
            )
            for each in checked
        ]
        yield tag("div", *plots, class_="plots")
    yield tag("h2", "Volumes and shifts by date")
    yield aside(f"Shifts are of the target's centre relative to bone, since planning. {MARKS}")
    plots = [
        charts.trend(
            timeline,
            f"{name} (cc)",
            [Point(day.figures[name]["volume_cc"]) for day in course.days],
            {"planned": assessment.planned_volumes.get(name)},
        )
        for name in course.plan.fitted
    ]
    for way in WAYS:
        shifts = [Point(day.figures[target]["shift_mm"][way]) for day in course.days]
        plots.append(charts.trend(timeline, f"{target}, {way} (mm)", shifts, {"planned": 0.0}))
    yield tag("div", *plots, class_="plots")


def _motion(assessment: Assessment) -> Iterator[Element]:
    if not assessment.motion:
        return
    yield tag("h2", f"Motion of {assessment.course.plan.target} over {len(assessment.course.days)} days")
    rows = [["Towards", "Systematic (mm)", "Random (mm)", "Margin (mm)"]]
    rows += [[way, *(f"{mm:.1f}" for mm in figures.values())] for way, figures in assessment.motion.items()]
    yield table(rows, "motion")
    yield aside(
        "Systematic is the mean shift from bone, and random its standard deviation, over all the days above. "
        "The margin is van Herk's recipe, 2.5 times the size of the first plus 0.7 times the second. It is what this "
        "motion alone implies for a set-up on bone. The recipe was made for populations, a few days give it only "
        "roughly, and it leaves out errors of contouring and motion during a fraction."
    )


def _days(assessment: Assessment) -> Iterator[Element]:
    course, plan = assessment.course, assessment.course.plan
    yield tag("h2", "Each day")
    header = ["Day", "Contours", "Dose", *(f"{name} (cc)" for name in plan.fitted), *(f"{w} (mm)" for w in WAYS)]
    rows = [
        (
            day.date,
            [
                wording.day_name(course, day),
                wording.day_state(course, day),
                wording.matched_on(course, day) if plan.dose else "-",
                *(f"{day.figures[name]['volume_cc']:.1f}" for name in plan.fitted),
                *(f"{day.figures[plan.target]['shift_mm'][way]:+.1f}" for way in WAYS),
            ],
        )
        for day in course.days
    ]
    if all(day.date for day in course.days) and len(assessment.missing_dates) <= len(course.days):
        rows += [(date, [date, "no scan", *[""] * (len(header) - 2)]) for date in assessment.missing_dates]
        rows.sort(key=lambda row: row[0])
    yield table([header, *(cells for _, cells in rows)], "days")
    figures = []
    for day in course.days:
        caption = f"{wording.day_name(course, day)}: {wording.day_state(course, day)}."
        remarks = [
            *(tag("div", f"CHECK: {flag}", class_="missed") for flag in day.flags),
            *(tag("div", n) for n in day.notes),
        ]
        shown = [jpeg(picture, caption)] if (picture := picture_of(course, day)) else []
        figures.append(tag("figure", *shown, tag("figcaption", tag("strong", caption), *remarks)))
    yield tag("div", *figures, class_="pictures")


def _method(course: Course) -> Iterator[Element]:
    yield tag("h2", "How to read this")
    if course.plan.dose:
        yield tag(
            "p",
            f"The planned dose was moved onto each day's scan as the patient was set up: on the {course.plan.match}, "
            "unless the day has the machine's registration or a dose of its own. It was not recalculated. That suits "
            "photon plans in the pelvis, and does not allow for gas or a changed body outline. The days were summed on "
            "the planning scan through each day's deformation, which is least sure of how tissue slides along a wall.",
        )
    yield tag("p", "This report informs a decision and prescribes nothing.")
    yield from (aside(note) for note in course.plan.notes)
