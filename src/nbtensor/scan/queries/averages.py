"""Tiles of means, where the scan's are of extremes."""

from __future__ import annotations

import math
import time

import numpy as np

from nbtensor.core.axes import ceil_div
from nbtensor.scan.blocks import Blocks
from nbtensor.scan.queries.chunks import chunk_size
from nbtensor.scan.reducers.pooling import pool
from nbtensor.scan.tile import NAN, NEGINF, POSINF, UNREAD, Tile
from nbtensor.sources.values import Values


def average_tile(
    values: Values, factors: tuple[int, ...], seconds: float | None, *, rms: bool
) -> Tile:
    """The mean, or root mean square, of each cell's finite values. The others set its flags."""
    cells = tuple(map(ceil_div, values.shape, factors))
    total, count, flags = np.zeros(cells), np.zeros(cells), np.zeros(cells, np.uint8)
    blocks = Blocks(values.shape, values.strides, factors, chunk_size(values))
    deadline, number = time.monotonic() + (math.inf if seconds is None else seconds), 0
    with np.errstate(all="ignore"):
        while number < blocks.count and (not number or time.monotonic() < deadline):
            box = blocks.box(number)
            number, where, read = number + 1, blocks.cells(box), values.read(box)
            block, present = np.ma.getdata(read).astype(np.float64), ~np.ma.getmaskarray(read)
            usable = np.isfinite(block) & present
            if not usable.all():
                kinds = (
                    np.isnan(block) * NAN + (block == np.inf) * POSINF + (block == -np.inf) * NEGINF
                )
                flags[where] |= pool(np.bitwise_or, (kinds * present).astype(np.uint8), factors)
                block[~usable] = 0
            total[where] += pool(np.add, np.square(block, out=block) if rms else block, factors)
            count[where] += pool(np.add, usable.astype(np.float32), factors)
        for box in blocks.boxes_from(number):
            flags[blocks.cells(box)] |= UNREAD
        means = np.sqrt(total / count) if rms else total / count
    return Tile(np.where(count > 0, means, np.inf), np.where(count > 0, means, -np.inf), flags)
