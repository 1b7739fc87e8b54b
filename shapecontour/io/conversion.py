"""Converting structures from one format to another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shapecontour.core.structure import Structure
from shapecontour.io.images import read_image
from shapecontour.io.picking import closest_named, is_unnamed, merged, pick_structures
from shapecontour.io.structures import (
    LABEL_MAP,
    Labels,
    check_structures_output,
    open_structures,
    output_format,
    write_structures,
    written_labels,
)


@dataclass(frozen=True, eq=False)
class Conversion:
    structures: tuple[Structure, ...]
    labels: dict[str, int]
    """Each structure's value, if the output is a plain label map."""
    left_out: tuple[str, ...]
    notes: tuple[str, ...]
    flags: tuple[str, ...]
    """Those that came with the structures, and the scan's own."""


def convert(
    path: Path,
    image_path: Path,
    out: Path,
    *,
    labels: Labels = None,
    rois: Sequence[tuple[str, str]] = (),
    series: str | None = None,
    overwrite: bool = False,
    allow_different_patient: bool = False,
) -> Conversion:
    """Write the `rois`; without any, those that `labels` names in a plain label map; otherwise every structure."""
    kind = output_format(out)
    file = open_structures(path)
    image = read_image(image_path, series, preferred=file.references, pixels=False)
    check_structures_output(out, image, overwrite, [file.path])
    structures = everything = file.structures(image, labels, allow_different_patient)
    if (
        file.format == LABEL_MAP
        and is_unnamed(everything)
        and len(rois) == 1
        and not closest_named(everything, rois[0][1])
    ):
        structures = everything = [merged(everything, rois[0][1])]
    if labels and not rois and LABEL_MAP in (kind, file.format):
        rois = [(name, name) for name in labels]
    if rois:
        structures = list(pick_structures(everything, rois, str(file.path)).values())
    flags = tuple(dict.fromkeys((*file.flags, *image.source.notes)))
    losses = write_structures(structures, image, out, labels=labels, flags=flags, overwrite=overwrite)
    written = {structure.region for structure in structures}
    return Conversion(
        tuple(structures),
        written_labels(structures, out, labels),
        tuple(structure.name for structure in everything if structure.region not in written),
        (*(note for structure in structures for note in structure.notes), *losses),
        flags,
    )
