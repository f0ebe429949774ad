"""The names that a person knows a traceback's modules and tensors by."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import Any

from nbtensor.explain.arrays import Array, described, is_module, leaves, mapped
from nbtensor.explain.tracebacks import Frame, Traceback
from nbtensor.torch_internals.module_members import modules_in, registered_in


class Names:
    """A module has its path in the outermost running module that holds it."""

    def __init__(self, traceback: Traceback) -> None:
        self._paths: dict[int, str] = {}
        # For modules that are no part of another: the expression by which they were called.
        self._called_as: dict[int, str] = {}
        self._tensors: dict[int, str] = {}
        self.running = [each.module for each in traceback.frames if each.module is not None]
        for frame in (traceback.user, traceback.caller):
            if frame and isinstance(frame.node, ast.Call):
                self._learn_callee(frame, frame.node)
        for module in self.running:
            if id(module) not in self._paths:
                self._learn_model(module)
        user = traceback.user
        if user and user is not traceback.caller and isinstance(user.node, ast.Call):
            scope = user.scope
            self.learn([scope.values(user.node.args), [*scope.keywords(user.node).values()]])
        # The user's own names for tensors, and the paths of weights.
        self.familiar = set(self._tensors.values())

    def _learn_callee(self, frame: Frame, call: ast.Call) -> None:
        if is_module(callee := frame.scope.value(call.func)):
            self._called_as.setdefault(id(callee), frame.scope.text(call.func))

    def _learn_model(self, root: Any) -> None:
        for path, module in modules_in(root):
            self._paths.setdefault(id(module), path)
            prefix = path or self._called_as.get(id(module), "")
            for name, tensor in registered_in(module).items():
                if tensor is not None:
                    self._tensors.setdefault(id(tensor), f"{prefix}.{name}" if prefix else name)

    def learn(self, values: Any) -> None:
        """The first name of a tensor counts."""
        for each in leaves(values):
            if type(each) is Array and each.original is not None and each.is_named:
                self._tensors.setdefault(id(each.original), each.name)

    def applied_to(self, values: Any, *, are_inside_torch: bool) -> Any:
        """The values, with each array under its known name."""

        def renamed(x: Any) -> Any:
            if type(x) is not Array:
                return x
            if name := self._tensors.get(id(x.original)):
                return x.named(name)
            return replace(x, is_named=not are_inside_torch)

        return mapped(values, renamed)

    def is_registered(self, tensor: Any) -> bool:
        """Whether moving the outermost running module would move it."""
        modules = (module for root in self.running[:1] for _, module in modules_in(root))
        return any(tensor is each for module in modules for each in registered_in(module).values())

    @property
    def dtype_of_weights(self) -> str | None:
        """Of the first float that the innermost running module with any has registered."""
        modules = (module for root in reversed(self.running) for _, module in modules_in(root))
        arrays = (described(x, "") for module in modules for x in registered_in(module).values())
        return next((x.dtype for x in arrays if type(x) is Array and x.is_float), None)

    def weight_of(self, dtype: str) -> str | None:
        """The path of the first parameter of the outermost running module that has this dtype."""
        for path, module in (each for root in self.running[:1] for each in modules_in(root)):
            for name, tensor in registered_in(module).items():
                x = described(tensor, "")
                if type(x) is Array and x.is_parameter and x.dtype == dtype:
                    return f"{path}.{name}" if path else name
        return None

    @property
    def path(self) -> str | None:
        """That of the innermost running module; "" for the model itself."""
        paths = [self._paths[id(each)] for each in self.running]
        return next(filter(None, reversed(paths)), "") if paths else None

    def words(self, module: Any) -> str:
        """Such as "`fc` (Linear)"."""
        kind = type(module).__name__
        name = self._paths.get(id(module)) or self._called_as.get(id(module))
        if not name:
            return f"`{kind}`"
        return f"layer `{name}` ({kind})" if name[0].isdigit() else f"`{name}` ({kind})"
