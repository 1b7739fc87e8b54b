import numpy as np
import pytest

from shapecontour import fusion
from shapecontour.phantom.pair import PhantomPair


@pytest.fixture(scope="session")
def pair():
    return PhantomPair(1)


@pytest.fixture(scope="session")
def automatic(pair):
    return fusion.fuse(pair.mri, pair.ct, gland=pair.mri_gland.region)


@pytest.fixture(scope="session")
def gland_points(pair):
    return pair.ct_gland.region.surface().vertices[::40]


@pytest.fixture(scope="session")
def target_error(pair, gland_points):
    """The mean error on the gland's surface, whose CT points `move` takes to where an altered CT has them."""

    def measure(transform, move=lambda points: points):
        found = fusion.to_mri(move(gland_points), transform)
        return np.linalg.norm(found - pair.ct_to_mri(gland_points), axis=1).mean()

    return measure
