"""A watch's records as a tree of calls."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping

from nbtensor.comparison.sides import Side
from nbtensor.core.layer_calls import Call
from nbtensor.sources.base import Source


class Run:
    """The calls of one side. A dump of version 1 has records, but no calls."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self.records = side.calls or {}
        # The paths of each call's outputs, with the calls in the order in which they returned.
        self.outputs: dict[Call, list[str]] = {}
        self.steps: dict[int, list[Call]] = defaultdict(list)
        for path, record in self.records.items():
            if record.call and record.phase == "forward":
                if record.call not in self.outputs:
                    self.steps[record.step].append(record.call)
                self.outputs.setdefault(record.call, []).append(path)
        self.position = {call: at for at, call in enumerate(self.outputs)}
        # The position of the first call inside each; its own if there is none.
        self.start = dict(self.position)
        for call, at in self.position.items():
            for outer in call.ancestors():
                self.start[outer] = min(self.start.get(outer, at), at)

    def is_leaf(self, call: Call) -> bool:
        return self.start[call] == self.position[call]

    def main_input(self, call: Call) -> str | None:
        """The digest of the first tensor that the call was given, if that was kept."""
        digest = call.inputs.get(self.main_argument(call))
        return digest if digest in self.side.by_digest else None

    def main_argument(self, call: Call) -> str:
        """A single number, such as the time in `f(t, y)`, comes after all others."""

        def is_a_number(name: str) -> bool:
            source = self.source(call.inputs[name])
            return source is not None and source.grid == ()

        return min(call.inputs, key=is_a_number, default="")

    def source(self, digest: str | None) -> Source | None:
        return self.side.by_digest.get(digest or "")

    def returned(self, call: Call) -> list[str]:
        """The digests of the call's outputs."""
        return [self.records[path].digest for path in self.outputs.get(call, ())]

    def hands_on(self, call: Call) -> bool:
        """Whether it returns its input unchanged, as a dropout does in eval mode."""
        return self.main_input(call) in self.returned(call)

    def before(self, position: int, step: int) -> Iterator[Call]:
        """The calls of a step that returned before ``position``, the latest first."""
        return (each for each in reversed(self.steps[step]) if self.position[each] < position)

    def weights_before(self, position: int, step: int) -> int:
        """How many weights the innermost of those calls have."""
        return sum(each.size for each in self.before(position, step) if self.is_leaf(each))

    def name(self, call: Call, renamed: Mapping[str, str] | None = None) -> str:
        """The path of the call's first output, without that output's own name."""
        if call not in self.outputs:
            return call.module or call.kind
        path = self.outputs[call][0]
        inner = self.records[path].tensor.removeprefix("output")
        path = renamed[path] if renamed else path
        return "".join(path.rsplit(inner, 1)) if inner else path

    def lost_steps(self, until: int | None = None) -> str | None:
        """In words, the steps that were dropped; with ``until``, only those right before it."""
        kept = sorted({record.step for record in self.records.values()})
        spans = [
            f"step {low + 1}" if high == low + 2 else f"steps {low + 1} to {high - 1}"
            for low, high in itertools.pairwise(kept)
            if high > low + 1 and until in (None, high)
        ]
        return " and ".join(spans) or None
