"""Comparisons in words, for cards, text and failed assertions alike."""

from __future__ import annotations

import math
from dataclasses import replace
from fractions import Fraction

from nbtensor.comparison.pairs import Mismatch, PairResult
from nbtensor.comparison.rounding import Rounding
from nbtensor.core.finding_kinds.kind import capitalized
from nbtensor.core.numbers import clip, format_index, format_number, format_share
from nbtensor.core.report import Report
from nbtensor.core.summary import Finding, Severity, Summary
from nbtensor.render.text import type_text
from nbtensor.sources.base import Source

_LONGEST_VERDICT = 400
_LARGEST_OVER_RMS = 8
_ROUNDINGS_OF_A_SUM = 4
_MOST_GAPS = 5
# A relative error that only an absolute tolerance lets pass.
_UNLIKE = 0.5


def type_words(source: Source) -> str:
    """Such as "float32[2, 3] cpu"."""
    return f"{type_text(Summary(**vars(source.metadata)))} {source.metadata.device}"


def as_label(finding: Finding) -> Finding:
    """The finding with its short title as its message, for a heading or a table's row."""
    return replace(finding, message=(finding.title or finding.message).removesuffix("."))


def verdict_label(report: Report) -> Finding:
    """The first label of a heading."""
    verdict = report.verdict
    return as_label(verdict._replace(text=clip(verdict.text, _LONGEST_VERDICT)).as_finding())


def with_remedy(finding: Finding) -> str:
    return f"{finding.message} {finding.remedy}".strip()


def heading(pair: PairResult) -> list[Finding]:
    """The verdict, and then a label for each other finding."""
    report = pair.report
    is_about_finding = not (report.ok or report.verdict.gap)
    others = report.findings[1:] if is_about_finding else report.findings
    labels = [verdict_label(report), *map(as_label, others)]
    if pair.overlap and not pair.mismatched:
        text = f"Where {pair.overlap} overlap, {pair.all_clear.lower()}"
        labels.append(Finding("match", "info", text))
    return labels


def notes(pair: PairResult) -> list[str]:
    """The sentences under a heading: what to try, and what was not compared."""
    remedies = [each.remedy for each in pair.report.findings if each.remedy]
    gaps = pair.report.further_gaps
    if rest := gaps[_MOST_GAPS:]:
        gaps[_MOST_GAPS:] = [f"The result's unchecked property lists {len(rest):,} more."]
    return [*remedies, *_about_rounding(pair), *gaps]


def _about_rounding(pair: PairResult) -> list[str]:
    """Values near 0 fail the usual tolerance as soon as sums run in another order."""
    rounding = Rounding()
    rounding.meet(pair, is_after_tf32=False)
    if not (pair.mismatched and pair.max_abs) or pair.nonfinite or pair.is_count:
        return []
    is_half = rounding.precision.endswith("16")
    # Sums of 16-bit values are taken in float32, and rounded once.
    usual = rounding.usual * (1 if is_half else _ROUNDINGS_OF_A_SUM)
    if not (pair.rel_l2 or 0) <= usual or not pair.max_abs < math.inf:
        return []
    # A few wrong values would hardly show in the error of all.
    largest = Fraction(float(pair.max_abs)) / Fraction(_LARGEST_OVER_RMS * usual)
    if largest**2 * pair.count > pair.squares[1]:
        return []
    sentence = f"The errors are of the size that rounding to {rounding.precision} gives."
    if is_half:
        return [f"{sentence} To rule out a fault, compare in float32."]
    return [f"{sentence} To allow for that, pass atol=1e{math.ceil(math.log10(pair.max_abs))}."]


def figures(pair: PairResult, precision: int) -> list[tuple[str, str]]:
    """The name and the text of each measure of the error; none if there is no error."""
    if not (pair.max_abs and pair.max_abs > 0):
        return []
    named = {"max abs": pair.max_abs, "max rel": pair.max_rel, "rel L2": pair.rel_l2}
    # Any error is infinite relative to a value of 0.
    if pair.max_rel == math.inf and pair.max_abs < math.inf:
        del named["max rel"]
    return [(name, format_number(value, precision)) for name, value in named.items()]


def places(pair: PairResult) -> dict[str, Mismatch]:
    """The first mismatch, the worst and the largest error, by the label that each is shown with."""
    first = pair.first
    worst = pair.worst
    largest = pair.largest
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
    """The whole result as lines of text."""
    lines = [" | ".join(finding.message for finding in heading(pair))]
    lines += notes(pair)
    lines += [f"{place}: {at.words}" for place, at in places(pair).items()]
    if pair.mismatched is not None:
        pairs = ", ".join(f"{name} {value}" for name, value in figures(pair, precision))
        lines.append(" | ".join(filter(None, (pairs, f"judged by {pair.tolerance}"))))
    if pair.actual and pair.expected:
        lines.append(f"actual {type_words(pair.actual)}, expected {type_words(pair.expected)}")
    return lines


def row_labels(pair: PairResult) -> tuple[Finding, ...]:
    """The short labels of a pair that is one row among many."""
    labels = []
    if pair.mismatched and pair.mismatched == pair.shared_nan:
        labels.append(Finding("shared_nan", "error", "The same NaN in both"))
    elif pair.mismatched and pair.count == 1 and pair.first:
        labels.append(Finding("mismatch", "error", capitalized(pair.first.words)))
    elif pair.mismatched:
        text = f"{format_share(pair.mismatched, pair.count)} differ"
        if pair.new_nonfinite:
            text += f", {pair.new_nonfinite:,} by NaN or infinity"
        if pair.shared_nan:
            text += f", {pair.shared_nan:,} by the same NaN in both"
        labels.append(Finding("mismatch", "error", text))
    elif pair.max_abs and (pair.rel_l2 or 0) > _UNLIKE:
        labels.append(Finding("changed", "info", "Unlike, but below the absolute tolerance"))
    elif pair.max_abs:
        labels.append(Finding("changed", "info", "Within tolerance"))
    for label in map(as_label, pair.findings):
        if label.kind == "shape" and pair.overlap:
            labels.append(replace(label, message=f"{label.message}; compared {pair.overlap}"))
        elif label.kind != "dtype" or label.severity == "error":
            labels.append(label)
    for gap in pair.gaps:
        severity: Severity = "error" if gap.withholds_all_clear else "info"
        labels.append(Finding("unreadable", severity, gap.sentence.removesuffix(".")))
    return tuple(labels)
