"""Prostate, rectum and bladder contours for radiotherapy, from statistical shape models."""

__version__ = "0.1.0"
