"""Times one job of one library in a fresh process, without its imports: files_worker.py LIBRARY JOB CASE.

Masks are whole-image arrays, made one at a time. Making the masks that the `out` job starts from is not timed.
"""

import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

spent = []


@contextmanager
def timed():
    start = time.perf_counter()
    yield
    spent.append(time.perf_counter() - start)


def shapecontour(job, case):
    from shapecontour.core.structure import Structure
    from shapecontour.geometry.levelset import Voxels
    from shapecontour.io.images import read_image
    from shapecontour.io.structures import read_structures, write_structures

    with timed():
        image = read_image(case / "ct", pixels=job == "series")
    if job == "in":
        with timed():
            for structure in read_structures(case / "rs.dcm", image):
                structure.region.mask(image.grid)
    if job == "out":
        structures = []
        for structure in read_structures(case / "rs.dcm", image):
            mask = structure.region.mask(image.grid)
            with timed():
                structures.append(Structure(structure.name, Voxels(mask, image.grid)))
        with timed():
            write_structures(structures, image, case / "ours.dcm", overwrite=True)


def rt_utils(job, case):
    from rt_utils import RTStructBuilder, image_helper

    ct, rs = str(case / "ct"), str(case / "rs.dcm")
    if job == "series":
        with timed():
            np.stack([one.pixel_array for one in image_helper.load_sorted_image_series(ct)])
    if job == "in":
        with timed():
            drawn = RTStructBuilder.create_from(ct, rs, warn_only=True)
            for name in drawn.get_roi_names():
                drawn.get_roi_mask_by_name(name)
    if job == "out":
        drawn = RTStructBuilder.create_from(ct, rs, warn_only=True)
        with timed():
            written = RTStructBuilder.create_new(ct)
        for name in drawn.get_roi_names():
            mask = drawn.get_roi_mask_by_name(name)
            with timed():
                written.add_roi(mask, name=name)
        with timed():
            written.ds.save_as(case / "theirs.dcm")


if __name__ == "__main__":
    library, job, case = sys.argv[1:]
    result, sys.stdout = sys.stdout, sys.stderr
    {"shapecontour": shapecontour, "rt-utils": rt_utils}[library](job, Path(case))
    print(sum(spent), file=result)
