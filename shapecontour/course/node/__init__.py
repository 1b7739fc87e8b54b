"""The DICOM node: it takes scans from the network into course folders, and sends their contours on."""

from shapecontour.course.node.jobs import Node, serve
from shapecontour.course.node.settings import Limits
from shapecontour.course.node.settling import discard, release, status

__all__ = ["Limits", "Node", "discard", "release", "serve", "status"]
