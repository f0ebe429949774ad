"""Two compared collections in words: the counts, what stands out, and what was not compared."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from nbtensor.comparison.collections import CollectionResult, is_of_an_optimizer
from nbtensor.comparison.pairs import PairResult
from nbtensor.comparison.text import pair_lines, row_labels, verdict_label, with_remedy
from nbtensor.core.numbers import clip, clip_start, format_index, format_number, name_list, plural
from nbtensor.core.summary import Finding, Severity

_IDENTICAL = "identical"
_CONVERTED = "equal in value"
_CHANGED = "changed within tolerance"
_OVERLAPPING = "matching where shapes overlap"
_RESHAPED = "matching but for axes of length 1"
_DIFFERENT = "different"
_SHARED_NAN = "with the same NaN in both"
_NOT_COMPARED = "not compared"
# The outcomes of pairs that a heading counts, in its order.
_OUTCOMES: dict[str, Severity] = {
    _IDENTICAL: "info",
    _CONVERTED: "info",
    _CHANGED: "info",
    _OVERLAPPING: "warning",
    _RESHAPED: "warning",
    _DIFFERENT: "error",
    _SHARED_NAN: "error",
}
# Between two runs most rows have one of these labels, so only the parting is shown as an error.
_USUAL_IN_RUNS = ("mismatch", "shared_nan", "shape", "missing", "unreadable")
_MOST_REASONS = 5
_MOST_DETAILED = 5


class Remark(NamedTuple):
    text: str
    # The pair that it is about.
    path: str | None = None


def _outcome(pair: PairResult) -> str:
    if pair.mismatched is None:
        kinds = {each.kind for each in pair.findings}
        if "reshaped" in kinds:
            return _RESHAPED
        return _DIFFERENT if kinds & {"item", "transposed"} else _NOT_COMPARED
    if pair.mismatched:
        return _SHARED_NAN if pair.mismatched == pair.shared_nan else _DIFFERENT
    if pair.overlap:
        return _OVERLAPPING
    if not pair.ok:
        return _DIFFERENT
    return _IDENTICAL if pair.identical else _CHANGED if pair.max_abs else _CONVERTED


def urgency(path: str, pair: PairResult) -> tuple[bool, bool, float]:
    """A sort key: new NaNs are largest, then weights by their relative errors, then the rest."""
    error = -1 if pair.rel_l2 is None or math.isnan(pair.rel_l2) else pair.rel_l2
    return pair.new_nonfinite > 0, not is_of_an_optimizer(path), 0 if pair.is_count else error


def _not_compared(collection: CollectionResult) -> dict[str, list[str]]:
    """The paths that were not compared, grouped by a sentence that says why."""
    found: dict[str, list[str]] = defaultdict(list)
    found["Expected has no such name."] += collection.lacking[0]
    found["Actual has no such name."] += collection.lacking[1]
    for path, reason in collection.unread.items():
        found[f"It can't be read: {reason.removesuffix('.')}."].append(path)
    for path, pair in collection.pairs.items():
        if _outcome(pair) != _NOT_COMPARED:
            continue
        if pair.gaps:
            found[pair.gaps[0].sentence].append(path)
        elif pair.findings[0].kind == "shape":
            found["The shapes differ."].append(path)
        else:
            found[pair.findings[0].message].append(path)
    for path, reason in collection.excused.items():
        found[f"It is {reason}, so a checkpoint need not hold it."].append(path)
    return {reason: paths for reason, paths in found.items() if paths}


def heading(collection: CollectionResult) -> list[Finding]:
    """The verdict, and then the counts of pairs that it does not already give."""
    report = collection.report
    shown = [pair for pair in collection.pairs.values() if not collection.is_rounding(pair)]
    counts = Counter(map(_outcome, shown))
    if collection.run.findings or (report.ok and collection.run.largest_error):
        # The verdict is the answer. Counts of pairs would only tell how far an error has spread.
        counts.clear()
    not_compared = sum(map(len, _not_compared(collection).values()))
    worst = next(iter(report.findings), None)
    if report.ok and counts[_IDENTICAL] == len(collection.measured):
        del counts[_IDENTICAL]
    if worst and worst.kind == "mismatch" and worst.evidence["failed"] == counts[_DIFFERENT]:
        del counts[_DIFFERENT]
    if worst and worst.kind == "missing" and not_compared == max(map(len, collection.lacking)):
        not_compared = 0
    labels = [verdict_label(report)]
    if report.verdict.gap and not_compared:
        # The remarks give the reason.
        labels = [replace(labels[0], message="No all-clear")]
    for outcome, severity in _OUTCOMES.items():
        if counts[outcome]:
            labels.append(Finding("count", severity, f"{counts[outcome]:,} {outcome}"))
    if not_compared:
        failed = (pair for pair in collection.pairs.values() if not pair.ok)
        has_failed = _NOT_COMPARED in map(_outcome, failed)
        is_unpaired = any(collection.lacking) or collection.unread
        severity = "error" if has_failed or is_unpaired else "info"
        labels.append(Finding("count", severity, f"{not_compared:,} {_NOT_COMPARED}"))
    return labels


def remarks(collection: CollectionResult) -> Iterator[Remark]:
    """The sentences under the heading."""
    for finding in collection.findings:
        yield Remark(with_remedy(finding))
    yield from _remarks_on_runs(collection) if collection.are_runs else _changes(collection)
    if not collection.are_runs and (path := collection.largest_error_path) is not None:
        pair = collection.pairs[path]
        assert pair.largest
        index = pair.largest.position
        place = _name(path) + (f" at {format_index(index)}" if index else "")
        is_largest = all(not each.max_abs > pair.max_abs for each in collection.measured.values())
        start = _apart_from(collection, [] if is_largest else ["counters"])
        yield Remark(
            f"{start} largest error is {format_number(pair.max_abs, 4)}, in {place}.", path
        )
    reasons = list(_not_compared(collection).items())
    for reason, paths in reasons[:_MOST_REASONS]:
        yield Remark(f"Not compared: {name_list(paths)}. {clip(reason, 200)}")
    if rest := sum(len(paths) for _, paths in reasons[_MOST_REASONS:]):
        yield Remark(f"Not compared, for other reasons: {rest:,} more.")
    for gap in collection.gaps:
        yield Remark(gap.sentence)
    if any(spare := [len(each) for each in collection.run.spare]):
        sides = zip(spare, ("actual", "expected"), strict=True)
        counts = " and ".join(
            f"{plural(count, 'record')} of {side}" for count, side in sides if count
        )
        yield Remark(f"The models are built differently, which leaves {counts} without a partner.")


def _apart_from(collection: CollectionResult, exceptions: list[str]) -> str:
    """The start of a sentence on the largest of something."""
    if any(each.overlap for each in collection.pairs.values()):
        exceptions = [*exceptions, "pairs of unequal shape"]
    return f"Apart from {' and '.join(exceptions)}, the" if exceptions else "The"


def _name(path: str) -> str:
    return clip_start(path, 120)


def _changes(collection: CollectionResult) -> Iterator[Remark]:
    if spoiled := [path for path, pair in collection.pairs.items() if pair.new_nonfinite]:
        text = f"One side has a NaN or an infinity in {name_list(spoiled, 1)}"
        if worst := collection.pairs[spoiled[0]].worst:
            text += f", first at {format_index(worst.position)}: {worst.words}"
        yield Remark(f"{text}.", spoiled[0])
    if (most := collection.most_changed_path) is not None:
        path = collection.most_changed_weight or most
        others = "counters" if collection.pairs[most].is_count else "what is all 0 in expected"
        others = "the optimizer" if is_of_an_optimizer(most) else others
        start = _apart_from(collection, [] if path == most else [others])
        error = format_number(collection.pairs[path].rel_l2, 3)
        text = f"{start} largest change is in {_name(path)}, with a relative L2 error of {error}."
        yield Remark(text, path)
    yield from _single_numbers(collection)
    if collection.measured and all(map(_is_one_memory, collection.measured.values())):
        yield Remark(
            "Both sides are the same memory, so they can't differ. `state_dict()` makes no copy: "
            "keep `copy.deepcopy` of it."
        )


def _is_one_memory(pair: PairResult) -> bool:
    a, b = (each and each.values for each in (pair.actual, pair.expected))
    return bool(a and b and a.size and not a.is_lazy and a.identity == b.identity)


def _single_numbers(collection: CollectionResult) -> Iterator[Remark]:
    """A step count or a rate often tells why all else differs, and would be lost among it."""
    failed = {path: pair for path, pair in collection.measured.items() if pair.mismatched}
    # One speaks for those of the other layers.
    by_role = {
        re.sub(r"\d+", "", path): f"{_name(path)} ({pair.first.words})"
        for path, pair in reversed(failed.items())
        if pair.count == 1 and pair.first
    }
    if by_role and len(failed) > _MOST_DETAILED:
        numbers = name_list([*by_role.values()][::-1], _MOST_DETAILED)
        yield Remark(f"Single numbers that differ: {numbers}.")


def _remarks_on_runs(collection: CollectionResult) -> Iterator[Remark]:
    measured = collection.measured
    pairs = plural(len(measured), "pair")
    shared = next((path for path, pair in measured.items() if pair.shared_nan), None)
    run = collection.run
    if run.findings:
        yield Remark(with_remedy(run.findings[0]), run.path)
        yield from (Remark(with_remedy(each)) for each in run.findings[1:])
    elif shared is None and run.largest_error and any(each.max_abs for each in measured.values()):
        error = format_number(run.largest_error, 2)
        yield Remark(
            f"No layer stands out among the {pairs} compared. The largest relative L2 error is "
            f"{error}."
        )
        if run.rounded_to and run.rounded_to.endswith("16"):
            yield Remark("A mistake that is smaller than this rounding shows only in float32.")
    elif shared is None and measured and not collection.ok:
        yield Remark(f"All {pairs} that were compared are within tolerance.")
    if shared is not None:
        yield Remark(f"Both runs have the same NaN, from {_name(shared)} on.", shared)
    if overlaps := [pair.overlap for pair in measured.values() if pair.overlap]:
        yield Remark(
            f"The shapes differ in {plural(len(overlaps), 'pair')}, which were compared where "
            f"they overlap, such as {max(overlaps, key=len)}."
        )


def labels_of_row(collection: CollectionResult, path: str) -> tuple[Finding, ...]:
    """The labels in the table's row for one pair."""
    pair = collection.pairs[path]
    if not collection.are_runs:
        return row_labels(pair)
    labels = []
    if collection.run.path == path and collection.run.findings[0].kind == "parting":
        labels.append(
            Finding(
                "parting",
                "error",
                "The runs part here"
                if collection.run.findings[0].path == path
                else "The first to differ",
            )
        )
    for label in () if collection.is_rounding(pair) else row_labels(pair):
        if label.kind == "changed" or (label.kind == "mismatch" and not pair.nonfinite):
            continue
        is_usual = label.severity == "warning" or label.kind in _USUAL_IN_RUNS
        labels.append(replace(label, severity="info") if is_usual else label)
    return tuple(labels)


