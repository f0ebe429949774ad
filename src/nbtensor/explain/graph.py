"""What the autograd graph tells of a tensor's past."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

from nbtensor.core.finding_kinds.kind import filled_in
from nbtensor.explain import phrases
from nbtensor.explain.arrays import Array
from nbtensor.explain.diagnosis import Shape
from nbtensor.torch_internals.autograd import leaf_of
from nbtensor.torch_internals.graphs import result_shape

MOST_NODES = 200_000
_MOST_STEPS_BACK = 200
_RESHAPES = ("view", "unsafe_view", "reshape_alias")
_SUBSCRIPTS = ("slice", "select")
_PRODUCTS = ("addmm", "mm", "bmm")


def operator_name(node: Any) -> str:
    """Such as "max_pool2d" for MaxPool2DWithIndicesBackward0."""
    name = re.sub(r"Backward\d*$|WithIndices|^(Native|Cudnn|Mkldnn)", "", type(node).__name__)
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def nodes_under(*roots: Any) -> list[Any]:
    """Each node that these tensors depend on, the nearest first, up to a limit."""
    nodes = list(dict.fromkeys(each.grad_fn for each in roots if each.grad_fn is not None))
    seen = set(nodes)
    for node in nodes:
        for child, _ in node.next_functions:
            if child is not None and child not in seen and len(nodes) < MOST_NODES:
                seen.add(child)
                nodes.append(child)
    return nodes


def _is_of_a_weight(node: Any) -> bool:
    while operator_name(node) in ("t", "to_copy") and node.next_functions[0][0] is not None:
        node = node.next_functions[0][0]
    return type(leaf_of(node)).__name__ == "Parameter"


def _steps_back(tensor: Any) -> Iterator[tuple[Any, Any, Shape, Shape]]:
    """Along each operator's first input: its node, the one before, and the shapes in and out."""
    node = tensor.grad_fn
    number = tensor.output_nr
    for _ in range(_MOST_STEPS_BACK):
        if node is None:
            return
        inputs = [each for each in node.next_functions if each[0] and not _is_of_a_weight(each[0])]
        if not inputs:
            return
        before = result_shape(*inputs[0])
        after = result_shape(node, number)
        if before is None or after is None:
            return
        yield node, inputs[0][0], before, after
        node, number = inputs[0]


def _change(name: str, before: Shape, after: Shape) -> str:
    if name in _SUBSCRIPTS:
        return "indexing"
    if name not in _RESHAPES:
        return f"`{name}`"
    kept = len(after) - 1
    is_flat = after and before[:kept] == after[:kept] and math.prod(before[kept:]) == after[-1]
    return "flattening" if is_flat and len(before) > len(after) else "reshaping"


def was_enlarged(x: Array) -> bool:
    """Whether the last operator that changed its height or width made it larger."""
    steps = _steps_back(x.original) if x.original is not None else ()
    changes = ((old[2:], new[2:]) for _, _, old, new in steps if old[2:] != new[2:])
    before, after = next(changes, ((), ()))
    return math.prod(after) > math.prod(before)


def earlier_shape(x: Array, axis: int | None) -> str | None:
    """A sentence on the operator that gave ``x`` its shape, or its batch size if ``axis`` is 0."""
    if not x.is_torch or x.original is None:
        return None
    is_direct = True
    for node, earlier, before, after in _steps_back(x.original):
        name = operator_name(node)
        # A linear layer works on two axes, and then gives its result as many as its input had.
        is_unfolding = name in _RESHAPES and operator_name(earlier) in _PRODUCTS and len(after) != 2
        # A stack is mostly the one inside a recurrent layer, and its parts tell nothing.
        if is_unfolding or name == "stack" or (name in _PRODUCTS and axis != 0):
            return None
        if before == after or (axis == 0 and before[:1] == after[:1]):
            has_weights = any(each and _is_of_a_weight(each) for each, _ in node.next_functions)
            is_direct &= before == after and name not in _PRODUCTS
            if has_weights and axis != 0:
                return None
            continue
        # A subscript takes one axis after another, and the shapes in between are not the user's.
        if name in _SUBSCRIPTS and operator_name(earlier) in _SUBSCRIPTS:
            return None
        # Of several inputs, this one may not be the one that set the shape.
        if sum(bool(each and not _is_of_a_weight(each)) for each, _ in node.next_functions) > 1:
            return None
        # It has left that axis alone, as the one at the end of a recurrent layer does.
        if name == "transpose" and axis is not None and before[axis] == after[axis]:
            return None
        # A layer's channels are its own setting, whatever it was given.
        if name == "convolution" and (before[2:] == after[2:] or axis == 1):
            return None
        # torch gives a single sample a batch axis for a convolution, and takes it off again.
        if name == "squeeze" and operator_name(earlier) == "convolution" and before[1:] == after:
            return None
        change = _change(name, before, after)
        values = {"x": x.words, "before": before, "after": after, "change": change}
        # The result of a call had no earlier shape: that was its argument's.
        was = phrases.WAS_MADE if name in ("cat", "convolution") else phrases.WAS
        return filled_in(was if is_direct else phrases.WAS_EARLIER, values)
    return None
