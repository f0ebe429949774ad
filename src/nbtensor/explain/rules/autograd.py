"""Errors of the backward pass, and calls that autograd forbids."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from nbtensor.core.finding_kinds.errors import AutogradError, DtypeError
from nbtensor.core.summary import Finding
from nbtensor.explain import assignments, cuts, graph, phrases
from nbtensor.explain.arrays import Array, described, is_module, is_tensor, leaves
from nbtensor.explain.assignments import has_gradients_off
from nbtensor.explain.calls import Call
from nbtensor.explain.diagnosis import Cause, Operand, Row
from nbtensor.explain.faults import Fault, Remedy, code_for
from nbtensor.explain.past import Past
from nbtensor.explain.rules.devices import TO_NUMPY
from nbtensor.explain.rules.dtypes import is_named
from nbtensor.explain.tracebacks import Frame, Traceback
from nbtensor.torch_internals.autograd import leaf_of, version_of
from nbtensor.torch_internals.graphs import result_shape, saved_by
from nbtensor.torch_internals.module_members import modules_in, registered_in
from nbtensor.torch_internals.tensors import base_of, node_of, own_storage, storage_id

_CHANGED = re.compile(r"modified by an in-?place operation")
_FREED = re.compile(r"second time|already been freed")
_SHAPE_AND_VERSION = re.compile(r"\[\S+ \[([\d, ]*)\]\].* is at version (\d+)")


def faults(call: Call, message: str, traceback: Traceback, past: Past) -> Iterator[Fault]:
    tensors = [each for each in call.arrays if each.is_torch and each.original is not None]
    for each in tensors:
        yield from _of_the_wrong_sort(call, each, message)
    if not tensors or tensors[0] is not next(leaves(call.get(0, "outputs", "tensors")), None):
        return
    x = tensors[0]
    if call.name not in ("backward", "grad"):
        yield from _forbidden(call, x, message, traceback)
    elif _CHANGED.search(message):
        yield from _changed_in_place(x, message, traceback, past)
    elif _FREED.search(message):
        yield from _freed(x, traceback, past)
    elif "Found dtype" in message:
        yield from _of_two_dtypes(x, message)
    elif "scalar" in message and x.size != 1:
        finding = AutogradError.not_scalar(call=call.words, loss=x.words, found=x.size)
        code = code_for(x, ".mean().backward()" if call.name == "backward" else ".sum()")
        yield Fault(
            finding, [x.row(*range(x.ndim))], remedies=[Remedy(phrases.TRY.format(code=code))]
        )
    elif not x.original.requires_grad and re.search("not require grad", message):
        yield _without_a_graph(x, traceback, past)
    elif call.name == "grad":
        yield from _not_reached(call, x, message)


def _of_two_dtypes(loss: Array, message: str) -> Iterator[Fault]:
    """Some losses take them, and only their derivative does not."""
    for node in graph.nodes_under(loss.original):
        saved = (described(each.tensor, "") for each in saved_by(node) if not each.is_result)
        dtypes = [each.dtype for each in saved if type(each) is Array]
        if len(dtypes) == len({*dtypes}) == 2 and all(is_named(e, message) for e in dtypes):
            name = graph.operator_name(node)
            finding = DtypeError.in_backward(call=f"`{name}`", first=dtypes[0], second=dtypes[1])
            notes = [phrases.FROM_NUMPY] if "float64" in dtypes else []
            yield Fault(finding, notes=notes)


def _list_of(x: Array, traceback: Traceback) -> str | None:
    """The list that the user's call was given, if ``x`` is one of its items."""
    frame = traceback.user
    if not (frame and isinstance(frame.node, ast.Call)):
        return None
    for node in frame.node.args:
        items = frame.scope.value(node)
        arrays = (each for each in items if type(each) is Array) if type(items) is list else ()
        if any(each.original is x.original for each in arrays):
            return frame.scope.text(node)
    return None


def _forbidden(call: Call, x: Array, message: str, traceback: Traceback) -> Iterator[Fault]:
    tensor = x.original
    if not tensor.requires_grad:
        return
    base: Any = tensor if base_of(tensor) is None else base_of(tensor)
    if call.name == TO_NUMPY and "numpy" in message:
        suffix = ".detach()" if x.device == "cpu" else ".detach().cpu()"
        code = code_for(x, suffix)
        if items := _list_of(x, traceback):
            code = f"[each{'.item()' if x.size == 1 else suffix} for each in {items}]"
        yield Fault(
            AutogradError.to_numpy(x=x.words),
            [x.row()],
            remedies=[Remedy(phrases.TRY.format(code=code))],
        )
    elif (call.name.endswith("_") or call.name == "write") and base.is_leaf and "leaf" in message:
        yield Fault(AutogradError.leaf(call=call.words, x=x.words), [x.row()])


