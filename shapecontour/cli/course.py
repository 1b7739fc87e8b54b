"""`shapecontour course`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from shapecontour.cli import options
from shapecontour.cli.dvh import add_goals, add_prescription
from shapecontour.cli.report import Report, flag_lines, remarks, table

if TYPE_CHECKING:
    from shapecontour.course import Assessment, Course


def register(commands: options.Commands) -> None:
    summary = "Keep one patient's plan, model and days in a folder, and report the dose so far."
    jobs = options.add_group(commands, "course", summary)
    new = options.add_command(jobs, "new", "Start a course from the plan, and train the patient's model.", _new)
    add = options.add_command(jobs, "add", "Contour each scan as a day, and work out its dose.", _add)
    accept = options.add_command(jobs, "accept", "Take a day's contours as reviewed, and learn from them.", _accept)
    remove = options.add_command(jobs, "remove", "Take a day out of the course and its model.", _remove)
    change = options.add_command(jobs, "change", "Put right the dose, fractions, goals or match.", _change)
    show = options.add_command(jobs, "show", "List the days.", _show)
    report = options.add_command(jobs, "report", "Sum the dose, check the goals and write the report.", _report)
    for parser in (new, add, accept, remove, change, show, report):
        parser.add_argument("course", type=Path, metavar="COURSE", help="the course's folder")

    new.add_argument("--case", nargs=2, type=Path, required=True, metavar=("IMAGE", "STRUCTURES"), help="the plan's")
    for parser in (new, change):
        parser.add_argument("--dose", type=Path, help="the whole plan's: an RTDOSE, its folder, or a volume in Gy")
        parser.add_argument("--fractions", type=int, metavar="N", help="default: the RTPLAN's")
        parser.add_argument(
            "--match", choices=("target", "bone"), help="what the patient is set up on (at first: target)"
        )
        add_prescription(parser)
    new.set_defaults(match="target")
    options.add_rule(new)

    add.add_argument("images", type=Path, nargs="+", metavar="IMAGE", help="a DICOM folder or a 3D image file")
    add.add_argument("--registration", type=Path, metavar="FILE", help="the treatment machine's match with planning")
    add.add_argument("--dose", type=Path, help="the dose recalculated on this scan")
    add.add_argument(
        "--date",
        dest="dates",
        action="append",
        default=[],
        metavar="YYYY-MM-DD",
        help="for each scan; default: DICOM's",
    )
    add.add_argument("--replace", dest="replacing", type=int, metavar="N", help="put the scan in the place of day N")
    add.add_argument("--same-date", action="store_true", help="add a second fraction on a date that the course has")
    options.add_series(add)
    options.add_patient_override(add)

    for parser in (accept, remove):
        parser.add_argument("--day", type=int, required=True, metavar="N", help="counting from 1, by date")
    accept.add_argument("--structures", type=Path, help="default: the day's own file, with any edits saved in it")
    for parser in (new, accept):
        options.add_labels(parser)
        options.add_roi(parser)
        options.add_flag_override(parser)

    report.add_argument("--out", type=Path, required=True, metavar="REPORT.html")
    report.add_argument("--dose-out", type=Path, metavar="DOSE", help="the dose so far: .dcm, .nrrd or .nii.gz")
    report.add_argument("--eqd2-out", type=Path, metavar="DOSE", help="the same as EQD2")
    report.add_argument("--alpha-beta", type=float, default=3.0, metavar="GY", help="for EQD2 (default: %(default)s)")
    report.add_argument("--delivered", type=int, metavar="N", help="fractions so far, if some had no scan")
    options.add_overwrite(report)
    for parser in (new, change, report):
        add_goals(parser)


def _new(arguments: argparse.Namespace) -> Report:
    from shapecontour import course, distmatch
    from shapecontour.cli.distmatch import rule_table

    arguments.rules = dict(arguments.rules or ())
    started = course.new(arguments.course, *arguments.case, **options.as_keywords(arguments, "course", "case"))
    rules = rule_table(distmatch.load_model(started.path(started.model)))
    return Report(started.summary(), f"{rules}\n{_listing(started).text}")


def _add(arguments: argparse.Namespace) -> Report:
    from shapecontour import course

    return _latest_days(course.add(**options.as_keywords(arguments)))


def _accept(arguments: argparse.Namespace) -> Report:
    from shapecontour import course

    return _latest_days(course.accept(**options.as_keywords(arguments)))


def _remove(arguments: argparse.Namespace) -> Report:
    from shapecontour import course

    return _listing(course.remove(**options.as_keywords(arguments)))


def _change(arguments: argparse.Namespace) -> Report:
    from shapecontour import course

    return _listing(course.change(**options.as_keywords(arguments)))


def _show(arguments: argparse.Namespace) -> Report:
    from shapecontour import course

    return _listing(course.read(**options.as_keywords(arguments)))


def _listing(course: Course) -> Report:
    from shapecontour.course.wording import day_state

    plan = course.plan
    dose = f"{plan.fractions} fractions, matched on the {plan.match}" if plan.dose else "no dose"
    rows = [[str(n), day.date or "-", day_state(course, day), day.contours] for n, day in enumerate(course.days, 1)]
    lines = [
        f"Course {course.folder}: target {plan.target}, {dose}, {len(rows)} day(s).",
        *([table([["Day", "Date", "Contours", "File"], *rows])] if rows else []),
        *remarks(plan.notes, plan.flags),
    ]
    return Report(course.summary(), "\n".join(lines))


def _latest_days(course: Course) -> Report:
    """The days that a job was about, each with its own goals."""
    from shapecontour.core.flags import as_flags, flag_report
    from shapecontour.course import wording
    from shapecontour.course.assessment import goals_on

    days, paragraphs, summaries = [day for day in course.days if day.folder in course.latest], [], []
    for day in days:
        rows = [["Structure", "Volume (cc)", "Shift left / anterior / superior (mm)"]]
        for name in course.plan.fitted:
            shift = " / ".join(f"{mm:+.1f}" for mm in day.figures[name]["shift_mm"].values())
            rows.append([name, f"{day.figures[name]['volume_cc']:.1f}", shift])
        readings = goals_on(course, day)
        goals = [[str(g), wording.value_text(g.metric, r), wording.range_text(g.metric, r)] for g, r in readings]
        lines = [
            f"{wording.day_name(course, day)}: {course.status(day)}, in {course.path(day.contours)}",
            table(rows),
            *([table([["Goal", "If every day were so", "Range"], *goals])] if goals else []),
            *remarks(day.notes),
            flag_lines(day.flags),
        ]
        paragraphs.append("\n".join(lines))
        summaries.append({**course.day_summary(day), "goals": [g.summary() | r._asdict() for g, r in readings]})
    flags = flag_report(as_flags(course.plan.flags, *(day.flags for day in days)))
    return Report({**course.summary(), "latest": summaries, **flags}, "\n\n".join(paragraphs))


def _report(arguments: argparse.Namespace) -> Report:
    from shapecontour import course

    assessment = course.report(**options.as_keywords(arguments))
    written = [f"Wrote {path}" for path in (arguments.out, arguments.dose_out, arguments.eqd2_out) if path]
    return Report({"out": str(arguments.out), **assessment.summary()}, "\n".join([_outlook(assessment), *written]))


def _outlook(assessment: Assessment) -> str:
    from shapecontour.course import wording
    from shapecontour.course.assessment import STAGES

    rows = [
        [str(each.goal), *(wording.value_text(each.goal.metric, getattr(each, stage)) for stage in STAGES), each.status]
        for each in assessment.goals
    ]
    lines = [
        f"{wording.progress_line(assessment)}. {wording.verdict(assessment)}",
        *([table([wording.GOAL_COLUMNS, *rows])] if rows else []),
        *remarks((), wording.cautions(assessment)),
    ]
    return "\n".join(lines)
