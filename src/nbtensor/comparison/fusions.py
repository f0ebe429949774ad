"""Finds the layers of actual that also do the work of expected's next ones."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nbtensor.comparison.blame import Point
from nbtensor.comparison.pairs import PairResult


class Fusion(NamedTuple):
    """Such as a convolution with its norm folded in, and an `nn.Identity` in that one's place."""

    output: Point
    # The inputs and outputs of the layers that only hold a place.
    held: list[Point]

    @property
    def last(self) -> str:
        """The path at which expected has caught up."""
        return self.held[-1].path


def fusions(
    points: Sequence[Point],
    pairs: Mapping[str, PairResult],
    holds_a_place: Callable[[Point], bool],
) -> Iterator[Fusion]:
    runs = ((is_held, [*run]) for is_held, run in itertools.groupby(points, holds_a_place))
    for (_, before), (is_held, held) in itertools.pairwise(runs):
        output = before[-1]
        if not is_held or output.is_input or output.phase != "forward":
            continue
        own, remaining = pairs[output.path].rel_l2, pairs[held[-1].path].rel_l2
        if own is not None and remaining is not None and remaining < own / 2:
            yield Fusion(output, held)
