"""The DICOM node: it takes scans from the network into course folders, and sends their contours on.

Each association has a thread (listener.py) that only writes files to the inbox. One worker (worker.py) files the
entries through the ordinary jobs of `course`, and another thread empties the outbox. Every step may be repeated after a
kill, since an entry leaves the inbox last. A reason for holding an entry may name a patient: only its code is logged.
"""

from shapecontour.course.node.jobs import Node, serve
from shapecontour.course.node.settings import Limits
from shapecontour.course.node.settling import discard, release, status

__all__ = ["Limits", "Node", "discard", "release", "serve", "status"]
