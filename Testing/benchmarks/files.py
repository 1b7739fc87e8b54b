"""Reading a series and RTSTRUCT in and out, beside plastimatch and rt-utils, and the volumes that plastimatch finds.

python -m Testing.benchmarks.files --work DIR

rt-utils is installed into a virtual environment of its own under DIR.
"""

import json
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from shapecontour.geometry.contours import bounding_points
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.image import Image
from shapecontour.io.dicom.headers import headers_in
from shapecontour.io.dicom.writer import write_series
from shapecontour.io.images import read_image
from shapecontour.io.structures import read_case, read_structures, write_structures
from Testing.benchmarks.common import DATA, parser_for, peer_python, run

WORKER = Path(__file__).with_name("files_worker.py")
REAL = DATA / "dicom" / "pelvis003"
ORGANS = ("prostata", "RettoAno", "vescica")
CASES = {
    "crop": "64-slice crop, 3 structures",
    "real": "512 x 512 x 145, 16 structures",
    "long": "512 x 512 x 600, 3 structures",
    "many": "512 x 512 x 145, 50 structures",
}
JOBS = {"series": "Read the series", "in": "RTSTRUCT to masks", "out": "Masks to RTSTRUCT"}


def make_case(name: str, folder: Path) -> None:
    """`ct/` and `rs.dcm`, made from the real planning CT."""
    image, structures = read_case(REAL, REAL)
    organs = [structure for structure in structures if structure.name in ORGANS]
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "ct").mkdir(parents=True)
    if name == "long":
        step = image.grid.axes * [[(image.grid.shape[0] - 1) / 599], [1], [1]]
        longer = image.resampled(Grid((600, 512, 512), image.grid.origin, step))
        write_series(longer, folder / "ct", modality="CT", patient_id="long", patient_name="Long^CT")
    else:
        middle = int(image.grid.to_indices(organs[0].region.centroid)[0])
        for file in image.source.files[max(middle - 24, 0) :][:64] if name == "crop" else image.source.files:
            shutil.copyfile(file, folder / "ct" / file.name)
    if name == "real":
        shutil.copyfile(next(REAL.glob("RS*")), folder / "rs.dcm")
        return
    if name == "many":
        inner = [structure for structure in structures if structure.kind != "EXTERNAL"]
        organs = [*structures, *(_moved(inner[number % len(inner)], number) for number in range(50 - len(structures)))]
    write_structures(organs, read_image(folder / "ct", pixels=False), folder / "rs.dcm")


def cached_case(work: Path, name: str) -> Path:
    if not (work / name / "rs.dcm").exists():
        make_case(name, work / name)
    return work / name


def _moved(structure, number):
    shift = np.array([*np.random.default_rng(number).uniform(-90, 90, 2), 0])
    loops = [[loop + shift for loop in plane] for plane in structure.region.loops]
    return replace(structure, name=f"Copy {number}", region=replace(structure.region, loops=loops))


def wall_seconds(*arguments) -> float:
    start = time.perf_counter()
    run(*arguments)
    return time.perf_counter() - start


def time_commands(case: Path) -> dict[str, tuple[float, float]]:
    """Whole commands, start-up included. Each program converts to and from its own format for overlapping masks."""
    ct, rs, out = case / "ct", case / "rs.dcm", case / "out"
    shutil.rmtree(out, ignore_errors=True)
    ours, theirs = [sys.executable, "-m", "shapecontour", "convert"], ["plastimatch", "convert", "--referenced-ct", ct]
    masks, names = out / "ss.nrrd", out / "ss.txt"
    return {
        "in": (
            wall_seconds(*ours, rs, "--image", ct, "--out", out / "masks.seg.nrrd"),
            wall_seconds(*theirs, "--input", rs, "--output-ss-img", masks, "--output-ss-list", names),
        ),
        "out": (
            wall_seconds(*ours, out / "masks.seg.nrrd", "--image", ct, "--out", out / "ours.dcm"),
            wall_seconds(*theirs, "--input-ss-img", masks, "--input-ss-list", names, "--output-dicom", out / "theirs"),
        ),
    }


