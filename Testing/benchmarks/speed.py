"""Each job's time through the command and the Python functions, on small and large inputs. Needs Linux or macOS."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from shapecontour import distmatch
from shapecontour.geometry.measures import dice
from shapecontour.io.images import read_image
from Testing.benchmarks.common import DATA, parser_for, peer_python, print_table
from Testing.benchmarks.courses import HELD_OUT, Treatment
from Testing.benchmarks.files import CASES, ORGANS, cached_case
from Testing.benchmarks.pairs import held_out_pairs

OURS = (sys.executable, "-m", "shapecontour")
# The CPU runtime in place of the CUDA one that the package asks for.
TAPS = ("torch==2.13.0 monai nibabel scipy onnxruntime", "--no-deps lavlab-taps==1.1.2")


def measured(*command):
    """Wall seconds, peak megabytes and what it printed."""
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed: {printed}")
    return time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), printed


def row(job, size, *arguments, repeats=2):
    seconds, megabytes, printed = min(measured(*OURS, *job.split(), *arguments, "--json") for _ in range(repeats))
    computing = json.loads(printed).get("seconds") if printed.startswith(b"{") else None
    return [f"`{job}`", size, f"{seconds:.2f}", f"{computing:.2f}" if computing else "", f"{megabytes:.0f}"]


def command_rows(work, out):
    def written(path):
        return "--out", path, "--overwrite"

    yield row("--help", "")
    model, result = out / "daily.model", out / "daily.dcm"
    for name in ("crop", "real", "long"):
        # Each command would inherit this process's peak memory, so another one makes the case.
        with ProcessPoolExecutor(1) as maker:
            case, size = maker.submit(cached_case, work / "files", name).result(), CASES[name].split(",")[0]
        planning, organs = ("--case", case / "ct", case / "rs.dcm"), [f"--roi={organ}" for organ in ORGANS]
        sets = [("16 structures", []), ("3 structures", organs)]
        for what, picks in sets if name == "real" else sets[1:]:
            yield row("distmatch train", f"{size}, {what}", *planning, *picks, *written(model), repeats=1)
            yield row("distmatch segment", f"{size}, {what}", case / "ct", "--model", model, *written(result))
        yield row("compare", f"{size}, 3 structures", result, case / "rs.dcm", "--image", case / "ct")
    course, labels = Treatment(work, *HELD_OUT[1]), ("--labels", "Prostate=1,Rectum=2,Bladder=3", "--allow-flagged")
    cases = [part for day in map(course.day, range(9)) for part in ("--case", day / "ct.nii.gz", day / "labels.nii.gz")]
    yield row("distmatch train", "9 simulated scans", *cases, *labels, *written(model), repeats=1)
    today = course.day(9) / "cbct.nii.gz", "--model", model
    yield row("distmatch segment", "Simulated cone-beam scan", *today, *written(out / "day.nrrd"))

    yield row("lssm segment", "DICOM MRI, 384 x 384 x 20", "--mri", DATA / "dicom/mri_nci34", *written(result))
    pair = held_out_pairs(work, 1)[0]
    scans = ("--mri", pair / "diagnostic_mri.nii.gz", "--ct", pair / "ct.nii.gz", "--overwrite")
    yield row("fuse", "Simulated pair", *scans, "--transform", out / "fusion.h5")
    yield row("lssm segment", "Simulated pair", *scans, "--ct-out", out / "ct.nrrd")


def interactive_rows(work):
    course, steps = Treatment(work, *HELD_OUT[1]), []
    result = distmatch.segment(course.exact(9).image, distmatch.train(course.drawn([0])), progress=steps.append)
    started, frames = time.perf_counter(), [step for step in steps if step.surfaces]
    for frame in frames:
        for region in frame.surfaces.values():
            region.surface().to_polydata()
    yield ["A live frame's three VTK meshes", "", "", f"{(time.perf_counter() - started) / len(frames):.3f}", ""]
    gland = result.structures[0].region
    corrected = distmatch.correct(result, {"Prostate": gland.vertices[:1] + 4 * gland.normals[:1]})
    yield ["`distmatch.correct`", "One point", "", f"{corrected.seconds:.2f}", ""]


def mri_peer_rows(work, out):
    taps = peer_python(work / "taps", "taps", *TAPS).with_name("taps")
    mask = out / "gland.nii.gz"
    tools = {
        "`lssm segment`": lambda t2: (*OURS, "lssm", "segment", "--mri", t2, "--out", mask, "--overwrite"),
        "lavlab-taps 1.1.2": lambda t2: (taps, "segment", t2, mask, "--device", "cpu", "--exact"),
    }
    for name, command in tools.items():
        runs = []
        for case in sorted((DATA / "mri_endorectal").iterdir()):
            seconds, megabytes, _ = measured(*command(case / "t2.nii.gz"))
            runs.append(
                (seconds, megabytes, dice(*(read_image(path).values > 0 for path in (mask, case / "mask.nii.gz"))))
            )
            mask.unlink()
        seconds, megabytes, scores = np.transpose(runs)
        yield [name, f"{np.median(seconds):.1f}", f"{megabytes.max():.0f}", f"{scores.mean():.3f}"]


def main(argv=None):
    parser = parser_for(__doc__)
    parser.add_argument("--parts", nargs="+", default=["jobs", "mri-peer"], choices=["jobs", "mri-peer"])
    arguments = parser.parse_args(argv)
    work, out = arguments.work, arguments.work / "speed"
    if "jobs" in arguments.parts:
        rows = [*command_rows(work, out), *interactive_rows(work)]
        print_table("Jobs", ["Job", "Input", "Command (s)", "Function (s)", "Peak MB"], rows)
    if "mri-peer" in arguments.parts:
        print_table("MRI, whole command", ["Tool", "Seconds", "Peak MB", "Mean Dice"], mri_peer_rows(work, out))


if __name__ == "__main__":
    main()
