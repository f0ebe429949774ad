"""The counters of each device in use. Reading them starts no device and allocates nothing."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class DeviceMemory:
    """Bytes, or None if unknown.

    The CPU has no allocator to ask. There, ``allocated`` is the arrays that variables hold,
    ``reserved`` is the process's resident memory, and ``peak`` is the peak of that.
    """

    allocated: int | None = None
    reserved: int | None = None
    peak: int | None = None
    peak_requested: int | None = None


def device_name(device: Any) -> str:
    """The name of a device given as torch takes it: an index, a string or a torch.device."""
    name = f"cuda:{device}" if type(device) is int else str(device)
    if not re.fullmatch(r"(cpu|cuda|xpu|mps)(:\d+)?", name):
        raise ValueError(f"{name!r} is no device; give one such as 'cpu', 'cuda' or 'cuda:1'")
    if name.startswith("cpu") or ":" in name:
        return "cpu" if name.startswith("cpu") else name
    backend = _started_backend(name)
    return f"{name}:{backend.current_device() if backend else 0}"


def _started_backend(kind: str) -> Any:
    """torch.cuda or torch.xpu, if the user has started it. Most of their calls would start it."""
    backend = getattr(sys.modules.get("torch"), kind, None) if kind in ("cuda", "xpu") else None
    return backend if backend is not None and backend.is_initialized() else None


def accelerators(held: set[str]) -> dict[str, DeviceMemory]:
    """The devices that have or had memory reserved, and those in ``held``."""
    devices = {name: DeviceMemory() for name in sorted(held - {"cpu"})}
    for kind in ("cuda", "xpu"):
        backend = _started_backend(kind)
        for index in range(backend.device_count() if backend else 0):
            try:
                stats = backend.memory_stats(index)
            except RuntimeError:
                # A pluggable allocator keeps no statistics.
                continue
            if stats.get("reserved_bytes.all.peak"):
                devices[f"{kind}:{index}"] = DeviceMemory(
                    stats.get("allocated_bytes.all.current"),
                    stats.get("reserved_bytes.all.current"),
                    stats.get("allocated_bytes.all.peak"),
                )
    if "mps:0" in devices:
        mps = sys.modules["torch"].mps
        devices["mps:0"] = DeviceMemory(
            mps.current_allocated_memory(), mps.driver_allocated_memory()
        )
    return devices


def process_memory(held: int) -> DeviceMemory:
    import psutil

    info = psutil.Process().memory_info()
    if sys.platform == "win32":
        peak = info.peak_wset
    else:
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return DeviceMemory(held, info.rss, max(peak, info.rss))