def _of_the_wrong_sort(call: Call, x: Array, message: str) -> Iterator[Fault]:
    tensor = x.original
    if tensor.is_inference() and "inference tensor" in message.lower():
        yield Fault(AutogradError.inference(call=call.words, x=x.words), [x.row()])
    if tensor.is_leaf:
        return
    if re.search("non-leaf|flags of leaf|graph leaves", message):
        yield Fault(
            AutogradError.not_a_leaf(
                call=call.words, x=x.words, operator=graph.operator_name(tensor.grad_fn)
            ),
            [x.row()],
        )
    is_written = x is call.get(0) and (call.name.endswith("_") or call.name == "write")
    if is_written and "is a view and is being modified" in message:
        finding = AutogradError.shared_view(call=call.words, x=x.words)
        yield Fault(finding, [x.row()])


def _not_reached(call: Call, loss: Array, message: str) -> Iterator[Fault]:
    nodes = graph.nodes_under(loss.original)
    reached = {id(leaf_of(each)) for each in nodes}
    for x in leaves(call.get(1, "inputs")):
        if type(x) is not Array or x.original is None:
            continue
        rows = [loss.row(), x.row()]
        is_reached = id(x.original) in reached or x.original.grad_fn in nodes
        if not x.original.requires_grad and "not require grad" in message:
            yield Fault(AutogradError.input_without(x=x.words), rows)
        elif "used in the graph" in message and not is_reached and len(nodes) < graph.MOST_NODES:
            yield Fault(AutogradError.unused(loss=loss.words, x=x.words), rows)


def _variables(frame: Frame) -> Iterator[tuple[str, Any]]:
    """The tensors that a frame can see, also in its tuples and its modules, by their code."""
    visible = frame.globals | frame.variables if frame.is_users else frame.variables
    # IPython keeps outputs under names such as `_3`.
    named = {name: x for name, x in visible.items() if type(name) is str and name[:1] != "_"}
    for name, value in named.items():
        for each in leaves(value if type(value) is tuple else [value][: is_tensor(value)]):
            if is_tensor(each):
                yield name, each
    for name, value in named.items():
        for path, module in modules_in(value) if is_module(value) else ():
            for key, member in (vars(module) | registered_in(module)).items():
                for each in member if type(member) is tuple else (member,):
                    if is_tensor(each):
                        yield ".".join(filter(None, (name, path, key))), each


def _same_memory(a: Any, b: Any) -> bool:
    return (
        own_storage(a) is not None and own_storage(b) is not None and storage_id(a) == storage_id(b)
    )


def _changed_in_place(
    loss: Array, message: str, traceback: Traceback, past: Past
) -> Iterator[Fault]:
    if not (facts := _SHAPE_AND_VERSION.search(message)):
        return
    shape = tuple(map(int, re.findall("\\d+", facts[1])))
    version = int(facts[2])
    spoilt = (
        (node, each)
        for node in graph.nodes_under(loss.original)
        for each in saved_by(node)
        if each.complaint and facts[0] in each.complaint
        if each.tensor is None or each.tensor.shape == shape
    )
    reader, saved = next(spoilt, (None, None))
    tensor = saved and saved.tensor
    known = [each for frame in traceback.programs_frames for each in _variables(frame)]
    if tensor is not None:
        matches = [(name, x) for name, x in known if _same_memory(x, tensor)]
    else:
        matches = [(n, x) for n, x in known if version_of(x) == version and x.shape == shape]
        matches = matches if len({id(x) for _, x in matches}) == 1 else []
    needed_by = reader and graph.operator_name(reader)
    if matches:
        x = described(matches[0][1], matches[0][0])
        tensor = x.original
        words = x.words
        row = x.row()
    else:
        words = "a tensor" if not saved else "the result" if saved.is_result else "an input"
        words += f" of `{needed_by}`" if saved else ""
        name = words.replace("`", "")
        row = (
            Row(Operand(name, shape, None, None))
            if tensor is None
            else described(tensor, name).row()
        )
    cause = past.last_write(tensor)
    if matches and x.is_parameter:
        yield Fault(AutogradError.updated(x=words), [row], cause=cause)
    else:
        finding = AutogradError.changed(x=words, reader=needed_by if matches else None)
        yield Fault(_with_unknown_line(finding, past), [row], cause=cause)


def _with_unknown_line(finding: Finding, past: Past) -> Finding:
    """The finding, which leads to a watch unless one has looked for the line already."""
    return finding if past.is_known else replace(finding, next_step="watch")


def _freed(loss: Array, traceback: Traceback, past: Past) -> Iterator[Fault]:
    nodes = graph.nodes_under(loss.original)
    cause = past.freed_part(nodes)
    frame = traceback.user
    if frame and frame.statement:
        for finding, rows in _reasons_for_freed(loss, frame, frame.statement, set(nodes)):
            yield Fault(finding, rows, cause=cause)
    yield Fault(AutogradError.freed(loss=loss.words), [loss.row()], cause=cause)


def _is_partly_freed(tensor: Any) -> bool:
    """Whether a backward pass has freed anything that leads to it."""
    saved = (each for node in graph.nodes_under(tensor) for each in saved_by(node))
    return any(each.complaint and _FREED.search(each.complaint) for each in saved)


