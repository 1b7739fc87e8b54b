"""Tiny phantom models of each kind, as a release saved them. Add a folder for a new format; never rewrite an old one.

python -m Testing.linked.stored_models Testing/linked/models/format-N
"""

import sys
from pathlib import Path

from shapecontour import linked
from shapecontour.phantom.pair import PhantomPair


def write_models(folder):
    pairs = map(PhantomPair, (1, 2, 3))
    cases = [linked.LinkedCase("phantom", pair.mri, pair.mri_gland, pair.ct, pair.ct_gland) for pair in pairs]
    small = linked.train(cases, "mri", appearance="own", recipe=linked.Recipe((8, 12, 12), 500, (6, 12, 12), 300))
    for kind in linked.KINDS:
        model = small if kind == "mri" else linked.train(cases, kind, appearance=small)
        linked.save_model(model, folder / f"{kind}.model")


if __name__ == "__main__":
    write_models(Path(sys.argv[1]))
