"""Checks the operators of one step, from the call of the model to `backward()`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch

from nbtensor.core.finding_kinds.loops import ShiftedLabels
from nbtensor.runtime.frames import at, calling_site
from nbtensor.runtime.glimpses import is_for_a_derivative
from nbtensor.runtime.listeners import OperatorCall
from nbtensor.runtime.observer import Observer
from nbtensor.runtime.tensors import is_plain, tensors_in
from nbtensor.torch_internals.autograd import SEEDS_BACKWARD, in_backward, leaf_of, node_number
from nbtensor.torch_internals.switches import unobserved
from nbtensor.training.loop import pixels
from nbtensor.training.loop.alignments import faults_of_ctc, level_of_ctc
from nbtensor.training.loop.broadcasts import Broadcasts
from nbtensor.training.loop.comparisons import (
    differences_that_are_errors,
    range_of_compared_scores,
    spread_of_compared_outputs,
    spread_of_operands,
    weights_an_error,
)
from nbtensor.training.loop.critics import kept_gradients
from nbtensor.training.loop.cuts import Cuts, reaches_weights
from nbtensor.training.loop.end_token import masked_end
from nbtensor.training.loop.facts import BOOTSTRAPPED, TAUGHT, LoopFacts, Scale
from nbtensor.training.loop.linearity import linear_layers
from nbtensor.training.loop.look_ahead import LookAhead
from nbtensor.training.loop.loss_inputs import (
    CROSS_ENTROPY,
    faults_of,
    mixed_probabilities,
    normalised_twice,
    scrambled,
    smoothed_mask,
)
from nbtensor.training.loop.losses import (
    OF_REGRESSION,
    LossCall,
    beside_a_copy,
    ignored_class,
    label_counts,
    label_range,
    label_shift,
    level_of,
    loss_call,
)
from nbtensor.training.loop.notes import Note, Notes, is_cast_of_a_weight, walk
from nbtensor.training.loop.rewards import Rewards
from nbtensor.training.loop.scaling import Scaling
from nbtensor.training.loop.soft_targets import faults_of_soft_targets
from nbtensor.training.loop.stray_weights import StrayWeights
from nbtensor.training.loop.suspicions import Suspicion
from nbtensor.training.loop.terms import Terms, sizes_of_terms
from nbtensor.training.loop.time_axis import TimeAxis
from nbtensor.training.loop.unused_losses import UnusedLosses
from nbtensor.training.loop.weighted_sums import PRODUCTS, faults_of_a_product

_LOSSES_OF_TORCH = ("torch.nn.functional", "torch.distributions")
_MOST_LEVELS = 8
_MOST_EMBEDDED = 8
# These bound the cost of one checked step, as with accumulation or a long rollout.
_MOST_BACKWARD_CALLS = 2
_MOST_OPERATORS = 50_000


def scale_of(x: torch.Tensor) -> Scale:
    values = x.detach().float().nan_to_num(0, 0, 0)
    rms = float(torch.linalg.vector_norm(values)) / math.sqrt(values.numel())
    return Scale(rms, float(values.abs().max()))


class ForwardPass:
    """It is made anew for each step that is checked."""

    def __init__(
        self, step: int, facts: LoopFacts, strays: StrayWeights, observer: Observer
    ) -> None:
        self._step = step
        self._facts = facts
        self._strays = strays
        self._notes = Notes(observer.modules)
        self._broadcasts = Broadcasts(self._notes)
        self._cuts = Cuts(self._notes)
        self.look_ahead = LookAhead(self._notes)
        self.unused_losses = UnusedLosses(self._notes)
        self.scaling = Scaling()
        self.time_axis = TimeAxis(self._notes)
        self._rewards = Rewards(self._notes, facts)
        self._has_other_backward = False
        self.backward_calls = 0
        # The first step in which the model got no gradient, if there has been one.
        self.without_gradients_since: int | None = None
        # All that follows is of the losses on which `backward()` has been called.
        self.suspicions: list[Suspicion] = []
        self.terms = Terms(facts, self.suspicions, observer.guarded)
        self.unconnected: list[Suspicion] = []
        self.label_notes: list[Note] = []
        self.label_counts: list[dict[int, int]] = []
        self.serves_an_input = False
        # The numbers of the nodes that cast a weight in an earlier step.
        self.old_casts: set[int] = set()
        # The model's first input, if it is a batch of ids.
        self.ids: torch.Tensor | None = None
        self.end_tokens: list[int] = []
        self.float_input: torch.Tensor | None = None
        # The ids that were looked up in a table, such as a decoder's, with the notes of that.
        self._embedded: list[tuple[torch.Tensor, Note | None]] = []
        # Those that were looked up one position at a time.
        self._stepwise: list[torch.Tensor] = []

    @property
    def has_seen_enough(self) -> bool:
        return self.backward_calls >= _MOST_BACKWARD_CALLS or len(self._notes) > _MOST_OPERATORS

    def cut_weights(self, model: torch.nn.Module) -> dict[str, dict[str, Any]]:
        """For each weight that was read with no gradient, the evidence of a finding."""
        cuts = self._cuts.of_weights
        named = ((path, cuts.get(id(x))) for path, x in model.named_parameters()) if cuts else ()
        return {path: {"how": cut.how, **at(cut.site)} for path, cut in named if cut}

    def detached_modules(self) -> dict[str, dict[str, Any]]:
        return {path: at(cut.site) for path, cut in self._cuts.of_modules.items()}

    def faults_at_the_update(self) -> list[Suspicion]:
        with unobserved():
            faults = [*self.unused_losses.untrained_outputs()]
        # Passes after the second are not seen, and one for a derivative is not counted.
        if self.backward_calls == 1 and not self._has_other_backward:
            faults += self.unused_losses.skipped_batches()
        return faults

    def follow(self, call: OperatorCall, result: Any) -> None:
        if in_backward():
            self._cuts.follow_derivative(call, result)
            return
        tensors = tensors_in(call.arguments)
        note = self._notes.add(call, tensors, result)
        self.scaling.follow(call, note)
        if not all(map(is_plain, tensors + tensors_in([result]))):
            return
        name = call.operator.name
        # It has the name of the plain operator, but takes and gives lists.
        if note and call.operator.is_foreach:
            return
        if name == "ones_like" and call.frame.f_code.co_name == SEEDS_BACKWARD:
            if not is_for_a_derivative(call):
                self._judge(tensors[0], call)
            else:
                self._has_other_backward = True
                # An inner loss has done its work once its gradient is taken.
                for each in filter(
                    None, map(self._notes.of, self._near_the_loss(tensors[0].grad_fn))
                ):
                    self.unused_losses.note_used(each)
            return
        self._rewards.has_sampled |= name == "multinomial"
        self._cuts.follow(call, tensors, result, note)
        if isinstance(result, torch.Tensor):
            self._broadcasts.follow(call, tensors, result, note)
        if name == "embedding":
            self._note_ids(tensors[1], note)
        if note is None:
            return
        self._strays.follow(tensors, note)
        if self._embedded:
            self.look_ahead.follow(call, result, note, {ids.shape[1] for ids, _ in self._embedded})
        if name == "add" and result.numel() == 1:
            note.summands = tuple(x.detach() for x in tensors if x.requires_grad)
        elif name in ("mul", *OF_REGRESSION):
            note.spread = spread_of_operands(tensors)
        elif name in PRODUCTS:
            if name == "mm" and all(map(self._notes.producer_of, tensors)):
                note.spread = spread_of_operands(tensors, is_transposed=True)
            with unobserved():
                note.suspicions += map(Suspicion, faults_of_a_product(tensors, self._notes))
        if loss := loss_call(call, self._notes, note.site):
            with unobserved():
                self._note_loss(loss, note)
                if tensors_in([result])[0].numel() > 1:
                    note.unreduced = loss._replace(input=loss.input.detach())
                else:
                    note.label_counts = label_counts(loss)
        elif name == "ctc_loss":
            with unobserved():
                losses = result[0].detach()
                fault = next(faults_of_ctc(call, losses, self._notes, note.site), None)
                note.level = level_of_ctc(call, losses, self._step)
            note.near_the_loss += [Suspicion(fault)] if fault else []
        elif name == "mul":
            # A product inside one of torch's losses or densities is with a target, and no reward.
            if not call.frame.f_globals.get("__name__", "").startswith(_LOSSES_OF_TORCH):
                self._rewards.note_product(tensors, note)
            if isinstance(factor := call.arguments[1], int | float) and result.numel() == 1:
                note.factor = abs(float(factor))
        else:
            operand = self._notes.producer_of(tensors[0])
            note.near_the_loss += map(Suspicion, normalised_twice(call, operand))
            note.after_the_layers += map(Suspicion, mixed_probabilities(call, operand))
            note.after_the_layers += map(Suspicion, smoothed_mask(call))
            note.after_the_layers += map(Suspicion, scrambled(call, operand, result, note.site))
            if note.producer and note.producer.axis is not None and not note.passes_values_on:
                note.after_the_layers += map(Suspicion, pixels.faults_of_softmax(note.producer))
        note.is_usual_loss = bool(loss) or name == "ctc_loss" or call.frame.f_code is CROSS_ENTROPY
        if name == "mul" and len(tensors) == 2 and not note.near_the_loss:
            with unobserved():
                faults = (
                    *faults_of_soft_targets(call, tensors, self._notes, note.site),
                    *pixels.faults_of_a_mask(tensors, self._notes, note.site),
                )
            note.near_the_loss += map(Suspicion, faults)

    def _note_ids(self, ids: torch.Tensor, note: Note | None) -> None:
        if ids.ndim == 2 and ids.shape[1] > 2:
            self._embedded = [*self._embedded, (ids, note)][:_MOST_EMBEDDED]
        elif ids.ndim in (1, 2) and ids.numel() == max(ids.shape):
            self._stepwise.append(ids)

    def _all_embedded(self, labels: int) -> list[tuple[torch.Tensor, Note | None]]:
        steps = self._stepwise
        # A loss of one position would stack them again at each.
        is_whole = len(steps) > 2 and labels >= (len(steps) - 1) * steps[0].numel()
        if is_whole and len({(each.shape, each.device) for each in steps}) == 1:
            return [*self._embedded, (torch.stack([each.flatten() for each in steps], 1), None)]
        return self._embedded

    def _note_loss(self, loss: LossCall, note: Note) -> None:
        if fault := next(faults_of(loss), None):
            note.near_the_loss.append(Suspicion(fault))
        self.unused_losses.add(loss, note)
        note.suspicions += self.time_axis.faults(loss, self.ids) if loss.name != "sub" else ()
        note.level = beside_a_copy(level_of(loss, self._step), loss, self.float_input)
        note.labels = label_range(loss)
        self._facts.score_range = range_of_compared_scores(loss)
        if self._facts.ignored_class is None:
            self._facts.ignored_class = ignored_class(loss)
        self._note_label_shift(loss, note)
        if loss.is_regression:
            note.targets = scale_of(loss.target)
            is_of_an_action = loss.producer and loss.producer.name == "gather"
            is_taught = self._cuts.is_from_weights(loss.target)
            if is_of_an_action or (is_taught and loss.target.shape[1:].numel() == 1):
                note.moving_target = BOOTSTRAPPED
            elif is_taught:
                note.moving_target = TAUGHT

    def _note_label_shift(self, loss: LossCall, note: Note) -> None:
        if self.ids is not None:
            note.label_shift = label_shift(loss, self.ids)
            if note.label_shift == 1 and self.end_tokens:
                note.near_the_loss += masked_end(loss, self.ids, self.end_tokens)
        embedded = self._all_embedded(loss.target.numel())
        later = [label_shift(loss, ids) for ids, _ in embedded]
        note.embeddings_behind = [e[1] for e, by in zip(embedded, later, strict=True) if by == 1]
        # Where the first input is an image or a sound, all ids are the decoder's.
        has_float_input = self.float_input is not None
        if note.label_shift != 2 and has_float_input + len(embedded) > 1:
            first = None if has_float_input else later.pop(0)
            # An encoder may be given the very text that the decoder then writes.
            of_decoder = {*later} - {None}
            if 1 in of_decoder:
                note.label_shift = None
            elif of_decoder == {2}:
                note.label_shift = 2
            note.has_given_labels = first is None and of_decoder == {0}

    def _judge(self, loss: torch.Tensor, call: OperatorCall) -> None:
        self.backward_calls += 1
        self._embedded = []
        self._stepwise = []
        root = loss.grad_fn
        self.scaling.note_loss(self._notes.of(root))
        if not reaches_weights(root):
            site = calling_site(call.frame)
            since = self.without_gradients_since
            self.unconnected.append(
                self._cuts.whole_loss(root, self._step if since is None else since, site)
            )
            return
        nodes = list(walk(root))
        for node in nodes:
            if note := self._notes.of(node):
                self.suspicions += note.suspicions
                self.unused_losses.note_used(note)
            elif (leaf := leaf_of(node)) is not None and type(leaf) is torch.Tensor:
                self.serves_an_input |= leaf.numel() > 1
            elif is_cast_of_a_weight(node):
                # It has no note, so it was made before this step.
                self.old_casts.add(node_number(node))
        for note in filter(None, map(self._notes.of, walk(root, self._notes.is_layer))):
            self.suspicions += note.after_the_layers
        near_nodes = list(self._near_the_loss(root))
        self.suspicions += map(Suspicion, kept_gradients(near_nodes, self._notes))
        self.suspicions += map(Suspicion, pixels.overlaps_of_raw_scores(near_nodes, self._notes))
        spreads = (spread_of_compared_outputs(each, self._notes) for each in near_nodes)
        self._facts.compared_spread = max(filter(None, spreads), default=None)
        near = [note for node in near_nodes if (note := self._notes.of(node))]
        self._facts.note_factors([each.factor for each in near if each.factor is not None])
        self._facts.note_terms(self._step, sizes_of_terms(near_nodes, self._notes))
        self._rewards.mark(root, near)
        self._facts.linear_layers = linear_layers(root, self._notes)
        for note in near:
            self.suspicions += note.near_the_loss
            self._facts.moving_target = self._facts.moving_target or note.moving_target
            self._facts.targets = self._facts.targets or note.targets
        self.label_notes += [each for each in near if each.labels is not None]
        # Further heads may predict further ahead on purpose.
        shifts = {each.label_shift: each.site for each in near if each.label_shift is not None}
        if shifts.keys() == {2}:
            self.suspicions.append(Suspicion(ShiftedLabels.twice(**at(shifts[2]))))
        elif shifts.keys() == {0}:
            self.suspicions.append(Suspicion(ShiftedLabels.not_at_all(**at(shifts[0]))))
        # An autoencoder of several kinds of tokens has a loss for its first kind too.
        elif (losses := [e for e in near if e.level]) and all(e.has_given_labels for e in losses):
            finding = ShiftedLabels.given_to_the_decoder(**at(losses[0].site))
            self.suspicions.append(Suspicion(finding))
        # A model of both directions has a loss for each, and keeps their states apart.
        elif len(losses) == 1 and (
            leak := self.look_ahead.fault(nodes, losses[0].embeddings_behind)
        ):
            self.suspicions.append(Suspicion(leak))
        self.suspicions += self._cuts.terms_cut_off(root, nodes)
        self.suspicions += self._cuts.samples_cut_off(nodes)
        # With several losses in one, there is no one level of chance.
        errors = differences_that_are_errors(near_nodes, self._notes)
        usual = [e for e in near if e.is_usual_loss and (e.name != "sub" or e in errors)]
        is_weighted = any(weights_an_error(each, self._notes, usual) for each in near_nodes)
        self._facts.has_weighted_error |= is_weighted
        self._facts.has_unknown_loss |= is_weighted or not usual
        levels = [each for each in usual if each.level and each.moving_target != TAUGHT]
        fixed = [each for each in near_nodes if self._notes.of(each) in levels]
        self._facts.error_cut_off = self._cuts.error_cut_off(fixed, nodes)
        self.terms.with_levels = levels[:_MOST_LEVELS]
        if len({(each.site, each.name) for each in levels}) == 1:
            self._facts.add_levels([each.level for each in levels[:_MOST_LEVELS] if each.level])
            self.label_counts += [each.label_counts for each in levels[:_MOST_LEVELS]]
        self.terms.await_gradients({e: note for e in near_nodes if (note := self._notes.of(e))})

    def _near_the_loss(self, root: Any) -> Iterator[Any]:
        """The nodes from the loss back to the first usual loss or layer on each path."""

        def stops_at(node: Any) -> bool:
            note = self._notes.of(node)
            return self._notes.is_layer(node) or bool(note and note.level and note.name != "sub")

        return walk(root, stops_at)
