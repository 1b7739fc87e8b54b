"""Contoured scans to train on."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from shapecontour.core.checks import require_on_image, require_scan
from shapecontour.core.organs import ORGANS, plain
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError, Option
from shapecontour.geometry.image import Image
from shapecontour.io.cases import Case, Reading
from shapecontour.io.images import Scan
from shapecontour.io.picking import closest_named, not_found
from shapecontour.io.structures import Outlines, open_structures

MOST_STRUCTURES = 32


class CaseFiles(list[tuple[Scan, Outlines]]):
    """(Scan, structures) pairs. Each is read only when its turn comes, so that one is in memory at a time."""

    def __init__(self, cases: Sequence[tuple[Scan, Outlines]]) -> None:
        if not all(isinstance(case, tuple | list) and len(case) == 2 for case in cases):
            raise InputError("Each case is a scan with its structures.", "Give a list of such pairs.")
        for part in (part for case in cases for part in case):
            if isinstance(part, str | Path) and not Path(part).exists():
                raise InputError(f"{part} does not exist.", "Check the path.")
        super().__init__(cases)

    def read(self, number: int, reading: Reading, names: Sequence[str] = ()) -> Case:
        """A `Case` has had its structures picked already. `names` are those of a model that the case is added to."""
        case = self[number]
        if isinstance(case, Case) and isinstance(case.image, Image) and not (names or reading.rois):
            names = [structure.name for structure in open_structures(case.structures).held]
        return reading.organs(*case, names)


def checked_structures(case: Case, names: Sequence[str] = ()) -> list[Structure]:
    """The case's structures, in the order of `names` if there are any, once the case is known to be usable."""
    image, structures = case.image, list(case.structures)
    require_scan(image, "CT")
    if names:
        structures = [_named(name, structures, image) for name in names]
    if not 1 <= len(structures) <= MOST_STRUCTURES:
        raise InputError(
            f"A model takes 1 to {MOST_STRUCTURES} structures, not {len(structures)}.",
            "",
            Option("rois", "pick some", [(ORGANS[0], ORGANS[0])]),
        )
    if len({plain(structure.name) for structure in structures}) < len(structures):
        raise InputError(f"Two structures of {image.source.name} have the same name.", "Rename one.")
    for structure in structures:
        require_on_image(structure, image)
    return structures


def _named(name: str, structures: Sequence[Structure], image: Image) -> Structure:
    found = closest_named(structures, name)
    if len(found) != 1:
        cause = f"The model needs one {name}, but {image.source.name} has {len(found) or 'none'}."
        raise not_found(cause, structures, name)
    return found[0]
