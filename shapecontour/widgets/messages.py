"""Messages name the command's options. In a panel they name its controls."""

from __future__ import annotations

import re

IN_PANEL = {
    r"allow different patients \(--allow-different-patient\)": "allow different patient IDs under Advanced",
    r"(Pick one|Give one --roi),? (like|with) --roi .*|Pick some with --roi\.": "Tick the right ones under Structures.",
    r"(another|structures) with --roi": r"\1 under Structures",
    r", or leave it out with --roi": "",
    r"Name them, like --labels \S+": "Name them under Advanced, in Label names.",
    r"with --population": "as different patients",
    r",? or replace it with --overwrite": "",
    r"Pick one (by number or UID|of these) with --series": "Load the folder in step 1 and pick one there",
    r"\(--(mri|ct)-centre\)": "under Advanced",
    r" \(--mri\)": "",
    r"with (--[a-z-]+)": r"with the shapecontour command's \1",
}


def for_panel(message: str) -> str:
    for option, control in IN_PANEL.items():
        message = re.sub(option, control, message)
    return message
