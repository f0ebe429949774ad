"""Checks each operator's results, until a non-finite value does harm."""

from __future__ import annotations

import re
from typing import Any

import torch

from nbtensor.nonfinite.checks import CheckQueue, Event, flat, holds_nonfinite, is_bad
from nbtensor.nonfinite.harm import EXITS, READS_A_NUMBER, HarmJudge
from nbtensor.nonfinite.makers import ALLOCATES
from nbtensor.nonfinite.origin import Trail
from nbtensor.nonfinite.outcome import Outcome
from nbtensor.nonfinite.reasons import SUMS_OVER_LABELS
from nbtensor.nonfinite.samples import batch_of
from nbtensor.nonfinite.trails import Trails
from nbtensor.nonfinite.unwrapping import Unwrapper, unchecked_kind
from nbtensor.runtime.listeners import Level, Listener, ModuleCall, OperatorCall
from nbtensor.runtime.observer import Observer
from nbtensor.runtime.tensors import is_dense_float, is_on_device
from nbtensor.sources import is_a
from nbtensor.sources.torch.devices import has_room, is_capturing
from nbtensor.torch_internals.autograd import in_backward, leaf_of, running_node
from nbtensor.torch_internals.hooks import keywords_of_module_call
from nbtensor.torch_internals.operators import Operator
from nbtensor.torch_internals.scaler import scaler_running_in
from nbtensor.torch_internals.switches import unobserved, unseen

# Their errors don't speak of NaN. On a GPU they are assertions, after which nothing can be read.
_REFUSE_NAN = ("binary_cross_entropy", "bernoulli", "multinomial", "poisson")
# In place, these destroy the operand that explains their NaN, so it is copied first.
_HAVE_A_DOMAIN = (
    "div",
    "reciprocal",
    "sqrt",
    "rsqrt",
    "pow",
    "exp",
    "log",
    "log2",
    "log10",
    "log1p",
)
_ARITHMETIC = (*_HAVE_A_DOMAIN, "add", "sub", "mul", "neg", "relu", "silu", "sigmoid", "tanh")
# After their result, these return what only their derivative reads. It is padded with infinities.
_HAS_WORKSPACE = re.compile(
    r"(scaled_dot_product|(flash|efficient|cudnn)_attention|ctc_loss)(?!.*back)"
)
_WORKSPACES = ("logsumexp", "log_alpha")


