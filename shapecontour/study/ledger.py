"""What a batch wrote and from what, so that a later run redoes only what has changed and spares the user's edits."""

from __future__ import annotations

import hashlib
import itertools
import json
import shutil
import tempfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from shapecontour import __version__
from shapecontour.core.progress import Progress, Steps
from shapecontour.errors import InputError, Option
from shapecontour.io.dicom.headers import headers_in, read_header
from shapecontour.io.dicom.series import find_series
from shapecontour.io.output import REPLACE, atomic_write, file_digest
from shapecontour.io.volumes import read_volume

RECORDS = ".shapecontour"
DRAFTS = "drafts-"
DONE, UNCHANGED, EDITED = "done", "unchanged", "edited"
DETACHED_HEADERS = (".mhd", ".nhdr", ".hdr", ".img", ".hdr.gz", ".img.gz")

Summary = dict[str, Any]


@dataclass(frozen=True)
class Record:
    recipe: str = ""
    written: str = ""
    replaced: str = ""
    """Our earlier file's digest. The record is saved first, so a crash may leave that file in place."""
    summary: Summary = field(default_factory=dict)

    @classmethod
    def of(cls, output: Path) -> Record:
        try:
            return cls(**json.loads(_record_path(output).read_bytes()))
        except (OSError, ValueError, TypeError):
            return cls()

    def owns(self, digest: str) -> bool:
        return digest in ("", self.written, self.replaced)


@dataclass(frozen=True)
class Item:
    folder: Path
    outputs: tuple[str, ...]
    inputs: Mapping[str, Path]
    settings: str
    make: Callable[[Path], Steps[Summary]]
    """Writes the outputs into the folder that it is given."""

    def run(self, overwrite: bool) -> Steps[tuple[str, Summary]]:
        """Bring the outputs up to date, and say whether they are DONE, UNCHANGED or EDITED."""
        yield Progress("Checking for changes", 0.0)
        digests = {role: _input_digest(path) for role, path in self.inputs.items()}
        recipe = hashlib.sha256(repr((__version__, self.settings, digests)).encode()).hexdigest()
        states = {name: _state(self.folder / name, recipe, overwrite) for name in self.outputs}
        summary = Record.of(self.folder / self.outputs[0]).summary
        if wanted := [name for name, state in states.items() if state == DONE]:
            (self.folder / RECORDS).mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=DRAFTS, dir=self.folder / RECORDS) as drafts:
                try:
                    summary = yield from self.make(Path(drafts))
                except InputError as error:
                    raise error.with_cause(error.cause.replace(drafts, str(self.folder))) from error
                for name in wanted:
                    # The user may have saved a change while the job ran.
                    if _state(self.folder / name, recipe, overwrite) == EDITED:
                        states[name] = EDITED
                    else:
                        _publish(Path(drafts, name).read_bytes(), self.folder / name, recipe, summary)
        return next(state for state in (EDITED, DONE, UNCHANGED) if state in states.values()), summary


def claim_folder(folder: Path, method: str, overwrite: bool) -> None:
    """The two methods give their results and summaries the same names, so a folder holds those of one."""
    marker = folder / RECORDS / "method"
    earlier = marker.read_text() if marker.is_file() else _method_of_records(folder)
    if earlier not in ("", method) and not overwrite:
        cause = f"{folder} holds the results of a batch of {earlier}, which this one would replace."
        raise InputError(cause, "Choose another folder.", Option("overwrite", "replace them"))
    with atomic_write(marker, overwrite=True) as draft:
        draft.write_text(method)


def _method_of_records(folder: Path) -> str:
    """The first batch folders had no marker. Only the MRI method gives a volume for each scan."""
    summaries = [Record.of(folder / path.stem).summary for path in (folder / RECORDS).glob("*.json")]
    if any("Volume on MRI (cc)" in summary.get("figures", ()) for summary in summaries):
        return "lssm"
    return "distmatch" if any(summaries) else ""


def clear_drafts(folder: Path) -> None:
    """Remove what workers left when they were ended."""
    for drafts in (folder / RECORDS).glob(f"{DRAFTS}*"):
        shutil.rmtree(drafts, ignore_errors=True)


def write_beside(content: bytes, path: Path, overwrite: bool, inputs: Collection[Path]) -> Path:
    """Write `path` or, if it is an input or the user has changed it, the first free name like `summary-2.csv`."""
    for number in itertools.count(2):
        if path.resolve() not in inputs and (overwrite or Record.of(path).owns(file_digest(path))):
            break
        path = path.with_stem(f"{path.stem.removesuffix(f'-{number - 1}')}-{number}")
    _publish(content, path, "", {})
    return path


def _state(output: Path, recipe: str, overwrite: bool) -> str:
    record, found = Record.of(output), file_digest(output)
    if record.recipe == recipe and found == record.written:
        return UNCHANGED
    if record.owns(found) or overwrite:
        return DONE
    if record.recipe == recipe:
        return EDITED
    cause = "has been edited, and its inputs have changed since" if record.written else "was not written by batch"
    raise InputError(f"{output} {cause}.", "Move it away.", REPLACE)


def _publish(content: bytes, output: Path, recipe: str, summary: Summary) -> None:
    found = file_digest(output)
    record = Record(
        recipe, hashlib.sha256(content).hexdigest(), found if Record.of(output).owns(found) else "", summary
    )
    with atomic_write(output, overwrite=True) as draft:
        draft.write_bytes(content)
        with atomic_write(_record_path(output), overwrite=True) as record_draft:
            record_draft.write_text(json.dumps(asdict(record), indent=1))


def _record_path(output: Path) -> Path:
    return output.parent / RECORDS / f"{output.name}.json"


def _input_digest(path: Path) -> list[str]:
    """A file that cannot be read is left for the job to refuse, or to do without."""
    try:
        return _content_digests(path)
    except InputError:
        return []


def _content_digests(path: Path) -> list[str]:
    """Of everything that reading `path` may look at: a slice stands for its series, and a header for its voxels."""
    if path.is_dir():
        return sorted(file_digest(header.path) for header in headers_in(path))
    if not (own := file_digest(path)):
        return []
    if path.name.lower().endswith(DETACHED_HEADERS):
        volume = read_volume(path)[0]
        return [own, hashlib.sha256(volume.values.tobytes() + volume.grid.corners().tobytes()).hexdigest()]
    if (header := read_header(path)) and header.size:
        return sorted(file_digest(file.path) for file in find_series(path).files)
    return [own]
