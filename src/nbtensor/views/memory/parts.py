"""Pieces that the memory cards share: figures, bars and rows."""

from __future__ import annotations

from nbtensor.core.numbers import format_bytes
from nbtensor.memory.devices import DeviceMemory
from nbtensor.render import markup
from nbtensor.render.grid import text_cell
from nbtensor.render.markup import TRACK, escape, muted, row, tag

WIDTH = 720
_COLOURS = {
    "allocated": "#2f6fb7",
    "tensors and arrays": "#2f6fb7",
    "cached": "#a9c7e8",
    "rest of the process": "#a9c7e8",
    "fragmented": "#e8b04b",
    "other processes and driver": "#9aa0a8",
    "free": TRACK,
}


def size(count: int | None) -> str:
    return "unknown" if count is None else format_bytes(count)


def signed(change: int) -> str:
    sign = "+" if change > 0 else "−" if change else ""
    return sign + format_bytes(abs(change))


def figures(device: DeviceMemory) -> list[str]:
    allocated, reserved, peak = map(size, (device.allocated, device.reserved, device.peak))
    if device.backend == "process":
        return [f"{allocated} in tensors and arrays", f"{reserved} process", f"peak {peak}"]
    if device.peak_requested is not None:
        rest = [f"{reserved} reserved"] if device.reserved is not None else []
        return [
            f"peak {size(device.peak_requested)} requested",
            f"{allocated} allocated at the end",
            *rest,
        ]
    words = [f"{allocated} allocated", f"{reserved} reserved", f"peak {peak}"]
    return [device.backend, *words] if device.backend else words


def shares(device: DeviceMemory) -> dict[str, int | None]:
    """What the bar is made of. None is unknown."""
    allocated, reserved, free = device.allocated, device.reserved, device.free
    if allocated is None or reserved is None:
        return {}
    if device.backend == "process":
        return {
            "tensors and arrays": allocated,
            "rest of the process": max(0, reserved - allocated),
        }
    others = (
        None if free is None or device.total is None else max(0, device.total - free - reserved)
    )
    return {
        "allocated": allocated,
        "cached": max(0, reserved - allocated - (device.fragmented or 0)),
        "fragmented": device.fragmented,
        "other processes and driver": others,
        "free": free,
    }


def usage_bar(device: DeviceMemory) -> str:
    parts = shares(device)
    known = {name: count for name, count in parts.items() if count is not None}
    if not any(known.values()):
        return ""
    whole = sum(known.values())
    pieces = "".join(
        tag("div", "", f"width:{100 * count / whole:.2f}%;background-color:{_COLOURS[name]}")
        for name, count in known.items()
    )
    bar = tag("div", pieces, "display:flex;height:10px;border-radius:3px;overflow:hidden")
    legend = [markup.swatch(_COLOURS[name], f"{name} {size(n)}") for name, n in known.items()]
    unknown = [name for name in parts if name not in known]
    legend.append(muted(f"unknown: {'; '.join(unknown)}") if unknown else "")
    return tag("div", bar + row(legend), "font-size:11px;margin-top:3px")


def site_cell(place: str, source: str) -> str:
    code = tag("span", escape(place), f"{markup.MONO};margin-right:8px")
    return text_cell(f"{code} {muted(source)}")
