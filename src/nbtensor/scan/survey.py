"""Everything that one pass over a source tells: its summary, and an overview to draw."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbtensor.core import mosaic
from nbtensor.core.findings import Clues, find
from nbtensor.core.mosaic import Mosaic
from nbtensor.core.summary import Index, Stats, Summary
from nbtensor.core.tally import Extreme, Tally
from nbtensor.scan.run import Scan
from nbtensor.scan.spread import Spread, measure
from nbtensor.scan.tile import Tile
from nbtensor.sources.base import Array, Source, Values

OUTLIER_RATIO = 10
_HISTOGRAM_BINS = 32


@dataclass(frozen=True)
class Overview:
    mosaic: Mosaic
    tile: Tile
    spread: Spread
    # Counts in equal bins from the minimum to the maximum; empty if those are equal.
    histogram: tuple[int, ...]
    sampled: bool


@dataclass(frozen=True)
class Reading:
    summary: Summary
    overview: Overview | None = None


class Survey:
    """Reads a source, in one go or a little at a time."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._scan = None
        if source.values and source.values.size:
            self._mosaic = mosaic.plan(source.values.shape)
            self._scan = Scan(source.values, self._mosaic.pool)

    def run(self, seconds: float | None = None) -> Survey:
        if self._scan:
            self._scan.run(seconds)
        return self

    @property
    def unread(self) -> int:
        return self._scan.unread if self._scan else 0

    def reading(self) -> Reading:
        source, scan = self._source, self._scan
        summary = Summary(**vars(source.metadata))
        if source.values is None:
            return Reading(summary)
        if scan is None:
            return Reading(replace(summary, stats=Stats(0)))
        tally, tile, sample = scan.tally(), scan.tile(), scan.sample()
        spread = measure(tally, sample)
        mask_fill = _mask_fill(source.values, tally, spread)
        histogram = _histogram(tally, spread, sample)
        tally = tally.reindexed(source.axes.expand)
        clues = Clues(scan.unread, _outlier(tally, tile, spread), mask_fill)
        summary = replace(
            summary, stats=tally.stats(), findings=find(tally, clues), unread=scan.unread
        )
        return Reading(summary, Overview(self._mosaic, tile, spread, histogram, scan.sampled))


def _outlier(tally: Tally, tile: Tile, spread: Spread) -> Extreme | None:
    cells, others = spread.standouts(tile, OUTLIER_RATIO)
    # Where all the rest are equal, as in a one-hot vector, standing out is the point.
    if not cells or not others:
        return None
    if spread.high - spread.centre >= OUTLIER_RATIO * others:
        below = spread.centre - spread.low > spread.high - spread.centre
        return tally.low if below and spread.fill_below == -math.inf else tally.high
    return tally.low if spread.fill_below == -math.inf else None


def _mask_fill(values: Values, tally: Tally, spread: Spread) -> Any:
    if tally.low and spread.fill_below > -math.inf:
        return tally.low.value
    total, first = tally.neginf
    common = total >= max(2, tally.count / 100) and tally.low is not None
    return -math.inf if common and first and _rows_are_masked(values, first) else None


def _rows_are_masked(values: Values, first: Index) -> bool:
    """Whether -inf only trims the ends of the rows near ``first``, as masks do and faults don't."""
    box = [slice(start, start + 1) for start in first]
    box[-1] = slice(0, min(values.shape[-1], 2**14))
    if len(box) > 1:
        box[-2] = slice(first[-2], min(values.shape[-2], first[-2] + 32))
    rows = np.ma.getdata(values.read(tuple(box)))
    visible = rows.reshape(-1, rows.shape[-1]) != -np.inf
    runs = visible[:, 0] + np.count_nonzero(visible[:, 1:] > visible[:, :-1], axis=1)
    return bool(runs.max() <= 1)


def _histogram(tally: Tally, spread: Spread, sample: Array) -> tuple[int, ...]:
    if tally.low is None or tally.high is None:
        return ()
    low, high = (float(spread.units.scaled(end.value)) for end in (tally.low, tally.high))
    if low == high:
        return ()
    bins = int(min(_HISTOGRAM_BINS, high - low + 1)) if spread.units.whole else _HISTOGRAM_BINS
    position = (spread.units.scaled(sample) - low) / (high - low) * bins
    counts = np.bincount(position.astype(np.intp).clip(0, bins - 1), minlength=bins)
    # A sample may miss the extremes, but they are known to be there.
    counts[[0, -1]] = np.maximum(counts[[0, -1]], 1)
    return tuple(counts.tolist())
