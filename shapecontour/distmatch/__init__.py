"""DistMatchSeg: a patient's own mesh model, fitted to each day's CT by matching intensity distributions."""

from shapecontour.distmatch.cases import CaseFiles
from shapecontour.distmatch.jobs import METHODS, correct, segment, segment_files, train
from shapecontour.distmatch.model import Model, load_model, save_model
from shapecontour.distmatch.segmenting import DailyContouring
from shapecontour.distmatch.summary import summarise
from shapecontour.io.cases import Case

__all__ = [
    "METHODS",
    "Case",
    "CaseFiles",
    "DailyContouring",
    "Model",
    "correct",
    "load_model",
    "save_model",
    "segment",
    "segment_files",
    "summarise",
    "train",
]
