"""Where the slices of a series lie, and the even grid that holds them."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np

from shapecontour.core.flags import Flag
from shapecontour.errors import InputError
from shapecontour.geometry.grid import Grid
from shapecontour.geometry.source import Source
from shapecontour.io.dicom.attributes import damage
from shapecontour.io.dicom.doubts import tag_flags
from shapecontour.io.dicom.headers import Frame
from shapecontour.io.dicom.pixels import read_frames
from shapecontour.io.dicom.series import Series, series_of_files
from shapecontour.io.limits import VOXEL_SIDE_MM, require_plausible_grid, require_voxel_count

SAME_PLACE_MM = 0.02
ROUNDING_MM = 0.1
WIDER = 1.4
SHORTEST_DELIBERATE_RUN = 3
ONE_STACK = "Export the one that you need as a series of its own, or split the file with a converter such as dcm2niix."


@dataclass(frozen=True, eq=False)
class Stack:
    """The distinct slices of a series, ascending along their normal."""

    frames: tuple[Frame, ...]
    grid: Grid
    is_even: bool
    """Whether the grid's slices are the frames themselves."""
    source: Source

    @property
    def normal(self) -> np.ndarray:
        return self.grid.directions[0]

    @property
    def heights(self) -> np.ndarray:
        return np.array([frame.position for frame in self.frames]) @ self.normal


def stack_of(source: Source) -> Stack | None:
    """The original slices of a scan; None unless it came from DICOM."""
    return arrange(series_of_files(source.files, source.name)) if source.series_uid and source.files else None


def arrange(series: Series) -> Stack:
    if series.damaged:
        raise damage(series.damaged[0])
    frames = _parallel_frames(series)
    down, across = frames[0].directions
    normal = np.cross(across, down)
    directions = np.array([normal, np.cross(normal, across), across])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    require_voxel_count((len(frames), *frames[0].file.size[1:]), series.name)
    frames = _without_copies(sorted(frames, key=lambda frame: frame.position @ normal), directions[0])
    corners = np.array([frame.position for frame in frames]) @ directions.T
    grid, is_even = _even_grid(corners, frames[0], directions)
    require_voxel_count(grid.shape, f"{series.name}, at its finest slice gap of {grid.spacing[0]:.3g} mm,")
    require_plausible_grid(grid, series.name)
    first = frames[0].file
    source = Source(
        series.name,
        tuple(dict.fromkeys(frame.file.path for frame in frames)),
        first.modality,
        first.patient_id,
        first.date,
        first.frame_of_reference,
        first.series_uid,
        (*_gap_notes(corners[:, 0]), *tag_flags([first, frames[-1].file])),
        first.study_uid,
        first.patient_name,
    )
    return Stack(tuple(frames), grid, is_even, source)


def _parallel_frames(series: Series) -> list[Frame]:
    """The series' frames, without the scout view that some scanners put among them."""
    for file in series.files:
        if not file.placements:
            cause = "is multi-frame without a position for each frame, and thickness is not spacing"
            cause = (
                cause
                if file.size[0] > 1
                else "has no valid position, orientation or pixel spacing, or no valid rescale"
            )
            raise InputError(f"{file.path} {cause}.", "Export the original series, one file for each slice.")
        if (file.patient_id, file.frame_of_reference) != (series.first.patient_id, series.first.frame_of_reference):
            raise InputError(
                f"{file.path} and {series.first.path} share a series but not a patient ID and frame of reference.",
                "Export the series again.",
            )
    frames = [frame for file in series.files for frame in file.frames]
    layouts = np.array([[*frame.directions.ravel(), *frame.spacing, *frame.file.size[1:]] for frame in frames])
    rounded = list(map(tuple, layouts.round(2).tolist()))
    usual = layouts[rounded.index(Counter(rounded).most_common(1)[0][0])]
    differences = np.abs(layouts - usual)
    odd = np.flatnonzero(differences.max(1) > 1e-3)
    # A scout that is not marked as one lies alone, at a steep angle to the rest.
    scouts = [at for at in odd if differences[at, :6].max() > 0.5 and rounded.count(rounded[at]) == 1]
    if len(odd) > len(scouts) or (scouts and len(frames) - len(scouts) < 3):
        file = frames[next((at for at in odd if at not in scouts), odd[0])].file
        if file.size[0] > 1:
            raise InputError(f"{file.path} holds stacks of different orientation or pixel spacing.", ONE_STACK)
        raise InputError(
            f"{file.path} differs from the rest of its series in orientation, size or pixel spacing.",
            "Put one stack of parallel slices in a folder of its own.",
        )
    return [frame for at, frame in enumerate(frames) if at not in scouts]


def _without_copies(frames: list[Frame], normal: np.ndarray) -> list[Frame]:
    kept = frames[:1]
    for frame in frames[1:]:
        step = frame.position - kept[-1].position
        if step @ normal > SAME_PLACE_MM:
            kept.append(frame)
        elif np.abs(step).max() > SAME_PLACE_MM or not np.array_equal(*read_frames([kept[-1], frame])):
            if frame.file is kept[-1].file:
                raise InputError(
                    f"{frame.file.path} holds several images at one position, such as echoes, phases or b-values.",
                    ONE_STACK,
                )
            raise InputError(
                f"{kept[-1].file.path} and {frame.file.path} are different images at one position "
                f"({frame.position @ normal:.1f} mm).",
                "Keep one phase, echo or acquisition in the folder.",
            )
    return kept


def _even_grid(corners: np.ndarray, first: Frame, directions: np.ndarray) -> tuple[Grid, bool]:
    """`corners` are the slices' first pixels, measured along `directions`."""
    count, gaps = len(corners), np.diff(corners[:, 0])
    steps = np.array([gaps.mean() if count > 1 else np.clip(first.file.thickness, *VOXEL_SIDE_MM), *first.spacing])
    shape, start = np.array([count, *first.file.size[1:]]), corners[0]
    expected = start + np.outer(np.arange(count), [steps[0], 0, 0])
    is_even = bool((np.abs(corners - expected) <= np.minimum(ROUNDING_MM, steps / 4)).all())
    if not is_even:
        finest = gaps < gaps.min() + min(ROUNDING_MM * 1.1, gaps.min() / 4)
        steps[0] = gaps[finest].mean()
        anchor = corners[finest.argmax()]
        low, high = np.round((corners.min(0) - anchor) / steps), np.round((corners.max(0) - anchor) / steps)
        start, shape = anchor + low * steps, (high - low + [1, *shape[1:]]).astype(int)
    return Grid(tuple(shape.tolist()), start @ directions, directions * steps[:, None]), is_even


def _gap_notes(heights: np.ndarray) -> list[Flag]:
    """A short run of gaps that is wider than those around it means lost files; a long one is the protocol."""
    gaps = np.diff(heights)
    changes = np.flatnonzero(np.abs(np.log(gaps[1:] / gaps[:-1])) > np.log(WIDER)) + 1
    places = []
    for start, stop in itertools.pairwise([0, *changes, len(gaps)]):
        around = np.concatenate([gaps[:start][-1:], gaps[stop:][:1]])
        if len(around) and stop - start < SHORTEST_DELIBERATE_RUN and gaps[start] > around.max():
            places += [f"between {heights[at]:.1f} and {heights[at + 1]:.1f} mm" for at in range(start, stop)]
    sentence = f"Slices are missing {', '.join(places)}; the scan is interpolated there."
    return [Flag("missing-slices", sentence)] if places else []
