"""Compares two arrays."""

from __future__ import annotations

import hashlib
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nbtensor.comparison import hints
from nbtensor.comparison.glimpses import glimpse
from nbtensor.comparison.overlap import Cut, Overlaps
from nbtensor.core import progress
from nbtensor.core.errors import NbtensorError
from nbtensor.core.finding_kinds import comparisons as kinds
from nbtensor.core.findings import worst_first
from nbtensor.core.numbers import format_exact, format_index
from nbtensor.core.report import Gap, Report
from nbtensor.core.summary import Finding, Index, Metadata
from nbtensor.core.tolerance import Tolerance
from nbtensor.scan.queries.differences import Differences, differences, subtract
from nbtensor.scan.queries.lookup import read_value
from nbtensor.scan.reducers.closeness import ToleranceCheck
from nbtensor.sources.base import Source
from nbtensor.sources.values import Array, Values

MOST_SPARSE_CELLS = 2**32
_ERROR_BINS = 40


class Mismatch(NamedTuple):
    position: Index
    actual: Any
    expected: Any
    # Both values as text.
    words: str
    # The index without the axes of length 1, which is how values are read.
    inner: Index


class ErrorCounts(NamedTuple):
    """A histogram of |actual − expected|, in logarithmic bins from 10**low to 10**high."""

    low: int
    high: int
    passing: tuple[int, ...]
    failing: tuple[int, ...]
    equal_share: float
    sampled: bool


@dataclass(frozen=True)
class PairResult:
    """The result for one pair. Where the two could not be compared, the figures are None."""

    actual: Source | None
    expected: Source | None
    tolerance: Tolerance
    # Those besides the mismatch of values, which `report` adds.
    findings: tuple[Finding, ...] = ()
    gaps: tuple[Gap, ...] = ()
    count: int = 0
    mismatched: int | None = None
    nonfinite: int = 0
    shared_nan: int = 0
    identical: bool = False
    max_abs: Any = None
    max_rel: float | None = None
    rel_l2: float | None = None
    first: Mismatch | None = None
    worst: Mismatch | None = None
    # The largest absolute error, which may be within its tolerance.
    largest: Mismatch | None = None
    excess: float = 0.0
    squares: tuple[Fraction, Fraction] = (Fraction(0), Fraction(0))
    errors: ErrorCounts | None = field(default=None, repr=False)
    # For unequal shapes, the parts that the figures are of, such as "actual[0:1] and expected".
    overlap: str | None = None
    fingerprint: bytes | None = None

    @property
    def places(self) -> list[Mismatch]:
        return [each for each in (self.first, self.worst, self.largest) if each]

    @property
    def new_nonfinite(self) -> int:
        return self.nonfinite - self.shared_nan

    @property
    def is_count(self) -> bool:
        """Whether it is integers or one whole number, such as a step count, and not a weight."""
        if self.count == 1 and self.largest and isinstance(self.largest.actual, float):
            return self.largest.actual.is_integer() and float(self.largest.expected).is_integer()
        return isinstance(self.max_abs, int)

    @cached_property
    def report(self) -> Report:
        findings = list(self.findings)
        if self.mismatched:
            # Unequal shapes come before what differs where they overlap.
            findings.insert(1 if self.overlap else 0, self._mismatch(self.mismatched))
        return Report(worst_first(findings), self.gaps, self.all_clear)

    def _mismatch(self, mismatched: int) -> Finding:
        index = self.first.position if self.first else None
        if mismatched == self.shared_nan:
            return kinds.Mismatch.shared_nan(index=index, shared_nan=mismatched, count=self.count)
        return kinds.Mismatch.values(
            index=index,
            overlap=self.overlap,
            mismatched=mismatched,
            count=self.count,
            share=(mismatched, self.count),
            new_nonfinite=self.new_nonfinite or None,
            shared_nan=self.shared_nan or None,
        )

    @property
    def all_clear(self) -> str:
        """What to say of the values if none of them is a mismatch."""
        if self.mismatched is None:
            return "Not compared"
        if not self.count:
            return "Both are empty"
        how = "close" if self.max_abs else "identical" if self.identical else "equal"
        return f"All {self.count:,} values are {how}" if self.count > 1 else f"The values are {how}"

    @property
    def ok(self) -> bool:
        return self.report.ok

    @property
    def differs(self) -> bool:
        """Whether a difference was found, as opposed to something that could not be read."""
        return any(each.severity == "error" for each in self.report.findings)


