"""Stops a run at its first loss or gradient that is not finite, and replays that pass."""

from __future__ import annotations

import cmath
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.nn.parallel import DistributedDataParallel

from nbtensor.core.blocks import Undo
from nbtensor.core.errors import NbtensorError
from nbtensor.core.finding_kinds import stops
from nbtensor.core.summary import Finding
from nbtensor.runtime.frames import calling_site
from nbtensor.runtime.listeners import Listener, ModuleCall, Step
from nbtensor.runtime.observer import Observer
from nbtensor.runtime.tensors import fetch, tensors_in
from nbtensor.torch_internals import compiler, hooks
from nbtensor.torch_internals.scaler import scaler_running_in
from nbtensor.torch_internals.switches import unobserved
from nbtensor.torch_internals.tensors import is_sharded
from nbtensor.training.history import RunFacts
from nbtensor.training.reductions import local_values
from nbtensor.training.tape import MOST_BYTES, MOST_CALLS, Tape

_BACKWARD = (torch.Tensor.backward, torch.autograd.backward)


class Replayed(NamedTuple):
    """What a watch of the replay has found."""

    finding: Finding
    text: str


# Watches a model while a function runs. It also gets the step, and what to say if it finds nothing.
Watcher = Callable[[Any, Callable[[], None], int, str], Replayed | None]


def _writes_in_place(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    return name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))


