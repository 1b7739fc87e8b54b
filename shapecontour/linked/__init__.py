"""The prostate on MRI, and through a linked shape model or a fusion on CT."""

from shapecontour.linked.cases import KINDS, REQUIRED_COLUMNS, LinkedCase, read_case
from shapecontour.linked.jobs import METHODS, correct, segment, segment_files, train
from shapecontour.linked.model import LinkedModel, load_model, save_model
from shapecontour.linked.placement import ROUTES
from shapecontour.linked.segmenting import Segmentation
from shapecontour.linked.shapes import CT, MRI, WEIGHT_LIMIT
from shapecontour.linked.training import APPEARANCES
from shapecontour.unet.storage import SHIPPED_MODEL
from shapecontour.unet.training import Recipe

__all__ = [
    "APPEARANCES",
    "CT",
    "KINDS",
    "METHODS",
    "MRI",
    "REQUIRED_COLUMNS",
    "ROUTES",
    "SHIPPED_MODEL",
    "WEIGHT_LIMIT",
    "LinkedCase",
    "LinkedModel",
    "Recipe",
    "Segmentation",
    "correct",
    "load_model",
    "read_case",
    "save_model",
    "segment",
    "segment_files",
    "train",
]
