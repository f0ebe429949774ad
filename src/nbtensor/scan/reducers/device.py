"""Reduces blocks with torch, where the data is. Only pooled cells and sums go to the host.

The extremes come first. They show which blocks are constant, have no zero, or need masking.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from nbtensor.core.axes import Box, box_shape, unravel
from nbtensor.core.moments import Sums
from nbtensor.core.summary import Index
from nbtensor.scan.blocks import Blocks
from nbtensor.scan.reducers.base import BlockResult, BlockStats
from nbtensor.scan.reducers.device_steps import Steps, count_true, in_lockstep
from nbtensor.scan.reducers.device_sums import device_sums
from nbtensor.scan.tile import NAN, NEGINF, POSINF, reduced_dtype
from nbtensor.sources.torch.devices import is_out_of_memory, wait_for
from nbtensor.sources.torch.memory import to_host
from nbtensor.sources.values import Array, Values
from nbtensor.torch_internals.switches import unobserved

# Zeros are counted in float32, which is exact up to here.
BLOCK_VALUES = 2**24
_Reduction = Callable[..., torch.Tensor]


class DeviceReducer:
    batches = 8

    def __init__(self, values: Values, most_values: int) -> None:
        self._values = values
        self.block_values = min(BLOCK_VALUES, most_values)

    def wait(self) -> None:
        assert self._values.device
        wait_for(self._values.device)

    def ran_out_of_memory(self, error: Exception) -> bool:
        return is_out_of_memory(error)

    def reduce(
        self, blocks: Blocks, numbers: Sequence[int], sample_share: float | None
    ) -> list[BlockResult]:
        return in_lockstep([self._steps(blocks, number, sample_share) for number in numbers])

    def find(self, box: Box, value: Any) -> Index | None:
        with unobserved():
            block = self._values.read_on_device(box)
            hits = (block.isnan() if value != value else block == value).reshape(-1)
            found, first = to_host(hits.view(torch.uint8).max(0))
        return unravel(int(first), block.shape) if found else None

    def _steps(self, blocks: Blocks, number: int, share: float | None) -> Steps[BlockResult]:
        box = blocks.box(number)
        factors = blocks.pool_in_order
        dtype = reduced_dtype(self._values.dtype)
        size = math.prod(box_shape(box))

        def read() -> torch.Tensor:
            block = self._values.read_on_device(box).permute(blocks.order)
            return block.to(torch.uint8) if block.dtype == torch.bool else block

        low, high = (end.astype(dtype) for end in (yield _extremes(read(), factors)))
        flags = None
        counts = [0, 0, 0]
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            kinds = np.isnan(high) * NAN + (high == np.inf) * POSINF + (low == -np.inf) * NEGINF
            flags = kinds.astype(np.uint8)
            low, high, *found = yield _around_holes(read(), factors)
            low = low.astype(dtype)
            high = high.astype(dtype)
            counts = [*map(int, found)]
        if share is None:
            return BlockResult(low, high, flags, None)
        lowest = low.min().item()
        highest = high.max().item()
        finite = size - sum(counts)
        nan, posinf, neginf = counts
        if not finite or lowest > highest:
            stats = BlockStats(Sums(0), None, None, 0, nan, posinf, neginf, np.empty(0, dtype))
            return BlockResult(low, high, flags, stats)
        sample, *nonzero = yield _sample_and_nonzero(read(), share, number, lowest <= 0 <= highest)
        zeros = size - int(nonzero[0]) if nonzero else 0
        sums = yield from device_sums(read, finite, lowest, highest, dtype.itemsize)
        stats = BlockStats(
            sums, lowest, highest, zeros, nan, posinf, neginf, _finite(sample.astype(dtype))
        )
        return BlockResult(low, high, flags, stats)


def _finite(sample: Array) -> Array:
    return np.asarray(sample[np.isfinite(sample)])


def _runs(block: torch.Tensor, axis: int, factor: int) -> list[torch.Tensor]:
    """Splits ``axis`` into runs of ``factor``.

    Returns views of the whole runs and of a short last one.
    """
    size = block.shape[axis]
    whole = size - size % factor
    parts = block.narrow(axis, 0, whole), block.narrow(axis, whole, size - whole)
    return [
        part.unflatten(axis, (-1, min(factor, part.shape[axis]))) for part in parts if part.numel()
    ]


def _joined(parts: Sequence[torch.Tensor], axis: int) -> torch.Tensor:
    return torch.cat(list(parts), axis) if len(parts) > 1 else parts[0]


def _pooled_axes(block: torch.Tensor, factors: Sequence[int]) -> list[int]:
    """Returns the axes to pool, starting with the one that shrinks the block most."""
    runs = [*map(min, factors, block.shape)]
    return sorted((axis for axis, run in enumerate(runs) if run > 1), key=lambda axis: -runs[axis])


def _pool(
    reduce: _Reduction, block: torch.Tensor, factors: Sequence[int], axes: Sequence[int]
) -> torch.Tensor:
    for axis in axes:
        block = _joined([reduce(run, axis + 1) for run in _runs(block, axis, factors[axis])], axis)
    return block


def _extremes(block: torch.Tensor, factors: Sequence[int]) -> list[torch.Tensor]:
    """Returns each cell's minimum and maximum, in one pass. Both are NaN in a cell with a NaN."""
    if not (axes := _pooled_axes(block, factors)):
        return [block, block]
    first, *others = axes
    pairs = [run.aminmax(dim=first + 1) for run in _runs(block, first, factors[first])]
    ends = zip((torch.amin, torch.amax), zip(*pairs, strict=True), strict=True)
    return [_pool(reduce, _joined(parts, first), factors, others) for reduce, parts in ends]


def _around_holes(block: torch.Tensor, factors: Sequence[int]) -> list[torch.Tensor]:
    """Returns each cell's finite minimum and maximum, and the counts of NaN, +inf and -inf."""
    axes = _pooled_axes(block, factors)
    inf = math.inf
    return [
        _pool(torch.amin, block.nan_to_num(inf, inf, inf), factors, axes),
        _pool(torch.amax, block.nan_to_num(-inf, -inf, -inf), factors, axes),
        count_true(block.isnan()),
        count_true(block == inf),
        count_true(block == -inf),
    ]


def _sample_and_nonzero(
    block: torch.Tensor, share: float, number: int, may_have_zeros: bool
) -> list[torch.Tensor]:
    flat = block.reshape(-1)
    results = [flat[sample_slice(flat.numel(), share, number)].contiguous()]
    if may_have_zeros and flat.is_floating_point():
        wide = torch.promote_types(flat.dtype, torch.float32)
        results.append(torch.linalg.vector_norm(flat, 0, dtype=wide))
    elif may_have_zeros:
        results.append(count_true(flat != 0))
    return results


def sample_slice(size: int, share: float, number: int) -> slice:
    """Returns the slice to sample of a flat block.

    Its step shares no divisor with ``size``, so it reaches every column.
    """
    steps = itertools.count(max(1, round(1 / share)))
    step = next(each for each in steps if math.gcd(each, size) == 1)
    return slice(number * 7919 % min(step, size), None, step)
