"""Contoured scans to train on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shapecontour.core.checks import require_on_image, require_scan
from shapecontour.core.organs import plain, same_name
from shapecontour.core.structure import Structure
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.io.cases import Case
from shapecontour.io.picking import closest_named, pick_structures, what_it_holds
from shapecontour.io.structures import read_case

MOST_STRUCTURES = 32


@dataclass(frozen=True)
class CaseFiles(Sequence[Case]):
    """Pairs of (scan, structures) paths, each read only when it is asked for, so that one is in memory at a time."""

    paths: Sequence[tuple[Path, Path]]
    rois: Sequence[tuple[str, str]] = ()
    """(New name, name in the file). Without any: `names`, or else the prostate, rectum and bladder."""
    labels: Mapping[str, int] | None = None
    names: Sequence[str] = ()
    allow_different_patient: bool = False

    def __post_init__(self) -> None:
        for path in (path for pair in self.paths for path in pair):
            if not Path(path).exists():
                raise InputError(f"{path} does not exist. Check the path.")

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        image_path, structures_path = map(Path, self.paths[index])
        image, found = read_case(
            image_path, structures_path, self.labels, allow_different_patient=self.allow_different_patient
        )
        rois = [
            *self.rois,
            *((name, name) for name in self.names if not any(same_name(name, new) for new, _ in self.rois)),
        ]
        return picked_case(image, found, rois, self.labels, str(structures_path))


def picked_case(
    image: Image,
    found: Sequence[Structure],
    rois: Sequence[tuple[str, str]],
    labels: Mapping[str, int] | None,
    where: str,
) -> Case:
    """With the `rois`; without any, those that `labels` names; otherwise the prostate, rectum and bladder."""
    rois = rois or [(name, name) for name in labels or () if closest_named(found, name)]
    return Case(image, list(pick_structures(found, rois, where).values()))


def checked_structures(case: Case, names: Sequence[str] = ()) -> list[Structure]:
    """The case's structures, in the order of `names` if there are any, once the case is known to be usable."""
    image, structures = case.image, list(case.structures)
    require_scan(image, "CT")
    if names:
        structures = [_named(name, structures, image) for name in names]
    if not 1 <= len(structures) <= MOST_STRUCTURES:
        raise InputError(
            f"A model takes 1 to {MOST_STRUCTURES} structures, not {len(structures)}. Pick some with --roi."
        )
    if len({plain(structure.name) for structure in structures}) < len(structures):
        raise InputError(f"Two structures of {image.source.name} have the same name. Rename one.")
    for structure in structures:
        require_on_image(structure, image)
    return structures


def _named(name: str, structures: Sequence[Structure], image: Image) -> Structure:
    found = closest_named(structures, name)
    if len(found) != 1:
        raise InputError(
            f"The model needs one {name}, but {image.source.name} has {len(found) or 'none'}. "
            f"{what_it_holds(structures, name)}"
        )
    return found[0]
