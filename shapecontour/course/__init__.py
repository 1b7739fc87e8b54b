"""One patient's course of treatment: a folder with his plan, his model and his days, and the report on it."""

from shapecontour.course import node
from shapecontour.course.assessment import Assessment
from shapecontour.course.jobs import accept, add, change, new, read, remove, report
from shapecontour.course.record import Course, Day

__all__ = ["Assessment", "Course", "Day", "accept", "add", "change", "new", "node", "read", "remove", "report"]
