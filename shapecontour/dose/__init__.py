"""Dose-volume histograms, their metrics in TG-263's notation, and goals."""

from shapecontour.dose.goals import EXAMPLE_GOALS, Goal, read_goals
from shapecontour.dose.histogram import Histogram
from shapecontour.dose.jobs import DoseVolumes, dvh
from shapecontour.dose.metrics import Metric
from shapecontour.io.doses import Dose, read_dose

__all__ = ["EXAMPLE_GOALS", "Dose", "DoseVolumes", "Goal", "Histogram", "Metric", "dvh", "read_dose", "read_goals"]
