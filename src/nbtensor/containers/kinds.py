"""What counts as a container, and what is in one. No property or hook of the user's is run."""

from __future__ import annotations

import dataclasses
import itertools
from collections import UserDict, UserList, deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from types import MappingProxyType, SimpleNamespace
from typing import Any, NamedTuple

from nbtensor.sources import is_array, is_automatic, is_subclass

ATOMS = frozenset({int, float, str, bool, bytes, complex, type(None)})
# Twice what IPython prints of a list, so looking costs far less than printing.
GLANCE = 2000
_STANDARD = ("builtins", "collections")


class Form(NamedTuple):
    """How to read one kind of container."""

    items: Callable[[Any], Iterable[tuple[Any, Any]]]
    # The Python that leads from the container to one item.
    step: Callable[[Any], str]


def _subscript(key: Any) -> str:
    return f"[{key!r}]" if type(key) in ATOMS or type(key) is tuple else "[...]"


def _attribute(key: str) -> str:
    return f".{key}"


def _member(key: str) -> str:
    return f".{key}" if key.isidentifier() else f"[{key if key.isdecimal() else repr(key)}]"


def _fields(x: Any) -> Iterator[tuple[str, Any]]:
    for field in dataclasses.fields(x):
        try:
            yield field.name, object.__getattribute__(x, field.name)
        except AttributeError:
            continue


def _members(module: Any) -> Iterator[tuple[str, Any]]:
    # Not state_dict(): its hooks may gather shards, and it leaves out gradients.
    for table in ("_parameters", "_buffers", "_modules", "_sub_layers"):
        for name, member in vars(module).get(table, {}).items():
            if member is not None:
                yield name, member


def _optimizer_parts(optimizer: Any) -> Iterator[tuple[str, Any]]:
    """Numbered as in its state dict, or named where its parameters have names."""
    numbers, states = itertools.count(), []
    for at, group in enumerate(optimizer.param_groups):
        settings = {key: value for key, value in group.items() if not key.startswith("param")}
        yield Step(f"param_groups.{at}", f".param_groups[{at}]"), settings
        for place, parameter in enumerate(group["params"]):
            number = next(numbers)
            name = group["param_names"][place] if "param_names" in group else number
            code = f".param_groups[{at}]['params'][{place}]"
            yield Step(f"params.{name}", code), parameter
            if state := optimizer.state.get(parameter):
                states.append((Step(f"state.{name}", f".state_dict()['state'][{number}]"), state))
    yield from states


class Step(str):
    """A key that knows its own Python."""

    code: str

    def __new__(cls, text: str, code: str) -> Step:
        step = super().__new__(cls, text)
        step.code = code
        return step


def is_module(kind: type) -> bool:
    return is_subclass(kind, "torch.nn", "Module") or is_subclass(kind, "paddle.nn", "Layer")


def is_cache(kind: type) -> bool:
    """Hugging Face's cache of keys and values, or one layer of it."""
    names = ("Cache", "CacheLayerMixin")
    return any(is_subclass(kind, "transformers.cache_utils", name) for name in names)


def _cache_parts(cache: Any) -> Iterator[tuple[str, Any]]:
    for name, part in vars(cache).items():
        if is_array(type(part)) or type(part) is list or is_cache(type(part)):
            yield name, part


@lru_cache(maxsize=512)
def form_of(kind: type) -> Form | None:
    if is_array(kind):
        return None
    if is_module(kind):
        return Form(_members, _member)
    if is_subclass(kind, "xarray", "Dataset"):
        return Form(lambda x: x.data_vars.items(), _subscript)
    if is_subclass(kind, "torch.optim", "Optimizer"):
        return Form(_optimizer_parts, lambda step: str(step.code))
    if is_cache(kind):
        return Form(_cache_parts, _attribute)
    if issubclass(kind, dict):
        # An OrderedDict keeps an order of its own.
        owner: Any = next(base for base in kind.__mro__ if base.__module__ in _STANDARD)
        return Form(owner.items, _attribute if dataclasses.is_dataclass(kind) else _subscript)
    if issubclass(kind, tuple):
        names = getattr(kind, "_fields", None) or getattr(kind, "__match_args__", None)
        if names:
            return Form(lambda x: zip(names, tuple.__iter__(x), strict=False), _attribute)
    for base in (list, tuple, deque):
        if issubclass(kind, base):
            return Form(lambda x, base=base: enumerate(base.__iter__(x)), _subscript)  # type: ignore[misc]
    if issubclass(kind, UserDict):
        return Form(lambda x: vars(x).get("data", {}).items(), _subscript)
    if issubclass(kind, UserList):
        return Form(lambda x: enumerate(vars(x).get("data", ())), _subscript)
    if kind is MappingProxyType:
        return Form(MappingProxyType.items, _subscript)
    if issubclass(kind, SimpleNamespace):
        return Form(lambda x: vars(x).items(), _attribute)
    return Form(_fields, _attribute) if dataclasses.is_dataclass(kind) else None


def form(x: Any) -> Form | None:
    kind: Any = type(x)
    return form_of(kind)


def glance(x: Any) -> list[Any]:
    """The first values in a container, and the last of a long list."""
    if type(x) in (list, tuple):
        return [*x[:GLANCE], *x[-1:]]
    reader = form(x)
    return [value for _, value in itertools.islice(reader.items(x), GLANCE)] if reader else []


def holds_tensors(root: Any) -> bool:
    """Whether automatic display should take this container."""
    # Values are kept so that the id of a temporary is not reused.
    seen, waiting = {id(root): root}, deque([root])
    while waiting:
        values = glance(waiting.popleft())
        if ATOMS.issuperset(map(type, values)):
            continue
        for value in values:
            if type(value) in ATOMS or id(value) in seen:
                continue
            if is_automatic(value):
                return True
            seen[id(value)] = value
            waiting.append(value)
    return False
