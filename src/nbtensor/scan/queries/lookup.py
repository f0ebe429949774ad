"""Small reads: the values to print, and the one that stands out in a box."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nbtensor.core.axes import Axes, Box, unravel, whole_box
from nbtensor.core.excerpt import Ends, Excerpt, Shown, choose_ends, sequence_excerpts
from nbtensor.core.summary import Index
from nbtensor.scan.sparse import SparseScan
from nbtensor.scan.start import start_scan
from nbtensor.sources.base import Source
from nbtensor.sources.values import Values


def read_list(values: Values, box: Box) -> list[Any]:
    """Python objects in row-major order, with None for a masked cell."""
    items: list[Any] = values.read(box).reshape(-1).tolist()
    return items


def read_value(values: Values, index: Index) -> Any:
    return read_list(values, tuple(slice(at, at + 1) for at in index))[0]


def read_first(values: Values, count: int) -> Iterator[Any]:
    """The first values in row-major order. No others are read."""
    if count >= values.size:
        yield from read_list(values, whole_box(values.shape))
        return
    end = unravel(count, values.shape)
    for axis, stop in enumerate(end):
        if stop:
            fixed = [slice(at, at + 1) for at in end[:axis]]
            rest = whole_box(values.shape[axis + 1 :])
            yield from read_list(values, (*fixed, slice(0, stop), *rest))


def read_excerpt(source: Source, max_values: int) -> Shown | None:
    """The values at the ends of each axis. No others are read."""
    if source.printable is None or not max_values:
        return None
    if source.lod is None:
        return excerpt_of(source.printable, source.grid, max_values)

    def read(number: int, most: int) -> Excerpt:
        sequence = source.sequence(number)
        assert sequence.printable
        return excerpt_of(sequence.printable, sequence.grid, most)

    return sequence_excerpts(source.lod, max_values, read)


def excerpt_of(values: Values, grid: tuple[int, ...], max_values: int) -> Excerpt:
    ends = choose_ends(grid, max_values)
    if not values.size:
        return Excerpt(ends, [])
    kept = [ends[axis] for axis in Axes.of(grid).kept] or [Ends(1, 1)]
    shape = [end.shown for end in kept]
    places = np.arange(math.prod(shape)).reshape(shape)
    shown: dict[int, Any] = {}
    for box in itertools.product(*(end.runs for end in kept)):
        corner = tuple(
            slice(end.head, None) if run.start else slice(0, end.head)
            for run, end in zip(box, kept, strict=True)
        )
        shown.update(zip(places[corner].reshape(-1).tolist(), read_list(values, box), strict=True))
    return Excerpt(ends, [shown[place] for place in range(places.size)])


def most_notable(values: Values, box: Box, seconds: float | None) -> Index | None:
    """Where in ``box`` the first NaN or +inf is, or else the value of largest magnitude."""
    window = values.window(box)
    corner = tuple(part.start for part in box)
    if window.size == 1:
        return corner
    scan = start_scan(window, window.shape).run(seconds)
    if not scan.done:
        return None
    tally = scan.stored if isinstance(scan, SparseScan) and scan.stored.count else scan.tally()
    extremes = sorted(filter(None, (tally.high, tally.low)), key=lambda end: -abs(end.value))
    rare = tally.neginf.first if tally.neginf.total == 1 else None
    places = [tally.nan.first, tally.posinf.first, rare, *(end.first for end in extremes)]
    found = next(filter(None, [*places, tally.neginf.first]), None)
    return found and tuple(start + at for start, at in zip(corner, found, strict=True))
