"""What a command prints: its report, and a progress bar on a terminal."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shapecontour.core.progress import Progress

BAR_WIDTH = 24


@dataclass(frozen=True)
class Report:
    data: dict[str, Any]
    text: str
    exit_code: int = 0


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def remarks(notes: Iterable[str], flags: Iterable[str] = ()) -> list[str]:
    return [*(f"Note: {note}" for note in notes), *(f"CHECK: {flag}" for flag in flags)]


def flag_lines(flags: Sequence[str]) -> str:
    return "\n".join(remarks((), flags)) or "No flags. Review the result all the same."


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None] | None]:
    """What to give a job as `progress`: a bar on a terminal, and otherwise nothing."""
    if not sys.stderr.isatty():
        yield None
        return
    try:
        yield _draw_bar
    finally:
        print(f"\r{'':79}\r", end="", file=sys.stderr)


def _draw_bar(progress: Progress) -> None:
    bar = "#" * round(BAR_WIDTH * progress.fraction)
    print(f"\r[{bar:{BAR_WIDTH}}] {progress.fraction:4.0%} {progress.stage:47.47}", end="", file=sys.stderr, flush=True)
