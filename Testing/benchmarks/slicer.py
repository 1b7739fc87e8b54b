"""Each job's time through the panels, and the longest that the window stands still meanwhile. Needs SLICER set."""

import json
import tempfile
from pathlib import Path

from Testing.application.launching import run_slicer
from Testing.benchmarks.common import DATA, parser_for, print_table
from Testing.benchmarks.courses import Course
from Testing.benchmarks.files import CASES, cached_case
from Testing.benchmarks.pairs import held_out_pairs


def long_course(work):
    """The folders of 45 simulated days of one patient."""
    return [Course(work, "003", seed).day(day) for seed in (713, 714, 703) for day in range(15)]


def main(argv=None):
    parser = parser_for(__doc__)
    parser.add_argument("--cases", nargs="*", choices=CASES, default=["real", "long", "many"])
    parser.add_argument("--days", type=int, default=0, help="also train on so many simulated days, up to 45")
    arguments = parser.parse_args(argv)
    plan = {
        "cases": {CASES[name]: str(cached_case(arguments.work / "files", name).resolve()) for name in arguments.cases},
        "days": [str(day.resolve()) for day in long_course(arguments.work)[: arguments.days]] if arguments.days else [],
        "mri": str(DATA / "dicom" / "mri_nci34"),
        "pair": str(held_out_pairs(arguments.work)[0].resolve()),
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "plan.json").write_text(json.dumps(plan))
        finished = run_slicer(Path(__file__).with_name("slicer_inside.py"), folder)
        if finished.returncode:
            raise RuntimeError(finished.stdout[-5000:])
        drawn, paused = json.loads(Path(folder, "times.json").read_text("utf-8"))
    rows = [
        [job, size, f"{seconds:.2f}", f"{freeze:.2f}", f"{undrawn[2]:.2f}", f"{undrawn[3]:.2f}"]
        for (job, size, seconds, freeze), undrawn in zip(drawn, paused, strict=True)
    ]
    header = [
        "Job",
        "Input",
        "Seconds",
        "Longest freeze",
        "Seconds, views not drawn",
        "Longest freeze, views not drawn",
    ]
    print_table("Through the panels", header, rows)


if __name__ == "__main__":
    main()
