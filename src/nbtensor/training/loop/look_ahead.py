"""Finds a model of the next token whose positions can see that token."""

from __future__ import annotations

from typing import Any

import torch

from nbtensor.core.finding_kinds.loops import ShiftedLabels
from nbtensor.core.summary import Finding
from nbtensor.runtime.frames import at
from nbtensor.runtime.listeners import OperatorCall
from nbtensor.torch_internals.switches import unobserved
from nbtensor.training.loop.notes import Note, Notes, inputs_of, walk

# A key with a lower bias than this gets no attention to speak of.
_MASKED = -100


class LookAhead:
    """Of one forward pass."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        # For each attention, whether its last position but one attends to the last.
        self._attends_ahead: dict[Note, torch.Tensor | bool] = {}
        self._bidirectional: set[Note] = set()
        # For each convolution that keeps the length, whether it has weights for later positions.
        self._reads_ahead: dict[Note, torch.Tensor] = {}

    def follow(self, call: OperatorCall, result: Any, note: Note, lengths: set[int]) -> None:
        """``lengths`` are those of the sequences of ids that have been embedded."""
        squares = {(each, each) for each in lengths}
        with unobserved():
            if note.name.startswith("scaled_dot_product"):
                if tuple(each.shape[-2] for each in call.arguments[:2]) in squares:
                    self._attends_ahead[note] = _fused_attends_ahead(call)
            elif note.name in ("softmax", "safe_softmax") and result.shape[-2:] in squares:
                own, ahead = result.detach()[..., -2, -2:].unbind(-1)
                # A row that is masked all along gives every key the same share.
                self._attends_ahead[note] = ((ahead > 0) & (ahead != own)).any()
            elif note.name == "convolution" and result.ndim == 3:
                x, weight = call.arguments[:2]
                if x.shape[2] == result.shape[2] in lengths and weight.shape[2] > 1:
                    self._reads_ahead[note] = weight.detach()[..., weight.shape[2] // 2 + 1 :].any()

    def note_bidirectional(self, output: torch.Tensor) -> None:
        if note := self._notes.of(output.grad_fn):
            self._bidirectional.add(note)

    def fault(self, nodes: list[Any], embeddings: list[Note | None]) -> Finding | None:
        """``embeddings`` are of the ids that the labels are one position ahead of.

        An encoder may be given the same text as the decoder, so one that is causal is enough.
        """
        leaks = [each and self._leak(nodes, each) for each in embeddings]
        if not (leaks and all(leaks) and (leak := leaks[0])):
            return None
        is_recurrent = leak in self._bidirectional
        wording = ShiftedLabels.read_both_ways if is_recurrent else ShiftedLabels.not_masked
        wording = ShiftedLabels.convolved if leak in self._reads_ahead else wording
        return wording(**at(leak.site))

    def _leak(self, nodes: list[Any], embedding: Note) -> Note | None:
        def comes_from_it(node: Any) -> bool:
            return any(self._notes.of(each) is embedding for each in walk(node))

        for node in nodes:
            if (note := self._notes.of(node)) is None:
                continue
            reads_ahead = note in self._bidirectional or self._reads_ahead.get(note, False)
            if reads_ahead and comes_from_it(node):
                return note
            if self._attends_ahead.get(note, False):
                # The keys of cross-attention come from elsewhere.
                operands = self._queries_and_keys(node, note)
                if len(operands) == 2 and all(map(comes_from_it, operands)):
                    return note
        return None

    def _queries_and_keys(self, node: Any, note: Note) -> list[Any]:
        if "softmax" not in note.name:
            return inputs_of(node)[:2]
        before = ((each, self._notes.of(each)) for each in walk(node, self._notes.is_layer))
        return next((inputs_of(each)[-2:] for each, of in before if of and "bmm" in of.name), [])


def _fused_attends_ahead(call: OperatorCall) -> torch.Tensor | bool:
    if call.argument("is_causal"):
        return False
    bias = call.argument("attn_mask", call.argument("attn_bias"))
    if bias is None:
        return True
    ahead: torch.Tensor = bias.detach()[..., -2 if bias.shape[-2] > 1 else 0, -1]
    return (ahead > _MASKED).any()
