"""One probe, from the call as it was given to the last check."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import torch

from nbtensor.core.blocks import Block
from nbtensor.core.coverage import Coverage
from nbtensor.core.errors import NbtensorError
from nbtensor.core.finding_kinds.kind import capitalized, layer_words
from nbtensor.core.finding_kinds.probes import RepeatedLayer, UnusedInput
from nbtensor.core.numbers import name_list, plural
from nbtensor.core.report import Gap
from nbtensor.core.summary import Finding
from nbtensor.explain.probe.changes import difference, nudged
from nbtensor.explain.probe.layers import LayerList
from nbtensor.explain.probe.masks import paddings
from nbtensor.explain.probe.padding import check_padding
from nbtensor.explain.probe.positions import check_positions, ignored_order
from nbtensor.explain.probe.recurrent import unused_steps, unused_tops
from nbtensor.explain.probe.results import Probed
from nbtensor.explain.probe.samples import check_samples
from nbtensor.explain.probe.subject import Subject
from nbtensor.explain.probe.trials import Trials
from nbtensor.runtime.observer import Observer
from nbtensor.runtime.tensors import is_plain
from nbtensor.torch_internals.flops import flop_counter


class _Observing(Block[Observer]):
    def __init__(self, trials: Trials) -> None:
        super().__init__()
        self._trials = trials

    def _begin(self) -> Observer:
        observer = Observer(Coverage(), self._trials.model)
        observer.start([self._trials.writes, self._trials], self._undo)
        return observer


def _is_of_keywords(batch: Any, model: torch.nn.Module) -> bool:
    """Whether it has the model's first argument under its name, as a tokenizer's batch does."""
    forward = getattr(model, "forward", None)
    if not (isinstance(batch, Mapping) and inspect.ismethod(forward)):
        return False
    names = [*inspect.signature(forward).parameters]
    return len(names) > 1 and names[0] in batch


def _is_of_arguments(batch: Any, model: torch.nn.Module, keywords: Any) -> bool:
    """Whether the model can be called only with its items, as with a loader's batch."""

    def fits(*arguments: Any) -> bool:
        try:
            inspect.signature(model.forward).bind(*arguments, **keywords)
        except (TypeError, ValueError):
            return False
        return True

    return isinstance(batch, tuple | list) and not fits(batch) and fits(*batch)


def probe_model(model: torch.nn.Module, arguments: tuple[Any, ...], keywords: Any) -> Probed:
    """An error in the call as it was given is the user's own, and is raised as it is."""
    if any(map(torch.nn.parameter.is_lazy, (*model.parameters(), *model.buffers()))):
        raise NbtensorError(
            "this model has lazy layers, which a probe would fill: call it once first"
        )
    probed = Probed(type(model).__name__)
    probed.trainable = sum(each.numel() for each in model.parameters() if each.requires_grad)
    if len(arguments) == 1 and _is_of_keywords(arguments[0], model):
        keywords = {**arguments[0], **keywords}
        arguments = ()
    elif len(arguments) == 1 and _is_of_arguments(arguments[0], model, keywords):
        arguments = tuple(arguments[0])
    trials = Trials(model, arguments, keywords)
    with _Observing(trials) as observer:
        coverage = observer.coverage
        if not coverage.missing_parts:
            counter = flop_counter()
            layers = LayerList(counter.get_total_flops)
            outputs = trials.run(listener=layers, within=counter, is_as_given=True)
            if count := sum(int(each.isnan().sum()) for each in outputs.values()):
                sentence = f"{plural(count, 'value')} of the output came out as NaN."
                probed.gaps.append(Gap(f"{sentence} `nbtensor.watch` finds where that begins."))
            probed.layers = list(layers.layers.values())
            try:
                _check(Subject(trials, observer.modules), probed)
            except Exception as error:
                raised = f"{type(error).__name__}: {error}"
                sentence = f"The probe changed an input, and the model then raised {raised}"
                probed.gaps.append(Gap(sentence))
    probed.gaps[:0] = coverage.gaps(needs_operators=True)
    return probed


