"""Refusals in the panels' terms."""

from __future__ import annotations

from collections.abc import Mapping

from slicer.i18n import tr as _

from shapecontour.errors import InputError, Option, Wording

PERMISSIONS = {
    "allow_different_patient": _("Allow different IDs this once"),
    "allow_flagged": _("Train on them anyway"),
    "despite_flags": _("Accept it anyway"),
    "allow_out_of_date": _("Export it anyway"),
}
"""The options that a user grants for one job, each with the text of the button that appears under its refusal."""


def wording(remedies: Mapping[str, str]) -> Wording:
    """`remedies` say how each option is set in the step that shows the refusal. Others are left unsaid."""

    def how(option: Option) -> str:
        return remedies.get(option.name, "")

    return how


def in_panel(error: InputError, remedies: Mapping[str, str]) -> str:
    return error.worded(wording(remedies))


def permission_for(error: InputError) -> str:
    """The name of the option that would let the job go on, if a user can grant it."""
    return error.option.name if error.option and error.option.name in PERMISSIONS else ""
