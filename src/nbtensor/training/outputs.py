"""Measures what each module returns, in the forward pass that leads to a step's first gradient."""

from __future__ import annotations

import math
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.checkpoint import CheckpointFunction

from nbtensor.containers.leaves import arrays_by_path
from nbtensor.core.finding_kinds.tracks import DeadUnitsOverTime
from nbtensor.sources.torch.memory import dtype_name
from nbtensor.sources.values import Array
from nbtensor.sources.values.weak_references import weakly
from nbtensor.torch_internals.autograd import version_of
from nbtensor.torch_internals.layers import BatchOrInstanceNorm, Convolution
from nbtensor.training.history import Layer, RunFacts
from nbtensor.training.reductions import OutputReading, local_values, read_output

# A healthy unit is silent for half its inputs, so one input says nothing.
_SILENT_INPUTS = DeadUnitsOverTime.SILENT_INPUTS
_REENTRANT = CheckpointFunction.forward.__code__
_CHANNELS_FIRST = (Convolution, BatchOrInstanceNorm, nn.GroupNorm)
_CHANNELS_LAST = (nn.Linear, nn.LayerNorm, nn.Embedding, nn.RNNBase)


def main_tensor(output: Any) -> Any:
    """Of several, the first that is no scalar: hidden states or logits, and not a loss."""
    if isinstance(output, torch.Tensor):
        return output
    floats = [
        x
        for x in arrays_by_path(output, caches=False).values()
        if isinstance(x, torch.Tensor) and x.is_floating_point()
    ]
    return min(floats, key=lambda x: x.ndim == 0, default=None)


def main_input(given: Iterable[Any]) -> torch.Tensor | None:
    """The first, or the numeric columns that follow a table's ids.

    No other counts, since a mask's fill or a time step is large on purpose.
    """
    first, second, *_ = *given, None, None
    if not (type(first) is torch.Tensor and first.dtype == torch.int64):
        return local_values(first)
    values = local_values(second)
    return values if values is not None and values.ndim == 2 and len(values.unique()) > 2 else None


def _is_in_a_checkpoint() -> bool:
    return any(frame.f_code is _REENTRANT for frame, _ in traceback.walk_stack(None))


class Outputs:
    def __init__(self, facts: RunFacts) -> None:
        self._facts = facts
        # For each layer, the number of the pass in which it last ran, and its calls in that pass.
        self._calls: dict[str, tuple[int, list[OutputReading]]] = {}
        self._passes = 0
        self._settled: set[str] = set()
        self._results: dict[str, Callable[[], Any]] = {}
        self._unit_axis = -1
        self._latest: tuple[Callable[[], Any], int, OutputReading] | None = None
        # For each layer, how many inputs it has had; and for each unit, how many since it fired.
        self._silence: dict[str, tuple[int, Array]] = {}

    def begin_pass(self) -> None:
        self._passes += 1

    def settle(self) -> None:
        """If the sample goes on, it adds only the layers that have not run yet."""
        self._settled = set(self._calls)

    def read(self, path: str, module: nn.Module, output: Any, *, has_graph: bool) -> None:
        if path in self._settled or (values := local_values(x := main_tensor(output))) is None:
            return
        number, readings = self._calls.get(path, (self._passes, []))
        # A call on a few points, as for a boundary condition, does not stand for the batch.
        if number != self._passes and 2 * values.numel() < readings[0].size:
            return
        # An activation has its units where the layer before it had them.
        if isinstance(module, _CHANNELS_FIRST + _CHANNELS_LAST):
            self._unit_axis = 1 if isinstance(module, _CHANNELS_FIRST) else -1
        version = version_of(x)
        # A block often returns what its last layer did.
        if not (self._latest and self._latest[0]() is x and self._latest[1] == version):
            # torch can't swap a parameter that has a weak reference.
            reference = weakly(None if isinstance(x, nn.Parameter) else x)
            self._latest = reference, version, read_output(values, self._unit_axis)
        self._results[path] = self._latest[0]
        if not path and x is not output:
            returned = {*map(id, arrays_by_path(output, caches=False).values())}
            self._facts.heads = tuple(
                name for name, result in self._results.items() if name and id(result()) in returned
            )
        if self._calls.get(path, (None,))[0] != self._passes:
            self._calls[path] = self._passes, []
        self._calls[path][1].append(self._latest[2])
        is_checkpointed = not has_graph and _is_in_a_checkpoint()
        kind = type(module).__name__
        self._facts.layers[path] = Layer(kind, dtype_name(x.dtype), has_graph, is_checkpointed)

    def tensors(self) -> Iterator[torch.Tensor]:
        for _, readings in self._calls.values():
            for each in readings:
                yield from (each.norm, each.nonfinite, each.unit_peaks)

    def take(self, fetched: Iterator[Array]) -> dict[str, dict[str, float]]:
        """The measures, from the values of `tensors`."""
        sample: dict[str, dict[str, float]] = {"rms": {}, "max": {}, "dead": {}, "nonfinite": {}}
        for path, (_, readings) in self._calls.items():
            calls = [(next(fetched)[0], next(fetched)[0], next(fetched)) for _ in readings]
            norms, counts, peaks = zip(*calls, strict=True)
            finite = sum(each.size for each in readings) - sum(counts)
            sample["nonfinite"][path] = sum(counts)
            sample["rms"][path] = math.hypot(*norms) / math.sqrt(finite) if finite else math.inf
            sample["max"][path] = max(each.max() for each in peaks) if finite else math.inf
            if not any(counts):
                sample["dead"][path] = self._dead_share(path, readings[0].size, peaks)
        self._calls = {}
        self._results = {}
        self._settled = set()
        self._latest = None
        return sample

    def _dead_share(self, path: str, size: int, peaks: tuple[Array, ...]) -> float:
        """Each call has units of its own, as when one ReLU follows several layers."""
        inputs = size // len(peaks[0])
        is_silent = np.concatenate(peaks) == 0
        seen, silent_for = self._silence.get(path, (0, np.zeros(0)))
        if len(silent_for) != len(is_silent):
            seen = 0
            silent_for = np.zeros(len(is_silent), np.uint8)
        silent_for = (silent_for + np.uint8(min(inputs, _SILENT_INPUTS))).clip(
            0, _SILENT_INPUTS
        ) * is_silent
        self._silence[path] = seen + inputs, silent_for
        is_known = seen + inputs >= _SILENT_INPUTS
        return float(np.mean(silent_for == _SILENT_INPUTS)) if is_known else math.nan
