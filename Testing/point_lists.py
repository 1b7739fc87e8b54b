"""Point lists as Slicer saves them."""

import csv
import json

import numpy as np

from shapecontour.io.landmarks import FCSV_COLUMNS

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


def write_landmarks(landmarks, path):
    named = list(zip(landmarks.labels, np.asarray(landmarks.points, float).tolist(), strict=True))
    with path.open("w", encoding="utf-8", newline="") as stream:
        if path.suffix == ".fcsv":
            stream.write(
                f"# Markups fiducial file version = 5.0\n# CoordinateSystem = LPS\n# columns = {FCSV_COLUMNS}\n"
            )
            rows = ([n, *point, 0, 0, 0, 1, 1, 1, 0, label, "", ""] for n, (label, point) in enumerate(named, 1))
            csv.writer(stream, lineterminator="\n").writerows(rows)
        else:
            points = [{"label": label, "position": point, "positionStatus": "defined"} for label, point in named]
            markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": points}
            json.dump({"@schema": SCHEMA, "markups": [markup]}, stream, indent=1)
