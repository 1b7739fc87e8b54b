"""Whole cohorts: batch contouring, and cross-validation with its report."""

from shapecontour.study.batching import Batch, Outcome
from shapecontour.study.daily_batch import DailyBatch
from shapecontour.study.daily_validation import DailyValidation
from shapecontour.study.dask_cluster import cluster
from shapecontour.study.jobs import batch, evaluate, evaluation_files
from shapecontour.study.linked_batch import LinkedBatch
from shapecontour.study.linked_validation import KINDS, LinkedValidation
from shapecontour.study.trials import Trial
from shapecontour.study.validation import Evaluation
from shapecontour.study.workers import Workers

__all__ = [
    "KINDS",
    "Batch",
    "DailyBatch",
    "DailyValidation",
    "Evaluation",
    "LinkedBatch",
    "LinkedValidation",
    "Outcome",
    "Trial",
    "Workers",
    "batch",
    "cluster",
    "evaluate",
    "evaluation_files",
]
