"""Structure names: synonyms of the organs, and picking structures by name."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from shapecontour.errors import InputError
from shapecontour.geometry.structure import Structure

ORGANS = ("Prostate", "Rectum", "Bladder")
SYNONYMS = {
    "Prostate": "prostata, prostaat, prostat, prost, prostate gland, glnd prostate, whole gland, eturauhanen",
    "Rectum": "retto, rettoano, anoretto, anorectum, rektum, recto, reto, rect, endeldarm, enddarm, perasuoli",
    "Bladder": "vescica, vessie, vejiga, bexiga, blase, harnblase, blaas, urinblasa, blasa, blære, urinary bladder, "
    "bladder urinary, virtsarakko",
    "SeminalVes": "seminal vesicle, seminal vesicles, sem ves, sv, vesicles, vescicole, vescicole seminali, "
    "samenblasen, vesicules seminales, vesiculas seminales",
}
COLOURS = {"Prostate": (230, 60, 60), "Rectum": (170, 110, 50), "Bladder": (240, 220, 60), "SeminalVes": (70, 190, 220)}
OTHER_COLOURS = ((80, 200, 120), (90, 130, 240), (220, 110, 220), (250, 160, 60), (150, 110, 230), (60, 200, 190))
UNNAMED_PREFIX = "Label_"


def plain(name: str) -> str:
    """A name without its case, accents, spaces and punctuation. Signs stay: PTV-Rectum is not PTV+Rectum."""
    return "".join(c for c in unicodedata.normalize("NFKD", name).casefold() if c.isalnum() or c in "+-")


_STANDARD = {plain(synonym): name for name, listed in SYNONYMS.items() for synonym in (name, *listed.split(","))}


def standard_name(name: str) -> str:
    """The TG-263 name of a known organ; any other name as it is."""
    return _STANDARD.get(plain(name), name.strip())


def same_name(first: str, second: str) -> bool:
    return plain(standard_name(first)) == plain(standard_name(second))


def is_unnamed(structures: Sequence[Structure]) -> bool:
    """Whether these are the values of a plain label map that nobody has named."""
    return bool(structures) and all(structure.name.startswith(UNNAMED_PREFIX) for structure in structures)


def colour_of(structure: Structure, position: int = 0) -> tuple[int, int, int]:
    """Its own colour, else its organ's, else one that follows from its position in the set."""
    return structure.colour or COLOURS.get(standard_name(structure.name), OTHER_COLOURS[position % len(OTHER_COLOURS)])


def candidates(structures: Sequence[Structure], name: str) -> list[Structure]:
    """The structures that go by `name` or a synonym. Empty ones count only if there are no others."""
    return _filled([structure for structure in structures if same_name(structure.name, name)])


def pick_structures(
    structures: Sequence[Structure], rois: Sequence[tuple[str, str]], where: str, organs: Sequence[str] = ORGANS
) -> dict[str, Structure]:
    """The `rois`, each a (new name, name in the file); without any, those of `organs` that are there."""
    picked: dict[str, Structure] = {}
    for new_name, in_file in rois:
        if new_name in picked:
            raise InputError(f"--roi gives the name {new_name} twice. Give each structure a name of its own.")
        found = closest_named(structures, in_file)
        if not found:
            raise InputError(f"{where} has no structure named {in_file}. {what_it_holds(structures, new_name)}")
        structure = _only(found, new_name, where)
        picked[new_name] = structure if new_name == in_file.strip() else replace(structure, name=new_name)
    if rois:
        return picked
    for organ in organs:
        if (found := candidates(structures, organ)) and not found[0].region.is_empty:
            picked[organ] = _only(found, organ, where)
    if not picked:
        raise InputError(f"{where} has no contoured {' or '.join(organs)}. {what_it_holds(structures, organs[0])}")
    return picked


def closest_named(structures: Sequence[Structure], name: str) -> list[Structure]:
    """The structures of exactly this name; else of this name in any case or spacing; else of a synonym."""
    exact = [structure for structure in structures if structure.name.strip() == name.strip()]
    similar = [structure for structure in structures if plain(structure.name) == plain(name)]
    return _filled(exact or similar) or candidates(structures, name)


def _filled(structures: list[Structure]) -> list[Structure]:
    return [structure for structure in structures if not structure.region.is_empty] or structures


def _only(found: Sequence[Structure], name: str, where: str) -> Structure:
    if len(found) == 1:
        return found[0]
    names = [structure.name for structure in found]
    way_out = f'Pick one, like --roi "{name}={names[0]}".' if len(set(names)) > 1 else "Rename all but one of them."
    raise InputError(f"{where} has several candidates for {name}: {', '.join(names)}. {way_out}")


def what_it_holds(structures: Sequence[Structure], name: str) -> str:
    if not structures:
        return "It holds no structures; choose another file."
    names = [structure.name for structure in structures]
    if is_unnamed(structures):
        values = [listed.removeprefix(UNNAMED_PREFIX) for listed in names]
        example = ",".join(map("=".join, zip(ORGANS if name in ORGANS else [name], values, strict=False)))
        return f"It is a plain label map with the values {', '.join(values)}. Name them, like --labels {example}."
    listing = ", ".join(structure.name + " (empty)" * structure.region.is_empty for structure in structures)
    return f"It holds {listing}. Pick one with --roi {name}=NAME."
