"""Follows which inputs and weights each tensor of one call is computed from."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import torch

from nbtensor.core.finding_kinds.kind import capitalized, layer_words
from nbtensor.core.finding_kinds.probes import UnregisteredWeights, UnusedLayer
from nbtensor.core.summary import Finding
from nbtensor.core.weak_map import WeakMap
from nbtensor.explain.probe.trials import Tensors, tensors_by_path
from nbtensor.runtime.frames import Site, at, calling_site, is_machinery
from nbtensor.runtime.listeners import Listener, ModuleCall, OperatorCall
from nbtensor.runtime.tensors import is_plain, tensors_in
from nbtensor.runtime.users_code import is_users_file
from nbtensor.torch_internals.switches import unseen

_SHORTEST_MASK = 3
# By these, Python learns which samples a router has chosen.
_CHOOSING = ("nonzero", "bincount", "unique2")


class Flow(Listener):
    """Each input and weight is one bit, and a storage has the bits of all that went into it."""

    def __init__(self, model: torch.nn.Module, inputs: Tensors) -> None:
        self._model = model
        self._sources = WeakMap[int]()
        self._input_bits = self._number(inputs, first=0)
        self._weight_bits = self._number(dict(model.named_parameters()), first=len(inputs))
        self._read = 0
        self._used = 0
        # Whether weights choose which rows go where, as among experts.
        self.routes = False
        # The bits of what a cast to integers has made all 0.
        self._truncated = 0
        # The lengths of the sequences for which it made or got a causal mask.
        self.causal_lengths: set[int] = set()
        # The inputs whose axis 1 a convolution takes for its channels.
        self.channels_first: set[str] = set()
        # Whether values went through a kind of tensor that can't be followed.
        self.has_gaps = False
        # For the input that each embedding looks up, its padding id and whether that gives 0.
        self.padding_ids: dict[str, tuple[int, bool]] = {}
        # For each input of ids, those that the model looks for in it.
        self.compared_ids: dict[str, set[int]] = {}
        # For each input, the size of the smallest table that its values are looked up in.
        self.fewest_rows: dict[str, int] = {}
        # By id, where each weight that is not the model's was first used.
        self._strangers: dict[int, Site | None] = {}
        self._inputs = inputs

    def _number(self, tensors: Tensors, first: int) -> dict[str, int]:
        bits = {}
        for number, (name, x) in enumerate(tensors.items(), first):
            if is_plain(x) and x.numel():
                bits[name] = 1 << number
                self._sources[x.untyped_storage()] = self._of([x]) | bits[name]
        return bits

    def _of(self, tensors: list[torch.Tensor]) -> int:
        bits = 0
        for x in filter(is_plain, tensors):
            bits |= self._sources.get(x.untyped_storage()) or 0
        return bits

    @unseen
    def after_operator(self, call: OperatorCall, result: Any) -> None:
        arguments = tensors_in([*call.arguments, *call.keywords.values()])
        results = tensors_in([result, *call.written()])
        bits = self._of(arguments)
        self._read |= bits
        if call.operator.takes_only_a_shape:
            return
        if call.operator.name == "a cast" and _is_truncated(arguments[0], result):
            self._truncated |= bits
            bits = 0
        is_learnt = bits >> len(self._inputs)
        is_asked = [x.dtype for x in arguments] == [torch.bool] and not results
        self.routes |= bool(is_learnt) and (is_asked or call.operator.name in _CHOOSING)
        for x in arguments:
            is_weight = type(x) is torch.nn.Parameter and x.requires_grad and x.numel()
            if is_weight and is_plain(x) and not self._of([x]):
                self._strangers.setdefault(id(x), calling_site(call.frame))
        # What Python reads, or what can't be followed, may reach an output in any way.
        if not results or not all(map(is_plain, results)):
            self._used |= bits
        for x in filter(is_plain, results):
            self._sources[x.untyped_storage()] = self._of([x]) | bits
        if call.argument("is_causal"):
            self.causal_lengths.add(arguments[0].shape[-2])
        elif call.operator.name == "embedding":
            self._note_table(call)
        elif call.operator.name in ("eq", "ne") and isinstance(call.arguments[1], int):
            self._note_compared_id(*call.arguments[:2])
        elif call.operator.name == "convolution":
            self._note_channels(arguments[0])
        self.causal_lengths |= {x.shape[-1] for x in arguments if _is_causal_mask(x)}

    def _note_channels(self, convolved: torch.Tensor) -> None:
        bits = self._of([convolved])
        for name, x in self._inputs.items():
            if bits == self._input_bits.get(name) and x.ndim == convolved.ndim == 3:
                # Of a square, only a view of it shows whether it was transposed.
                is_kept = convolved.stride() == x.stride() or x.shape[1] != x.shape[2]
                self.channels_first |= (
                    {name} if is_kept and convolved.shape[1] == x.shape[1] else set()
                )

    def _note_table(self, call: OperatorCall) -> None:
        padding = call.argument("padding_idx", -1)
        weight, ids = call.arguments[:2]
        for name, x in self._inputs.items():
            if is_plain(x) and x.untyped_storage() is ids.untyped_storage():
                self.fewest_rows[name] = min(len(weight), self.fewest_rows.get(name, len(weight)))
            elif self._has_offsets(ids, name):
                self.fewest_rows[name] = int(x.amax(0).min()) + 1
            if padding >= 0 and are_the_same(ids, x):
                self.padding_ids[name] = padding, not weight[padding].any()

    def _has_offsets(self, ids: torch.Tensor, name: str) -> bool:
        """Whether each column of that input has its own part of one table."""
        x = self._inputs[name]
        if self._of([ids]) != self._input_bits.get(name) or x.ndim != 2 or x.shape != ids.shape:
            return False
        offsets = ids - x.to(ids.device)
        return bool((offsets == offsets[0]).all() and offsets.min() < offsets.max())

    def _note_compared_id(self, ids: torch.Tensor, value: int) -> None:
        """As in `ids == 0`, by which a model makes its own mask."""
        for name, x in self._inputs.items():
            if x.ndim == 2 and not x.is_floating_point() and are_the_same(ids, x):
                self.compared_ids.setdefault(name, set()).add(value)

    def after_module(self, call: ModuleCall, output: Any) -> None:
        if call.is_model_call:
            outputs = list(tensors_by_path(output).values())
            self._used |= self._of(outputs)
            self.has_gaps = not (outputs and all(map(is_plain, outputs)))

    def reaches_an_output(self, name: str) -> bool:
        bit = self._input_bits.get(name)
        return self.has_gaps or bit is None or bool(self._used & bit)

    def is_truncated(self, name: str) -> bool:
        """Whether an input reaches no output, since a cast has made it all 0."""
        bit = self._input_bits.get(name, 0)
        return bool(self._truncated & bit) and not self.reaches_an_output(name)

    def unregistered_weights(self) -> Iterator[Finding]:
        for site in [*self._strangers.values()][:1]:
            yield UnregisteredWeights.found(count=len(self._strangers), **at(site))

    def unused_layers(self) -> Iterator[Finding]:
        unused = {path for path, bit in self._weight_bits.items() if not self._used & bit}
        if self.has_gaps or not unused:
            return
        parts: dict[tuple[Any, bool], dict[str, None]] = {}
        for path in (each for each in self._weight_bits if each in unused):
            part = self._largest_part(path, unused)
            has_run = self._read & self._weight_bits[path]
            wording = UnusedLayer.result_dropped if has_run else UnusedLayer.never_called
            if self.routes and not has_run and part.rpartition(".")[2].isdigit():
                wording = UnusedLayer.not_chosen
            elif has_run and part != path and self._is_a_librarys_head(part):
                wording = UnusedLayer.head_of_a_library
            parts.setdefault((wording, part == path), {})[part] = None
        for (wording, is_one_weight), (first, *others) in parts.items():
            subject = f"the weight `{first}`"
            if not is_one_weight:
                subject = layer_words(first, type(self._model.get_submodule(first)).__name__)
            is_usual = wording in (UnusedLayer.not_chosen, UnusedLayer.head_of_a_library)
            yield wording(
                severity="info" if is_one_weight or is_usual else "warning",
                path=first,
                subject=capitalized(subject),
                others=len(others) or None,
            )

    def _is_a_librarys_head(self, path: str) -> bool:
        """The last layer of an installed model, such as a pooler, offers a further output."""
        owner, _, name = path.rpartition(".")
        module = self._model.get_submodule(owner)
        filename = getattr(sys.modules.get(type(module).__module__), "__file__", None)
        is_installed = filename and not (is_users_file(filename) or is_machinery(filename))
        return bool(is_installed) and [*dict(module.named_children())][-1] == name

    def _largest_part(self, weight: str, unused: set[str]) -> str:
        """The largest module around it whose weights are all unused; or else that weight."""
        names = weight.split(".")
        for length in range(1, len(names)):
            prefix = ".".join(names[:length])
            if all(each in unused for each in self._weight_bits if each.startswith(f"{prefix}.")):
                return prefix
        return weight


def _is_truncated(x: torch.Tensor, cast: torch.Tensor) -> bool:
    if not (is_plain(x) and x.is_floating_point() and cast.dtype in (torch.int32, torch.int64)):
        return False
    return x.numel() > 1 and not cast.any() and bool(x.min() < x.max())


def are_the_same(ids: torch.Tensor, given: torch.Tensor) -> bool:
    """Whether an operator's argument has the shape and the values of a given input."""
    is_alike = is_plain(given) and (ids.shape, ids.device) == (given.shape, given.device)
    return is_alike and torch.equal(ids, given.to(ids.dtype))


def _is_causal_mask(x: torch.Tensor) -> bool:
    """A square of two values, split along its diagonal. It may be the wrong way round."""
    if not is_plain(x) or x.ndim < 2 or not _SHORTEST_MASK <= x.shape[-1] == x.shape[-2]:
        return False
    if x.requires_grad or not x.numel() or x.is_complex():
        return False
    square = x[(0,) * (x.ndim - 2)]
    if bool(square[0, -1] == square[-1, 0]) or not torch.equal(square[1:, 1:], square[:-1, :-1]):
        return False
    diagonals = torch.cat([square[1:, 0].flip(0), square[0]])
    return int((diagonals[1:] != diagonals[:-1]).sum()) == 1
