"""Strings, objects, times, records and raw bits, as a bounded table."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from nbtensor.core.excerpt import Ends, Excerpt
from nbtensor.core.numbers import clip
from nbtensor.render.markup import MONO, escape, tag

MOST_ROWS = 10
_GAP = "…"


def elements_html(excerpt: Excerpt, fields: Sequence[str]) -> str:
    """A row for each index of the leading axes, and a column for each field or last index."""
    ends, values = excerpt.ends, ["--" if value is None else value for value in excerpt.values]
    if not values:
        return ""
    if fields:
        width = max(len(value) if isinstance(value, tuple) else 1 for value in values)
        titles = [clip(field, 30) for field in fields[:width]]
        rows = [list(value) if isinstance(value, tuple) else [value] * width for value in values]
        gap = width if width < len(fields) else None
    else:
        *leading, last = ends or [Ends(1, 1)]
        ends, titles = tuple(leading), [str(at) for at in last.indices]
        rows = [values[at : at + last.shown] for at in range(0, len(values), last.shown)]
        gap = last.head if last.shown < last.size else None
    for cells in (titles, *rows) if gap is not None else ():
        cells.insert(gap or 0, _GAP)

    lines, previous = [_line("th", "", titles)], -1
    for index, cells in zip(itertools.product(*(end.indices for end in ends)), rows, strict=True):
        position = 0
        for at, end in zip(index, ends, strict=True):
            position = position * end.size + at
        if position > previous + 1:
            lines.append(_line("td", _GAP, [""] * len(titles)))
        previous = position
        name = ",".join(str(at) for at, end in zip(index, ends, strict=True) if end.size > 1)
        lines.append(_line("td", name, cells))
    if previous + 1 < math.prod(end.size for end in ends):
        lines.append(_line("td", _GAP, [""] * len(titles)))
    style = f"{MONO};line-height:14px;margin:2px 0;white-space:pre;border-spacing:8px 2px"
    return tag("div", tag("table", "".join(lines), style), "overflow-x:auto")


def _line(kind: str, name: str, cells: Sequence[str]) -> str:
    return tag("tr", tag("th", name) + " ".join(tag(kind, escape(cell)) for cell in cells))
