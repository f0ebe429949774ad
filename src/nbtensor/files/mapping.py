"""A file's bytes as an array, and arrays within those bytes."""

from __future__ import annotations

import math
import mmap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nbtensor.core.errors import NbtensorError
from nbtensor.core.numbers import clip, format_index
from nbtensor.sources.values import Array

# A map keeps its file open, and a folder may have thousands of small ones.
SMALLEST_MAPPED = 2**20


class Contents(NamedTuple):
    """A dict of arrays; for a torch checkpoint, whatever was saved."""

    root: Any
    # The part of it that is not mapped.
    resident_bytes: int = 0


def file_bytes(file: Path) -> Array:
    """Read-only, which also lets a map be larger than memory and swap."""
    if file.stat().st_size < SMALLEST_MAPPED:
        return np.frombuffer(file.read_bytes(), np.uint8)
    with file.open("rb") as stream:
        return np.frombuffer(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)


def resident_bytes(raw: Array) -> int:
    return raw.size if raw.size < SMALLEST_MAPPED else 0


def check_room(shape: Sequence[int], dtype: np.dtype[Any], room: int) -> int:
    """The bytes that such an array takes, if the file has that many for it."""
    needed = math.prod(shape) * dtype.itemsize
    if needed > room or min(shape, default=0) < 0:
        claim = clip(f"{dtype}{format_index(shape)}", 120)
        raise NbtensorError(
            f"the file is truncated or damaged: its header claims {claim}, "
            f"which takes {needed:,} bytes, and only {max(0, room):,} follow"
        )
    return needed


def array_in(raw: Array, shape: Sequence[int], dtype: np.dtype[Any], *, order: Any = "C") -> Array:
    """The array that ``raw`` begins with."""
    check_room(shape, dtype, raw.size)
    return np.ndarray(shape, dtype, raw, order=order)


def nibbles(packed: Array) -> Array:
    """Two to a byte along the last axis, the low one first."""
    return np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1)
