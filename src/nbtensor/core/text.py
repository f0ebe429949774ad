"""Summaries as plain text."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from nbtensor.core.excerpt import Excerpt, excerpt_line, excerpt_text
from nbtensor.core.numbers import (
    clip,
    digits_to_tell_apart,
    format_bytes,
    format_index,
    format_number,
    format_share,
)
from nbtensor.core.options import options
from nbtensor.core.summary import Summary

TINY_VALUES = 8
_TINY_WIDTH = 100


def type_text(summary: Summary) -> str:
    """Such as ``float32[768, 3072]``."""
    dtype = clip(summary.dtype, 200)
    if not summary.shape:
        return dtype
    return dtype + format_index("ragged" if size is None else size for size in summary.shape)


def metadata_words(summary: Summary, *, size: bool = True) -> list[str]:
    words = [
        summary.subclass and clip(summary.subclass, 60),
        summary.layout if summary.layout != "strided" else None,
        summary.device,
        format_bytes(summary.nbytes) if size and summary.nbytes is not None else None,
        summary.autograd and clip(summary.autograd, 60),
    ]
    return [word for word in words if word]


def value_digits(summary: Summary, precision: int) -> int:
    stats = summary.stats
    return digits_to_tell_apart(stats.min, stats.max, precision) if stats else precision


def value_writer(summary: Summary, precision: int) -> Callable[[Any], str]:
    digits = value_digits(summary, precision)
    return lambda value: format_number(value, digits)


def stat_pairs(summary: Summary, precision: int) -> list[tuple[str, str]]:
    """Labelled statistics, as they are shown."""
    stats = summary.stats
    if stats is None or stats.mean is None:
        return []
    write = value_writer(summary, precision)
    return [
        ("min", write(stats.min)),
        ("max", write(stats.max)),
        ("mean", write(stats.mean)),
        ("std", format_number(stats.std, precision)),
        ("zeros", format_share(stats.zeros, stats.count)),
    ]


def tiny_values(summary: Summary, excerpt: Excerpt | None, precision: int) -> str | None:
    """All the values on one line, if there are so few that they say it all."""
    if excerpt is None or not excerpt.complete:
        return None
    if math.prod(end.size for end in excerpt.ends) > TINY_VALUES:
        return None
    line = excerpt_line(excerpt, value_writer(summary, precision))
    return line if len(line) <= _TINY_WIDTH else None


def _join(summary: Summary, name: str | None, message: str | None, *parts: str | None) -> str:
    findings = [finding.message for finding in summary.findings]
    reason = summary.unreadable and f"({summary.unreadable})"
    line = "  ".join(part for part in (name, *parts, reason) if part)
    return " | ".join([line, *findings, *([message] if message else [])])


def summary_line(
    summary: Summary,
    *,
    name: str | None = None,
    message: str | None = None,
    precision: int | None = None,
) -> str:
    """Type, metadata, statistics and findings on one line."""
    pairs = stat_pairs(summary, precision or options.precision)
    stats = ", ".join(f"{label} {value}" for label, value in pairs)
    metadata = ", ".join(metadata_words(summary))
    return _join(summary, name, message, type_text(summary), metadata, stats)


def full_text(
    summary: Summary,
    excerpt: Excerpt | None,
    *,
    name: str | None,
    message: str | None,
    precision: int,
) -> str:
    """The summary line and the values; for a tiny tensor, one line in all."""
    if tiny := tiny_values(summary, excerpt, precision):
        metadata = ", ".join(metadata_words(summary, size=False))
        return _join(summary, name, message, tiny, type_text(summary), metadata)
    line = summary_line(summary, name=name, message=message, precision=precision)
    if excerpt is None:
        return line
    return f"{line}\n{excerpt_text(excerpt, value_writer(summary, precision))}"
