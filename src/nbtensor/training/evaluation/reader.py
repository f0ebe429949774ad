"""The listener that reads an evaluation: calls of the model without gradients, and their score.

It computes nothing from the model. It sees the predictions and the labels where the program's own
loss or comparison holds them against each other.
"""

from __future__ import annotations

from collections.abc import Hashable
from itertools import compress
from typing import Any

import torch
from torch import nn

from nbtensor.containers.leaves import arrays_by_path
from nbtensor.core.weak_map import WeakMap
from nbtensor.runtime.frames import Site, calling_site
from nbtensor.runtime.listeners import Listener, ModuleCall, OperatorCall
from nbtensor.runtime.observer import Observer
from nbtensor.runtime.tensors import is_plain, shapes_of, tensors_in
from nbtensor.torch_internals.hooks import keywords_of_module_call, module_call_frame
from nbtensor.torch_internals.switches import unobserved, unseen
from nbtensor.training.evaluation import own_loss
from nbtensor.training.evaluation.facts import A_COPY, Evaluation
from nbtensor.training.evaluation.places import data_set_of, place_of
from nbtensor.training.evaluation.reading import BINARY, OF_NUMBERS, Pair, Reading
from nbtensor.training.history import RunFacts
from nbtensor.training.outputs import main_input

_KEEPS_ALL = ("a cast", "sum", "mean", "count_nonzero")
_SCALES = ("mul", "exp", "expm1", "where", "masked_fill")
_SIZES = ("abs", "pow")
_SELECTS = ("index", "masked_select")
_MASKS = ("mul", "bitwise_and", "logical_and", *_SELECTS)
# For where no operator can be followed.
_LOSS_MODULES = {
    nn.CrossEntropyLoss: "nll_loss",
    nn.NLLLoss: "nll_loss",
    nn.BCELoss: "binary_cross_entropy",
    nn.BCEWithLogitsLoss: "binary_cross_entropy_with_logits",
    **dict.fromkeys((nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.HuberLoss), "mse_loss"),
}
_MOST_PLACES = 256
# Between two steps.
_MOST_READINGS = 8
_MOST_OPERATORS = 200
# An evaluation is read if the run has grown by this share since the last one that was.
_PAUSE = 0.1


def _plain_tensors(x: Any) -> list[torch.Tensor]:
    return [*filter(is_plain, tensors_in(arrays_by_path(x, caches=False).values()))]


def _has_one_own(call: OperatorCall, are_own: list[bool]) -> bool:
    return len(tensors_in(call.arguments[:2])) == 2 and sum(are_own[:2]) == 1


def _is_an_argmax_of_one(call: OperatorCall) -> bool:
    if call.operator.name not in ("argmax", "max") or type(axis := call.argument("dim")) is not int:
        return False
    scores = call.arguments[0]
    return bool(scores.numel() > 1 and axis != 0 and scores.shape[axis] == 1)


def _size_of(pair: Pair) -> int:
    """Of its result before any sum."""
    shapes = [x.shape for x in pair.operands]
    return int((shapes[1] if pair.name == "nll_loss" else torch.broadcast_shapes(*shapes)).numel())


def _masked(pair: Pair, values: torch.Tensor, mask: torch.Tensor) -> Pair | None:
    """None unless there is a label for each of the pair's values, and a 0 or a 1 in the mask."""
    labels = pair.operands[1]
    shapes = {tuple(n for n in x.shape if n != 1) for x in (labels, values, mask)}
    if len(shapes) > 1 or pair.name in ("sub", *OF_NUMBERS) or not is_plain(mask):
        return None
    with unobserved():
        counts = mask.to(labels.device).reshape(labels.shape) != 0
        if mask.dtype != torch.bool and not ((mask == 0) | (mask == 1)).all():
            return None
        return pair._replace(counts=counts if pair.counts is None else counts & pair.counts)


