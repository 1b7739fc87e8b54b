"""LinkedSSM's fusion jobs on nodes."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from shapecontour import fusion
from shapecontour.core.flags import Flag, as_flags
from shapecontour.geometry.image import Image
from shapecontour.io.structures import read_structures
from shapecontour.scene import inputs
from shapecontour.scene.cases import pairs_in, structures_on
from shapecontour.scene.jobs import Work, compute, one_call
from shapecontour.scene.logic import Logic
from shapecontour.scene.nodes import Node, link, recall, remember
from shapecontour.scene.parameters import Cell
from shapecontour.scene.segmentations import (
    RESULT_ATTRIBUTE,
    Drawing,
    flags_of,
    new_segmentation,
)
from shapecontour.scene.transforms import add_fusion, is_moved, transform_of
from shapecontour.scene.volumes import scan_of


class FusionLogic(Logic):
    @one_call
    async def fuse(
        self,
        mri: Node,
        ct: Node,
        *,
        planning_mri: Node | None = None,
        landmarks: tuple[Cell, Cell] | None = None,
        rigid: bool = False,
        spline: str = "3d",
        refine: bool = True,
        allow_different_patient: bool = False,
    ) -> Node:
        """A transform that puts `mri` on `ct`: automatic, or from landmarks on the (planning) MRI and the CT."""
        steps = fusion.fuse.steps(
            await scan_of(mri),
            await scan_of(ct),
            planning_mri=await optional_scan(planning_mri),
            landmarks=await pairs_in(landmarks, planning_mri or mri, ct),
            rigid=rigid,
            spline=spline,
            refine=refine,
            allow_different_patient=allow_different_patient,
        )
        made_from = fusion_inputs(mri, ct, planning_mri, landmarks)
        return await _added(await Work(steps), mri, ct, made_from)

    @one_call
    async def load_fusion(
        self, path: Path | str, mri: Node, ct: Node, *, allow_different_patient: bool = False
    ) -> Node:
        """A DICOM registration, a displacement field or an ITK transform of these scans, checked against the images."""
        scans, made_from = (await scan_of(mri), await scan_of(ct)), fusion_inputs(mri, ct, None, None)
        steps = fusion.review_transform.steps(path, *scans, allow_different_patient=allow_different_patient)
        return await _added(await Work(steps), mri, ct, made_from)

    @one_call
    async def check_fusion(
        self, node: Node, mri: Node, ct: Node, *, allow_different_patient: bool = False
    ) -> fusion.Fusion:
        """A transform as it is now, with its figures and flags, its `picture()` and its `resampled()` MRI."""
        scans, mapping = (await scan_of(mri), await scan_of(ct)), await transform_of(node, mri, ct)
        fused = await Work(
            fusion.review_transform.steps(mapping, *scans, allow_different_patient=allow_different_patient)
        )
        pairs = () if is_moved(node) else tuple(fusion.PairError(**pair) for pair in recall(node, "Pairs", []))
        return replace(fused, flags=as_flags(flags_of(node), fused.flags), pairs=pairs)

    @one_call
    async def export_fusion(
        self,
        node: Node,
        mri: Node,
        ct: Node,
        *,
        transform: Path | str | None = None,
        resampled: Path | str | None = None,
        picture: Path | str | None = None,
        overwrite: bool = False,
        allow_different_patient: bool = False,
    ) -> tuple[Flag, ...]:
        """Write the files that `shapecontour fuse` writes under those names. Returns the fusion's flags."""
        fused = await self.check_fusion.job(node, mri, ct, allow_different_patient=allow_different_patient)
        await compute(lambda: fused.save_all(transform, resampled, picture, overwrite), "Writing the fusion")
        return fused.flags

    @one_call
    async def carry(
        self, segmentation: Node, transform: Node, mri: Node, ct: Node, *, allow_different_patient: bool = False
    ) -> Node:
        """A new segmentation on the CT, of any that lies on the MRI."""
        images, mapping = (await scan_of(mri), await scan_of(ct)), await transform_of(transform, mri, ct)
        drawn = await structures_on(segmentation, mri)
        made_from = inputs.snapshot(
            Scan=ct, MRI=mri, Fusion=inputs.Placed(transform, ct), Contours=inputs.Placed(segmentation, mri)
        )
        structures = read_structures(drawn, images[0], allow_different_patient=allow_different_patient)
        gland = fusion.find_gland(structures)
        checked = await Work(
            fusion.review_transform.steps(
                mapping, *images, gland=gland, allow_different_patient=allow_different_patient
            )
        )
        carried = await compute(lambda: fusion.carry_structures(structures, checked, *images), "Carrying the contours")
        drawing = await compute(lambda: Drawing.of(carried.structures, images[1].grid))
        flags = as_flags(flags_of(transform), carried.flags)
        with new_segmentation(ct, f"{segmentation.GetName()} on CT", drawing, flags) as result:
            remember(result, "Seconds", carried.seconds)
            remember(result, "Names", [structure.name for structure in carried.structures])
            link(result, "MRIScan", mri)
            link(result, "Fusion", transform)
            remember(result, "Fused", True)
            inputs.record(result, made_from)
            result.SetAttribute(RESULT_ATTRIBUTE, self.METHOD)
        return result


async def _added(fused: fusion.Fusion, mri: Node, ct: Node, made_from: inputs.Snapshot) -> Node:
    node = await add_fusion(fused.transform, mri, ct, fused.flags, made_from)
    remember(node, "Record", fused.record())
    remember(node, "Pairs", fused.figures()["landmarks"])
    return node


async def optional_scan(volume: Node | None) -> Image | None:
    return await scan_of(volume) if volume else None


def fusion_inputs(
    mri: Node | None, ct: Node | None, planning_mri: Node | None, landmarks: tuple[Cell, Cell] | None
) -> inputs.Snapshot:
    on_mri, on_ct = landmarks or (None, None)
    return inputs.snapshot(
        MRI=mri,
        CT=ct,
        PlanningMRI=planning_mri,
        MRILandmarks=inputs.Placed(on_mri, planning_mri or mri),
        CTLandmarks=inputs.Placed(on_ct, ct),
    )
