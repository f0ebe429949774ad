"""A bounded choice of a tensor's values, and their layout as nested rows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from nbtensor.core.lod import Lod
from nbtensor.core.numbers import format_index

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


@dataclass(frozen=True)
class SequenceExcerpts:
    """Excerpts of the first and last sequences, by their indices. None stands for those between."""

    items: list[tuple[tuple[int, ...], Excerpt] | None]


Shown = Excerpt | SequenceExcerpts


def sequence_excerpts(
    lod: Lod, max_values: int, read: Callable[[int, int], Excerpt]
) -> SequenceExcerpts:
    """``read`` takes a sequence's number and the most values to give."""
    everything = lod.levels[-1][-1] < max_values and lod.sequences <= max_values
    (ends,) = choose_ends([lod.sequences], max(1, min(6, max_values // 4)))
    ends = Ends(lod.sequences, lod.sequences) if everything and lod.sequences > 6 else ends
    rows = {n: len(range(*lod.rows_of(n))) for run in ends.runs for n in range(run.start, run.stop)}
    total = max(1, sum(rows.values()))
    items: list[tuple[tuple[int, ...], Excerpt] | None] = [
        (lod.path(number), read(number, max(1, max_values * length // total)))
        for number, length in rows.items()
    ]
    if ends.shown < ends.size:
        items.insert(ends.head, None)
    return SequenceExcerpts(items)


def values_text(shown: Shown, write: Callable[[Any], str]) -> str:
    if isinstance(shown, Excerpt):
        return excerpt_text(shown, write)
    lines = []
    for item in shown.items:
        label = f"{format_index(item[0])} " if item else "..."
        text = excerpt_text(item[1], write) if item else ""
        lines.append(label + text.replace("\n", "\n" + " " * len(label)))
    return "\n".join(lines)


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
    if len(ends) == 1:
        items = list(itertools.islice(texts, end.shown))
    else:
        items = [_nest(ends[1:], texts, deeper) for _ in range(end.shown)]
    if end.shown < end.size:
        items.insert(end.head, "...")
    if indent is None:
        return "[" + ", ".join(items) + "]"
    if len(ends) == 1:
        items = _wrap(items, LINE_WIDTH)
    return "[" + (",\n" + ("\n" if len(ends) > 2 else "") + " " * indent).join(items) + "]"


def _wrap(items: list[str], width: int) -> list[str]:
    each = max(map(len, items)) + 2
    if len(items) <= _ROW_VALUES + 1 and each * len(items) <= 1.5 * width:
        return [", ".join(items)]
    per_line, rest = max(1, width // each), iter(items)
    return list(iter(lambda: ", ".join(itertools.islice(rest, per_line)), ""))
