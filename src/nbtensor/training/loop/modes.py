"""Finds training in evaluation mode, and evaluation in training mode."""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from nbtensor.core.finding_kinds.kind import capitalized, layer_words
from nbtensor.core.finding_kinds.loops import WrongMode
from nbtensor.runtime.frames import at, calling_site
from nbtensor.runtime.listeners import OperatorCall
from nbtensor.runtime.modules import ModuleStack
from nbtensor.runtime.steps import parameters_of
from nbtensor.torch_internals.layers import BatchOrInstanceNorm, Dropout
from nbtensor.torch_internals.switches import unobserved
from nbtensor.training.loop.suspicions import Suspicion, Suspicions

# Fewer steps in a row in evaluation mode may be meant, as for an adversarial example.
_FEWEST_STEPS = 3
_FEWEST_SPELLS = 2


def _is_dropout_layer(module: nn.Module) -> bool:
    if isinstance(module, nn.RNNBase | nn.MultiheadAttention):
        return module.dropout > 0
    return isinstance(module, Dropout) and module.p > 0


def _is_learning_norm(module: nn.Module) -> bool:
    """A frozen one is kept in evaluation mode on purpose."""
    if not (isinstance(module, BatchOrInstanceNorm) and module.track_running_stats):
        return False
    return all(each.requires_grad for each in module.parameters())


def is_dropout(call: OperatorCall) -> bool:
    name = call.operator.name
    if "dropout" in name:
        return call.argument("train") is not False and call.argument("p", 0) > 0
    # On the CPU, dropout comes down to a mask that is drawn in place.
    return bool(call.argument("dropout_p") or (name == "bernoulli" and call.operator.written))


