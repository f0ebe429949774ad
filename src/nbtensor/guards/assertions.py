"""Assertions that say what is wrong, where in the tensor, and where in the program."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from nbtensor.containers.kinds import hidden_kind_of
from nbtensor.containers.leaves import by_path, flatten, is_collection, is_numbers
from nbtensor.core.numbers import clip, format_index, plural
from nbtensor.render.text import type_text
from nbtensor.scan.summaries.summarizer import scan_statistics
from nbtensor.sources import describe
from nbtensor.sources.base import Source

_MOST_LINES = 10


def failure(lines: list[str]) -> AssertionError:
    """The error for the guard that calls this, naming the guard's own caller."""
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
        if not (is_collection(x) or hidden_kind_of(x)):
            if x is not None and (numbers or not is_numbers(x)):
                yield name, describe(x)
            continue
        for path, leaf in by_path(flatten(x, plain_too=numbers, hidden=True)[0]).items():
            if leaf.is_numeric if numbers else leaf.is_array:
                label = f"{name}.{path}" if name in named else f"{path} in {name}"
                yield label, describe(leaf.value)


def assert_finite(*xs: Any, **named: Any) -> None:
    """Raise ``AssertionError`` if a tensor or a collection holds NaN or an infinity.

    The message names each such tensor, by its keyword if it has one, and its first bad index.

    >>> nbtensor.assert_finite(loss, weights=model)
    """
    __tracebackhide__ = True
    lines = [
        f"{name}: {fault}"
        for name, source in _sources(xs, named, numbers=True)
        if (fault := _nonfinite_words(source))
    ]
    if lines:
        rest = [f"and {len(lines) - _MOST_LINES:,} more"] if len(lines) > _MOST_LINES else []
        raise failure(lines[:_MOST_LINES] + rest)


def _nonfinite_words(source: Source) -> str | None:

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
    """Raise ``AssertionError`` unless all the tensors, also in collections, share one device.

    >>> nbtensor.assert_same_device(model, batch=x)
    """
    __tracebackhide__ = True
    devices: dict[str, list[str]] = {}
    for name, source in _sources(xs, named, numbers=False):
        devices.setdefault(source.metadata.device, []).append(name)
    if len(devices) > 1:
        raise failure(
            [
                f"{plural(len(names), 'tensor')} on {device}: {clip(', '.join(names[:100]), 300)}"
                for device, names in devices.items()
            ]
        )
