"""The likely cause of a mismatch, where one is evident."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from nbtensor.core.numbers import format_index, format_number, plural
from nbtensor.core.summary import Finding
from nbtensor.scan.queries.differences import Differences
from nbtensor.sources.base import Source
from nbtensor.sources.derived import Permuted
from nbtensor.sources.values import Values

_MOST_PERMUTED_AXES = 5
_CORNER = 8
# How unlikely it must be that scattered errors keep to so little of an axis.
_BY_CHANCE = 1e-3


def _hint(kind: str, message: str) -> Finding:
    return Finding(kind, "warning", message)


def rearranged(a: Source, b: Source, match: Callable[[Values, Values], bool]) -> Iterator[Finding]:
    """Whether ``a`` has the values of ``b``, with its axes in another order."""
    x, y = a.numbers, b.numbers
    if not (x and y and x.size) or a.lod or b.lod or sorted(x.shape) != sorted(y.shape):
        return
    corner = tuple(slice(0, min(size, _CORNER)) for size in y.shape)
    rank, same = len(x.shape), tuple(range(len(x.shape)))
    for order in itertools.permutations(same) if rank <= _MOST_PERMUTED_AXES else [same]:
        turned = Permuted(x, order)
        if turned.shape != y.shape or (order == same and a.grid == b.grid):
            continue
        if not (match(turned.window(corner), y.window(corner)) and match(turned, y)):
            continue
        moved = [a.axes.kept[axis] for axis in same if order[axis] != axis]
        if not moved:
            yield _hint("reshaped", "the same values: only axes of length 1 differ")
        elif len(moved) == 2:
            yield _hint(
                "transposed", f"transposed: it matches with axes {moved[0]} and {moved[1]} swapped"
            )
        else:
            axes = format_index(a.axes.kept[axis] for axis in order)
            yield _hint("transposed", f"transposed: it matches with its axes in the order {axes}")
        return


def scaled_or_shifted(found: Differences) -> Iterator[Finding]:
    """Tested on the sample: one number must explain nineteen twentieths of the error."""
    a, b = found.sample()
    if a.size < 4 or "c" in a.dtype.kind + b.dtype.kind:
        return
    with np.errstate(all="ignore"):
        a, b = a.astype(np.float64), b.astype(np.float64)
        error = np.abs(a - b).sum()
        if not 0 < error < math.inf or np.count_nonzero(b) < 4:
            return
        factor, offset = float(np.median(a[b != 0] / b[b != 0])), float(np.median(a - b))
        if np.abs(a - factor * b).sum() <= error / 20:
            digits = 4 + max(0, -math.floor(math.log10(abs(factor - 1))) - 1)
            words = f"a constant factor: actual ≈ {format_number(factor, digits)} × expected"
            yield _hint("factor", words if factor else "actual is zero nearly everywhere")
        elif np.abs(a - offset - b).sum() <= error / 20:
            sum_ = f"{'+' if offset > 0 else '−'} {format_number(abs(offset), 4)}"
            yield _hint("offset", f"a constant offset: actual ≈ expected {sum_}")


def confined(found: Differences, source: Source) -> Iterator[Finding]:
    if source.lod:
        return
    kept = source.axes.kept
    for axis, (first, last) in zip(kept, found.extents, strict=False):
        size, span = source.grid[axis], last - first + 1
        at_an_end = first == 0 or last == size - 1
        by_chance = (span / size) ** (found.mismatched - 1) * (1 if span == 1 else size)
        if span > size / 2 or by_chance > _BY_CHANCE:
            continue
        noun = {(2, 0): "row", (2, 1): "column"}.get((len(source.grid), axis))
        if len(source.grid) == 1:
            noun = "value"
        if span == 1 and not (noun and at_an_end):
            where = f"{noun} {first}" if noun else f"channel {first} of axis {axis}"
        elif at_an_end:
            amount = plural(span, noun or "index", None if noun else "indices").removeprefix("1 ")
            of_axis = "" if noun else f" of axis {axis}"
            where = f"the {'last' if first else 'first'} {amount}{of_axis}"
        else:
            where = f"{noun}s {first} to {last}" if noun else f"{first} to {last} of axis {axis}"
        yield _hint("confined", f"errors only in {where}")
