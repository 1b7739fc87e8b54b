"""The panel and the logic of DistMatchSeg."""
