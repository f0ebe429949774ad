"""Finds the lines whose memory, or whose autograd graph, keeps growing from step to step."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeGuard

import numpy as np

from nbtensor.core.finding_kinds.memory import MemoryLeak
from nbtensor.memory.diagnosis.samples import Lifetimes, Samples, samples_of
from nbtensor.memory.diagnosis.trends import Rise, accumulation, enlargement, pile_at
from nbtensor.memory.holders.strays import GARBAGE
from nbtensor.memory.snapshots import attribution as kinds
from nbtensor.memory.snapshots.stacks import calling_frame
from nbtensor.memory.snapshots.trace import Trace
from nbtensor.sources.values import Array

_GRAPH = ".grad_fn"
# L-BFGS fills these up to its `history_size`.
_BOUNDED_HISTORY = re.compile(r"\.state\[.*\b(old_dirs|old_stps|ro|al)\b")
_INDEX = r"\[[^\]]*\]"


@dataclass(frozen=True)
class Leak:
    """One line's growth. ``holder`` is the variable that keeps it, if one was found."""

    filename: str
    line: int
    bytes_per_step: int
    bytes: int
    # How many steps added to it.
    steps: int
    holder: str | None
    device: str
    place: str = field(default="", repr=False, compare=False)
    # The number of its site in the trace; None if it is only a graph's nodes that grow.
    site: int | None = field(default=None, repr=False, compare=False)
    # Where it is highest.
    moment: int = field(default=0, repr=False, compare=False)
    nodes: int = field(default=0, repr=False)
    through_graph: bool = field(default=False, repr=False)
    through_view: bool = field(default=False, repr=False)
    # Whether it is one tensor that gets larger, and not many that pile up.
    is_enlarged: bool = field(default=False, repr=False)
    # Whether it grows within a step, as in a validation loop, so that calls are counted instead.
    counts_calls: bool = field(default=False, repr=False)
    # Whether it was freed before the trace ended.
    is_freed: bool = field(default=False, repr=False)
    # How many steps lie between one addition and the next, and the bytes of one, if it is measured.
    period: int = field(default=1, repr=False)
    addition: int = field(default=0, repr=False)
    # Whether the holder was seen with few of the graphs, as a loop's own variable is.
    holds_only_the_latest: bool = field(default=False, repr=False)


class Growth(NamedTuple):
    """All that rises in one trace."""

    # The largest first.
    leaks: list[Leak]
    # Tensors that get larger with the model's input, or with the sequence that it generates.
    with_inputs: list[Leak]
    # The bytes that all lines together add in a step, if their total keeps rising.
    total_per_step: int = 0
    # How many steps were compared, and whether they are calls of the model.
    steps: int = 0
    counts_calls: bool = False


def measure_growth(device: str, trace: Trace) -> Growth:
    scales = samples_of(trace)
    if not scales:
        return Growth([], [])
    is_counted = ~_is_model_state(trace)
    leaks: dict[int | None, Leak] = {}
    with_inputs: dict[int | None, Leak] = {}
    total_per_step = 0
    counted = next((each for each in scales if each.size > MemoryLeak.FEWEST_STEPS), scales[-1])
    for samples in scales:
        items = samples.allocations
        rows = np.flatnonzero(is_counted & (items.first <= items.last))
        for group in _grouped(rows, trace.site):
            if not (leak := _growth_of_line(device, trace, samples, group)):
                continue
            if leak.is_freed and leak.bytes < MemoryLeak.HARMLESS * trace.live.max():
                rows = np.setdiff1d(rows, group)
            else:
                is_excused = leak.is_enlarged and _follows_inputs(trace, group)
                (with_inputs if is_excused else leaks).setdefault(leak.site, leak)
        totals = items.take(rows).totals(samples.size)
        # The first step also leaves what lasts once, such as a model and its last outputs.
        if samples is counted and samples.size > 2 and (rise := enlargement(totals[1:])):
            total_per_step = round(rise.usual / rise.period)
    for leak in _unused_graphs(device, trace, scales[-1]):
        leaks.setdefault(leak.site, leak)
    for leak in _garbage(device, trace):
        leaks.setdefault(leak.site, leak)
    found = sorted(leaks.values(), key=lambda each: -each.bytes)
    graphs = [leak for each in scales for leak in _growing_graphs(device, trace, each)]
    for leak in sorted(graphs, key=lambda each: each.holds_only_the_latest):
        found = _with_graph(found, leak)
    counts_calls = not counted.are_updates
    return Growth(found, [*with_inputs.values()], total_per_step, counted.size - 1, counts_calls)


def _grouped(rows: Array, keys: Array) -> list[Array]:
    """The rows, split by their keys. Groups too small to show a trend are left out."""
    rows = rows[np.argsort(keys[rows], kind="stable")]
    groups = np.split(rows, np.flatnonzero(np.diff(keys[rows])) + 1)
    return [each for each in groups if len(each) >= MemoryLeak.FEWEST_RISES]


