"""Grouping DICOM files into series, and choosing one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydicom.uid import SecondaryCaptureImageStorage

from shapecontour.errors import InputError, Option
from shapecontour.io.dicom.attributes import damage
from shapecontour.io.dicom.headers import Header, headers_in, read_header
from shapecontour.io.kinds import wrong_kind


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    """For messages."""
    files: tuple[Header, ...]
    damaged: tuple[Path, ...] = ()
    """Broken files that belong to this series, or may."""

    @property
    def first(self) -> Header:
        return self.files[0]

    @property
    def is_auxiliary(self) -> bool:
        """Whether it holds only localisers and screen saves, and so is no rival to a scan beside it."""
        return all(file.is_auxiliary if file.placements else file.size[0] == 1 for file in self.files)

    @property
    def summary(self) -> str:
        first, slices = self.first, sum(file.size[0] for file in self.files)
        parts = (first.modality, first.description, first.date, f"{slices} slice(s)", f"UID {first.series_uid}")
        return f"series {first.series_number or 'without a number'} ({', '.join(filter(None, parts))})"


def group_series(headers: Sequence[Header], name: str) -> list[Series]:
    groups: dict[str, list[Header]] = defaultdict(list)
    for header in headers:
        is_screenshot = header.sop_class.startswith(SecondaryCaptureImageStorage) and not header.placements
        if header.size and not (is_screenshot and header.size[0] == 1):
            groups[header.series_uid].append(header)
    broken = [header for header in headers if header.damaged and not header.is_auxiliary]
    return [
        Series(
            name if len(groups) == 1 else f"{name} (series {files[0].series_number or series_uid})",
            _slices_among(files),
            tuple(header.path for header in broken if header.series_uid in ("", series_uid)),
        )
        for series_uid, files in groups.items()
    ]


def _slices_among(files: Sequence[Header]) -> tuple[Header, ...]:
    """Without localisers and screen saves. A file that is like the slices but has no position stays, to be refused."""
    looks = {(file.image_type, file.size[1:]) for file in files if file.placements and not file.is_auxiliary}
    return tuple(
        file
        for file in files
        if not looks or (not file.is_auxiliary and (file.placements or (file.image_type, file.size[1:]) in looks))
    )


def find_series(path: Path, wanted: str | None = None, preferred: Iterable[str] = ()) -> Series:
    """The series in a folder, or the one that a file is part of.

    `wanted` is the user's choice, a number or UID. Failing that, `preferred` series, frame or slice UIDs decide.
    """
    if path.is_dir():
        return _choose(headers_in(path), str(path), wanted, preferred)
    own = read_header(path)
    if own and own.damaged:
        raise damage(path)
    if not own or not own.size:
        remedy = "Choose the folder of the CT or MRI."
        raise wrong_kind(path, "a scan", remedy) or InputError(f"{path} is not DICOM.", remedy)
    siblings = [path] if own.size[0] > 1 else sorted(filter(Path.is_file, path.parent.iterdir()))
    return _choose([h for h in map(read_header, siblings) if h], str(path), own.series_uid, ())


def series_of_files(files: Iterable[Path], name: str) -> Series:
    return _choose([header for file in dict.fromkeys(files) if (header := read_header(Path(file)))], name, None, ())


def referenced(found: Sequence[Series], uids: Collection[str]) -> list[Series]:
    """The series that these UIDs name most closely; all of them if they name none."""
    for identifier in ("series_uid", "sop_instance", "frame_of_reference"):
        found = [series for series in found if any(getattr(file, identifier) in uids for file in series.files)] or found
    return list(found)


def _choose(headers: Sequence[Header], name: str, wanted: str | None, preferred: Iterable[str]) -> Series:
    found = group_series(headers, name)
    if not found:
        if broken := [header.path for header in headers if header.damaged]:
            raise damage(broken[0])
        held = ", ".join(sorted({header.modality for header in headers} - {""}))
        raise InputError(
            f"{name} holds no DICOM images{f', only {held}' if held else ''}.",
            "Choose the folder of a DICOM series, or an image file itself.",
        )
    listing = "; ".join(series.summary for series in found)
    if wanted:
        found = [
            series for series in found if str(wanted).strip() in (series.first.series_uid, series.first.series_number)
        ]
        if not found:
            raise InputError(f"{name} has no series {wanted}.", f"Pick one of these: {listing}.")
    found = referenced(found, set(preferred))
    found = [series for series in found if not series.is_auxiliary] or found
    if len(found) > 1:
        raise InputError(
            f"{name} holds {len(found)} series: {'; '.join(series.summary for series in found)}.",
            "Put the one that you need in a folder of its own.",
            Option(
                "series", "pick one by its number or UID", found[0].first.series_number or found[0].first.series_uid
            ),
        )
    return found[0]
