"""The real MRI cases, and the models that are trained on them: one for each fold, and the shipped one."""

import argparse
from functools import cache
from pathlib import Path

from shapecontour import linked
from shapecontour.cli.report import run_with_bar
from shapecontour.io.cohort import CohortRow
from shapecontour.phantom.pair import PhantomPair
from Testing.benchmarks.common import DATA

FOLDS = 5
PHANTOM_SEED = 1000
# The shipped model is trained once, so it can take longer than a user's own.
THOROUGH = linked.Recipe(close_up_widths=(16, 32, 48, 64), close_up_steps=8000)


@cache
def scans(folder="mri"):
    cases = sorted((DATA / folder).iterdir())
    return [
        linked.read_case(CohortRow(case.name, 0, case / "t2.nii.gz", case / "mask.nii.gz"), "mri") for case in cases
    ]


@cache
def outlines():
    """Other patients' outlines, without scans."""
    files = sorted((DATA / "mri_shapes").iterdir())
    return [linked.read_case(CohortRow(file.name, 0, mri_structures=file), "mri") for file in files]


def fold_of(name):
    return [case.name for case in sorted((DATA / "mri").iterdir())].index(name) % FOLDS


@cache
def fold_model(fold, work):
    """The model trained without the cases of `fold`. It is kept in `work`, since it takes minutes."""
    path = Path(work) / f"fold{fold}.model"
    if not path.exists():
        linked.save_model(_trained([case for case in scans() if fold_of(case.name) != fold]), path)
    return linked.load_model(path)


def _trained(cases):
    """One phantom is among the scans, so that the demo's cartoon anatomy is not foreign to the model."""
    phantom = PhantomPair(PHANTOM_SEED)
    cases = [*cases, linked.LinkedCase("phantom", phantom.mri, phantom.mri_gland), *outlines()]
    return run_with_bar(linked.train(cases, "mri", recipe=THOROUGH))


def main(argv=None):
    parser = argparse.ArgumentParser(description="Rebuild the shipped MRI model.")
    parser.add_argument("--out", type=Path, default=linked.SHIPPED_MODEL)
    out = parser.parse_args(argv).out
    linked.save_model(_trained(scans()), out, overwrite=True)


if __name__ == "__main__":
    main()
