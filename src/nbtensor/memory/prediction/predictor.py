"""Makes a memory report's state from one or more dry runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from nbtensor.core.errors import NbtensorError
from nbtensor.core.finding_kinds.memory import WouldNotFit
from nbtensor.core.numbers import format_bytes
from nbtensor.core.report import Gap
from nbtensor.core.summary import Finding
from nbtensor.memory.devices import DeviceMemory
from nbtensor.memory.prediction.allocator import replayed
from nbtensor.memory.prediction.batch_search import Measurement, largest_batch
from nbtensor.memory.prediction.capacity import capacity_in_bytes, room_on, taken_now
from nbtensor.memory.prediction.dry_run import DryRun, DryRunner
from nbtensor.memory.prediction.fit import lasting_reserve
from nbtensor.memory.prediction.outlook import Outlook, Room, Trial
from nbtensor.memory.recording.recorder import Recording, snapshot_of
from nbtensor.memory.snapshots import attribution as kinds
from nbtensor.memory.snapshots.composition import by_category, ends_after_first_update
from nbtensor.memory.snapshots.snapshot import Snapshot, totals
from nbtensor.memory.snapshots.stacks import calling_frame, site_of
from nbtensor.memory.snapshots.trace import Trace
from nbtensor.memory.state import State


def predict(
    run: Callable[..., Any], batch: Any, capacity: Any, shell: Any, *, is_cell: bool = False
) -> Recording:
    """``run`` is called with a batch size if there is a ``batch``, and otherwise with nothing."""
    if not callable(run) or isinstance(run, torch.nn.Module):
        raise TypeError(
            "predict_memory needs a function that builds the model and takes a few steps, "
            f"not a {type(run).__name__}"
        )
    if batch is not None and (isinstance(batch, bool) or not hasattr(batch, "__index__")):
        raise TypeError(f"batch must be a whole number, not {batch!r}")
    if batch is not None and batch < 1:
        raise ValueError(f"batch must be at least 1, not {batch}")
    size = None if capacity is None else capacity_in_bytes(capacity)
    runner = DryRunner(run, shell, restores_variables=is_cell)
    return _Predictor(runner, None if batch is None else int(batch), size).recording()


class _Predictor:
    def __init__(self, runner: DryRunner, batch: int | None, capacity: int | None) -> None:
        self._runner = runner
        self._batch = batch
        self._is_for_this_machine = capacity is None
        self._first = runner() if batch is None else runner(batch)
        self._trials: list[Trial] = []
        self._gaps = dict.fromkeys(self._first.gaps)
        self._rooms = {
            name: room
            for name in self._first.traces
            if (room := room_on(name, capacity, is_imitated=runner.imitates_cuda))
        }

    def recording(self) -> Recording:
        largest = self._largest_batch()
        traces = {}
        devices = {}
        findings: dict[str, list[Finding]] = {}
        for name, trace in self._first.traces.items():
            room = self._rooms.get(name)
            limit = _limit(trace, room) if room else math.inf
            replay = replayed(trace, limit) or replayed(trace)
            assert replay is not None
            traces[name] = replay.trace
            devices[name] = _figures(replay.trace, replay.peak_allocated, room)
            findings[name] = []
            if room and (reserve := lasting_reserve(trace)) > limit:
                findings[name].append(_too_large(replay.trace, room, reserve, largest))
            elif room and self._is_for_this_machine:
                self._note_others(name, taken_now(name) - room.context, limit - reserve)
        trials = tuple(sorted(self._trials))
        outlook = Outlook(self._rooms, findings, self._batch, trials, largest)
        gaps = (*self._gaps, *self._further_gaps())
        state = State(devices, traces=traces, gaps=gaps, outlook=outlook)
        if largest and any(each.leaks for each in state.growth.values()):
            gap = Gap("The run leaks, so no batch size would go on fitting.")
            state = replace(state, outlook=replace(outlook, largest_batch=None), gaps=(*gaps, gap))
        notes = ("This is a prediction from a dry run, and not a recording.",)
        return Recording(state, partial(snapshot_of, self._first.traces, Snapshot({}, None, notes)))

    def _largest_batch(self) -> int | None:
        if self._batch is None or not self._rooms:
            return None
        try:
            largest = largest_batch(self._measure, self._batch)
        except NbtensorError as error:
            # A mask that is computed for this batch may be too large for that in another.
            sentence = f"No largest batch was found, since another size failed. {error}"
            self._gaps[Gap(sentence)] = None
            return None
        if largest is None:
            sentence = (
                f"No largest batch was found, since a batch of {max(self._trials).batch:,} "
                "still fits. Check that `run` uses its argument, and has enough data."
            )
            self._gaps[Gap(sentence)] = None
        return largest

    def _note_others(self, device: str, taken: int, spare: float) -> None:
        # What the run itself uses of that is in its peak already.
        if (others := taken - int(self._first.traces[device].live[0])) > spare:
            sentence = (
                f"It fits an empty GPU, but {format_bytes(others)} of {device} is held now by "
                "other tensors or processes. `%memory` shows them."
            )
            self._gaps[Gap(sentence)] = None

    def _measure(self, batch: int) -> Measurement:
        run: DryRun = self._first if batch == self._batch else self._runner(batch)
        self._gaps |= dict.fromkeys(run.gaps)
        reserves = {name: lasting_reserve(run.traces[name]) for name in self._rooms}
        shares = {
            name: reserves[name] / max(1, _limit(run.traces[name], room))
            for name, room in self._rooms.items()
        }
        fullest = max(shares, key=shares.__getitem__)
        live = run.traces[fullest].live
        self._trials.append(Trial(batch, int(live.max()), reserves[fullest], shares[fullest] <= 1))
        return Measurement(shares[fullest], live)

    def _further_gaps(self) -> Iterator[Gap]:
        traces = self._first.traces
        if not self._rooms:
            yield Gap("There is no GPU here to ask for its size. Give `capacity` to check the fit.")
        if any(map(ends_after_first_update, traces.values())):
            sentence = (
                "The run ends after its first update, so room was also kept for the optimizer's "
                "state and the gradients beside that peak. Take three steps for the true peak."
            )
            yield Gap(sentence, withholds_all_clear=False)
        if any(map(_has_uneven_steps, traces.values())):
            sentence = (
                "The steps differ in size, as with samples of random lengths. A longer batch needs "
                "more, so predict with the longest samples that you will train on."
            )
            yield Gap(sentence, withholds_all_clear=False)
        if self._runner.imitates_cuda:
            sentence = "This torch has no GPU, so CUDA was imitated. This is the rougher figure."
            yield Gap(sentence, withholds_all_clear=False)
        elif "cpu" in traces:
            sentence = (
                "The run stayed on the CPU, so for a GPU this is the rougher figure. Name "
                '"cuda" in it to follow CUDA\'s kernels, which works without a GPU too.'
            )
            yield Gap(sentence, withholds_all_clear=False)


def _has_uneven_steps(trace: Trace) -> bool:
    """Whether two steps make as many activations as each other, but of other sizes."""
    known = trace.attribution
    is_counted = (known.category == kinds.ACTIVATIONS) & (known.step >= 0)
    steps = known.step[is_counted]
    counts, sizes = np.bincount(steps), np.bincount(steps, trace.size[is_counted])
    return len({*zip(counts, sizes, strict=True)}) > len({*counts})


def _limit(trace: Trace, room: Room) -> int:
    """The bytes that the allocator may reserve for this trace."""
    if not ends_after_first_update(trace):
        return room.for_tensors
    # A second step would begin with these already in place.
    lasting = (kinds.OPTIMIZER, kinds.GRADIENTS)
    sizes = (trace.bytes_over_time(trace.attribution.category == each).max() for each in lasting)
    return room.for_tensors - int(sum(sizes))


def _figures(trace: Trace, peak_allocated: int, room: Room | None) -> DeviceMemory:
    return replace(
        totals(trace),
        reserved=trace.peak_reserved,
        peak=peak_allocated,
        peak_requested=int(trace.live.max()),
        fragmented=None,
        total=room.capacity if room else None,
    )


def _too_large(trace: Trace, room: Room, reserve: int, largest: int | None) -> Finding:
    """``trace`` was replayed within the room if that was possible, and otherwise with no limit."""
    moment = trace.peak_moment
    stack = trace.stacks[trace.stack[(trace.birth == moment).argmax()]]
    frame = calling_frame(stack)
    sizes = by_category(trace, moment)
    model = sum(sizes[kinds.CATEGORIES[each]] for each in range(kinds.OPTIMIZER + 1))
    wording = WouldNotFit.by_activations
    if trace.peak_reserved <= _limit(trace, room):
        wording = WouldNotFit.perhaps
    elif largest:
        wording = WouldNotFit.at_this_batch
    elif model > room.for_tensors:
        wording = WouldNotFit.by_the_model
    return wording(
        filename=frame.filename if frame else None,
        line=frame.line if frame else None,
        place=site_of(stack).place,
        moment=moment,
        peak=int(trace.live[moment]),
        reserved=reserve,
        room=max(0, _limit(trace, room)),
        capacity=room.capacity,
        model=model,
        largest=largest or None,
    )
