"""The facts that a prediction has beside its traces. This module does not import torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from nbtensor.core.summary import Finding
from nbtensor.memory.devices import DeviceMemory


class Room(NamedTuple):
    """A device's capacity, and the bytes of it that are set aside."""

    capacity: int
    context: int
    workspace: int
    # On the CPU, what programs are using now.
    in_use: int = 0

    @property
    def for_tensors(self) -> int:
        return self.capacity - self.context - self.workspace - self.in_use

    def shares(self, device: DeviceMemory) -> dict[str, int | None]:
        """Divides the capacity at a predicted peak. If that does not fit, the parts exceed it."""
        tensors = device.peak_requested or 0
        reserved = device.reserved or 0
        return {
            "tensors": tensors,
            "cached": reserved - tensors,
            "set aside": self.capacity - self.for_tensors,
            "free": max(0, self.for_tensors - reserved),
        }


class Trial(NamedTuple):
    """The prediction for one batch size, on the device that it fills most."""

    batch: int
    peak: int
    # What the allocator would come to reserve, which decides the fit.
    reserved: int
    fits: bool


@dataclass(frozen=True)
class Outlook:
    # By device. One whose capacity is unknown has no entry.
    rooms: dict[str, Room]
    findings: dict[str, list[Finding]]
    # The batch size that the traces are of, and all that were tried, in rising order.
    batch: int | None = None
    trials: tuple[Trial, ...] = ()
    largest_batch: int | None = None

    def nearest_trials(self, most: int) -> list[Trial]:
        """The trials of the given and of the largest batch, and those nearest to the latter."""
        largest = self.largest_batch or 0
        by_interest = sorted(
            self.trials, key=lambda e: (e.batch != self.batch, abs(e.batch - largest))
        )
        return sorted(by_interest[:most])
