"""Calls a model again and again from the same state, with one input changed at a time."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch

from nbtensor.containers.leaves import arrays_by_path
from nbtensor.core.blocks import Undo
from nbtensor.runtime.keeping import WriteLog, keep_attributes, keep_random_states
from nbtensor.runtime.listeners import Level, Listener, ModuleCall, OperatorCall
from nbtensor.runtime.tensors import is_plain
from nbtensor.torch_internals.layers import BatchOrInstanceNorm

Tensors = dict[str, torch.Tensor]


def tensors_by_path(x: Any) -> Tensors:
    found = arrays_by_path(x, caches=False)
    return {path: each for path, each in found.items() if isinstance(each, torch.Tensor)}


def _named_inputs(model: torch.nn.Module, arguments: tuple[Any, ...], keywords: Any) -> Tensors:
    """The tensors among them, under the names that `forward` gives its arguments."""
    if schema := getattr(model.forward, "schema", None):
        # A traced or loaded TorchScript method has no signature.
        names = [each.name for each in schema.arguments[1:]]
    else:
        parameters = inspect.signature(model.forward).parameters.values()
        names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    names += [f"argument {at}" for at in range(len(names), len(arguments))]
    inputs = {}
    for name, value in [*zip(names, arguments, strict=False), *keywords.items()]:
        for path, x in tensors_by_path(value).items():
            inputs[f"{name}.{path}" if path else name] = x
    return inputs


class Trials(Listener):
    """It passes on what it hears to the listener of the trial that is running."""

    level = Level.OPERATORS

    def __init__(self, model: torch.nn.Module, arguments: tuple[Any, ...], keywords: Any) -> None:
        self.model = model
        self.writes = WriteLog()
        self.inputs = _named_inputs(model, arguments, keywords)
        self._given = arguments, keywords
        state = (*model.parameters(), *model.buffers(), *self.inputs.values())
        self._devices = {each.device for each in state}
        self._listener = Listener()

    def run(
        self,
        changed: Mapping[str, torch.Tensor] | None = None,
        listener: Listener | None = None,
        *,
        within: AbstractContextManager[Any] | None = None,
        is_as_given: bool = False,
    ) -> Tensors:
        """The model's outputs, with these inputs in place of the given ones.

        Unless ``is_as_given``, batch norm uses its running statistics, so that it mixes no samples.
        """
        undo = Undo()
        try:
            keep_random_states(self._devices, undo)
            keep_attributes(self.model, undo)
            # A cast that autocast has kept from an earlier call would hide its weight.
            undo.append(
                partial(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
            )
            torch.set_autocast_cache_enabled(False)
            if not is_as_given:
                self._keep_samples_apart(undo)
            arguments, keywords = self._copy_of_given(changed or {})
            undo.append(partial(setattr, self, "_listener", Listener()))
            self.writes.begin(undo)
            self._listener = listener or Listener()
            with within or nullcontext():
                output = self.model(*arguments, **keywords)
            self._listener = Listener()
            outputs = tensors_by_path(output).items()
            # An output may be a view of something that is about to be put back.
            return {path: x.detach().clone() for path, x in outputs if is_plain(x)}
        finally:
            try:
                undo.run()
            finally:
                undo.run()

    def _keep_samples_apart(self, undo: Undo) -> None:
        for module in self.model.modules():
            if isinstance(module, BatchOrInstanceNorm):
                module.training = False
        # The fused path of a transformer hides its operators, and writes zeros over padding.
        attention = torch.backends.mha
        undo.append(partial(attention.set_fastpath_enabled, attention.get_fastpath_enabled()))
        attention.set_fastpath_enabled(False)

    def _copy_of_given(self, changed: Mapping[str, torch.Tensor]) -> Any:
        """The containers are new, since a model may fill a cache. The tensors are not."""
        arguments, keywords = self._given
        shared = [*arrays_by_path([arguments, keywords]).values(), *self.model.modules()]
        copies: dict[int, Any] = {id(each): each for each in shared}
        copies |= {id(self.inputs[name]): x for name, x in changed.items()}

        def copy_of(value: Any) -> Any:
            return copy.deepcopy(value, copies) if arrays_by_path(value) else value

        return tuple(map(copy_of, arguments)), {key: copy_of(x) for key, x in keywords.items()}

    def before_module(self, call: ModuleCall, arguments: tuple[Any, ...]) -> None:
        self._listener.before_module(call, arguments)

    def after_module(self, call: ModuleCall, output: Any) -> None:
        self._listener.after_module(call, output)

    def after_operator(self, call: OperatorCall, result: Any) -> None:
        self._listener.after_operator(call, result)
