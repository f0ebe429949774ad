"""How much of a device a run's tensors may use."""

from __future__ import annotations

import math
import numbers
import re
from typing import Any

import psutil
import torch

from nbtensor.core.finding_kinds.memory import WouldNotFit
from nbtensor.memory.prediction.outlook import Room

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?)b?|b|bytes)?\s*", re.IGNORECASE)
# Less is taken for a number of gigabytes without its unit.
_LEAST_BYTES = 1024


def capacity_in_bytes(capacity: Any) -> int:
    """Reads a number of bytes, or text such as "24 GiB" or "16GB"."""
    size = 0.0
    if isinstance(capacity, str):
        if found := _SIZE.fullmatch(capacity):
            power = " kmgt".index((found[2] or " ").lower())
            size = float(found[1]) * (1024 if found[3] else 1000) ** power
    elif isinstance(capacity, numbers.Real) and not isinstance(capacity, bool):
        size = float(capacity)
    else:
        raise TypeError(f'capacity must be bytes or text such as "24 GiB", not {capacity!r}')
    if not 1 <= size < math.inf:
        raise ValueError(f'capacity must be a positive size such as "24 GiB", not {capacity!r}')
    if size < _LEAST_BYTES:
        raise ValueError(f'capacity={capacity!r} means so many bytes. Give a unit, as in "24 GiB"')
    return int(size)


def room_on(device: str, capacity: int | None, *, is_imitated: bool) -> Room | None:
    """None if no ``capacity`` is given, and the device is not there to be asked."""
    if capacity is None and device == "cpu":
        memory = psutil.virtual_memory()
        workspace = _share(memory.total, WouldNotFit.WORKSPACE, WouldNotFit.WORKSPACE_SHARE)
        return Room(memory.total, 0, workspace, in_use=memory.total - memory.available)
    if capacity is None and is_imitated:
        return None
    capacity = capacity or torch.cuda.get_device_properties(device).total_memory
    return Room(
        capacity,
        _share(capacity, WouldNotFit.CONTEXT, WouldNotFit.CONTEXT_SHARE),
        _share(capacity, WouldNotFit.WORKSPACE, WouldNotFit.WORKSPACE_SHARE),
    )


def taken_now(device: str) -> int:
    """The bytes of a GPU that tensors, its context and other processes hold at present."""
    # To ask a GPU that this process has not used yet would start a context on it.
    if not (device.startswith("cuda") and torch.cuda.memory_reserved(device)):
        return 0
    free, total = torch.cuda.mem_get_info(device)
    return total - free - torch.cuda.memory_reserved(device) + torch.cuda.memory_allocated(device)


def _share(capacity: int, most: int, share: float) -> int:
    return min(most, int(share * capacity))
