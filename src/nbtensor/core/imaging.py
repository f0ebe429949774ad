"""How a tensor is read as images."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ImageAxes:
    """Axes are numbered as they are read: without those of length 1."""

    rows: int
    columns: int
    # The axis of red, green and blue. Without one, each panel is a map on a scale of its own.
    colour: int | None
    panels: int | None
    # Shown value = stored × std + mean, from 0 to 1. Without them, the range is scaled to fit.
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None

    @classmethod
    def guess(cls, shape: Sequence[int]) -> ImageAxes | None:
        rank = len(shape)
        if not 2 <= rank <= 4:
            return None
        batch = 0 if rank == 4 else None
        if rank > 2 and shape[-3] in (3, 4) and shape[-1] != 3 and min(shape[-2:]) > shape[-3]:
            return cls(rank - 2, rank - 1, rank - 3, batch)
        if rank > 2 and shape[-1] in (3, 4):
            return cls(rank - 3, rank - 2, rank - 1, batch)
        if rank > 2 and shape[-3] == 3:
            return cls(rank - 2, rank - 1, rank - 3, batch)
        return cls(rank - 2, rank - 1, None, rank - 3 if rank > 2 else None)


def per_channel(name: str, given: Any) -> tuple[float, ...]:
    values = given.reshape(-1).tolist() if hasattr(given, "reshape") else given
    values = tuple(map(float, values if isinstance(values, Sequence) else [values]))
    if len(values) not in (1, 3):
        raise ValueError(f"{name} takes one number or three, not {len(values)}")
    return values * (3 // len(values))
