"""The jobs that both modules have. Each is one call on nodes; add `.job` to its name to run it in the background."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from shapecontour.core.flags import Flag, as_flags
from shapecontour.errors import InputError, Option
from shapecontour.geometry.image import Image
from shapecontour.io.picking import Labels, closest_named
from shapecontour.io.structure_file import LABEL_MAP, RTSTRUCT, StructureFile
from shapecontour.io.structures import output_format, read_structures, write_structures
from shapecontour.scene import inputs, loading
from shapecontour.scene.cases import structures_on
from shapecontour.scene.derived import derived_in
from shapecontour.scene.edits import flags_now
from shapecontour.scene.jobs import compute, one_call
from shapecontour.scene.markups import Points
from shapecontour.scene.models import ModelStore, digest_of
from shapecontour.scene.nodes import Node, Scene, link, linked_node, nodes_of, recall, remember, require_node
from shapecontour.scene.review import Review, compared, findings_of
from shapecontour.scene.segmentations import (
    RESULT_ATTRIBUTE,
    SEGMENTATION,
    flags_of,
    structures_of,
    volume_of,
)
from shapecontour.scene.upgrading import upgrade
from shapecontour.scene.volumes import scan_of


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
        self,
        folder: Path | str | loading.Folder,
        series: Sequence[str] = (),
        *,
        allow_different_patient: bool = False,
    ) -> loading.Loaded:
        """Every DICOM series of a folder, or those of these numbers or UIDs, each with its RTSTRUCTs."""
        held = await compute(lambda: loading.Folder.at(folder), "Looking through the folder")
        chosen = await compute(lambda: held.named(series))
        read = partial(read_structures, allow_different_patient=allow_different_patient)
        return await loading.load_series(self.scene, held, chosen, read)

    @one_call
    async def load_scan(self, path: Path | str, series: str | None = None) -> Node:
        """A DICOM series or a 3D image file."""
        return await loading.load_scan(self.scene, Path(path), series)

    @one_call
    async def load_structures(
        self, path: Path | str, volume: Node, labels: Labels = None, *, allow_different_patient: bool = False
    ) -> Node:
        """An RTSTRUCT, a .seg.nrrd or a plain label map that was drawn on `volume`."""
        read = partial(read_structures, labels=labels, allow_different_patient=allow_different_patient)
        return await loading.load_structures(Path(path), volume, read)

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
        structures, marks = await structures_of(result, volume), recall(result, "Reviewed", {})
        derived, notes = derived_in(result), list[str]()
        findings = await compute(lambda: findings_of(structures, marks, derived))
        flags = as_flags(self.out_of_date(result), await flags_now(result, structures))
        if reference:
            image, where = await scan_of(volume), (result.GetName(), reference.GetName())
            drawn, notes = await self._reference(reference, result)
            references = read_structures(drawn, image, allow_different_patient=allow_different_patient)
            findings, remarks = await compute(lambda: compared(findings, references, image.grid, where), "Measuring")
            notes += remarks
        review = await self._annotated(result, Review(findings, list(flags), notes))
        if written := recall(result, "Exported"):
            is_current = written["state"] == review.state_of(written["segments"])
            return replace(review, exported=Path(written["path"]), is_exported=is_current)
        return review

    @one_call
    async def export(
        self,
        result: Node,
        path: Path | str,
        *,
        structures: Sequence[str] | None = None,
        label: str | None = None,
        labels: Labels = None,
        overwrite: bool = False,
        allow_out_of_date: bool = False,
    ) -> list[str]:
        """Write the segmentation as it is now, with its flags. The ending picks the format. Returns notes.

        `structures` names those to write, and `label` is an RTSTRUCT's. A result that is out of date is refused, or
        with `allow_out_of_date` written with that flag.
        """
        review, image = await self._settled_review(result), await scan_of(scan_under(result))
        if output_format(Path(path)) == RTSTRUCT:
            _require_original_slices(image)
        if not allow_out_of_date:
            way_out = Option("allow_out_of_date", "write it with that flag")
            inputs.require_current(review.flags, "Make it again.", way_out)
        keys = None if structures is None else [key for name in structures for key in _keys_named(review, name)]
        if keys is None and derived_in(result) and output_format(Path(path)) == LABEL_MAP:
            # A label map gives each voxel to one structure, and the body would take them all.
            keys = [key for key, finding in review.findings.items() if not finding.is_derived]
        chosen = [
            replace(each.structure, flags=()) for key, each in review.findings.items() if keys is None or key in keys
        ]
        flags = review.flags_on(keys)
        notes = await compute(
            lambda: write_structures(
                chosen, image, Path(path), labels=labels, flags=flags, label=label, overwrite=overwrite
            ),
            f"Writing {Path(path).name}",
        )
        written = {"path": str(Path(path).absolute()), "segments": keys, "state": review.state_of(keys)}
        remember(result, "Exported", written)
        return [*notes, f"{result.GetName()} is flagged: {' '.join(flags)}"] if flags else notes

    @one_call
    async def correct(self, result: Node, points: Mapping[str, Points]) -> list[str]:
        """Fit again through points on the true boundary, given for each of the result's `targets` by its key.

        Give all the points each time: none gives the automatic result back. A segment that was edited by hand stays
        as it is, and the notes that come back say so.
        """
        return await self._corrected(result, await self._fit_of(result), points)

    @one_call
    async def follow_edits(self, result: Node) -> list[str]:
        """Make margins and the like again from contours that were edited by hand. Export does that by itself."""
        return await self._followed(result) if derived_in(result) else []

    @one_call
    async def flags(self, node: Node) -> list[Flag]:
        """The reasons to check a result or a fusion as it is now; empty when there are none."""
        if node.IsA(SEGMENTATION) and volume_of(node):
            return list((await self.review.job(node)).flags)
        return [*self.out_of_date(node), *flags_of(node)]

    def out_of_date(self, node: Node) -> list[Flag]:
        """Those of its flags that say what has changed since it was made. This is quick."""
        upgrade(self.scene)
        return inputs.out_of_date([*inputs.changes(node), *self._changes(node)])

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

    async def _fit_of(self, result: Node) -> Any:
        scan_under(result)
        if recall(result, "Run") is None:
            raise InputError(f"{result.GetName()} was not fitted by this module.", "Change it in the Segment Editor.")
        inputs.require_current(self.out_of_date(result), "Contour the scan again.")
        if self._fitted[0] is not result:
            self._fitted = result, await self._fit_again(result, linked_node(result, "Model"))
        return self._fitted[1]

    async def _settled_review(self, result: Node) -> Review:
        review = await self.review.job(result)
        if not (review.lags and linked_node(result, "Model")) or self.out_of_date(result):
            return review
        await self.follow_edits.job(result)
        return await self.review.job(result)

    async def _followed(self, result: Node) -> list[str]:
        raise NotImplementedError

    def _changes(self, node: Node) -> list[str]:
        """What else outdates a node in this module."""
        raise NotImplementedError

    async def _reference(self, reference: Node, result: Node) -> tuple[StructureFile, list[str]]:
        """The structures to measure a result against, on its scan, and notes."""
        drawn_for, volume = volume_of(reference), scan_under(result)
        notes = [f"{reference.GetName()} was drawn on another scan."] if drawn_for not in (None, volume) else []
        return await structures_on(reference, volume), notes

    async def _fit_again(self, result: Node, model: Node | None) -> Any:
        raise NotImplementedError

    async def _corrected(self, result: Node, fitted: Any, points: Mapping[str, Points]) -> list[str]:
        raise NotImplementedError

    async def _annotated(self, result: Node, review: Review) -> Review:
        raise NotImplementedError


def scan_under(result: Node) -> Node:
    require_node(result, SEGMENTATION, "a segmentation")
    if not (volume := volume_of(result)):
        raise InputError(f"The scan of {result.GetName()} is not in the scene.", "Load it and contour it again.")
    return volume


def held_back(names: Sequence[str]) -> list[str]:
    return [f"{name} was edited by hand, so it stays as it is." for name in names]


def _keys_named(review: Review, name: str) -> list[str]:
    structures = [finding.structure for finding in review.findings.values()]
    if not (found := closest_named(structures, name)):
        raise InputError(f"There is no structure {name}.", f"Choose among {', '.join(s.name for s in structures)}.")
    return [key for key, finding in review.findings.items() if finding.structure in found]


def _require_original_slices(image: Image) -> None:
    if image.source.series_uid and not image.source.files:
        raise InputError(
            f"An RTSTRUCT must refer to the original slices, but {image.source.name} has been moved or resampled "
            "since it was loaded, or its DICOM files are gone.",
            "Load the series again, or export a .seg.nrrd.",
        )
