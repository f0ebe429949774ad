"""Tells whether a weakly held tensor still holds the values of its card.

Version counters can't: fused optimizers and writes through ``.data`` leave them unchanged.
"""

from __future__ import annotations

import math

import numpy as np

from nbtensor.core.axes import Box, box_shape, cells_of
from nbtensor.scan.start import start_scan
from nbtensor.scan.summaries.overview import Overview
from nbtensor.scan.tile import UNREAD, Tile
from nbtensor.sources.values import Values

# How much may be read a second time.
_SPARE_VALUES = 2**22


def has_drifted(
    values: Values, overview: Overview, box: Box, tile: Tile, seconds: float | None
) -> bool:
    """Whether ``tile``, just read from ``box``, or the cells in its middle contradict the card."""
    pool = overview.mosaic.pool
    cells = cells_of(box, pool)
    if _goes_beyond(tile, overview.tile[cells]):
        return True
    if not overview.spread.sparse:
        if math.prod(pool) > 4 * _SPARE_VALUES:
            return False
        cells = _middle(cells, max(1, _SPARE_VALUES // math.prod(pool)))
    around = tuple(
        slice(part.start * step, min(part.stop * step, size))
        for part, step, size in zip(cells, pool, values.shape, strict=True)
    )
    before = overview.tile[cells]
    now = start_scan(values.window(around), pool, stats=False).run(seconds).tile()
    differs = (now.low != before.low) | (now.high != before.high)
    differs |= (now.flags > 0) != (before.flags > 0)
    return bool(differs[((now.flags | before.flags) & UNREAD) == 0].any())


def _goes_beyond(tile: Tile, before: Tile) -> bool:
    if np.any(before.flags & UNREAD):
        return False
    newly_nonfinite = np.any(tile.flags & (UNREAD - 1)) and not before.flags.any()
    beyond = tile.low.min() < before.low.min() or tile.high.max() > before.high.max()
    return bool(newly_nonfinite or beyond)


def _middle(cells: Box, most: int) -> Box:
    parts = list(cells)
    while math.prod(sizes := box_shape(tuple(parts))) > most:
        axis = sizes.index(max(sizes))
        start = parts[axis].start + sizes[axis] // 4
        parts[axis] = slice(start, start + sizes[axis] // 2)
    return tuple(parts)