def _shape_text(metadata: Metadata) -> str:
    return format_index("ragged" if size is None else size for size in metadata.shape or ())


def unreadable_gap(side: str, reason: str) -> Gap:
    """The gap for ``side``, which is "actual" or "expected", when its values can't be read."""
    return Gap(f"{side.capitalize()} can't be compared: {reason.removesuffix('.')}.")


def _gap_in(a: Source, b: Source) -> Gap | None:
    for side, source in (("actual", a), ("expected", b)):
        if source.values is None:
            reason = source.metadata.unreadable or f"{source.metadata.dtype} holds no numbers"
            return unreadable_gap(side, reason)
    return None


def _obstacle(a: Source, b: Source) -> Finding | None:
    """The difference that keeps two arrays from being compared value by value, if there is one."""
    if a.metadata.shape != b.metadata.shape:
        return kinds.Shape.differs(actual=_shape_text(a.metadata), expected=_shape_text(b.metadata))
    if (a.lod and a.lod.levels) != (b.lod and b.lod.levels) or a.grid != b.grid:
        return kinds.Shape.parts_differ()
    if ("NaT" in a.parts or "NaT" in b.parts) and a.metadata.dtype != b.metadata.dtype:
        return kinds.Dtype.time_units()
    return None


def compare_arrays(a: Source, b: Source, given: Tolerance, overlaps: Overlaps) -> PairResult:
    """Read both arrays once. If their shapes differ, compare the part where they overlap."""
    tolerance = given.for_dtypes(a.metadata.dtype, b.metadata.dtype)
    findings = []
    if a.metadata.dtype != b.metadata.dtype:
        finding = kinds.Dtype.differs(actual=a.metadata.dtype, expected=b.metadata.dtype)
        findings.append(replace(finding, severity="error") if given.check_dtype else finding)
    if given.check_device and a.metadata.device != b.metadata.device:
        findings.append(kinds.Device.differs(actual=a.metadata.device, expected=b.metadata.device))
    sparse = "sparse" in a.metadata.layout and "sparse" in b.metadata.layout
    if sparse and math.prod(a.grid) > MOST_SPARSE_CELLS:
        raise NbtensorError(
            f"sparse tensors are compared cell by cell, up to {MOST_SPARSE_CELLS:,} of them"
        )

    whole = PairResult(a, b, tolerance, tuple(findings))
    if gap := _gap_in(a, b):
        return replace(whole, gaps=(gap,))
    if not (obstacle := _obstacle(a, b)):
        return _measured(whole, Cut(a, (), ""), Cut(b, (), ""))
    causes = (
        [*hints.rearranged(a, b, tolerance, _matcher(whole))] if obstacle.kind == "shape" else []
    )
    whole = replace(whole, findings=(obstacle, *causes, *findings))
    are_numbers = not (causes or "NaT" in a.parts or "NaT" in b.parts)
    if obstacle.kind == "shape" and are_numbers and (cuts := overlaps.cut(a, b)):
        overlap = f"actual{cuts[0].slices} and expected{cuts[1].slices}"
        return replace(_measured(whole, *cuts), identical=False, overlap=overlap)
    return whole


def _dtypes(pair: PairResult) -> tuple[str, str]:
    assert pair.actual
    assert pair.expected
    return pair.actual.metadata.dtype, pair.expected.metadata.dtype


def _matcher(pair: PairResult) -> Callable[[Values, Values], bool]:
    """A function that tells whether two sets of values match within the pair's tolerance."""

    def match(x: Values, y: Values) -> bool:
        with progress.reporting_to(None):
            return not differences(x, y, pair.tolerance, _dtypes(pair)).mismatched

    return match


def _relation(pair: PairResult, a: Source, b: Source, sample: tuple[Array, Array]) -> list[Finding]:
    """A finding if one side is a simple function of the other."""

    def errors(x: Values, y: Values) -> float:
        with progress.reporting_to(None):
            return differences(x, y, pair.tolerance, _dtypes(pair)).rel_l2

    return (
        [*hints.activated(a, b, sample)]
        or [*hints.scaled_or_shifted(*sample)]
        or [*hints.along_an_axis(a, b)]
        or [*hints.shifted(a, b, errors)]
    )


