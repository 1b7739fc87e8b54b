"""DistMatchSeg: a patient's own mesh model, fitted to each day's CT by matching intensity distributions."""

from shapecontour.distmatch.cases import CaseFiles
from shapecontour.distmatch.jobs import METHODS, correct, segment, segment_files, train, with_contours
from shapecontour.distmatch.model import Model, load_model, save_model
from shapecontour.distmatch.summary import summarise
from shapecontour.distmatch.whole_set import DailyResult
from shapecontour.io.cases import Case

__all__ = [
    "METHODS",
    "Case",
    "CaseFiles",
    "DailyResult",
    "Model",
    "correct",
    "load_model",
    "save_model",
    "segment",
    "segment_files",
    "summarise",
    "train",
    "with_contours",
]
