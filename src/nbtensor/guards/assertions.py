"""Assertions that say what is wrong, where in the tensor, and where in the program."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from nbtensor.containers.leaves import by_path, flatten, is_collection, is_numbers
from nbtensor.core.numbers import clip, format_index, plural
from nbtensor.core.options import options
from nbtensor.core.tolerance import Tolerance
from nbtensor.render.text import type_text
from nbtensor.sources import describe, is_a

if TYPE_CHECKING:
    from nbtensor.sources.base import Source

_MOST_LINES = 10


def _failure(lines: list[str]) -> AssertionError:
    guard = sys._getframe(1)
    caller = guard.f_back or guard
    code = caller.f_code
    place = (
        f"{guard.f_code.co_name} failed in {code.co_name} ({code.co_filename}:{caller.f_lineno})"
    )
    return AssertionError("\n".join([place, *(f"  {line}" for line in lines)]))


def _sources(
    xs: tuple[Any, ...], named: dict[str, Any], *, numbers: bool
) -> Iterator[tuple[str, Source]]:
    """Every array among the arguments, with its name; with ``numbers``, plain numbers too."""
    for name, x in [*((f"argument {at}", x) for at, x in enumerate(xs)), *named.items()]:
        # As model.parameters() is.
        x = list(x) if isinstance(x, Iterator) else x
        if not is_collection(x):
            if x is not None and (numbers or not is_numbers(x)):
                yield name, describe(x)
            continue
        for path, leaf in by_path(flatten(x, plain_too=numbers)[0]).items():
            plain = is_numbers(leaf.value) or is_a(leaf.value, "numpy", "number")
            if leaf.is_array or (numbers and plain):
                yield (
                    f"{name}.{path}" if name in named else f"{path} in {name}",
                    describe(leaf.value),
                )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    maxerr: float | None = None,
    equal_nan: bool = False,
    check_dtype: bool = False,
    check_device: bool = False,
) -> None:
    """Raise ``AssertionError`` unless ``compare`` with the same arguments is ok."""
    __tracebackhide__ = True
    from nbtensor.comparison.pairs import PairResult, compare_any
    from nbtensor.comparison.text import collection_lines, pair_lines

    tolerance = Tolerance(rtol, atol, maxerr, equal_nan, check_dtype, check_device)
    result = compare_any(actual, expected, tolerance)
    if result.ok:
        return
    if isinstance(result, PairResult):
        raise _failure(pair_lines(result, options.precision))
    raise _failure(collection_lines(result, options.precision))


def assert_finite(*xs: Any, **named: Any) -> None:
    """Raise ``AssertionError`` if a tensor or a collection holds NaN or an infinity."""
    __tracebackhide__ = True
    lines = [
        f"{name}: {fault}"
        for name, source in _sources(xs, named, numbers=True)
        if (fault := _nonfinite_words(source))
    ]
    if lines:
        rest = [f"and {len(lines) - _MOST_LINES:,} more"] if len(lines) > _MOST_LINES else []
        raise _failure(lines[:_MOST_LINES] + rest)


def _nonfinite_words(source: Source) -> str | None:
    from nbtensor.scan.summaries.summarizer import scan_statistics

    summary = scan_statistics(source).summary
    stats = summary.stats
    if stats is None:
        return summary.unreadable and f"can't be checked: {summary.unreadable}"
    if stats.first_nonfinite is None:
        return None
    counts = {"NaN": stats.nan, "+inf": stats.posinf, "-inf": stats.neginf}
    amounts = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    place = f", first at {format_index(stats.first_nonfinite)}" if stats.first_nonfinite else ""
    return f"{amounts} in {type_text(summary)} on {summary.device}{place}"


def assert_same_device(*xs: Any, **named: Any) -> None:
    """Raise ``AssertionError`` unless all the tensors, also in collections, share one device."""
    __tracebackhide__ = True
    devices: dict[str, list[str]] = {}
    for name, source in _sources(xs, named, numbers=False):
        devices.setdefault(source.metadata.device, []).append(name)
    if len(devices) > 1:
        raise _failure(
            [
                f"{plural(len(names), 'tensor')} on {device}: {clip(', '.join(names[:100]), 300)}"
                for device, names in devices.items()
            ]
        )