def _is_model_state(trace: Trace) -> Array:
    """Marks gradients and optimizer state. Unfreezing layers adds to them, but once for each."""
    known = trace.attribution
    if known.is_inferred:
        return np.asarray(known.category <= kinds.OPTIMIZER)
    is_state = np.asarray(known.category == kinds.OPTIMIZER)
    for rows in _grouped(np.flatnonzero(is_state), known.label):
        # State that is made again and again for one module belongs to new optimizers.
        is_state[rows] = np.unique(known.step[rows]).size < MemoryLeak.FEWEST_RISES
    is_state |= known.category == kinds.GRADIENTS
    for row, path in known.holders.items():
        if path.endswith(".grad") or known.category[row] == kinds.GRADIENTS:
            is_state[row] = path.endswith(".grad")
    # A sparse gradient has no weight's size, and grows until it is cleared.
    of_weights = np.isin(trace.size, trace.size[known.category == kinds.PARAMETERS])
    is_state &= (known.category != kinds.GRADIENTS) | of_weights
    history = [row for row, path in known.holders.items() if _BOUNDED_HISTORY.search(path)]
    # Those that it has dropped since have no holder, but are of the same line.
    return np.asarray(is_state | np.isin(trace.site, trace.site[history]))


def _growth_of_line(device: str, trace: Trace, samples: Samples, rows: Array) -> Leak | None:
    items = samples.allocations.take(rows)
    if _is_large(pile := accumulation(items, samples.size)):
        return _leak(device, trace, samples, rows, pile)
    if _is_large(rise := enlargement(items.totals(samples.size))):
        return replace(_leak(device, trace, samples, rows, rise), is_enlarged=True)
    return None


def _is_large(rise: Rise | None) -> TypeGuard[Rise]:
    return rise is not None and rise.usual >= MemoryLeak.FEWEST_BYTES


def _without_passing(trace: Trace, rows: Array) -> Array:
    """The line's latest arguments may be alive too. They are unlike the rest, and are held by
    another variable or freed first."""
    holders = trace.attribution.holders
    if holder := common_holder([holders[row] for row in rows.tolist() if row in holders]):
        is_its_own = np.array(
            [holders.get(row, holder).startswith(holder) for row in rows.tolist()]
        )
        if is_its_own.sum() >= MemoryLeak.FEWEST_RISES > (~is_its_own).sum():
            rows = rows[np.isin(trace.size[rows], trace.size[rows[is_its_own]])]
    newest, others = rows[-1], rows[:-1]
    if len(others) < MemoryLeak.FEWEST_RISES or trace.size[newest] in trace.size[others]:
        return rows
    is_alike = np.unique(trace.size[others]).size < len(others)
    return others if is_alike and trace.death[newest] < trace.death[others].min() else rows


def _leak(device: str, trace: Trace, samples: Samples, rows: Array, rise: Rise) -> Leak:
    holders = trace.attribution.holders
    kept = _without_passing(trace, rows[samples.allocations.take(rows).live_at(rise.sample)])
    # A tensor that is replaced in each step may have been seen only in an earlier form.
    paths = [holders[row] for row in kept.tolist() if row in holders]
    paths = paths or [holders[row] for row in rows.tolist() if row in holders]
    # A variable that is one of many tensors, as a loop's own is, does not hold the others.
    if len(paths) == 1 < len(kept) - 1 and paths[0].isidentifier():
        paths = []
    frame = calling_frame(trace.stacks[trace.stack[kept[-1]]])
    site = int(trace.site[kept[0]])
    total = int(trace.size[kept].sum())
    return Leak(
        frame.filename if frame else "",
        frame.line if frame else 0,
        round(rise.usual / rise.period),
        total,
        rise.times,
        common_holder(paths),
        device,
        trace.sites[site].place,
        site,
        int(samples.moments[rise.sample]),
        through_graph=any(_GRAPH in path for path in paths),
        through_view=any(path.endswith(kinds.WHOLE_STORAGE) for path in paths),
        counts_calls=not samples.are_updates,
        period=rise.period,
        addition=rise.usual,
        is_freed=bool((trace.death[kept] <= trace.events).all()),
    )


