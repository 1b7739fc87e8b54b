"""What a contouring job returns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from shapecontour.core.flags import Flag, as_flags
from shapecontour.core.structure import Structure
from shapecontour.errors import public
from shapecontour.geometry.image import Image
from shapecontour.io.labelmaps import label_values, paint, value_fields
from shapecontour.io.output import check_output
from shapecontour.io.picking import Labels, closest_named
from shapecontour.io.structure_file import LABEL_MAP
from shapecontour.io.structures import output_format, write_structures
from shapecontour.io.volumes import with_fields
from shapecontour.io.zones import without_zoned_gland


@dataclass(frozen=True, eq=False, repr=False)
class Contouring:
    """Structures on a scan. `result["Prostate"]` gives one by its name or a synonym, and iterating gives them all."""

    structures: tuple[Structure, ...]
    image: Image
    flags: tuple[Flag, ...]
    """The reasons to check the result; empty when there are none."""
    seconds: float = 0.0
    """Of computing, without reading or writing."""
    inputs: tuple[Path, ...] = field(default=(), kw_only=True)
    """Files besides the scan's that it came from, which saving never replaces."""

    def __post_init__(self) -> None:
        marked = tuple(
            replace(each, flags=tuple(flag for flag in self.flags if flag.concerns(each.name)), scan=self.image.source)
            for each in self.structures
        )
        object.__setattr__(self, "structures", marked)

    def __getitem__(self, name: str) -> Structure:
        if len(found := closest_named(self.structures, name)) != 1:
            raise KeyError(f"{name} is not one of {', '.join(each.name for each in self)}")
        return found[0]

    def __contains__(self, name: str) -> bool:
        return len(closest_named(self.structures, name)) == 1

    def __iter__(self) -> Iterator[Structure]:
        return iter(self.structures)

    def __repr__(self) -> str:
        volumes = ", ".join(f"{each.name} {each.volume_cc:.1f} cc" for each in self)
        return f"<{volumes}; flags: {', '.join(flag.code for flag in self.flags) or 'none'}>"

    def for_label_map(self) -> tuple[Structure, ...]:
        """The structures that go into a plain label map, where none may overlap another."""
        return tuple(without_zoned_gland(self.structures))

    def to_numpy(self, name: str | None = None, labels: Labels = None) -> np.ndarray:
        """Voxels on the scan's grid, indexed (slice, row, column).

        Args:
            name: The structure to give as a boolean mask. Without it, all are given as one label map.
            labels: Each name's value in that map. By default prostate is 1, rectum 2 and bladder 3.
        """
        if name is not None:
            return self[name].region.mask(self.image.grid)
        structures = self.for_label_map()
        return paint(structures, self.image.grid, label_values(structures, labels), "this array")[0]

    def to_sitk(self, name: str | None = None, labels: Labels = None) -> sitk.Image:
        """The same voxels as `to_numpy` gives, with the scan's geometry, and marked as a label map file is."""
        painted = self.image.with_values(self.to_numpy(name, labels))
        held = self.for_label_map() if name is None else (self[name],)
        values = label_values(held, labels) if name is None else [1]
        flags = as_flags(*(each.flags for each in held))
        return with_fields(painted.to_sitk(), value_fields(held, values, painted, flags))

    @public
    def save(
        self, path: str | Path, *, labels: Labels = None, label: str | None = None, overwrite: bool = False
    ) -> list[str]:
        """Write the structures with their flags, and return notes on what the format could not hold.

        Args:
            path: Ends in `.dcm` (RTSTRUCT, if the scan came from DICOM), `.seg.nrrd`, `.nrrd`, `.nii.gz` or `.nii`.
            labels: Each name's value in a plain label map.
            label: What a planning system's list calls an RTSTRUCT, in at most 16 characters.
            overwrite: Whether to replace an existing file. An input is never replaced.
        """
        check_output(Path(path), overwrite, self.inputs)
        structures = self.for_label_map() if output_format(Path(path)) == LABEL_MAP else self.structures
        return write_structures(
            structures, self.image, path, labels=labels, flags=self.flags, label=label, overwrite=overwrite
        )
