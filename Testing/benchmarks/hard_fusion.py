"""Target error of MRI to CT fusion beside elastix, on simulated pairs in which the CT does not predict the MRI."""

from collections import defaultdict

import numpy as np

from shapecontour import fusion
from shapecontour.geometry.mesh import apply_affine, lengths
from shapecontour.geometry.rigid import rigid_fit
from Testing.benchmarks.common import parser_for, print_table
from Testing.benchmarks.fusion import FAILED_MM, clocked, elastix
from Testing.benchmarks.hard_pairs import SCANS, held_out_hard_pairs


def runs(pair, scan, with_elastix):
    """Yields (method, the targets' errors, CPU seconds, whether flagged). No method is told where the gland is."""
    mri, ct = pair.mri(scan), pair.ct
    yield "Scan centres aligned", lengths(pair.on_ct + mri.grid.centre - ct.grid.centre - pair.on_mri), 0, False
    best = rigid_fit(pair.on_ct, pair.on_mri)
    yield "The best that a rigid motion can do", lengths(apply_affine(best, pair.on_ct) - pair.on_mri), 0, False
    if with_elastix:
        # The MRI is the fixed image, since elastix needs its samples to fall on the other one.
        to_ct, seconds, _ = elastix(moving=ct, fixed=mri)
        yield "elastix", lengths(to_ct(pair.on_mri) - pair.on_ct), seconds[0], False
    fused, seconds = clocked(lambda: fusion.fuse(mri, ct))
    yield "`fuse`", lengths(fusion.to_mri(pair.on_ct, fused.transform) - pair.on_mri), seconds[0], bool(fused.flags)
    yield "`fuse --rigid`", lengths(apply_affine(fused.gland.rigid, pair.on_ct) - pair.on_mri), 0, False


def main(argv=None):
    parser = parser_for(__doc__)
    parser.add_argument("--no-elastix", action="store_true", help="leave out the peer, which needs itk-elastix")
    arguments = parser.parse_args(argv)
    pairs = held_out_hard_pairs(arguments.work)
    for scan in SCANS:
        results = defaultdict(list)
        for pair in pairs:
            for method, errors, seconds, flagged in runs(pair, scan, not arguments.no_elastix):
                results[method].append((errors.mean(), seconds, flagged))
        rows = []
        for method, found in results.items():
            errors, seconds, flagged = np.transpose(found)
            summary = [f"{measure(errors):.2f}" for measure in (np.mean, np.median, np.max)]
            timed = [int(flagged.sum()), f"{np.median(seconds):.1f}"] if seconds.any() else ["", ""]
            rows.append([method, *summary, np.sum(errors > FAILED_MM), *timed])
        header = ["Method", "Mean (mm)", "Median", "Worst pair", "Pairs over 5 mm", "Flagged", "CPU s"]
        print_table(f"Target error on {len(pairs)} hard simulated pairs, {scan} MRI", header, rows)


if __name__ == "__main__":
    main()
