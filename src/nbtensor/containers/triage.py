"""Findings that need a whole collection: each tensor is held against the others."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from nbtensor.containers.collection_scan import CollectionScan, Entry
from nbtensor.containers.leaves import Leaf, by_path
from nbtensor.core.findings import worst_first
from nbtensor.core.numbers import clip_start
from nbtensor.core.summary import Finding, Summary

# Healthy layers differ from the median by up to about a hundred times.
EXPLODING, VANISHING = 1e3, 1e-6
# More than this are a scheme, such as norms kept in float32, and no accident.
_MOST_ODD = 8
# A running best, least or greatest starts at an infinity.
_RUNNING_EXTREME = re.compile(r"best|kth_value|(min|max)_val")
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")

_Assigned = Iterator[tuple[Entry, Finding]]


def norm(summary: Summary | None) -> float | None:
    """The L2 norm of the finite values."""
    stats = summary and summary.stats
    if not (summary and stats) or stats.mean is None or summary.unread:
        return None
    finite = stats.count - stats.nan - stats.posinf - stats.neginf
    return math.hypot(abs(stats.mean), stats.std) * math.sqrt(finite)


def largest_magnitude(summary: Summary | None) -> float | None:
    stats = summary and not summary.time_range and (summary.magnitude or summary.stats)
    return max(abs(stats.min), abs(stats.max)) if stats and stats.min is not None else None


def assign_findings(tensors: Sequence[Entry]) -> None:
    """Give every entry its findings."""
    described = [entry for entry in tensors if entry.summary]
    distinct = [entry for entry in described if not entry.tied_to]
    added: dict[int, list[Finding]] = {}
    odd_dtypes, odd_devices = (
        _odd(distinct, "dtype", _float_dtype),
        _odd(distinct, "device", _device),
    )
    for entry, finding in (*_gradients(distinct), *odd_dtypes, *odd_devices):
        added.setdefault(id(entry), []).append(finding)
    for entry in described:
        if entry.tied_to:
            message = f"tied to {clip_start(entry.tied_to.path, 48)}"
            entry.findings = (Finding("tied", "info", message),)
        else:
            entry.findings = worst_first([*_own(entry), *added.get(id(entry), ())])


def summaries(x: Any) -> dict[str, Summary]:
    """Each tensor's summary by its path, with the findings that it has among the others."""
    tensors = CollectionScan(x).run().tensors
    assign_findings(tensors)
    named = by_path([Leaf(entry.place, entry) for entry in tensors])
    return {
        path: replace(leaf.value.summary, findings=leaf.value.findings)
        for path, leaf in named.items()
    }


def _own(entry: Entry) -> Iterator[Finding]:
    """Among hundreds of tensors, zero biases and heavy tails are no alarm."""
    assert entry.summary
    is_vector = len(entry.summary.shape or ()) < 2
    name = entry.path.rpartition(".")[2]
    if entry.summary.shape == (0,) and name.endswith(("weight", "bias")):
        yield Finding("empty", "warning", "empty: was it saved without gathering its shards?")
    for finding in entry.summary.findings:
        if (
            finding.kind in ("posinf", "neginf")
            and entry.summary.shape == ()
            and _RUNNING_EXTREME.search(name)
        ):
            yield Finding("unset", "info", "no value yet")
            continue
        if finding.kind in ("gradient_all_zero", "gradient_outlier"):
            continue
        usual = finding.kind == "outlier" or (finding.kind == "all_zero" and is_vector)
        yield replace(finding, severity="info") if usual else finding


def _gradients(entries: list[Entry]) -> _Assigned:
    read = [(entry, entry.summary) for entry in entries if entry.summary and entry.is_read]
    sizes = [(entry, own.gradient, norm(own.gradient)) for entry, own in read if own.gradient]
    alive = sorted(size for _, _, size in sizes if size)
    for entry, gradient, size in sizes:
        if size == 0 and gradient.stats and gradient.stats.zeros == gradient.stats.count:
            # All of them are zero after zero_grad(set_to_none=False).
            yield (
                entry,
                Finding("gradient_all_zero", "warning" if alive else "info", "gradient all zero"),
            )
        elif size and len(alive) >= 3:
            ratio = size / alive[(len(alive) - 1) // 2]
            if ratio >= EXPLODING:
                yield entry, Finding("gradient_exploding", "error", _times_median(ratio))
            elif ratio <= VANISHING:
                yield entry, Finding("gradient_vanishing", "warning", _times_median(ratio))
    missing = [e for e, own in read if own.autograd == "requires grad" and not own.gradient]
    if len(missing) <= len(sizes):
        yield from ((entry, Finding("no_gradient", "warning", "no gradient")) for entry in missing)


def _times_median(ratio: float) -> str:
    exponent = round(math.log10(min(max(ratio, 1e-300), 1e300)))
    return f"gradient 10{str(exponent).translate(_SUPERSCRIPTS)}× the median"


def _float_dtype(summary: Summary) -> str | None:
    return summary.dtype if "float" in summary.dtype else None


def _device(summary: Summary) -> str:
    return summary.device


def _odd(entries: list[Entry], kind: str, trait: Callable[[Summary], str | None]) -> _Assigned:
    # Scalars are left out: an optimizer keeps its step count on the CPU, in float32.
    traits = [(e, trait(e.summary)) for e in entries if e.summary and e.summary.shape != ()]
    counts = Counter(value for _, value in traits if value)
    if len(counts) < 2:
        return
    usual, most = counts.most_common(1)[0]
    for entry, value in traits:
        if value and value != usual and counts[value] <= min(_MOST_ODD, most / 2):
            yield entry, Finding(f"odd_{kind}", "warning", f"{value}; most are {usual}")
