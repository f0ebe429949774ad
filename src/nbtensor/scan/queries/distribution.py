"""A histogram with quantiles, and what narrower float types would lose."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from nbtensor.scan.dense import SAMPLE_SIZE
from nbtensor.scan.queries.chunks import Chunk, exceeds, magnitudes, visit_chunks
from nbtensor.scan.start import start_scan
from nbtensor.scan.summaries.spread import Spread
from nbtensor.sources.values import Array, Values

BINS = 96
QUANTILES = (0.01, 0.25, 0.5, 0.75, 0.99)
# The largest magnitude that still rounds to a finite number, and the largest that rounds to zero.
FORMATS = {
    "float16": (math.nextafter(65520, 0), 2.0**-25),
    "bfloat16": (math.nextafter((2 - 2**-8) * 2.0**127, 0), 2.0**-134),
    "float8_e4m3fn": (464.0, 2.0**-10),
    "float8_e5m2": (math.nextafter(61440, 0), 2.0**-17),
}
# An exact quantile is sought this near to the sample's, among no more than this many values.
_BRACKET, _MOST_CANDIDATES = 0.008, 2**22


@dataclass
class Distribution:
    """Of the finite values; a mask's fill is only in ``lost``. Numbers are in a spread's units."""

    low: float
    high: float
    counts: Array
    # None where an exact one was wanted and not found.
    quantiles: list[float | None]
    # For each format: how many values overflow, and how many flush to zero.
    lost: Array
    # How many values all of this rests on.
    total: int
    exact: bool


def _losses(values: Array) -> Array:
    sizes = magnitudes(values)
    return np.array(
        [
            [
                np.count_nonzero(exceeds(sizes, most)),
                np.count_nonzero((sizes > 0) & ~exceeds(sizes, least)),
            ]
            for most, least in FORMATS.values()
        ]
    )


def _binned(scaled: Array, low: float, high: float) -> Array:
    position = (scaled - low) / ((high - low) or 1) * BINS
    return np.bincount(position.astype(np.intp).clip(0, BINS - 1), minlength=BINS)


def _rank(quantile: float, count: int) -> int:
    return int(quantile * (count - 1))


def distribution(
    values: Values, spread: Spread, seconds: float | None, *, exact: bool
) -> Distribution | None:
    scan = start_scan(values, values.shape, sample_size=SAMPLE_SIZE).run(None if exact else seconds)
    sample, tile = scan.sample(), scan.tile()
    ordered = np.sort(spread.units.scaled(sample))
    ordered = ordered[ordered >= spread.fill_below]
    if not ordered.size:
        return None
    low, high = (float(spread.units.scaled(end).flat[0]) for end in (tile.low, tile.high))
    low = low if low >= spread.fill_below else float(ordered[0])
    result = Distribution(
        low,
        high,
        _binned(ordered, low, high),
        [float(ordered[_rank(each, ordered.size)]) for each in QUANTILES],
        _losses(sample),
        sample.size,
        scan.done and not scan.sampled and values.distinct_shape == values.shape,
    )
    return _counted(values, spread, result, ordered) if exact and not result.exact else result


def _counted(
    values: Values, spread: Spread, rough: Distribution, ordered: Array, bracket: float = _BRACKET
) -> Distribution:
    def near(share: float) -> float:
        return (
            float(ordered[_rank(share, ordered.size)])
            if 0 < share < 1
            else (share - 0.5) * math.inf
        )

    brackets = [(near(each - bracket), near(each + bracket)) for each in QUANTILES]
    below = [0] * len(brackets)
    inside: list[list[tuple[Array, Array]]] = [[] for _ in brackets]
    kept = [0] * len(brackets)
    counts, lost, total = 0 * rough.counts, 0 * rough.lost, 0

    def count(chunk: Chunk) -> None:
        nonlocal counts, lost, total
        finite = chunk.values[np.isfinite(chunk.values)]
        lost, total = lost + _losses(finite), total + finite.size
        scaled = spread.units.scaled(finite)
        scaled = scaled[scaled >= spread.fill_below]
        counts += _binned(scaled, rough.low, rough.high)
        for at, (least, most) in enumerate(brackets):
            below[at] += int(np.count_nonzero(scaled < least))
            if kept[at] <= _MOST_CANDIDATES:
                inside[at].append(
                    np.unique(scaled[(scaled >= least) & (scaled <= most)], return_counts=True)
                )
                kept[at] += len(inside[at][-1][0])

    visit_chunks(values, count)
    quantiles: list[float | None] = []
    for at, quantile in enumerate(QUANTILES):
        candidates, times = (np.concatenate(each) for each in zip(*inside[at], strict=True))
        order, rank = np.argsort(candidates), _rank(quantile, int(counts.sum())) - below[at]
        found = kept[at] <= _MOST_CANDIDATES and 0 <= rank < times.sum()
        place = np.searchsorted(times[order].cumsum(), rank, "right")
        quantiles.append(float(candidates[order[place]]) if found else None)
    if None in quantiles and max(kept) <= _MOST_CANDIDATES and bracket < 1:
        return _counted(values, spread, rough, ordered, 4 * bracket)
    return Distribution(rough.low, rough.high, counts, quantiles, lost, total, exact=True)