class Provenance(Listener):
    level = Level.OPERATORS

    def __init__(self, observer: Observer, outcome: Outcome, *, stop: bool) -> None:
        self._observer = observer
        self._outcome = outcome
        self._trails = Trails(observer.modules, outcome)
        self._judge = HarmJudge(observer, outcome, self._trails, stop=stop)
        self._queue = CheckQueue()
        self._is_update_beginning = False
        # By id, the trails of the tensors that the running operator is about to overwrite.
        self._spoilt: dict[int, Trail] = {}
        # By id, copies of those whose old values may be needed.
        self._before: dict[int, torch.Tensor] = {}
        observer.remember_places()

    def before_update(self, optimizer: Any) -> None:
        self._is_update_beginning = True
        self._judge.optimizers.add(optimizer)

    def before_module(self, call: ModuleCall, arguments: tuple[Any, ...]) -> None:
        if call.is_model_call and not self._outcome.harm:
            self._judge.batch = batch_of([*arguments, keywords_of_module_call()])

    def before_operator(self, call: OperatorCall) -> None:
        may_refuse = call.operator.name in _REFUSE_NAN
        if not (may_refuse or call.operator.written) or self._outcome.harm or is_capturing():
            return
        if call.operator.written:
            self._before_writing(call, list(flat(call.written())))
        if may_refuse:
            self._before_refusal(call)

    @unseen
    def _before_refusal(self, call: OperatorCall) -> None:
        written = call.written()
        plain = Unwrapper()
        # The third of `binary_cross_entropy` is a weight, which may be anything.
        given = [plain(x) for x in call.arguments[:2] if not any(x is each for each in written)]
        for x in filter(is_bad, given):
            self._drain()
            with unobserved():
                trail = self._trails.of_input(self._event(call, [], [], plain), x)
            harmed = f"`{call.operator.name}`, which refuses it,"
            self._judge.harm(trail, harmed, self._observer.steps.now(), despite_purpose=True)

    @unseen
    def _before_writing(self, call: OperatorCall, tensors: list[Any]) -> None:
        """What is written in place can be asked only now whether it was bad already."""
        # With `stop`, a bad gradient must be known before the optimizer first writes.
        is_first = self._is_update_beginning and self._observer.steps.is_updating
        if is_first:
            self._is_update_beginning = False
        if self._queue and (is_first or self._queue.holds_any(tensors)):
            self._drain()
        known = tensors if self._trails.by_storage else ()
        self._spoilt = {id(x): trail for x in known if (trail := self._trails.of(x))}
        self._before = {}
        operator = call.operator
        is_in_place = operator.written[0][0] == 0 and not operator.is_foreach
        if is_in_place and operator.name in _ARITHMETIC and is_dense_float(x := tensors[0]):
            self._before_arithmetic(call, x)

    def _before_arithmetic(self, call: OperatorCall, x: torch.Tensor) -> None:
        """If the result is bad, a copy tells why, or that a kernel had written the value."""
        makers = self._trails.makers
        maker = makers.of(x)
        is_needed = call.operator.name in _HAVE_A_DOMAIN or (maker and maker.is_blank)
        if is_needed and not self._observer.steps.is_updating and has_room(x.device, x.nbytes):
            with unobserved():
                self._before[id(x)] = copy = x.clone()
            makers.note_copy(x, copy)

    def after_operator(self, call: OperatorCall, result: Any) -> None:
        if self._outcome.harm:
            self._before = {}
        elif is_capturing():
            self._observer.coverage.has_captured = True
        elif not self._is_idle(call.operator):
            self._check(call, result)
            self._before = {}

    def _is_idle(self, operator: Operator) -> bool:
        """Whether it only takes a view while all is finite, as half of all operators do."""
        return operator.is_view and not (
            self._queue or self._trails.by_storage or (operator.name in EXITS and in_backward())
        )

    @unseen
    def _check(self, call: OperatorCall, result: Any) -> None:
        operator = call.operator
        if operator.is_collective:
            self._note_receipt(call, result)
        if isinstance(result, tuple):
            result = self._without_workspace(call, result)
        written = call.written() if operator.written else []
        plain = Unwrapper()
        results = self._floats_in(result, written, plain) if operator.makes_values else []
        self._note_maker(call, result, results)
        is_queued = bool(self._queue) or any(is_on_device(x) for _, x in results)
        bad = [] if is_queued else [holds_nonfinite(x) for _, x in results]
        is_exit = operator.name in EXITS and (operator.name != "detach" or in_backward())
        is_suspect = is_exit and self._trails.makers.is_suspect(call.arguments[0])
        if not (is_queued or self._trails.by_storage or any(bad) or is_suspect):
            return
        event = self._event(call, list(flat(written)), results, plain)
        if not is_queued:
            self._follow(event, bad)
            return
        self._queue.add(event)
        if self._queue.is_full or operator.name == READS_A_NUMBER:
            self._drain()

    def _without_workspace(self, call: OperatorCall, results: tuple[Any, ...]) -> tuple[Any, ...]:
        name = call.operator.name
        if name in SUMS_OVER_LABELS and is_dense_float(loss := results[0]) and not loss.ndim:
            self._trails.label_weights[loss.untyped_storage()] = results[1]
        if _HAS_WORKSPACE.match(name):
            return results[:1]
        # One that hands an argument back has not made it, as cuDNN has not a layer's weights.
        given = set(map(id, call.arguments))
        return tuple(None if id(each) in given else each for each in results)

    def _note_maker(
        self, call: OperatorCall, result: Any, results: list[tuple[int, torch.Tensor]]
    ) -> None:
        operator = call.operator
        made = [x for _, x in results]
        if operator.name.startswith(ALLOCATES) and is_dense_float(result):
            made = [result]
        if not operator.written:
            if made:
                place = self._observer.place(call)
                self._trails.makers.note(made, call, place, self._is_scaled(call))
        elif operator.name not in ("zero", "fill") and not operator.is_foreach:
            for x in made:
                self._trails.makers.note_written(x)

    def _is_scaled(self, call: OperatorCall) -> bool:
        is_scaling = self._observer.steps.scalers.is_scaling
        return is_scaling and (in_backward() or bool(scaler_running_in(call.frame)))

    def _note_receipt(self, call: OperatorCall, result: Any) -> None:
        is_scaled = self._observer.steps.scalers.is_scaling and in_backward()
        receipt = self._observer.place(call), is_scaled
        for x in filter(is_dense_float, flat([*call.arguments, result])):
            self._trails.received[x.untyped_storage()] = receipt

    def _floats_in(
        self, result: Any, written: list[Any], plain: Unwrapper
    ) -> list[tuple[int, torch.Tensor]]:
        """Each with its position, which counts the tensors of a foreach operator."""
        # One that works in place returns what it wrote to.
        groups = written if any(result is each for each in written) else [result, *written]
        floats = []
        for group in groups:
            for position, x in enumerate(flat([group])):
                if is_dense_float(x):
                    floats.append((position, x))
                elif is_dense_float(values := plain(x)):
                    floats.append((position, values))
                elif kind := unchecked_kind(x):
                    self._outcome.unchecked[kind] += 1
        return floats

    def _event(
        self,
        call: OperatorCall,
        written: list[Any],
        results: list[tuple[int, torch.Tensor]],
        plain: Unwrapper,
    ) -> Event:
        arguments = plain([*call.arguments, *call.keywords.values()])
        for at, name in enumerate(call.operator.argument_names[: len(call.arguments)]):
            if name in _WORKSPACES:
                arguments[at] = None
        # Stored values don't line up with those of another tensor.
        is_apart = plain.has_sparse and sum(map(is_dense_float, flat(arguments))) > 1
        return Event(
            operator=call.operator._replace(is_pointwise=False) if is_apart else call.operator,
            arguments=arguments,
            written=plain(written),
            results=results,
            spoilt={id(plain(x)): self._spoilt[id(x)] for x in written if id(x) in self._spoilt},
            before=self._before,
            place=self._observer.place(call),
            batch=self._judge.batch,
            caller=call.frame.f_code.co_name,
            is_scaled=self._is_scaled(call),
            loss_scale=self._observer.steps.scalers.factor,
            leaf=plain(leaf_of(running_node())),
            unchecked=plain.unchecked,
            indexed=plain.indexed,
        )

    def vouches_for(self, x: Any) -> bool:
        """Whether the result of an operator is sure to be finite, as all so far have been."""
        return not (self._trails.births or self._queue) and is_dense_float(x)

    def _drain(self) -> None:
        # A block may end within a capture, which a wait would spoil.
        if is_capturing():
            self._observer.coverage.has_captured = True
            return
        for event, bad in self._queue.drain():
            self._follow(event, bad)

    def _follow(self, event: Event, bad: list[bool]) -> None:
        if self._trails.by_storage or event.operator.name in EXITS:
            self._judge.check_use(event)
            self._trails.note_reading(event)
        for (position, x), is_nonfinite in zip(event.results, bad, strict=True):
            if is_nonfinite and not self._outcome.harm:
                with unobserved():
                    self._judge.check_write(event, x, self._trails.blame(event, x, position))
            elif id(x) in event.spoilt and x.nbytes == x.untyped_storage().nbytes():
                self._trails.by_storage.discard(x.untyped_storage())

    def after_module(self, call: ModuleCall, output: Any) -> None:
        is_outermost = not (call.is_nested or call.is_recomputed)
        # It is about to free the weights that queued checks would read.
        is_sharded = bool(self._queue) and is_a(call.module, "torch.distributed.fsdp", "FSDPModule")
        if self._outcome.harm or not (is_outermost or is_sharded):
            return
        with unobserved():
            self._drain()
            if is_outermost:
                harmed = f"the output of {type(call.module).__name__}"
                self._judge.check_output(output, harmed, call.name)

    def on_cell_result(self, result: Any) -> None:
        with unobserved():
            self._drain()
            self._judge.check_output(result, "the cell's result", None)

    def finish(self, error: BaseException | None) -> None:
        self._judge.stops &= error is None
        with unobserved():
            self._drain()
        self._judge.finish(error)
