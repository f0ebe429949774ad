"""Small reads: the values to print, and the one that stands out in a box."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from nbtensor.core.axes import Axes, Box
from nbtensor.core.excerpt import Ends, Excerpt, choose_ends
from nbtensor.core.summary import Index
from nbtensor.scan.run import Scan
from nbtensor.sources.base import Source, Values, Window


def read_excerpt(source: Source, max_values: int) -> Excerpt | None:
    """The values at the ends of each axis. No others are read."""
    values, shape = source.values, source.metadata.shape
    if values is None or shape is None or not max_values:
        return None
    sizes = [size or 0 for size in shape]
    ends = choose_ends(sizes, max_values)
    if not values.size:
        return Excerpt(ends, [])
    kept = [ends[axis] for axis in Axes.of(sizes).kept] or [Ends(1, 1)]
    shown = np.empty([end.shown for end in kept], object)
    for box in itertools.product(*(end.runs for end in kept)):
        place = tuple(
            slice(end.head, None) if run.start else slice(0, end.head)
            for run, end in zip(box, kept, strict=True)
        )
        shown[place] = values.read(box).astype(object)
    return Excerpt(ends, shown.reshape(-1).tolist())


def read_value(values: Values, index: Index) -> Any:
    return values.read(tuple(slice(at, at + 1) for at in index)).reshape(-1).tolist()[0]


def most_notable(values: Values, box: Box, seconds: float | None) -> Index | None:
    """Where in ``box`` the first NaN or +inf is, or else the value of largest magnitude."""
    window = Window(values, box)
    scan = Scan(window, window.shape).run(seconds)
    if not scan.done:
        return None
    tally = scan.tally()
    extremes = sorted(filter(None, (tally.high, tally.low)), key=lambda end: -abs(end.value))
    rare = tally.neginf.first if tally.neginf.total == 1 else None
    places = [tally.nan.first, tally.posinf.first, rare, *(end.first for end in extremes)]
    found = next(filter(None, [*places, tally.neginf.first]), None)
    return found and tuple(start + at for start, at in zip(window.corner, found, strict=True))
