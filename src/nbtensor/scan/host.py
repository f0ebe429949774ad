"""Reduces blocks with numpy. Each is read from memory once and reduced while it is in cache."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from nbtensor.core.axes import Box, unravel
from nbtensor.core.moments import Sums
from nbtensor.core.summary import Index
from nbtensor.scan.blocks import Blocks
from nbtensor.scan.pooling import pool
from nbtensor.scan.reducer import BlockResult, BlockStats, sample_positions
from nbtensor.scan.sums import block_sums, plain_sums
from nbtensor.scan.tile import NAN, NEGINF, POSINF, limits
from nbtensor.sources.values import Array, Values

# Small enough for the last-level cache, and large enough that threads seldom meet at the GIL.
BLOCK_BYTES = 6 * 2**20


class HostReducer:
    batch = 1

    def __init__(self, values: Values) -> None:
        self._values = values
        self.block_values = max(1, BLOCK_BYTES // max(4, values.dtype.itemsize) // values.cost)

    def reduce(
        self, blocks: Blocks, numbers: Sequence[int], sample_share: float | None
    ) -> Iterator[BlockResult]:
        for number in numbers:
            block = self._values.read(blocks.box(number)).transpose(blocks.order)
            absent = None
            if type(block) is not np.ndarray:
                absent = np.ascontiguousarray(np.ma.getmaskarray(block))
                block = np.ma.getdata(block, subok=False)
            if block.dtype.kind == "b":
                block = np.not_equal(block.view(np.uint8), 0).view(np.uint8)
            if not (block.flags.c_contiguous and block.flags.aligned):
                block = block.copy(order="C")
            yield _reduce(block, absent, blocks.pool_in_order, sample_share, number)

    def find(self, box: Box, value: Any) -> Index | None:
        block = self._values.read(box)
        hits = np.ma.filled(block != block if value != value else block == value, False)
        index = unravel(int(hits.argmax()), hits.shape)
        return index if hits[index] else None


def _reduce(
    block: Array, absent: Array | None, factors: list[int], share: float | None, number: int
) -> BlockResult:
    bottom, top = limits(block.dtype)
    if absent is not None:
        block = np.where(absent, block.dtype.type(0), block)
    # Pooling fetches from memory at half the speed of a straight pass, so one of those goes first.
    plain = None if share is None else plain_sums(block.reshape(-1))
    if plain is None:
        np.maximum.reduce(block, None)
    high, low = pool(np.maximum, block, factors), pool(np.minimum, block, factors)
    lowest, highest = np.minimum.reduce(low, None), np.maximum.reduce(high, None)
    # The extremes reveal NaN and infinity for free, so only a block that has some is masked.
    finite = block.dtype.kind != "f" or (lowest > bottom and highest < top)
    flags, holes, counts = None, absent, (0, 0, 0)
    if not finite:
        nan, posinf, neginf = np.isnan(high), high == top, low == bottom
        flags = (nan * NAN + posinf * POSINF + neginf * NEGINF).astype(np.uint8)
        holes = np.isfinite(block)
        np.logical_not(holes, out=holes)
        counts = _count_nonfinite(block, holes, any_nan=bool(nan.any()))
        if absent is not None:
            holes |= absent
    if holes is not None:
        block, plain = block.copy(), None
        np.copyto(block, top, where=holes)
        low = pool(np.minimum, block, factors).copy()
        np.copyto(block, bottom, where=holes)
        high = pool(np.maximum, block, factors).copy()
        np.copyto(block, 0, where=holes)
        lowest, highest = low.min(), high.max()
    if share is None:
        return BlockResult(low, high, flags, None)
    flat, holes = block.reshape(-1), None if holes is None else holes.reshape(-1)
    sample = _sample(flat, holes, share, number)
    if lowest > highest:
        return BlockResult(low, high, flags, BlockStats(Sums(0), None, None, 0, *counts, sample))
    skipped = 0 if holes is None else int(np.count_nonzero(holes))
    lowest, highest = lowest.item(), highest.item()
    zeros = int(np.count_nonzero(flat == 0)) - skipped if lowest <= 0 <= highest else 0
    sums = block_sums(flat, holes, flat.size - skipped, lowest, highest, plain)
    return BlockResult(low, high, flags, BlockStats(sums, lowest, highest, zeros, *counts, sample))


def _count_nonfinite(block: Array, holes: Array, *, any_nan: bool) -> tuple[int, int, int]:
    total = int(np.count_nonzero(holes))
    nan = int(np.count_nonzero(np.isnan(block))) if any_nan else 0
    posinf = int(np.count_nonzero(block == np.inf)) if total > nan else 0
    return nan, posinf, total - nan - posinf


def _sample(flat: Array, holes: Array | None, share: float, number: int) -> Array:
    if share >= 1:
        return flat.copy() if holes is None else flat[~holes]
    positions = sample_positions(flat.size, share, number)
    sample = flat.take(positions, mode="wrap")
    return sample if holes is None else sample[~holes.take(positions, mode="wrap")]
