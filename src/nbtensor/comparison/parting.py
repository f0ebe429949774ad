"""Finds the first place at which two runs differ by more than rounding."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from nbtensor.comparison import hints
from nbtensor.comparison.blame import Blame, Point
from nbtensor.comparison.call_pairing import gradients_by_output
from nbtensor.comparison.fusions import Fusion, fusions
from nbtensor.comparison.overlap import Overlaps
from nbtensor.comparison.pairs import PairResult, compare_arrays
from nbtensor.comparison.rounding import TF32, Rounding
from nbtensor.comparison.run_causes import layer_causes, setting_causes
from nbtensor.comparison.runs import Run
from nbtensor.core import progress
from nbtensor.core.finding_kinds.comparisons_of_runs import Drift, Parting
from nbtensor.core.finding_kinds.kind import layer_words
from nbtensor.core.layer_calls import Call
from nbtensor.core.numbers import clip_start, name_list
from nbtensor.core.report import Gap
from nbtensor.core.summary import Finding
from nbtensor.core.tolerance import Tolerance


@dataclass(frozen=True)
class RunVerdict:
    # Where the runs part or drift apart, and then the causes. Empty if they do neither.
    findings: tuple[Finding, ...] = ()
    # The pair that shows it.
    path: str | None = None
    # If all differences of values are rounding: the dtype that it is of, and the largest error.
    rounded_to: str | None = None
    largest_error: float = 0.0
    # Pairs that turned out not to be the same quantity, since the runs agree after them.
    strangers: frozenset[str] = frozenset()
    # The paths, on either side, of layers that the other side need not have.
    spare: tuple[frozenset[str], frozenset[str]] = (frozenset(), frozenset())
    gaps: tuple[Gap, ...] = ()


def _is_given(tolerance: Tolerance) -> bool:
    return (tolerance.rtol, tolerance.atol, tolerance.maxerr) != (None, None, None)


class _Search:
    def __init__(
        self,
        runs: tuple[Run, Run],
        pairs: Mapping[str, PairResult],
        partners: Mapping[str, str],
        tolerance: Tolerance,
        overlaps: Overlaps,
        *,
        by_order: bool,
    ) -> None:
        self._a, self._b = runs
        self._pairs = pairs
        self._partners = partners
        self._tolerance = tolerance
        self._overlaps = overlaps
        self._by_order = by_order
        self._is_strict = _is_given(tolerance)
        self._rounding = Rounding()
        self._strangers: set[str] = set()
        # Those of them whose values differ.
        self._undone: list[str] = []
        self._fusions: dict[str, Fusion] = {}
        self._calls: dict[Call, Call] = {}
        self._by_digests: dict[tuple[str | None, str | None], PairResult] = {}
        for path, pair in pairs.items():
            own = self._a.records[path]
            other = self._b.records[partners[path]]
            if own.call and other.call and own.phase == "forward":
                self._calls.setdefault(own.call, other.call)
                if own.digest and other.digest:
                    self._by_digests[own.digest, other.digest] = pair
        self._blocks = {outer for call in self._calls for outer in call.ancestors()}

    def verdict(self) -> RunVerdict:
        points = self._without_place_holders(list(self._points()))
        rounding = self._rounding
        drift = None
        for at, point in enumerate(points):
            if point.path in self._strangers or (pair := self._pair_at(point)) is None:
                continue
            if pair.shared_nan and not pair.new_nonfinite:
                return self._result()
            records = self._a.records[point.path], self._b.records[self._partners[point.path]]
            has_tf32 = not point.is_input and any(each.is_after_tf32 for each in records)
            rounding.meet(pair, is_after_tf32=has_tf32)
            error = self._error(point, pair)
            if error is None:
                continue
            if not self._stands_out(point, pair, error):
                if not point.is_input:
                    rounding.accept(error, point.phase)
                    if self._by_order and pair.mismatched is None:
                        self._dismiss(point)
                    if error > rounding.ceiling and pair.mismatched and not drift:
                        drift = point, error
            elif not self._is_harmless(points, at, pair):
                if not self._matters(error):
                    break
                return self._parting(points, at, pair, error)
        if drift and not self._is_strict:
            point, error = drift
            name = clip_start(point.path, 120)
            finding = Drift.found(path=point.path, name=name, error=error, dtype=rounding.precision)
            return replace(self._result(), findings=(finding,), path=point.path)
        rounded_to = None if self._is_strict else rounding.precision
        result = self._result()
        return replace(result, rounded_to=rounded_to, gaps=(*result.gaps, *self._hidden_causes()))

    def _without_place_holders(self, points: list[Point]) -> list[Point]:
        """A fused layer stands for those that only hold a place after it."""
        found = fusions(points, self._pairs, self._holds_a_place)
        self._fusions = {each.output.path: each for each in found}
        held = {point for each in self._fusions.values() for point in each.held}
        for each in self._fusions.values():
            for point in each.held:
                if point.path != each.last:
                    self._dismiss(point)
        return [each for each in points if each not in held]

    def _hidden_causes(self) -> Iterator[Gap]:
        """Notes on what rounding may hide, such as two layers with other settings."""
        if self._rounding.precision == TF32 and self._rounding.largest and not self._is_strict:
            sentence = (
                "The GPU was allowed to multiply float32 in TF32, which keeps about three digits. "
                "To see smaller differences, set `torch.backends.cudnn.allow_tf32 = False` and "
                '`torch.set_float32_matmul_precision("highest")`.'
            )
            yield Gap(sentence, withholds_all_clear=False)
        for own, other in self._calls.items():
            if own.kind != other.kind or own in self._blocks:
                continue
            for cause in setting_causes(own, other):
                layer = layer_words(clip_start(own.module, 80), own.kind)
                sentence = (
                    f"The output of {layer} agrees here, but the layer differs. {cause.message}"
                )
                yield Gap(sentence, withholds_all_clear=False)
                return

    def _result(self) -> RunVerdict:
        gaps = []
        for fusion in self._fusions.values():
            self._dismiss(fusion.output)
        if self._fusions:
            names = name_list([*self._fusions])
            sentence = f"Fused layers were compared where expected has caught up: {names}."
            gaps.append(Gap(sentence, withholds_all_clear=False))
        if self._undone:
            names = name_list(self._undone)
            sentence = (
                f"Some outputs differ from their partners, but the runs agree again: {names}."
            )
            gaps.append(Gap(sentence, withholds_all_clear=False))
        return RunVerdict(
            largest_error=self._rounding.largest,
            strangers=frozenset(self._strangers),
            gaps=tuple(gaps),
        )

    def _points(self) -> Iterator[Point]:
        """In actual's order: each output and gradient, and the input of each innermost pair."""
        entered = set()
        for path in self._pairs:
            record = self._a.records[path]
            call = record.call if record.call in self._calls else None
            point = Point(path, record.phase, record.step, call, record.digest)
            if call and record.phase == "forward" and not (call in self._blocks or call in entered):
                entered.add(call)
                yield point._replace(is_input=True, digest=self._a.main_input(call) or "")
            yield point

    def _pair_at(self, point: Point) -> PairResult | None:
        if not (point.is_input and point.call):
            return self._output_at(point)
        return self._compared(point.digest, self._b.main_input(self._calls[point.call]))

    def _output_at(self, point: Point) -> PairResult:
        """A fused layer has done what expected's next ones have yet to, so those tell its error."""
        fusion = self._fusions.get(point.path)
        return self._pairs[fusion.last if fusion else point.path]

    def _compared(self, own: str | None, other: str | None) -> PairResult | None:
        """The result for the tensors with these digests; None if one was not kept."""
        a = self._a.source(own)
        b = self._b.source(other)
        if (own, other) not in self._by_digests and a and b:
            with progress.reporting_to(None):
                self._by_digests[own, other] = compare_arrays(a, b, self._tolerance, self._overlaps)
        return self._by_digests.get((own, other))

    def _error(self, point: Point, pair: PairResult) -> float | None:
        """The relative error; infinite for a new NaN or a new shape, and None if it is unknown."""
        if pair.new_nonfinite:
            return math.inf
        if pair.mismatched is not None and not pair.overlap:
            return None if math.isnan(pair.rel_l2 or 0) else pair.rel_l2 or 0.0
        if pair.gaps or not (pair.actual and pair.expected):
            return None
        if (error := hints.error_in_best_layout(pair.actual, pair.expected)) is not None:
            return error
        if point.call and point.phase == "forward" and not point.is_input:
            given = self._pair_at(self._input_of(point.call, point))
            if given and given.mismatched is not None and not given.overlap:
                return math.inf
        return None if math.isnan(pair.rel_l2 or 0) else pair.rel_l2

    def _input_of(self, call: Call, point: Point) -> Point:
        return point._replace(call=call, is_input=True, digest=self._a.main_input(call) or "")

    def _stands_out(self, point: Point, pair: PairResult, error: float) -> bool:
        rounding = self._rounding
        if not error or (self._is_strict and pair.mismatched == 0):
            return False
        if point.phase == "backward" and error < math.inf and rounding.explains_by_kinks(pair):
            return False
        if error > rounding.limit(point.phase):
            return True
        # A smaller error counts where the two layers are seen to differ.
        if error <= rounding.usual or point.is_input or point.phase != "forward" or point.step:
            return False
        call = point.call
        if call is None or call in self._blocks:
            return False
        if self._agrees(self._input_of(call, point)) is False:
            return False
        return any(layer_causes(call, self._calls[call], rounding.unit, step=0))

    def _agrees(self, point: Point) -> bool | None:
        """Whether its error is within rounding; None if that is unknown."""
        pair = self._pair_at(point)
        error = None if pair is None else self._error(point, pair)
        return None if error is None else error <= self._rounding.limit(point.phase)

    def _is_harmless(self, points: list[Point], at: int, pair: PairResult) -> bool:
        """Whether the two tensors differ only because they are not the same quantity."""
        point = points[at]
        call = point.call
        other = self._calls[call] if call else None
        are_alike = bool(call and other and call.kind == other.kind and call not in self._blocks)
        if point.is_input and self._holds_a_place(point) and self._heals(points, at):
            return True
        if point.is_input:
            # A normalisation hides a wrong factor in its input, which goes on along the shortcut.
            is_hidden = are_alike and bool(call and call.size) and not pair.overlap
            later = points[at + 1 :] if is_hidden else points[at + 1 : at + 2]
            return all(self._agrees(each) is not False for each in later if not each.is_input)
        if point.phase == "backward":
            return pair.mismatched == 0 and any(map(self._agrees, points[at + 1 : at + 2]))
        if call is None or other is None or pair.new_nonfinite or not self._heals(points, at):
            return False
        if pair.mismatched == 0 and not self._by_order:
            return True
        if self._is_strict and not self._by_order:
            return False
        is_given_the_same = are_alike and self._agrees(points[at - 1])
        if pair.mismatched and (is_given_the_same or not self._by_order):
            # A small error may only have been diluted. A large one that is gone was undone, as
            # when a norm is folded into a convolution. That takes other weights.
            is_large = (pair.rel_l2 or 0) > self._rounding.ceiling
            has_same_weights = (call.size, call.checksum) == (other.size, other.checksum)
            if not is_large or (
                is_given_the_same and has_same_weights and call.weights == other.weights
            ):
                return False
        if pair.mismatched:
            self._undone.append(point.path)
        self._dismiss(point)
        return True

    def _holds_a_place(self, point: Point) -> bool:
        """Whether only actual's layer does nothing, as after its work was fused into another."""
        call = point.call if point.phase == "forward" else None
        return bool(call and self._a.hands_on(call) and not self._b.hands_on(self._calls[call]))

    def _heals(self, points: list[Point], at: int) -> bool:
        """Whether the runs agree in the next tensor that may have been computed from this one."""
        step = points[at].step
        models = (each for each in self._a.steps[step] if not each.parent)
        if any(points[at].digest in self._a.returned(each) for each in models):
            # The model returns it as it is, so only the model's own output can clear it.
            results = (each for each in points[at:] if each.call and not each.call.parent)
            return any(each.digest == points[at].digest and self._agrees(each) for each in results)
        # A branch that begins at an earlier tensor tells nothing.
        earlier = {each.digest for each in points[:at] if each.step == step}
        earlier -= {"", points[at].digest}
        is_aside = False
        for point in itertools.takewhile(lambda each: each.step == step, points[at + 1 :]):
            if point.phase != "forward":
                continue
            if point.is_input:
                source = self._a.source(point.digest)
                is_float = bool(source and "float" in source.metadata.dtype)
                is_aside = point.digest in earlier or not is_float
            elif point.call in self._blocks:
                is_aside = point.digest in earlier and point.digest != points[at].digest
            if is_aside:
                earlier.add(point.digest)
            elif (agrees := self._agrees(point)) is not None and (
                agrees or point.digest != points[at].digest
            ):
                return agrees
        return False

    def _dismiss(self, point: Point) -> None:
        # The outputs of the two models themselves must have one shape.
        if point.call and point.call.parent:
            self._strangers |= {point.path, *gradients_by_output(self._a).get(point.path, ())}

    def _matters(self, error: float) -> bool:
        """A small error is no parting if every value of the two runs is within tolerance."""
        compared = (pair for path, pair in self._pairs.items() if path not in self._strangers)
        return error > self._rounding.ceiling or any(pair.differs for pair in compared)

    def _parting(self, points: list[Point], at: int, pair: PairResult, error: float) -> RunVerdict:
        point = points[at]
        if at and points[at - 1].is_input and not point.is_input and error < math.inf:
            # The error may have come in just under the limit.
            given = self._pair_at(points[at - 1])
            brought = (given and self._error(points[at - 1], given)) or 0.0
            if given and brought > max(error / 2, self._rounding.usual):
                return self._parting(points, at - 1, given, brought)
        fusion = None if point.is_input else self._fusions.pop(point.path, None)
        dropped = {self._a.records[path].call for path in self._strangers}
        calls = {
            own: other
            for own, other in self._calls.items()
            if own not in dropped or own is point.call
        }
        blame = Blame((self._a, self._b), calls, self._partners, self._rounding, self._compared)
        findings = [*blame.findings(point, pair, error)]
        if fusion:
            findings.append(Parting.fused(path=point.path, last=clip_start(fusion.last, 120)))
        findings += self._further_parting(points[at:], error)
        return replace(self._result(), findings=tuple(findings), path=point.path)

    def _further_parting(self, points: list[Point], before: float) -> Iterator[Finding]:
        """A small difference, such as that of a quantised layer, must not hide a large one."""
        first = points[0]
        for point in points[1:]:
            if (point.step, point.phase) != (first.step, "forward") or before == math.inf:
                return
            if point.is_input or point.path in self._strangers:
                continue
            error = self._error(point, self._output_at(point)) or 0.0
            call = point.call
            if call and call not in self._blocks and math.inf > error > Parting.JUMP * before:
                unit = self._rounding.unit
                if causes := [*layer_causes(call, self._calls[call], unit, step=point.step)]:
                    name = clip_start(point.path, 120)
                    yield Parting.further(path=point.path, name=name, before=before, error=error)
                    yield from causes
                    return
            before = max(before, error)


