"""Converting structures from one format to another."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.structure import Structure
from shapecontour.errors import public
from shapecontour.io.output import check_outputs
from shapecontour.io.picking import Labels, Rois, pick_structures, with_name
from shapecontour.io.structure_file import LABEL_MAP, open_structures
from shapecontour.io.structures import (
    check_structures_output,
    output_format,
    read_case,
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
    flags: tuple[Flag, ...]
    """Those that came with the structures, and the scan's own."""


@public
def convert(
    path: str | Path,
    image_path: str | Path,
    out: str | Path,
    *,
    labels: Labels = None,
    rois: Rois = (),
    series: str | None = None,
    overwrite: bool = False,
    allow_different_patient: bool = False,
) -> Conversion:
    """Write the `rois`; without any, those that `labels` names in a plain label map; otherwise every structure."""
    kind, file = output_format(out := Path(out)), open_structures(path)
    image, everything = read_case(
        image_path, file, labels, series=series, pixels=False, allow_different_patient=allow_different_patient
    )
    check_structures_output(out, image)
    check_outputs([out], overwrite, [*file.source.files, *image.source.files])
    structures = everything = with_name(everything, rois[0][1], file.source.name) if len(rois) == 1 else everything
    if labels and not rois and LABEL_MAP in (kind, file.format):
        rois = [(name, name) for name in labels]
    if rois:
        structures = list(pick_structures(everything, rois, str(file.path)).values())
    flags = as_flags(*(each.flags for each in structures), image.source.notes)
    losses = write_structures(structures, image, out, labels=labels, flags=flags, overwrite=overwrite)
    written = {structure.region for structure in structures}
    return Conversion(
        tuple(structures),
        written_labels(structures, out, labels),
        tuple(structure.name for structure in everything if structure.region not in written),
        (*(note for structure in structures for note in structure.notes), *losses),
        flags,
    )
