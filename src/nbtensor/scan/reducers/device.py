"""Reduces blocks with torch, where the data is. Only pooled cells and sums go to the CPU.

Nothing here branches on a value, so a whole batch of blocks is queued before the one wait.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import torch

from nbtensor.core.axes import Box, unravel
from nbtensor.core.moments import Sums
from nbtensor.core.summary import Index
from nbtensor.scan.blocks import Blocks
from nbtensor.scan.reducers.base import BlockResult, BlockStats, Reducer
from nbtensor.scan.reducers.cpu import CpuReducer
from nbtensor.scan.tile import NAN, NEGINF, POSINF
from nbtensor.sources.torch_memory import as_bytes, unobserved
from nbtensor.sources.values import Array, Values

BLOCK_VALUES, _SMALLEST_BLOCK = 2**23, 2**17
# Pairs of exponents: past which magnitude to scale, and by what power of two, so that squares
# of differences neither overflow nor underflow. Such a scaling is exact.
_SCALING = {
    torch.float32: ((50, -78), (-25, 60), (-85, 125)),
    torch.float64: ((400, -700), (-400, 700)),
}
_Results = dict[str, torch.Tensor]


class DeviceReducer:
    batches = 8

    def __init__(self, values: Values, block_values: int | None = None) -> None:
        self._values = values
        self.block_values = block_values or BLOCK_VALUES

    def with_less_memory(self, error: Exception) -> Reducer | None:
        if not isinstance(error, torch.cuda.OutOfMemoryError):
            return None
        if self.block_values > _SMALLEST_BLOCK:
            return DeviceReducer(self._values, self.block_values // 8)
        return CpuReducer(self._values)

    def reduce(
        self, blocks: Blocks, numbers: Sequence[int], sample_share: float | None
    ) -> list[BlockResult]:
        with unobserved():
            queued = [self._queue(blocks, number, sample_share) for number in numbers]
            return [_unpack(results) for results in _to_cpu(queued)]

    def find(self, box: Box, value: Any) -> Index | None:
        with unobserved():
            block = self._values.read_on_device(box)
            hits = (block.isnan() if value != value else block == value).reshape(-1)
            hit, position = hits.view(torch.uint8).max(0)
            found, first = torch.stack([hit.long(), position]).tolist()
        return unravel(first, block.shape) if found else None

    def _queue(self, blocks: Blocks, number: int, share: float | None) -> _Results:
        block = self._values.read_on_device(blocks.box(number)).permute(blocks.order).contiguous()
        if block.dtype == torch.bool:
            block = block.to(torch.uint8)
        factors, inf = blocks.pool_in_order, math.inf
        low, high = _pool(torch.amin, block, factors), _pool(torch.amax, block, factors)
        results = {"low": low, "high": high}
        if block.is_floating_point():
            flags = high.isnan() * NAN + (high == inf) * POSINF + (low == -inf) * NEGINF
            results = {
                "flags": flags.to(torch.uint8),
                "low": _pool(torch.amin, block.nan_to_num(inf, inf, inf), factors),
                "high": _pool(torch.amax, block.nan_to_num(-inf, -inf, -inf), factors),
            }
        if share is not None:
            extremes = results["low"].amin(), results["high"].amax()
            results |= _statistics(block.reshape(-1), *extremes)
            results["sample"] = _sample(block.reshape(-1), share, number)
        return results


def _pool(
    operation: Callable[..., torch.Tensor], block: torch.Tensor, factors: Sequence[int]
) -> torch.Tensor:
    shape = list(block.shape)
    for axis, factor in enumerate(factors):
        size = shape[axis]
        if factor == 1 or size == 1:
            continue
        lines = block.reshape(math.prod(shape[:axis]), size, -1)
        whole = size - size % factor
        parts = [operation(lines[:, :whole].unflatten(1, (-1, factor)), 2)] if whole else []
        if whole < size:
            parts.append(operation(lines[:, whole:], 1, keepdim=True))
        block = torch.cat(parts, 1)
        shape[axis] = block.shape[1]
    return block.reshape(shape)


def _statistics(flat: torch.Tensor, low: torch.Tensor, high: torch.Tensor) -> _Results:
    counts = [(flat == 0).sum(), *[torch.zeros((), dtype=torch.int64, device=flat.device)] * 3]
    if flat.is_floating_point():
        counts[1:] = flat.isnan().sum(), (flat == math.inf).sum(), (flat == -math.inf).sum()
    finite = flat.numel() - counts[1] - counts[2] - counts[3]
    if flat.is_floating_point():
        sums = _float_sums(flat, finite, low, high)
    elif flat.element_size() <= 2:
        sums = _float_sums(flat.float(), finite, low.float(), high.float())
    else:
        sums = _integer_sums(flat, low)
    return {"counts": torch.stack([finite, *counts]), "range": torch.stack([low, high]), **sums}


def _float_sums(
    flat: torch.Tensor, count: torch.Tensor, low: torch.Tensor, high: torch.Tensor
) -> _Results:
    """Sums about the number nearest to the mean, so they cancel by a factor of 2 at most."""
    magnitude, scale = torch.maximum(low.abs(), high.abs()), torch.ones_like(low)
    (large, shrink), *small_steps = _SCALING[flat.dtype]
    scale = torch.where(magnitude > 2.0**large, 2.0**shrink, scale)
    for small, grow in small_steps:
        scale = torch.where(magnitude < 2.0**small, 2.0**grow, scale)
    pivot, distances = torch.zeros_like(low), torch.empty_like(flat)
    for refine in (True, True, False):
        torch.mul(flat, scale, out=distances).sub_(pivot).nan_to_num_(0, 0, 0)
        first = distances.sum()
        if refine:
            pivot = (pivot + first / count).clamp(low * scale, high * scale)
    return {"sums": torch.stack([first, distances.square_().sum(), scale]), "pivot": pivot}


def _integer_sums(flat: torch.Tensor, low: torch.Tensor) -> _Results:
    # The difference of two int64 may overflow, but that of their upper halves can't.
    wide, pivot = flat.long(), low.long()
    distances = ((wide >> 1) - (pivot >> 1)).double().mul_(2).add_((wide & 1) - (pivot & 1))
    first = distances.sum()
    sums = torch.stack([first, distances.square_().sum(), torch.ones_like(first)])
    return {"sums": sums, "pivot": pivot}


def _sample(flat: torch.Tensor, share: float, number: int) -> torch.Tensor:
    if share >= 1:
        return flat
    size = flat.numel()
    steps = torch.arange(max(1, round(size * share)), device=flat.device) + number * 7919
    # A large prime step visits every column, where an even spacing might hit only a few.
    return flat[steps * 2_654_435_761 % size]


def _to_cpu(queued: list[_Results]) -> list[dict[str, Array]]:
    """Every result in one copy."""
    tensors = [tensor for results in queued for tensor in results.values()]
    packed = torch.cat([as_bytes(tensor) for tensor in tensors]).cpu().numpy()
    chunks = iter(np.split(packed, np.cumsum([tensor.nbytes for tensor in tensors])))
    return [
        {
            key: next(chunks).view(str(tensor.dtype).removeprefix("torch.")).reshape(tensor.shape)
            for key, tensor in results.items()
        }
        for results in queued
    ]


def _unpack(results: dict[str, Array]) -> BlockResult:
    stats = None
    if "counts" in results:
        finite, zeros, nan, posinf, neginf = results["counts"].tolist()
        low, high = results["range"].tolist() if finite else (None, None)
        sums = Sums(finite, low or 0)
        if low != high:
            first, second, scale = results["sums"].tolist()
            pivot, exponent = results["pivot"].item(), -round(math.log2(scale))
            sums = Sums(finite, Fraction(pivot) * Fraction(2) ** exponent, exponent, first, second)
        sample = results["sample"][np.isfinite(results["sample"])]
        stats = BlockStats(sums, low, high, zeros, nan, posinf, neginf, sample)
    return BlockResult(results["low"], results["high"], results.get("flags"), stats)
