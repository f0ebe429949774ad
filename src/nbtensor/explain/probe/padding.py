"""Whether the values at padded positions reach the outputs for real ones."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import torch

from nbtensor.core.finding_kinds.probes import PaddingLeaks, SamplesMix
from nbtensor.core.report import Gap
from nbtensor.explain.probe.changes import difference, nudged
from nbtensor.explain.probe.flow import are_the_same
from nbtensor.explain.probe.lengths import Lengths
from nbtensor.explain.probe.masks import Padding, paddings
from nbtensor.explain.probe.origins import LayerOutputs, placed
from nbtensor.explain.probe.results import Probed
from nbtensor.explain.probe.samples import BatchAxes
from nbtensor.explain.probe.subject import Subject, is_mask
from nbtensor.explain.probe.trials import Tensors
from nbtensor.runtime.listeners import Listener, ModuleCall, OperatorCall
from nbtensor.torch_internals.layers import BatchNorm
from nbtensor.torch_internals.switches import unobserved


class _ChangedEmbeddings(Listener):
    """Other ids would also change any mask that the model makes from them."""

    def __init__(self, ids: torch.Tensor, is_padded: torch.Tensor, then: Listener) -> None:
        self._ids = ids
        self._is_padded = is_padded
        self._then = then
        self.has_changed = False

    def after_operator(self, call: OperatorCall, result: Any) -> None:
        if call.operator.name != "embedding":
            return
        with unobserved():
            for ids, is_padded in ((self._ids, self._is_padded), (self._ids.T, self._is_padded.T)):
                if are_the_same(call.arguments[1], ids):
                    result.data.copy_(nudged(result, is_padded))
                    self.has_changed = True
                    return

    def after_module(self, call: ModuleCall, output: Any) -> None:
        self._then.after_module(call, output)


def check_padding(subject: Subject, axes: BatchAxes, probed: Probed) -> None:
    given = subject.inputs[subject.main_input]
    if given.ndim < 2:
        return
    x = given.movedim(axes.of_input, 0)
    padding = next(paddings(subject, x), None)
    checked = {subject.main_input}
    for other, own in _other_padded_inputs(subject, axes, padding):
        _check(other, axes, own, probed)
        checked.add(other.main_input)
    probed.gaps += _unchecked_ids(subject, checked, probed)
    if padding is None:
        are_ids = x.ndim == 2 and x.shape[1] > 3 and not x.is_floating_point()
        if are_ids and (x[:, -1] == x[:, -2]).any():
            sentence = (
                "Padding was not checked: the call has no mask or lengths, and no `nn.Embedding` "
                "with a `padding_idx` reads the ids."
            )
            probed.gaps.append(Gap(sentence, withholds_all_clear=False))
        return
    _check(subject, axes, padding, probed)
    if any(isinstance(e, BatchNorm) and e.training for e in subject.trials.model.modules()):
        sentence = "In training, a batch norm also takes in any padding that it is given."
        probed.gaps.append(Gap(sentence, withholds_all_clear=False))


def _other_padded_inputs(
    subject: Subject, axes: BatchAxes, of_main: Padding | None
) -> Iterator[tuple[Subject, Padding]]:
    """Such as a decoder's memory. A further mask is for the nearest input before it that fits."""
    names = [*subject.inputs]
    samples = subject.inputs[subject.main_input].shape[axes.of_input]
    taken = {of_main.marker} if of_main else set()
    for name in reversed(names):
        x = subject.inputs[name]
        if name == subject.main_input or x.ndim < 2 or is_mask(x):
            continue
        other = copy.copy(subject)
        other.main_input = name
        x = x.movedim(axes.of_input, 0)
        later = {*names[names.index(name) + 1 :]} - taken
        found = paddings(other, x) if len(x) == samples else ()
        if padding := next((each for each in found if each.marker in later), None):
            taken.add(padding.marker)
            yield other, padding


def _unchecked_ids(subject: Subject, checked: set[str], probed: Probed) -> Iterator[Gap]:
    """Further inputs that are padded. A causal one can't see padding on its right."""
    checked |= {each.input for each in probed.dependences if each.unit == "position"}
    for name, (padding_id, _) in subject.flow.padding_ids.items():
        if name not in checked and name in subject.inputs and padding_id in subject.inputs[name]:
            sentence = f"The padding of `{name}` was not checked. Probe its encoder by itself."
            yield Gap(sentence, withholds_all_clear=False)


def _check(subject: Subject, axes: BatchAxes, padding: Padding, probed: Probed) -> None:
    given = subject.inputs[subject.main_input]
    x = given.movedim(axes.of_input, 0)
    is_padded = padding.is_padded

    def run(listener: Listener) -> Tensors:
        if given.ndim == 2 and not given.is_floating_point():
            changer = _ChangedEmbeddings(x, is_padded, listener)
            outputs = subject.trials.run(listener=changer)
            if changer.has_changed:
                return outputs
        changed = nudged(x.movedim(padding.axis, 1), is_padded).movedim(1, padding.axis)
        changed = changed.movedim(0, axes.of_input).contiguous()
        return subject.trials.run({subject.main_input: changed}, listener)

    def changed_sample(change: torch.Tensor, *, is_output: bool = False) -> int | None:
        if (real := _at_real_positions(change, is_padded, axes.of_output)) is None:
            if not is_output:
                return None
            real = change.movedim(axes.of_output, 0)
        largest = real.reshape(len(real), -1).amax(1)
        is_changed = bool(largest.max() > SamplesMix.LEAST_CHANGE * change.max())
        return int(largest.argmax()) if is_changed else None

    sample = changed_sample(subject.change_in(run(Listener())), is_output=True)
    if sample is None:
        Lengths(subject, axes, padding).check(probed)
        return
    if given.is_floating_point() and Lengths(subject, axes, padding).has_no_effect():
        probed.findings.append(PaddingLeaks.harmless_here(marker=padding.source))
        return
    plain = LayerOutputs()
    subject.trials.run(listener=plain)
    search = LayerOutputs(plain, lambda *both: changed_sample(difference(*both)) is not None)
    run(search)
    is_harmless = padding.is_harmless_in_a_sum and not search.found
    is_harmless = is_harmless and not Lengths(subject, axes, padding).matters_to(sample)
    wording = PaddingLeaks.adds_zeros if is_harmless else PaddingLeaks.found
    probed.findings.append(wording(sample=sample, marker=padding.source, **placed(search.found)))


def _at_real_positions(
    change: torch.Tensor, is_padded: torch.Tensor, batch_axis: int
) -> torch.Tensor | None:
    """The change with its samples first and 0 at padding. None if it has no axis of positions."""
    samples, length = is_padded.shape
    for of_samples in (batch_axis, 1 - min(batch_axis, 1)):
        if change.ndim > of_samples and change.shape[of_samples] == samples:
            by_sample = change.movedim(of_samples, 0)
            if length in by_sample.shape[1:]:
                by_position = by_sample.movedim(by_sample.shape.index(length, 1), 1)
                real = by_position.clone()
                real[is_padded.to(change.device)] = 0
                return real
    return None
