"""Gives a recurrent layer on CUDA the buffers that cuDNN would, without asking cuDNN.

torch's own path would keep a fake tensor in its cache of dropout states. The sizes were measured
with cuDNN 9.19 on an H100: the reserve is exact, and the workspace errs high for large batches.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from nbtensor.core.blocks import Undo
from nbtensor.torch_internals.dry_run.replacing import replace
from nbtensor.torch_internals.dry_run.storages import device_of

_C: Any = torch._C
# In the order of cuDNN's modes: how many values it keeps for each unit, step and direction.
_KEPT_VALUES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 5, "gru": 6}
_MODES = list(_KEPT_VALUES)
# The same for the workspace of one direction with dropout. With two directions, it is one more.
_WORKSPACE_VALUES = {"rnn_relu": 5, "rnn_tanh": 5, "lstm": 6, "gru": 5}
_WORKSPACE_BYTES_OF_A_LAYER = 2**23


def imitate_cudnn(undo: Undo) -> None:
    if torch.backends.cudnn.enabled:
        for name in _MODES:
            replace(torch._VF, name, partial(_layer, name), undo)
    undo.append(partial(_C._set_cudnn_enabled, _C._get_cudnn_enabled()))
    _C._set_cudnn_enabled(False)


def _layer(name: str, original: Any, x: torch.Tensor, *arguments: Any) -> Any:
    with _C.DisableTorchFunction():
        is_on_cuda = device_of(x.untyped_storage()).type == "cuda"
        # An imitated GPU has the CPU's autocast.
        is_autocast = torch.is_autocast_enabled(x.device.type)
    if not is_on_cuda:
        return original(x, *arguments)
    if isinstance(arguments[2], bool):
        state, weights, _, layers, dropout, train, is_two_way, is_batch_first = arguments
        sizes = []
    else:
        sizes, state, weights, _, layers, dropout, train, is_two_way = arguments
        sizes, is_batch_first = sizes.tolist(), False
    states = [*state] if name == "lstm" else [state]
    if is_autocast:
        x = x.half()
        states = [each.half() for each in states]
        weights = [each.half() for each in weights]
    hidden = states[-1].shape[-1]
    projected = states[0].shape[-1] if states[0].shape[-1] != hidden else 0
    stride = len(weights) // layers // (1 + is_two_way)
    with _C._DisableAutocast():
        results = torch.ops.aten._cudnn_rnn(
            *(x, weights, stride, None, states[0], states[1] if states[1:] else None),
            *(_MODES.index(name), hidden, projected, layers, is_batch_first, dropout, train),
            *(is_two_way, sizes, None),
        )
    return results[: 1 + len(states)]


def _forward(*arguments: Any) -> Any:
    x, _, _, _, state, cell, mode, hidden, projected, layers, *settings = arguments
    is_batch_first, _, train, is_two_way, *_ = settings
    directions = 1 + is_two_way
    steps = x.transpose(0, 1) if is_batch_first else x
    output = x.new_empty(*steps.shape[:-1], directions * (projected or hidden))
    # Each layer but the last also keeps its output.
    values = directions * hidden * _KEPT_VALUES[_MODES[mode]] * layers
    values += output.shape[-1] * (layers - 1) + (directions * hidden * layers if projected else 0)
    reserve = math.prod(x.shape[:-1]) * values * x.element_size() if train else 0
    return (
        output.transpose(0, 1) if is_batch_first else output,
        torch.empty_like(state),
        x.new_empty(0) if cell is None else torch.empty_like(cell),
        x.new_empty(reserve, dtype=torch.uint8),
        x.new_empty(0),
    )


def _backward(
    x: Any, weights: Any, _stride: int, _flat: Any, state: Any, cell: Any, *_: Any
) -> Any:
    of_cell = None if cell is None else torch.empty_like(cell)
    return torch.empty_like(x), torch.empty_like(state), of_cell, [*map(torch.empty_like, weights)]


META_KERNELS: dict[str, Callable[..., Any]] = {
    "_cudnn_rnn": _forward,
    "_cudnn_rnn_backward": _backward,
}


def workspace_bytes(argument: Callable[[str], Any]) -> int:
    """What either operator takes while it runs. ``argument`` gives its arguments by name."""
    x = argument("input")
    directions = 1 + argument("bidirectional")
    hidden, width = argument("hidden_size"), x.shape[-1]
    of_units = _WORKSPACE_VALUES[_MODES[argument("mode")]] + directions - 1
    of_inputs = 4 if width > hidden else 1
    values = directions * (of_units * hidden + of_inputs * width)
    if argument("batch_first"):
        # It first copies the input, and the output's gradient, into the order of time.
        values += x.shape[-1] + (
            0 if argument("grad_output") is None else argument("output").shape[-1]
        )
    of_layers = _WORKSPACE_BYTES_OF_A_LAYER * directions * argument("num_layers")
    of_weights = sum(each.nbytes for each in argument("weight"))
    return int(math.prod(x.shape[:-1]) * values * x.element_size() + of_layers + of_weights)
