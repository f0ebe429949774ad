"""Finds a broadcast that turns n errors into n², and follows it to the sum that ends it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import torch

from nbtensor.core.finding_kinds.losses import Broadcast
from nbtensor.core.weak_map import WeakMap
from nbtensor.runtime.frames import at, calling_site
from nbtensor.runtime.listeners import OperatorCall
from nbtensor.runtime.tensors import unexpanded_shape
from nbtensor.runtime.variables import locals_of
from nbtensor.training.loop.notes import Note, Notes
from nbtensor.training.loop.suspicions import Suspicion

# torch broadcasts the arguments of its losses first, so these see them expanded.
_LOSSES = ("mse_loss", "smooth_l1_loss", "huber_loss")
_OF_VALUES = [getattr(torch.nn.functional, name).__code__ for name in ("l1_loss", *_LOSSES)]
_ADDS_UP = ("mean", "sum", *_LOSSES)


class _Pairs(NamedTuple):
    suspicion: Suspicion
    size: int
    # While all that is done to them is linear, their mean is that of the right pairs.
    is_linear: bool = False


def _is_linear(name: str, tensors: list[torch.Tensor]) -> bool:
    has_one_factor = name == "mul" and sum(x.numel() > 1 for x in tensors) == 1
    is_divided = name == "div" and all(x.numel() == 1 for x in tensors[1:])
    return name in ("add", "sub", "rsub", "neg", "mean") or has_one_factor or is_divided


def _is_full(x: torch.Tensor, size: int) -> bool:
    return x.numel() == size and unexpanded_shape(x) == x.shape


def _is_of_a_density(call: OperatorCall) -> bool:
    return call.frame.f_code.co_name == "log_prob"


class Broadcasts:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        # By their storage, the tensors that hold all pairs, or sums of them.
        self._pairs = WeakMap[_Pairs]()

    def follow(
        self, call: OperatorCall, tensors: list[torch.Tensor], result: Any, note: Note | None
    ) -> None:
        name = call.operator.name
        # A mixture sums over its components. If one axis is left, those were one side of the pairs.
        keeps_pairs = name == "logsumexp" and result.ndim > 1 and _is_of_a_density(call)
        if not (call.operator.is_pointwise or name in _ADDS_UP or keeps_pairs):
            return
        pairs = self._inherited(call, tensors) or self._made(call, tensors)
        pairs = pairs or _in_target(call, tensors) or _repeated(call)
        if pairs is None:
            return
        pairs = pairs._replace(is_linear=pairs.is_linear and _is_linear(name, tensors))
        if result.numel() > 1:
            self._pairs[result.untyped_storage()] = pairs
        elif note and pairs.is_linear:
            finding = replace(pairs.suspicion.finding, severity="info", remedy=Broadcast.harmless)
            note.suspicions.append(Suspicion(finding))
        elif note:
            note.suspicions.append(pairs.suspicion)

    def _inherited(self, call: OperatorCall, tensors: list[torch.Tensor]) -> _Pairs | None:
        """Those of an operand, unless a true matrix of pairs, such as a mask, meets them here."""
        known = [self._pairs.get(x.untyped_storage()) for x in tensors] if self._pairs else []
        if (pairs := min(filter(None, known), key=lambda e: e.is_linear, default=None)) is None:
            return None
        # A density has no mask, and its other terms come from the same expanded operands.
        if _is_of_a_density(call):
            return pairs
        others = (x for x, own in zip(tensors, known, strict=True) if own is None)
        return None if any(_is_full(x, pairs.size) for x in others) else pairs

    def _made(self, call: OperatorCall, tensors: list[torch.Tensor]) -> _Pairs | None:
        if len(tensors) != 2:
            return None
        shapes = [unexpanded_shape(x) for x in tensors]
        first, second = sorted(([size for size in shape if size > 1] for shape in shapes), key=len)
        # A mixture has several components for each target.
        is_mixture = _is_of_a_density(call) and first == second[:-1]
        is_alike = (first == second or is_mixture) and shapes[0] != shapes[1]
        if not is_alike or self._is_meant(call, tensors):
            return None
        result = torch.broadcast_shapes(*shapes)
        count = torch.Size(second).numel()
        if result.numel() == count:
            return None
        finding = Broadcast.found(
            operator=call.operator.name,
            first=_as_written(tensors[0]),
            second=_as_written(tensors[1]),
            result=tuple(result),
            pairs=result.numel(),
            count=count,
            **at(calling_site(call.frame)),
        )
        return _Pairs(Suspicion(finding), result.numel(), is_linear=True)

    def _is_meant(self, call: OperatorCall, tensors: list[torch.Tensor]) -> bool:
        """A tensor against itself, or axes of 1 that were put in to make the pairs."""
        first, second = tensors
        if first.untyped_storage() is second.untyped_storage():
            return True
        if call.operator.name in _LOSSES or any(unexpanded_shape(x) != x.shape for x in tensors):
            is_of_a_loss = call.frame.f_globals.get("__name__") == "torch.nn.functional"
            return not (is_of_a_loss or _is_of_a_density(call))
        notes = [self._notes.of(x.grad_fn) for x in tensors]
        is_unsqueezed = all(notes) and any(each and each.name == "unsqueeze" for each in notes)
        return first.ndim == second.ndim or is_unsqueezed


def _in_target(call: OperatorCall, tensors: list[torch.Tensor]) -> _Pairs | None:
    """A target is often computed before the model is called, where no operator is followed."""
    if call.operator.name not in _LOSSES or len(tensors) != 2:
        return None
    own, target = tensors
    if target.ndim != 2 or not _is_full(target, len(target) ** 2) or len(target) < 2:
        return None
    if torch.Size(unexpanded_shape(own)).numel() != len(target):
        return None
    finding = Broadcast.in_the_target(
        operator=call.operator.name,
        own=_as_written(own),
        target=tuple(target.shape),
        **at(calling_site(call.frame)),
    )
    return _Pairs(Suspicion(finding), target.numel())


def _repeated(call: OperatorCall) -> _Pairs | None:
    """Only the function's own arguments tell its broadcast from one that the user has made."""
    if call.frame.f_code not in _OF_VALUES or call.operator.name not in ("sub", *_LOSSES):
        return None
    given = locals_of(call.frame)
    own, target = sorted((given["input"], given["target"]), key=lambda x: not x.requires_grad)
    result = torch.broadcast_shapes(own.shape, target.shape)
    # Autocast copies what has been expanded, so the operator no longer shows it.
    if result.numel() > own.numel() == target.numel():
        finding = Broadcast.found(
            operator=call.frame.f_code.co_name,
            first=tuple(own.shape),
            second=tuple(target.shape),
            result=tuple(result),
            pairs=result.numel(),
            count=own.numel(),
            **at(calling_site(call.frame)),
        )
        return _Pairs(Suspicion(finding), result.numel())
    if not 1 < min(own.numel(), target.numel()) < max(own.numel(), target.numel()):
        return None
    is_output = own.numel() < target.numel() and not target.requires_grad
    finding = (Broadcast.repeated_output if is_output else Broadcast.repeated_target)(
        operator=call.frame.f_code.co_name,
        own=tuple(own.shape),
        target=tuple(target.shape),
        **at(calling_site(call.frame)),
    )
    return _Pairs(Suspicion(finding), max(own.numel(), target.numel()))


def _as_written(x: torch.Tensor) -> tuple[int, ...]:
    """Without the leading axes that expanding has put in."""
    shape = unexpanded_shape(x)
    while shape and shape[0] == 1 and x.shape[-len(shape)] > 1:
        shape = shape[1:]
    return shape