def _measured(pair: PairResult, actual: Cut, expected: Cut) -> PairResult:
    """``pair`` with the figures of these two parts, and with hints at the cause of a mismatch."""
    a = actual.source
    b = expected.source
    names = _dtypes(pair)
    x = a.numbers
    y = b.numbers
    assert x
    assert y
    found = differences(x, y, pair.tolerance, names)
    sample = found.sample() if found.max_abs or found.mismatched else None
    causes = []
    if sample and found.mismatched > found.shared_nan and not actual.corner:
        causes = (
            [*hints.rearranged(a, b, pair.tolerance, _matcher(pair))]
            if found.mismatched > 1
            else []
        )
        causes = causes or [*_relation(pair, a, b, sample), *hints.confined(found, a)]
    places = (found.first, found.worst, found.largest)
    mismatches = {at: _mismatch(actual, b, at) for at in set(places) if at}
    first, worst, largest = (mismatches[at] if at else None for at in places)
    # With no finite pair, an error of 0 would read as a match.
    has_figures = found.nonfinite < x.size or not x.size
    pair = replace(
        pair,
        actual=a,
        expected=b,
        findings=(*pair.findings, *causes),
        count=x.size,
        mismatched=found.mismatched,
        nonfinite=found.nonfinite,
        shared_nan=found.shared_nan,
        identical=found.same_bits and names[0] == names[1],
        max_abs=found.max_abs if has_figures else math.nan,
        max_rel=found.max_rel if has_figures else math.nan,
        rel_l2=found.rel_l2 if has_figures else math.nan,
        first=first,
        worst=worst,
        largest=largest,
        excess=found.worst_excess,
        squares=(found.error_squares, found.expected_squares),
        errors=_error_counts(found, sample, x, y, ToleranceCheck(pair.tolerance, names))
        if sample
        else None,
    )
    return replace(pair, fingerprint=_fingerprint(pair)) if x.size else pair


def _mismatch(actual: Cut, b: Source, index: Index) -> Mismatch:
    values = []
    texts = []
    for source in (actual.source, b):
        assert source.printable
        values.append(read_value(source.printable, index))
        single = source.printable.dtype in (np.float32, np.complex64)
        texts.append(format_exact(values[-1], single=single))
    words = "actual {}, expected {}".format(*texts)
    position = actual.source.public_index(index)
    position = tuple(map(operator.add, position, actual.corner)) if actual.corner else position
    return Mismatch(position, values[0], values[1], words, index)


def _error_counts(
    found: Differences, sample: tuple[Array, Array], x: Values, y: Values, check: ToleranceCheck
) -> ErrorCounts | None:
    a, b = sample
    sampled = a.size < x.size - found.nonfinite
    if sampled and found.worst and math.isfinite(found.worst_excess):
        # A sample may miss the worst, but it is known to be there.
        box = tuple(slice(at, at + 1) for at in found.worst)
        a = np.append(a, np.ma.getdata(x.read(box)))
        b = np.append(b, np.ma.getdata(y.read(box)))
    with np.errstate(all="ignore"):
        logs = np.log10(np.abs(subtract(a, b, equal_nan=False))).astype(np.float64)
        differs = np.isfinite(logs)
        if not differs.any():
            return None
        excess = check.measure(a, b).excess
    failing = np.zeros(a.size, bool) if excess is None else excess > 0
    low = math.floor(logs[differs].min())
    high = math.floor(logs[differs].max()) + 1

    def counts(chosen: Array) -> tuple[int, ...]:
        bins = ((logs[chosen & differs] - low) * (_ERROR_BINS / (high - low))).astype(np.intp)
        return tuple(np.bincount(bins.clip(max=_ERROR_BINS - 1), minlength=_ERROR_BINS).tolist())

    return ErrorCounts(low, high, counts(~failing), counts(failing), 1 - differs.mean(), sampled)


def _fingerprint(pair: PairResult) -> bytes:
    """A hash of a few of the current values, including those that the result names."""
    parts = []
    for source in (pair.actual, pair.expected):
        if source and source.printable and not source.is_lazy:
            named = [read_value(source.printable, each.inner) for each in pair.places]
            parts += [glimpse(source.values).tobytes(), repr(named).encode()]
    return hashlib.blake2b(b"".join(parts), digest_size=8).digest()


def has_changed(pair: PairResult) -> bool:
    """Whether the values in its fingerprint have changed since the comparison."""
    try:
        return pair.fingerprint is not None and _fingerprint(pair) != pair.fingerprint
    except NbtensorError:
        return False
