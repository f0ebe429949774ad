"""The listener that measures a run. It follows layers and gradients only around a sample."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import distributed

from nbtensor.runtime.found_models import FoundModels
from nbtensor.runtime.gradients import trainable
from nbtensor.runtime.listeners import Listener, ModuleCall, Step
from nbtensor.runtime.observer import Observer
from nbtensor.runtime.tensors import fetch, is_dense_float
from nbtensor.sources.values import Array
from nbtensor.torch_internals.compiler import is_compiled
from nbtensor.torch_internals.switches import unobserved
from nbtensor.training.history import History
from nbtensor.training.optimizers import Optimizers
from nbtensor.training.outputs import Outputs
from nbtensor.training.parameters import Parameters, finite_or_inf

# Losses wait on their device for the next sample, but not for ever.
_MOST_UNREAD_STEPS = 1024
# How long a sample waits for the other optimizers' turns.
_MOST_TURNS = 8
# The gradient of a larger weight would cost too much to check in every step.
_LARGEST_CHECKED = 2**16
# Below this scale, a scaled loss has lost the digits of the true one.
_SMALLEST_SCALE = 1e-30


def _decay(optimizer: Any, settings: dict[str, Any]) -> float:
    """Of one update. Only AdamW's is known to be no more than the rate times the setting."""
    if not (decay := settings.get("weight_decay")):
        return 0
    is_known = isinstance(optimizer, torch.optim.AdamW) and isinstance(settings["lr"], int | float)
    return float(settings["lr"] * decay) if is_known else math.inf


@dataclass
class _Unread:
    """What is noted of every step, sampled or not."""

    # The ids of the weights that its optimizers have.
    weights: frozenset[int] = frozenset()
    # The same, of the first of them.
    first_weights: frozenset[int] = frozenset()
    rates: dict[str, float] = field(default_factory=dict)
    # The path of one weight, and the largest magnitude in its gradient.
    gradient: tuple[str, torch.Tensor] | None = None

    def tensors(self, step: Step) -> Iterator[torch.Tensor]:
        if step.scale is not None:
            yield step.scale
        elif self.gradient:
            yield self.gradient[1]
        yield from step.losses


