"""Finds the models that a program trains, where it has named none."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from types import FrameType
from typing import Any

import torch

from nbtensor.core.weak_map import WeakMap
from nbtensor.runtime.gradients import gradient_memory
from nbtensor.runtime.steps import parameters_of
from nbtensor.runtime.variables import locals_of
from nbtensor.sources.values.weak_references import weakly

# A program that trains one model after another must not have them all kept alive.
_STEPS_TO_JOIN = 16
_MOST_LISTED = 16


class FoundModels(torch.nn.Module):
    """Stands for all of them. The first keeps its own paths, and the others get a prefix."""

    def __init__(self, optimizer: Any) -> None:
        super().__init__()
        self._wanted = optimizer and set(map(id, parameters_of(optimizer)))
        self.members: dict[str, torch.nn.Module] = {}
        self.first_name = ""
        # Each with the name that it would get.
        self._candidates = WeakMap[str]()
        # The names of those that came too late to be followed: with an optimizer, and with none.
        self.latecomers: set[str] = set()
        self.left_out: set[str] = set()
        # Those that have had no optimizer so far, though their gradients are cleared and made anew.
        # Nothing clears those of a model that is meant to stay fixed.
        self.never_stepped: set[str] = set()
        self._gradients = WeakMap[Callable[[], Any]]()

    def named_modules(
        self, memo: Any = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, torch.nn.Module]]:
        memo = set() if memo is None else memo
        for name, member in self.members.items():
            yield from member.named_modules(memo, name, remove_duplicate)

    def consider(self, module: torch.nn.Module, frame: FrameType | None) -> bool:
        """For an outermost call of a module that is no member. Returns whether one has joined."""
        if not torch.is_grad_enabled():
            return False
        weights = {id(each) for each in module.parameters() if each.requires_grad}
        if not weights:
            return False
        if self.members or (self._wanted and self._wanted.isdisjoint(weights)):
            if module not in self._candidates:
                self._candidates[module] = _name_of(module, frame)
            return False
        self.members[""] = _owner_of(module, frame)
        self.first_name = _name_of(self.members[""], frame)
        return True

    def consider_optimizer(self, optimizer: Any, step: int) -> bool:
        """A further model joins once an optimizer trains it, which a fixed critic never is.

        If that optimizer has no gradient at all, it may have been meant for a model that has some.
        """
        if not self._candidates:
            return False
        trained = set(map(id, parameters_of(optimizer))) - set(map(id, self.parameters()))
        is_idle = not _has_a_gradient(parameters_of(optimizer))
        has_joined = False
        waiting: set[int] = set()
        known = set(map(id, self.parameters()))
        for module in self._candidates.living_keys():
            weights = set(map(id, module.parameters()))
            is_left_out = is_idle and _has_a_gradient(module.parameters())
            name = self._candidates[module]
            if trained.isdisjoint(weights) and not is_left_out:
                is_meant_to_learn = self._has_a_new_gradient(module) or self._is_a_twin(module)
                if is_meant_to_learn and weights.isdisjoint(known | waiting):
                    self.never_stepped.add(name)
                    waiting |= weights
                continue
            self._candidates.discard(module)
            self.never_stepped.discard(name)
            # Its own layers are candidates too, and come after it.
            if weights <= known:
                continue
            known |= weights
            if step >= _STEPS_TO_JOIN:
                (self.left_out if trained.isdisjoint(weights) else self.latecomers).add(name)
                continue
            number = len(self.members) if name in self.members else ""
            self.members[f"{name}{number}"] = module
            has_joined = True
        return has_joined

    def _is_a_twin(self, module: torch.nn.Module) -> bool:
        """Whether it gets gradients, and has the user's class of a model that is trained."""
        is_users = not type(module).__module__.startswith("torch.")
        is_alike = is_users and type(module) in map(type, self.members.values())
        return is_alike and _has_a_gradient(module.parameters())

    def _has_a_new_gradient(self, module: torch.nn.Module) -> bool:
        gradients = (gradient_memory(each) for each in module.parameters())
        if (memory := next((each for each in gradients if each is not None), None)) is None:
            return False
        earlier = self._gradients.get(module)
        self._gradients[module] = weakly(memory)
        return earlier is not None and earlier() is not memory


def _has_a_gradient(weights: Iterable[torch.Tensor]) -> bool:
    return any(each.grad is not None for each in weights)


def _name_of(module: torch.nn.Module, frame: FrameType | None) -> str:
    """Its class. One of torch's own tells no two models apart, so that goes by its variable."""
    name = type(module).__name__
    if not type(module).__module__.startswith("torch."):
        return name
    while frame and frame.f_globals.get("__name__", "").startswith("torch."):
        frame = frame.f_back
    variables = frame.f_globals | locals_of(frame) if frame else {}
    named = {key: each for key, each in variables.items() if not key.startswith("_")}
    # The variable of a loop over models is the same for all of them.
    listed = (
        f"{key}[{at}]"
        for key, items in named.items()
        if type(items) is list and len(items) > 1
        for at, each in enumerate(items[:_MOST_LISTED])
        if each is module
    )
    return next(chain(listed, (key for key, each in named.items() if each is module)), name)


def _owner_of(module: torch.nn.Module, frame: FrameType | None) -> torch.nn.Module:
    """The outermost module whose method is running and contains it, as Lightning's does."""
    owner = module
    while frame:
        code = frame.f_code
        own = frame.f_locals.get("self") if code.co_varnames[:1] == ("self",) else None
        if isinstance(own, torch.nn.Module) and any(each is owner for each in own.modules()):
            owner = own
        frame = frame.f_back
    return owner
