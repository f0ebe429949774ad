"""Whether all layers and steps of a recurrent stack are used, which its one operator hides."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from torch import nn
from torch.nn.utils.rnn import PackedSequence

from nbtensor.core.finding_kinds.kind import layer_words
from nbtensor.core.finding_kinds.probes import UnusedInput, UnusedLayer
from nbtensor.core.summary import Finding
from nbtensor.explain.probe.changes import difference, nudged
from nbtensor.explain.probe.subject import Subject
from nbtensor.explain.probe.trials import tensors_by_path
from nbtensor.runtime.listeners import Listener, ModuleCall
from nbtensor.torch_internals.switches import unobserved

_ALL = slice(None)


class _ChangedResults(Listener):
    """Changes some steps of a stack's output sequence, and some layers of its final states."""

    def __init__(self, stack: nn.RNNBase, steps: slice, layers: slice) -> None:
        self._stack = stack
        self._steps = steps
        self._layers = layers
        self.most_steps = 0

    def after_module(self, call: ModuleCall, output: Any) -> None:
        if call.module is not self._stack:
            return
        sequence, states = output
        with unobserved():
            if isinstance(sequence, PackedSequence):
                steps = sequence.data.data.split(sequence.batch_sizes.tolist())
            else:
                steps = sequence.data.unbind(int(self._stack.batch_first and sequence.ndim == 3))
            self.most_steps = max(self.most_steps, len(steps))
            for each in steps[self._steps]:
                each.copy_(nudged(each, ...))
            for each in tensors_by_path(states).values():
                each.data.copy_(nudged(each, self._layers))


def _matter(subject: Subject, change: _ChangedResults) -> bool:
    outputs = subject.trials.run(listener=change)
    return any(difference(outputs[path], x).any() for path, x in subject.outputs.items())


def _stacks(subject: Subject) -> Iterator[tuple[str, nn.RNNBase]]:
    # Each trial puts the model's tables back, which an open iteration would not survive.
    for path, stack in list(subject.trials.model.named_modules()):
        # A subclass may return something else.
        if type(stack) in (nn.RNN, nn.GRU, nn.LSTM) and path:
            assert isinstance(stack, nn.RNNBase)
            yield path, stack


def unused_steps(subject: Subject) -> Iterator[Finding]:
    """The first step of a layer with two directions has seen all the others."""
    for path, stack in _stacks(subject):
        later = _ChangedResults(stack, slice(1, None), _ALL)
        if stack.bidirectional or _matter(subject, later) or later.most_steps < 2:
            continue
        if _matter(subject, _ChangedResults(stack, slice(1), _ALL)):
            words = layer_words(path, type(stack).__name__)
            yield UnusedInput.after_the_first_step(path=path, layer=words, steps=later.most_steps)


def unused_tops(subject: Subject) -> Iterator[Finding]:
    for path, stack in _stacks(subject):
        if stack.num_layers < 2:
            continue
        # The output sequence is the top layer's.
        top = _ChangedResults(stack, _ALL, slice(-1 - stack.bidirectional, None))
        # Behind a head that starts at 0, no layer changes the output.
        if not _matter(subject, top) and _matter(subject, _ChangedResults(stack, _ALL, _ALL)):
            words = layer_words(path, type(stack).__name__)
            yield UnusedLayer.top_of_a_stack(path=path, layer=words, count=stack.num_layers)