def print_speed(work: Path, cases: list[str], repeats: int) -> None:
    print("| Case | Job | Function (s) | rt-utils (s) | Ratio | Command (s) | plastimatch (s) | Ratio |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    peer = peer_python(work / "rt-utils", "rt_utils", "--no-deps rt-utils==1.2.7", "pydicom opencv-python-headless")
    pythons = {"shapecontour": sys.executable, "rt-utils": peer}
    for name in cases:
        case = cached_case(work, name)
        commands = [time_commands(case) for _ in range(repeats)]
        for job, title in JOBS.items():
            functions = [
                min(json.loads(run(python, WORKER, library, job, case)) for _ in range(repeats))
                for library, python in pythons.items()
            ]
            whole = _cells(*np.min([one[job] for one in commands], axis=0)) if job in commands[0] else "| |"
            print(f"| {CASES[name]} | {title} | {_cells(*functions)} | {whole} |", flush=True)


def _cells(ours: float, theirs: float) -> str:
    return f"{ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}"


def print_volumes(work: Path) -> None:
    """Each planning system's structures, filled by both programs on the same voxels."""
    print("| File | Structures | Within 2% of plastimatch | Largest difference |\n|---|--:|--:|---|")
    for path in [header.path for header in headers_in(DATA / "dicom") if header.modality == "RTSTRUCT"]:
        structures = [structure for structure in read_structures(path) if not structure.region.is_empty]
        grid = _fine_grid(structures)
        out = work / "volumes"
        shutil.rmtree(out, ignore_errors=True)
        geometry = {"--origin": grid.origin, "--spacing": grid.spacing[::-1], "--dim": grid.shape[::-1]}
        options = [part for option, values in geometry.items() for part in (option, " ".join(map(str, values)))]
        run("plastimatch", "convert", "--input", path, "--output-prefix", out, "--xor-contours", *options)
        differences = {}
        for structure in structures:
            theirs: Image = read_image(out / f"{structure.name}.mha")
            volume = np.count_nonzero(theirs.values) * grid.voxel_volume / 1000
            differences[structure.name] = structure.region.volume_cc / volume - 1
        worst = max(differences, key=lambda name: abs(differences[name]))
        close = sum(abs(difference) <= 0.02 for difference in differences.values())
        label = path.parent.name + (f" {path.stem}" if path.parent.name == "pinnacle" else "")
        print(f"| {label} | {len(structures)} | {close} | {differences[worst]:+.1%} ({worst}) |", flush=True)


def _fine_grid(structures) -> Grid:
    """Axial voxels on the drawn planes, 600 across."""
    points = np.concatenate([bounding_points(structure.region) for structure in structures])
    heights = np.concatenate([structure.region.heights for structure in structures])
    gap = np.median(np.concatenate([np.diff(structure.region.bounds).ravel() for structure in structures]))
    pixel = np.ptp(points[:, :2], axis=0).max() / 600
    shape = (round(np.ptp(heights) / gap) + 1, *np.ceil(np.ptp(points, axis=0)[1::-1] / pixel + 4).astype(int).tolist())
    origin = np.array([*points.min(0)[:2] - 1.37 * pixel, heights.min()])
    return Grid(shape, origin, np.diag([pixel, pixel, gap])[::-1])


def main(argv=None) -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=2, help="the fastest run counts")
    parser.add_argument("--only", choices=["speed", "volumes"])
    arguments = parser.parse_args(argv)
    work = arguments.work / "files"
    work.mkdir(parents=True, exist_ok=True)
    if arguments.only != "volumes":
        print_speed(work, arguments.cases, arguments.repeats)
        print()
    if arguments.only != "speed":
        print_volumes(work)


if __name__ == "__main__":
    main()