def unpaired_rows(collection: CollectionResult) -> Iterator[tuple[str, Finding]]:
    """The path and the label of each item that only one side has."""
    severity: Severity = "info" if collection.are_runs else "error"
    for path in collection.only_in_actual:
        yield path, Finding("missing", severity, "Only in actual")
    for path in collection.only_in_expected:
        yield path, Finding("missing", severity, "Only in expected")


def collection_lines(collection: CollectionResult, precision: int) -> list[str]:
    """The text of a failed assertion, with the details of the worst pairs."""
    lines = [" | ".join(finding.message for finding in heading(collection))]
    lines += [each.text for each in remarks(collection)]
    failed = [path for path, pair in collection.pairs.items() if collection.fails(pair)]
    if collection.run.path in failed:
        failed = failed[failed.index(collection.run.path) :]
    if not collection.are_runs:
        failed.sort(key=lambda path: urgency(path, collection.pairs[path]), reverse=True)
    for path in failed[:_MOST_DETAILED]:
        first, *rest = pair_lines(collection.pairs[path], precision)
        lines += [f"{path}: {first}", *(f"  {line}" for line in rest)]
    if rest := failed[_MOST_DETAILED:]:
        lines.append(f"and {len(rest):,} more: {clip(', '.join(rest[:100]), 400)}")
    return lines
