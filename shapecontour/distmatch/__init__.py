"""DistMatchSeg: a patient's own mesh model, fitted to each day's CT by matching intensity distributions."""

from shapecontour.distmatch.cases import CaseFiles
from shapecontour.distmatch.files import segment_files
from shapecontour.distmatch.model import Model
from shapecontour.distmatch.segmenting import METHODS, DailyContouring, correct, segment
from shapecontour.distmatch.storage import describe, load_model, save_model
from shapecontour.distmatch.summary import SHIFT_CAUTION, shift_in_words, summarise
from shapecontour.distmatch.training import train
from shapecontour.io.cases import Case

__all__ = [
    "METHODS",
    "SHIFT_CAUTION",
    "Case",
    "CaseFiles",
    "DailyContouring",
    "Model",
    "correct",
    "describe",
    "load_model",
    "save_model",
    "segment",
    "segment_files",
    "shift_in_words",
    "summarise",
    "train",
]
