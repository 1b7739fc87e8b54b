"""What is known of each organ."""

from __future__ import annotations

import unicodedata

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


def plain(name: str) -> str:
    """A name without its case, accents, spaces and punctuation. Signs stay: PTV-Rectum is not PTV+Rectum."""
    return "".join(c for c in unicodedata.normalize("NFKD", name).casefold() if c.isalnum() or c in "+-")


_STANDARD = {plain(synonym): name for name, listed in SYNONYMS.items() for synonym in (name, *listed.split(","))}


def standard_name(name: str) -> str:
    """The TG-263 name of a known organ; any other name as it is."""
    return _STANDARD.get(plain(name), name.strip())


def same_name(first: str, second: str) -> bool:
    return plain(standard_name(first)) == plain(standard_name(second))


def colour_of(structure: Structure, position: int = 0) -> tuple[int, int, int]:
    """Its own colour, else its organ's, else one that follows from its position in the set."""
    return structure.colour or COLOURS.get(standard_name(structure.name), OTHER_COLOURS[position % len(OTHER_COLOURS)])
