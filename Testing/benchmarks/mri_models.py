"""The real MRI cases, and the models that are trained on them: one for each fold, and the shipped one."""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path

from shapecontour import linked
from shapecontour.core.progress import run_steps
from shapecontour.io.cohort import CohortRow
from shapecontour.phantom.pair import PhantomPair
from shapecontour.unet.training import learn_networks
from Testing.benchmarks.common import DATA

FOLDS = 5
PHANTOM_SEED = 1000
# The shipped model is trained once, so it can take longer than a user's own.
THOROUGH = linked.Recipe(close_up_widths=(16, 32, 48, 64), close_up_steps=8000)
WITH_ZONES = linked.Recipe(search_steps=0, close_up_steps=0, zone_steps=8000)
QUICK = replace(THOROUGH, search_steps=800, close_up_steps=2200, zone_steps=1200)


@cache
def scans(folder="mri"):
    cases = sorted((DATA / folder).iterdir())
    return [
        linked.read_case(
            CohortRow(case.name, 0, case / "t2.nii.gz", case / "mask.nii.gz"), "mri", zones=folder == "mri"
        )
        for case in cases
    ]


@cache
def outlines():
    """Other patients' outlines, without scans."""
    files = sorted((DATA / "mri_shapes").iterdir())
    return [linked.read_case(CohortRow(file.name, 0, mri_structures=file), "mri") for file in files]


def fold_of(name):
    return [case.name for case in sorted((DATA / "mri").iterdir())].index(name) % FOLDS


@cache
def fold_model(fold, work, is_thorough=False):
    """The model trained without the cases of `fold`. It is kept in `work`, since it takes minutes."""
    path = Path(work) / f"fold{fold}{'-thorough' if is_thorough else ''}.model"
    if not path.exists():
        cases = [case for case in scans() if fold_of(case.name) != fold]
        linked.save_model(trained(cases, thoroughly if is_thorough else quickly), path)
    return linked.load_model(path)


def trained(cases, learn):
    """One phantom is among the scans, so that the demo's cartoon anatomy is not foreign to the model."""
    phantom = PhantomPair(PHANTOM_SEED)
    cases = [
        *cases,
        linked.LinkedCase("phantom", phantom.mri, phantom.mri_gland, transition_zone=phantom.mri_transition_zone),
    ]
    zoned = [(case.mri, case.mri_gland.region, case.transition_zone.region) for case in cases]
    model = linked.train([*cases, *outlines()], "mri", appearance="shipped")
    return replace(model, networks=learn(zoned), borrowed_appearance=False)


def quickly(zoned):
    return run_steps(learn_networks(zoned, QUICK))


def thoroughly(zoned):
    gland = run_steps(learn_networks([(scan, outline, None) for scan, outline, _ in zoned], THOROUGH))
    return run_steps(learn_networks(zoned, WITH_ZONES, gland))


def main(argv=None):
    parser = argparse.ArgumentParser(description="Rebuild the shipped MRI model.")
    parser.add_argument("--out", type=Path, default=linked.SHIPPED_MODEL)
    out = parser.parse_args(argv).out
    linked.save_model(trained(scans(), thoroughly), out, overwrite=True)


if __name__ == "__main__":
    main()
