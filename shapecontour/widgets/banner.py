"""Whose scans the panel is working on."""

from __future__ import annotations

from collections.abc import Sequence

import qt
from slicer.i18n import tr as _

from shapecontour.core.patient import patient_title
from shapecontour.geometry.source import Source
from shapecontour.widgets.controls import Widget, show_text


class Banner:
    def __init__(self, label: Widget) -> None:
        self.label, font = label, qt.QFont(label.font)
        font.setBold(True)
        label.font = font

    def show(self, scans: Sequence[Source], model_patient: str, stranger: Source | None, is_out_of_date: bool) -> None:
        """`stranger` is another patient's scan that the views show."""
        patients = dict.fromkeys(patient_title(scan) for scan in scans if scan.patient_id or scan.patient_name)
        dated = [f"{scan.modality} {scan.iso_date}" if scan.iso_date else scan.name for scan in scans]
        whose = " / ".join(patients) or _("No patient name or ID")
        if is_out_of_date:
            # On the same line, since a taller banner would move the control that is being nudged.
            whose = _("{patient}: result out of date").format(patient=whose)
        lines, warnings = [whose, ", ".join(dated)] if scans else [_("No scan is chosen.")], []
        ids = {scan.patient_id for scan in scans} - {""}
        if len(ids) > 1:
            warnings.append(_("These scans have different patient IDs."))
        if ids and model_patient and model_patient not in ids:
            warnings.append(_("The model is another patient's: {id}.").format(id=model_patient))
        if stranger:
            warnings.append(_("The views show another patient: {patient}.").format(patient=patient_title(stranger)))
        show_text(self.label, "\n".join([*lines, *warnings]), "error" if warnings or is_out_of_date else "plain")
