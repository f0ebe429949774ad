"""Runs a function once on fake tensors, records it, and undoes its effects."""

from __future__ import annotations

import gc
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch

from nbtensor.core.blocks import Undo
from nbtensor.core.coverage import Coverage
from nbtensor.core.errors import NbtensorError
from nbtensor.core.numbers import plural
from nbtensor.core.report import Gap
from nbtensor.memory.holders.notebook import callers_variables, namespace_of
from nbtensor.memory.prediction.cuda_kernels import CudaKernels
from nbtensor.memory.prediction.unknown_values import UnknownValues
from nbtensor.memory.prediction.user_files import UserFiles
from nbtensor.memory.prediction.user_state import UserState, empty_surviving_tensors
from nbtensor.memory.recording.operator_recorder import OperatorRecorder
from nbtensor.memory.snapshots.trace import Trace
from nbtensor.runtime.observer import Observer
from nbtensor.torch_internals.dispatch import has_modes
from nbtensor.torch_internals.dry_run.cuda_imitation import NeedsCuda, imitate_cuda, stop_at_cuda
from nbtensor.torch_internals.dry_run.mode import DryRunMode
from nbtensor.torch_internals.dry_run.recurrent import imitate_cudnn
from nbtensor.torch_internals.dry_run.replacing import do_nothing, replace
from nbtensor.torch_internals.dry_run.shortcuts import close_shortcuts, keep_default_device
from nbtensor.torch_internals.dry_run.storages import FakeStorages, device_of

# transformers would load weights on other threads, where they would really be allocated.
_ONE_THREAD_LOADS = "HF_DEACTIVATE_ASYNC_LOAD"


class DryRun(NamedTuple):
    # The GPUs' traces, or the CPU's if the program uses no GPU.
    traces: dict[str, Trace]
    gaps: tuple[Gap, ...]


class DryRunner:
    """``restores_variables`` also puts back every variable of the notebook, as for a cell."""

    def __init__(self, run: Callable[..., Any], shell: Any, *, restores_variables: bool) -> None:
        if has_modes():
            raise NbtensorError(
                "memory cannot be predicted inside a block that follows operators, such as `watch` "
                "or `record_memory`"
            )
        self._run = run
        self._shell = shell
        self._restores_variables = restores_variables
        self.imitates_cuda = False

    def __call__(self, *arguments: Any) -> DryRun:
        try:
            return self._attempt(arguments)
        except NeedsCuda:
            self.imitates_cuda = True
        return self._attempt(arguments)

    def _attempt(self, arguments: tuple[Any, ...]) -> DryRun:
        namespace = namespace_of(self._shell)
        roots = [self._run, namespace, *(each.value for each in callers_variables())]
        state = UserState(roots, namespace if self._restores_variables else None)
        storages = FakeStorages(imitates_cuda=self.imitates_cuda)
        unknown = UnknownValues(storages, self._shell)
        mode = DryRunMode(storages, unknown)
        mode.on_real_leaf = state.note_tensor
        files = UserFiles()
        observer = Observer(Coverage())
        recorder = OperatorRecorder(observer, self._shell, lambda each: str(device_of(each)))
        kernels = CudaKernels(recorder, is_imitated=self.imitates_cuda)
        undo = Undo([state.restore])
        has_optimizer = state.has_an_optimizer

        def make_optimizer(original: Any, *arguments: Any, **keywords: Any) -> None:
            nonlocal has_optimizer
            has_optimizer = True
            original(*arguments, **keywords)

        try:
            replace(torch.optim.Optimizer, "__init__", make_optimizer, undo)
            self._prepare(storages, mode, undo)
            files.install(undo)
            unknown.install(undo)
            state.fake_gradients()
            observer.start([recorder, kernels], undo)
            mode.note_modes_above()
            result = self._run(*arguments)
            observer.finish(None)
            del result
        except BaseException as error:
            # The traceback outlives the run, and its frames' variables are fake.
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            undo.run()
            survivors = _remove_survivors(storages, state)
        names = sorted(name for name in recorder.log.ledgers if name != "cpu") or ["cpu"]
        gaps = (
            *observer.coverage.gaps(needs_operators=True),
            *unknown.gaps(),
            *_side_effects(files, survivors),
            *_missing_update(observer.coverage, has_optimizer=has_optimizer),
        )
        if any(recorder.log.ledgers[name].dropped_events for name in names):
            gaps += (Gap("The run is too long, so its start was dropped. Take fewer steps."),)
        traces = {name: kernels.with_sums_in_place(recorder.trace(name)) for name in names}
        return DryRun(traces, gaps)

    def _prepare(self, storages: FakeStorages, mode: DryRunMode, undo: Undo) -> None:
        if _ONE_THREAD_LOADS not in os.environ:
            undo.append(partial(os.environ.pop, _ONE_THREAD_LOADS, None))
            os.environ[_ONE_THREAD_LOADS] = "1"
        keep_default_device(undo)
        mode.install(undo)
        close_shortcuts(storages, undo)
        imitate_cudnn(undo)
        if self.imitates_cuda:
            imitate_cuda(mode, undo)
            _keep_plain_kernels(undo)
        elif not torch.cuda.is_available():
            stop_at_cuda(undo)


def _keep_plain_kernels(undo: Undo) -> None:
    """For a model on CUDA, transformers may download kernels that only a real GPU can run."""
    model = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", None)
    if hasattr(model, "set_use_kernels"):
        replace(model, "set_use_kernels", do_nothing, undo)
    # It would ask for the GPU's bandwidth, and for training it always picks this.
    experts = sys.modules.get("transformers.integrations.moe")
    if hasattr(experts, "get_best_experts_implementation"):
        replace(experts, "get_best_experts_implementation", lambda *_: "grouped_mm", undo)


def _remove_survivors(storages: FakeStorages, state: UserState) -> int:
    """Frees the fake tensors that are left. Returns how many could only be emptied."""
    if storages.survivors():
        gc.collect()
    if storages.survivors():
        state.clear_libraries_caches()
    if count := storages.survivors():
        empty_surviving_tensors()
    storages.release()
    return count


def _missing_update(coverage: Coverage, *, has_optimizer: bool) -> Iterator[Gap]:
    if coverage.backward_passes and not coverage.updates:
        sentence = "No optimizer stepped in the run, so the memory of an update is not counted."
        if has_optimizer:
            sentence += " If it accumulates gradients, let it go on until its second update."
        yield Gap(sentence, withholds_all_clear=has_optimizer)


def _side_effects(files: UserFiles, survivors: int) -> Iterator[Gap]:
    if files.has_written:
        yield Gap("The run's changes to files were discarded.", withholds_all_clear=False)
    if survivors:
        sentence = f"A library has kept {plural(survivors, 'fake tensor')}, now without elements."
        yield Gap(sentence, withholds_all_clear=False)
