"""A bounded choice of a tensor's values, and their layout as nested rows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

LINE_WIDTH = 96
_ROW_VALUES = 10


@dataclass(frozen=True)
class Ends:
    """The first ``head`` and last ``tail`` indices of an axis of ``size``."""

    size: int
    head: int
    tail: int = 0

    @property
    def shown(self) -> int:
        return self.head + self.tail

    @property
    def runs(self) -> list[slice]:
        runs = [slice(0, self.head), slice(self.size - self.tail, self.size)]
        return [run for run in runs if run.stop > run.start]


@dataclass(frozen=True)
class Excerpt:
    """The values at the ends of every axis, in row-major order."""

    ends: tuple[Ends, ...]
    values: list[Any]

    @property
    def complete(self) -> bool:
        return all(end.shown == end.size for end in self.ends)


def choose_ends(shape: Sequence[int], max_values: int) -> tuple[Ends, ...]:
    """All values if they fit. Otherwise, shorten the leading axes first and the rows last."""
    shown = list(shape)
    if math.prod(shape) > max_values:
        long_axes = [axis for axis, size in enumerate(shape) if size > 1]
        row_values = max(_ROW_VALUES, math.isqrt(max_values)) if long_axes[1:] else max_values
        room = max_values
        for depth, axis in enumerate(reversed(long_axes)):
            limit = room if axis == long_axes[0] else (row_values, 4, 2)[min(depth, 2)]
            shown[axis] = max(1, min(shape[axis], limit, room))
            room //= shown[axis]
    return tuple(
        Ends(size, size) if count == size else Ends(size, count - count // 2, count // 2)
        for size, count in zip(shape, shown, strict=True)
    )


def excerpt_line(excerpt: Excerpt, write: Callable[[Any], str]) -> str:
    """The values on one line."""
    return _nest(excerpt.ends, map(write, excerpt.values), None)


def excerpt_text(excerpt: Excerpt, write: Callable[[Any], str]) -> str:
    """The values in aligned rows."""
    texts = [write(value) for value in excerpt.values]
    width = max(map(len, texts), default=0)
    return _nest(excerpt.ends, (text.rjust(width) for text in texts), 1)


def _nest(ends: Sequence[Ends], texts: Iterator[str], indent: int | None) -> str:
    if not ends:
        return next(texts)
    if any(end.size == 0 for end in ends):
        return "[]"
    end, deeper = ends[0], None if indent is None else indent + 1
    items = [_nest(ends[1:], texts, deeper) for _ in range(end.shown)]
    if end.shown < end.size:
        items.insert(end.head, "...")
    if indent is None:
        return "[" + ", ".join(items) + "]"
    if len(ends) == 1:
        items = _wrap(items, LINE_WIDTH)
    return "[" + (",\n" + "\n" * (len(ends) > 2) + " " * indent).join(items) + "]"


def _wrap(items: list[str], width: int) -> list[str]:
    each = max(map(len, items)) + 2
    if len(items) <= _ROW_VALUES + 1 and each * len(items) <= 1.5 * width:
        return [", ".join(items)]
    per_line, rest = max(1, width // each), iter(items)
    return list(iter(lambda: ", ".join(itertools.islice(rest, per_line)), ""))
