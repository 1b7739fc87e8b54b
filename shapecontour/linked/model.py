"""A trained model, and its file.

In `details`:
    kind, modalities: The kind of model, and its scans.
    shapes, scans, modes: Counts.
    appearance: unet-1, which names the networks' layout and input; null in a ct model. An unknown name is refused.
    borrowed_appearance: Whether the networks were copied unchanged from another model.
    zones: Whether there is a network for the zones. A model of format 1 has none.
    size_slope, offset_mm: CT size on MRI size; the distance to the histograms' neighbours.

The arrays:
    MRI/mean, MRI/modes: Distance maps in template millimetres, the modes scaled to one standard deviation. CT/ has the
        same arrays as MRI/.
    MRI/origin, MRI/axes: Their grid.
    MRI/strain: The matrix logarithm of the mean map from template to patient.
    explained: Each mode's share of the variance.
    densities/template, edges, log_ratio: Standard percentiles (MRI only), bin edges, and the log odds of each cell.
    search/*, close_up/*, zones/*: Kernels as (taps..., in, out), each with its .bias, in half precision.
    zones_framing: The pixels and gland widths across the view of zones/*. Without it, they are the close-up's.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shapecontour.core.flags import Flag
from shapecontour.errors import InputError, public
from shapecontour.geometry.components import Components
from shapecontour.geometry.grid import Grid
from shapecontour.io.modelfile import ModelFile, read_model_file, refusing_damage, write_model_file
from shapecontour.linked.intensity import Densities
from shapecontour.linked.pose import Pose
from shapecontour.linked.shapes import CT, MRI, WEIGHT_LIMIT, Shape, ShapeBasis, ShapeModel
from shapecontour.linked.validation import require_sound
from shapecontour.unet.network import Networks
from shapecontour.unet.storage import SHIPPED_MODEL, arrays_of, arrays_under, networks_in

METHOD = "lssm"
MODALITIES = {"fused": (MRI, CT), "expert": (MRI, CT), "ct": (CT,), "mri": (MRI,)}
# Names the network's layout and the views that it was trained on. A release that changes either adds a new name.
APPEARANCE = "unet-1"


@dataclass(frozen=True, eq=False, repr=False)
class LinkedModel:
    kind: str
    shapes: ShapeModel
    densities: Densities
    networks: Networks | None
    """None in a model of the kind `ct`."""
    shape_count: int
    scan_count: int
    borrowed_appearance: bool = False
    """Whether the networks were taken unchanged from another model, and so learned only from other patients."""
    # How the training went. These name cases and structures, so they are never saved.
    flags: tuple[Flag, ...] = ()
    notes: tuple[str, ...] = ()
    structure_names: tuple[str, ...] = ()
    seconds: float = 0.0

    def __repr__(self) -> str:
        return f"<LinkedModel of the kind {self.kind}: {self.shape_count} shapes, {len(self.explained)} modes>"

    @property
    def modalities(self) -> tuple[str, ...]:
        return MODALITIES[self.kind]

    @property
    def has_zones(self) -> bool:
        return self.networks is not None and self.networks.zones is not None

    @property
    def explained(self) -> np.ndarray:
        """Each mode's share of the variance of the training shapes."""
        return self.shapes.by_modality[self.modalities[0]].components.explained

    def shapes_for(self, weights: ArrayLike = ()) -> dict[str, Shape]:
        """The gland of each modality about the origin, for the first modes' weights in standard deviations."""
        given = np.clip(np.asarray(weights, float), -WEIGHT_LIMIT, WEIGHT_LIMIT)
        if len(given) > len(self.explained):
            raise InputError(f"The model has {len(self.explained)} modes, not {len(given)}.", "Give fewer weights.")
        padded = np.pad(given, (0, len(self.explained) - len(given)))
        return {
            name: Shape(basis, padded, Pose(np.zeros(3), basis.strain))
            for name, basis in self.shapes.by_modality.items()
        }

    def mean_shape(self, centre: ArrayLike, modality: str = MRI) -> Shape:
        """The unfitted mean shape at `centre`: where a fit starts, and the baseline that it must beat."""
        basis = self.shapes.by_modality[modality]
        return Shape(basis, np.zeros(len(self.explained)), Pose(np.asarray(centre, float), basis.strain))

    def summary(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "modalities": list(self.modalities),
            "shapes": self.shape_count,
            "scans": self.scan_count,
            "modes": len(self.explained),
            "appearance": APPEARANCE if self.networks else None,
            "borrowed_appearance": self.borrowed_appearance,
            "zones": self.has_zones,
        }

    @public
    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the model as one file, which holds no name, ID or date."""
        densities = self.densities
        arrays = {"explained": self.explained, "densities/edges": densities.edges}
        arrays["densities/log_ratio"] = densities.log_ratio.astype(np.float16)
        if densities.template is not None:
            arrays["densities/template"] = densities.template
        for name, basis in self.shapes.by_modality.items():
            arrays[f"{name}/mean"] = basis.components.mean.astype(np.float16)
            arrays[f"{name}/modes"] = basis.components.modes.astype(np.float16)
            arrays |= {
                f"{name}/strain": basis.strain,
                f"{name}/origin": basis.grid.origin,
                f"{name}/axes": basis.grid.axes,
            }
        arrays |= arrays_of(self.networks) if self.networks else {}
        details = self.summary() | {"size_slope": self.shapes.size_slope, "offset_mm": densities.offset_mm}
        write_model_file(ModelFile(METHOD, details, arrays), Path(path), overwrite)


save_model = LinkedModel.save


def load_model(path: str | Path | LinkedModel | None = None) -> LinkedModel:
    """The model in a file, or else the shipped MRI model. One that is in memory already is given back."""
    if isinstance(path, LinkedModel):
        return path
    path = Path(path or SHIPPED_MODEL)
    stored = read_model_file(path, METHOD)
    details, arrays = stored.details, stored.arrays
    with refusing_damage(path):
        if details["appearance"] not in (None, APPEARANCE) or details["kind"] not in MODALITIES:
            raise InputError(f"{path} was saved by a newer release.", "Update ShapeContour.")
        require_sound(details, arrays)
        by_modality = {
            name: _basis(arrays_under(name, arrays), arrays["explained"]) for name in MODALITIES[details["kind"]]
        }
        parts = arrays_under("densities", arrays)
        log_ratio = parts["log_ratio"].reshape((len(parts["edges"]) + 1,) * 5)
        return LinkedModel(
            details["kind"],
            ShapeModel(by_modality, float(details["size_slope"])),
            Densities(
                parts["template"] if MRI in by_modality else None, parts["edges"], details["offset_mm"], log_ratio
            ),
            networks_in(arrays) if MRI in by_modality else None,
            details["shapes"],
            details["scans"],
            details["borrowed_appearance"],
        )


def _basis(parts: Mapping[str, np.ndarray], explained: np.ndarray) -> ShapeBasis:
    mean = parts["mean"]
    components = Components(mean, parts["modes"].reshape(len(explained), *mean.shape), explained)
    return ShapeBasis(components, parts["strain"].reshape(3, 3), Grid(mean.shape, parts["origin"], parts["axes"]))
