"""Comparisons in words, for cards, text and failed assertions alike."""

from __future__ import annotations

from dataclasses import replace

from nbtensor.comparison.pairs import CollectionResult, PairResult
from nbtensor.core.numbers import clip, format_index, format_number, format_share, plural
from nbtensor.core.summary import Finding, Summary
from nbtensor.render.text import type_text
from nbtensor.sources.base import Source


def type_words(source: Source) -> str:
    return f"{type_text(Summary(**vars(source.metadata)))} {source.metadata.device}"


def outcome(pair: PairResult) -> list[Finding]:
    """Whether the two match, and then the findings."""
    if pair.mismatched is None:
        return list(pair.findings)
    values = plural(pair.count, "value")
    if not pair.mismatched:
        identical = not pair.max_abs and pair.count
        return [
            Finding("match", "info", f"all {values} {'equal' if identical else 'close'}"),
            *pair.findings,
        ]
    share = format_share(pair.mismatched, pair.count)
    message = f"{pair.mismatched:,} of {values} differ ({share})"
    if pair.nonfinite:
        message += f", {pair.nonfinite:,} by NaN or infinity"
    return [Finding("mismatch", "error", message), *pair.findings]


def figures(pair: PairResult, precision: int) -> list[tuple[str, str]]:
    if not pair.max_abs:
        return []
    named = {"max abs": pair.max_abs, "max rel": pair.max_rel, "rel L2": pair.rel_l2}
    return [(name, format_number(value, precision)) for name, value in named.items()]


def places(pair: PairResult) -> list[tuple[str, str]]:
    """The first and the worst mismatch, each as a place and its two values."""
    first, worst = pair.first, pair.worst
    if first is None or worst is None:
        return []
    named = {"first": first, "worst": worst}
    if first.inner == worst.inner:
        named = {"first and worst" if pair.mismatched != 1 else "only": first}
    return [(f"{name} at {format_index(at.position)}", at.words) for name, at in named.items()]


def pair_lines(pair: PairResult, precision: int) -> list[str]:
    lines = [" | ".join(finding.message for finding in outcome(pair))]
    lines += [f"{place}: {values}" for place, values in places(pair)]
    if pair.mismatched is not None:
        pairs = ", ".join(f"{name} {value}" for name, value in figures(pair, precision))
        lines.append(" | ".join(filter(None, (pairs, f"judged by {pair.tolerance}"))))
    if pair.actual and pair.expected:
        lines.append(f"actual {type_words(pair.actual)}, expected {type_words(pair.expected)}")
    return lines


def _unpaired(collection: CollectionResult) -> dict[str, tuple[str, ...]]:
    sides = {"actual": collection.only_in_actual, "expected": collection.only_in_expected}
    return {side: paths for side, paths in sides.items() if paths}


def overall(collection: CollectionResult) -> list[Finding]:
    failed = sum(not pair.ok for pair in collection.pairs.values())
    compared = sum(each.mismatched is not None or not each.ok for each in collection.pairs.values())
    findings, pairs = [], plural(compared, "pair")
    if failed:
        findings.append(Finding("mismatch", "error", f"{failed:,} of {pairs} differ"))
    elif compared:
        findings.append(Finding("match", "info", f"all {pairs} match"))
    for side, paths in _unpaired(collection).items():
        findings.append(Finding("missing", "error", f"{len(paths):,} only in {side}"))
    return [*findings, *collection.findings]


def brief_findings(pair: PairResult) -> tuple[Finding, ...]:
    """For one row among many."""
    kept = [each for each in pair.findings if each.kind != "dtype" or each.severity == "error"]
    if not pair.mismatched:
        return tuple(kept)
    share = f"{format_share(pair.mismatched, pair.count)} differ"
    share += f", {pair.nonfinite:,} by NaN or infinity" if pair.nonfinite else ""
    return (replace(outcome(pair)[0], message=share), *kept)


def collection_lines(collection: CollectionResult, precision: int, most: int = 5) -> list[str]:
    lines = [" | ".join(finding.message for finding in overall(collection))]
    for side, paths in _unpaired(collection).items():
        lines.append(f"only in {side}: {clip(', '.join(paths[:100]), 400)}")
    failed = [path for path, pair in collection.pairs.items() if not pair.ok]
    for path in failed[:most]:
        first, *rest = pair_lines(collection.pairs[path], precision)
        lines += [f"{path}: {first}", *(f"  {line}" for line in rest)]
    if failed[most:]:
        lines.append(f"and {len(failed) - most:,} more: {clip(', '.join(failed[most:100]), 400)}")
    return lines
