"""The likely cause of a mismatch, where one is evident."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from nbtensor.core.axes import Box
from nbtensor.core.finding_kinds.comparisons_of_values import (
    Activation,
    Confined,
    Factor,
    Offset,
    Reshaped,
    Reversed,
    Shifted,
    Transposed,
)
from nbtensor.core.numbers import format_number, plural
from nbtensor.core.summary import Finding
from nbtensor.core.tolerance import Tolerance
from nbtensor.scan.queries.differences import Differences
from nbtensor.sources.base import Source
from nbtensor.sources.values import Array, Values
from nbtensor.sources.values.derived import Permuted

# An order of axes is first tried on a corner with this many values along each axis.
_CORNER = 8
_LEADING_VALUES = 2**14
_LONGEST_ROW = 2**19
_MOST_REARRANGED = 2**22
_ELEMENTWISE: dict[str, tuple[Callable[[Array], Array], float, float]] = {
    # With the lowest and the highest value of each.
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 0, 1),
    "tanh": (np.tanh, -1, 1),
    "ReLU": (lambda x: np.maximum(x, 0), 0, math.inf),
}


def _are_far_apart(x: Values, y: Values, box: Box, tolerance: Tolerance) -> bool:
    """Whether real floats in ``box`` are surely beyond the tolerance. It is quicker than a scan."""
    if not x.dtype.kind == y.dtype.kind == "f" or x.is_lazy or y.is_lazy:
        return False
    a = x.read(box)
    b = y.read(box)
    relative = tolerance.rtol or tolerance.maxerr or 0
    absolute = tolerance.atol or tolerance.maxerr or 0
    with np.errstate(all="ignore"):
        return bool((np.abs(a - b) > 2 * (absolute + relative * np.abs(b))).any())


def rearranged(
    a: Source, b: Source, tolerance: Tolerance, match: Callable[[Values, Values], bool]
) -> Iterator[Finding]:
    """A finding if ``a`` has the values of ``b`` with its axes in another order."""
    x = a.numbers
    y = b.numbers
    if not (x and y and x.size) or a.lod or b.lod or sorted(x.shape) != sorted(y.shape):
        return
    corner = tuple(slice(0, min(size, _CORNER)) for size in y.shape)
    rank = len(x.shape)
    same = tuple(range(len(x.shape)))
    for order in itertools.permutations(same) if rank <= Transposed.MOST_AXES else [same]:
        turned = Permuted(x, order)
        if turned.shape != y.shape or (order == same and a.grid == b.grid):
            continue
        if _are_far_apart(turned, y, corner, tolerance):
            continue
        if not (match(turned.window(corner), y.window(corner)) and match(turned, y)):
            continue
        moved = [a.axes.kept[axis] for axis in same if order[axis] != axis]
        if not moved:
            yield Reshaped.found()
        elif len(moved) == 2:
            yield Transposed.swapped(first=moved[0], second=moved[1])
        else:
            yield Transposed.permuted(order=tuple(a.axes.kept[axis] for axis in order))
        return


def scaled_or_shifted(a: Array, b: Array) -> Iterator[Finding]:
    """A finding if one factor or one offset explains nearly all the error in the sample."""
    if a.size < 4 or "c" in a.dtype.kind + b.dtype.kind:
        return
    with np.errstate(all="ignore"):
        a = a.astype(np.float64)
        b = b.astype(np.float64)
        error = np.abs(a - b).sum()
        if not 0 < error < math.inf or np.count_nonzero(b) < 4:
            return
        factor = float(np.median(a[b != 0] / b[b != 0]))
        offset = float(np.median(a - b))
        # Any small values are near a small multiple, and any far ones near an offset.
        size = np.abs(a).sum() if factor else error
        spread = np.abs(b - np.median(b)).sum() or error
        if np.abs(a - factor * b).sum() <= min(error, size) * (1 - Factor.EXPLAINED):
            digits = 4 + max(0, -math.floor(math.log10(abs(factor - 1))) - 1)
            yield Factor.found(factor=format_number(factor, digits)) if factor else Factor.zero()
        elif np.abs(a - offset - b).sum() <= min(error, spread) * (1 - Offset.EXPLAINED):
            yield Offset.found(sign="+" if offset > 0 else "−", size=abs(offset))


def _is_real(values: Values | None) -> bool:
    return bool(values and values.size and values.dtype.kind in "fiu" and not values.is_lazy)


def _leading(values: Values, most: int, whole_axis: int | None = None) -> Array:
    """A corner of about ``most`` values, as float64, which has all of ``whole_axis``."""
    sizes = list(values.shape)
    others = [axis for axis in range(len(sizes)) if axis != whole_axis]
    while math.prod(sizes) > most and any(sizes[axis] > 1 for axis in others):
        longest = max(others, key=sizes.__getitem__)
        sizes[longest] = (sizes[longest] + 1) // 2
    block = values.read(tuple(slice(0, size) for size in sizes))
    return np.asarray(np.ma.filled(block, 0) if np.ma.isMaskedArray(block) else block, np.float64)


def leading_values(source: Source) -> Array | None:
    """A corner of a tensor of real numbers; None for any other tensor."""
    values = source.numbers
    return _leading(values, _LEADING_VALUES) if values and _is_real(values) else None


def _explains(guess: Array, a: Array, b: Array, share: float) -> bool:
    """Whether ``guess`` is so much closer to ``a`` than ``b`` is."""
    return bool(np.abs(a - guess).sum() < (1 - share) * np.abs(a - b).sum() < math.inf)


def _log_softmax(x: Array, axis: int) -> Array:
    x = x - x.max(axis, keepdims=True)
    return np.asarray(x - np.log(np.exp(x).sum(axis, keepdims=True)))


def activated(a: Source, b: Source, sample: tuple[Array, Array]) -> Iterator[Finding]:
    """A finding if one side is a common activation of the other."""
    x = a.numbers
    y = b.numbers
    if not (x and y and x.dtype.kind == y.dtype.kind == "f") or a.lod or sample[0].size < 4:
        return
    sides = (("actual", x, sample[0]), ("expected", y, sample[1]))
    for (side, result, seen), (other, argument, given) in (sides, sides[::-1]):
        low = seen.min()
        high = seen.max()
        if low == high:
            continue
        with np.errstate(all="ignore"):
            for name, (function, least, most) in _ELEMENTWISE.items():
                is_in_range = least <= low and high <= most
                if is_in_range and _explains(function(given), seen, given, Activation.EXPLAINED):
                    yield Activation.found(function=name, side=side, other=other, axis=None)
                    return
            if not (high <= 0 or (low >= 0 and high <= 1)) or result.is_lazy or argument.is_lazy:
                continue
            for axis in reversed(range(len(x.shape))):
                if x.shape[axis] > _LONGEST_ROW:
                    continue
                rows, inputs = (_leading(e, _LEADING_VALUES, axis) for e in (result, argument))
                logs = _log_softmax(inputs, axis)
                name, guess = ("log_softmax", logs) if high <= 0 else ("softmax", np.exp(logs))
                # Any small values would explain most of the error, so it must fit closely too.
                fits = np.abs(rows - guess).sum() < (1 - Activation.EXPLAINED) * np.abs(rows).sum()
                if fits and _explains(guess, rows, inputs, Activation.EXPLAINED):
                    yield Activation.found(
                        function=name, side=side, other=other, axis=a.axes.kept[axis]
                    )
                    return


def shifted(a: Source, b: Source, errors: Callable[[Values, Values], float]) -> Iterator[Finding]:
    """A finding if ``a`` is ``b`` moved by one position. ``errors`` gives a relative error."""
    x = a.numbers
    y = b.numbers
    if not (x and y and _is_real(x) and _is_real(y)) or a.lod:
        return
    own = _leading(x, _CORNER**3)
    other = _leading(y, _CORNER**3)
    for axis, size in enumerate(x.shape):
        if own.shape[axis] < 2 or own.size < _CORNER:
            continue
        before = (slice(None),) * axis
        for sign, here, there in (("−", 1, 0), ("+", 0, 1)):
            seen = own.shape[axis] - 1
            part = (*before, slice(here, here + seen))
            moved = other[(*before, slice(there, there + seen))]
            with np.errstate(all="ignore"):
                if not _explains(moved, own[part], other[part], Shifted.EXPLAINED):
                    continue
            boxes = [[slice(0, length) for length in x.shape] for _ in range(2)]
            boxes[0][axis] = slice(here, here + size - 1)
            boxes[1][axis] = slice(there, there + size - 1)
            window = x.window(tuple(boxes[0]))
            left = errors(window, y.window(tuple(boxes[1])))
            if left < (1 - Shifted.EXPLAINED) * errors(window, y.window(tuple(boxes[0]))):
                yield Shifted.found(axis=a.axes.kept[axis], sign=sign)
                return


def along_an_axis(a: Source, b: Source) -> Iterator[Finding]:
    """A finding if one axis is reversed, or each index of one has its own offset."""
    x = a.numbers
    y = b.numbers
    if not (x and y and _is_real(x) and _is_real(y)) or a.lod or x.size < _CORNER:
        return
    for axis, size in enumerate(x.shape):
        if size > _LEADING_VALUES // Offset.FEWEST:
            continue
        own, other = (_leading(each, _LEADING_VALUES, axis) for each in (x, y))
        others = tuple(each for each in range(own.ndim) if each != axis)
        with np.errstate(all="ignore"):
            if _explains(np.flip(other, axis), own, other, Reversed.EXPLAINED):
                colours = "RGB" if size == 3 and own.ndim > 2 else None
                yield Reversed.found(axis=a.axes.kept[axis], colours=colours)
                return
            guess = other + (own - other).mean(others, keepdims=True)
            level = own.mean(others, keepdims=True)
            # Any far values are near an offset, so it must explain their spread too.
            fits = all(_explains(guess, own, each, Offset.EXPLAINED) for each in (other, level))
        if fits and own.size >= Offset.FEWEST * size:
            yield Offset.by_index(axis=a.axes.kept[axis])
            return


def error_in_best_layout(a: Source, b: Source) -> float | None:
    """The least relative error of ``a`` with its axes reordered and then reshaped to fit ``b``.

    None if they hold unequal numbers of values, or too many.
    """
    x = a.numbers
    y = b.numbers
    if not (x and y and _is_real(x) and _is_real(y) and x.size == y.size <= _MOST_REARRANGED):
        return None
    if max(len(x.shape), len(y.shape)) > Transposed.MOST_AXES:
        return None
    own = _leading(x, x.size)
    other = _leading(y, y.size)
    # The side with more axes is the one that can be put in the other's order.
    many, few = (own, other) if own.ndim >= other.ndim else (other, own)
    places = np.linspace(0, x.size - 1, _CORNER**2).astype(int)
    with np.errstate(all="ignore"):
        layouts = map(many.transpose, itertools.permutations(range(many.ndim)))
        best = min(layouts, key=lambda each: np.abs(each.flat[places] - few.flat[places]).sum())
        error = float(np.linalg.norm(best.ravel() - few.ravel()) / np.linalg.norm(other))
    return None if math.isnan(error) else error


def confined(found: Differences, source: Source) -> Iterator[Finding]:
    """A finding for each axis along which the mismatches lie in a small range."""
    if source.lod:
        return
    kept = source.axes.kept
    for axis, (first, last) in zip(kept, found.extents, strict=False):
        size = source.grid[axis]
        span = last - first + 1
        at_an_end = first == 0 or last == size - 1
        by_chance = (span / size) ** (found.mismatched - 1) * (1 if span == 1 else size)
        if span > size * Confined.SHARE or by_chance > Confined.BY_CHANCE:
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
        yield Confined.found(where=where)
