"""What is known of each organ: its names, its looks, and what is plausible of it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf

from shapecontour.core.structure import Structure


@dataclass(frozen=True)
class Organ:
    """The defaults stand for a structure of which nothing is known."""

    name: str = ""
    """As TG-263 has it."""
    synonyms: str = ""
    colour: tuple[int, int, int] | None = None
    is_hollow: bool = False
    is_target: bool = False
    own_motion: tuple[tuple[float, float], ...] = ((2.5, 60.0),)
    """How it moves apart from its neighbours, as Gaussian terms of (standard deviation, reach) in millimetres."""
    volume_factor: float = 1.45
    """How many times larger than on any training day, or smaller, it may plausibly be."""
    possible_cc: tuple[float, float] = (0.0, inf)
    """No outline of the organ lies outside these volumes."""
    usual_cc: tuple[float, float] = (0.0, inf)
    height_to_width: tuple[float, float] = (0.0, inf)
    median_hu: tuple[float, float] = (-inf, inf)
    quartiles_hu: tuple[float, float] = (-inf, inf)
    """An outline outside any of these four ranges is doubtful."""
    everyday_cc: tuple[float, float] = (0.0, 0.0)
    """Volumes that are plausible whatever the training days held."""
    most_shift_mm: float = 20.0
    """How far its centroid may plausibly lie from that of every training day."""

    def allows_volume(self, volume_cc: float, earlier_cc: Sequence[float]) -> bool:
        """Whether a volume is plausible of a patient whose other days had these."""
        is_near = min(earlier_cc) / self.volume_factor < volume_cc < max(earlier_cc) * self.volume_factor
        return is_near or self.everyday_cc[0] < volume_cc < self.everyday_cc[1]


PROSTATE = Organ(
    "Prostate",
    "prostata, prostaat, prostat, prost, prostate gland, glnd prostate, whole gland, eturauhanen",
    (230, 60, 60),
    is_target=True,
    own_motion=((3.2, 60.0),),
    possible_cc=(2.0, 1000.0),
    usual_cc=(5.0, 200.0),
    height_to_width=(0.3, 1.7),
    median_hu=(19.0, 120.0),
    quartiles_hu=(-25.0, 170.0),
)
RECTUM = Organ(
    "Rectum",
    "retto, rettoano, anoretto, anorectum, rektum, recto, reto, rect, endeldarm, enddarm, perasuoli",
    (170, 110, 50),
    is_hollow=True,
    own_motion=((2.2, 30.0), (2.3, 16.0)),
    volume_factor=2.5,
    usual_cc=(8.0, 400.0),
    height_to_width=(1.0, inf),
)
BLADDER = Organ(
    "Bladder",
    "vescica, vessie, vejiga, bexiga, blase, harnblase, blaas, urinblasa, blasa, blære, urinary bladder, "
    "bladder urinary, virtsarakko",
    (240, 220, 60),
    is_hollow=True,
    own_motion=((4.0, 40.0), (2.0, 16.0)),
    volume_factor=3.0,
    usual_cc=(10.0, 1500.0),
    height_to_width=(0.2, 2.0),
    median_hu=(-30.0, inf),
    quartiles_hu=(-55.0, inf),
    everyday_cc=(30.0, 700.0),
    most_shift_mm=35.0,
)
SEMINAL_VESICLES = Organ(
    "SeminalVes",
    "seminal vesicle, seminal vesicles, sem ves, sv, vesicles, vescicole, vescicole seminali, samenblasen, "
    "vesicules seminales, vesiculas seminales",
    (70, 190, 220),
    is_target=True,
)
PERIPHERAL_ZONE = Organ("Prostate_PZ", "pz, peripheral zone, prostate peripheral zone", (70, 200, 150))
TRANSITION_ZONE = Organ(
    "Prostate_TZ",
    "tz, transition zone, transitional zone, prostate transition zone, cg, central gland, prostate cg",
    (170, 130, 250),
)
"""With the central zone and the anterior stroma: all of the gland but the peripheral zone."""
ZONES = (PERIPHERAL_ZONE.name, TRANSITION_ZONE.name)
KNOWN = {organ.name: organ for organ in (PROSTATE, RECTUM, BLADDER, SEMINAL_VESICLES, PERIPHERAL_ZONE, TRANSITION_ZONE)}
BONE = Organ("bone", own_motion=((1.0, 60.0),))
"""Any structure that lies mostly in the skeleton, whatever its name."""
ORGANS = (PROSTATE.name, RECTUM.name, BLADDER.name)
"""What a job takes unless told otherwise, in the order of their values in a plain label map."""
NEUTRAL_WORDS = (
    "PTV CTV GTV ITV PRV Femur Head Bowel Sigmoid Colon Anus Urethra PenileBulb Bulb Wall Body External L R PZ TZ"
)
"""Words of TG-263's names that can say nothing about a patient."""
OTHER_COLOURS = ((80, 200, 120), (90, 130, 240), (220, 110, 220), (250, 160, 60), (150, 110, 230), (60, 200, 190))


def plain(name: str) -> str:
    """A name without its case, accents, spaces and mere punctuation.

    Signs stay, since PTV-Rectum is not PTV+Rectum. So do the marks of scratch structures, as in _Prostate and ~Rectum.
    """
    letters = unicodedata.normalize("NFKD", name).casefold().strip()
    mark = letters[:1] if letters.startswith(("_", ".")) else ""
    return mark + "".join(c for c in letters if c.isalnum() or c in "+-~!?*#^$@%=<>")


_BY_SYNONYM = {plain(name): organ for organ in KNOWN.values() for name in (organ.name, *organ.synonyms.split(","))}


def organ_named(name: str) -> Organ:
    """The organ that goes by this name or synonym; for any other name, a record of defaults."""
    return _BY_SYNONYM.get(plain(name)) or Organ(name.strip())


def organ_of(structure: Structure) -> Organ:
    return organ_named(structure.organ or structure.name)


def mentions_organ(name: str) -> bool:
    """Whether any word of a name is an organ's, as in Bladder_DL."""
    return any(plain(word) in _BY_SYNONYM for word in re.findall(r"[^\W_]+", name))


def standard_name(name: str) -> str:
    """The TG-263 name of a known organ; any other name as it is."""
    return organ_named(name).name


def same_name(first: str, second: str) -> bool:
    return plain(standard_name(first)) == plain(standard_name(second))


def colour_of(structure: Structure, position: int = 0) -> tuple[int, int, int]:
    """Its own colour, else its organ's, else one that follows from its position in the set."""
    return structure.colour or organ_of(structure).colour or OTHER_COLOURS[position % len(OTHER_COLOURS)]


def with_neutral_names(structures: Sequence[Structure]) -> list[Structure]:
    """For a model of many patients. Free text may hold a patient's name or number, so only known words are kept."""
    known = {word.casefold(): word for word in (*NEUTRAL_WORDS.split(), *KNOWN)}
    renamed, stems = [], []
    for structure in structures:
        words = re.findall(r"[^\W\d_]+", standard_name(structure.name))
        stems.append("_".join(known[word.casefold()] for word in words if word.casefold() in known) or "Structure")
        count = stems.count(stems[-1])
        renamed.append(replace(structure, name=stems[-1] if count == 1 else f"{stems[-1]}_{count}"))
    return renamed
