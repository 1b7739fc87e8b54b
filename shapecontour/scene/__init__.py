"""Slicer's MRML nodes to and from this package's types, and each module's jobs on nodes. Nothing here needs Qt."""
