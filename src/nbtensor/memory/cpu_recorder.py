"""Records the CPU's tensor allocations with torch's profiler, as a snapshot's events."""

from __future__ import annotations

import os
import re
import time
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

import psutil
import torch

from nbtensor.memory.lines import MOST_LINES, LineTracer, plain_frame
from nbtensor.memory.snapshot import Recorded
from nbtensor.memory.trace import Event

_FAILED = re.compile(r"DefaultCPUAllocator: .*you tried to allocate (\d+) bytes")
_BACKWARD = "autograd::engine::evaluate_function: "


class _Change(NamedTuple):
    time_ns: int
    address: int
    # Negative for a free.
    size: int
    # The outermost operator, and a time well within it.
    operator: str
    during_ns: int


class CpuRecorder:
    def __init__(self, shell: Any) -> None:
        self._shell, self._tracer = shell, LineTracer()
        self._profiler: Any = None
        self.notes: list[str] = []

    def start(self) -> None:
        if torch._C._autograd._profiler_enabled():
            self.notes.append("the CPU was not recorded, because a profiler is running already")
            return
        # Kineto reads this once, as it first starts, and otherwise prints lines of its own.
        quiet = "KINETO_LOG_LEVEL" not in os.environ
        os.environ.setdefault("KINETO_LOG_LEVEL", "6")
        try:
            self._profiler = torch.autograd.profiler.profile(profile_memory=True, use_kineto=True)
            self._profiler.__enter__()
        finally:
            if quiet:
                del os.environ["KINETO_LOG_LEVEL"]
        self._tracer.start()

    def stop(self, error: BaseException | None) -> dict[str, Recorded]:
        self._tracer.stop()
        if self._profiler is None:
            return {}
        if not torch._C._autograd._profiler_enabled():
            self.notes.append("the CPU's recording was lost: a profiler started within it")
            return {}
        self._profiler.__exit__(None, None, None)
        if not self._tracer.active:
            self.notes.append("lines were not recorded, because a debugger or tracer is running")
        if self._tracer.overflowed:
            self.notes.append(f"only the first {MOST_LINES:,} lines that ran were recorded")
        annotations: list[Event] = []
        changes = sorted(
            _changes(self._profiler.kineto_results.experimental_event_tree(), annotations)
        )
        self._profiler = None
        events, live = self._events(changes)
        events += self._failure(error)
        return {"cpu": Recorded([_segment(event) for event in live], events, annotations)}

    def _events(self, changes: list[_Change]) -> tuple[list[Event], list[Event]]:
        stacks = self._tracer.stacks(self._shell)
        frames: dict[tuple[int, str], list[dict[str, Any]]] = {}
        events: list[Event] = []
        live: dict[int, Event] = {}
        for time_ns, address, size, operator, during_ns in changes:
            event = {"addr": address, "size": abs(size), "stream": 0, "time_us": time_ns // 1000}
            if size > 0:
                key = (self._tracer.node_at(during_ns), operator)
                if key not in frames:
                    inner = [{"filename": "", "line": 0, "name": operator}] if operator else []
                    frames[key] = inner + stacks[key[0]]
                live[address] = event | {"action": "alloc", "frames": frames[key]}
                events.append(live[address])
            # Of older tensors the profiler reports only some frees, and those with stale sizes.
            elif live.pop(address, None):
                events += [
                    event | {"action": each} for each in ("free_requested", "free_completed")
                ]
        return events, list(live.values())

    def _failure(self, error: BaseException | None) -> list[Event]:
        failed = isinstance(error, RuntimeError) and _FAILED.search(str(error))
        if not (error and failed):
            return []
        frames = [
            plain_frame(frame.f_code.co_filename, line, frame.f_code.co_name, self._shell)
            for frame, line in traceback.walk_tb(error.__traceback__)
        ]
        oom = {"action": "oom", "size": int(failed[1]), "stream": 0, "frames": frames[::-1]}
        free, now = psutil.virtual_memory().available, time.time_ns() // 1000
        return [oom | {"device_free": free, "time_us": now}]


def _changes(roots: list[Any], annotations: list[Event]) -> Iterator[_Change]:
    kinds, scopes = torch._C._profiler._EventType, torch._C._profiler.RecordScope
    waiting = [(root, "", 0) for root in roots]
    while waiting:
        event, operator, during_ns = waiting.pop()
        tag = event.tag
        if tag == kinds.Allocation:
            fields, now = event.extra_fields, event.start_time_ns
            if fields.device.type == "cpu" and fields.alloc_size:
                yield _Change(now, fields.ptr, fields.alloc_size, operator, during_ns or now)
            continue
        if tag == kinds.TorchOp and not operator:
            start, end = event.start_time_ns, event.end_time_ns
            if event.extra_fields.scope == scopes.USER_SCOPE:
                annotations += [
                    {"stage": stage, "name": event.name, "device": 0, "time_us": at // 1000}
                    for stage, at in (("START", start), ("END", max(start, end)))
                ]
            elif event.name.startswith(("aten::", _BACKWARD)):
                # The two clocks differ by less than an operator takes.
                operator, during_ns = event.name.removeprefix(_BACKWARD), (start + end) // 2
        waiting += [(child, operator, during_ns) for child in event.children]


def _segment(allocation: Event) -> Event:
    """The CPU has no segments, but torch's tools need each live block to lie in one."""
    address, size = allocation["addr"], allocation["size"]
    block = {"address": address, "size": size, "requested_size": size, "state": "active_allocated"}
    sizes = dict.fromkeys(("total_size", "allocated_size", "active_size", "requested_size"), size)
    return {
        "device": 0,
        "address": address,
        "stream": 0,
        "segment_type": "large",
        "segment_pool_id": (0, 0),
        "is_expandable": False,
        "frames": [],
        "blocks": [block | {"frames": allocation["frames"]}],
        **sizes,
    }
