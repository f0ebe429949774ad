"""The memory report as HTML and as text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from nbtensor.core import markup
from nbtensor.core.markup import ACCENT, TRACK, escape, mono, muted, row, tag
from nbtensor.core.numbers import clip, format_bytes, plural
from nbtensor.memory.devices import DeviceMemory
from nbtensor.memory.holders import Census, Holder

MOST_ROWS = 30
_CACHED = "#a9c7e8"
_GRID = (
    "display:grid;grid-template-columns:minmax(0,2fr) minmax(0,4fr) 70px minmax(0,2fr);gap:0 14px"
)


def _size(count: int | None) -> str:
    return "unknown" if count is None else format_bytes(count)


def _figures(name: str, device: DeviceMemory) -> list[str]:
    allocated, reserved, peak = map(_size, (device.allocated, device.reserved, device.peak))
    if name == "cpu":
        return [f"{allocated} in tensors and arrays", f"{reserved} process", f"peak {peak}"]
    return [f"{allocated} allocated", f"{reserved} reserved", f"peak {peak}"]


def _what(holder: Holder) -> str:
    if not holder.shares_with:
        return clip(holder.description, 100)
    others = ", ".join(holder.shares_with[:3]) + ", …" * (len(holder.shares_with) > 3)
    verb = "the rest counted" if holder.bytes else "counted"
    return clip(f"{holder.description}; {verb} under {others}", 160)


def shown_holders(census: Census, device: str) -> tuple[list[Holder], str | None]:
    """The largest holders on a device, and a line about any others."""
    holders = [holder for holder in census.holders if holder.device == device]
    rest = holders[MOST_ROWS:]
    if not holders:
        return [], "no variable holds memory here"
    more = f"{len(rest):,} more hold {format_bytes(sum(holder.bytes for holder in rest))}"
    return holders[:MOST_ROWS], more if rest else None


def _unfinished(census: Census) -> str | None:
    if not census.unfinished:
        return None
    names = clip(", ".join(census.unfinished), 120)
    return f"ran out of time in {plural(len(census.unfinished), 'variable')}: {names}"


def memory_text(devices: Mapping[str, DeviceMemory], census: Census) -> str:
    lines = []
    for name, device in devices.items():
        holders, note = shown_holders(census, name)
        width = max((len(holder.name) for holder in holders), default=0)
        lines.append(f"{name}  {', '.join(_figures(name, device))}")
        lines += [f"  {h.name:<{width}}  {format_bytes(h.bytes):>9}  {_what(h)}" for h in holders]
        lines += [f"  {note}"] if note else []
    return "\n".join(filter(None, [*lines, _unfinished(census)]))


def memory_html(devices: Mapping[str, DeviceMemory], census: Census, classes: str = "") -> str:
    parts = []
    for name, device in devices.items():
        holders, note = shown_holders(census, name)
        heading = row(
            [tag("b", escape(name)), muted(" · ".join(_figures(name, device)))], "nbt-head"
        )
        body = heading + _usage(name, device) + _table(holders) + (muted(note) if note else "")
        parts.append(tag("div", body, "max-width:760px;margin-bottom:6px"))
    if warning := _unfinished(census):
        parts.append(row([markup.pill(warning, "warning")]))
    return markup.frame("".join(parts), classes)


def _usage(name: str, device: DeviceMemory) -> str:
    if device.allocated is None or not device.reserved:
        return ""
    share = min(100, 100 * device.allocated / device.reserved)
    filled = tag("div", "", f"width:{share:.1f}%;height:10px;background-color:{ACCENT}")
    bar = tag("div", filled, f"background-color:{_CACHED};border-radius:3px;overflow:hidden")
    labels = (
        ("tensors and arrays", "rest of the process") if name == "cpu" else ("allocated", "cached")
    )
    legend = row(map(markup.swatch, (ACCENT, _CACHED), labels))
    return tag("div", bar + legend, "font-size:11px;margin-top:3px")


def _table(holders: Sequence[Holder]) -> str:
    if not holders:
        return ""
    largest = max(holder.bytes for holder in holders) or 1
    titles = [
        tag("span", title, "opacity:.65" + ";text-align:right" * (title == "bytes"), "nbt-sort")
        for title in ("variable", "holds", "bytes")
    ]
    rule = f"border-bottom:1px solid {TRACK};font-size:12px"
    rows = [tag("div", " ".join(titles), f"{_GRID};{rule}")]
    for holder in holders:
        width = f"{max(100 * holder.bytes / largest, 1) if holder.bytes else 0:.0f}%"
        bar_style = f"width:{width};height:7px;border-radius:2px;margin-top:7px"
        cells = [
            tag("span", mono(clip(holder.name, 60)), "overflow:hidden;text-overflow:ellipsis"),
            muted(_what(holder)),
            tag("span", format_bytes(holder.bytes), "text-align:right"),
            tag("div", "", f"{bar_style};background-color:{ACCENT}"),
        ]
        rows.append(tag("div", " ".join(cells), _GRID, "nbt-row"))
    return tag("div", "".join(rows), "", "nbt-table")
