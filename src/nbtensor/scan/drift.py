"""Tells whether a followed tensor still holds the values of its card.

Version counters can't: fused optimizers and writes through ``.data`` leave them unchanged.
"""

from __future__ import annotations

import math

import numpy as np

from nbtensor.core.axes import Box, box_shape, ceil_div
from nbtensor.scan.overview import Overview
from nbtensor.scan.sparse import start_scan
from nbtensor.scan.tile import UNREAD, Tile
from nbtensor.sources.values import Values

# What may be read again beyond twice the tile itself.
_SPARE_VALUES = 2**23


def has_drifted(
    values: Values, overview: Overview, box: Box, tile: Tile, seconds: float | None
) -> bool:
    """Whether ``tile``, just read from ``box``, or the cells around it contradict the overview."""
    pool = overview.mosaic.pool
    cells = tuple(
        slice(part.start // step, ceil_div(part.stop, step))
        for part, step in zip(box, pool, strict=True)
    )
    around = tuple(
        slice(part.start * step, min(part.stop * step, size))
        for part, step, size in zip(cells, pool, values.shape, strict=True)
    )
    before = overview.tile[cells]
    affordable = math.prod(box_shape(around)) <= 2 * math.prod(box_shape(box)) + _SPARE_VALUES
    if affordable or overview.spread.sparse:
        now = start_scan(values.window(around), pool, stats=False).run(seconds).tile()
        differs = (now.low != before.low) | (now.high != before.high)
        differs |= (now.flags > 0) != (before.flags > 0)
        return bool(differs[((now.flags | before.flags) & UNREAD) == 0].any())
    if np.any(before.flags & UNREAD):
        return False
    newly_nonfinite = np.any(tile.flags & (UNREAD - 1)) and not before.flags.any()
    beyond = tile.low.min() < before.low.min() or tile.high.max() > before.high.max()
    return bool(newly_nonfinite or beyond)
