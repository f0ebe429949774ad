"""Gives each cell of a tile its place on a colour scale, or a colour of its own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nbtensor.core.finding_kinds.tensors import OutlyingValue
from nbtensor.core.numbers import digits_to_tell_apart, format_number
from nbtensor.pictures import palette
from nbtensor.scan import tile as tiles
from nbtensor.scan.summaries.spread import VOID_LABEL, Spread, usual_range
from nbtensor.scan.tile import Tile
from nbtensor.sources.values import Array

_MOST_RINGS = 12
_MOST_CLASSES = 11
_WITHOUT_VALUE = (
    (palette.MASKED, "masked"),
    (palette.UNSTORED, "not stored"),
    (palette.HATCH, "hatched: not read"),
)
_NONFINITE = (
    (tiles.NEGINF, palette.NEGINF, "-inf"),
    (tiles.POSINF, palette.POSINF, "+inf"),
    (tiles.NAN, palette.NAN, "NaN"),
)


@dataclass(frozen=True)
class Marks:
    """The cells of a tile that have a special colour or a ring, and their legend."""

    # For each cell, a palette code, or RAMP where the scale applies.
    codes: Array
    # Row-major cell numbers to draw a ring around, each with a palette code.
    rings: list[tuple[int, int]]
    legend: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Scale:
    """The colour scale of a picture."""

    colormap: str
    top: str
    bottom: str
    # What a cell stands for, unless that is simply its value.
    pooling: str
    # The number of colours, where the values are so few that each gets its own.
    levels: int | None = None
    # The two ends, in the spread's units.
    ends: tuple[float, float] = (0.0, 1.0)

    @property
    def quantity(self) -> str:
        return "|x|" if self.pooling.endswith("|x|") else ""


def mark(tile: Tile, spread: Spread, usable: Array, *, standouts: bool = True) -> Marks:
    """Finds the cells of ``tile`` that are not finite, masked, unread or outliers."""
    empty = palette.UNSTORED if spread.sparse else palette.MASKED
    codes = np.where(usable, palette.RAMP, empty).astype(np.uint8)
    codes[tile.flags & tiles.UNREAD > 0] = palette.HATCH
    rings: list[tuple[int, int]] = []
    legend: list[tuple[str, str]] = []
    if tile.flags.any():
        for flag, code, name in _NONFINITE[spread.masked :]:
            cells = np.flatnonzero(tile.flags & flag)
            if cells.size:
                codes.flat[cells] = code
                legend.insert(0, (palette.COLOURS[code], name))
            if cells.size <= _MOST_RINGS:
                rings += [(cell, code) for cell in cells.tolist()]
    # Among hundreds of small cells, colour alone doesn't make one plain to see.
    ratio = 2 if codes.size > 256 else OutlyingValue.RATIO
    if standouts and (far := spread.standouts(tile, ratio)[0]):
        rings = [(cell, palette.OUTLIER) for cell in far] + rings
        legend.append((palette.COLOURS[palette.OUTLIER], "ring: far from the rest"))
    if spread.sparse and codes.size > 256 and 0 < np.count_nonzero(usable) <= _MOST_RINGS:
        rings = [(cell, palette.INK) for cell in np.flatnonzero(usable).tolist()] + rings
    for code, name in _WITHOUT_VALUE:
        if np.any(codes == code):
            legend.append((palette.COLOURS[code], name))
    return Marks(codes, rings, tuple(legend))


def _has_classes(spread: Spread) -> bool:
    """The extreme of some classes is one of them, so it keeps its colour in a pooled picture."""
    high = spread.usual_high if spread.high == VOID_LABEL else spread.high
    is_few = spread.units.whole and high - spread.low < _MOST_CLASSES
    return is_few and spread.pooling != "largest"


def shade(
    low: Array, high: Array, usable: Array, spread: Spread, *, pooled: bool, colormap: str
) -> tuple[Array, Scale]:
    """Chooses a colour scale. Returns each cell's position on it, from 0 to 1, and the scale."""
    signed = spread.low < 0 < spread.high
    falling = spread.pooling == "min"
    levels = None
    pooling = ""
    is_of_tensor = not spread.sparse and (not pooled or _has_classes(spread))
    if not is_of_tensor:
        magnitudes = spread.pooling == "largest"
        shown = np.maximum(high, -low) if magnitudes else low if falling else high
        pooling = "largest |x|" if magnitudes else "minimum" if falling else "maximum"
        ordered = np.sort(shown[usable]) if usable.any() else np.zeros(1)
        least = float(ordered[0])
        most = float(ordered[-1])
        bottom, top = spread.pooled_range if spread.is_shared else usual_range(ordered, least, most)
        if bottom == top:
            bottom, top = (0.0, top) if magnitudes else (spread.low, spread.high)
        default = ("pattern" if spread.sparse else "Blues") + ("_r" if falling else "")
        if bottom < 0 < top:
            top = max(top, -bottom)
            bottom = -top
            default = "RdBu_r"
        if not pooled:
            pooling = "|x|" if magnitudes else ""
    else:
        shown = low if pooled and falling else high
        pooling = "" if not pooled else "minimum" if falling else "maximum"
        least = spread.low
        most = spread.high
        bottom = spread.usual_low
        top = spread.usual_high
        if signed:
            top = max(top, -bottom)
            bottom = -top
        default = "RdBu_r" if signed else "Blues_r" if falling else "Blues"
    if spread.units.whole:
        bottom = float(np.floor(bottom))
        top = float(np.ceil(top))
        levels = int(top - bottom) + 1 if 0 < top - bottom < _MOST_CLASSES else None
        default = "categories" if levels and is_of_tensor else default
    if top > bottom:
        with np.errstate(over="ignore"):
            position = ((shown - bottom) / (top - bottom)).clip(0, 1)
    else:
        position = np.full(shown.shape, 0.5 if spread.units.value(top) else 0.0)
    bottom_text, top_text = labels(spread, bottom, top)
    if not usable.any():
        return position, Scale(default, "", "", pooling)
    return position, Scale(
        default if colormap == "auto" else colormap,
        ("≥" if most > top else "") + top_text,
        ("≤" if least < bottom else "") + bottom_text,
        pooling,
        levels,
        (bottom, top),
    )


def labels(spread: Spread, bottom: float, top: float) -> tuple[str, str]:
    """Returns the text for the ends ``bottom`` and ``top`` of a scale, in that order."""
    exact = {}
    if ends := spread.ends:
        exact = {-spread.low: -ends[0], spread.low: ends[0], spread.high: ends[1]}
    low, high = (exact.get(end, spread.units.value(end)) for end in (bottom, top))
    digits = digits_to_tell_apart(low, high, 3)
    return format_number(low + 0, digits), format_number(high + 0, digits)


def quantize(position: Array, marks: Marks, levels: int) -> Array:
    """Returns each cell's palette code: its mark, or else one of ``levels`` steps of the scale."""
    steps = (position * (levels - 1) + 0.5).astype(np.uint8)
    return np.where(marks.codes == palette.RAMP, steps + np.uint8(palette.RAMP), marks.codes)
