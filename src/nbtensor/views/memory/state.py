"""All that a memory card is made from. It holds no tensor, and none of a snapshot's raw data."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from nbtensor.live import host
from nbtensor.live.registry import registry
from nbtensor.memory.devices import DeviceMemory, accelerators, process_memory
from nbtensor.memory.diagnosis import TraceFinding, diagnose
from nbtensor.memory.holders import Census, take_census
from nbtensor.memory.trace import Trace


@dataclass(frozen=True)
class State:
    devices: dict[str, DeviceMemory] = field(default_factory=dict)
    census: Census = field(default_factory=Census)
    traces: dict[str, Trace] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    # The file that each traced device came from.
    files: dict[str, str] = field(default_factory=dict)
    # For a reading of now: nbtensor's own cache, and the one device that was asked for.
    cache_bytes: int | None = None
    only: str | None = None

    @property
    def is_now(self) -> bool:
        return self.cache_bytes is not None

    @cached_property
    def findings(self) -> dict[str, list[TraceFinding]]:

        return {name: diagnose(trace) for name, trace in self.traces.items()}

    @property
    def default_trace(self) -> int:
        """The traced device to show first: one that failed, or else the fullest."""
        ranks = [(bool(trace.ooms), int(trace.live.max())) for trace in self.traces.values()]
        return ranks.index(max(ranks)) if ranks else 0


def state_now(only: str | None) -> State:
    census = take_census(host.shell())
    devices = accelerators({holder.device for holder in census.holders})
    devices["cpu"] = process_memory(sum(h.bytes for h in census.holders if h.device == "cpu"))
    if only:
        if only not in devices:
            raise ValueError(f"{only} is not in use; the devices in use are {', '.join(devices)}")
        holders = tuple(holder for holder in census.holders if holder.device == only)
        devices = {only: devices[only]}
        census = Census(holders, census.unfinished, census.only_hidden)
    return State(devices, census, cache_bytes=registry.copy_bytes, only=only)
