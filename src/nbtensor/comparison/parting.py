"""Where two runs part. Rounding puts most layers beyond a tolerance, so only a jump is news."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from nbtensor.comparison.pairs import PairResult
from nbtensor.core.numbers import format_number

# How many times all the errors before it an error must be to count as a jump.
JUMP = 4
# What float32 sums lose in another order, as with another batch size or kernel.
_REORDERING = 2.5e-6


class Parting(NamedTuple):
    path: str
    reason: str


def parting(pairs: Mapping[str, PairResult]) -> Parting | None:
    """The pair at which the error most outgrows all before it, up to the first NaN."""
    found, largest, before = None, float(JUMP), 0.0
    for path, pair in pairs.items():
        if pair.new_nonfinite:
            return found or Parting(path, "NaN or infinity on one side")
        if pair.shared_nan:
            break
        error, allowed = pair.rel_l2 or 0.0, pair.tolerance.rtol or pair.tolerance.maxerr or 0
        # Rounding alone gives about a quarter of the tolerance.
        floor = max(before, allowed / 4, min(2 * allowed, _REORDERING), 1e-16)
        if error / floor > largest and pair.mismatched:
            largest = error / floor
            ends = (format_number(each, 2) for each in (before, error))
            found = Parting(path, "relative L2 error jumps from {} to {}".format(*ends))
        before = max(before, error)
    return found
