"""What a finished scan gives to draw, and what it shows of outliers and masks."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from nbtensor.core.findings import Mask
from nbtensor.core.mosaic import Mosaic
from nbtensor.core.tally import Extreme, Tally
from nbtensor.scan.sparse import SparseScan
from nbtensor.scan.start import AnyScan
from nbtensor.scan.summaries.masks import find_mask
from nbtensor.scan.summaries.spread import Spread, measure
from nbtensor.scan.tile import Tile
from nbtensor.sources.values import Array, Values

OUTLIER_RATIO = 10
_STRIPE_RATIO, _FEWEST_CELLS = 100, 64
# Outlier channels are at most one column of cells in so many.
_CHANNEL_SHARE = 10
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
    mask: Mask | None


def overview_of(values: Values, mosaic: Mosaic, scan: AnyScan, tally: Tally) -> Overview:
    tile, sample = scan.tile(), np.sort(scan.sample())
    pictured = scan.stored if isinstance(scan, SparseScan) else tally
    spread = replace(measure(pictured, sample), sparse=isinstance(scan, SparseScan))
    mask = find_mask(values, pictured, spread, sample, whole=scan.done)
    # Rows of nothing but -inf are no mask by themselves.
    hidden = (
        mask
        and mask.fill == -math.inf
        and pictured.neginf.total > mask.empty_rows.total * values.shape[-1]
    )
    spread = replace(spread, masked=bool(hidden))
    histogram, outlier = _histogram(tally, spread, sample), _outlier(pictured, tile, spread)
    return Overview(mosaic, tile, spread, histogram, scan.sampled, outlier, mask)


def _outlier(tally: Tally, tile: Tile, spread: Spread) -> Extreme | None:
    """The furthest value, if a few cells or a thin stripe of them lie far from all the rest."""
    cells, others = spread.standouts(tile, OUTLIER_RATIO)
    # Where all the rest are equal, as in a one-hot vector, standing out is the point.
    limit = OUTLIER_RATIO * others if cells else 0.0
    limit = limit or _stripe_limit(tile, spread)
    above = spread.high - spread.centre
    below = spread.centre - spread.low if spread.fill_below == -math.inf else 0.0
    if not limit or max(above, below) < limit:
        return None
    return tally.high if above >= below else tally.low


def _stripe_limit(tile: Tile, spread: Spread) -> float:
    """How far out a stripe of cells must lie to count, or 0 if none can."""
    if max(spread.high, -spread.low) <= 1:
        return 0.0
    distances, usable = spread.distances(tile)
    if (count := np.count_nonzero(usable)) < _FEWEST_CELLS:
        return 0.0
    most = count * 9 // 10
    usual = float(np.partition(distances[usable], most)[most])
    if not spread.low < 0 < spread.high:
        # Probabilities and squares span orders of magnitude when all is well.
        return _STRIPE_RATIO**3 * usual
    far = (distances > OUTLIER_RATIO * usual).reshape(-1, distances.shape[-1]).any(0)
    in_a_few_channels = tile.low.ndim > 1 and np.count_nonzero(far) * _CHANNEL_SHARE <= far.size
    return (OUTLIER_RATIO if in_a_few_channels else _STRIPE_RATIO) * usual


def _histogram(tally: Tally, spread: Spread, ordered: Array) -> tuple[int, ...]:
    if tally.low is None or tally.high is None:
        return ()
    low, high = (float(spread.units.scaled(end.value)) for end in (tally.low, tally.high))
    if low == high:
        return ()
    bins = int(min(_HISTOGRAM_BINS, high - low + 1)) if spread.units.whole else _HISTOGRAM_BINS
    distances = spread.units.scaled(ordered)
    distances -= low
    ends = distances.searchsorted((high - low) * np.arange(bins + 1) / bins)
    ends[0], ends[-1] = 0, ordered.size
    counts = ends[1:] - ends[:-1]
    # A sample may miss the extremes, but they are known to be there.
    counts[[0, -1]] = np.maximum(counts[[0, -1]], 1)
    return tuple(counts.tolist())
