"""How a loss that is written by hand compares two things: as an error, or as two outputs."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

from nbtensor.runtime.tensors import is_dense_float
from nbtensor.torch_internals.switches import unobserved
from nbtensor.training.loop.losses import OF_REGRESSION, LossCall
from nbtensor.training.loop.notes import Note, Notes, inputs_of, walk
from nbtensor.training.reductions import spread_between_samples

_SIZES = ("pow", "abs", "linalg_vector_norm", "cosh")
_FEWEST_COMPARED = 4


def takes_a_size(node: Any, notes: Notes) -> bool:
    note = notes.of(node)
    operands = inputs_of(node)
    is_square = len(operands) == 2 and operands[0] is operands[1]
    return bool(note and (note.name in _SIZES or is_square))


def is_an_error(node: Any, notes: Notes) -> bool:
    """Whether it gives the size of a difference from fixed targets."""
    if takes_a_size(node, notes):
        node = inputs_of(node)[0]
    elif (note := notes.of(node)) and note.name == "sub":
        return False
    note = notes.of(node)
    return bool(note and note.is_usual_loss and note.name in OF_REGRESSION)


def differences_that_are_errors(nodes: list[Any], notes: Notes) -> set[Note | None]:
    """Those whose size is taken. Any other may be a margin, which is meant to grow."""

    def computes_values(node: Any) -> bool:
        note = notes.of(node)
        return not (note and (note.passes_values_on or note.name in ("mul", "div")))

    errors: set[Note | None] = set()
    for node in nodes:
        if takes_a_size(node, notes):
            errors.update(map(notes.of, walk(inputs_of(node)[0], computes_values)))
    return errors


def weights_an_error(node: Any, notes: Notes, errors: list[Note]) -> bool:
    """Whether it scales one of these errors by another output, as a predicted variance does."""
    note = notes.of(node)
    if not (note and note.name in ("mul", "div")):
        return False
    operands = (map(notes.of, walk(each, notes.is_layer)) for each in inputs_of(node))
    return sorted(any(each in errors for each in found) for found in operands) == [False, True]


def spread_of_operands(
    tensors: list[torch.Tensor], *, is_transposed: bool = False
) -> torch.Tensor | None:
    """For two batches of vectors with a gradient: how much the more varied one's directions do.

    ``is_transposed`` says that the second has its vectors in columns, as in a product of all pairs.
    """
    if len(tensors) != 2 or not all(x.requires_grad and is_dense_float(x) for x in tensors):
        return None
    if any(x.is_complex() for x in tensors):
        return None
    shape, other = (tuple(x.shape) for x in tensors)
    is_alike = shape == (other[::-1] if is_transposed else other)
    if not is_alike or len(shape) != 2 or min(shape) < _FEWEST_COMPARED:
        return None
    with unobserved():
        rows = tensors[0].detach(), tensors[1].detach().T if is_transposed else tensors[1].detach()
        # One of them alone may be a gate, which is rightly alike for all samples.
        first, second = (spread_between_samples(F.normalize(x.float())) for x in rows)
        return torch.maximum(first, second)


def spread_of_compared_outputs(node: Any, notes: Notes) -> float | None:
    """None unless its two operands come from layers, and from none in common."""
    note = notes.of(node)
    if not (note and note.spread is not None and len(inputs_of(node)) == 2):
        return None
    first, second = ({*filter(notes.is_layer, walk(e, notes.is_layer))} for e in inputs_of(node))
    if first & second or not all(any(map(notes.of, each)) for each in (first, second)):
        return None
    with unobserved():
        return float(note.spread)


def range_of_compared_scores(loss: LossCall) -> float | None:
    """The most by which one sample's scores differ, if they are products of two outputs."""
    first = loss.producer and loss.producer.before
    chain = filter(None, (first, first and first.before))
    is_compared = any(each.name == "mm" and each.layer is None for each in chain)
    if not (is_compared and loss.name == "nll_loss" and loss.input.ndim == 2):
        return None
    low, high = loss.input.nan_to_num().aminmax(dim=1)
    return float((high - low).max())
