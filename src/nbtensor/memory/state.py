"""The facts behind a memory report. They hold no tensor, and none of a snapshot's raw data."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from nbtensor.core.numbers import format_bytes
from nbtensor.core.report import Gap, Report
from nbtensor.core.summary import Finding
from nbtensor.memory.devices import DeviceMemory, accelerators, process_memory
from nbtensor.memory.diagnosis.findings import diagnose, ooms_with_causes
from nbtensor.memory.diagnosis.imbalance import imbalance_findings
from nbtensor.memory.diagnosis.leaks import Growth, measure_growth
from nbtensor.memory.diagnosis.oom_causes import Contents, cause_of, oom_finding
from nbtensor.memory.diagnosis.oom_errors import failure_in
from nbtensor.memory.diagnosis.outcome import report_of_now, report_of_prediction, report_of_traces
from nbtensor.memory.holders.census import Census, category_of, take_census
from nbtensor.memory.holders.notebook import TRACEBACK, last_errors
from nbtensor.memory.holders.references import NotAHolder
from nbtensor.memory.live_frames import stack_of_error
from nbtensor.memory.prediction.outlook import Outlook
from nbtensor.memory.snapshots.attribution import OTHER
from nbtensor.memory.snapshots.trace import Oom, Trace


class LastOom(NamedTuple):
    oom: Oom
    findings: list[Finding]


@dataclass(frozen=True)
class State(NotAHolder):
    devices: dict[str, DeviceMemory] = field(default_factory=dict)
    census: Census = field(default_factory=Census)
    traces: dict[str, Trace] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    # The file that each traced device came from.
    files: dict[str, str] = field(default_factory=dict)
    # For `memory_summary`: the size of nbtensor's own cache, and the device that was asked for.
    cache_bytes: int | None = None
    only: str | None = None
    # For `memory_summary`, if the last error was an out-of-memory error.
    last_oom: LastOom | None = None
    # What a recording could not see of its program.
    gaps: tuple[Gap, ...] = ()
    # For a prediction.
    outlook: Outlook | None = None

    @property
    def is_now(self) -> bool:
        """Whether it describes the present moment, and not a recording or a snapshot."""
        return self.cache_bytes is not None

    @cached_property
    def growth(self) -> dict[str, Growth]:
        found = {name: measure_growth(name, trace) for name, trace in self.traces.items()}
        # A graph belongs to no device, so its nodes are reported only if nothing else explains it.
        told = {e.holder for each in found.values() for e in each.leaks if not e.nodes}
        for each in found.values():
            each.leaks[:] = [e for e in each.leaks if not (e.nodes and e.holder in told)]
            told |= {e.holder for e in each.leaks}
        return found

    @cached_property
    def findings(self) -> dict[str, list[Finding]]:
        found = {name: diagnose(e, self.growth[name].leaks) for name, e in self.traces.items()}
        peaks = {name: int(trace.live.max()) for name, trace in self.traces.items()}
        for name, trace in self.traces.items():
            if self.outlook:
                found[name] = self.outlook.findings[name] + found[name]
            if trace.ooms:
                found[name] += imbalance_findings(name, peaks, trace.ooms[-1].moment)
        return found

    @cached_property
    def report(self) -> Report:
        if self.is_now:
            return report_of_now(self.last_oom.findings if self.last_oom else [], self.census)
        findings = (finding for each in self.findings.values() for finding in each)
        if self.outlook:
            return report_of_prediction(self.outlook, self.growth, findings, self.gaps)
        return report_of_traces(self.traces, self.growth, findings, self.census, self.gaps)

    @cached_property
    def ooms(self) -> list[Oom]:
        recorded = [oom for trace in self.traces.values() for oom in ooms_with_causes(trace)]
        return [self.last_oom.oom] if self.last_oom else recorded

    @property
    def default_trace(self) -> int:
        """The position of the trace to show first: one with trouble, or the fullest."""
        ranks = [
            (bool(trace.ooms), bool(self.growth[name].leaks), trace.birth.any(), trace.live.max())
            for name, trace in self.traces.items()
        ]
        return ranks.index(max(ranks)) if ranks else 0


def _contents(census: Census, device: str) -> Contents:
    holders = [each for each in census.everyone if each.device == device and each.bytes]
    holders.sort(key=lambda each: -each.bytes)
    shares = ", ".join(f"`{each.name}` ({format_bytes(each.bytes)})" for each in holders[:3])
    sizes = census.categories(device, None)
    # The traceback holds what the failed step had made, which is not the user's data.
    pieces = (piece for each in holders if not each.hidden for piece in each.pieces)
    return Contents(
        holders=shares or None,
        model=sizes["parameters"] + sizes["gradients"] + sizes["optimizer"],
        data=sum(each.allocation.nbytes for each in pieces if category_of(each) == OTHER),
        stale=sum(each.bytes for each in holders if each.hidden and each.name != TRACEBACK),
    )


def finding_of_oom(error: BaseException, shell: Any) -> Finding | None:
    """The finding that explains an out-of-memory error, or None for any other error."""
    found = _last_oom([error], shell, take_census(shell), {})
    return found.findings[0] if found else None


def _last_oom(
    errors: list[BaseException], shell: Any, census: Census, devices: dict[str, DeviceMemory]
) -> LastOom | None:
    for error in errors:
        # An error whose traceback has been released is no longer reported.
        if error.__traceback__ and (failure := failure_in(error)):
            device, at = failure
            oom = Oom(at.asked, at.free, stack_of_error(error, shell), device, cause=cause_of(at))
            held = {name: each.allocated or 0 for name, each in devices.items()} | {device: at.live}
            finding = oom_finding(oom, at, _contents(census, device))
            return LastOom(oom, [finding, *imbalance_findings(device, held)])
    return None


def state_now(shell: Any, only: str | None, cache_bytes: int) -> State:
    """The present state of all devices in use, or of the one named ``only``.

    ``cache_bytes`` is the size of nbtensor's own cache.
    """
    census = take_census(shell)
    devices = accelerators({holder.device for holder in census.everyone})
    last_oom = _last_oom(last_errors(shell), shell, census, devices)
    devices["cpu"] = process_memory(sum(h.bytes for h in census.holders if h.device == "cpu"))
    if last_oom:
        devices = {last_oom.oom.device: DeviceMemory()} | devices
    devices = {
        name: replace(each, categories=census.categories(name, each.allocated))
        for name, each in devices.items()
    }
    if only:
        if only not in devices:
            raise ValueError(f"{only} is not in use; the devices in use are {', '.join(devices)}")
        devices = {only: devices[only]}
        census = replace(
            census, holders=tuple(each for each in census.holders if each.device == only)
        )
    return State(devices, census, cache_bytes=cache_bytes, only=only, last_oom=last_oom)
