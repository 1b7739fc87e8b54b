"""Contoured scans to train on."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from shapecontour.core.checks import require_on_image, require_scan
from shapecontour.core.flags import Flag
from shapecontour.core.organs import ORGANS, plain, with_neutral_names
from shapecontour.core.structure import Structure
from shapecontour.distmatch.day import Day, fingerprint
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.rules import Sorted, sort_picked, sort_whole_set
from shapecontour.errors import InputError, Option
from shapecontour.geometry.image import Image
from shapecontour.geometry.mesh import lengths
from shapecontour.geometry.source import Source
from shapecontour.io.cases import Case, Reading
from shapecontour.io.images import Scan
from shapecontour.io.picking import closest_named, not_found
from shapecontour.io.structure_file import LABEL_MAP, Outlines
from shapecontour.io.targets import fitted_among

MOST_STRUCTURES = 32


class CaseFiles(list[tuple[Scan, Outlines]]):
    """(Scan, structures) pairs. Each is read only as its turn nears, so that few are in memory at a time."""

    def __init__(self, cases: Sequence[tuple[Scan, Outlines]]) -> None:
        if not all(isinstance(case, tuple | list) and len(case) == 2 for case in cases):
            raise InputError("Each case is a scan with its structures.", "Give a list of such pairs.")
        for part in (part for case in cases for part in case):
            if isinstance(part, str | Path) and not Path(part).exists():
                raise InputError(f"{part} does not exist.", "Check the path.")
        super().__init__(cases)


def read_day(
    case: tuple[Scan, Outlines], reading: Reading, rules: Mapping[str, str], model: Model | None, population: bool
) -> tuple[Image, Sorted, list[Source]]:
    """The scan; the structures to fit and, if it is the planning scan, the plan's others; and where all came from."""
    image, found, file = reading.whole(*case)
    where, is_picked = file.source.name, isinstance(case, Case) and bool(file.held) and not reading.rois
    if population:
        # Such a model's names are not those of the files, so the user's own choice decides where there is one.
        names = model.names if model and not (reading.rois or reading.labels) else ()
        picked = found if is_picked else reading.picked(found, where, names) or fitted_among(found, where)
        structures = Sorted(with_neutral_names(picked), [], {})
    elif model and fingerprint(image) != model.planning.fingerprint:
        structures = Sorted(_as_in(model, reading.picked(found, where, model.names)), [], {})
    else:
        if model:
            known = {**dict.fromkeys(model.names, "fit"), **{each.structure.name: each.rule for each in model.plan}}
            present = [each.name for each in reading.picked(found, where) or found]
            rules = {name: rule for name, rule in known.items() if name in present} | dict(rules)
        names = model.names if model and reading.rois else ()
        if picked := found if is_picked else reading.picked(found, where, names):
            structures = sort_picked(picked, rules, image, by_name=not is_picked and file.format != LABEL_MAP)
        else:
            structures = sort_whole_set(found, rules, image, where)
    return image, structures, [image.source, *file.sources]


def _as_in(model: Model, structures: Sequence[Structure]) -> list[Structure]:
    organs = {each.name: each.organ for each in model.structures}
    return [replace(structure, organ=organs.get(structure.name, "")) for structure in structures]


def checked_structures(case: Case, names: Sequence[str] = (), calibrated: bool = True) -> list[Structure]:
    """The case's structures, in the order of `names` if there are any, once the case is known to be usable."""
    image, structures = case.image, list(case.structures)
    require_scan(image, "CT", calibrated)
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


def unlike_other_days(model: Model, day: Day) -> Iterator[Flag]:
    """Where a day's outlines lie far outside what the patient's other days have shown, or it predates his planning."""
    if _is_date(day.label) and _is_date(model.planning.label) and day.label < model.planning.label:
        sentence = f"This scan of {day.label} is older than the planning day, {model.planning.label}"
        yield Flag("before-planning", f"{sentence}, which must be the first case.")
    others = [other for other in model.days if other.fingerprint != day.fingerprint]
    for index, (name, organ) in enumerate(zip(model.names, model.template.organs, strict=True) if others else ()):
        volume, volumes = day.volumes[index], [other.volumes[index] for other in others]
        if not organ.allows_volume(volume, volumes):
            yield Flag("unusual-volume", f"{name} is {volume:.0f} cc, and was {volumes[0]:.0f} cc before.", name)
        shift = lengths(day.centroids[index] - [other.centroids[index] for other in others]).min()
        if shift > organ.most_shift_mm:
            yield Flag("unusual-position", f"{name} lies {shift:.0f} mm from where it lay on any other day.", name)


def order_notes(model: Model, day: Day) -> list[str]:
    earlier = model.days[: model.days.index(day)]
    later = [other.label for other in earlier if _is_date(other.label) and other.label > day.label]
    if not (later and _is_date(day.label)):
        return []
    return [f"It is out of date order: it follows the scan of {max(later)}. The order does not change the model."]


def _is_date(label: str) -> bool:
    return bool(re.fullmatch(r"\d{4}-\d\d-\d\d", label))
