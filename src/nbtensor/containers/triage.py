"""Findings that need a whole collection, since they compare each tensor with the others."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from nbtensor.containers.collection_scan import CollectionScan, Entry
from nbtensor.containers.leaves import Leaf, by_path
from nbtensor.containers.nonfinite import is_running_extreme
from nbtensor.core.finding_kinds import tables as kinds
from nbtensor.core.findings import worst_first
from nbtensor.core.numbers import clip_start
from nbtensor.core.summary import Finding, Severity, Summary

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
    odd_dtypes = _odd(distinct, kinds.OddDtype, _float_dtype)
    odd_devices = _odd(distinct, kinds.OddDevice, _device)
    zeroed = list(_zeroed(distinct))
    gradients = _gradients(distinct, {entry.path for entry, _ in zeroed})
    for entry, finding in (*gradients, *zeroed, *odd_dtypes, *odd_devices):
        added.setdefault(id(entry), []).append(finding)
    for entry in described:
        if entry.tied_to:
            entry.findings = (kinds.Tied.found(other=clip_start(entry.tied_to.path, 48)),)
        else:
            others = added.get(id(entry), [])
            # Of two findings of a kind, the one that knows the other tensors says more.
            own = (f for f in _own(entry) if all(f.kind != each.kind for each in others))
            entry.findings = worst_first([*own, *others])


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
    """The findings of the tensor by itself, changed where its name explains them."""
    assert entry.summary
    name = entry.path.rpartition(".")[2]
    if entry.summary.shape == (0,) and name.endswith(("weight", "bias")):
        yield kinds.EmptyWeight.found()
    if name == "running_var" and (stats := entry.summary.stats) and (stats.min or 0) < 0:
        yield kinds.NegativeVariance.found()
    is_matrix = name in ("weight", "kernel") and len(entry.summary.shape or ()) > 1
    if is_matrix and _float_dtype(entry.summary) and (stats := entry.summary.stats):
        size = (norm(entry.summary) or 0) / math.sqrt(stats.count or 1)
        if size > kinds.HugeWeight.RMS:
            yield kinds.HugeWeight.found(size=size)
    for finding in entry.summary.findings:
        if (
            finding.kind in ("posinf", "neginf")
            and entry.summary.shape == ()
            and is_running_extreme(name)
        ):
            yield kinds.Unset.found()
        else:
            yield finding


def _is_zero(summary: Summary | None) -> bool:
    stats = summary and summary.stats
    return bool(summary and stats and not summary.unread and 0 < stats.count == stats.zeros)


def _zeroed(entries: list[Entry]) -> _Assigned:
    """Findings for weights that are all zero, while most in the same role are not."""
    roles: dict[tuple[str, Any], list[Entry]] = {}
    for entry in entries:
        if entry.summary and entry.is_read and len(entry.summary.shape or ()) > 1:
            roles.setdefault((re.sub(r"\d+", "", entry.path), entry.summary.shape), []).append(
                entry
            )
    for (role, _), peers in roles.items():
        zeroed = [each for each in peers if _is_zero(each.summary)]
        if role.endswith(("weight", "kernel")) and 2 * len(zeroed) < len(peers):
            finding = kinds.ZeroedWeight.found(others=len(peers) - len(zeroed))
            yield from ((each, finding) for each in zeroed)


def _gradients(entries: list[Entry], zeroed: set[str]) -> _Assigned:
    """Findings for gradients that are missing, zero, or far from the median."""
    read = [(entry, entry.summary) for entry in entries if entry.summary and entry.is_read]
    sizes = {entry.path: norm(own.gradient) for entry, own in read if own.gradient}
    alive = sorted(size for size in sizes.values() if size)
    median = alive[(len(alive) - 1) // 2] if len(alive) >= 3 else None
    # A weight that starts at zero, as LoRA's second does, lets no gradient through at first.
    is_behind_zeros = False
    for entry, own in reversed(read):
        size = sizes.get(entry.path)
        starts_at_zero = _is_zero(own) and entry.path not in zeroed
        is_behind_zeros |= bool(size and starts_at_zero and not entry.path.endswith("bias"))
        if size and median and size / median >= kinds.LargeGradient.RATIO:
            yield entry, kinds.LargeGradient.found(ratio=size / median)
        elif _is_cancelled_bias(entry.path, sizes, median):
            continue
        elif _is_zero(own.gradient):
            # All of them are zero after zero_grad(set_to_none=False).
            is_explained = not alive or (is_behind_zeros and not _is_zero(own))
            severity: Severity = "info" if is_explained else "warning"
            yield entry, kinds.ZeroGradient.found(severity=severity)
        elif size and median and size / median <= kinds.SmallGradient.RATIO:
            yield entry, kinds.SmallGradient.found(ratio=size / median)
    missing = [e for e, own in read if own.autograd == "requires grad" and not own.gradient]
    if len(missing) <= len(sizes):
        yield from ((entry, kinds.NoGradient.found()) for entry in missing)


def _is_cancelled_bias(path: str, sizes: dict[str, float | None], median: float | None) -> bool:
    """Whether it is a bias whose weight has a healthy gradient.

    A softmax or a normalisation cancels the gradient of a bias, which is harmless.
    """
    weight = sizes.get(path.removesuffix("bias") + "weight") if path.endswith("bias") else None
    return bool(weight and weight > kinds.SmallGradient.RATIO * (median or 0))


def _float_dtype(summary: Summary) -> str | None:
    return summary.dtype if "float" in summary.dtype else None


def _device(summary: Summary) -> str:
    return summary.device


def _odd(
    entries: list[Entry], kind: type[kinds.Odd], trait: Callable[[Summary], str | None]
) -> _Assigned:
    """Findings for the few tensors whose ``trait``, such as the dtype, is unlike the rest."""
    # Scalars are left out: an optimizer keeps its step count on the CPU, in float32.
    traits = [(e, trait(e.summary)) for e in entries if e.summary and e.summary.shape != ()]
    counts = Counter(value for _, value in traits if value)
    if len(counts) < 2:
        return
    usual, most = counts.most_common(1)[0]
    for entry, value in traits:
        if value and value != usual and counts[value] <= min(kind.MOST, most / 2):
            yield entry, kind.found(own=value, usual=usual)
