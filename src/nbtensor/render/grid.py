"""Rows in aligned columns: the HTML of every table, of tensors and of memory alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from nbtensor.render.markup import ACCENT, MONO, TRACK, escape, tag

MUTED = "opacity:.65"
_LEFT = "text-align:left;overflow:hidden;text-overflow:ellipsis"


class Heading(NamedTuple):
    title: str
    # A CSS grid track, such as "62px".
    width: str
    is_number: bool = True
    sortable: bool = False


class Grid:
    def __init__(self, *headings: Heading) -> None:
        self._headings = headings
        widths = " ".join(each.width for each in headings)
        self._style = f"display:grid;grid-template-columns:{widths};gap:0 12px"
        self._style += ";text-align:right;white-space:nowrap"

    def titles(self) -> str:
        cells = [
            tag(
                "span", escape(title), "" if is_number else _LEFT, f"nbt-sort-{at}" if sorts else ""
            )
            for at, (title, _, is_number, sorts) in enumerate(self._headings)
        ]
        style = f"{self._style};font-size:12px;{MUTED};border-bottom:1px solid {TRACK}"
        return tag("div", " ".join(cells), style)

    def row(self, cells: Sequence[str], classes: str = "") -> str:
        return tag("div", " ".join(cells), self._style, classes)


def number_cell(text: str, style: str = "") -> str:
    return tag("span", escape(text), style)


def text_cell(html: str, style: str = "") -> str:
    return tag("span", html, f"{_LEFT};{style}".rstrip(";"))


def code_cell(html: str, style: str = "") -> str:
    return text_cell(html, f"{MONO};{style}")


def meter(count: int, largest: int, colour: str = ACCENT) -> str:
    width = max(1, round(100 * abs(count) / largest)) if count else 0
    style = f"width:{width}%;height:7px;border-radius:2px;align-self:center"
    return tag("div", "", f"{style};background-color:{colour}")


def gap(words: str, nodes: tuple[int, int, int], style: str = "") -> str:
    """Stands for rows that the live view fetches. A sanitiser keeps no data but classes."""
    style = f"{MUTED};font-size:12px;width:fit-content;{style}".rstrip(";")
    return tag("div", f"… {words}", style, "nbt-gap nbt-gap-{}-{}-{}".format(*nodes))
