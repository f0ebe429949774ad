"""Passes blame from each operator's inputs to its outputs, until a non-finite value does harm."""

from __future__ import annotations

import cmath
import math
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from nbtensor.containers.leaves import arrays_by_path
from nbtensor.core.axes import unravel
from nbtensor.core.errors import NbtensorError
from nbtensor.core.numbers import format_index
from nbtensor.core.summary import Index
from nbtensor.sources.torch_memory import own_storage, unobserved
from nbtensor.tracing.operators import Call
from nbtensor.tracing.run import Place, Run, in_backward
from nbtensor.watching.operands import Operand, copied_operands
from nbtensor.watching.origin import Origin, origin_at, place_words
from nbtensor.watching.reasons import masked_row, reason

_LONGEST_CHAIN = 6
_PLAIN = (torch.Tensor, torch.nn.Parameter)


@dataclass(frozen=True)
class _Trail:
    """How a storage came by its non-finite values."""

    number: int
    place: Place
    index: Index
    reason: str
    is_on_purpose: bool = False
    # Born of a loss scaler's factor, in a step that it will skip.
    is_scaled: bool = False
    chain: tuple[str, ...] = ()
    # What the storage holds now: "NaN", "inf" or "-inf"; and whether that is a single number.
    value: str = ""
    is_scalar: bool = False
    operands: tuple[Operand, ...] = ()


def _is_checked(x: Any) -> bool:
    if type(x) not in _PLAIN or not (x.is_floating_point() or x.is_complex()):
        return False
    return x.layout == torch.strided and x.element_size() > 1 and not (x.is_meta or x.is_nested)


def _is_bad(x: Any) -> bool:
    """A sum is the quickest test, but may overflow on finite values."""
    if not _is_checked(x):
        return False
    total = x.sum(dtype=torch.float32) if x.dtype == torch.float16 else x.sum()
    return not cmath.isfinite(total.item()) and not x.isfinite().all()


def _first_bad(x: torch.Tensor) -> tuple[str, Index]:
    """NaN before infinities."""
    is_nan = bool((bad := x.isnan()).any())
    index = unravel(int((bad if is_nan else x.isinf()).reshape(-1).byte().argmax()), tuple(x.shape))
    return "NaN" if is_nan else "-inf" if x[index].real < 0 else "inf", index


def _flat(values: Sequence[Any]) -> Iterator[Any]:
    for each in values:
        yield from each if isinstance(each, list | tuple) else [each]


