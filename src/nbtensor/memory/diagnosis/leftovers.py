"""Finds the part of a peak that earlier calls of the model have left behind."""

from __future__ import annotations

import numpy as np

from nbtensor.core.finding_kinds.memory import CarriedOver, PiledUp
from nbtensor.core.summary import Finding
from nbtensor.memory.diagnosis.leaks import common_holder
from nbtensor.memory.snapshots import attribution as kinds
from nbtensor.memory.snapshots.stacks import calling_frame
from nbtensor.memory.snapshots.trace import Trace


def leftover_findings(trace: Trace) -> list[Finding]:
    """At most one note, for a trace that has no leak."""
    known = trace.attribution
    moment, name = trace.focus
    latest = known.call[trace.birth <= moment].max(initial=kinds.NO_STEP)
    is_earlier = (known.call != kinds.NO_STEP) & (known.call < latest)
    is_left = is_earlier & trace.live_at(moment) & (known.category == kinds.ACTIVATIONS)
    size = int(trace.size[is_left].sum())
    if known.is_inferred or not size or size < CarriedOver.SHARE * trace.live[moment]:
        return []
    site = int(np.bincount(trace.site[is_left], trace.size[is_left]).argmax())
    at_site = np.flatnonzero(is_left & (trace.site == site))
    frame = calling_frame(trace.stacks[trace.stack[at_site[-1]]])
    # A call without gradients leaves only its result.
    by_call = np.bincount(known.call[is_left] - known.call[is_left].min(), trace.size[is_left])
    calls = int((by_call >= PiledUp.LEAST_SHARE * by_call.max()).sum())
    is_awaited = any(each.call < latest <= each.used_in for each in trace.graphs)
    if is_awaited and calls < PiledUp.FEWEST_CALLS:
        return []
    # The same variable usually holds the same line's last result when the trace ends.
    labels = set(known.label[at_site].tolist())
    paths = [
        path
        for row, path in known.holders.items()
        if trace.site[row] == site and known.label[row] in labels
    ]
    wording = PiledUp.found if is_awaited else CarriedOver.found
    finding = wording(
        filename=frame.filename if frame else None,
        line=frame.line if frame else None,
        place=trace.sites[site].place,
        holder=common_holder(paths),
        calls=calls,
        size=size,
        when=name,
        moment=moment,
    )
    return [finding]
