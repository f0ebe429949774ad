"""Arguments that are no tensor at all: an array of numpy, a tuple, or a model's whole output."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from typing import Any

from nbtensor.core.finding_kinds.errors import DtypeError
from nbtensor.explain import phrases
from nbtensor.explain.arrays import Array, Unknown, described, is_tensor, leaves
from nbtensor.explain.evaluation import items_of
from nbtensor.explain.faults import Fault, Remedy
from nbtensor.explain.names import Names
from nbtensor.explain.suspicion import GIVE_A_PAIR, NO_TENSOR, OF_A_PAIR, OF_SEVERAL
from nbtensor.explain.tracebacks import Traceback
from nbtensor.sources import is_a


def faults(message: str, traceback: Traceback, names: Names) -> Iterator[Fault]:
    caller = traceback.caller
    if not (caller and isinstance(caller.node, ast.Call) and (found := NO_TENSOR.search(message))):
        return
    # numpy's `size` is a number, and torch's a method.
    kind = (found["wanted"] or found["first"] or found["lacking"] or "ndarray").rpartition(".")[2]
    is_in_a_layer = traceback.frames[-1].home.startswith("torch.nn.")
    layers = [each.module for each in traceback.inside if each.calls_a_module]
    nodes = [*caller.node.args, *(each.value for each in caller.node.keywords)]
    given = {caller.scope.text(each): caller.scope.value(each) for each in nodes}
    # A result of the user's own call lives on only in the frames that it was passed to.
    inside = [x for e in traceback.inside[::-1] for x in e.variables.values() if _kind(x) == kind]
    name = next((name for name, x in given.items() if _kind(x) == kind), None)
    value = given[name] if name else described(inside[0], "input") if inside else None
    unknown = [name for name, x in given.items() if type(x) is Unknown]
    # Or else a layer inside has made it.
    passed = next((e.variables.get("args", ()) for e in traceback.inside if e.calls_a_module), None)
    if not name and len(unknown) == 1 and (passed is None or kind in map(_kind, passed)):
        (name,) = unknown
    is_packed = is_a(value, "torch.nn.utils.rnn", "PackedSequence")
    # A call that is given no tensor's values may have any other mistake in its signature.
    if not ((is_packed or _holds_values(value)) and (is_in_a_layer or found["wanted"])):
        return
    finding = DtypeError.no_tensor(
        call=names.words(layers[-1]) if layers else f"`{caller.scope.text(caller.node.func)}`",
        x=f"`{name}`" if name else "its input",
        kind=kind,
    )
    rows = [value.named(name or "input").row()] if type(value) is Array else []
    remedy = phrases.UNPACK if is_packed else _remedy(name, value)
    yield Fault(finding, rows, [()], remedies=[Remedy(remedy)])


def faults_of_a_pair(message: str, traceback: Traceback) -> Iterator[Fault]:
    """Python's error for a product calls the pair a sequence, so the source must tell."""
    names = [*filter(None, OF_A_PAIR.findall(message))]
    if traceback.caller and isinstance(node := traceback.caller.node, ast.BinOp):
        # Without an axis, such a method gives one tensor.
        operands = (each for each in (node.left, node.right) if isinstance(each, ast.Call))
        calls = (each.func for each in operands if each.args or each.keywords)
        names += [e.attr for e in calls if isinstance(e, ast.Attribute) and e.attr in GIVE_A_PAIR]
    for name in names[:1]:
        yield Fault(DtypeError.values_and_indices(call=name))


def faults_of_several(message: str, traceback: Traceback) -> Iterator[Fault]:
    """The tensors that a model has returned, in arithmetic or with a tensor's method or index."""
    caller = traceback.caller
    if not (caller and caller.is_users and (found := OF_SEVERAL.search(message))):
        return
    attribute = found["attribute"]
    node = caller.node
    match node.func if isinstance(node, ast.Call) else node:
        case ast.BinOp(left=left, right=right) | ast.AugAssign(target=left, value=right):
            call, operands = "this arithmetic", [left, right]
        case ast.Subscript(value=indexed, slice=ast.Tuple()):
            call, operands = "an index with several axes", [indexed]
        case ast.Attribute(value=owner, attr=name) if name == attribute:
            call, operands = f"`.{name}`", [owner]
        case _:
            return
    for each in operands:
        value = caller.scope.value(each)
        first = next(leaves(value), None) if type(value) in (tuple, list) else None
        if type(first) is not Array or not first.is_torch:
            continue
        if attribute is None or hasattr(sys.modules["torch"].Tensor, attribute):
            text = caller.scope.text(each)
            finding = DtypeError.no_tensor(call=call, x=f"`{text}`", kind=_kind(value))
            yield Fault(finding, remedies=[Remedy(_remedy(text, value))])


def _kind(x: Any) -> str:
    if type(x) is Array:
        return "Tensor" if x.is_torch else "ndarray"
    return type(x).__name__


def _tensors_by_key(x: Any) -> list[str]:
    return [key for key, each in (items_of(x) or {}).items() if is_tensor(each)]


def _holds_values(x: Any) -> bool:
    if type(x) in (Array, list, tuple):
        return type(next(leaves(x), None)) in (Array, int, float)
    return bool(_tensors_by_key(x))


def _remedy(name: str | None, value: Any) -> str:
    is_of_tensors = type(value) is not Array and type(next(leaves(value))) is Array
    if not name:
        return phrases.FIRST_OF_SEVERAL if is_of_tensors else ""
    if not re.fullmatch(r"[\w.]+([(\[].*[)\]])?", name):
        name = f"({name})"
    if keys := _tensors_by_key(value):
        key = "logits" if "logits" in keys else keys[0]
        code = f"{name}[{key!r}]"
        return phrases.ONE_OF_ITS_TENSORS.format(code=code, keys=", ".join(map(str, keys)))
    if is_of_tensors:
        is_of_one_shape = len({getattr(each, "shape", None) for each in value}) == 1
        is_of_samples = type(value) is list and len(value) > 1 and is_of_one_shape
        shapes = {at: list(x.shape) for at, x in enumerate(value[:4]) if type(x) is Array}
        if len(shapes) > 1 and not is_of_samples:
            items = ", ".join(f"`{name}[{at}]` is {shape}" for at, shape in shapes.items())
            return phrases.PICK_ONE.format(items=items)
        code = f"torch.stack({name})" if is_of_samples else f"{name}[0]"
    elif type(value) is Array and value.dtype == "float64":
        code = f"torch.as_tensor({name}).float()"
    else:
        code = f"torch.as_tensor({name})"
    return phrases.TRY.format(code=code)