def _reasons_for_freed(
    loss: Array, frame: Frame, statement: ast.stmt, nodes: set[Any]
) -> Iterator[tuple[Any, list[Row]]]:
    around = list(assignments.ancestors(statement))
    loops = [each for each in around if isinstance(each, ast.For | ast.While)]
    variables = [(name, x) for name, x in _variables(frame) if node_of(x) is not None]
    in_graph = [(name, x) for name, x in variables if x.grad_fn in nodes]
    for other in _earlier_losses(frame, statement, loops[0] if loops else around[-1]):
        shared = nodes & set(graph.nodes_under(other.original))
        saved = (each for node in shared for each in saved_by(node))
        if other.original is not loss.original and any(each.complaint for each in saved):
            order = [each for each in graph.nodes_under(loss.original) if each in shared]
            names = {x.grad_fn: name for name, x in in_graph}
            part = next((f"`{names[each]}`" for each in order if each in names), None)
            part = None if part == other.words else part
            yield (
                AutogradError.shared(loss=loss.words, other=other.words, x=part),
                [loss.row(), other.row()],
            )
    if not loops:
        return
    for name, x in in_graph:
        is_only_read = assignments.uses_of(name, loops[0]) and not assignments.assignments_to(
            name, loops[0]
        )
        if is_only_read and "." not in name and _is_partly_freed(x):
            yield AutogradError.made_once(x=f"`{name}`"), [described(x, name).row()]
    for name, x in variables:
        if _is_state(name, loops[0]) and _feeds_itself(x, nodes):
            wording = AutogradError.carried_over if x.ndim else AutogradError.never_reset
            yield wording(x=f"`{name}`"), [described(x, name).row()]


def _earlier_losses(frame: Frame, statement: ast.stmt, within: ast.AST) -> Iterator[Array]:
    """Those whose `backward()` comes before the statement, and keeps no graph."""
    for node in assignments.nodes_in(within):
        match node:
            case ast.Call(func=ast.Attribute(value=receiver, attr="backward"), keywords=[]):
                loss = frame.scope.value(receiver) if node.lineno < statement.lineno else None
                if type(loss) is Array and loss.original is not None:
                    yield loss


def _is_state(name: str, loop: ast.AST) -> bool:
    """Whether it outlives an iteration: as a module's attribute, or by the loop's source."""
    stores = assignments.assignments_to(name, loop)
    if any(re.search(r"detach|\.data\b", ast.unparse(each)) for each in stores):
        return False
    return assignments.is_carried_over(name, loop) if stores else "." in name


def _feeds_itself(x: Any, nodes: set[Any]) -> bool:
    """Whether the loss depends on an earlier result that was made just as ``x`` was."""

    def making(node: Any, number: int) -> tuple[Any, ...]:
        return type(node), result_shape(node, number)

    own = making(x.grad_fn, x.output_nr)
    edges = (each for node in graph.nodes_under(x) for each in node.next_functions)
    return any(node in nodes and making(node, number) == own for node, number in edges)


def _without_a_graph(loss: Array, traceback: Traceback, past: Past) -> Fault:
    rows = [loss.row()]
    # The error has left any block that turned them off.
    statements = (each.statement for each in traceback.programs_frames if each.is_users)
    if not torch.is_grad_enabled() or has_gradients_off(*filter(None, statements)):
        return Fault(AutogradError.gradients_off(loss=loss.words), rows)
    cut = None
    frozen = []
    frame = traceback.caller
    if frame and frame.statement and isinstance(frame.node, ast.Call):
        search = cuts.Search(frame, frame.statement)
        is_method = (
            isinstance(frame.node.func, ast.Attribute) and frame.node.func.attr == "backward"
        )
        written = frame.node.func if is_method or not frame.node.args else frame.node.args[0]
        cut = search.within(written, frame.statement)
        frozen = search.frozen
    by: str | None
    if seen := past.cut(loss.original):
        by, cause = seen
        is_same = isinstance(cut, cuts.Cut) and cut.line == cause.line
        variable = cut.variable if isinstance(cut, cuts.Cut) and is_same else None
    elif frame and isinstance(cut, cuts.Cut):
        by = cut.by
        cause = Cause.at(frame.filename, cut.line, phrases.CUT)
        variable = cut.variable
    elif frozen := frozen or cuts.frozen_models(traceback.programs_frames):
        return Fault(AutogradError.frozen(loss=loss.words, model=f"`{frozen[0]}`"), rows)
    else:
        is_derivative = any(each.function == "grad" for each in traceback.inside)
        advice = phrases.CREATE_GRAPH if is_derivative else None
        finding = AutogradError.no_graph(loss=loss.words, advice=advice)
        return Fault(_with_unknown_line(finding, past), rows)
    if by == cuts.BY_NO_GRAD:
        return Fault(AutogradError.gradients_off(loss=loss.words), rows, cause=cause)
    where = f"`{variable}`" if variable and variable != loss.name else None
    return Fault(AutogradError.cut(loss=loss.words, x=where, by=by), rows, cause=cause)