class Stopper(Listener):
    def __init__(
        self, model: torch.nn.Module, observer: Observer, facts: RunFacts, watcher: Watcher
    ) -> None:
        self._model = model
        self._observer = observer
        self._facts = facts
        self._watcher = watcher
        self._tape: Tape | None = None
        # The backward pass after which the gradients were last checked.
        self._checked_pass = 0
        self._has_had_a_sound_pass = False

    def before_module(self, call: ModuleCall, arguments: tuple[Any, ...]) -> None:
        if not (call.is_model_call and call.is_on_own_thread):
            return
        self._observer.follow_functions(self, False)
        if torch.is_grad_enabled() and self._tape is None:
            self._tape = Tape(self._model)
        if self._tape is None or self._tape.is_full:
            return
        # A replay must start no collective.
        is_wrapped = isinstance(call.module, DistributedDataParallel)
        call.note = self._tape.begin_call(
            call.module.module if is_wrapped else call.module,  # type: ignore[arg-type]
            arguments,
            hooks.keywords_of_module_call(),
            calling_site(hooks.module_call_frame()),
            copies=True,
        )

    def after_module(self, call: ModuleCall, output: Any) -> None:
        if call.is_model_call and call.is_on_own_thread and self._tape:
            if call.note:
                call.note(output)
            # The compiler would trace our mode into the program's own functions.
            self._observer.follow_functions(self, not compiler.is_in_use())

    def before_function(
        self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], frame: FrameType
    ) -> Callable[[Any], None] | None:
        if (tape := self._tape) is None:
            return None
        if function in _BACKWARD:
            return lambda _: self._check(tensors_in(arguments[:1]), tape)
        if scaler_running_in(frame):
            is_loss = arguments and tape.has(arguments[0]) and function.__name__ == "mul"
            return partial(tape.pass_on, arguments[0]) if is_loss else None
        writes = _writes_in_place(function)
        if tape.is_full or (writes and not any(map(tape.has, tensors_in(arguments)))):
            return None
        return tape.begin_call(function, arguments, keywords, calling_site(frame), copies=writes)

    def before_update(self, optimizer: Any) -> None:
        self._observer.follow_functions(self, False)
        if not self._observer.steps.has_closure:
            self._check_unseen_pass()

    def after_update(self, optimizer: Any) -> None:
        self._observer.follow_functions(self, False)
        self._check_unseen_pass()

    def after_step(self, step: Step) -> None:
        """A skipped step has no update to stop at. Its gradients may overflow, but not its loss."""
        is_skipped = step.scale is not None and not step.optimizers
        if is_skipped and self._has_unchecked_pass and not self._observer.coverage.ended_by:
            tape, self._tape = self._tape, None
            with unobserved():
                is_harmed = not all(each.isfinite().all() for each in step.losses)
            if is_harmed:
                stop = partial(self._stop, stops.LOSS, step.losses, tape, step.number)
                self._observer.after_this_hook(stop)

    @property
    def _has_unchecked_pass(self) -> bool:
        return self._checked_pass != self._observer.coverage.backward_passes

    def _check_unseen_pass(self) -> None:
        """For a pass whose `backward()` was not seen. A scaler skips its own overflows."""
        steps = self._observer.steps
        if self._has_unchecked_pass and not steps.scalers.is_in_use:
            self._observer.after_this_hook(partial(self._check, steps.current.losses, self._tape))
        self._tape = None

    def _check(self, losses: list[torch.Tensor], tape: Tape | None) -> None:
        self._tape = None
        self._checked_pass = self._observer.coverage.backward_passes
        with unobserved():
            harmed = self._first_harm(losses)
        if harmed is not None:
            self._stop(harmed, losses, tape, self._observer.steps.current.number)
        self._has_had_a_sound_pass = True

    def _stop(self, harmed: str, losses: list[torch.Tensor], tape: Tape | None, step: int) -> None:
        obstacle = self._obstacle_to_a_replay(tape)
        replayed = None
        if tape and not obstacle:
            obstacle = stops.NOT_REPRODUCED if any(map(tape.has, losses)) else stops.LOSS_UNSEEN
            replayed = self._replay(tape, losses, step, obstacle)
        # An overflow that is gone without the scaler's factor is one that a lower scale cures.
        if tape and tape.is_scaled and harmed != stops.LOSS and not replayed:
            return
        if tape:
            tape.restore_buffers()
        if replayed:
            self._facts.origin = replayed.finding
        elif harmed != stops.LOSS:
            self._facts.first_nonfinite_gradient = step, harmed
        subject = "The loss" if harmed == stops.LOSS else f"The gradient of `{harmed}`"
        self._facts.why_no_origin = None if replayed else obstacle
        origin = replayed.text if replayed else None
        passes = len(self._observer.steps.current.losses)
        message = stops.message(subject, step, passes, origin, obstacle)
        self._observer.stop(NbtensorError(message))

    def _first_harm(self, losses: list[torch.Tensor]) -> str | None:
        """`LOSS`, or the path of the last weight whose gradient is not finite, or None."""
        gradients = [(path, x.grad) for path, x in self._model.named_parameters()]
        named = [*((stops.LOSS, x) for x in losses), *reversed(gradients)]
        values = [(name, own) for name, x in named if (own := local_values(x)) is not None]
        # A sum is the quickest test, but may overflow on finite values.
        totals = fetch(
            [x.sum(dtype=torch.promote_types(x.dtype, torch.float32)) for _, x in values]
        )
        for (name, x), total in zip(values, totals, strict=True):
            if not (cmath.isfinite(total[0]) or x.isfinite().all()):
                return name
        return None

    def _obstacle_to_a_replay(self, tape: Tape | None) -> str | None:
        # Such an optimizer changes the weights inside its step, where no stop comes before it.
        if self._observer.steps.has_closure and self._has_had_a_sound_pass:
            with unobserved():
                for path, x in self._model.named_parameters():
                    if (values := local_values(x)) is not None and not values.isfinite().all():
                        return stops.spoilt_by_a_closure(path)
        if tape is None:
            return stops.NOT_RECORDED
        if tape.is_full:
            return stops.too_large(MOST_BYTES, MOST_CALLS)
        has_collectives = any(isinstance(e, torch.nn.SyncBatchNorm) for e in self._model.modules())
        if has_collectives or any(map(is_sharded, self._model.parameters())):
            return stops.NEEDS_OTHER_RANKS
        return None

    def _replay(
        self, tape: Tape, losses: list[torch.Tensor], step: int, otherwise: str
    ) -> Replayed | None:
        undo = Undo()
        try:
            with self._observer.looking_away():
                return self._watcher(self._model, tape.replay(losses, undo), step, otherwise)
        finally:
            undo.run()
