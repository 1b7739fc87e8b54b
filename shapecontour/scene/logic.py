"""The jobs that both modules have. Each is one call on nodes; add `.job` to its name to run it in the background."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from shapecontour.core.flags import Flag
from shapecontour.errors import InputError
from shapecontour.geometry.image import Image
from shapecontour.io.dicom.series import find_series
from shapecontour.io.picking import Labels
from shapecontour.io.structures import RTSTRUCT, output_format, read_structures, write_structures
from shapecontour.scene import loading
from shapecontour.scene.cases import structures_on
from shapecontour.scene.jobs import compute, one_call
from shapecontour.scene.markups import Points
from shapecontour.scene.models import ModelStore, digest_of
from shapecontour.scene.nodes import PREFIX, Node, Scene, link, linked_node, nodes_of, recall, remember, require_node
from shapecontour.scene.review import Finding, Review, compared
from shapecontour.scene.segmentations import (
    SEGMENTATION,
    Drawing,
    flags_of,
    replace_segments,
    segment_names,
    segmentations_on,
    structures_of,
    unedited,
    volume_of,
)
from shapecontour.scene.volumes import scan_of

RESULT_ATTRIBUTE = PREFIX + "Result"


@dataclass(frozen=True)
class Target:
    """A contour that points can correct. `key` names it in `correct`."""

    key: str
    label: str
    segmentation: Node
    segment_id: str


class Logic:
    METHOD: ClassVar[str]
    models: ModelStore[Any]

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._fitted: tuple[Node, Any] = (None, None)

    @one_call
    async def load_folder(
        self, folder: Path | str, series: Sequence[str] = (), *, allow_different_patient: bool = False
    ) -> loading.Loaded:
        """Every DICOM series of a folder, or those of these numbers or UIDs, each with its RTSTRUCTs."""
        held = await compute(lambda: loading.Folder.at(Path(folder)), "Looking through the folder")
        wanted = await compute(lambda: [find_series(Path(folder), str(one)).first.series_uid for one in series])
        chosen = [each for each in held.series if not series or each.first.series_uid in wanted]
        return await loading.load_series(self.scene, held, chosen, allow_different_patient)

    @one_call
    async def load_scan(self, path: Path | str, series: str | None = None) -> Node:
        """A DICOM series or a 3D image file."""
        return await loading.load_scan(self.scene, Path(path), series)

    @one_call
    async def load_structures(
        self, path: Path | str, volume: Node, labels: Labels = None, *, allow_different_patient: bool = False
    ) -> Node:
        """An RTSTRUCT, a .seg.nrrd or a plain label map that was drawn on `volume`."""
        return (await loading.load_structures(Path(path), volume, labels, allow_different_patient))[0]

    @one_call
    async def load_model(self, path: Path | str) -> Node:
        return await self.models.read(self.scene, Path(path))

    @one_call
    async def save_model(self, model: Node, path: Path | str, overwrite: bool = False) -> None:
        await self.models.write(model, Path(path), overwrite)

    @one_call
    async def review(
        self, result: Node, reference: Node | None = None, *, allow_different_patient: bool = False
    ) -> Review:
        """The volumes and flags of a result as it is now, and its agreement with a reference segmentation."""
        volume = scan_under(result)
        structures = await structures_of(result, volume)
        findings = await compute(
            lambda: {key: Finding(each, each.region.volume_cc) for key, each in structures.items()}
        )
        notes: list[str] = []
        if reference:
            image, where = await scan_of(volume), (result.GetName(), reference.GetName())
            drawn = await structures_on(reference, volume)
            references = read_structures(drawn, image, allow_different_patient=allow_different_patient)
            findings, notes = await compute(lambda: compared(structures, references, image.grid, where), "Measuring")
            if (drawn_for := volume_of(reference)) and drawn_for is not volume:
                notes.insert(0, f"{where[1]} was drawn on another scan, {drawn_for.GetName()}.")
        return await self._annotated(result, Review(findings, flags_of(result), notes))

    @one_call
    async def export(
        self, result: Node, path: Path | str, *, labels: Labels = None, overwrite: bool = False
    ) -> list[str]:
        """Write the segmentation as it is now, with its flags. The ending picks the format. Returns notes."""
        volume, flags = scan_under(result), (await self._annotated(result, Review({}, flags_of(result)))).flags
        image, structures = await scan_of(volume), list((await structures_of(result, volume)).values())
        if output_format(Path(path)) == RTSTRUCT:
            _require_original_slices(image)
        notes = await compute(
            lambda: write_structures(structures, image, Path(path), labels=labels, flags=flags, overwrite=overwrite),
            f"Writing {Path(path).name}",
        )
        return [*notes, f"{result.GetName()} is flagged: {' '.join(flags)}"] if flags else notes

    @one_call
    async def correct(self, result: Node, points: Mapping[str, Points]) -> list[str]:
        """Fit again through points on the true boundary, given for each of the result's `targets` by its key.

        Give all the points each time: none gives the automatic result back. A segment that was edited by hand stays
        as it is, and the notes that come back say so.
        """
        scan_under(result)
        if recall(result, "Run") is None:
            raise InputError(f"{result.GetName()} was not fitted by this module.", "Change it in the Segment Editor.")
        if self._fitted[0] is not result:
            if recall(result, "Digest") != digest_of(model := linked_node(result, "Model")):
                raise InputError(
                    f"The model has changed or gone since {result.GetName()} was fitted.",
                    "Contour the scan again, or change this result in the Segment Editor.",
                )
            self._fitted = result, await self._fit_again(result, model)
        notes = []
        changes = await self._corrected(result, self._fitted[1], points)
        untouched = [await unedited(segmentation) for segmentation, _, _ in changes]
        for (segmentation, drawing, flags), kept in zip(changes, untouched, strict=True):
            names = segment_names(segmentation)
            notes += [f"{names[key]} was edited by hand, so it stays as it is." for key in names if key not in kept]
            earlier = flags_of(segmentation) if len(kept) < len(names) else []
            replace_segments(segmentation, drawing, kept, list(dict.fromkeys([*earlier, *flags])))
        return notes

    def flags(self, node: Node) -> list[Flag]:
        """The reasons to check a result or a fusion; empty when there are none."""
        return flags_of(node)

    def results(self) -> list[Node]:
        return [
            node for node in nodes_of(self.scene, SEGMENTATION) if node.GetAttribute(RESULT_ATTRIBUTE) == self.METHOD
        ]

    def targets(self, result: Node) -> list[Target]:
        raise NotImplementedError

    def forget(self) -> None:
        """Let go of the scans that the last fit holds in memory."""
        self._fitted = (None, None)

    def _record(self, result: Node, model: Node | None, run: Mapping[str, Any], fitted: Any) -> None:
        """What `_fit_again` needs once the scene has been saved and opened."""
        link(result, "Model", model)
        remember(result, "Digest", digest_of(model))
        remember(result, "Run", run)
        remember(result, "Seconds", fitted.seconds)
        result.SetAttribute(RESULT_ATTRIBUTE, self.METHOD)
        self._fitted = result, fitted

    async def _fit_again(self, result: Node, model: Node | None) -> Any:
        raise NotImplementedError

    async def _corrected(
        self, result: Node, fitted: Any, points: Mapping[str, Points]
    ) -> list[tuple[Node, Drawing, Sequence[str]]]:
        """Each segmentation of the result, with its new content and flags."""
        raise NotImplementedError

    async def _annotated(self, result: Node, review: Review) -> Review:
        raise NotImplementedError


def scan_under(result: Node) -> Node:
    require_node(result, SEGMENTATION, "a segmentation")
    if not (volume := volume_of(result)):
        raise InputError(f"The scan of {result.GetName()} is not in the scene.", "Load it and contour it again.")
    return volume


def is_fitted(segmentation: Node) -> bool:
    """Whether a job made it, as opposed to a user or a file."""
    return recall(segmentation, "Seconds") is not None


def drawn_on(volume: Node) -> list[Node]:
    """The scan's segmentations that came from a user or a file."""
    return [node for node in segmentations_on(volume) if segment_names(node) and not is_fitted(node)]


def _require_original_slices(image: Image) -> None:
    if image.source.series_uid and not image.source.files:
        raise InputError(
            f"An RTSTRUCT must refer to the original slices, but {image.source.name} has been moved or resampled "
            "since it was loaded, or its DICOM files are gone.",
            "Load the series again, or export a .seg.nrrd.",
        )
