"""The memory cell."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from nbtensor.core.errors import BadRequestError
from nbtensor.live import host
from nbtensor.live.protocol import Json
from nbtensor.memory.devices import DeviceMemory, accelerators, device_name, process_memory
from nbtensor.memory.holders import Census, notebook_roots, take_census
from nbtensor.views.memory_card import memory_html, memory_text, shown_holders
from nbtensor.views.output import Bundle, live_bundle


class MemoryReport:
    """Memory at one moment: ``devices`` by name, and ``holders``, largest first.

    It holds no tensor. ``str()`` gives the text report.
    """

    def __init__(self, devices: dict[str, DeviceMemory], census: Census, only: str | None) -> None:
        self.devices = devices
        self.holders = list(census.holders)
        self._census, self._only = census, only

    def __repr__(self) -> str:
        return memory_text(self.devices, self._census)

    def _repr_mimebundle_(self, **_: object) -> Bundle:
        render = partial(memory_html, self.devices, self._census)
        if (transport := host.transport()) == "none":
            return {"text/plain": repr(self), "text/html": render()}
        return live_bundle(repr(self), render, _MemoryResponder(self), transport)


def memory_summary(device: Any = None) -> MemoryReport:
    """What fills each device in use, or only ``device``, and which variables hold it."""
    only = None if device is None else device_name(device)
    shell, main = host.shell(), vars(sys.modules["__main__"])
    census = take_census(list(notebook_roots(shell, main)), shell.user_ns if shell else main)
    devices = accelerators({holder.device for holder in census.holders})
    devices["cpu"] = process_memory(sum(h.bytes for h in census.holders if h.device == "cpu"))
    if only:
        if only not in devices:
            raise ValueError(f"{only} is not in use; the devices in use are {', '.join(devices)}")
        holders = tuple(holder for holder in census.holders if holder.device == only)
        devices, census = {only: devices[only]}, Census(holders, census.unfinished)
    return MemoryReport(devices, census, only)


class _MemoryResponder:
    def __init__(self, report: MemoryReport) -> None:
        self._report = report
        self._refreshed = False
        self.nbytes = 4096 + 512 * len(report.holders)

    def respond(self, method: str, params: Json) -> Json:
        if method == "refresh":
            self._report, self._refreshed = memory_summary(self._report._only), True
        elif method != "open":
            raise BadRequestError(f"a memory view has no method {method!r}")
        devices, census = self._report.devices, self._report._census
        tables = [shown_holders(census, name)[0] for name in devices]
        return {
            "kind": "memory",
            "card": memory_html(devices, census) if self._refreshed else None,
            "tables": [[[h.name, h.description, h.bytes] for h in rows] for rows in tables if rows],
        }
