"""Records each layer's outputs and their gradients. It only reads, and holds no tensor.

Full backward hooks would wrap each output, which breaks in-place activations. So gradients are
seen by hooks on the outputs, and blame by hooks on the autograd nodes at each module's edge.
"""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import torch

from nbtensor.containers.leaves import arrays_by_path
from nbtensor.core import progress
from nbtensor.core.coverage import Moment
from nbtensor.core.errors import NbtensorError
from nbtensor.core.finding_kinds.kind import layer_words
from nbtensor.core.layer_calls import Call
from nbtensor.core.summary import Finding
from nbtensor.nonfinite.kept_calls import CallNotes, digest_of
from nbtensor.nonfinite.provenance import Provenance
from nbtensor.nonfinite.records import Reading, RecordLog, StoredRecord, Subject, first_error
from nbtensor.runtime.listeners import Level, Listener, ModuleCall
from nbtensor.runtime.observer import Observer
from nbtensor.runtime.tensors import is_dense_float, surely_finite
from nbtensor.scan.summaries.summarizer import scan_statistics
from nbtensor.sources import describe
from nbtensor.sources.safe_repr import ATOMS
from nbtensor.sources.torch.tensors import copy_if_finite
from nbtensor.sources.values.weak_references import weakly
from nbtensor.torch_internals.autograd import (
    backward_pass_number,
    leaf_of,
    next_node_number,
    node_number,
)
from nbtensor.torch_internals.hooks import keywords_of_module_call
from nbtensor.torch_internals.switches import unobserved
from nbtensor.torch_internals.tensors import base_of


@dataclass
class _Call:
    """What the backward pass needs to know of one call of one module."""

    name: str
    kind: str
    moment: Moment
    is_model_call: bool
    # Autograd numbers its nodes in order, so those made during the call come from here on.
    first_node: int
    # Whether something non-finite came in, forward or backward, so it is not to blame.
    got_nonfinite: bool
    # The node numbers of the calls inside it.
    inner: list[range] = field(default_factory=list)
    # What a comparison needs to know of it, if values are kept.
    kept: Call | None = None

    def made(self, node: Any) -> bool:
        """Whether this call, or one inside it, made that node."""
        return leaf_of(node) is None and node_number(node) >= self.first_node

    def made_itself(self, node: Any) -> bool:
        number = node_number(node)
        after = bisect.bisect_right(self.inner, number, key=lambda each: each.start)
        return self.made(node) and not (after and number in self.inner[after - 1])


class _Latest(NamedTuple):
    """The last tensor to be read. A parent often returns it, or the next layer is given it."""

    tensor: Callable[[], Any]
    # How many operators had run. Any further one may have written to it.
    operators: int
    reading: Reading


def _tensors(x: Any) -> Iterator[tuple[str, torch.Tensor]]:
    # A cache's tensors were recorded where they were made.
    arrays = arrays_by_path(x, caches=False)
    return ((path, t) for path, t in arrays.items() if isinstance(t, torch.Tensor))


def _inputs(arguments: tuple[Any, ...]) -> Iterator[tuple[str, torch.Tensor]]:
    """The tensors that the running module was given."""
    for key, value in (*enumerate(arguments), *keywords_of_module_call().items()):
        if isinstance(value, torch.Tensor):
            yield str(key), value
        elif type(value) not in ATOMS:
            yield from _tensors({key: value})


def _fault(x: torch.Tensor | None) -> Finding | None:
    if x is None or surely_finite(x):
        return None
    return first_error(scan_statistics(describe(x)).summary)


def _refuse_torchscript(model: torch.nn.Module) -> None:
    for name, module in model.named_modules():
        if isinstance(module, torch.jit.ScriptModule):
            raise NbtensorError(
                f"{name or type(model).__name__} is compiled by TorchScript, which hides its "
                "layers: watch it uncompiled, or call watch() with no model to find a NaN. To "
                "check it against another model, compare their outputs"
            )


