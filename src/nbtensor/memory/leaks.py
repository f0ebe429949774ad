"""Memory from several earlier steps that is still live at the end, and was still piling up."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from nbtensor.memory import attribution as kinds
from nbtensor.memory.stacks import calling_frame
from nbtensor.memory.trace import Trace
from nbtensor.sources.values import Array

FEWEST_STEPS = 4
# Below the first, a step's leftovers never matter. Without a graph they must reach the second,
# or this share of its activations: people do collect losses and predictions.
_FEWEST_BYTES, _PLAINLY_LARGE, _SHARE = 2**10, 2**18, 0.02
_GRAPH, _INDEX = ".grad_fn", r"\[[^\]]*\]"


@dataclass(frozen=True)
class Leak:
    """One line's allocations. ``holder`` is the variable that keeps them, if one was found."""

    filename: str
    line: int
    bytes_per_step: int
    bytes: int
    # How many steps left something.
    steps: int
    holder: str | None
    device: str
    through_graph: bool = field(repr=False)
    site: int = field(repr=False, compare=False)
    through_view: bool = field(default=False, repr=False)


def _kept(trace: Trace) -> Array:
    """Which allocations of a step are live at the end, and no part of the model."""
    known = trace.attribution
    kept: Array = trace.live_at(trace.events) & (known.step != kinds.NO_STEP)
    # Gradients and optimizer state come step by step when layers are unfrozen, but only once.
    kept &= known.category != kinds.OPTIMIZER
    kept[[row for row, path in known.holders.items() if path.endswith(".grad")]] = False
    if known.is_inferred:
        kept &= known.category > kinds.OPTIMIZER
    return kept


def kept_per_step(trace: Trace) -> int:
    """What a usual step has left, if that is worth a word; also where it is no leak."""
    kept, known = _kept(trace), trace.attribution
    usual = int(np.median(np.bincount(known.step[kept], trace.size[kept], known.steps)))
    return usual if usual >= _FEWEST_BYTES else 0


def piled_up(trace: Trace) -> Array:
    """The activations of earlier steps that make most of the peak, and are freed later."""
    known, peak = trace.attribution, trace.peak_moment
    latest = known.step[trace.birth <= peak].max(initial=kinds.NO_STEP)
    is_earlier = (known.step != kinds.NO_STEP) & (known.step < latest)
    is_freed = trace.live_at(peak) & ~trace.live_at(trace.events)
    rows = np.flatnonzero(is_earlier & is_freed & (known.category == kinds.ACTIVATIONS))
    is_most = 2 * trace.size[rows].sum() > trace.live[peak]
    return rows if is_most and np.unique(known.step[rows]).size >= FEWEST_STEPS else rows[:0]


def find_leaks(device: str, trace: Trace) -> list[Leak]:
    """Largest first."""
    rows = np.flatnonzero(_kept(trace))
    rows = rows[np.argsort(trace.site[rows], kind="stable")]
    groups = np.split(rows, np.flatnonzero(np.diff(trace.site[rows])) + 1) if rows.size else []
    leaks = (_leak(device, trace, each) for each in groups)
    return sorted(filter(None, leaks), key=lambda each: -each.bytes)


def _leak(device: str, trace: Trace, rows: Array) -> Leak | None:
    known = trace.attribution
    steps, site = np.unique(known.step[rows]), int(trace.site[rows[0]])
    if np.count_nonzero(steps < known.steps - 1) < FEWEST_STEPS - 1:
        return None
    # A line may also make what lasts once, such as a model, beside a few bytes in each step.
    by_step = np.bincount(np.searchsorted(steps, known.step[rows]), trace.size[rows])
    usual, total = np.median(by_step), int(trace.size[rows].sum())
    paths = [known.holders[row] for row in rows.tolist() if row in known.holders]
    through_graph = any(_GRAPH in path for path in paths)
    if usual < _FEWEST_BYTES or not _piles_up(trace, rows, site):
        return None
    if not (through_graph or (_is_large(trace, usual) and _goes_on(steps, known.steps))):
        return None
    frame = calling_frame(trace.stacks[trace.stack[rows[-1]]])
    filename, line = (frame.filename, frame.line) if frame else ("", 0)
    per_step = total // len(steps)
    holder = _holder([each.removesuffix(kinds.WHOLE_STORAGE) for each in paths])
    through_view = any(each.endswith(kinds.WHOLE_STORAGE) for each in paths)
    return Leak(
        filename,
        line,
        per_step,
        total,
        len(steps),
        holder,
        device,
        through_graph,
        site,
        through_view,
    )


def _piles_up(trace: Trace, rows: Array, site: int) -> bool:
    """A buffer of fixed length also holds earlier steps, but frees one for each that it takes."""
    oldest, step = trace.attribution.step[rows].min(), trace.attribution.step
    later = trace.birth[step > oldest].min()
    displaced = (trace.site == site) & (step < oldest - 1) & (trace.death > later)
    return bool(trace.size[displaced].sum() < trace.size[rows].sum() / 4)


def _is_large(trace: Trace, per_step: float) -> bool:
    known = trace.attribution
    made = (known.category == kinds.ACTIVATIONS) & (trace.birth > 0)
    steps = max(1, len(np.unique(known.step[made])))
    return bool(per_step >= min(_PLAINLY_LARGE, _SHARE * trace.size[made].sum() / steps))


def _goes_on(steps: Array, count: int) -> bool:
    """A cache fills early, and then stops."""
    return bool(count - 1 - steps[-1] <= max(np.diff(steps).max(), count / 3))


def _holder(paths: list[str]) -> str | None:
    """The start that most of these share, such as "history" of "history[3].grad_fn"."""
    if not paths:
        return None
    alike = defaultdict(list)
    for path in (each.partition(_GRAPH)[0] for each in paths):
        alike[re.sub(_INDEX, "[]", path)].append(re.split(f"({_INDEX})", path))
    columns = zip(*max(alike.values(), key=len), strict=False)
    return "".join(each[0] for each in itertools.takewhile(lambda e: len(set(e)) == 1, columns))
