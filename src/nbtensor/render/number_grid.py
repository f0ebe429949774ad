"""All the numbers of a small tensor: aligned, selectable, and tinted by value."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from nbtensor.core.excerpt import ROW_VALUES, Excerpt
from nbtensor.core.names import AxisNames
from nbtensor.core.numbers import clip, format_index
from nbtensor.core.summary import Summary
from nbtensor.render.markup import MONO, escape, row, tag
from nbtensor.render.text import value_writer
from nbtensor.render.values import Listing, excerpt_text

# From a place on the scale, 0 to 1, to "red,green,blue".
Colormap = Callable[[float], str]

# A larger matrix is cut into blocks, which lie side by side where there is room.
_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 12, 20, 104
_BLUE, _RED = "52,125,214", "226,92,62"
# Tints are translucent, so that the page's own text colour reads on them in any theme.
_STRONGEST = 50
_FAULTS = {"nan": "#e0246e", "inf": "#e24a12", "-inf": "#8b3dff"}
_CELL = "padding:1px 6px;text-align:right;white-space:pre"
_TITLE = "padding:0 6px;font-weight:normal;opacity:.6;font-size:11px;text-align:"
TITLE, _COLUMN_TITLE = _TITLE + "right", _TITLE + "center"


def table_html(rows: Sequence[str]) -> str:
    """Its styles undo a notebook's stripes and margins."""
    lines = "".join(tag("tr", cells, "background-color:transparent") for cells in rows)
    style = f"{MONO};line-height:17px;margin:2px 0;white-space:pre;border-collapse:collapse"
    return tag("div", tag("table", lines, style), "overflow-x:auto;max-width:100%")


def tint(strength: float, colour: str = _BLUE) -> str:
    alpha = int(_STRONGEST * strength + 0.5)
    return f";background-color:rgba({colour},.{alpha:02})" if alpha else ""


def numbers_listing(
    excerpt: Excerpt,
    summary: Summary,
    precision: int,
    names: AxisNames,
    colormap: Colormap | None = None,
) -> Listing:
    texts = list(map(value_writer(summary, precision), excerpt.values))
    cells = _cells(excerpt.values, texts, summary, colormap)
    html = _grid([end.size for end in excerpt.ends], texts, cells, names)
    return Listing(excerpt_text(Excerpt(excerpt.ends, texts), str), html)


def _grid(shape: list[int], texts: list[str], cells: list[str], names: AxisNames) -> str:
    axes = [axis for axis, size in enumerate(shape) if size > 1 or axis in names.labels]
    *leading, across = axes or [len(shape) - 1]
    width = max(map(len, (*texts, *names.labels.get(across, ()))))
    most_columns = max(4, min(_MOST_COLUMNS, _MOST_CHARACTERS // (min(width, 16) + 2)))

    def titles(axis: int) -> list[str]:
        labels = [escape(clip(each, 16)) for each in names.labels.get(axis, ())]
        return labels or list(map(str, range(shape[axis])))

    if not leading and across not in names.labels:
        return _vector(cells, most_columns)
    rows = titles(leading.pop()) if leading else [""]
    blocks, step = [], len(rows) * shape[across]
    for number, index in enumerate(itertools.product(*(range(shape[axis]) for axis in leading))):
        fixed = {axis: titles(axis)[at] for axis, at in zip(leading, index, strict=True)}
        place = format_index(
            fixed.get(axis, ":" if axis in axes else 0) for axis in range(len(shape))
        )
        caption = tag("div", place, f"{MONO};font-size:11px;opacity:.6") if fixed else ""
        panel = cells[number * step : (number + 1) * step]
        blocks += [
            tag("div", caption + block, "max-width:100%")
            for block in _blocks(panel, rows, titles(across), most_columns)
        ]
    return row(blocks, "nbt-numbers", "flex-start")


def _vector(cells: list[str], most_columns: int) -> str:
    """In rows, each led by its first index."""
    step = len(cells) if len(cells) <= most_columns else ROW_VALUES if most_columns > 7 else 5
    rows = [
        (tag("th", str(start), TITLE) if step < len(cells) else "")
        + " ".join(cells[start : start + step])
        for start in range(0, len(cells), step)
    ]
    return tag("div", table_html(rows), "", "nbt-numbers")


def _even_runs(count: int, most: int) -> list[slice]:
    step = math.ceil(count / math.ceil(count / most))
    return [slice(start, min(count, start + step)) for start in range(0, count, step)]


def _blocks(cells: list[str], rows: list[str], columns: list[str], most_columns: int) -> list[str]:
    blocks = []
    runs = _even_runs(len(rows), _MOST_ROWS), _even_runs(len(columns), most_columns)
    for down, across in itertools.product(*runs):
        lines = [" ".join(tag("th", title, _COLUMN_TITLE) for title in ["", *columns[across]])]
        for at in range(down.start, down.stop):
            own = cells[at * len(columns) : (at + 1) * len(columns)][across]
            lines.append(" ".join([tag("th", rows[at], TITLE), *own]))
        blocks.append(table_html(lines))
    return blocks


def _cells(
    values: list[Any], texts: list[str], summary: Summary, colormap: Colormap | None
) -> list[str]:
    fill_below = _fill_below(summary)
    is_real = type(next((x for x in values if x is not None), None)) in (int, float, bool)
    kept = [x is not None and not (is_real and fill_below and x <= fill_below) for x in values]
    numbers = filter(math.isfinite, itertools.compress(values, kept)) if is_real else ()
    shade = _shading(list(numbers), colormap)
    # So many digits give back every bit, and are quicker to find than the fewest that do.
    exact = "" if summary.dtype == "float64" else ".9g"
    cells = []
    for value, is_kept, text, padded in zip(values, kept, texts, _aligned(texts), strict=True):
        if not is_kept:
            attributes = ";opacity:.45'"
        elif text in _FAULTS:
            attributes = f";color:#fff;background-color:{_FAULTS[text]}'"
        elif type(value) is float and float(text) != value:
            attributes = f"{shade(value)}' title='{value:{exact}}'"
        else:
            attributes = f"{shade(value)}'"
        cells.append(f"<td style='{_CELL}{attributes}>{padded}</td>")
    return cells


def _aligned(texts: list[str]) -> list[str]:
    """Spaces bring the decimal points into line, and make all columns as wide."""
    decimals = [0 if "e" in t or "j" in t or "." not in t else len(t) - t.index(".") for t in texts]
    most = max(decimals)
    padded = [
        text if "e" in text else text + " " * (most - own)
        for text, own in zip(texts, decimals, strict=True)
    ]
    width = max(map(len, padded))
    return [text.rjust(width) for text in padded]


def _fill_below(summary: Summary) -> float | None:
    """Values up to this are the fill of a mask, or ignored labels."""
    stats = summary.stats
    if not (stats and any(each.kind == "mask" for each in summary.findings)):
        return None
    return -math.inf if stats.neginf else float(stats.min / 2)


def _shading(numbers: list[Any], colormap: Colormap | None) -> Callable[[Any], str]:
    low, high = min(numbers, default=0), max(numbers, default=0)
    if low == high:
        return lambda _: ""
    # Halves can't overflow.
    half_range, reach = high / 2 - low / 2, max(high, -low)

    def place(value: Any) -> float:
        is_whole = type(value) is not float or not half_range
        return float(
            (value - low) / (high - low) if is_whole else (value / 2 - low / 2) / half_range
        )

    if colormap:
        return lambda value: tint(1, colormap(place(value)))
    if low < 0 < high:
        return lambda value: tint(abs(value) / reach, _RED if value > 0 else _BLUE)
    return lambda value: tint(place(value))
