"""Where most of a tensor's values lie, which sets colour scales and tells outliers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from nbtensor.core.finding_kinds.tensors import Masked, OutlyingValue
from nbtensor.core.tally import Tally
from nbtensor.scan.tile import Tile
from nbtensor.sources.values import Array

# An attention mask's fill is at least this far below zero, and this many times the rest.
_SMALLEST_FILL = 9e3
_FILL_RATIO = 100
# It marks the pixels to ignore in a segmentation mask.
VOID_LABEL = 255


@dataclass(frozen=True)
class Units:
    """Maps values to float64 without overflow, and without merging neighbouring integers."""

    origin: int = 0
    exponent: int = 0
    whole: bool = False

    @classmethod
    def between(cls, low: Any, high: Any) -> Units:
        """Returns units that suit values from ``low`` to ``high``."""
        magnitude = max(abs(low), abs(high))
        if isinstance(low, int):
            crowded = magnitude > 2**53 and high - low < min(magnitude, 2**53)
            return cls(origin=low if crowded else 0, whole=True)
        if magnitude == 0 or 1e-150 < magnitude < 1e150:
            return cls()
        return cls(exponent=int(np.frexp(magnitude)[1]))

    def scaled(self, values: Any) -> Array:
        """Converts ``values`` to float64 in these units."""
        array: Array = np.asarray(values)
        with np.errstate(all="ignore"):
            if self.origin and array.dtype.kind == "f":
                array = array - float(self.origin)
            elif self.origin:
                distance = array.astype(np.uint64) - np.uint64(self.origin % 2**64)
                array = np.asarray(distance).view(np.int64)
            elif self.exponent:
                array = np.ldexp(array, -self.exponent)
            return array.astype(np.float64)

    def value(self, scaled: float) -> Any:
        """Converts a number in these units back to a value."""
        if self.whole:
            return self.origin + round(scaled)
        return Fraction(scaled) * Fraction(2) ** self.exponent if self.exponent else float(scaled)


@dataclass(frozen=True)
class Spread:
    """The range and centre of a tensor's values, in ``units`` and without the fill of a mask."""

    units: Units
    centre: float = 0.0
    low: float = 0.0
    high: float = 0.0
    # The range that colours cover: the same, less any far tails.
    usual_low: float = 0.0
    usual_high: float = 0.0
    # Values below this are the fill of an attention mask.
    fill_below: float = -np.inf
    # The true extremes, for labels that must keep every digit.
    ends: tuple[Any, Any] | None = None
    # Whether -inf is the fill of a mask; and whether empty cells are zeros that are not stored.
    masked: bool = False
    sparse: bool = False
    # What stands for a block of values: its largest magnitude, its maximum or its minimum.
    pooling: Literal["largest", "max", "min"] = "max"
    # Whether another picture has the same scale, which then can't go by the cells in sight.
    is_shared: bool = False

    @property
    def pooled_range(self) -> tuple[float, float]:
        """Returns the colour range for pooled cells, which is wider than that for single values."""
        margin = (self.usual_high - self.usual_low) / 2
        low = max(self.low, self.usual_low - margin)
        high = min(self.high, self.usual_high + margin)
        return (0.0, max(-low, high)) if self.pooling == "largest" else (low, high)

    def shared_with(self, other: Spread) -> Spread:
        """Returns a spread that also covers ``other``, or this one if their units differ."""
        units = [(each.units.origin, each.units.exponent) for each in (self, other)]
        if not (self.ends and other.ends) or units[0] != units[1]:
            return self
        return replace(
            self,
            centre=(self.centre + other.centre) / 2,
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            usual_low=min(self.usual_low, other.usual_low),
            usual_high=max(self.usual_high, other.usual_high),
            ends=(min(self.ends[0], other.ends[0]), max(self.ends[1], other.ends[1])),
            pooling=self.pooling if self.pooling == other.pooling else "largest",
            is_shared=True,
        )

    def extremes(self, tile: Tile) -> tuple[Array, Array, Array]:
        """Returns each cell's minimum and maximum, and which cells hold more than the fill."""
        low = self.units.scaled(tile.low)
        high = self.units.scaled(tile.high)
        usable = tile.filled & (high >= self.fill_below)
        high = np.where(usable, high, self.centre)
        return np.where(usable & (low >= self.fill_below), low, high), high, usable

    def distances(self, tile: Tile) -> tuple[Array, Array]:
        """Returns each cell's largest distance from the centre, and which cells have a value."""
        low, high, usable = self.extremes(tile)
        return np.maximum(high - self.centre, self.centre - low), usable

    def standouts(self, tile: Tile, ratio: float) -> tuple[list[int], float]:
        """Finds up to three cells that lie ``ratio`` times further out than the rest.

        Returns their flat numbers, and the largest distance among the rest.
        """
        distances, usable = self.distances(tile)
        if np.count_nonzero(usable) < 16:
            return [], 0.0
        distance = distances.reshape(-1)
        floor = np.partition(distance, -OutlyingValue.MOST_CELLS - 1)[-OutlyingValue.MOST_CELLS - 1]
        cells = sorted(np.flatnonzero(distance > floor).tolist(), key=lambda cell: -distance[cell])
        ranked = [*distance[cells].tolist(), float(floor)]
        for count in range(len(cells), 0, -1):
            if ranked[count - 1] >= ratio * ranked[count]:
                return cells[:count], ranked[count]
        return [], 0.0


