"""Comparisons in words, for cards, text and failed assertions alike."""

from __future__ import annotations

from dataclasses import replace

from nbtensor.comparison.pairs import Mismatch, PairResult
from nbtensor.core.numbers import format_index, format_number, format_share, plural
from nbtensor.core.summary import Finding, Summary
from nbtensor.render.text import type_text
from nbtensor.sources.base import Source


def type_words(source: Source) -> str:
    return f"{type_text(Summary(**vars(source.metadata)))} {source.metadata.device}"


CHANGED = Finding(
    "changed_since", "warning", "the data has changed since: the figures are old, the pictures new"
)


def _nonfinite_words(pair: PairResult) -> str:
    new = f", {pair.new_nonfinite:,} by NaN or infinity" if pair.new_nonfinite else ""
    return new + (f", {pair.shared_nan:,} by the same NaN in both" if pair.shared_nan else "")


def outcome(pair: PairResult) -> list[Finding]:
    """Whether the two match, and then the findings."""
    if pair.mismatched is None:
        return list(pair.findings)
    values = plural(pair.count, "value")
    if pair.mismatched == pair.shared_nan > 0:
        message = (
            f"the same NaN in both, in {pair.shared_nan:,} of {values}; equal_nan=True allows it"
        )
    elif pair.mismatched:
        share = format_share(pair.mismatched, pair.count)
        message = f"{pair.mismatched:,} of {values} differ ({share}){_nonfinite_words(pair)}"
    elif not pair.count:
        message = "both are empty"
    else:
        how = "close" if pair.max_abs else "identical" if pair.identical else "equal"
        message = f"all {values} {how}"
    if pair.overlap:
        message = f"where they overlap, {pair.overlap}: {message}"
    verdict = (
        Finding("mismatch", "error", message)
        if pair.mismatched
        else Finding("match", "info", message)
    )
    return [*pair.findings, verdict] if pair.overlap else [verdict, *pair.findings]


def figures(pair: PairResult, precision: int) -> list[tuple[str, str]]:
    if not (pair.max_abs and pair.max_abs > 0):
        return []
    named = {"max abs": pair.max_abs, "max rel": pair.max_rel, "rel L2": pair.rel_l2}
    return [(name, format_number(value, precision)) for name, value in named.items()]


def places(pair: PairResult) -> dict[str, Mismatch]:
    """The first mismatch, the worst and the largest error, each by what it is called."""
    first, worst, largest = pair.first, pair.worst, pair.largest
    is_apart = largest is not None and (worst is None or worst.inner != largest.inner)
    named = {}
    if first and worst:
        # A larger error may pass, where the value is larger too.
        label = "worst for its size" if is_apart and not pair.nonfinite else "worst"
        named = {"first": first, label: worst}
        if first.inner == worst.inner:
            named = {f"first and {label}" if pair.mismatched != 1 else "only": first}
    if largest and is_apart:
        named["largest error"] = largest
    return {f"{name} at {format_index(at.position)}": at for name, at in named.items()}


def pair_lines(pair: PairResult, precision: int) -> list[str]:
    lines = [" | ".join(finding.message for finding in outcome(pair))]
    lines += [f"{place}: {at.words}" for place, at in places(pair).items()]
    if pair.mismatched is not None:
        pairs = ", ".join(f"{name} {value}" for name, value in figures(pair, precision))
        lines.append(" | ".join(filter(None, (pairs, f"judged by {pair.tolerance}"))))
    if pair.actual and pair.expected:
        lines.append(f"actual {type_words(pair.actual)}, expected {type_words(pair.expected)}")
    return lines


def brief_findings(pair: PairResult) -> tuple[Finding, ...]:
    """For one row among many."""
    kept = [each for each in pair.findings if each.kind != "dtype" or each.severity == "error"]
    if pair.overlap:
        kept = [
            replace(e, message=f"{e.message}; compared {pair.overlap}") if e.kind == "shape" else e
            for e in kept
        ]
    if pair.mismatched and pair.mismatched == pair.shared_nan:
        return (Finding("shared_nan", "error", "the same NaN in both"), *kept)
    if pair.mismatched:
        share = f"{format_share(pair.mismatched, pair.count)} differ{_nonfinite_words(pair)}"
        return (Finding("mismatch", "error", share), *kept)
    if pair.max_abs:
        return (Finding("changed", "info", "within tolerance"), *kept)
    return tuple(kept)
