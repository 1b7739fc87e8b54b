"""Options that several commands share."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from shapecontour.cli.report import Report
from shapecontour.errors import Option

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_command(
    commands: Commands, name: str, summary: str, handler: Callable[[argparse.Namespace], Report]
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.set_defaults(handler=handler, wording=partial(_as_option, parser))
    return parser


def add_group(commands: Commands, name: str, summary: str, metavar: str = "JOB") -> Commands:
    return commands.add_parser(name, help=summary, description=summary).add_subparsers(required=True, metavar=metavar)


def _as_option(parser: argparse.ArgumentParser, option: Option) -> str:
    """How this command spells a way out of a refusal; nothing if it has no such option."""
    spelled = [name for action in parser._actions if action.dest == option.name for name in action.option_strings]
    match option.example:
        case True:
            values = []
        case dict() as labels:
            values = [",".join(f"{name}={value}" for name, value in labels.items())]
        case [(name, in_file)]:
            values = [f"{name}={in_file}"]
        case tuple() as several:
            values = list(several)
        case value:
            values = [str(value)]
    return f"give {shlex.join([spelled[0], *values])}" if spelled else ""


def as_keywords(arguments: argparse.Namespace, *others: str) -> dict[str, Any]:
    """The options but for `others`, for a job whose parameters have their names."""
    return {
        name: value for name, value in vars(arguments).items() if name not in ("json", "handler", "wording", *others)
    }


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output")


def add_patient_override(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-different-patient", action="store_true", help="accept DICOM patient IDs that differ (for research)"
    )


def add_flag_override(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--allow-flagged", action="store_true", help="use flagged contours that you have checked")


def add_series(parser: argparse.ArgumentParser, option: str = "--series") -> None:
    parser.add_argument(option, metavar="NUMBER_OR_UID", help="the series to read from a folder that holds several")


def add_labels(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--labels", type=_labels, metavar="NAME=VALUE,...", help="name the values of a plain label map, read or written"
    )


def add_roi(parser: argparse.ArgumentParser) -> None:
    """Gives `arguments.rois` as a list of (new name, name in the file)."""
    parser.add_argument(
        "--roi",
        dest="rois",
        type=_roi,
        action="append",
        default=[],
        metavar="NAME[=NAME_IN_FILE]",
        help="pick a structure and rename it; repeatable",
    )


def add_rule(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rule",
        dest="rules",
        type=_rule,
        action="append",
        metavar="NAME=RULE",
        help="how a structure follows each day: fit, margin, rigid, follow, body or skip; repeatable",
    )


def _rule(text: str) -> tuple[str, str]:
    name, _, rule = text.rpartition("=")
    if not name.strip():
        raise argparse.ArgumentTypeError(f"{text!r} has no name; write it like PTV=margin")
    return name.strip(), rule.strip().casefold()


def _labels(text: str) -> dict[str, int]:
    pairs = [part.rpartition("=") for part in text.split(",")]
    labels = {name.strip(): int(value) for name, _, value in pairs if name.strip() and value.strip().isdecimal()}
    if len(set(labels.values()) - {0}) != len(pairs):
        raise argparse.ArgumentTypeError(
            f"{text!r} must pair different names with different whole numbers above 0, like Prostate=1,Rectum=2"
        )
    return labels


def _roi(text: str) -> tuple[str, str]:
    name, _, in_file = text.partition("=")
    if not name.strip():
        raise argparse.ArgumentTypeError(f"{text!r} has no name; write it like Prostate=prostata")
    return name.strip(), in_file or name