class EvaluationReader(Listener):
    def __init__(self, observer: Observer, facts: RunFacts) -> None:
        self._observer = observer
        self._facts = facts
        self._glimpse = observer.glimpse(self)
        # For each place that calls the model, the step at which it was last read.
        self._read_at: dict[Hashable, int] = {}
        # The latest of those steps, and what was found before it.
        self._step = 0
        self._earlier: tuple[Evaluation, ...] = ()
        self._readings: dict[Hashable, Reading] = {}
        # These are of the latest call of the model, if it is read.
        self._reading: Reading | None = None
        self._call: ModuleCall | None = None
        self._is_in_training_mode = False
        # Its tensors and its line, while it runs.
        self._given: list[torch.Tensor] = []
        self._site: Site | None = None
        # From the return of a call that is read, until the next model runs: the storages that
        # were computed from its output, each with whether it has been scaled or masked since.
        self._from_the_model: WeakMap[bool] | None = None
        # A mask may yet leave some of these out, so they count only once all are added up.
        self._unreduced = WeakMap[Pair]()
        self._follows_operators = False
        self._operators = 0
        # Once another optimizer has stepped, a model of the same shape may be its own experiment.
        self._reads_copies = True
        self._are_copies = WeakMap[bool]()

    def before_module(self, call: ModuleCall, arguments: tuple[Any, ...]) -> None:
        if not call.is_on_own_thread or call.is_nested:
            return
        if call.is_model_call or self._is_of_a_copy(call):
            self._stop_following()
            self._begin_call(call, arguments)
        elif self._from_the_model is None:
            return
        elif next(call.module.parameters(), None) is not None:
            self._stop_following()
        elif (name := _LOSS_MODULES.get(type(call.module))) and not self._follows_operators:
            settings = vars(call.module)
            if settings["reduction"] != "none":
                site = calling_site(module_call_frame())
                self._add_pair(Pair(name, arguments, settings.get("ignore_index"), site))

    def _is_of_a_copy(self, call: ModuleCall) -> bool:
        """Or of a wrapper of one, as `AveragedModel` is."""
        if torch.is_grad_enabled() or not self._reads_copies:
            return False
        if call.module not in self._are_copies:
            shapes = shapes_of(call.module.parameters())
            of_models = (shapes_of(each.parameters()) for each in self._observer.modules.models)
            self._are_copies[call.module] = bool(shapes) and shapes in of_models
        return self._are_copies[call.module]

    def _begin_call(self, call: ModuleCall, arguments: tuple[Any, ...]) -> None:
        self._reading = self._call = None
        self._given = []
        if torch.is_grad_enabled() or self._observer.coverage.compiled_unseen:
            return
        step, _ = self._observer.steps.now()
        reading = self._reading_for(A_COPY if call.name is None else call.name, step)
        if reading and reading.begin_call():
            self._reading = reading
            self._call = call
            self._given = _plain_tensors([arguments, keywords_of_module_call()])
            self._site = calling_site(module_call_frame())
            self._is_in_training_mode = call.is_model_call and call.module.training
            # The return of a wrapper is heard only while all modules are followed.
            if not call.is_model_call:
                self._observer.follow_modules(self, True)
            with unobserved():
                reading.add_input(main_input(arguments))
            self._publish()

    def _reading_for(self, name: str, step: int) -> Reading | None:
        """Each place has its own pause, or a teacher's calls would hide the evaluation."""
        frame = module_call_frame()
        place = name, place_of(frame)
        is_known = place in self._read_at or len(self._read_at) < _MOST_PLACES
        if is_known and step > self._read_at.get(place, 0) * (1 + _PAUSE):
            self._read_at[place] = step
        if self._read_at.get(place) != step:
            return None
        if step > self._step:
            self._step = step
            self._earlier = self._facts.evaluations
            self._readings = {}
        key = place, data_set_of(frame)
        if key not in self._readings and len(self._readings) < _MOST_READINGS:
            self._readings[key] = Reading(step, name)
        return self._readings.get(key)

    def after_module(self, call: ModuleCall, output: Any) -> None:
        if call is not self._call:
            return
        self._call = None
        self._from_the_model = WeakMap()
        self._operators = 0
        returned = _plain_tensors(output)
        given, self._given = self._given, []
        with unobserved():
            operands = own_loss.predictions_and_labels(given, returned)
        if operands:
            self._add_pair(Pair("eq", operands, own_loss.IGNORED, self._site))
        self._mark(returned, False)
        self._observer.follow_modules(self, True)
        # A mode that outlasts a block of inference mode keeps the program's own modes from working.
        self._follows_operators = not torch.is_inference_mode_enabled() and self._glimpse.begin()

    def _mark(self, tensors: list[torch.Tensor], is_scaled: bool) -> None:
        assert self._from_the_model is not None
        for each in filter(is_plain, tensors):
            self._from_the_model[each.untyped_storage()] = is_scaled

    @unseen
    def after_operator(self, call: OperatorCall, result: Any) -> None:
        if (marked := self._from_the_model) is None:
            return
        self._operators += 1
        if self._operators > _MOST_OPERATORS:
            self._glimpse.pause()
        tensors = tensors_in(call.arguments)
        are_own = [is_plain(x) and x.untyped_storage() in marked for x in tensors]
        if not any(are_own):
            return
        name = call.operator.name.removesuffix("2d")
        is_scaled = any(marked[x.untyped_storage()] for x in compress(tensors, are_own))
        self._mark(tensors_in([result]), is_scaled or name in _SCALES)
        if self._reading and _is_an_argmax_of_one(call):
            self._reading.add_argmax_of_one(calling_site(call.frame))
        pair: Pair | None
        if name in ("nll_loss", "eq", "sub", *BINARY, *OF_NUMBERS) and _has_one_own(call, are_own):
            operands = call.arguments[:2][:: 1 if are_own[0] else -1]
            pair = Pair(name, operands, call.argument("ignore_index"), calling_site(call.frame))
            pair = pair._replace(is_scaled=is_scaled)
        elif name in _KEEPS_ALL + _SIZES and is_plain(tensors[0]):
            pair = self._unreduced.get(tensors[0].untyped_storage())
            pair = pair if pair and _size_of(pair) == tensors[0].numel() else None
            # A difference is an error once its size is taken.
            if pair and pair.name == "sub" and name in _SIZES:
                pair = pair._replace(name="mse_loss")
        elif name in _MASKS and sorted(are_own) == [False, True]:
            values, mask = tensors[:: 1 if are_own[0] else -1]
            pair = self._unreduced.get(values.untyped_storage())
            is_a_mask = name not in _SELECTS or mask.dtype == torch.bool
            pair = _masked(pair, values, mask) if pair and is_a_mask else None
        else:
            return
        first = tensors_in([result])[0]
        if pair and (first.numel() == 1 or name in _SELECTS) and pair.name != "sub":
            self._add_pair(pair._replace(is_mean=name == "mean"))
        elif pair and is_plain(first):
            self._unreduced[first.untyped_storage()] = pair

    def _add_pair(self, pair: Pair) -> None:
        assert self._reading
        with unobserved():
            is_a_score = self._reading.add_pair(pair)
        self._facts.loop.scores_in_training_mode |= is_a_score and self._is_in_training_mode
        self._publish()

    def _publish(self) -> None:
        new = (each.result() for each in self._readings.values())
        self._facts.evaluations = (
            *self._earlier,
            *(e for e in new if e != Evaluation(e.step, e.model)),
        )

    def on_new_model(self) -> None:
        self._are_copies.clear()

    def before_update(self, optimizer: Any) -> None:
        self._stop_following()

    def after_other_update(self, optimizer: Any) -> None:
        self._reads_copies = False

    def _stop_following(self) -> None:
        if self._from_the_model is not None:
            self._from_the_model = None
            self._unreduced.clear()
            self._glimpse.pause()
            self._observer.follow_modules(self, False)
