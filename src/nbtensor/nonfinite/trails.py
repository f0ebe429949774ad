"""Passes blame from each operator's inputs to its results."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from nbtensor.core.finding_kinds import causes
from nbtensor.core.summary import Index
from nbtensor.core.weak_map import WeakMap
from nbtensor.nonfinite.checks import Event, first_bad, first_of, flat, is_bad, value_at
from nbtensor.nonfinite.kernel_lines import launch_after
from nbtensor.nonfinite.makers import ALLOCATES, Maker, Makers
from nbtensor.nonfinite.model_state import state_of
from nbtensor.nonfinite.operands import copied_operands
from nbtensor.nonfinite.origin import KERNEL, Held, Trail, place_words
from nbtensor.nonfinite.outcome import Outcome
from nbtensor.nonfinite.reasons import Reason, operator_words, poles, reason_for
from nbtensor.nonfinite.samples import bad_rows, drops_first_axis
from nbtensor.runtime.frames import variables_on
from nbtensor.runtime.listeners import Place
from nbtensor.runtime.modules import ModuleStack
from nbtensor.runtime.tensors import dense_values, is_dense_float, is_plain
from nbtensor.sources.torch.memory import storage_fault
from nbtensor.torch_internals.tensors import own_storage

# torch calls these by itself, to change a layout.
_PLUMBING = ("clone", "unsafe_view")
_LONGEST_CHAIN = 6
# The arguments that are worth calling by their names.
_ROLES = ("target", "query", "key", "value", "log_probs")


# From finite values, these make no NaN.
_KEEP_FINITE = ("add", "sub", "mul")
# Unlike `min` or `index`, these add up all that they are given.
_SUMS = re.compile(r"(nan)?(sum|mean)|dot|.*(loss|entropy).*")


class _Given(NamedTuple):
    """What an operator was given for one of its results."""

    # None in the place of a tensor that has been overwritten or freed. `lost` has those positions.
    inputs: list[Any]
    lost: set[int]
    has_freed: bool
    # Of those that were not finite.
    trails: list[Trail]


class Trails:
    """For each storage that holds a NaN or an infinity, how it came by it."""

    def __init__(self, modules: ModuleStack, outcome: Outcome) -> None:
        self._modules = modules
        self._outcome = outcome
        self.by_storage = WeakMap[Trail]()
        # Those that no operator has read since. Nothing has cleaned them or left them out.
        self.unread = WeakMap[Trail]()
        # What a collective has filled: where, and whether under a loss scaler.
        self.received = WeakMap[tuple[Place, bool]]()
        self.makers = Makers()
        # For a loss that sums over labels, the total weight of those that were not ignored.
        self.label_weights = WeakMap[torch.Tensor]()
        self.births = 0

    def of(self, x: Any) -> Trail | None:
        """Only if this very tensor is not finite, since it may be a clean part of its storage."""
        values = dense_values(x)
        if values is None or (trail := self.by_storage.get(own_storage(values))) is None:
            return None
        return trail if not storage_fault(values) and is_bad(values) else None

    def of_unseen_write(self, x: Any, read: Place, is_scaled: bool) -> Trail | None:
        """Like `of`, but also for a tensor of the block that went bad with no operator."""
        values = dense_values(x)
        if values is None or own_storage(values) in self.by_storage:
            return self.of(x)
        maker = self.makers.of(values)
        if not maker or own_storage(values) in self.received or storage_fault(values):
            return None
        return self._of_kernel(values, maker, read, is_scaled) if is_bad(values) else None

    def blame(self, event: Event, result: torch.Tensor, position: int) -> Trail:
        """The trail of a result that is not finite. ``position`` counts a foreach's tensors."""
        given = self._given(event, position)
        trail = self._under_a_scaler(event, given, result) if event.is_scaled else None
        value, index = first_bad(result)
        trail = trail or self._trail_of(event, given, result, value, index)
        descendants = None if trail.loss_scale is None else _descendants(trail, result)
        trail = replace(
            trail,
            value=value,
            born_as=trail.born_as or trail.value or value,
            is_scalar=result.ndim == 0,
            descendants=descendants,
        )
        if trail.is_scalar and _SUMS.fullmatch(event.operator.name):
            trail = replace(trail, is_summed=True)
        self.by_storage[result.untyped_storage()] = trail
        # An operator's further results are mostly kept for its derivative.
        if result is event.results[0][1] and _is_a_new_nan(trail):
            self.unread[result.untyped_storage()] = trail
        return trail

    def note_reading(self, event: Event) -> None:
        if self.unread and not event.operator.is_view:
            for x in filter(is_dense_float, flat(event.arguments)):
                self.unread.discard(own_storage(x))

    def _given(self, event: Event, position: int) -> _Given:
        arguments = event.arguments
        if event.operator.is_foreach:
            arguments = [
                each[position] if isinstance(each, list) and position < len(each) else each
                for each in arguments
            ]
        written = set(map(id, event.written))
        inputs: list[Any] = []
        lost = set()
        trails = []
        has_freed = False
        for number, x in enumerate(flat(arguments)):
            known = event.spoilt.get(id(x))
            readable = x
            if x is not None and id(x) in written:
                readable = event.before.get(id(x))
            elif is_dense_float(x) and storage_fault(x):
                readable = None
                has_freed = True
                known = self.by_storage.get(x.untyped_storage())
            if readable is None and x is not None:
                lost.add(number)
            if not known and is_bad(readable) and self._is_assigned_number(event, readable):
                readable = float(readable)
            if known or is_bad(readable):
                trails.append(known or self.of_input(event, readable))
            inputs.append(readable)
        return _Given(inputs, lost, has_freed, trails)

    def _is_assigned_number(self, event: Event, x: Any) -> bool:
        """In `y[mask] = nan`, torch wraps the number in a tensor with no operator."""
        is_assignment = event.operator.name in ("fill", "index_put") and x.ndim == 0
        return is_assignment and not (self.of(x) or self.makers.of(x))

    def _trail_of(
        self, event: Event, given: _Given, result: torch.Tensor, value: str, index: Index
    ) -> Trail:
        trails = given.trails
        accidents = [each for each in trails if not each.is_on_purpose]
        literals = [
            each for each in given.inputs if type(each) is float and not math.isfinite(each)
        ]
        is_literal = literals and (value != "NaN" or any(map(math.isnan, literals)))
        if accidents or (trails and value != "NaN"):
            return _passed_on(accidents or trails, value, event)
        if is_literal and "norm" not in event.operator.name:
            reason = Reason.of(causes.LITERAL, value=value)
            return self._born(event.place, index, reason, is_on_purpose=value != "NaN")
        reason = self._reason(event, given, result, index)
        # A tensor from before the block is first read only after it has been overwritten.
        is_old = 0 in given.lost and not self.makers.of(result)
        if is_old and event.operator.name in _KEEP_FINITE and reason.cause is causes.UNKNOWN:
            state = state_of(self._modules.models, result)
            held = Held(str(state or "overwritten tensor"), value, in_model=bool(state))
            return self._born(event.place, index, held)
        return self._accident(event, given, result, index, reason)

    def _under_a_scaler(self, event: Event, given: _Given, result: torch.Tensor) -> Trail | None:
        """Keeps routine overflows apart from what no scale cures. None if nothing is mixed up."""
        accidents = [each for each in given.trails if not each.is_on_purpose]
        # An operator such as `where` may drop a division by 0, and keep an overflow next to it.
        left = [e for e in accidents if e.loss_scale is None or _descendants(e, result).any()]
        value, index = first_bad(result)
        has_only_overflows = all(each.is_scaled for each in left)
        at_poles = poles(event.operator, given.inputs, result) if has_only_overflows else None
        if at_poles is not None:
            index = first_of(at_poles)
            reason = self._reason(event, given, result, index)
            trail = self._accident(event, given, result, index, reason)
            rows = None if trail.bad_rows is None else bad_rows(at_poles)
            return replace(trail, descendants=at_poles, bad_rows=rows)
        if left:
            return _passed_on(left, value, event)
        # The derivative of attention is given its mask, which is not why it overflows.
        if accidents or (given.trails and not event.operator.is_pointwise):
            reason = Reason.of(causes.UNKNOWN, value=value_at(result, index))
            return self._accident(event, given._replace(trails=[]), result, index, reason)
        return None

    def _reason(self, event: Event, given: _Given, result: torch.Tensor, index: Index) -> Reason:
        if event.unchecked:
            return Reason.of(causes.UNCHECKED_INPUT, kind=event.unchecked)
        reason = reason_for(event.operator, event.place, given.inputs, result, index)
        if given.has_freed and reason.cause in causes.MAY_BE_THE_SCALE:
            return Reason.of(causes.FREED_INPUT)
        if reason.cause in (causes.ZERO_BY_ZERO, causes.ZERO_COUNT):
            numerator = event.arguments[0]
            is_plain = is_dense_float(numerator)
            weight = self.label_weights.get(numerator.untyped_storage()) if is_plain else None
            if weight is not None and not weight:
                return Reason.of(causes.ALL_IGNORED)._replace(operands=reason.operands)
        return reason

    def _accident(
        self, event: Event, given: _Given, x: torch.Tensor, index: Index, reason: Reason
    ) -> Trail:
        """The birth of a value that nobody wanted."""
        masks = [each for each in given.trails if each.is_on_purpose]
        mask = place_words(masks[0].place) if masks else None
        reason = reason._replace(mask=mask, indexed=event.indexed)
        is_scaled = event.is_scaled and reason.cause in causes.MAY_BE_THE_SCALE
        is_incurable = event.is_scaled and not is_scaled and event.loss_scale is not None
        is_aligned = event.operator.is_pointwise or bool(masks)
        return replace(
            self._born(event.place, index, reason, is_scaled=is_scaled),
            operands=copied_operands(
                event.operator, given.inputs, given.lost, x, index, is_aligned
            ),
            operator=operator_words(event.operator, event.place),
            bad_rows=bad_rows(~x.isfinite()) if self._may_have_samples(event, given, x) else None,
            batch=event.batch,
            siblings=0 if masks else max(0, int((~x.isfinite()).sum()) - 1),
            loss_scale=float(event.loss_scale) if is_incurable else None,  # type: ignore[arg-type]
        )

    def _may_have_samples(self, event: Event, given: _Given, result: torch.Tensor) -> bool:
        """Not so a function of the weights, their gradient or a batch's statistic of any shape."""
        phase = event.place.phase
        if event.indexed or phase == "optimizer":
            return False
        if phase == "backward" and not event.operator.is_pointwise:
            return False
        tensors = [x for x in given.inputs if isinstance(x, torch.Tensor)]
        without = [x for x in tensors if self.makers.lacks_samples(x)]
        of_rows = (x.ndim == result.ndim and x.shape[:1] == result.shape[:1] for x in without)
        if event.operator.is_pointwise and any(of_rows):
            return False
        is_reduced = drops_first_axis(event.operator, event.arguments, result)
        return len(without) < len(tensors) and not is_reduced

    def _born(
        self,
        place: Place,
        index: Index,
        source: Reason | Held,
        *,
        is_on_purpose: bool = False,
        is_scaled: bool = False,
    ) -> Trail:
        self.births += 1
        trail = Trail(self.births, place, index, source, is_on_purpose, is_scaled)
        self._outcome.on_purpose += is_on_purpose
        if not (is_on_purpose or is_scaled):
            self._outcome.by_accident += 1
            self._outcome.last_accident = place_words(place)
        return trail

    def _of_kernel(self, x: torch.Tensor, maker: Maker, read: Place, is_scaled: bool) -> Trail:
        value, index = first_bad(x)
        made = maker.place
        launch = launch_after(made.site, read.site) if made.site else None
        place = made._replace(operator=KERNEL, site=launch or made.site, is_derivative=False)
        if launch:
            cause = causes.KERNEL
        elif made.operator.startswith(ALLOCATES):
            cause = causes.UNWRITTEN
            place = made
        else:
            cause = causes.WRITTEN_LATER
        is_scaled |= maker.is_scaled
        is_mask = value == "-inf" and x.ndim > 0 and not (is_scaled or x.isposinf().any())
        reason = Reason.of(cause, value=value, maker=place_words(made))
        trail = replace(
            self._born(place, index, reason, is_on_purpose=is_mask, is_scaled=is_scaled),
            value=value,
            is_scalar=x.ndim == 0,
            bad_rows=None
            if maker.lacks_samples or made.phase != "forward"
            else bad_rows(~x.isfinite()),
        )
        self.by_storage[x.untyped_storage()] = trail
        return trail

    def of_input(self, event: Event, x: torch.Tensor) -> Trail:
        """One that no operator made was bad before the block. If it has only -inf, it is a mask."""
        storage = x.untyped_storage()
        if known := self.by_storage.get(storage):
            return known
        if storage not in self.received and (maker := self.makers.of(x)):
            return self._of_kernel(x, maker, event.place, event.is_scaled)
        state = state_of(self._modules.models, x)
        value, index = first_bad(state.whole if state and is_bad(state.whole) else x)
        is_mask = value != "NaN" and (x.ndim == 0 or not x.isposinf().any())
        if receipt := self.received.get(storage):
            place, is_scaled = receipt
            reason = Reason.of(causes.OTHER_RANK, value=value)
            is_mask = is_mask and place.phase != "backward"
            trail = self._born(place, index, reason, is_on_purpose=is_mask, is_scaled=is_scaled)
        elif _is_an_assigned_number(event, x) and not state:
            reason = Reason.of(causes.LITERAL, value=value)
            trail = self._born(event.place, (), reason, is_on_purpose=is_mask)
        else:
            holder = str(state) if state else _role(event, x)
            if not state and (variable := _variable_of(event, x)):
                name, whole = variable
                is_whole = whole.numel() == x.numel()
                holder += f" `{name}`" if is_whole else f" (a part of `{name}`)"
                # torch may have transposed or flattened it on the way.
                x = whole if is_whole else x
                index = first_bad(x)[1]
            held = Held(holder, value, in_model=bool(state))
            is_mask = is_mask and not (state and state.is_weight)
            trail = self._born(event.place, index, held, is_on_purpose=is_mask)
            if not (state or is_mask or event.indexed):
                trail = replace(trail, bad_rows=bad_rows(~x.isfinite()), batch=event.batch)
        trail = self.by_storage[storage] = replace(trail, value=value)
        return trail


