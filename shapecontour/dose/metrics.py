"""Dose-volume metrics in the notation of AAPM TG-263."""

from __future__ import annotations

import re
from dataclasses import dataclass

from shapecontour.dose.histogram import Histogram
from shapecontour.errors import InputError, Option

UNITS = {"gy": "Gy", "cgy": "cGy", "%": "%", "cc": "cc", "cm3": "cc", "ml": "cc"}
DOSE_UNITS, VOLUME_UNITS = ("Gy", "cGy", "%"), ("cc", "%")
# For each kind, the units of its argument and of its result.
KINDS = {
    "D": (VOLUME_UNITS, DOSE_UNITS),
    "DC": (VOLUME_UNITS, DOSE_UNITS),
    "V": (DOSE_UNITS, VOLUME_UNITS),
    "CV": (DOSE_UNITS, VOLUME_UNITS),
    "Mean": (("",), DOSE_UNITS),
    "Min": (("",), DOSE_UNITS),
    "Max": (("",), DOSE_UNITS),
}
NUMBER = r"\d+(?:[.,]\d*)?|[.,]\d+"
UNIT = "|".join(UNITS)
NOTATION = re.compile(rf"({'|'.join(KINDS)})(?:({NUMBER})({UNIT}))?\[({UNIT})\]", re.IGNORECASE)


def parse_number(text: str, unit: str) -> float:
    """With a decimal point or a decimal comma, unless that could as well separate thousands."""
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text) and (unit == "cGy" or (unit == "cc" and "," in text)):
        raise InputError(f"{text} {unit} could be read in two ways.", "Write it with no separator of thousands.")
    return float(text.replace(",", "."))


@dataclass(frozen=True)
class Metric:
    name: str
    """As it was asked for."""
    kind: str
    argument: float
    argument_unit: str
    unit: str

    @classmethod
    def parse(cls, name: str) -> Metric:
        """Like `D95%[Gy]`, `D0.03cc[Gy]`, `V40Gy[%]` or `Mean[Gy]`."""
        if found := NOTATION.fullmatch("".join(name.split())):
            kind = next(kind for kind in KINDS if kind.casefold() == found[1].casefold())
            argument_unit, unit = UNITS.get((found[3] or "").casefold(), ""), UNITS[found[4].casefold()]
            argument = parse_number(found[2] or "0", argument_unit)
            too_much = kind in ("D", "DC") and argument_unit == "%" and argument > 100
            if argument_unit in KINDS[kind][0] and unit in KINDS[kind][1] and not too_much:
                return cls(name, kind, argument, argument_unit, unit)
        raise InputError(
            f"{name} is not a metric in TG-263's notation.",
            "Write it like D95%[Gy], D0.03cc[Gy], V40Gy[%], V40Gy[cc], Mean[Gy], Min[Gy] or Max[Gy].",
        )

    @property
    def gives_volume(self) -> bool:
        return self.kind in ("V", "CV")

    def require_prescription(self, prescription_gy: float | None) -> None:
        if (self.argument_unit if self.gives_volume else self.unit) == "%" and not prescription_gy:
            raise InputError(
                f"{self.name} is relative to the prescribed dose, which is not known.",
                "Write the dose in Gy.",
                Option("prescription", "state the prescription in Gy", 60),
            )

    def of(self, histogram: Histogram, prescription_gy: float | None = None) -> float | None:
        """None if the structure is smaller than the volume that is asked for, or lies wholly off the dose grid."""
        self.require_prescription(prescription_gy)
        whole = histogram.volume_cc
        gy, cc = {"Gy": 1.0, "cGy": 0.01, "%": (prescription_gy or 0) / 100}, {"cc": 1.0, "%": whole / 100}
        if not histogram.volumes_cc[0]:
            return None
        if self.gives_volume:
            hot = float(histogram.volume_at(self.argument * gy[self.argument_unit]))
            return (hot if self.kind == "V" else whole - hot) / cc[self.unit]
        if self.kind == "Mean":
            return histogram.mean_gy / gy[self.unit]
        volume = self.argument * cc.get(self.argument_unit, 0.0)
        if volume > whole * (1 + 1e-9):
            return None
        return histogram.dose_to(max(whole - volume, 0.0) if self.kind in ("DC", "Min") else volume) / gy[self.unit]

    def shown(self, value: float | None) -> str:
        return "-" if value is None else f"{value:.{ {'Gy': 2, 'cGy': 0, '%': 1, 'cc': 2}[self.unit] }f}"
