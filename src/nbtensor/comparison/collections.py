"""Compares two collections, pair by pair."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, time, timedelta
from enum import Enum
from fractions import Fraction
from functools import cached_property
from pathlib import PurePath
from typing import Any
from uuid import UUID

from nbtensor.comparison.extras import pair_extras
from nbtensor.comparison.names import wrapper_prefix
from nbtensor.comparison.overlap import Overlaps
from nbtensor.comparison.pairing import Pairing
from nbtensor.comparison.pairs import PairResult, compare_arrays, unreadable_gap
from nbtensor.comparison.parting import RunVerdict, judge_runs
from nbtensor.comparison.runs import Run
from nbtensor.comparison.sides import Side
from nbtensor.containers.nonfinite import holds_nan
from nbtensor.core import progress
from nbtensor.core.errors import NbtensorError
from nbtensor.core.finding_kinds import comparisons as kinds
from nbtensor.core.findings import worst_first
from nbtensor.core.numbers import clip_start, name_list
from nbtensor.core.privacy import MASK
from nbtensor.core.report import Gap, Report
from nbtensor.core.summary import Finding
from nbtensor.core.tolerance import Tolerance
from nbtensor.scan.queries.differences import Differences
from nbtensor.sources.base import Source
from nbtensor.sources.safe_repr import brief_repr, is_secret

_MOST_ITEMS = 5
_OF_AN_OPTIMIZER = re.compile(r"(^|\.)((state|param_groups)\.\d+\.|_last_lr$)")
# Two values of one of these classes are compared with ==.
_VALUES = (str, bytes, int, type(None), Enum, PurePath, date, time, timedelta, range, UUID)


@dataclass(frozen=True)
class CollectionResult:
    """The result for two collections. Its pairs have the order and the paths of ``actual``."""

    pairs: dict[str, PairResult]
    # What each pair is called in ``expected``.
    partners: dict[str, str]
    only_in_actual: tuple[str, ...]
    only_in_expected: tuple[str, ...]
    tolerance: Tolerance
    # Whether each pair was computed from those before it.
    are_runs: bool = False
    # Those about the pairing and the unpaired items. `report` adds those about the pairs.
    findings: tuple[Finding, ...] = ()
    # The paths that one side need not have, each with the reason.
    excused: dict[str, str] = field(default_factory=dict)
    # The paths that have no partner and could not be read, each with the reason.
    unread: dict[str, str] = field(default_factory=dict)
    gaps: tuple[Gap, ...] = ()
    # For two runs, where they part, or that they agree.
    run: RunVerdict = field(default_factory=RunVerdict)

    @cached_property
    def report(self) -> Report:
        findings = [*self.run.findings, *self.findings, *self._mismatch(), *self._missing()]
        # The gaps that withhold the all-clear come first.
        gaps = sorted(self._gaps(), key=lambda each: not each.withholds_all_clear)
        return Report(worst_first(findings), tuple(gaps), self._all_clear())

    def is_rounding(self, pair: PairResult) -> bool:
        """Whether all that fails in the pair is put down to the rounding of two runs."""
        if not (self.run.rounded_to and pair.mismatched) or pair.nonfinite:
            return False
        return not any(each.severity == "error" for each in pair.findings)

    def fails(self, pair: PairResult) -> bool:
        return not (pair.ok or self.is_rounding(pair))

    def _mismatch(self) -> Iterator[Finding]:
        if failed := [p for p, pair in self.pairs.items() if pair.differs and self.fails(pair)]:
            yield kinds.Mismatch.pairs(
                path=failed[0],
                name=clip_start(failed[0], 120),
                failed=len(failed),
                count=len(self.pairs),
            )

    @cached_property
    def lacking(self) -> list[list[str]]:
        """For actual and for expected, the paths that the other side should have too."""
        sides = zip((self.only_in_actual, self.only_in_expected), self.run.spare, strict=True)
        return [[path for path in paths if path not in spare] for paths, spare in sides]

    def _missing(self) -> Iterator[Finding]:
        for side, paths in zip(("actual", "expected"), self.lacking, strict=True):
            if paths:
                yield kinds.Missing.found(side=side, names=name_list(paths), count=len(paths))

    def _gaps(self) -> Iterator[Gap]:
        for path, reason in self.unread.items():
            yield Gap(f"{path} can't be read: {reason.removesuffix('.')}.")
        for path, pair in self.pairs.items():
            for gap in pair.gaps:
                yield gap._replace(sentence=f"{path}: {gap.sentence}")
        if self.are_runs and not self.pairs:
            yield Gap("The two runs have no layer in common, so nothing was compared.")
        yield from self.gaps
        if spare := [path for path in self.only_in_actual if path in self.run.spare[0]] + [
            path for path in self.only_in_expected if path in self.run.spare[1]
        ]:
            yield Gap(
                f"Some layers have no partner: {name_list(spare)}.", withholds_all_clear=False
            )

    def _all_clear(self) -> str:
        compared = self.measured.values()
        if not compared:
            return "There are no tensors to compare"
        if self.run.rounded_to and any(each.max_abs for each in compared):
            return f"The runs agree, to {self.run.rounded_to}'s rounding"
        how = "identical" if all(each.identical for each in compared) else "within tolerance"
        return f"All {len(compared):,} pairs are {how}" if len(compared) > 1 else f"1 pair is {how}"

    def findings_by_item(self) -> list[Finding]:
        """Its findings with each differing item named, to add to those of a single tensor."""
        items = []
        for path, pair in self.pairs.items():
            if not pair.differs:
                continue
            difference = pair.report.findings[0]
            if pair.count == 1 and pair.first:
                difference = kinds.Item.differs(
                    actual=pair.first.actual, expected=pair.first.expected
                )
            name = clip_start(path, 120)
            items.append(
                kinds.Item.beside_the_tensor(path=path, name=name, difference=difference.message)
            )
        if rest := items[_MOST_ITEMS:]:
            items[_MOST_ITEMS:] = [kinds.Item.more(count=len(rest))]
        return [*self._missing(), *self.findings, *items]

    @property
    def ok(self) -> bool:
        return self.report.ok

    @property
    def identical(self) -> bool:
        is_whole = not (self.only_in_actual or self.only_in_expected)
        return self.ok and is_whole and all(pair.identical for pair in self.pairs.values())

    @property
    def first_path(self) -> str | None:
        if self.run.path is not None and not self.pairs[self.run.path].ok:
            return self.run.path
        failed = [path for path, pair in self.pairs.items() if self.fails(pair)]
        # Between runs of unequal batches every pair fails, by its shape.
        differing = [path for path in failed if self.pairs[path].mismatched and self.are_runs]
        return next(iter(differing or failed), None)

    @property
    def measured(self) -> dict[str, PairResult]:
        """The pairs whose figures count toward the total."""
        return {
            path: pair
            for path, pair in self.pairs.items()
            if has_figures(pair, in_run=self.are_runs)
        }

    def _path_of_most(self, figure: Callable[[PairResult], Any]) -> str | None:
        figures = {path: figure(pair) for path, pair in self.measured.items()}
        return max((p for p in figures if figures[p] > 0), key=figures.__getitem__, default=None)

    def _weight_with_most(self, figure: Callable[[PairResult], Any]) -> str | None:
        """Like `_path_of_most`, but a counter or a random state comes after all else."""
        path = self._path_of_most(lambda pair: 0 if pair.is_count else figure(pair))
        return self._path_of_most(figure) if path is None else path

    @property
    def worst_path(self) -> str | None:
        return self._weight_with_most(lambda pair: pair.excess)

    @property
    def largest_error_path(self) -> str | None:
        return self._weight_with_most(lambda pair: pair.max_abs)

    @property
    def most_changed_path(self) -> str | None:
        return self._path_of_most(lambda pair: pair.rel_l2)

    @property
    def most_changed_weight(self) -> str | None:
        """Beside what is all 0, as a new bias is, any change would be the largest."""
        changes = {
            path: pair.rel_l2 or 0
            for path, pair in self.measured.items()
            if pair.squares[1] and not (pair.is_count or is_of_an_optimizer(path))
        }
        return max((p for p in changes if changes[p] > 0), key=changes.__getitem__, default=None)

    def total(self) -> PairResult:
        """The figures of all pairs together."""
        measured = self.measured
        known = measured.values()
        finite = [each for each in known if not math.isnan(each.max_rel or 0)]
        # A large count, as of a batch norm's batches, would hide the error of the weights.
        weights = [each for each in known if not each.is_count] or known
        errors = sum((each.squares[0] for each in weights), Fraction(0))
        expected = sum((each.squares[1] for each in weights), Fraction(0))
        first = None if self.first_path is None else measured.get(self.first_path)
        worst = None if self.worst_path is None else measured.get(self.worst_path)
        no_error = math.nan if known and not finite else 0.0
        return PairResult(
            None,
            None,
            self.tolerance,
            count=sum(each.count for each in known),
            mismatched=sum(each.mismatched or 0 for each in known),
            identical=self.identical,
            max_abs=max((each.max_abs or 0.0 for each in finite), default=no_error),
            max_rel=max((each.max_rel or 0.0 for each in finite), default=no_error),
            rel_l2=Differences(error_squares=errors, expected_squares=expected).rel_l2 or no_error,
            first=first.first if first else None,
            worst=worst.worst if worst else None,
        )


def is_of_an_optimizer(path: str) -> bool:
    """Whether it lies in the state dict of one of torch's optimizers, or is a scheduler's rate."""
    return bool(_OF_AN_OPTIMIZER.search(path))


def has_figures(pair: PairResult, *, in_run: bool) -> bool:
    """Whether its figures are given out. Those of an overlap could hide that the shapes differ."""
    return pair.mismatched is not None and (in_run or not pair.overlap)


def compare_sides(
    a: Side, b: Side, tolerance: Tolerance, pairing: Pairing, *, are_weights: bool
) -> CollectionResult:
    """Pair and compare all items. With ``are_weights``, a side may lack tied or unsaved ones."""
    partners, findings = pairing.partners(a, b)
    rename = pairing.rename
    if rename is None and any(each.kind == "prefix" for each in findings):
        rename = wrapper_prefix(a.arrays, b.arrays)
    extras = pair_extras(a, b, partners, rename, equal_nan=tolerance.equal_nan)
    given = {path: (a.items[path], b.items[partner]) for path, partner in partners.items()}
    if a.calls is not None and b.calls is not None and pairing.pair_by == "order":
        inner = (path for path, each in a.calls.items() if each.call and each.call.parent)
        given |= {path: _in_one_shape(*given[path]) for path in inner if path in given}
    given |= extras.to_compare
    sizes = [math.prod(x.grid) if isinstance(x, Source) else 0 for x, _ in given.values()]
    pairs = {}
    overlaps = Overlaps()
    with progress.steps(sum(sizes)) as step:
        for (path, (x, y)), size in zip(given.items(), sizes, strict=True):
            with step(size):
                pair = _compare(path, x, y, tolerance, overlaps)
            # Equal settings and constants would bury the weights.
            if pair and not (pair.ok and pair.identical and _is_minor(a, path)):
                pairs[path] = pair
    are_runs = a.calls is not None and b.calls is not None
    run = RunVerdict()
    # Both sides have these, though not as the same quantity.
    dismissed: dict[str, str] = {}
    if are_runs:
        records = {path: pairs[path] for path in partners}
        by_order = pairing.pair_by == "order"
        run = judge_runs(
            (Run(a), Run(b)), records, partners, tolerance, overlaps, by_order=by_order
        )
        for path in run.strangers & partners.keys():
            del pairs[path]
            partner = partners.pop(path)
            dismissed |= {} if by_order else {path: partner}
    partners |= extras.partners
    alone = []
    excused: dict[str, str] = {}
    met = partners | dismissed
    sides = ((a, set(met)), (b, set(met.values())))
    for (side, paired), lone_extras in zip(sides, extras.alone, strict=True):
        reasons = side.left_out_of_checkpoints(paired) if are_weights else {}
        for path in side.not_persistent:
            if path in reasons and not tolerance.equal_nan and holds_nan(side.items[path]):
                extras.with_nan.append(path)
        lone_items = (p for p in side.items if p not in paired and p not in reasons)
        alone.append((*lone_items, *lone_extras))
        excused |= reasons
    if extras.with_nan:
        findings.append(kinds.NanElsewhere.found(names=name_list(extras.with_nan)))
    return CollectionResult(
        pairs,
        partners,
        alone[0],
        alone[1],
        tolerance,
        are_runs,
        tuple(findings),
        excused,
        extras.unread,
        run.gaps,
        run,
    )


def _in_one_shape(a: Source, b: Source) -> tuple[Source, Source]:
    """The two, with ``b`` in the shape of ``a`` if only their axes of length 1 differ."""
    if a.values and b.values and a.values.shape == b.values.shape and not (a.lod or b.lod):
        return a, replace(b, grid=a.grid, metadata=replace(b.metadata, shape=a.metadata.shape))
    return a, b


def _is_minor(side: Side, path: str) -> bool:
    return path in side.extras and side.extras[path].is_minor


def _compare(
    path: str, a: Any, b: Any, tolerance: Tolerance, overlaps: Overlaps
) -> PairResult | None:
    if not (isinstance(a, Source) and isinstance(b, Source)):
        return _compare_others(path, a, b, tolerance)
    try:
        return compare_arrays(a, b, tolerance, overlaps)
    except NbtensorError as error:
        return PairResult(a, b, tolerance, gaps=(Gap(f"They can't be compared: {error}."),))


def _compare_others(path: str, a: Any, b: Any, tolerance: Tolerance) -> PairResult | None:
    """None if two plain values are equal. Functions, locks and the like are not compared."""
    known = [isinstance(x, (Source, *_VALUES)) for x in (a, b)]
    if a is b or (type(a) is type(b) and all(known) and a == b):
        return None
    for side, x in (("actual", a), ("expected", b)):
        if isinstance(x, Source) and (reason := x.metadata.unreadable):
            return PairResult(None, None, tolerance, gaps=(unreadable_gap(side, reason),))
    if not any(known):
        sentence = f"Objects of the type {type(a).__name__} are not compared."
        return PairResult(None, None, tolerance, gaps=(Gap(sentence, withholds_all_clear=False),))
    finding = kinds.Item.differs(actual=_item_text(path, a), expected=_item_text(path, b))
    return PairResult(None, None, tolerance, (finding,))


def _item_text(path: str, x: Any) -> str:
    if isinstance(x, Source):
        return "an array"
    return MASK if any(is_secret(name, x) for name in path.split(".")) else brief_repr(x)