def _is_a_new_nan(trail: Trail) -> bool:
    """One in the data, or one that is written out, may stand for a missing value."""
    source = trail.source
    is_computed = not isinstance(source, Held) and source.cause is not causes.LITERAL
    return is_computed and trail.value == "NaN"


def _is_an_assigned_number(event: Event, x: torch.Tensor) -> bool:
    """torch wraps the number of `x[i, j] = nan` in a tensor, with no operator."""
    return event.operator.name == "copy" and x.ndim == 0 and not _variable_of(event, x)


def _role(event: Event, x: torch.Tensor) -> str:
    named = zip(event.operator.argument_names, event.arguments, strict=False)
    return next((name for name, each in named if each is x and name in _ROLES), "input")


def _variable_of(event: Event, x: torch.Tensor) -> tuple[str, torch.Tensor] | None:
    """One on the operator's line that is ``x``, or holds its bad values in another shape."""
    for name, value in variables_on(event.place.site).items():
        is_tensor = type(value) is torch.Tensor and is_plain(value)
        if is_tensor and value.untyped_storage() is x.untyped_storage() and is_bad(value):
            return name, value
    return None


def _descendants(trail: Trail, result: torch.Tensor) -> torch.Tensor:
    """The bad values of ``result`` that may come from the trail. Within one shape they stay put."""
    bad = ~result.isfinite()
    known = trail.descendants
    return bad & known.to(bad.device) if known is not None and known.shape == bad.shape else bad


def _passed_on(trails: list[Trail], value: str, event: Event) -> Trail:
    """The trail of the input that is most to blame, one operator longer."""
    parent = min(trails, key=lambda each: (each.is_scaled, each.value != value, each.number))
    place = event.place
    name = f"the derivative of {place.operator}" if place.is_derivative else event.operator.name
    is_news = name not in (*parent.chain[-1:], *_PLUMBING)
    chain = (*parent.chain, name) if is_news else parent.chain
    is_short = len(chain) <= _LONGEST_CHAIN
    return replace(parent, chain=chain if is_short else (*chain[:3], "…", *chain[-2:]))
