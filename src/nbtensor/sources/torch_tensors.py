"""torch tensors."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from nbtensor.core.numbers import format_bytes
from nbtensor.core.summary import Metadata
from nbtensor.sources.base import Source
from nbtensor.sources.decode import Mapped, decoded
from nbtensor.sources.torch_memory import dtype_name, placement_of, stored_values, unobserved

_EVERYDAY = {"bool", "float16", "bfloat16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def own_storage(x: torch.Tensor) -> torch.UntypedStorage | None:
    """The storage of a strided tensor. None for fake, meta and wrapper tensors, which own none."""
    try:
        storage: torch.UntypedStorage = torch._C.TensorBase.untyped_storage(x)
        if storage.device.type == "meta" or (storage.nbytes() and not storage.data_ptr()):
            return None
    except RuntimeError:
        return None
    return storage


def sparse_parts(x: torch.Tensor) -> list[torch.Tensor]:
    """The index tensors of a sparse tensor, and last its values. Empty for other layouts."""
    base: Any = torch._C.TensorBase
    layout = base.layout.__get__(x)
    if layout == torch.sparse_coo:
        return [base._indices(x), base._values(x)]
    if layout in (torch.sparse_csr, torch.sparse_bsr):
        return [base.crow_indices(x), base.col_indices(x), base.values(x)]
    if layout in (torch.sparse_csc, torch.sparse_bsc):
        return [base.ccol_indices(x), base.row_indices(x), base.values(x)]
    return []


def storage_fault(x: torch.Tensor) -> str | None:
    """Why reading ``x``, even by torch's own repr, would run outside its memory."""
    with unobserved():
        if x.is_nested or own_storage(x) is None or x.is_quantized:
            return None
        placement = placement_of(x)
    if placement.fits:
        return None
    if not placement.storage_bytes:
        return "its storage has been freed"
    has, needs = format_bytes(placement.storage_bytes), format_bytes(placement.span[1])
    return f"its storage has {has}, and its shape needs {needs}"


def _autograd(x: torch.Tensor) -> str | None:
    try:
        node = x.grad_fn
    except RuntimeError:
        # torch refuses to name the node of a view whose base has since been written in place.
        return "requires grad"
    if node is not None:
        return type(node).__name__
    return "requires grad" if x.requires_grad else "inference" if x.is_inference() else None


def _metadata(x: torch.Tensor) -> Metadata:
    plain = not (x.is_nested or torch.nn.parameter.is_lazy(x))
    return Metadata(
        shape=tuple(x.shape) if plain else None,
        dtype=dtype_name(x.dtype),
        device=str(x.device),
        layout=str(x.layout).removeprefix("torch."),
        nbytes=x.numel() * x.element_size() if plain and x.layout == torch.strided else None,
        autograd=_autograd(x),
        subclass=None if type(x) is torch.Tensor else type(x).__name__,
    )


def describe(x: torch.Tensor) -> Source:
    with unobserved():
        metadata = _metadata(x)
        if metadata.shape is None or x.layout != torch.strided or metadata.dtype not in _EVERYDAY:
            return Source(replace(metadata, unreadable="values of this kind are not read"))
        if own_storage(x) is None:
            return Source(replace(metadata, unreadable="it has no data of its own"))
        metadata = replace(metadata, placement=placement_of(x), unreadable=storage_fault(x))
        if metadata.unreadable:
            return Source(metadata)
        values = decoded(stored_values(x))
        return Source(metadata, Mapped(values, np.negative, torch.neg) if x.is_neg() else values)
