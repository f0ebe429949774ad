"""Why an allocation failed, by the allocator's own rules, and what to try."""

from __future__ import annotations

from typing import NamedTuple

from nbtensor.core.numbers import format_bytes, format_share
from nbtensor.memory.devices import DeviceMemory
from nbtensor.memory.segments import segment_size

# The share of a device from which its cache, or other processes, count as the cause.
_MATERIAL_CACHE, _MATERIAL_OTHERS = 0.1, 0.2
_NEARLY_ALL = 0.85
# No GPU is this small, so someone else has the rest.
_TOO_SMALL = 768 * 2**20
_ADVICE = {
    "fragmented": "Try PYTORCH_ALLOC_CONF=expandable_segments:True "
    "(PYTORCH_CUDA_ALLOC_CONF in older torch), or pad to fewer distinct shapes.",
    "oversized": "Check the shapes on that line for a stray broadcast, or work in chunks.",
    "exhausted": "Try a smaller batch, activation checkpointing, bfloat16, or no_grad.",
    "limited": "Look for a limit, such as set_per_process_memory_fraction.",
    "crowded": "See who with nvidia-smi: it is often another notebook's kernel.",
}


class Pressure(NamedTuple):
    """A device's bytes at the moment of the error. None is unknown."""

    asked: int
    live: int
    cached: int
    free: int | None
    capacity: int | None = None
    # The largest cached block that the request could have used.
    largest: int | None = None
    private: int = 0
    is_expandable: bool = False
    has_allocator: bool = True

    @property
    def available(self) -> int:
        """All that this process could have."""
        return self.live + self.cached + (self.free or 0)

    @property
    def others(self) -> int | None:
        return None if self.capacity is None else max(0, self.capacity - self.available)

    @property
    def needed(self) -> int:
        return segment_size(self.asked) if self.has_allocator else self.asked

    def as_device(self) -> DeviceMemory:
        """The allocator returns what it can before it fails, so all that is cached is stranded."""
        reserved = self.live + self.cached
        return DeviceMemory(
            self.live, reserved, fragmented=self.cached, total=self.capacity, free=self.free
        )


def cause_of(at: Pressure) -> str | None:
    if at.free is None:
        return None
    size = at.capacity or at.available
    if at.capacity and at.asked > at.capacity:
        return "oversized"
    if at.free >= at.needed:
        return "limited"
    stranded = at.private if at.is_expandable else at.cached
    if stranded >= _MATERIAL_CACHE * size and stranded + at.free >= at.asked:
        return "fragmented"
    if at.others is None:
        is_crowded = at.has_allocator and at.available < _TOO_SMALL
    else:
        is_crowded = at.others >= _MATERIAL_OTHERS * size and at.others + at.free >= at.needed
    if is_crowded:
        return "crowded"
    return "oversized" if at.asked > at.available else "exhausted"


def _facts(at: Pressure) -> str:
    live = f"{format_bytes(at.live)} was live"
    if at.has_allocator:
        largest = (
            "" if at.largest is None else f" (largest usable block {format_bytes(at.largest)})"
        )
        live += f", {format_bytes(at.cached)} cached{largest}"
    return f"{live} and {'an unknown amount' if at.free is None else format_bytes(at.free)} free."


def _verdict(at: Pressure, cause: str | None) -> str:
    available = format_bytes(at.available)
    if cause == "fragmented":
        note = (
            f" {format_bytes(at.private)} of the cache is in private pools." if at.private else ""
        )
        return f"Fragmentation: there was enough in all, but not in one piece.{note}"
    if cause == "crowded" and at.others and at.capacity:
        share = f"{format_bytes(at.others)} of the {format_bytes(at.capacity)}"
        return f"Other processes and the driver hold {share}."
    if cause == "crowded":
        return f"This process could have only {available} in all, so others hold the device."
    limit = f"the {available} that the process can have"
    if cause == "oversized":
        return f"Not fragmentation: the request alone is more than {limit}."
    if cause == "limited":
        return "Not fragmentation: the device had room."
    if cause == "exhausted":
        if at.free is not None and at.asked <= at.free:
            limit += f", and this request takes a new segment of {format_bytes(at.needed)}"
        return f"Not fragmentation: tensors fill {format_share(at.live, at.available)} of {limit}."
    return "There is not enough to tell why."


class Contents(NamedTuple):
    """What the live bytes are, as far as that is known."""

    # A sentence on what holds most.
    largest_share: str = ""
    # Parameters, gradients and optimizer state.
    model: int = 0
    # Neither that, nor made in the step that failed.
    data: int = 0
    # Held only by an earlier error's traceback, by old outputs or by garbage.
    stale: int = 0


def _advice_for(contents: Contents, live: int) -> str:
    if contents.stale > live / 2:
        return (
            f"{format_bytes(contents.stale)} of it is left from earlier cells, such as by an "
            "error's traceback: press release all in %memory, and run this again."
        )
    if contents.model > _NEARLY_ALL * live:
        return (
            "Nearly all is weights, gradients and optimizer state, which a smaller batch can't "
            "shrink. Try bfloat16, an optimizer with less state, frozen layers, or sharding."
        )
    if contents.data > live / 2:
        return "Most is neither the model nor its activations: delete it, or move it to the CPU."
    return _ADVICE["exhausted"]


def explanation(at: Pressure, contents: Contents) -> str:
    cause = cause_of(at)
    is_full = cause == "exhausted"
    # A request as large as the model may well come from the batch.
    advice = _advice_for(contents, at.live + at.asked) if is_full else _ADVICE.get(cause or "", "")
    if cause == "fragmented" and at.is_expandable:
        advice = "Try fewer CUDA graphs, or one pool for all."
    most = contents.largest_share if is_full else ""
    return " ".join(filter(None, (_facts(at), _verdict(at, cause), most, advice)))
