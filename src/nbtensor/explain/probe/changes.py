"""Changes part of an input a little, and measures how far each output moves with it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch

from nbtensor.core.finding_kinds.probes import SamplesMix
from nbtensor.sources.values import Array

# Rounding differs by a few units in the last place, as when a batch is split in another way.
_ROUNDING = 4


def nudged(x: torch.Tensor, where: Any, below: float = math.inf) -> torch.Tensor:
    """A copy that has other values at ``where``, and is likely to stay a valid input.

    Other ids are chosen from those under ``below``.
    """
    values = x.detach().clone()
    part = values[where]
    if x.is_floating_point() or x.is_complex():
        finite = values.abs().float().nan_to_num(0, 0, 0)
        size = float(finite.square().mean().sqrt()) or 1
        noise = torch.rand(part.shape, generator=torch.Generator().manual_seed(0), device="cpu")
        values[where] = part + (size * (noise + 0.1)).to(x.device, x.real.dtype)
    elif x.dtype == torch.bool:
        values[where] = ~part
    else:
        # Ids from the middle of those in use are least likely to be special tokens.
        known = [each for each in values.unique().tolist() if each < below] or [0]
        first = known[len(known) // 2]
        second = known[len(known) // 2 - 1] if known[1:] else int(first == 0)
        values[where] = torch.where(part == first, second, first).to(x.dtype)
    return values.requires_grad_(x.requires_grad)


def difference(after: torch.Tensor, before: torch.Tensor) -> torch.Tensor:
    """Each value's change, with 0 for what rounding could explain. A new shape changes all."""
    if after.shape != before.shape:
        return torch.ones(before.shape, device=before.device)
    if not (before.is_floating_point() or before.is_complex()):
        return (after != before).float()
    change = (after - before).abs().float().nan_to_num(0, 0, 0)
    size = before.abs().float().nan_to_num(0, 0, 0)
    # A mask's fill is no measure of the other values.
    usual = size.flatten()[:: max(1, size.numel() // 4096)].median() if size.numel() else 0
    return change * (change > _ROUNDING * torch.finfo(before.dtype).eps * (size + usual))


def along(change: torch.Tensor, axis: int) -> Array:
    """The largest change at each index of that axis."""
    return change.movedim(axis, 0).reshape(change.shape[axis], -1).amax(1).cpu().numpy()


def significant(changes: Array) -> Array:
    """Scaled to the largest, with 0 for those that are too small to count."""
    largest = changes.max(initial=0)
    counts = changes > SamplesMix.LEAST_CHANGE * largest
    return np.where(counts, changes / (largest or 1), 0)


def evenly_spaced(size: int, most: int) -> list[int]:
    return sorted({round(each) for each in np.linspace(0, size - 1, min(size, most))})
