"""Compares two arrays, or two collections path by path."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from nbtensor.comparison import hints
from nbtensor.containers.leaves import by_path, flatten, is_collection
from nbtensor.containers.quantised_parts import join_quantised
from nbtensor.core import progress
from nbtensor.core.errors import NbtensorError
from nbtensor.core.numbers import format_exact, format_index
from nbtensor.core.summary import Finding, Index, Metadata
from nbtensor.core.tolerance import Tolerance
from nbtensor.scan.queries.differences import Differences, differences, subtract
from nbtensor.scan.queries.lookup import read_value
from nbtensor.scan.reducers.closeness import ToleranceCheck
from nbtensor.sources import describe
from nbtensor.sources.base import Source
from nbtensor.sources.safe_repr import brief_repr
from nbtensor.sources.values import Array, Values

MOST_SPARSE_CELLS = 2**32
_ERROR_BINS = 40


class Mismatch(NamedTuple):
    position: Index
    actual: Any
    expected: Any
    # The two as text, and the index on the axes that are read.
    words: str
    inner: Index


class ErrorCounts(NamedTuple):
    """Sampled |actual − expected| in equal steps of its logarithm, from 10**low to 10**high."""

    low: int
    high: int
    passing: tuple[int, ...]
    failing: tuple[int, ...]
    equal_share: float
    sampled: bool


@dataclass(frozen=True)
class PairResult:
    """Of one pair. Where the two could not be compared, the figures are None."""

    actual: Source | None
    expected: Source | None
    tolerance: Tolerance
    findings: tuple[Finding, ...] = ()
    count: int = 0
    mismatched: int | None = None
    nonfinite: int = 0
    max_abs: Any = None
    max_rel: float | None = None
    rel_l2: float | None = None
    first: Mismatch | None = None
    worst: Mismatch | None = None
    excess: float = 0.0
    squares: tuple[Fraction, Fraction] = (Fraction(0), Fraction(0))
    errors: ErrorCounts | None = field(default=None, repr=False)

    @property
    def ok(self) -> bool:
        return not self.mismatched and all(each.severity != "error" for each in self.findings)


def _type_text(metadata: Metadata) -> str:
    return format_index("ragged" if size is None else size for size in metadata.shape or ())


def _obstacle(a: Source, b: Source) -> Finding | None:
    for name, source in (("actual", a), ("expected", b)):
        if source.values is None:
            reason = source.metadata.unreadable or f"{source.metadata.dtype} holds no numbers"
            return Finding("unreadable", "error", f"{name} can't be compared: {reason}")
    if a.grid != b.grid or a.metadata.shape != b.metadata.shape:
        shapes = _type_text(a.metadata), _type_text(b.metadata)
        if shapes[0] != shapes[1]:
            return Finding("shape", "error", "shapes differ: {} and {}".format(*shapes))
    if (a.lod and a.lod.levels) != (b.lod and b.lod.levels) or a.grid != b.grid:
        return Finding("shape", "error", "the sequences' lengths, or the local shards, differ")
    if ("NaT" in a.parts or "NaT" in b.parts) and a.metadata.dtype != b.metadata.dtype:
        return Finding("dtype", "error", "times can only be compared in one unit")
    return None


def _numbers(source: Source) -> Values:
    values = source.values if "NaT" in source.parts else source.printable
    assert values
    return values


def compare_arrays(a: Source, b: Source, given: Tolerance) -> PairResult:
    names = a.metadata.dtype, b.metadata.dtype
    tolerance = given.for_dtypes(*names)
    findings = []
    if names[0] != names[1]:
        message = "dtypes differ: {} and {}".format(*names)
        findings.append(Finding("dtype", "error" if given.check_dtype else "info", message))
    if given.check_device and a.metadata.device != b.metadata.device:
        message = f"devices differ: {a.metadata.device} and {b.metadata.device}"
        findings.append(Finding("device", "error", message))
    sparse = "sparse" in a.metadata.layout and "sparse" in b.metadata.layout
    if sparse and math.prod(a.grid) > MOST_SPARSE_CELLS:
        raise NbtensorError(
            f"sparse tensors are compared cell by cell, up to {MOST_SPARSE_CELLS:,} of them"
        )

    def match(x: Values, y: Values) -> bool:
        with progress.reporting_to(None):
            return not differences(x, y, tolerance, names).mismatched

    if obstacle := _obstacle(a, b):
        found = hints.rearranged(a, b, match) if obstacle.kind == "shape" else ()
        return PairResult(a, b, tolerance, (obstacle, *found, *findings))
    x, y = _numbers(a), _numbers(b)
    result = differences(x, y, tolerance, names)
    if result.mismatched:
        causes = [*hints.rearranged(a, b, match)] if result.mismatched > 1 else []
        causes = causes or [*hints.scaled_or_shifted(result), *hints.confined(result, a)]
        findings = causes + findings
    return PairResult(
        a,
        b,
        tolerance,
        tuple(findings),
        x.size,
        result.mismatched,
        result.nonfinite,
        result.max_abs,
        result.max_rel,
        result.rel_l2,
        _mismatch(a, b, result.first) if result.first else None,
        _mismatch(a, b, result.worst) if result.worst else None,
        result.worst_excess,
        (result.error_squares, result.expected_squares),
        _error_counts(result, x, y, ToleranceCheck(tolerance, names)) if x.size else None,
    )


def _mismatch(a: Source, b: Source, index: Index) -> Mismatch:
    values, texts = [], []
    for source in (a, b):
        assert source.printable
        values.append(read_value(source.printable, index))
        single = source.printable.dtype in (np.float32, np.complex64)
        texts.append(format_exact(values[-1], single=single))
    words = "actual {}, expected {}".format(*texts)
    return Mismatch(a.public_index(index), values[0], values[1], words, index)


def _error_counts(
    found: Differences, x: Values, y: Values, check: ToleranceCheck
) -> ErrorCounts | None:
    a, b = found.sample()
    sampled = a.size < x.size - found.nonfinite
    if sampled and found.worst and math.isfinite(found.worst_excess):
        # A sample may miss the worst, but it is known to be there.
        box = tuple(slice(at, at + 1) for at in found.worst)
        a, b = np.append(a, np.ma.getdata(x.read(box))), np.append(b, np.ma.getdata(y.read(box)))
    with np.errstate(all="ignore"):
        logs = np.log10(np.abs(subtract(a, b, equal_nan=False))).astype(np.float64)
        differs = np.isfinite(logs)
        if not differs.any():
            return None
        excess = check.measure(a, b).excess
    failing = np.zeros(a.size, bool) if excess is None else excess > 0
    low, high = math.floor(logs[differs].min()), math.floor(logs[differs].max()) + 1

    def counts(chosen: Array) -> tuple[int, ...]:
        return tuple(np.histogram(logs[chosen & differs], _ERROR_BINS, (low, high))[0].tolist())

    return ErrorCounts(low, high, counts(~failing), counts(failing), 1 - differs.mean(), sampled)


@dataclass(frozen=True)
class CollectionResult:
    """Of two collections, in the order of ``actual``."""

    pairs: dict[str, PairResult]
    only_in_actual: tuple[str, ...]
    only_in_expected: tuple[str, ...]
    tolerance: Tolerance
    # What else there is to know, such as files that were not read.
    findings: tuple[Finding, ...] = ()

    @property
    def ok(self) -> bool:
        alone = self.only_in_actual or self.only_in_expected
        return not alone and all(pair.ok for pair in self.pairs.values())

    @property
    def first_path(self) -> str | None:
        return next((path for path, pair in self.pairs.items() if not pair.ok), None)

    @property
    def worst_path(self) -> str | None:
        failed = (path for path, pair in self.pairs.items() if pair.worst)
        return max(failed, key=lambda path: self.pairs[path].excess, default=None)

    def total(self) -> PairResult:
        """The figures of all the pairs that could be compared."""
        known = [pair for pair in self.pairs.values() if pair.mismatched is not None]
        errors, expected = (sum((each.squares[at] for each in known), Fraction(0)) for at in (0, 1))
        first, worst = (
            self.pairs.get(path) if path is not None else None
            for path in (self.first_path, self.worst_path)
        )
        return PairResult(
            None,
            None,
            self.tolerance,
            self.findings,
            count=sum(each.count for each in known),
            mismatched=sum(each.mismatched or 0 for each in known),
            max_abs=max((each.max_abs or 0.0 for each in known), default=0.0),
            max_rel=max((each.max_rel or 0.0 for each in known), default=0.0),
            rel_l2=Differences(error_squares=errors, expected_squares=expected).rel_l2,
            first=first.first if first else None,
            worst=worst.worst if worst else None,
        )


def items_of(x: Any) -> dict[str, Any]:
    """Each leaf of a collection by its path: a `Source`, or any other value."""
    leaves = by_path(join_quantised(flatten(x, plain_too=True)[0])).items()
    return {
        path: describe(leaf.value) if leaf.is_numeric else leaf.value
        for path, leaf in leaves
        if not leaf.same_as
    }


def compare_items(
    a: Mapping[str, Any], b: Mapping[str, Any], tolerance: Tolerance
) -> CollectionResult:
    shared = [path for path in a if path in b]
    sizes = [math.prod(a[path].grid) if isinstance(a[path], Source) else 0 for path in shared]
    pairs = {}
    with progress.steps(sum(sizes)) as step:
        for path, size in zip(shared, sizes, strict=True):
            with step(size):
                if isinstance(a[path], Source) and isinstance(b[path], Source):
                    pairs[path] = compare_arrays(a[path], b[path], tolerance)
                elif pair := _compare_others(a[path], b[path], tolerance):
                    pairs[path] = pair
    alone = (tuple(path for path in one if path not in other) for one, other in ((a, b), (b, a)))
    return CollectionResult(pairs, next(alone), next(alone), tolerance)


def _compare_others(a: Any, b: Any, tolerance: Tolerance) -> PairResult | None:
    """Text and None must be equal. Other objects are only listed, as not compared."""
    known = [isinstance(x, Source) or type(x) in (str, bytes, complex, type(None)) for x in (a, b)]
    if type(a) is type(b) and all(known) and a == b:
        return None
    texts = ["an array" if isinstance(x, Source) else brief_repr(x) for x in (a, b)]
    finding = Finding("item", "error", "actual {}, expected {}".format(*texts))
    if not any(known):
        finding = Finding("skipped", "info", f"not compared: {type(a).__name__}")
    return PairResult(None, None, tolerance, (finding,))


def compare_any(actual: Any, expected: Any, tolerance: Tolerance) -> PairResult | CollectionResult:
    kinds = is_collection(actual), is_collection(expected)
    if all(kinds):
        return compare_items(items_of(actual), items_of(expected), tolerance)
    if any(kinds):
        names = f"{type(actual).__name__} and {type(expected).__name__}"
        raise TypeError(f"compare takes two arrays or two collections, not {names}")
    a, b = (replace(describe(x), gradient=None) for x in (actual, expected))
    return compare_arrays(a, b, tolerance)
