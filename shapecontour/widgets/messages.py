"""Refusals in the panels' terms."""

from __future__ import annotations

from shapecontour.errors import InputError, Option

CONTROLS = {
    "allow_different_patient": 'tick "Allow different patient IDs" under Advanced',
    "rois": "tick the right ones under Structures",
    "structures": "tick the right ones under Structures",
    "labels": "fill in Label names",
    "population": 'tick "The cases are different patients"',
    "series": "load the folder in step 1 and choose there",
    "mri_centre": "place it under Advanced",
    "ct_centre": "place it under Advanced",
}


def as_control(option: Option) -> str:
    return CONTROLS.get(option.name, "")


def in_panel(error: InputError) -> str:
    return error.worded(as_control)
