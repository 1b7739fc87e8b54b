"""The `shapecontour` command."""