class Provenance:
    def __init__(self, root: torch.nn.Module | None, *, stop: bool) -> None:
        self.run, self._stop = Run(root, self._check_outputs), stop
        self._trails: weakref.WeakKeyDictionary[Any, _Trail] = weakref.WeakKeyDictionary()
        self.origin: Origin | None = None
        self.operands: tuple[Operand, ...] = ()
        # Whether the loss of this backward pass was multiplied by a scaler.
        self.is_scaled = False
        self._births = self.on_purpose = self.by_accident = self.skipped_steps = 0
        self.last_skip: str | None = None

    def __call__(self, call: Call, function: Any) -> Any:
        self.run.note(call)
        operator = call.operator
        if self.origin:
            return function(*call.arguments, **call.keywords)
        written = call.written() if operator.written else []
        # What is written in place can be asked only now whether it was bad already.
        spoilt = {}
        if self._trails:
            with unobserved():
                self._check_use(call)
                spoilt = {id(x): trail for x in _flat(written) if (trail := self._trail_of(x))}
        result = function(*call.arguments, **call.keywords)
        if operator.name == "mul" and "grad_scaler" in _caller(call)[0]:
            self.is_scaled = True
        elif operator.name.startswith("amp_foreach"):
            self.is_scaled = False
        if operator.makes_values and not self.origin:
            # One that works in place returns what it wrote to.
            fresh = [] if any(result is each for each in written) else [result]
            # Not `unobserved`, which is slower. Another watch must not see these checks.
            with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
                self._check_results(call, [*fresh, *written], spoilt)
        return result

    def _trail_of(self, x: Any) -> _Trail | None:
        storage = own_storage(x) if _is_checked(x) else None
        trail = None if storage is None else self._trails.get(storage)
        return trail if trail and _is_bad(x) else None

    def _check_results(self, call: Call, results: list[Any], spoilt: dict[int, _Trail]) -> None:
        for group in results:
            for position, x in enumerate(group if isinstance(group, list | tuple) else [group]):
                if _is_bad(x):
                    with unobserved():
                        self._blame(call, x, position, spoilt)
                elif id(x) in spoilt and x.nbytes == x.untyped_storage().nbytes():
                    self._trails.pop(x.untyped_storage(), None)

    def _blame(self, call: Call, x: torch.Tensor, position: int, spoilt: dict[int, _Trail]) -> None:
        operator, place, written = call.operator, self.run.place(call), list(_flat(call.written()))
        given = [*call.arguments, *call.keywords.values()]
        if operator.is_foreach:
            given = [
                each[position] if isinstance(each, list) and position < len(each) else each
                for each in given
            ]
        inputs = [None if any(each is w for w in written) else each for each in _flat(given)]
        value, index = _first_bad(x)
        trails = [self._input_trail(each, place) for each in inputs if _is_bad(each)]
        trails += [spoilt[id(each)] for each in _flat(given) if id(each) in spoilt]
        accidents = [each for each in trails if not each.is_on_purpose]
        literals = [each for each in inputs if type(each) is float and not math.isfinite(each)]
        if accidents or (trails and value != "NaN"):
            parent = min(
                accidents or trails,
                key=lambda each: (each.is_scaled, each.value != value, each.number),
            )
            name = f"the derivative of {place.operator}" if place.is_derivative else operator.name
            chain = parent.chain if name in parent.chain[-1:] else (*parent.chain, name)
            chain = chain if len(chain) <= _LONGEST_CHAIN else (*chain[:3], "…", *chain[-2:])
            trail = replace(parent, chain=chain)
        elif (
            literals
            and (value != "NaN" or any(map(math.isnan, literals)))
            and "norm" not in operator.name
        ):
            trail = self._born(
                place, index, f"{value} was written on purpose.", is_on_purpose=value != "NaN"
            )
        else:
            words = reason(operator, place, inputs, x, index)
            if trails:
                source = f"{trails[0].place.operator} at {trails[0].place.site}"
                row = masked_row(operator, inputs, index)
                words = f"{row or words.rstrip('.')}, from {source}." + (
                    "\nLeave one value of each row unmasked." if row else ""
                )
            trail = self._born(
                place,
                index,
                words,
                is_scaled=self.is_scaled and (in_backward() or "grad_scaler" in _caller(call)[0]),
            )
            if not trail.is_scaled:
                trail = replace(
                    trail,
                    operands=copied_operands(
                        inputs, x, index, operator.is_pointwise or bool(trails)
                    ),
                )
        trail = self._trails[x.untyped_storage()] = replace(
            trail, value=value, is_scalar=x.ndim == 0
        )
        if any(x is each for each in written) and (state := self._state_name(x, operator.name)):
            self._harm(
                trail, state, despite_scaler=True, despite_purpose=isinstance(x, torch.nn.Parameter)
            )

    def _born(
        self,
        place: Place,
        index: Index,
        words: str,
        *,
        is_on_purpose: bool = False,
        is_scaled: bool = False,
    ) -> _Trail:
        self._births += 1
        self.on_purpose += is_on_purpose
        self.by_accident += not (is_on_purpose or is_scaled)
        return _Trail(self._births, place, index, words, is_on_purpose, is_scaled)

    def _input_trail(self, x: torch.Tensor, place: Place) -> _Trail:
        """One that no operator made was bad before the run. If it has only -inf, it is a mask."""
        if (storage := x.untyped_storage()) not in self._trails:
            (value, index), state = _first_bad(x), self._state_name(x, "")
            is_mask = (
                value != "NaN"
                and (x.ndim == 0 or not x.isposinf().any())
                and "weight" not in (state or "")
            )
            at = f" at {format_index(index)}" if index else ""
            words = f"{state or 'its input'} has {value}{at}."
            trail = self._born(place._replace(phase="input"), index, words, is_on_purpose=is_mask)
            self._trails[storage] = replace(trail, value=value)
        return self._trails[storage]

    def _state_name(self, x: torch.Tensor, operator: str) -> str | None:
        """The words for it, if it is a weight or a buffer."""
        storage = x.untyped_storage()
        for model in self.run.models:
            for kind, members in (
                ("weight", model.named_parameters()),
                ("buffer", model.named_buffers()),
            ):
                for name, each in members:
                    if _is_checked(each) and own_storage(each) is storage:
                        return f"the {kind} {name}"
        return (
            "a weight"
            if isinstance(x, torch.nn.Parameter)
            else "a buffer"
            if "batch_norm" in operator
            else None
        )

    def _check_use(self, call: Call) -> None:
        """The operators by which a value leaves the computation."""
        name, node = call.operator.name, torch._C._current_autograd_node()
        if name.startswith("amp_foreach"):
            skipped = next(filter(None, map(self._trail_of, call.arguments[0])), None)
            if skipped:
                self.skipped_steps += 1
                self.last_skip = f"{place_words(skipped.place)}: {skipped.reason.splitlines()[0]}"
        elif name == "ones_like" and _caller(call)[1] == "_make_grads":
            self._harm(self._trail_of(call.arguments[0]), "the loss", despite_purpose=True)
        elif name == "local_scalar_dense":
            self._harm(self._trail_of(call.arguments[0]), "a number that Python read")
        elif node is not None and hasattr(node, "variable"):
            for trail in filter(None, map(self._trail_of, _flat(call.arguments))):
                whose = self._state_name(node.variable, "") or "an input"
                self._harm(trail, f"the gradient of {whose.removeprefix('the weight ')}")

    def _check_outputs(self, module: Any, output: Any) -> None:
        if self._trails and not self.origin:
            with unobserved():
                for x in arrays_by_path(output, caches=False).values():
                    self._harm(self._trail_of(x), f"the output of {type(module).__name__}")

    def finish(self) -> None:
        """A loss that went neither backward nor to Python is a scalar that is still held."""
        self._stop = False
        for trail in [each for each in self._trails.values() if each.is_scalar]:
            self._harm(trail, "a scalar that the program kept")
        self._trails.clear()

    def _harm(
        self,
        trail: _Trail | None,
        where: str,
        *,
        despite_scaler: bool = False,
        despite_purpose: bool = False,
    ) -> None:
        if trail is None or self.origin:
            return
        if (trail.is_scaled and not despite_scaler) or (
            trail.is_on_purpose and not despite_purpose
        ):
            return
        harm = f"{trail.value} in {where} at step {max(trail.place.step, self.run.step)}"
        self.origin = origin_at(trail.place, trail.index, harm, trail.reason, trail.chain)
        self.operands = trail.operands
        if self._stop:
            raise NbtensorError(str(self.origin))


def _caller(call: Call) -> tuple[str, str]:
    """The file and the function that called an operator."""
    return call.frame.f_code.co_filename, call.frame.f_code.co_name
