"""Comparisons in words, for cards, text and failed assertions alike."""

from __future__ import annotations

from dataclasses import replace

from nbtensor.comparison.pairs import Verdict, Verdicts
from nbtensor.core.numbers import clip, format_index, format_number, format_share, plural
from nbtensor.core.summary import Finding, Summary
from nbtensor.render.text import type_text
from nbtensor.sources.base import Source


def type_words(source: Source) -> str:
    return f"{type_text(Summary(**vars(source.metadata)))} {source.metadata.device}"


def outcome(verdict: Verdict) -> list[Finding]:
    """The verdict itself, and then its findings."""
    if verdict.mismatched is None:
        return list(verdict.findings)
    values = plural(verdict.count, "value")
    if not verdict.mismatched:
        identical = not verdict.max_abs and verdict.count
        return [
            Finding("match", "info", f"all {values} {'equal' if identical else 'close'}"),
            *verdict.findings,
        ]
    share = format_share(verdict.mismatched, verdict.count)
    message = f"{verdict.mismatched:,} of {values} differ ({share})"
    if verdict.nonfinite:
        message += f", {verdict.nonfinite:,} by NaN or infinity"
    return [Finding("mismatch", "error", message), *verdict.findings]


def figures(verdict: Verdict, precision: int) -> list[tuple[str, str]]:
    if not verdict.max_abs:
        return []
    named = {"max abs": verdict.max_abs, "max rel": verdict.max_rel, "rel L2": verdict.rel_l2}
    return [(name, format_number(value, precision)) for name, value in named.items()]


def places(verdict: Verdict) -> list[tuple[str, str]]:
    """The first and the worst mismatch, each as a place and its two values."""
    first, worst = verdict.first, verdict.worst
    if first is None or worst is None:
        return []
    named = {"first": first, "worst": worst}
    if first.inner == worst.inner:
        named = {"first and worst" if verdict.mismatched != 1 else "only": first}
    return [(f"{name} at {format_index(at.position)}", at.words) for name, at in named.items()]


def verdict_lines(verdict: Verdict, precision: int) -> list[str]:
    lines = [" | ".join(finding.message for finding in outcome(verdict))]
    lines += [f"{place}: {values}" for place, values in places(verdict)]
    if verdict.mismatched is not None:
        pairs = ", ".join(f"{name} {value}" for name, value in figures(verdict, precision))
        lines.append(" | ".join(filter(None, (pairs, f"judged by {verdict.tolerance}"))))
    if verdict.actual and verdict.expected:
        lines.append(
            f"actual {type_words(verdict.actual)}, expected {type_words(verdict.expected)}"
        )
    return lines


def overall(verdicts: Verdicts) -> list[Finding]:
    failed = sum(not verdict.ok for verdict in verdicts.pairs.values())
    compared = sum(each.mismatched is not None or not each.ok for each in verdicts.pairs.values())
    findings = [Finding("match", "info", f"all {plural(compared, 'pair')} match")] * bool(compared)
    if failed:
        findings = [
            Finding("mismatch", "error", f"{failed:,} of {plural(compared, 'pair')} differ")
        ]
    for side, paths in (
        ("actual", verdicts.only_in_actual),
        ("expected", verdicts.only_in_expected),
    ):
        findings += [Finding("missing", "error", f"{len(paths):,} only in {side}")] * bool(paths)
    return findings


def brief_findings(verdict: Verdict) -> tuple[Finding, ...]:
    """For one row among many."""
    kept = [each for each in verdict.findings if each.kind != "dtype" or each.severity == "error"]
    if not verdict.mismatched:
        return tuple(kept)
    share = f"{format_share(verdict.mismatched, verdict.count)} differ"
    share += f", {verdict.nonfinite:,} by NaN or infinity" * bool(verdict.nonfinite)
    return (replace(outcome(verdict)[0], message=share), *kept)


def verdicts_lines(verdicts: Verdicts, precision: int, most: int = 5) -> list[str]:
    lines = [" | ".join(finding.message for finding in overall(verdicts))]
    for side, paths in (
        ("actual", verdicts.only_in_actual),
        ("expected", verdicts.only_in_expected),
    ):
        lines += [f"only in {side}: {clip(', '.join(paths[:100]), 400)}"] * bool(paths)
    failed = [path for path, verdict in verdicts.pairs.items() if not verdict.ok]
    for path in failed[:most]:
        first, *rest = verdict_lines(verdicts.pairs[path], precision)
        lines += [f"{path}: {first}", *(f"  {line}" for line in rest)]
    if failed[most:]:
        lines.append(f"and {len(failed) - most:,} more: {clip(', '.join(failed[most:100]), 400)}")
    return lines
