"""What a prediction adds to a memory card: the fit on the device, and the largest batch."""

from __future__ import annotations

from nbtensor.core.numbers import format_bytes
from nbtensor.memory.devices import DeviceMemory
from nbtensor.memory.prediction.outlook import Outlook, Room
from nbtensor.pictures import batch_curve
from nbtensor.render import markup
from nbtensor.render.grid import MUTED, Grid, Heading, number_cell, text_cell
from nbtensor.render.markup import muted, row, tag
from nbtensor.views.memory import parts

_WIDTH = 280
_HEIGHT = 120
_MOST_ROWS = 6
_NOTE = "font-size:11px;line-height:16px"
_TRIALS = Grid(
    Heading("batch", "60px"),
    Heading("peak", "70px"),
    Heading("reserved", "70px"),
    Heading("", "80px"),
)


def figures(device: DeviceMemory, outlook: Outlook) -> list[str]:
    """The words of a device's heading."""
    batch = "" if outlook.batch is None else f" at a batch of {outlook.batch:,}"
    return [
        f"predicted peak {parts.size(device.peak_requested)}{batch}",
        f"{parts.size(device.reserved)} reserved",
    ]


def set_aside_text(room: Room) -> str:
    shares = {
        "what programs use now": room.in_use,
        "CUDA's context": room.context,
        "kernels' workspace": room.workspace,
    }
    listed = " and ".join(
        f"{format_bytes(size)} for {name}" for name, size in shares.items() if size
    )
    return (
        f"{'On a GPU of' if room.context else 'Of the'} {format_bytes(room.capacity)}, "
        f"{format_bytes(room.for_tensors)} is left for tensors after setting aside {listed}."
    )


def fit_html(device: DeviceMemory, room: Room | None) -> str:
    if room is None:
        return ""
    note = tag("div", muted(set_aside_text(room)), _NOTE)
    return parts.shares_bar(room.shares(device), "") + note


def _verdict(outlook: Outlook) -> str:
    room = min(outlook.rooms.values(), key=lambda each: each.capacity)
    capacity = f"{'a GPU of ' if room.context else ''}{format_bytes(room.capacity)}"
    if outlook.largest_batch is None:
        return "Reserved memory against the batch size"
    if not outlook.largest_batch:
        return f"Not even a batch of 1 fits in {capacity}"
    return f"The largest batch that fits in {capacity} is {outlook.largest_batch:,}"


def _why_sooner(outlook: Outlook) -> list[str]:
    room = min(each.for_tensors for each in outlook.rooms.values())
    if all(each.fits or each.peak > room for each in outlook.trials):
        return []
    return ["A batch fits if the allocator has room for all that it reserves, its cache included."]


def batches_text(outlook: Outlook) -> list[str]:
    if not outlook.trials:
        return []
    trials = (
        f"  batch {each.batch:>7,}  peak {format_bytes(each.peak):>9}"
        + f"  reserved {format_bytes(each.reserved):>9}"
        + ("" if each.fits else "  does not fit")
        for each in outlook.trials
    )
    return [_verdict(outlook), *trials, *_why_sooner(outlook)]


def batches_html(outlook: Outlook) -> str:
    if not outlook.trials:
        return ""
    title = tag("div", tag("b", markup.escape(_verdict(outlook))), "margin:8px 0 2px")
    rows = [_TRIALS.titles()]
    for each in outlook.nearest_trials(_MOST_ROWS):
        style = "font-weight:600" if each.batch == outlook.largest_batch else ""
        cells = [
            number_cell(f"{each.batch:,}", style),
            number_cell(format_bytes(each.peak), style),
            number_cell(format_bytes(each.reserved), style),
            text_cell("fits" if each.fits else "does not fit", MUTED),
        ]
        rows.append(_TRIALS.row(cells))
    table = tag("div", "".join(rows), "margin-left:16px")
    body = row([_curve_html(outlook), table], align="flex-start")
    body += "".join(tag("div", muted(each), _NOTE) for each in _why_sooner(outlook))
    return tag("div", title + body, "margin-bottom:8px", "nbt-batches")


def _curve_html(outlook: Outlook) -> str:
    room = min(each.for_tensors for each in outlook.rooms.values())
    top = max(room, *(each.reserved for each in outlook.trials))
    largest = outlook.trials[-1].batch
    points = [(each.batch / largest, each.reserved / top, each.fits) for each in outlook.trials]
    picture = batch_curve.draw(points, room / top, _WIDTH, _HEIGHT)
    ends = f"{markup.SMALL};line-height:13px;display:flex;justify-content:space-between"
    sizes = tag("div", format_bytes(top)) + " " + tag("div", "0")
    labels = ("0", f"batch size; dashed: {format_bytes(room)} of room", f"{largest:,}")
    batches = " ".join(tag("div", each) for each in labels)
    figure = markup.image(picture, "reserved memory against the batch size") + tag(
        "div", batches, ends
    )
    axis = tag("div", sizes, f"{ends};flex-direction:column;white-space:nowrap;height:{_HEIGHT}px")
    return tag("div", tag("div", figure) + axis, "display:flex;gap:5px")