def usual_range(ordered: Array, low: float, high: float) -> tuple[float, float]:
    """Returns ``low`` and ``high``, narrowed where a thin tail would wash out the colours."""
    tail = ordered.size // 500 + (ordered.size >= 64)
    near = float(ordered[tail])
    far = float(ordered[-1 - tail])
    if near == far:
        return low, high
    margin = (far - near) / 4
    return (
        low if low >= near - 4 * margin else near - margin,
        high if high <= far + 4 * margin else far + margin,
    )


def measure(tally: Tally, sample: Array) -> Spread:
    """Returns the spread of a tensor, given its ``tally`` and a sorted ``sample``."""
    if tally.low is None or tally.high is None:
        return Spread(Units())
    ends = (tally.low.value, tally.high.value)
    units = Units.between(*ends)
    low, high = (float(units.scaled(end)) for end in ends)
    ordered = units.scaled(sample) if sample.size else np.array([low, high])
    fill_below = _fill_below(ends[0], units, ordered, high)
    if fill_below > -np.inf:
        ordered = ordered[ordered >= fill_below]
        low = float(ordered[0])
        ends = (units.value(low), ends[1])
    centre = float(ordered[ordered.size // 2])
    usual = usual_range(ordered, low, high)
    if units.whole and high == VOID_LABEL and (rest := ordered[ordered < high]).size:
        # The classes of a mask would all get the scale's first colour.
        has_classes = 0 <= low < rest[-1] < high / 2
        usual = (low, float(rest[-1]) + 1) if has_classes else usual
    pooling: Literal["largest", "max"] = "largest" if low < 0 < high else "max"
    return Spread(units, centre, low, high, *usual, fill_below, ends, pooling=pooling)


def _fill_below(lowest: Any, units: Units, ordered: Array, high: float) -> float:
    """Returns the limit below which values are a mask's fill or ignored labels, or -inf."""
    if units.whole:
        ignored = Masked.IGNORED_LABEL
        rest = ordered[ordered > ignored] if lowest == ignored else ordered[:0]
        return ignored / 2 if rest.size and rest[0] >= 0 else -np.inf
    if lowest > -_SMALLEST_FILL:
        return -np.inf
    low = float(units.scaled(lowest))
    filled = int(np.searchsorted(ordered, low * 0.99, side="right"))
    rest = ordered[filled:]
    is_common = filled >= max(2, ordered.size / 100)
    is_far = rest.size and max(-rest[0], high) * _FILL_RATIO < -low
    return low / 2 if is_common and is_far else -np.inf