class Modes:
    def __init__(self, modules: ModuleStack, known: Suspicions) -> None:
        self._modules = modules
        self._known = known
        # Of this step: the models that ran with gradients, those in training mode, the optimizers.
        self._called: dict[str, nn.Module] = {}
        self._in_training: set[str] = set()
        self._optimizers: list[Any] = []
        # The ids of the weights that had a gradient in the first update.
        self._trained: set[int] = set()
        self._ever_in_training: set[str] = set()
        # For each model, the first steps that have trained it since it left training mode.
        self._in_evaluation: dict[str, list[int]] = {}
        # The first steps of the earliest stretches with no model in training mode.
        self._spells: list[int] = []
        self._is_updated_in_spells = False
        self._was_in_training = False
        self._learning_norms: set[str] = set()
        self._frozen_norm: tuple[nn.Module, Suspicion] | None = None
        # The steps in which the model ran without gradients in training mode, and the latest.
        self.steps_without_gradients = 0
        self._latest_without_gradients = -1
        # Whether what it gave then was held against labels.
        self.is_scored = False
        self._unevaluated: Suspicion | None = None
        # The class of a model that is not tracked, and that runs as if it were being trained.
        self._other_in_training: str | None = None
        self._has_other_optimizer = False
        self._wrong_model: Suspicion | None = None
        self.layers_run: set[str] = set()
        # The paths of layers that ran a dropout, which may be a function and no module.
        self._seen_to_drop: set[str] = set()

    def note_model_call(self, path: str, module: nn.Module, step: int) -> None:
        if torch.is_grad_enabled():
            self._called[path] = module
            if module.training:
                self._in_training.add(path)
            if step < _FEWEST_STEPS:
                layers = module.named_modules(prefix=path)
                self._learning_norms |= {name for name, each in layers if _is_learning_norm(each)}
            elif step == _FEWEST_STEPS:
                self._note_frozen_norm(path, module)
                self._note_part_in_evaluation(path, module)
            elif self._frozen_norm and _is_learning_norm(self._frozen_norm[0]):
                # A second stage trains it after all.
                self._known.withdraw(self._frozen_norm[1])
                self._frozen_norm = None
        elif module.training and step != self._latest_without_gradients:
            self._latest_without_gradients = step
            self.steps_without_gradients += 1
            if self.steps_without_gradients == 1:
                self._unevaluated = self._evaluated_in_training_mode(path, module, step)

    def _note_frozen_norm(self, path: str, model: nn.Module) -> None:
        norms = [
            (name, layer)
            for name, layer in model.named_modules(prefix=path)
            if layer.training and not _is_learning_norm(layer) and _averages_batches(layer)
            # A critic is frozen only for the other's turn.
            if name in self.layers_run and name not in self._learning_norms
        ]
        for name, layer in norms[:1]:
            finding = WrongMode.frozen_norm(
                path=name,
                layer=layer_words(name, type(layer).__name__),
                others=len(norms) - 1 or None,
                is_frozen=True,
                is_of_evaluation=True,
            )
            self._frozen_norm = layer, Suspicion(finding, "frozen")
            self._known.confirm(self._frozen_norm[1])

    def _note_part_in_evaluation(self, path: str, model: nn.Module) -> None:
        for name, part in model.named_modules(prefix=path) if model.training else ():
            if part.training or name not in self.layers_run:
                continue
            drops = any(_is_dropout_layer(each) and not each.training for each in part.modules())
            if drops and any(id(x) in self._trained for x in part.parameters()):
                words = capitalized(layer_words(name, type(part).__name__))
                finding = WrongMode.part_in_evaluation(path=name, part=words, is_of_evaluation=True)
                self._known.confirm(Suspicion(finding, "part"))
                return

    def note_other_call(self, model: nn.Module, step: int) -> None:
        """For an outermost module that is not tracked."""
        is_learning = torch.is_grad_enabled() and any(x.requires_grad for x in model.parameters())
        if is_learning and model.training:
            self._other_in_training = type(model).__name__
        if is_learning or next(model.parameters(), None) is None:
            return
        for name, layer in model.named_modules():
            drops = _is_dropout_layer(layer)
            if layer.training and (drops or _averages_batches(layer)):
                finding = WrongMode.in_another_model(
                    model=type(model).__name__,
                    layer=layer_words(name, type(layer).__name__),
                    effect="drops units at random" if drops else "changes its running statistics",
                    is_of_evaluation=True,
                )
                self._known.add(Suspicion(finding, "another model"), step)
                return

    def note_update(self, optimizer: Any) -> None:
        self._optimizers.append(optimizer)
        if not self._trained:
            self._trained = {id(x) for x in parameters_of(optimizer) if x.grad is not None}

    def note_other_update(self) -> None:
        self._has_other_optimizer = True
        if self._wrong_model:
            self._known.withdraw(self._wrong_model)
            self._wrong_model = None

    def end_step(self, step: int) -> None:
        is_all_evaluation = bool(self._called) and not self._in_training
        for path, model in self._called.items():
            if path in self._in_training:
                self._ever_in_training.add(path)
                self._in_evaluation.pop(path, None)
                continue
            steps = self._in_evaluation.setdefault(path, [])
            # A GAN may keep each model in evaluation mode for the other's turn.
            if len(steps) < _FEWEST_STEPS and self._has_trained(model, is_all_evaluation):
                steps.append(step)
                if len(steps) == _FEWEST_STEPS:
                    self._judge_evaluation_mode(path, model, steps[0])
        if is_all_evaluation and self._optimizers and self._was_in_training:
            self._note_spell(step)
        if self._called:
            self._was_in_training = not is_all_evaluation
        self._called = {}
        self._in_training.clear()
        self._optimizers = []
        if self._unevaluated and self.is_scored:
            self._known.confirm(self._unevaluated)
        elif self._unevaluated:
            # A teacher or a generator runs like this in every step.
            is_rare = 2 * self.steps_without_gradients < step - _FEWEST_STEPS
            has_stopped = step - self._latest_without_gradients == _FEWEST_STEPS
            if not is_rare and step == self._latest_without_gradients:
                self._known.withdraw(self._unevaluated)
            elif is_rare and has_stopped:
                self._known.confirm(self._unevaluated)

    def makes_data(self, steps: int) -> bool:
        return 2 * self.steps_without_gradients > steps and not self.is_scored

    def _has_trained(self, model: nn.Module, is_all_evaluation: bool) -> bool:
        if not self._optimizers:
            return is_all_evaluation
        updated = {id(x) for each in self._optimizers for x in parameters_of(each)}
        return any(x.requires_grad and id(x) in updated for x in model.parameters())

    def _note_spell(self, step: int) -> None:
        """Updates in evaluation mode that begin again and again are those of a validation loop."""
        self._spells = [*self._spells, step][: _FEWEST_SPELLS + 1]
        # Models that take turns may each be in a mode of their own.
        if len(self._spells) == _FEWEST_SPELLS and step - self._spells[0] > _FEWEST_STEPS:
            self._is_updated_in_spells = True
            finding = WrongMode.updated_in_evaluation(step=self._spells[0])
            self._known.confirm(Suspicion(finding, "left"))

    def finish(self, steps: int) -> None:
        if self._unevaluated and 2 * self.steps_without_gradients < steps:
            self._known.confirm(self._unevaluated)

    def _judge_evaluation_mode(self, path: str, model: nn.Module, since: int) -> None:
        if self._updates_the_wrong_model():
            finding = WrongMode.another_is_in_training(
                model=type(model).__name__, other=self._other_in_training
            )
            self._wrong_model = Suspicion(finding, "left")
            self._known.confirm(self._wrong_model)
            return
        layers = [each for each in model.named_modules(prefix=path) if not each[1].training]
        norms = [each for each in layers if _is_learning_norm(each[1])]
        dropouts = [each for each in layers if self._drops(*each)]
        # Where it happens again and again, the updates are the likelier slip.
        if not (norms or dropouts) or self._is_updated_in_spells:
            return
        name, layer = (norms or dropouts)[0]
        what = "does not learn its statistics" if norms else "drops nothing"
        evidence: dict[str, Any] = {
            "path": name,
            "step": since,
            "effect": f"{layer_words(name, type(layer).__name__)} {what}",
        }
        if path in self._ever_in_training:
            self._known.confirm(Suspicion(WrongMode.left_in_evaluation(**evidence), "left"))
            return
        is_untrained = any(_has_first_statistics(each) for _, each in norms)
        finding = WrongMode.always_in_evaluation(
            severity="warning" if is_untrained else "info", **evidence
        )
        self._known.confirm(Suspicion(finding, "left"))

    def _updates_the_wrong_model(self) -> bool:
        if self._has_other_optimizer or self._ever_in_training or not self._other_in_training:
            return False
        tracked = {id(x) for model in self._called.values() for x in model.parameters()}
        updated = {id(x) for each in self._optimizers for x in parameters_of(each)}
        return bool(updated) and updated <= tracked

    def _drops(self, path: str, layer: nn.Module) -> bool:
        return _is_dropout_layer(layer) or path in self._seen_to_drop

    def _evaluated_in_training_mode(
        self, path: str, model: nn.Module, step: int
    ) -> Suspicion | None:
        layers = [each for each in model.named_modules(prefix=path) if each[1].training]
        dropouts = [each for each in layers if self._drops(*each)]
        # Batch norm does the more harm, since it also changes the model.
        norms = [each for each in layers if _averages_batches(each[1])]
        affected = norms or dropouts
        if not affected:
            return None
        name, layer = affected[0]
        wording = WrongMode.evaluated_with_batch_statistics
        wording = wording if norms else WrongMode.evaluated_with_dropout
        words = layer_words(name, type(layer).__name__)
        finding = wording(path=name, step=step, layer=words, is_of_evaluation=True)
        return Suspicion(finding, "unevaluated")

    def follow(self, call: OperatorCall) -> None:
        named = self._modules.innermost
        if not (named and named.name is not None and is_dropout(call)):
            return
        # A layer that was put back in training mode drops on purpose, as in Monte Carlo dropout.
        if named.module.training:
            self._seen_to_drop.add(named.name)
        else:
            self._seen_to_drop.discard(named.name)
            finding = WrongMode.dropout_ignores_the_mode(
                path=named.name,
                layer=layer_words(named.name, type(named.module).__name__),
                is_of_evaluation=True,
                **at(calling_site(call.frame)),
            )
            self._known.confirm(Suspicion(finding))


def _has_first_statistics(layer: Any) -> bool:
    return bool((layer.running_var == 1).all())


def _averages_batches(layer: Any) -> bool:
    """Statistics that are estimated anew on purpose, as after SWA, are reset or have no decay."""
    if not (isinstance(layer, BatchOrInstanceNorm) and layer.track_running_stats):
        return False
    with unobserved():
        return layer.momentum not in (None, 0, 1) and not _has_first_statistics(layer)
