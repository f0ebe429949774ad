"""Turns a path's tensors into arrays: in memory where they fit easily, and otherwise mapped."""

from __future__ import annotations

import importlib.util
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from nbtensor.core import progress
from nbtensor.core.errors import NbtensorError
from nbtensor.core.numbers import clip, format_bytes
from nbtensor.files.byte_ranges import Bytes
from nbtensor.files.contents import FileContents
from nbtensor.files.reading import explained
from nbtensor.files.room import free_memory
from nbtensor.files.stored import Loader, Stored

# Data fits easily in this share of the free memory.
_EASY_SHARE = 1 / 3


def load_arrays(contents: FileContents, *, mmap: bool | None) -> dict[str, Any]:
    tensors = contents.tensors
    with explained(contents.path):
        if any(each.for_torch for each in tensors.values()) and not importlib.util.find_spec(
            "torch"
        ):
            raise NbtensorError("loading a torch file needs torch; view and compare do not")
        (resident, mappable), free = _bytes_to_load(tensors), free_memory()
        if (needed := resident + mappable if mmap is False else resident) > free:
            raise NbtensorError(
                f"loading it takes {format_bytes(needed)} of memory, and {format_bytes(free)} are "
                "free; view and compare read it piece by piece"
            )
        if mmap is not None or not mappable:
            return _load(tensors, Loader(maps=bool(mmap)))
        # A limit such as ulimit's shows only when it is met.
        with suppress(MemoryError):
            if resident + mappable <= _EASY_SHARE * free:
                return _load(tensors, Loader(maps=False))
        arrays = _load(tensors, Loader(maps=True))
    warnings.warn(
        f"{contents.path} is mapped: its {format_bytes(mappable)} don't fit easily in memory. "
        "Saving over it would change these arrays or kill the process, so save to another path. "
        "Pass mmap=True or mmap=False to choose.",
        stacklevel=3,
    )
    return arrays


def _bytes_to_load(tensors: Mapping[str, Stored]) -> tuple[int, int]:
    """Those that must be in memory, and those that can be mapped."""
    ranges: dict[Bytes, bool] = {}
    decoded = 0
    for each in tensors.values():
        if each.loads_raw_bytes:
            ranges |= {data: Loader.can_map(data, writable=each.for_torch) for data in each.ranges}
        elif values := each.source.printable:
            decoded += values.size * values.dtype.itemsize
    mappable = sum(data.size for data, can_map in ranges.items() if can_map)
    return decoded + sum(data.size for data in ranges) - mappable, mappable


def _load(tensors: Mapping[str, Stored], loader: Loader) -> dict[str, Any]:
    arrays, sizes = {}, [each.source.metadata.nbytes or 0 for each in tensors.values()]
    with progress.steps(sum(sizes)) as step:
        for (name, stored), size in zip(tensors.items(), sizes, strict=True):
            try:
                with step(size):
                    arrays[name] = loader.shared(stored, partial(stored.load, loader))
            except NbtensorError as error:
                raise NbtensorError(f"{clip(name, 80)}: {error}") from None
    return arrays
