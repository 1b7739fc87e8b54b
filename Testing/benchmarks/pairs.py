"""Make and cache the simulated MRI-CT pairs that fusion and the linked model are measured on."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np

from shapecontour.io.landmarks import read_landmarks
from Testing.benchmarks.common import SHARED, parser_for

TEST_CASES = (1, 2, 5, 6, 9, 10, 13, 14, 18, 20, 22, 26, 30, 32, 34, 36)
FIRST_TEST_SEED = 500
LAST_FILE = "diagnostic_targets.mrk.json"


@cache
def _simulator():
    return runpy.run_path(str(SHARED / "tools/simulate.py"))["pair"].__globals__


@cache
def _pelvis(name):
    return _simulator()["Pelvis"](SHARED / "data/pelvis" / name)


def make_pair(pelvis, case, seed, folder):
    """What `simulate.py pair` writes, and the targets on the diagnostic MRI, which it leaves out."""
    simulator, body, poses = _simulator(), _pelvis(pelvis), []
    draw_pose = simulator["rigid"]
    simulator["rigid"] = lambda *arguments: poses.append(draw_pose(*arguments)) or poses[-1]
    try:
        simulator["pair"](body, SHARED / "data/mri" / case, folder, np.random.default_rng(seed))
    finally:
        simulator["rigid"] = draw_pose
    diagnostic_to_planning = poses[-1]
    origin = diagnostic_to_planning(np.zeros(3))
    rotation = (diagnostic_to_planning(100 * np.eye(3)) - origin) / 100
    targets = read_landmarks(folder / "planning_targets.mrk.json").points[:, ::-1]
    simulator["write_markups"]((targets - origin) @ np.linalg.inv(rotation), folder / LAST_FILE)


def held_out_pairs(work, count=None):
    """The folders of the pairs that nothing was tuned on, named test_pair_<pelvis>_<MRI case>."""
    folders = []
    for number, case in enumerate(f"nci{case:02d}" for case in TEST_CASES[:count]):
        pelvis = ("002", "003")[number % 2]
        folders.append(Path(work) / f"test_pair_{pelvis}_{case}")
        if not (folders[-1] / LAST_FILE).exists():
            make_pair(pelvis, case, FIRST_TEST_SEED + number, folders[-1])
    return folders


def main(argv=None):
    print(*held_out_pairs(parser_for(__doc__).parse_args(argv).work), sep="\n")


if __name__ == "__main__":
    main()