class Sampler(Listener):
    def __init__(
        self,
        model: torch.nn.Module,
        observer: Observer,
        history: History,
        on_progress: Callable[[], None],
    ) -> None:
        self._model = model
        self._observer = observer
        self._history = history
        self._facts = history.facts
        self._on_progress = on_progress
        self._outputs = Outputs(self._facts)
        self._parameters = Parameters(model, self._facts)
        self._optimizers = Optimizers(model, self._facts)
        self._current = _Unread()
        self._unread: list[tuple[Step, _Unread]] = []
        self._is_training_pass = False
        # The step at which the open sample began, and the weights that it has seen updated.
        self._sample: int | None = 0
        self._sampled_weights: set[int] = set()
        # The weights that were updated since the sample before. At first, all that should be.
        self._awaited_weights = set(map(id, trainable(model).values()))
        # The last small weight that a backward pass reaches, so that a NaN on the way is in it.
        self._checked: tuple[str, torch.Tensor] | None = None
        self._rates: dict[str, float] = {}
        self._latest_scale: tuple[int, float] | None = None

    def choose_what_to_follow(self) -> None:
        """Modules are followed a step early, since a step begins with its forward pass."""
        is_sampled = self._sample is not None
        is_next = (self._observer.steps.current.number + 1) % self._facts.every == 0
        can_follow = not self._facts.coverage.compiled_unseen
        self._observer.follow_modules(self, can_follow and (is_sampled or is_next))
        # Without modules, a step is known to have begun only in the middle of its backward pass.
        self._observer.follow_gradients(self, is_sampled or (is_next and not can_follow))

    def on_new_model(self) -> None:
        self._facts.title = type(next(self._model.modules())).__name__
        if isinstance(found := self._model, FoundModels):
            self._facts.models = tuple(name or found.first_name for name in found.members)
        self._facts.coverage.compiled_unseen |= any(map(is_compiled, self._model.modules()))
        self._awaited_weights |= set(map(id, trainable(self._model).values()))
        self.choose_what_to_follow()

    def before_module(self, call: ModuleCall, arguments: tuple[Any, ...]) -> None:
        if call.is_model_call and call.is_on_own_thread:
            self._is_training_pass = torch.is_grad_enabled()
            # After a backward pass only what has not run yet is read, such as a GAN's generator.
            if self._observer.steps.current.has_gradients:
                self._outputs.settle()
            self._outputs.begin_pass()

    def after_module(self, call: ModuleCall, output: Any) -> None:
        if call.name is None or call.is_recomputed or not call.is_on_own_thread:
            return
        if self._is_training_pass and self._sample is not None:
            self._outputs.read(call.name, call.module, output, has_graph=torch.is_grad_enabled())

    def after_gradient(self, path: str, parameter: torch.Tensor) -> None:
        if self._sample is None:
            return
        self._parameters.read_gradient(path, parameter, self._observer.steps.current.number)
        if parameter.numel() <= _LARGEST_CHECKED and is_dense_float(parameter):
            self._checked = path, parameter

    def before_update(self, optimizer: Any) -> None:
        groups = list(self._optimizers.groups_of(optimizer))
        for name, settings in groups:
            # A rate that is a tensor is read only in samples, since that may wait for a device.
            if isinstance(rate := settings["lr"], int | float):
                self._current.rates[name] = rate
                self._facts.maximises |= bool(settings.get("maximize")) and rate > 0
        self._facts.decay += max((_decay(optimizer, each) for _, each in groups), default=0)
        weights = self._optimizers.weights_of(optimizer)
        self._current.first_weights = self._current.first_weights or weights
        self._current.weights = (
            self._current.weights | weights if self._current.weights else weights
        )
        if self._sample is not None:
            self._parameters.before_update(optimizer, groups)

    def after_update(self, optimizer: Any) -> None:
        if self._sample is not None:
            self._parameters.after_update()
        if self._checked and is_dense_float(gradient := self._checked[1].grad):
            self._current.gradient = self._checked[0], torch.linalg.vector_norm(gradient, math.inf)
        self._on_progress()

    def after_step(self, step: Step) -> None:
        # The group may be gone by the end of the block.
        if step.number == 0 and distributed.is_available() and distributed.is_initialized():
            self._facts.rank = distributed.get_rank(), distributed.get_world_size()
        weights = self._current.weights
        self._unread.append((step, self._current))
        self._current = _Unread()
        following = step.number + 1
        was_sampled = self._sample is not None
        is_due = following % self._facts.every == 0
        if self._sample is None:
            self._awaited_weights |= weights
        else:
            self._sampled_weights |= weights
            self._outputs.settle()
        if self._sample is not None and (is_due or self._has_had_all_turns(following)):
            self._read(with_sample=True)
        elif len(self._unread) >= _MOST_UNREAD_STEPS:
            self._read(with_sample=False)
        if is_due:
            self._sample = following
        if was_sampled or is_due or (following + 1) % self._facts.every == 0:
            self.choose_what_to_follow()
        self._on_progress()

    def _has_had_all_turns(self, following: int) -> bool:
        """Where optimizers take turns, a sample lasts until each has had one."""
        assert self._sample is not None
        is_waiting = self._sampled_weights and not self._awaited_weights <= self._sampled_weights
        return not is_waiting or following - self._sample >= _MOST_TURNS

    def finish(self, error: BaseException | None) -> None:
        has_begun = self._sample is not None and self._sample < self._observer.steps.current.number
        self._read(with_sample=has_begun)
        with unobserved():
            self._parameters.check_statistics()

    def _read(self, *, with_sample: bool) -> None:
        """Move what has been measured to the history, at one wait for the device."""
        unread = self._unread
        self._unread = []
        with unobserved():
            tensors = [x for step, noted in unread for x in noted.tensors(step)]
            if with_sample:
                tensors += [*self._outputs.tensors(), *self._parameters.tensors()]
            fetched = iter(fetch(tensors))
        with self._history.lock:
            losses: dict[str, float] = {}
            scales: dict[int, float] = {}
            for step, noted in unread:
                scale, loss = self._add_step(step, noted, fetched)
                if self._sample is not None and step.number >= self._sample:
                    losses = loss | losses
                    scales |= {} if scale is None else {step.number: scale}
            if with_sample and self._sample is not None:
                sample = self._outputs.take(fetched) | self._parameters.take(fetched, scales)
                self._history.add_sample(self._sample, {**sample, "loss": losses})
                self._sample = None
                self._awaited_weights = self._sampled_weights
                self._sampled_weights = set()
            self._facts.has_updated = self._observer.steps.has_seen_optimizer
            self._facts.has_optimizer |= self._facts.has_updated

    def after_other_update(self, optimizer: Any) -> None:
        self._facts.has_updated_others = True

    def _add_step(
        self, step: Step, noted: _Unread, fetched: Iterator[Array]
    ) -> tuple[float | None, dict[str, float]]:
        """Returns its loss scale if it has one, and its loss by the name of that curve."""
        history = self._history
        self._facts.steps = step.number + 1
        self._facts.updates += bool(step.optimizers)
        scale = None
        if step.scale is not None:
            scale = float(next(fetched)[0])
            self._add_scale(step, scale)
        elif noted.gradient and not math.isfinite(next(fetched)[0]):
            first = self._facts.first_nonfinite_gradient
            self._facts.first_nonfinite_gradient = first or (step.number, noted.gradient[0])
        total = sum(float(next(fetched)[0]) for _ in step.losses)
        if noted.rates and (noted.rates != self._rates or step.number % self._facts.every == 0):
            history.add_rates(step.number, noted.rates)
            self._rates = noted.rates
        if not step.losses or (scale is not None and scale < _SMALLEST_SCALE):
            return scale, {}
        # Models that are found in the first step had no step of their own in it.
        name = self._optimizers.loss_of(noted.weights if step.number else noted.first_weights)
        loss = finite_or_inf(total / (scale or 1))
        history.add_loss(step.number, loss, name)
        return scale, {name: loss}

    def _add_scale(self, step: Step, scale: float) -> None:
        """A fused optimizer skips by itself, which shows only in the lower scale that follows."""
        if self._latest_scale and self._latest_scale[0] == step.number - 1:
            before = self._latest_scale[1]
            self._history.add_scale(step.number - 1, before, is_skipped=scale < before or not scale)
        self._latest_scale = (step.number, scale) if step.optimizers else None
        if not step.optimizers:
            self._history.add_scale(step.number, scale, is_skipped=True)
