"""From the first tensor in which two runs differ to the layer or the code that made it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from nbtensor.comparison import run_causes
from nbtensor.comparison.pairs import PairResult
from nbtensor.comparison.rounding import Rounding
from nbtensor.comparison.runs import Run
from nbtensor.core.finding_kinds.comparisons_of_runs import Argument, OtherLayer, Parting
from nbtensor.core.layer_calls import Call
from nbtensor.core.numbers import clip, clip_start, format_number
from nbtensor.core.summary import Finding

_NEAREST = 40


class Point(NamedTuple):
    """A tensor that both runs have: an output, its gradient, or the input of its call."""

    path: str
    phase: str
    step: int
    call: Call | None
    digest: str
    is_input: bool = False


def _short(call: Call | None) -> str | None:
    return clip_start(call.module or call.kind, 80) if call else None


class Blame:
    """``calls`` and ``partners`` lead from actual to expected. ``compared`` takes two digests."""

    def __init__(
        self,
        runs: tuple[Run, Run],
        calls: Mapping[Call, Call],
        partners: Mapping[str, str],
        rounding: Rounding,
        compared: Callable[[str, str], PairResult | None],
    ) -> None:
        self._a, self._b = runs
        self._calls = calls
        self._partners = partners
        self._rounding = rounding
        self._compared = compared

    def findings(self, point: Point, pair: PairResult, error: float) -> Iterator[Finding]:
        """The place, and then each cause that the values prove."""
        facts: dict[str, Any] = {
            "step": point.step,
            "error": error,
            "before": self._rounding.largest,
        }
        facts["evidence"] = self._evidence(pair, error)
        by_values = [each for each in pair.findings if each.severity == "warning"]
        call = point.call
        lost = self._a.lost_steps(point.step) or self._b.lost_steps(point.step)
        if lost and self._is_first_layer(point):
            yield Parting.while_unseen(path=point.path, lost=lost, **facts)
            return
        if call and point.phase == "backward":
            found = [self._in_backward(point, call, facts)]
        elif call is None:
            partner = self._partners[point.path]
            found = [Parting.record(**self._named(point.path, partner), path=point.path, **facts)]
        elif point.is_input or any(call in each.ancestors() for each in self._calls):
            found = list(self._between_layers(point, call, pair, facts))
        else:
            found = list(self._in_layer(point, call, facts))
        yield from found
        yield from (replace(each, path=point.path) for each in by_values)

    def _evidence(self, pair: PairResult, error: float) -> str:
        if pair.new_nonfinite:
            return "it has a NaN or an infinity on one side"
        if error == math.inf and (pair.mismatched is None or pair.overlap):
            return "the shapes differ"
        before = format_number(self._rounding.largest, 2)
        return f"the relative L2 error jumps from {before} to {format_number(error, 2)}"

    def _is_first_layer(self, point: Point) -> bool:
        """Whether no layer with weights has agreed in this step."""
        if not point.call:
            return True
        earlier = self._a.before(self._a.start[point.call], point.step)
        return point.phase == "forward" and not any(each.size for each in earlier)

    @staticmethod
    def _named(name: str, partner: str | None) -> dict[str, Any]:
        other = clip_start(partner, 120) if partner and partner != name else None
        return {"name": clip_start(name, 120), "partner": other}

    def _place(self, call: Call) -> dict[str, Any]:
        other = self._calls.get(call)
        path = next(iter(self._a.outputs.get(call, ())), None)
        names = self._named(self._a.name(call), self._b.name(other) if other else None)
        return names | {"path": path, "layer": call.module}

    def _in_layer(self, point: Point, call: Call, facts: dict[str, Any]) -> Iterator[Finding]:
        other = self._calls[call]
        is_seen = self._a.main_input(call) and self._b.main_input(other)
        wording = Parting.layer if is_seen else Parting.record
        place = self._place(call)
        place["path"] = point.path
        yield wording(**place, **facts)
        causes = [*run_causes.layer_causes(call, other, self._rounding.unit, step=point.step)]
        causes += self._other_arguments(call, other)
        for run, outer, side in ((self._a, call, "actual"), (self._b, other, "expected")):
            inside = (each for each in run.steps[point.step] if outer in each.ancestors())
            causes += islice(run_causes.random_parts(inside, side), 1)
        if not causes and call.kind != other.kind and "GraphModule" in (call.kind, other.kind):
            side = "actual" if call.kind == "GraphModule" else "expected"
            causes = [OtherLayer.exported(side=side)]
        elif not causes and call.kind != other.kind:
            causes = [OtherLayer.found(actual=clip(call.kind, 60), expected=clip(other.kind, 60))]
        yield from causes

    def _other_arguments(self, call: Call, other: Call) -> Iterator[Finding]:
        """Findings for arguments, such as a mask, that differ between two layers of one class."""
        if call.kind != other.kind or len(call.inputs) + len(other.inputs) <= 2:
            return
        own = [each for each in call.inputs if each != self._a.main_argument(call)]
        theirs = [each for each in other.inputs if each != self._b.main_argument(other)]
        for name in dict.fromkeys(own + theirs):
            if name in own and name in theirs:
                pair = self._compared(call.inputs[name], other.inputs[name])
                if pair and pair.mismatched and (pair.rel_l2 or 0) > self._rounding.usual:
                    yield Argument.differs(name=clip(name, 60))
            elif len(own) != len(theirs):
                side = "actual" if name in own else "expected"
                yield Argument.one_side(name=clip(name, 60), side=side)

    def _between_layers(
        self, point: Point, call: Call, pair: PairResult, facts: dict[str, Any]
    ) -> Iterator[Finding]:
        """For a block's output, or a layer's input, that differs though all before it agrees."""
        a = self._a
        position = a.start[call] if point.is_input else a.position[call]
        earlier = list(a.before(position, point.step))
        latest = next((each for each in earlier if each in self._calls), None)
        since = earlier[: earlier.index(latest)] if latest else earlier
        makers = [each for each in since if point.digest in a.returned(each)]
        # A block that only returns what its last layer did, and rightly, has made nothing.
        if latest and point.digest in a.returned(latest):
            makers = []
        maker = next((each for each in reversed(makers) if not a.hands_on(each)), None)
        owner: Call | None = maker or call
        following = None
        if point.is_input and not maker:
            following = call
            while following.parent and a.main_input(following.parent) == point.digest:
                if latest and following.parent in latest.ancestors():
                    break
                following = following.parent
            owner = following.parent
        if owner is None:
            yield Parting.inputs(path=point.path, **facts)
            return
        if maker and a.is_leaf(maker):
            yield Parting.lone_layer(**self._place(owner), kind=clip(owner.kind, 60), **facts)
            yield from run_causes.random_layer(owner, "actual")
            return
        previous = next((each for each in earlier if each.parent is owner), None)
        where = " and ".join(
            f"{word} {_short(each)}"
            for word, each in (("after", previous), ("before", following))
            if each
        )
        neighbours: dict[str, Any] = {
            "after": previous and previous.module,
            "until": following and following.module,
        }
        yield Parting.code(**self._place(owner), where=where or None, **neighbours, **facts)
        yield from self._causes_in_code(point, call, owner, pair)

    def _causes_in_code(
        self, point: Point, call: Call, owner: Call, pair: PairResult
    ) -> Iterator[Finding]:
        b = self._b
        other = self._calls[call]
        position = b.start[other] if point.is_input else b.position[other]
        paired = set(self._calls.values())
        skipped = []
        for each in b.before(position, point.step):
            if each in paired:
                break
            if b.is_leaf(each) and not b.hands_on(each):
                skipped.append(each)
        own_position = self._a.start[call] if point.is_input else self._a.position[call]
        # If as many weights have run on both sides, a layer without a partner was only fused.
        if self._a.weights_before(own_position, point.step) == b.weights_before(
            position, point.step
        ):
            skipped = [each for each in skipped if not each.size]
        terms = {
            f"the {word} of {_short(each)}": source
            for each in list(self._a.before(own_position, point.step))[:_NEAREST]
            for word, digest in (
                ("output", self._a.returned(each)[0]),
                ("input", self._a.main_input(each)),
            )
            if (source := self._a.source(digest))
        }
        if residual := run_causes.missing_term(pair, terms, self._rounding.limit("forward")):
            yield residual
            return
        for each in skipped[:1]:
            yield OtherLayer.skipped(name=_short(each), kind=clip(each.kind, 60))
            yield from run_causes.random_layer(each, "expected")
        if partner := self._calls.get(owner):
            unit = self._rounding.unit
            yield from run_causes.layer_causes(owner, partner, unit, step=point.step)
            yield from self._other_arguments(owner, partner)

    def _in_backward(self, point: Point, call: Call, facts: dict[str, Any]) -> Finding:
        a = self._a
        names = self._named(point.path, self._partners[point.path])
        tensor = a.records[point.path].tensor
        output = next((p for p in a.outputs[call] if a.records[p].tensor == tensor), None)
        digest = a.records[output].digest if output else None
        later = [each for each in a.steps[point.step] if a.position[each] >= a.position[call]]
        users = [
            each
            for each in later[1:]
            if digest in each.inputs.values() and a.is_leaf(each) and not a.hands_on(each)
        ]
        if any(not each.parent and digest in a.returned(each) for each in later):
            source = "the loss"
        elif len(users) == 1:
            source = f"the backward pass of {_short(users[0])}, or other code that uses this output"
        else:
            source = "the code that uses this output"
        return Parting.gradient(**names, path=point.path, source=source, layer=call.module, **facts)
