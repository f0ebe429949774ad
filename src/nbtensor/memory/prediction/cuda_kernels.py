"""Corrects a dry run for what CUDA's kernels and autograd do out of a dispatch mode's sight."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from nbtensor.core.axes import ceil_div
from nbtensor.memory.recording.operator_recorder import OperatorRecorder
from nbtensor.memory.snapshots.trace import Trace
from nbtensor.runtime.listeners import Level, Listener, OperatorCall
from nbtensor.torch_internals.autograd import in_backward
from nbtensor.torch_internals.dry_run.recurrent import workspace_bytes
from nbtensor.torch_internals.dry_run.storages import device_of
from nbtensor.torch_internals.tensors import base_of

# How many threads an H100 runs at once. An imitated GPU is taken to be one.
_USUAL_THREADS = 132 * 2048


class CudaKernels(Listener):
    """It must come after the recorder among the listeners."""

    level = Level.OPERATORS
    reads_values = False

    def __init__(self, recorder: OperatorRecorder, *, is_imitated: bool) -> None:
        self._recorder = recorder
        self._is_imitated = is_imitated
        # By the time of its birth, the address of the first term of each sum of two gradients.
        self._sums: dict[int, int] = {}

    def after_operator(self, call: OperatorCall, result: Any) -> None:
        name = call.operator.name
        if name in ("cudnn_rnn", "cudnn_rnn_backward"):
            self._recorder.note_scratch(result[0], workspace_bytes(call.argument))
        if name not in ("add", "sum", "mean", "softmax_backward_data") or call.operator.written:
            return
        if not isinstance(result, torch.Tensor):
            return
        device = device_of(result.untyped_storage())
        first = call.arguments[0]
        if device.type != "cuda":
            return
        if name == "add":
            if in_backward() and not torch.is_grad_enabled() and base_of(first) is None:
                self._sums[self._recorder.log.clock.last] = first.untyped_storage().data_ptr()
        elif name == "softmax_backward_data":
            # The kernel first multiplies the gradient by the output.
            self._recorder.note_scratch(result, first.nbytes)
        elif len(call.arguments) > 1 and _keeps_last_axis(first, call.arguments[1]):
            rows = first.numel() // result.numel()
            size = _reduction_buffer(rows, result.numel(), self._threads(device))
            self._recorder.note_scratch(result, size)

    def _threads(self, device: torch.device) -> int:
        if self._is_imitated:
            return _USUAL_THREADS
        card = torch.cuda.get_device_properties(device)
        return int(card.multi_processor_count * card.max_threads_per_multi_processor)

    def with_sums_in_place(self, trace: Trace) -> Trace:
        """Autograd adds to a gradient in place if nothing else has it, but not under a mode."""
        assert trace.times is not None
        death = trace.death.copy()
        is_kept = np.ones(len(death), bool)
        # A sum may be the first term of the next, so each row knows which one stands for it.
        stands_for = np.arange(len(death))
        born = np.sort(trace.birth)
        by_birth = {int(trace.times[moment]): row for row, moment in enumerate(trace.birth)}
        by_death = {(int(trace.address[row]), int(at)): row for row, at in enumerate(trace.death)}
        for time, address in self._sums.items():
            if (row := by_birth.get(time)) is None:
                continue
            later = born[born.searchsorted(trace.birth[row], "right") :]
            moments = range(int(trace.birth[row]), int(later[0]) if later.size else trace.events)
            first = next(
                (by_death[address, at] for at in moments if (address, at) in by_death), None
            )
            if first is not None and trace.size[first] == trace.size[row]:
                stands_for[row] = stands_for[first]
                death[stands_for[row]] = trace.death[row]
                is_kept[row] = False
        return _only(replace(trace, death=death), is_kept, stands_for)


def _only(trace: Trace, is_kept: Any, stands_for: Any) -> Trace:
    """The trace without the rows that others stand for. Those take over their categories."""
    known = trace.attribution
    category = known.category.copy()
    category[stands_for] = known.category
    numbers = np.cumsum(is_kept) - 1
    attribution = replace(
        known,
        category=category[is_kept],
        label=known.label[is_kept],
        step=known.step[is_kept],
        call=known.call[is_kept],
        holders={int(numbers[stands_for[row]]): path for row, path in known.holders.items()},
    )
    columns = ("birth", "death", "size", "address", "stack")
    kept = {name: getattr(trace, name)[is_kept] for name in columns}
    return replace(trace, attribution=attribution, **kept)


def _keeps_last_axis(x: torch.Tensor, axes: Any) -> bool:
    if not (isinstance(axes, list | tuple) and axes and x.dim() > 1 and x.numel()):
        return False
    return x.stride(-1) == 1 and x.shape[-1] > 1 and all(e % x.dim() != x.dim() - 1 for e in axes)


def _reduction_buffer(rows: int, columns: int, threads: int) -> int:
    """The bytes that CUDA's kernel takes to sum each column, as for the gradient of a bias.

    Many rows are split among several blocks of threads, which meet in a buffer on the device.
    """
    vector = next(each for each in (4, 2, 1) if columns % each == 0)
    block = 512 // vector
    widest = min(block, 1 << (columns // vector).bit_length() - 1)
    height = min(block // min(widest, 32), 1 << rows.bit_length() - 1)
    width = min(widest, block // height)
    per_thread = ceil_div(rows, height)
    grid = ceil_div(columns // vector, width)
    full_grid = threads // (width * height)
    if per_thread < 256 or grid > full_grid:
        return 0
    splits = max(
        min(ceil_div(full_grid, grid), ceil_div(per_thread, 16)), ceil_div(per_thread, 256)
    )
    return 4 * columns * splits * width * vector if splits > 1 else 0