def _check(subject: Subject, probed: Probed) -> None:
    unused = [*subject.flow.unregistered_weights(), *subject.flow.unused_layers()]
    unused += [] if unused else unused_tops(subject)
    unused += [
        (UnusedInput.truncated if subject.flow.is_truncated(name) else UnusedInput.found)(
            input=name
        )
        for name in subject.inputs
        if _is_unused(subject, name)
    ]
    if not (unused or _behind_zeros(subject.trials.model)):
        constant = (name for name in subject.inputs if _is_made_constant(subject, name))
        unused += [UnusedInput.made_constant(input=name) for name in constant]
    if not subject.has_both_ends:
        sentence = "What depends on what was not checked: the model returns no tensor of samples."
        probed.gaps.append(Gap(sentence))
    elif axes := check_samples(subject, probed):
        probed.gaps += _behind_zeros(subject.trials.model)
        check_positions(subject, axes, probed)
        check_padding(subject, axes, probed)
        unused += unused_steps(subject)
        probed.findings += [] if unused or probed.findings else ignored_order(subject, axes)
    probed.findings += [*unused, *islice(_repeated_layers(subject.trials.model), 1)]
    if not (unused or subject.flow.has_gaps):
        probed.passed.append("every input and layer is used")


def _repeated_layers(model: torch.nn.Module) -> Iterator[Finding]:
    for path, layers in model.named_modules():
        if isinstance(layers, torch.nn.ModuleList | torch.nn.Sequential):
            with_weights = (each for each in layers if each is not None and [*each.parameters()])
            for layer, count in Counter(with_weights).most_common(1):
                if count > 1:
                    subject = capitalized(layer_words(path, type(layers).__name__))
                    kind = type(layer).__name__
                    yield RepeatedLayer.found(path=path, subject=subject, kind=kind, count=count)


def _behind_zeros(model: torch.nn.Module) -> list[Gap]:
    """No change of an input passes a weight that starts at 0."""
    weights = (each for each in model.named_parameters() if each[0].endswith("weight"))
    zeros = [path for path, x in weights if is_plain(x) and x.numel() and not x.any()]
    sentence = f"What passes through {name_list(zeros, 1)} was not checked, since that is all 0."
    return (
        [Gap(f"{sentence} Probe again after a step.", withholds_all_clear=False)] if zeros else []
    )


def _is_unused(subject: Subject, name: str) -> bool:
    """Python can read a tensor with no operator, as `tolist` does, so a trial must confirm it."""
    if subject.flow.reaches_an_output(name):
        return False
    # A trial might move a value past 1, which no value of the batch is.
    if subject.flow.is_truncated(name):
        return True
    x = subject.inputs[name]
    every_other = (torch.arange(x.numel(), device=x.device) % 2 == 0).reshape(x.shape)
    return _changes_nothing(subject, {name: nudged(x, every_other)})


def _is_made_constant(subject: Subject, name: str) -> bool:
    """Of an input with one number for each sample, such as a time step or a class."""
    x = subject.inputs[name]
    if name == subject.main_input or not x.ndim or x.numel() != len(x):
        return False
    main = subject.inputs[subject.main_input]
    # Lengths rightly change nothing where the output is that of the first position.
    if main.ndim > 1 and any(each.marker == name for each in paddings(subject, main)):
        return False
    is_of_samples = main.shape[:1] == x.shape[:1]
    swapped = x.roll(1, 0)
    return is_of_samples and not swapped.equal(x) and _changes_nothing(subject, {name: swapped})


def _changes_nothing(subject: Subject, changed: dict[str, torch.Tensor]) -> bool:
    try:
        outputs = subject.trials.run(changed)
    except Exception:
        return False
    before = subject.outputs
    return outputs.keys() == before.keys() and not any(
        difference(outputs[path], before[path]).any() for path in before
    )
