"""What every report shares: one HTML page, which runs no script and loads nothing."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from xml.etree.ElementTree import Element, tostring

from shapecontour import __version__
from shapecontour.io.markup import tag

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: white; max-width: 1080px; margin: 2em auto;
       padding: 0 1em; overflow-wrap: break-word }
h1 { font-size: 1.6em; margin-bottom: 0 } h2 { font-size: 1.25em; margin: 2em 0 .4em } h3 { font-size: 1em }
.aside, figcaption { color: #57606a; font-size: .9em }
.caution { background: #fff6e0; border-left: 4px solid #d55e00; padding: .5em .9em; margin: .5em 0 }
.wide { overflow-x: auto; margin: .6em 0 1.2em }
table { border-collapse: collapse; font-size: .9em; font-variant-numeric: tabular-nums; border-block: 2px solid }
th, td { padding: .25em .55em; text-align: right; vertical-align: top; white-space: pre }
thead th { border-bottom: 1px solid; vertical-align: bottom }
tr > :first-child, .words tr > * { text-align: left }
tbody th { font-weight: normal; white-space: pre-wrap; min-width: 9em; overflow-wrap: anywhere }
tbody tr:nth-child(even) { background: #f4f6f8 }
figure { margin: .8em 0; break-inside: avoid } img, svg { max-width: 100% }
svg { margin-right: 12px } svg text { font-size: 12px; fill: #1c2128 } polyline { fill: none; stroke-width: 2 }
.grid { stroke: #dde1e6 } .median { stroke: #1c2128; stroke-width: 2 }
"""


def page_bytes(title: str, subtitle: str, style: str, *content: Element) -> bytes:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", STYLE + style),
    )
    caution = aside(
        f"{subtitle} · ShapeContour {__version__} · Research software, not a medical device. "
        "This page holds patient names, file paths and images: keep it as you keep the scans."
    )
    page = tag("html", head, tag("body", tag("h1", title), caution, *content), lang="en")
    return f"<!DOCTYPE html>\n{tostring(page, 'unicode', method='html')}\n".encode(errors="replace")


def aside(text: str) -> Element:
    return tag("p", text, class_="aside")


def jpeg(content: bytes, description: str) -> Element:
    return tag("img", src=f"data:image/jpeg;base64,{base64.b64encode(content).decode()}", alt=description)


def table(rows: Sequence[Sequence[str | Element]], style: str) -> Element:
    """The first row and the first column are headings."""
    header = tag("thead", tag("tr", *(tag("th", cell, scope="col") for cell in rows[0])))
    body = [tag("tr", tag("th", row[0], scope="row"), *(tag("td", cell) for cell in row[1:])) for row in rows[1:]]
    return tag("div", tag("table", header, tag("tbody", *body), class_=style), class_="wide")