def _spare(run: Run, paired: set[str]) -> frozenset[str]:
    """The records of layers without a partner, in passes that both runs have."""
    passes = {(run.records[path].step, run.records[path].phase) for path in paired}
    outputs = gradients_by_output(run) if run.outputs else {}
    # A paired layer that gets a gradient on one side only has been cut off on the other.
    needed = {each for path in paired for each in outputs.get(path, ())}
    return frozenset(
        path
        for path, record in run.records.items()
        if path not in paired and path not in needed and (record.step, record.phase) in passes
    )


def _unpaired_results(run: Run, paired: set[str]) -> bool:
    """Whether a call of the model has no output with a partner."""
    if not run.outputs:
        forward = [path for path, record in run.records.items() if record.phase == "forward"]
        return not paired.issuperset(forward[-1:])
    return any(paired.isdisjoint(paths) for call, paths in run.outputs.items() if not call.parent)


def judge_runs(
    runs: tuple[Run, Run],
    pairs: Mapping[str, PairResult],
    partners: Mapping[str, str],
    tolerance: Tolerance,
    overlaps: Overlaps,
    *,
    by_order: bool,
) -> RunVerdict:
    """Where the runs part and why; or else whether they agree to rounding."""
    verdict = _Search(runs, pairs, partners, tolerance, overlaps, by_order=by_order).verdict()
    gaps = list(verdict.gaps)
    if lost := runs[0].lost_steps() or runs[1].lost_steps():
        sentence = f"The watches kept nothing of {lost}: raise max_steps to compare all steps."
        gaps.append(Gap(sentence, withholds_all_clear=False))
    if not verdict.findings and any(runs[0].records[path].phase == "backward" for path in pairs):
        sentence = (
            "The gradients are those of the layers' outputs. For those of the weights, compare two "
            "dicts of each parameter's `.grad`."
        )
        gaps.append(Gap(sentence, withholds_all_clear=False))
    own = partners.keys() - verdict.strangers
    paired = own, {partners[path] for path in own}
    has_results = not any(map(_unpaired_results, runs, paired))
    if by_order or (has_results and not _is_given(tolerance)):
        verdict = replace(verdict, spare=(_spare(runs[0], paired[0]), _spare(runs[1], paired[1])))
    if by_order and not has_results:
        gaps.append(Gap("The results of the two models could not be paired."))
    return replace(verdict, gaps=tuple(gaps))
