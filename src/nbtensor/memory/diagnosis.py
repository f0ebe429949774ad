"""What a trace says, in words: why an allocation failed, and what grows from step to step."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from nbtensor.core.numbers import format_bytes, format_share, plural
from nbtensor.core.summary import Finding
from nbtensor.memory import attribution as kinds
from nbtensor.memory.leaks import FEWEST_STEPS, Leak, kept_per_step, piled_up
from nbtensor.memory.notebook import TRACEBACK
from nbtensor.memory.oom_causes import Contents, Pressure, cause_of, explanation
from nbtensor.memory.segments import ROUNDING, SMALL_REQUEST, Block, Segment, fragmentation, rewind
from nbtensor.memory.stacks import BEFORE_THE_TRACE, site_of
from nbtensor.memory.strays import GARBAGE
from nbtensor.memory.trace import Oom, Trace

MOST_OOMS, _MOST_LEAKS = 3, 3
# Each takes a replay of the segments.
_MOST_CAUSES = 100
_STALE = re.compile(rf"{TRACEBACK}|{GARBAGE}|Out\[")


@dataclass(frozen=True, kw_only=True)
class TraceFinding(Finding):
    """``kind`` is an OOM's cause, or "oom" if that is unknown; or "leak", or "piled_up"."""

    explanation: str
    moment: int
    site: int | None = None


def segments_at(trace: Trace, moment: int) -> list[Segment]:
    """Exact at the end. Earlier, a block is taken to be its request rounded up."""
    if moment == trace.events:
        return sorted(trace.segments, key=lambda segment: segment.address)
    live = np.flatnonzero(trace.live_at(moment))
    live = live[np.argsort(trace.address[live])]
    columns = (each[live].tolist() for each in (trace.address, trace.size, trace.stack))
    blocks = [
        Block(address, -(-size // ROUNDING) * ROUNDING, size, stack, allocated=True)
        for address, size, stack in zip(*columns, strict=True)
    ]
    return rewind(trace.segments, [each for each in trace.changes if each.moment > moment], blocks)


def pressure_at(trace: Trace, oom: Oom) -> Pressure:
    if not trace.has_segments:
        return Pressure(
            oom.requested, int(trace.live[oom.moment]), 0, oom.free, has_allocator=False
        )
    segments, small = segments_at(trace, oom.moment), oom.requested <= SMALL_REQUEST
    reserved, cached, _, _ = fragmentation(segments)
    usable = [s for s in segments if (s.stream, s.small, s.private) == (oom.stream, small, False)]
    return Pressure(
        oom.requested,
        reserved - cached,
        cached,
        oom.free,
        trace.facts.get("capacity"),
        largest=fragmentation(usable).largest,
        private=fragmentation([each for each in segments if each.private]).free,
        is_expandable=any(each.expandable for each in segments),
    )


def ooms_with_causes(trace: Trace) -> list[Oom]:
    latest = [replace(e, cause=cause_of(pressure_at(trace, e))) for e in trace.ooms[-_MOST_CAUSES:]]
    return [*trace.ooms[:-_MOST_CAUSES], *latest]


def oom_finding(oom: Oom, pressure: Pressure, contents: Contents) -> TraceFinding:
    message = (
        f"out of memory: {format_bytes(oom.requested)} asked for at {site_of(oom.frames).place}"
    )
    words = explanation(pressure, contents)
    return TraceFinding(
        cause_of(pressure) or "oom", "error", message, explanation=words, moment=oom.moment
    )


def diagnose(trace: Trace, leaks: list[Leak]) -> list[TraceFinding]:
    ooms = (
        oom_finding(e, pressure_at(trace, e), _contents(trace, e.moment))
        for e in trace.ooms[-MOST_OOMS:]
    )
    # One kept graph holds what many lines allocated.
    by_holder: dict[object, list[Leak]] = defaultdict(list)
    for leak in leaks:
        by_holder[leak.holder or leak.site].append(leak)
    growth = [_leak_finding(trace, each) for each in list(by_holder.values())[:_MOST_LEAKS]]
    return [*ooms, *(growth or _pile_findings(trace))]


def _pile_findings(trace: Trace) -> list[TraceFinding]:
    """A function's own variable is gone by the end. Backpropagation through time looks the same."""
    if not (rows := piled_up(trace)).size:
        return []
    site = int(np.bincount(trace.site[rows], trace.size[rows]).argmax())
    steps, size = np.unique(trace.attribution.step[rows]).size, int(trace.size[rows].sum())
    message = f"{format_bytes(size)} of the peak piled up over {steps:,} steps"
    words = (
        f"Most is from {trace.sites[site].place}, and it was freed later. Unless one backward "
        "pass needs all those steps, keep .item() or .detach(), or use no_grad."
    )
    moment = trace.peak_moment
    return [TraceFinding("piled_up", "info", message, explanation=words, moment=moment, site=site)]


def stale_bytes(trace: Trace) -> int:
    """What was there before the recording, and only the notebook itself holds."""
    rows = [row for row, path in trace.attribution.holders.items() if _STALE.match(path)]
    return int(trace.size[rows][trace.birth[rows] == 0].sum())


def _contents(trace: Trace, moment: int) -> Contents:
    sites, live = trace.by_site(moment), int(trace.live[moment])
    if not live:
        return Contents()
    (site, held, _), known = sites[0], trace.attribution
    place = trace.sites[site].place
    origin = f"was {place}" if trace.sites[site] == BEFORE_THE_TRACE else f"is from {place}"
    words = f"The most, {format_share(held, live)}, {origin}."
    if known.is_inferred:
        return Contents(words)
    sizes = trace.size * trace.live_at(moment)
    model = sizes[known.category <= kinds.OPTIMIZER].sum()
    data = sizes[(known.category == kinds.OTHER) & (trace.birth == 0)].sum()
    return Contents(words, int(model), int(data), stale_bytes(trace))


def _leak_finding(trace: Trace, leaks: list[Leak]) -> TraceFinding:
    first, site = leaks[0], trace.sites[leaks[0].site]
    per_step, total = sum(each.bytes_per_step for each in leaks), sum(each.bytes for each in leaks)
    holder = f", held by {first.holder}" if first.holder else ""
    message = f"leak: {site.place} grows by {format_bytes(per_step)} a step{holder}"
    others = f", with that of {plural(len(leaks) - 1, 'more line')}" if leaks[1:] else ""
    words = f"{format_bytes(total)} from {first.steps:,} steps is still live at the end{others}."
    if any(each.through_graph for each in leaks):
        words += " It is kept by an autograd graph: keep .item() or .detach(), or use no_grad."
    elif first.through_view:
        words += " Each is a slice that keeps its whole tensor alive: keep a .clone() of it."
    elif first.holder:
        words += " Keep less of it, or clear that variable."
    else:
        words += " Something keeps these tensors, such as a list, or a loss with its graph."
    return TraceFinding(
        "leak", "warning", message, explanation=words, moment=trace.events, site=first.site
    )


def all_clear(trace: Trace) -> str:
    """What there is to say of leaks, where none was found."""
    known = trace.attribution
    seen = np.unique(known.step[known.step >= 0]).size
    if seen < FEWEST_STEPS:
        return f"too few steps to judge leaks: it takes {FEWEST_STEPS} that are certain"
    kept = kept_per_step(trace)
    aside = f", though about {format_bytes(kept)} of each is still live" if kept else ""
    return f"no leak in {seen:,} steps{aside}"