class LayerRecorder(Listener):
    level = Level.MODULES

    def __init__(
        self, model: torch.nn.Module, observer: Observer, log: RecordLog, provenance: Provenance
    ) -> None:
        _refuse_torchscript(model)
        self._observer = observer
        self._coverage = observer.coverage
        self._log = log
        self._provenance = provenance
        self._parameters = {id(each): name for name, each in model.named_parameters()}
        self._latest: _Latest | None = None
        self._notes = CallNotes()
        # The last call of the model that got non-finite values from outside it.
        self._spoilt_from_outside: Moment | None = None

    def on_first_update(self) -> None:
        self._log.merge_into_first_step()

    def before_module(self, call: ModuleCall, arguments: tuple[Any, ...]) -> None:
        if call.name is None:
            return
        moment = self._observer.steps.now()
        if call.is_model_call:
            self._log.begin_step(self._coverage.step_of(moment))
        # Once a culprit is known, nothing more needs blame.
        fault = None if self._log.culprit else self._first_bad_input(arguments)
        kind = type(call.module).__name__
        own = _Call(call.name, kind, moment, call.is_model_call, next_node_number(), bool(fault))
        call.note = own
        if self._log.keep_bytes:
            own.kept = self._keep_call(call, own, arguments)
        if fault and call.is_model_call:
            self._note_outside_cause(own, f"argument `{fault[0]}` of", fault[1])

    def _keep_call(self, call: ModuleCall, own: _Call, arguments: tuple[Any, ...]) -> Call | None:
        if call.is_recomputed:
            return self._notes.latest.get(own.name)
        step = self._coverage.step_of(own.moment)
        inputs = {}
        for path, x in _inputs(arguments):
            source = replace(describe(x), gradient=None)
            # Once the room has run out, it is not worth reading.
            is_wanted = source.copy_bytes <= self._log.keep_bytes and not self._log.uncopied
            inputs[path] = digest = digest_of(source) if is_wanted else ""
            if digest:
                self._log.add_input(step, f"{own.name or own.kind}.{path}", source, digest)
        parent = call.parent.note.kept if call.parent and call.parent.note else None
        return self._notes.note(call.module, own.name, parent, inputs)

    def _first_bad_input(self, arguments: tuple[Any, ...]) -> tuple[str, Finding] | None:
        with progress.reporting_to(None):
            for path, x in _inputs(arguments):
                reading = self._reading_of(x)
                if fault := reading.fault if reading else _fault(x):
                    return path, fault
        return None

    def _note_outside_cause(self, call: _Call, what: str, fault: Finding) -> None:
        self._spoilt_from_outside = call.moment
        if not (self._log.outside_cause or self._log.culprit):
            layer = layer_words(call.name, call.kind)
            self._log.outside_cause = f"{what} {layer} has {fault.message}"

    def after_module(self, call: ModuleCall, output: Any) -> None:
        if (own := call.note) is None:
            return
        nodes = []
        explain = partial(_own_faults, call.module)
        for path, x in _tensors(output):
            tensor = f"output.{path}" if path else "output"
            if not call.is_recomputed:
                self._record(own, "forward", tensor, x, explain)
            if x.requires_grad:
                self._watch_gradient(own, tensor, x)
                nodes.append(x.grad_fn)
        if not self._log.culprit:
            self._watch_edges(own, nodes)
        if call.parent and call.parent.note:
            call.parent.note.inner.append(range(own.first_node, next_node_number()))

    def _record(
        self, call: _Call, phase: str, tensor: str, x: Any, explain: Callable[[], str] | None = None
    ) -> Finding | None:
        """With ``explain``, a NaN or an infinity is blamed on the call, with that as its note."""
        log = self._log
        reading = self._reading_of(x) or self._read(x)
        line = StoredRecord(Subject(call.name, call.kind, phase, tensor), reading)
        line.step = self._coverage.step_of(call.moment)
        is_blamed = bool(explain and reading.fault and not (call.got_nonfinite or log.culprit))
        if explain and is_blamed:
            with progress.reporting_to(None):
                line.note = explain()
        source = replace(describe(x), gradient=None) if log.keep_bytes else None
        line.module_call = call.kept
        log.add(line, source, is_blamed=is_blamed)
        if line.copy and phase == "forward":
            log.name_values(line, digest_of(line.copy))
        return reading.fault

    def _read(self, x: torch.Tensor) -> Reading:
        if is_dense_float(x) and self._log.can_wait(x.nbytes) and (later := copy_if_finite(x)):
            reading = Reading(later, x.nbytes)
        else:
            reading = Reading(partial(describe, x))
        # torch can't swap a parameter that has a weak reference.
        if not isinstance(x, torch.nn.Parameter):
            self._latest = _Latest(weakly(x), self._coverage.operators, reading)
        return reading

    def _reading_of(self, x: torch.Tensor) -> Reading | None:
        latest = self._latest
        if latest and latest.operators == self._coverage.operators and latest.tensor() is x:
            return latest.reading
        return None

    def _watch_gradient(self, call: _Call, tensor: str, x: torch.Tensor) -> None:
        last_pass = -1

        def hook(gradient: torch.Tensor | None, shape: Any = None) -> None:
            nonlocal last_pass
            if gradient is None or last_pass == backward_pass_number():
                return
            last_pass = backward_pass_number()
            if shape is not None:
                with unobserved():
                    gradient = gradient.reshape(shape)
            if fault := self._record(call, "backward", tensor, gradient):
                call.got_nonfinite = True
                if call.is_model_call and not self._observer.steps.scalers.is_scaling:
                    self._note_outside_cause(call, "the gradient that the loss gave", fault)

        # A hook on a parameter that is passed through would outlive this step's graph.
        if x.grad_fn is not None:
            self._observer.hook_graph(x, hook)
        # Writing to a view in place cuts its own node out of the graph, but not its base's.
        base = base_of(x)
        if base is not None and base.grad_fn is not None and x.layout == torch.strided:
            is_whole = base.numel() == x.numel() and base.is_contiguous() and x.is_contiguous()
            if is_whole and call.made(base.grad_fn):
                self._observer.hook_graph(base, partial(hook, shape=x.shape))

    def _watch_edges(self, call: _Call, outputs: list[Any]) -> None:
        """Hook those of the call's own nodes that pass a gradient out of it, or to a child."""
        waiting = [node for node in outputs if node is not None and call.made(node)]
        seen = set(waiting)
        while waiting:
            node = waiting.pop()
            following = [(at, each) for at, (each, _) in enumerate(node.next_functions) if each]
            if call.made_itself(node):
                edges = {
                    at: self._target(call, each)
                    for at, each in following
                    if not call.made_itself(each)
                }
                if edges:
                    hook = partial(self._check_edges, call, edges, node.name())
                    self._observer.hook_graph(node, hook)
            fresh = {each for _, each in following if call.made(each)} - seen
            seen |= fresh
            waiting += fresh

    def _target(self, call: _Call, node: Any) -> str:
        if (leaf := leaf_of(node)) is not None:
            return self._parameters.get(id(leaf), "input").removeprefix(f"{call.name}.")
        return "inner" if call.made(node) else "input"

    def _check_edges(
        self, call: _Call, edges: dict[int, str], node: str, gradients: Any, _incoming: Any
    ) -> None:
        # What came from the loss, or with the inputs, goes on through everything after it.
        if call.got_nonfinite or self._log.culprit or call.moment == self._spoilt_from_outside:
            return
        # Under a loss scaler, gradients overflow as a matter of course.
        if self._observer.steps.scalers.is_scaling:
            return
        for at, target in edges.items():
            if not self._provenance.vouches_for(gradients[at]) and _fault(gradients[at]):
                self._record(
                    call, "backward", target, gradients[at], lambda: f"it came from {node}"
                )
                return


def _own_faults(module: torch.nn.Module) -> str:
    own = [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
    for name, x in own:
        if fault := _fault(x):
            return f"its {name} has {fault.message}"
    has_children = next(module.children(), None) is not None
    return "it was made in its own code, not in a child's" if has_children else ""
