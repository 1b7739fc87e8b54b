"""How long the DICOM node takes from a day's last slice until its contours are at the destination.

It sends a course that `export.py` wrote, with DCMTK's storescu, and takes the contours with storescp. The node's CPU
time is read from /proc, so this runs on Linux.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from shapecontour import course
from shapecontour.course import node
from Testing.benchmarks.common import SHARED, parser_for, print_table, run
from Testing.benchmarks.course import simulated
from Testing.dicom_network import eventually, reserved_port, start_command, store, storescp


def exported_course(work, scan):
    if not (exported := work / f"serve-{scan}").exists():
        run(sys.executable, SHARED / "tools/export.py", next(simulated(work)), exported, "--scan", scan)
    return exported


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text("utf-8").rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(exported, folder):
    courses, days = folder / "courses", sorted(exported.glob("day*"))
    with reserved_port() as port, reserved_port() as tps_port, storescp(tps_port, folder / "tps") as tps:
        process = start_command(log := folder / "log", courses, "--port", port, "--send", f"TPS@127.0.0.1:{tps_port}")
        try:
            assert store(port, *sorted((exported / "planning").iterdir()))
            [started] = eventually(lambda: node.status(courses)["courses"], 600)
            course.change(started["course"], fractions=20)  # The export has no RTPLAN.
            eventually(lambda: not node.status(courses)["held"], 600)
            for count, day in enumerate(days):
                eventually(lambda count=count: f"report of a course with {count} day" in log.read_text("utf-8"), 600)
                files, is_at_once = sorted(day.iterdir()), count < len(days) / 2
                for part in [files] if is_at_once else [[file] for file in files]:
                    assert store(port, *part)
                before = time.perf_counter(), cpu_seconds(process)
                eventually(lambda count=count: len(list(tps.iterdir())) > count, 120)
                yield is_at_once, time.perf_counter() - before[0], cpu_seconds(process) - before[1]
        finally:
            process.kill()


if __name__ == "__main__":
    work, rows = parser_for(__doc__).parse_args().work, []
    for scan, kind in (("ct", "CT"), ("cbct", "Cone-beam CT")):
        with tempfile.TemporaryDirectory() as scratch:
            found = np.array(list(measure(exported_course(work, scan), Path(scratch))))
        for is_at_once, sender in ((True, "The series"), (False, "Each slice")):
            own = found[found[:, 0] == is_at_once, 1:]
            rows.append([kind, sender, len(own), *(f"{np.median(each):.1f} ({each.max():.1f})" for each in own.T)])
    title = f"Seconds from the last slice to the contours, as median (longest), at a load of {os.getloadavg()[0]:.1f}"
    print_table(title, ["Scan", "One association for", "Days", "Clock", "The node's CPU"], rows)
