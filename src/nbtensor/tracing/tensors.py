"""Quick looks at the tensors of a running program, with torch's own operators."""

from __future__ import annotations

import cmath
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from nbtensor.sources import torch_memory
from nbtensor.sources.torch_devices import has_float64
from nbtensor.sources.torch_memory import own_storage, storage_fault, unobserved
from nbtensor.sources.values import Array

_PLAIN = (torch.Tensor, torch.nn.Parameter)


def is_dense_float(x: Any) -> bool:
    """Whether torch's own reductions work on it, and run no subclass's code."""
    if type(x) not in _PLAIN or not (x.is_floating_point() or x.is_complex()):
        return False
    return x.layout == torch.strided and x.element_size() > 1 and not (x.is_meta or x.is_nested)


def is_on_device(x: torch.Tensor) -> bool:
    return x.device.type not in torch_memory.CPU_DEVICES


def widest_float(x: torch.Tensor) -> torch.dtype:
    return torch.float64 if has_float64(x.device) else torch.float32


def fetch(tensors: Sequence[torch.Tensor]) -> list[Array]:
    """The values of small tensors, each flat, at one wait for each device that has some."""
    groups = defaultdict(list)
    for at, each in enumerate(tensors):
        groups[each.device].append(at)
    values: dict[int, Array] = {}
    for places in groups.values():
        joined = torch.cat([tensors[at].reshape(-1) for at in places])
        joined = joined.to(torch.promote_types(joined.dtype, torch.float32)).cpu()
        ends = np.cumsum([tensors[at].numel() for at in places])
        values.update(zip(places, np.split(joined.numpy(), ends[:-1]), strict=True))
    return [values[at] for at in range(len(tensors))]


def surely_finite(x: torch.Tensor) -> bool:
    """False only says that a scan must tell."""
    if not (x.is_floating_point() or x.is_complex()):
        return True
    with unobserved():
        if not (is_dense_float(x) and own_storage(x)) or storage_fault(x):
            return False
        return cmath.isfinite(x.detach().sum().item())
