"""What a trace says, in words: why an allocation failed, and what grows from step to step."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from nbtensor.core.numbers import format_bytes, format_share
from nbtensor.core.summary import Finding
from nbtensor.memory.segments import ROUNDING, SMALL_REQUEST, Block, Segment, fragmentation, rewind
from nbtensor.memory.stacks import site_of
from nbtensor.memory.trace import Oom, Trace
from nbtensor.sources.values import Array

MOST_OOMS, _MOST_GROWING = 3, 3
_FEWEST_STEPS, _MOST_STEPS = 4, 200


@dataclass(frozen=True, kw_only=True)
class TraceFinding(Finding):
    """``kind`` is fragmentation, exhausted, oversized, capped, oom (cause unknown), or growth."""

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


def diagnose(trace: Trace) -> list[TraceFinding]:
    return [*(_explain(trace, oom) for oom in trace.ooms[-MOST_OOMS:]), *_growing(trace)]


def _explain(trace: Trace, oom: Oom) -> TraceFinding:
    asked, live = oom.requested, int(trace.live[oom.moment])
    message = f"out of memory: {format_bytes(asked)} asked for at {site_of(oom.frames).place}"
    segments = segments_at(trace, oom.moment) if trace.has_segments else []
    reserved, cached, _, _ = fragmentation(segments)
    small = asked <= SMALL_REQUEST
    usable = [s for s in segments if (s.stream, s.small, s.private) == (oom.stream, small, False)]
    largest = fragmentation(usable).largest
    facts = [f"{format_bytes(live)} was live"]
    if trace.has_segments:
        facts.append(
            f"{format_bytes(cached)} cached (largest usable block {format_bytes(largest)})"
        )
    facts.append(f"{'an unknown amount' if oom.free is None else format_bytes(oom.free)} free")
    kind, verdict = _verdict(oom, max(reserved, live), cached, segments)
    if kind == "exhausted" and (sites := trace.by_site(oom.moment)) and live:
        site, held, _ = sites[0]
        verdict += f" The most, {format_share(held, live)}, is from {trace.sites[site].place}."
    explanation = f"{', '.join(facts[:-1])} and {facts[-1]}. {verdict} {_advice(kind, segments)}"
    return TraceFinding(kind, "error", message, explanation=explanation.strip(), moment=oom.moment)


def _verdict(oom: Oom, reserved: int, cached: int, segments: list[Segment]) -> tuple[str, str]:
    if oom.free is None:
        return "oom", "The snapshot doesn't say enough to tell why."
    if oom.requested > reserved + oom.free:
        return (
            "oversized",
            "Not fragmentation: the request alone is more than the process can have.",
        )
    if oom.requested > cached + oom.free:
        short = format_bytes(oom.requested - cached - oom.free)
        return "exhausted", f"Not fragmentation: even with no gaps it was {short} short."
    # A new segment is rounded up, by as much as 20 MiB.
    if oom.free >= oom.requested + 20 * 2**20 or not cached:
        return "capped", "Not fragmentation: the device had room."
    private = fragmentation([each for each in segments if each.private]).free
    note = f" {format_bytes(private)} of the cache is in private pools." if private else ""
    return "fragmentation", f"Fragmentation: there was enough in all, but not in one piece.{note}"


def _advice(kind: str, segments: list[Segment]) -> str:
    if kind == "fragmentation" and not any(segment.expandable for segment in segments):
        return (
            "Try PYTORCH_ALLOC_CONF=expandable_segments:True "
            "(PYTORCH_CUDA_ALLOC_CONF in older torch), or pad to fewer distinct shapes."
        )
    return {
        "fragmentation": "Try padding to fewer distinct shapes, or fewer streams and graphs.",
        "oversized": "Check the shapes on that line for a stray broadcast, or work in chunks.",
        "exhausted": "Try a smaller batch, activation checkpointing, bfloat16, or no_grad.",
        "capped": "Look for a limit, such as set_per_process_memory_fraction, or another process.",
    }.get(kind, "")


def _steps(trace: Trace) -> Array:
    """One moment in each step: from an annotation that recurs, or else an allocation that does."""
    ends = defaultdict(list)
    for span in trace.spans:
        ends[span.name.partition("#")[0]].append(span.stop)
    for name in ("ProfilerStep", "Optimizer.step"):
        if len(ends[name]) >= _FEWEST_STEPS:
            return np.sort(ends[name])
    born = np.flatnonzero(trace.birth > 0)
    order = born[np.argsort(trace.stack[born], kind="stable")]
    groups = np.split(trace.birth[order], np.flatnonzero(np.diff(trace.stack[order])) + 1)
    # The rarest that runs all through the trace is once a step; layers recur more often.
    for moments in sorted((each for each in groups if len(each) >= _FEWEST_STEPS), key=len):
        gaps = np.diff(moments)
        if gaps.sum() >= 0.6 * trace.events and gaps.max() <= 3 * np.median(gaps):
            return np.asarray(moments - 1)
    return np.empty(0, np.int64)


def _growing(trace: Trace) -> list[TraceFinding]:
    # The first step is left out: it makes gradients, optimizer state and workspaces.
    every = _steps(trace)[1:]
    if len(every) < _FEWEST_STEPS - 1:
        return []
    moments = every[:: -(-len(every) // _MOST_STEPS)]
    change = np.zeros((len(trace.sites), len(moments) + 1), np.int64)
    np.add.at(change, (trace.site, np.searchsorted(moments, trace.birth)), trace.size)
    np.subtract.at(change, (trace.site, np.searchsorted(moments, trace.death)), trace.size)
    held = change[:, :-1].cumsum(1)
    growth, total = np.diff(held), held[:, -1] - held[:, 0]
    # It need not rise in every step, but it must go on rising to the end.
    rises, third = growth > 0, -(-growth.shape[1] // 3)
    steady = (growth >= 0).all(1) & (rises.sum(1) >= min(3, growth.shape[1]))
    steady &= rises[:, :third].any(1) & rises[:, -third:].any(1) & (total >= 1024 * len(moments))
    steady &= total * 100 >= total[steady].max(initial=0)
    steps = int(np.searchsorted(every, moments[-1]))
    findings: list[TraceFinding] = []
    for site in sorted(np.flatnonzero(steady).tolist(), key=lambda site: -total[site]):
        message = f"{trace.sites[site].place} grows by {format_bytes(total[site] // steps)} a step"
        explanation = (
            f"It went from {format_bytes(held[site, 0])} to {format_bytes(held[site, -1])} "
            f"in {steps:,} steps."
        )
        if not findings:
            explanation += (
                " Something keeps these tensors, such as a list, or a loss with its graph (keep"
                " loss.item() instead). %memory names the variable."
            )
        findings.append(
            TraceFinding(
                "growth",
                "warning",
                message,
                explanation=explanation,
                moment=int(moments[-1]),
                site=site,
            )
        )
    return findings[:_MOST_GROWING]
