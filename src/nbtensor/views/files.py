"""Files as collections: what `load` gives and `dump` takes."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from nbtensor.containers.leaves import arrays_by_path, by_path, flatten, is_collection
from nbtensor.core.atomic_write import AnyPath
from nbtensor.core.errors import NbtensorError
from nbtensor.core.numbers import clip
from nbtensor.files.megengine import variable_name
from nbtensor.files.reading import read
from nbtensor.live import host
from nbtensor.live.registry import registry
from nbtensor.sources import describe, is_a
from nbtensor.sources.base import Source

# What a mapped file counts for in the cache, so that it is closed in the end.
_OPEN_FILE_BYTES = 2**22


def is_path(x: Any) -> bool:
    return isinstance(x, str | os.PathLike)


def arrays_in(path: AnyPath, *, for_display: bool = False) -> dict[str, Any]:

    contents = read(path)
    arrays = {name or Path(path).stem: x for name, x in arrays_by_path(contents.root).items()}
    if not arrays and (contents.root or contents.root is None):
        raise NbtensorError(f"{path}: there is no tensor in it")
    if for_display and host.transport() != "none":
        # A live view follows large arrays weakly, and nobody else holds those of a path.
        registry.hold(arrays, contents.resident_bytes + _OPEN_FILE_BYTES)
    return arrays


def shown_as(path: AnyPath) -> tuple[Any, str]:
    """A file's one tensor, or else all of them; and a name for that."""

    arrays, title = arrays_in(path, for_display=True), Path(path).expanduser().absolute().name
    if len(arrays) != 1:
        return arrays, title
    ((name, array),) = arrays.items()
    return array, title if name == Path(path).stem else f"{title}: {variable_name(name) or name}"


def as_pair(actual: Any, expected: Any) -> tuple[Any, Any]:
    """Paths opened for comparing. Files of one tensor each are paired whatever its names."""
    given = (actual, expected)
    opened = [arrays_in(x, for_display=True) if is_path(x) else x for x in given]
    pairs = list(zip(given, opened, strict=True))
    if all(len(x) == 1 if is_path(path) else not is_collection(x) for path, x in pairs):
        opened = [next(iter(x.values())) if is_path(path) else x for path, x in pairs]
    return opened[0], opened[1]


def sources_to_dump(collection: Any, prefix: str | None) -> dict[str, Source]:
    sources = {}
    for path, leaf in by_path(flatten(collection, plain_too=True)[0]).items():
        if leaf.same_as:
            raise NbtensorError(f"{clip(path, 120)} can't be dumped: it is {leaf.same_as} again")
        if leaf.value is None:
            continue
        if not (leaf.is_numeric or is_a(leaf.value, "numpy", "generic")):
            kind = type(leaf.value).__name__
            raise NbtensorError(f"{clip(path, 120)} can't be dumped: it is a {kind}, not a tensor")
        sources[f"{prefix}.{path}" if prefix else path] = describe(leaf.value)
    return sources
