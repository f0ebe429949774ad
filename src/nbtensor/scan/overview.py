"""What a finished scan gives to draw, and the clues that it gives for findings."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbtensor.core.mosaic import Mosaic
from nbtensor.core.summary import Index
from nbtensor.core.tally import Extreme, Tally
from nbtensor.scan.run import Scan
from nbtensor.scan.sparse import SparseScan
from nbtensor.scan.spread import Spread, measure
from nbtensor.scan.tile import Tile
from nbtensor.sources.values import Array, Values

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
    outlier: Extreme | None
    # The value that fills the hidden part of an attention mask, finite or -inf.
    mask_fill: Any


def overview_of(values: Values, mosaic: Mosaic, scan: Scan | SparseScan, tally: Tally) -> Overview:
    tile, sample = scan.tile(), scan.sample()
    pictured = scan.stored if isinstance(scan, SparseScan) else tally
    spread = measure(pictured, sample)
    fill = _mask_fill(values, pictured, spread)
    spread = replace(spread, sparse=isinstance(scan, SparseScan), masked=fill == -math.inf)
    histogram, outlier = _histogram(tally, spread, sample), _outlier(pictured, tile, spread)
    return Overview(mosaic, tile, spread, histogram, scan.sampled, outlier, fill)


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