def _follows_inputs(trace: Trace, rows: Array) -> bool:
    """Whether these tensors get larger because the model is given more, or generates more."""
    known = trace.attribution
    in_model = np.array([bool(each.module) for each in known.labels])[known.label]
    in_model = (in_model | known.is_inferred) & (known.category == kinds.ACTIVATIONS)
    is_training = any(each.name == kinds.BACKWARD for each in known.phases)
    if in_model[rows].all() and not is_training:
        return True

    def first_activations(row: int) -> int:
        sizes = trace.size[in_model & (known.call == known.call[row])]
        return int(sizes[: len(sizes) // 4 + 1].sum())

    _, firsts = np.unique(known.call[rows], return_index=True)
    early, middle, late = map(first_activations, rows[firsts[[0, len(firsts) // 2, -1]]])
    return early <= middle <= late and early < late


def _unused_graphs(device: str, trace: Trace, samples: Samples) -> Iterator[Leak]:
    """What piles up in graphs that no backward pass uses. It is waste, even if it is reset."""
    unused = samples.graphs.take(np.array([e.used_in < 0 for e in trace.graphs], bool))
    totals = unused.totals(samples.size)
    at = len(totals) - 1 - int(totals[::-1].argmax())
    births = np.unique(unused.first[unused.live_at(at)])
    if len(births) < MemoryLeak.FEWEST_RISES:
        return
    items = samples.allocations
    is_saved = np.isin(items.first, births) & items.live_at(at)
    is_saved &= trace.attribution.category == kinds.ACTIVATIONS
    for rows in _grouped(np.flatnonzero(is_saved), trace.site):
        if _is_large(pile := pile_at(items.take(rows), at)):
            leak = _leak(device, trace, samples, rows, pile)
            if leak.through_graph or not leak.holder:
                yield replace(leak, through_graph=True)


def _garbage(device: str, trace: Trace) -> Iterator[Leak]:
    """What a line has left behind again and again in reference cycles. This needs no steps."""
    holders = trace.attribution.holders
    rows = np.array([row for row, path in holders.items() if path.startswith(GARBAGE)], np.int64)
    for group in _grouped(rows[trace.birth[rows] > 0], trace.site):
        frame = calling_frame(trace.stacks[trace.stack[group[0]]])
        times = int(np.bincount(trace.stack[group]).max())
        total = int(trace.size[group].sum())
        if frame and times >= MemoryLeak.FEWEST_RISES and total >= times * MemoryLeak.FEWEST_BYTES:
            site = int(trace.site[group[0]])
            figures = (total // times, total, times, GARBAGE, device)
            yield Leak(frame.filename, frame.line, *figures, frame.place, site, trace.events)


def _growing_graphs(device: str, trace: Trace, samples: Samples) -> Iterator[Leak]:
    """The lines whose results keep more and more autograd nodes alive."""
    by_line = defaultdict(list)
    for number, graph in enumerate(trace.graphs):
        by_line[graph.filename, graph.line].append(number)
    for numbers in map(np.array, by_line.values()):
        items: Lifetimes = samples.graphs.take(numbers)
        if rise := accumulation(items, samples.size):
            kept = [trace.graphs[each] for each in numbers[items.live_at(rise.sample)]]
            holder = common_holder([each.holder for each in kept if each.holder])
            earlier = kept[: len(kept) // 2]
            yield Leak(
                kept[-1].filename,
                kept[-1].line,
                0,
                0,
                rise.times,
                holder,
                device,
                kept[-1].place,
                moment=int(samples.moments[rise.sample]),
                period=rise.period,
                nodes=sum(each.nodes for each in kept),
                through_graph=True,
                counts_calls=not samples.are_updates,
                is_freed=not items.live_at(samples.size - 1).any(),
                holds_only_the_latest=not (
                    holder and any(e.holder.startswith(holder) for e in earlier)
                ),
            )


def _with_graph(leaks: list[Leak], graph: Leak) -> list[Leak]:
    """Adds a growing graph as a leak, unless it explains tensors that are among them already."""

    def is_its_own(leak: Leak) -> bool:
        is_alike = not graph.holder or graph.holds_only_the_latest
        return leak.holder in (None, graph.holder) or (leak.through_graph and is_alike)

    if not any(map(is_its_own, leaks)):
        return [*leaks, graph]
    return [
        replace(each, through_graph=True, holder=each.holder or graph.holder)
        if is_its_own(each)
        else each
        for each in leaks
    ]


def common_holder(paths: list[str]) -> str | None:
    """The start that most paths share, such as "history" for "history[3].grad_fn" and others."""
    if not paths:
        return None
    paths = [each.removesuffix(kinds.WHOLE_STORAGE).partition(_GRAPH)[0] for each in paths]
    # The keys of a saved state dict differ, so paths are compared up to their first index.
    starts = Counter(each.partition("[")[0] for each in paths)
    ((start, _),) = starts.most_common(1)
    alike = [re.split(f"({_INDEX})", each) for each in paths if each.partition("[")[0] == start]
    steps = []
    for position in itertools.count():
        choices = Counter(each[position] for each in alike if len(each) > position)
        step, count = choices.most_common(1)[0] if choices else ("", 0)
        if 2 * count <= len(alike):
            break
        steps.append(step)
    return "".join(steps)
