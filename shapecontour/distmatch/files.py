"""One day's job, from a scan's files to a file of contours."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from shapecontour.core.progress import Steps
from shapecontour.distmatch.segmenting import PUBLISHED_MODES, segment
from shapecontour.distmatch.storage import load_model
from shapecontour.distmatch.summary import summarise
from shapecontour.io.images import read_image
from shapecontour.io.output import check_output
from shapecontour.io.structures import Labels, check_structures_output, write_structures, written_labels


def segment_files(
    image: Path,
    model: Path,
    out: Path,
    method: str = "regional",
    *,
    modes: int = PUBLISHED_MODES,
    series: str | None = None,
    picture: Path | None = None,
    labels: Labels = None,
    allow_different_patient: bool = False,
    overwrite: bool = False,
) -> Steps[dict[str, Any]]:
    """Contour the CT at `image` and write `out`. Returns the result's summary with `labels` and `notes`."""
    loaded = load_model(model)
    ct = read_image(image, series)
    check_structures_output(out, ct, overwrite, [model])
    if picture:
        check_output(picture, overwrite, [model, *ct.source.files])
    result = yield from segment(ct, loaded, method, modes=modes, allow_different_patient=allow_different_patient)
    notes = write_structures(result.structures, ct, out, labels=labels, flags=result.flags, overwrite=overwrite)
    if picture:
        from shapecontour.io.pictures import draw_contours, write_picture

        write_picture(draw_contours(ct, result.structures), picture, overwrite)
    values = written_labels(result.structures, out, labels)
    return {"out": str(out), "method": method, "labels": values, "notes": notes, **summarise(result)}
