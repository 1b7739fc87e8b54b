"""DVH accuracy on shapes with exact answers, and speed and agreement beside dicompyler-core and plastimatch."""

import csv
import json
import resource
import sys
from pathlib import Path

import numpy as np

from Testing.benchmarks.common import DATA, parser_for, peer_python, print_table, run

sys.path.insert(0, str(Path(__file__).parents[1]))
from dose_cases import METRICS, nelms_errors, resliced_ball_errors

CASE = DATA / "dicom/raystation"
RUNS = 3
LARGE_CC = 15
DICOMPYLER = """
import json, sys
from dicompylercore import dicomparser, dvhcalc
from pydicom import dcmread
found = []
for paths in zip(sys.argv[1::2], sys.argv[2::2]):
    structures, dose = (dcmread(path, force=True) for path in paths)
    found.append({})
    for number, roi in dicomparser.DicomParser(structures).GetStructures().items():
        if (dvh := dvhcalc.get_dvh(structures, dose, number)).volume:
            doses = [dvh.dose_constraint(share).value for share in (99, 95, 5, 1)]
            found[-1][roi["name"]] = [dvh.volume, dvh.mean, *doses, dvh.dose_constraint(0.03, "cc").value]
print(json.dumps(found))
"""


def accuracy(work, python):
    rows = list(csv.DictReader((DATA / "dvh/analytic.csv").read_text("utf-8").splitlines()))
    pairs = [DATA / "dvh" / row[column] for row in rows for column in ("structure", "dose")]
    theirs = [next(iter(each.values())) for each in json.loads(run(python, "-c", DICOMPYLER, *pairs))]
    exact = [[float(row[name]) for name in ("volume_cc", *METRICS)] for row in rows]

    def nelms(*shifts):
        return np.concatenate([np.transpose(list(nelms_errors(DATA / "dvh", s, work).values())) for s in shifts])

    trials = {
        "Nelms set, dicompyler-core": np.divide(theirs, exact) - 1,
        "Nelms set": nelms((0, 0, 0)),
        "Nelms set, shifted": nelms((1.5, 0, 0), (0, 0, 1.5), (0.5, 1.5, 1.5), (0.7, -1.1, -0.4)),
        "Spheres cut anywhere": resliced_ball_errors(1, 180),
    }
    table = [
        [
            name,
            *(f"{(abs(part) > 0.03).mean():.1%} of {part.size}" for part in (e, e[:, 0], e[:, 1:])),
            f"{abs(e).max():.1%}",
        ]
        for name, e in trials.items()
    ]
    print_table("Values that are off by over 3%", ["Shapes", "All", "Volumes", "Metrics", "Worst"], table)


def timed(*arguments):
    """The least CPU time of several runs, and what was printed."""
    seconds = []
    for _ in range(RUNS):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        printed = run(*arguments)
        seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return min(seconds), printed


def beside_peers(work, python):
    structures, dose = (next(CASE.glob(f"{kind}*")) for kind in ("RS", "RD"))
    command = [sys.executable, "-m", "shapecontour", "dvh", structures, "--dose", dose, "--json", "--metric", *METRICS]
    seconds, printed = timed(*command)
    ours = {name: list(row.values()) for name, row in json.loads(printed)["structures"].items()}
    dicompyler_seconds, printed = timed(python, "-c", DICOMPYLER, structures, dose)
    masks, names, doses, table = (work / name for name in ("masks.nrrd", "names.txt", "dose.nrrd", "dvh.csv"))
    listed = ["--output-ss-img", masks, "--output-ss-list", names, "--output-dose-img", doses]
    converting = timed("plastimatch", "convert", "--input", CASE, *listed)[0]
    listed = ["--input-ss-img", masks, "--input-ss-list", names, "--input-dose", doses, "--output-csv", table]
    counting = timed("plastimatch", "dvh", *listed, "--bin-width", 0.02, "--num-bins", 3000)[0]
    header, *curves = csv.reader(table.read_text("utf-8").splitlines())
    gy, *shares = np.array(curves, float).T
    plastimatch = {
        name: [np.nan, np.trapezoid(share, gy), *np.interp([0.99, 0.95, 0.05], share[::-1], gy[::-1])]
        for name, share in zip(header[1:], shares, strict=True)
    }
    times = {
        "ShapeContour": seconds,
        "dicompyler-core": dicompyler_seconds,
        "plastimatch convert": converting,
        "plastimatch dvh": counting,
    }
    print_table("CPU seconds of the whole process", list(times), [[f"{each:.2f}" for each in times.values()]])
    sides = (ours, json.loads(printed)[0], plastimatch)
    rows = [
        [name, *(" / ".join(f"{side[name][at]:.2f}" for side in sides) for at in (0, 1, 3, 4))]
        for name in ours
        if ours[name][0] > LARGE_CC
    ]
    print_table("ShapeContour / dicompyler-core / plastimatch", ["Structure", "cc", "Mean", "D95%", "D5%"], rows)


if __name__ == "__main__":
    folder = parser_for(__doc__).parse_args().work / "dvh"
    folder.mkdir(parents=True, exist_ok=True)
    peer = peer_python(folder / "dicompyler", "dicompylercore", "dicompyler-core pydicom<3 matplotlib")
    beside_peers(folder, peer)
    accuracy(folder, peer)
