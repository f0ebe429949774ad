"""How far apart rounding alone may put two runs."""

from __future__ import annotations

import math

from nbtensor.comparison.pairs import PairResult
from nbtensor.core.finding_kinds.comparisons_of_runs import Drift, Parting

TF32 = "TF32"
# The largest relative error of one rounding.
_UNITS = {
    "float64": 2.0**-53,
    "float32": 2.0**-24,
    TF32: 2.0**-11,
    "float16": 2.0**-11,
    "bfloat16": 2.0**-8,
}
_COMPLEX = {"complex128": "float64", "complex64": "float32", "complex32": "float16"}


class Rounding:
    """Follows two runs in order. It knows their coarser precision, and their errors so far."""

    def __init__(self) -> None:
        self.precision = "float64"
        # The largest relative errors that were put down to rounding.
        self.largest = 0.0
        self._largest_forward = 0.0

    def meet(self, pair: PairResult, *, is_after_tf32: bool) -> None:
        """Take in a pair's dtypes. What was once rounded stays so in a wider dtype."""
        dtypes = [each.metadata.dtype for each in (pair.actual, pair.expected) if each]
        for each in [*dtypes, TF32] if is_after_tf32 else dtypes:
            dtype = _COMPLEX.get(each, each)
            if _UNITS.get(dtype, 0) > self.unit:
                self.precision = dtype

    def accept(self, error: float, phase: str) -> None:
        self.largest = max(self.largest, error)
        if phase == "forward":
            self._largest_forward = max(self._largest_forward, error)

    @property
    def unit(self) -> float:
        return _UNITS[self.precision]

    @property
    def usual(self) -> float:
        """The error to expect of a layer that neither amplifies nor sums much."""
        return 2 * max(self.largest, self.unit)

    @property
    def ceiling(self) -> float:
        """Beyond this error two runs don't agree, however slowly it grew."""
        return Drift.FACTOR * math.sqrt(self.unit)

    def limit(self, phase: str) -> float:
        """The largest relative error that rounding explains in the next tensor."""
        if self.unit > _UNITS["float32"]:
            # Sums of 16-bit values are taken in float32, and rounded once.
            limit = Parting.HALF_JUMP * max(self.largest, self.unit)
        else:
            limit = max(Parting.JUMP * self.largest, Parting.ROUNDINGS * self.unit)
        if phase == "backward":
            # A share e of the values changes sides at a ReLU, and their gradients change wholly.
            return max(limit, Parting.KINKS * math.sqrt(self._largest_forward))
        return limit

    def explains_by_kinks(self, pair: PairResult) -> bool:
        """Whether a gradient differs in so few values as may have changed sides at a ReLU."""
        few = max(2, Parting.JUMP * self._largest_forward * pair.count)
        is_few = 0 < (pair.mismatched or 0) <= min(few, pair.count / 100)
        return self._largest_forward > 0 and is_few
