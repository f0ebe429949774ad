"""The listener that checks the loop: when it looks, and what it hands to each check."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from nbtensor.containers.leaves import arrays_by_path
from nbtensor.core.finding_kinds.loops import StaleWeights
from nbtensor.core.finding_kinds.run_causes import IgnoresInput
from nbtensor.core.weak_map import WeakMap
from nbtensor.runtime.gradients import trainable
from nbtensor.runtime.listeners import Listener, ModuleCall, OperatorCall, Step
from nbtensor.runtime.observer import Observer
from nbtensor.runtime.steps import parameters_of
from nbtensor.runtime.tensors import fetch, is_plain, shapes_of, tensors_in
from nbtensor.torch_internals.autograd import next_node_number
from nbtensor.torch_internals.hooks import keywords_of_module_call
from nbtensor.torch_internals.switches import unobserved, unseen
from nbtensor.training.loop.end_token import end_tokens_of
from nbtensor.training.loop.entropy import LabelCounts
from nbtensor.training.loop.facts import HAS_A_RIVAL, MAKES_DATA, LoopFacts, OutputSpread
from nbtensor.training.loop.forward_pass import ForwardPass, scale_of
from nbtensor.training.loop.gradient_use import GradientUse
from nbtensor.training.loop.labels import Labels
from nbtensor.training.loop.modes import Modes
from nbtensor.training.loop.single_samples import SingleSamples
from nbtensor.training.loop.stray_weights import StrayWeights
from nbtensor.training.loop.suspicions import Suspicion, Suspicions
from nbtensor.training.outputs import main_input, main_tensor
from nbtensor.training.reductions import local_values, spread_between_samples

# Enough for each of two optimizers that take turns to be seen twice.
_FIRST_STEPS = 4
_MOST_STAGES = 4
_LONGEST_PAUSE = 2048
_MOST_EVALUATIONS = 2
_FEWEST_SAMPLES = 4


class LoopChecker(Listener):
    def __init__(self, model: torch.nn.Module, observer: Observer, facts: LoopFacts) -> None:
        self._model = model
        self._observer = observer
        self._facts = facts
        self._glimpse = observer.glimpse(self)
        self._known = Suspicions(facts.slips)
        self._modes = Modes(observer.modules, self._known)
        self._strays = StrayWeights(model, observer.modules, self._known)
        self._norms = SingleSamples(self._known, facts)
        self._labels = Labels(self._known)
        self._label_counts = LabelCounts()
        # Every step before this one is checked.
        self._checks_until = _FIRST_STEPS
        self._optimizers = WeakMap[None]()
        self._stages = 0
        self._has_rival = False
        self._are_peers = WeakMap[bool]()
        # How many nodes autograd had made when the model's optimizer, or another, last stepped.
        self._nodes_at_own_update: int | None = None
        self._nodes_at_other_update: int | None = None
        self._without_gradients_since: int | None = None
        self._evaluations = 0
        self._is_checking_evaluation = False
        # With accumulation, a clipping comes after the passes that are usually followed.
        self._looks_for_clipping = False
        # These are set in a step that is checked.
        self._gradients: GradientUse | None = None
        self._forward: ForwardPass | None = None
        self._spreads: dict[str, torch.Tensor] = {}

    @property
    def _step(self) -> int:
        return self._observer.steps.current.number

    def choose_what_to_follow(self) -> None:
        """For the start of each step."""
        step = self._step
        is_doubled = step & (step - 1) == 0 or step % _LONGEST_PAUSE == 0
        labels = self._labels
        is_rare = not labels.looks_constant and self._facts.wants_rare_labels(step)
        wants_more = labels.needs_more_batches or is_rare
        is_checked = step < self._checks_until or is_doubled or wants_more
        if not (is_checked or self._gradients or self._observer.coverage.compiled_unseen):
            return
        self._gradients = GradientUse(self._model) if is_checked else None
        self._forward = None
        self._glimpse.pause()
        self._observer.follow_gradients(self, is_checked)
        self._follow_modules(is_checked)

    def on_new_model(self) -> None:
        if self._forward is None:
            self.choose_what_to_follow()

    def _follow_modules(self, is_wanted: bool) -> None:
        can_follow = not self._observer.coverage.compiled_unseen
        self._observer.follow_model_calls(self, can_follow)
        self._observer.follow_modules(self, can_follow and is_wanted)

    def before_module(self, call: ModuleCall, arguments: tuple[Any, ...]) -> None:
        if self._gradients and call.name is None and call.is_on_own_thread and not call.is_nested:
            self._modes.note_other_call(call.module, self._step)
        if self._gradients and call.name and (self._forward or torch.is_grad_enabled()):
            self._modes.layers_run.add(call.name)
        if self._forward and call.name and call.is_on_own_thread:
            self._norms.note_call(call.name, call.module, arguments, self._step)
        if not (call.is_model_call and call.is_on_own_thread):
            return
        self._modes.note_model_call(call.name or "", call.module, self._step)
        if not (call.module.training or torch.is_grad_enabled()):
            self._norms.note_evaluation()
        if self._forward:
            self._forward.unused_losses.note_model_call(is_training=call.module.training)
        if self._observer.coverage.compiled_unseen:
            return
        if self._gradients and torch.is_grad_enabled():
            if self._forward is None and self._glimpse.begin():
                self._facts.entry = call.name or ""
                self._begin_forward_pass(arguments)
        elif not (call.module.training or self._forward) and self._evaluations < _MOST_EVALUATIONS:
            self._evaluations += 1
            self._is_checking_evaluation = self._glimpse.begin()
            self._follow_modules(True)

    def _begin_forward_pass(self, arguments: tuple[Any, ...]) -> None:
        self._strays.begin_step(self._step)
        self._forward = ForwardPass(self._step, self._facts, self._strays, self._observer)
        self._forward.without_gradients_since = self._without_gradients_since
        self._spreads = {}
        given = arrays_by_path([arguments, keywords_of_module_call()], caches=False).values()
        self._note_sameness([x for x in given if type(x) is torch.Tensor and is_plain(x)])
        first: Any = next(iter(given), None)
        has_ids = type(first) is torch.Tensor and first.dtype == torch.int64 and first.ndim == 2
        if has_ids:
            self._forward.ids = first if is_plain(first) and first.shape[1] > 2 else None
            self._forward.end_tokens = end_tokens_of(self._model)
        with unobserved():
            if (values := main_input(given)) is not None:
                self._forward.float_input = None if has_ids else values
                self._facts.inputs = self._facts.inputs or scale_of(values)
                self._facts.input_stds[self._step] = float(values.float().std(correction=0))

    def _note_sameness(self, inputs: list[torch.Tensor]) -> None:
        batches = [x for x in inputs if x.ndim and len(x) >= _FEWEST_SAMPLES]
        if batches and self._facts.has_same_inputs is not False:
            with unobserved():
                self._facts.has_same_inputs = all(torch.equal(x[1:], x[:-1]) for x in batches)

    def after_module(self, call: ModuleCall, output: Any) -> None:
        if call.is_model_call and self._is_checking_evaluation:
            self._is_checking_evaluation = False
            self._glimpse.pause()
            self._follow_modules(self._gradients is not None)
        if (
            self._forward
            and isinstance(call.module, torch.nn.RNNBase)
            and call.module.bidirectional
        ):
            self._forward.look_ahead.note_bidirectional(tensors_in([output[0]])[0])
        if self._forward and call.is_on_own_thread:
            self._forward.time_axis.note_layer(call, output)
        # Only a stuck loss needs it, and that takes longer to show than the first steps.
        is_due = not 0 < self._step <= _FIRST_STEPS
        is_wanted = self._forward and not self._forward.backward_calls and is_due
        if is_wanted and call.name is not None and call.is_on_own_thread and not call.is_recomputed:
            values = local_values(main_tensor(output))
            if values is not None and values.ndim and len(values) >= _FEWEST_SAMPLES:
                self._spreads.pop(call.name, None)
                self._spreads[call.name] = spread_between_samples(values)

    @unseen
    def after_operator(self, call: OperatorCall, result: Any) -> None:
        self._modes.follow(call)
        forward = self._forward
        if forward is None:
            return
        if forward.has_seen_enough:
            forward.scaling.follow(call, None)
        else:
            forward.follow(call, result)
        if forward.has_seen_enough and not self._looks_for_clipping:
            self._glimpse.pause()

    def before_gradient(self, path: str, parameter: torch.Tensor) -> None:
        if self._gradients:
            self._gradients.before_gradient(path, parameter)

    def after_gradient(self, path: str, parameter: torch.Tensor) -> None:
        if self._gradients:
            self._gradients.after_gradient(path, parameter)

    def before_update(self, optimizer: Any) -> None:
        if optimizer not in self._optimizers and self._stages < _MOST_STAGES:
            # What looked like steps before the first may have been the passes of one.
            # A later one often comes with a loop of its own.
            self._optimizers[optimizer] = None
            self._stages += 1
            self._checks_until = self._step + _FIRST_STEPS
        if not self._observer.steps.has_closure:
            self._judge_gradients(optimizer)
            self._glimpse.pause()

    def after_update(self, optimizer: Any) -> None:
        self._modes.note_update(optimizer)
        # A closure runs its passes inside the update.
        self._judge_gradients(optimizer)
        self._glimpse.pause()
        if self._gradients:
            self._gradients.updates += 1
        # A rival has a forward pass of its own. The optimizer of a separate head shares ours.
        self._nodes_at_own_update = next_node_number()
        self._has_rival |= self._nodes_at_other_update not in (None, self._nodes_at_own_update)
        self._nodes_at_other_update = None

    def after_other_update(self, optimizer: Any) -> None:
        self._modes.note_other_update()
        if self._gradients:
            self._gradients.updates += 1
        # One for weights of the same shapes trains a peer, as in an ensemble or a federation.
        if optimizer not in self._are_peers:
            self._are_peers[optimizer] = shapes_of(parameters_of(optimizer)) == shapes_of(
                trainable(self._model).values()
            )
        nodes = next_node_number()
        if nodes != self._nodes_at_own_update and not self._are_peers[optimizer]:
            self._nodes_at_other_update = nodes

    def _judge_gradients(self, optimizer: Any) -> None:
        if self._gradients is None:
            return
        # Where the pass was not seen, it may have been for an input.
        self._gradients.serves_an_input = self._forward is None or self._forward.serves_an_input
        self._gradients.has_closure = self._observer.steps.has_closure
        with unobserved():
            suspicions = self._gradients.judge(optimizer)
        self._facts.checked_gradients += suspicions is not None
        self._suspect(suspicions or [], self._step)
        if suspicions is not None and self._forward:
            with unobserved():
                scaled = [*self._forward.scaling.faults(optimizer, self._gradients.share_left)]
            self._looks_for_clipping = self._forward.scaling.has_shrunk
            self._suspect([*scaled, *self._forward.faults_at_the_update()], self._step)

    def _suspect(self, suspicions: list[Suspicion], step: int) -> None:
        for each in suspicions:
            self._known.add(each._replace(finding=replace(each.finding, step=step)), step)

    def after_step(self, step: Step) -> None:
        self._modes.is_scored = self._facts.scores_in_training_mode
        self._modes.end_step(step.number)
        self._note_missing_gradients(step)
        if self._forward:
            self._end_forward_pass(self._forward, step)
        if self._has_rival:
            self._facts.moving_target = HAS_A_RIVAL
        elif self._modes.makes_data(max(step.number, 2 * _FIRST_STEPS)):
            known = self._facts.moving_target
            self._facts.moving_target = known or MAKES_DATA
        self.choose_what_to_follow()

    def _note_missing_gradients(self, step: Step) -> None:
        """Look closely at the steps after the first that has none."""
        if not step.has_gradients and self._without_gradients_since is None:
            self._without_gradients_since = step.number
            self._checks_until = max(self._checks_until, step.number + _FIRST_STEPS)

    def _end_forward_pass(self, forward: ForwardPass, step: Step) -> None:
        forward.terms.hooks.run()
        self._facts.small_term = forward.terms.smallest()
        now, earlier = forward.terms.at_chance(), self._facts.terms_at_chance
        self._facts.terms_at_chance = {
            term: earlier.get(term, since) for term, since in now.items()
        }
        self._facts.checked_losses += bool(forward.backward_calls)
        self._suspect(forward.suspicions, step.number)
        self._facts.cut_weights = forward.cut_weights(self._model)
        self._facts.detached_modules = forward.detached_modules()
        self._facts.weights_of_unused_losses = forward.unused_losses.weights_of(self._model)
        if forward.old_casts:
            # Optimizers that take turns may share one pass, but not one of many steps ago.
            suspicion = Suspicion(StaleWeights.found(), same=min(forward.old_casts))
            self._known.add(suspicion, step.number // _FIRST_STEPS)
        if not step.has_gradients:
            for each in forward.unconnected:
                self._known.add(each, step.number)
        self._labels.add_step(forward.label_notes, is_by_design=self._has_rival)
        for counts in forward.label_counts:
            self._label_counts.add(counts)
        self._facts.entropy_of_labels = self._label_counts.entropy
        if self._spreads:
            with unobserved():
                spreads = [float(each[0]) for each in fetch([*self._spreads.values()])]
            spread = _output_spread(dict(zip(self._spreads, spreads, strict=True)))
            if step.number:
                self._facts.spread = spread
                self._facts.first_spread = self._facts.first_spread or spread.share
            else:
                self._facts.untrained_spread = spread.share
            self._spreads = {}

    def finish(self, error: BaseException | None) -> None:
        self._modes.finish(self._step)
        if self._forward:
            self._forward.terms.hooks.run()


def _output_spread(by_layer: dict[str, float]) -> OutputSpread:
    """``by_layer`` is in the order in which the layers returned, so the model's own is last."""
    paths = list(by_layer)
    # A side branch may be alike for all, so each layer stands for the most that is left after it.
    left = np.maximum.accumulate(np.nan_to_num([*by_layer.values()])[::-1])[::-1]
    lost_in = None
    if paths[1:] and left[-2] < IgnoresInput.SPREAD:
        kept = left[1:-1] / np.where(left[:-2] > 0, left[:-2], np.nan)
        lost_in = paths[0 if left[0] < IgnoresInput.SPREAD else 1 + int(np.nanargmin(kept))]
    share = by_layer[paths[-1]]
    # An output that is all 0 has no size to divide by.
    return OutputSpread(0.0 if math.isnan(share) else share, lost_in)
