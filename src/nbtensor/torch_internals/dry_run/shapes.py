"""Finds the shapes of an operator's outputs without running it, by torch's meta kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from nbtensor.torch_internals.dry_run import recurrent

META = torch.device("meta")


class Layout(NamedTuple):
    """All that is needed to make an output."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


def layout_of(x: torch.Tensor) -> Layout:
    return Layout(tuple(x.shape), x.stride(), x.dtype)


def mapped(function: Callable[[Any], Any], kind: type, value: Any) -> Any:
    """The value, with the function applied to each item of that kind in its lists and tuples."""
    if isinstance(value, kind):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)(mapped(function, kind, each) for each in value)
    return value


def call_on(
    device: torch.device,
    convert: Callable[[torch.Tensor], torch.Tensor],
    function: Any,
    arguments: Any,
    keywords: dict[str, Any],
) -> Any:
    """Calls an operator on another device, with each of its tensors converted."""
    changed = {name: mapped(convert, torch.Tensor, each) for name, each in keywords.items()}
    if "device" in changed:
        changed["device"] = device
    if "pin_memory" in changed:
        changed["pin_memory"] = None
    if (generator := changed.get("generator")) is not None and generator.device != device:
        changed["generator"] = None
    return function(*mapped(convert, torch.Tensor, arguments), **changed)


def on_meta(x: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=META)


def kept_on_meta(x: torch.Tensor) -> torch.Tensor:
    return x if x.is_meta else on_meta(x)


def signature(value: Any) -> Any:
    """A hashable key for arguments, which is equal if their outputs' layouts must be."""
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype
    if type(value) in (list, tuple):
        return tuple(map(signature, value))
    return None if isinstance(value, torch.Generator) else (type(value), value)


def _gru_cell(_input_gates: Any, _hidden_gates: Any, state: Any, *_biases: Any) -> Any:
    return torch.empty_like(state), state.new_empty(len(state), 5 * state.shape[1])


def _gru_cell_backward(gradient: Any, _workspace: Any, has_bias: bool) -> Any:
    gates = gradient.new_empty(len(gradient), 3 * gradient.shape[1])
    bias = gates[0] if has_bias else None
    return gates, gates, torch.empty_like(gradient), bias, bias


def _grouped_product(a: Any, b: Any, *rest: Any, **keywords: Any) -> Any:
    """Its meta kernel takes only bfloat16, though the real ones take any float."""
    product = torch.ops.aten._grouped_mm(a.bfloat16(), b.bfloat16(), *rest, **keywords)
    return product.to(a.dtype)


# Operators with no meta kernel that gives all sizes. Most have no kernel for the CPU either.
OWN_META_KERNELS: dict[str, Callable[..., Any]] = {
    "_grouped_mm": _grouped_product,
    "_thnn_fused_gru_cell": _gru_cell,
    "_thnn_fused_gru_cell_backward": _gru_cell_backward,
    **recurrent.META_KERNELS,
}
