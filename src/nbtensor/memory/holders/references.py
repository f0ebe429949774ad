"""Lists what an object refers to, with the names that a user would write.

None of the user's code runs, since only built-in descriptors and the garbage collector are used.
"""

from __future__ import annotations

import contextlib
import gc
import sys
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

from nbtensor.core.numbers import clip
from nbtensor.runtime.users_code import is_users_file
from nbtensor.sources import is_a
from nbtensor.torch_internals import module_tables
from nbtensor.torch_internals.saved_tensors import (
    hides_saved_tensors,
    is_packed,
    is_saved_attribute,
    packed_values,
    saved_values,
)

# A step in a path, such as ".grad"; the object that it leads to; and that object's category.
Reference = tuple[str, Any, str | None]
PARAMETERS = "parameters"
GRADIENTS = "gradients"
BUFFERS = "buffers"
STATE = "optimizer state"
GRAPH = "autograd graph"

# Types go by id, since hashing or comparing one would run its metaclass.
_ATOMS = frozenset(map(id, (int, float, str, bool, bytes, complex, type(None))))
# Everything is reachable through these, and nobody thinks of them as holding it.
_BARRIERS = (types.ModuleType, types.BuiltinFunctionType, types.CodeType)
_INFRASTRUCTURE = {
    "IPython",
    "ipykernel",
    "logging",
    "zmq",
    "tornado",
    "asyncio",
    "comm",
    "_pytest",
}
_BUILT_IN_DESCRIPTORS = {id(types.GetSetDescriptorType), id(types.MemberDescriptorType)}
MODULE_TABLES = {
    module_tables.PARAMETERS: PARAMETERS,
    module_tables.BUFFERS: BUFFERS,
    module_tables.CHILDREN: None,
}


class NotAHolder:
    """The base of nbtensor's own results, which have millions of objects and no user's tensor."""


class Unnumbered(deque[Any]):
    """Its items get no step of their own in a path."""


def _class_attribute(kind: type, name: str) -> Any:
    return vars(type)[name].__get__(kind)


def is_atom(x: Any) -> bool:
    return id(type(x)) in _ATOMS


def type_name(x: Any) -> str:
    return str(_class_attribute(type(x), "__name__"))


def is_barrier(x: Any) -> bool:
    """Whether the search for holders stops at this object."""
    if issubclass(type(x), type):
        # A class of the user's own may hold tensors, as attributes or in a method's cache.
        return not _is_users_module(str(_class_attribute(x, "__module__")))
    module = str(_class_attribute(type(x), "__module__"))
    is_skipped = issubclass(type(x), (NotAHolder, *_BARRIERS))
    return is_skipped or module.partition(".")[0] in _INFRASTRUCTURE


def _is_users_module(name: str) -> bool:
    module = sys.modules.get(name)
    filename = vars(module).get("__file__") if type(module) is types.ModuleType else None
    return name == "__main__" or (type(filename) is str and is_users_file(filename))


def hides_tensors(node: Any, descriptors: dict[str, Any]) -> bool:
    """Whether an autograd node may have saved tensors that Python can't see."""
    return "next_functions" in descriptors and hides_saved_tensors(node, descriptors)


def descriptors_of(kind: type) -> dict[str, Any]:
    """A class's built-in descriptors for its dict, its slots, and a node's edges and tensors."""
    return {
        name: value
        for base in _class_attribute(kind, "__mro__")[::-1]
        for name, value in _class_attribute(base, "__dict__").items()
        if id(type(value)) in _BUILT_IN_DESCRIPTORS
        and (
            name in ("__dict__", "next_functions", "variable")
            or is_saved_attribute(name)
            or ("__slots__" in _class_attribute(base, "__dict__") and name != "__weakref__")
        )
    }


def _attributes(x: Any, descriptors: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, descriptor in descriptors.items():
        # A slot may be empty, and a node refuses once backward has freed what it saved.
        with contextlib.suppress(AttributeError, RuntimeError):
            value = descriptor.__get__(x)
            if name == "__dict__" and issubclass(type(value), dict):
                yield from ((k, v) for k, v in list(dict.items(value)) if type(k) is str)
            else:
                yield name, value


def references(x: Any, descriptors: dict[str, Any]) -> Iterator[Reference]:
    """All that ``x`` refers to. ``descriptors`` are those of its class."""
    kind = type(x)
    if kind is types.FunctionType:
        cells = zip(x.__code__.co_freevars, x.__closure__ or (), strict=True)
        yield from ((f".{name}", cell, None) for name, cell in cells)
        yield "", x.__defaults__, None
    elif issubclass(kind, type):
        yield from ((f".{k}", v, None) for k, v in list(_class_attribute(x, "__dict__").items()))
    elif is_packed(x):
        yield from (("", each, GRAPH) for each in packed_values(x))
    elif kind is types.TracebackType:
        yield from _frames(x)
    elif kind is not types.FrameType:
        yield from _contents(x)
        attributes = dict(_attributes(x, descriptors))
        if "next_functions" in descriptors:
            yield from _saved_by_node(x, attributes)
        else:
            yield from _named(x, attributes)
        if not (kind is list or kind is tuple or kind is dict):
            yield from (("", each, None) for each in gc.get_referents(x) if each is not kind)


def _contents(x: Any) -> Iterator[Reference]:
    if issubclass(type(x), dict):
        for number, (key, value) in enumerate(list(dict.items(x))):
            if not is_atom(key):
                yield f".keys()[{number}]", key, None
            if not is_atom(value):
                name = clip(repr(key), 60) if type(key) is str else _short(key, number)
                yield f"[{name}]", value, None
        return
    base: Any = next((each for each in (list, tuple, deque) if issubclass(type(x), each)), None)
    if (
        base
        and type(x) is not Unnumbered
        and not _ATOMS.issuperset(map(id, map(type, base.__iter__(x))))
    ):
        items = enumerate(list(base.__iter__(x)))
        yield from ((f"[{at}]", item, None) for at, item in items if not is_atom(item))


def _short(key: Any, number: int) -> str:
    return str(key) if type(key) is int and abs(key) < 10**18 else f"#{number}"


def _named(x: Any, attributes: dict[str, Any]) -> Iterator[Reference]:
    is_module = is_a(x, "torch.nn", "Module")
    is_optimizer = is_a(x, "torch.optim", "Optimizer")
    if is_optimizer:
        # First, so that a parameter is not taken for state because it is a key there.
        yield ".param_groups", attributes.pop("param_groups", None), PARAMETERS
    for name, value in attributes.items():
        if is_module and name in MODULE_TABLES and issubclass(type(value), dict):
            for key, item in list(dict.items(value)):
                step = f"[{key}]" if str(key).isdecimal() else f".{key}"
                yield step, item, MODULE_TABLES[name]
        elif not is_atom(value):
            yield f".{name}", value, STATE if is_optimizer and name == "state" else None


def _saved_by_node(node: Any, attributes: dict[str, Any]) -> Iterator[Reference]:
    for name, value in attributes.items():
        if name == "next_functions":
            yield from (("", earlier, GRAPH) for earlier, _ in value)
        elif is_saved_attribute(name):
            yield from (("", each, GRAPH) for each in saved_values(node, name, value))
        else:
            yield "", value, GRAPH


def _frames(traceback: types.TracebackType | None) -> Iterator[Reference]:
    while traceback:
        frame = traceback.tb_frame
        traceback = traceback.tb_next
        module = str(frame.f_globals.get("__name__")).partition(".")[0]
        if module not in _INFRASTRUCTURE and frame.f_locals is not frame.f_globals:
            for name, value in list(frame.f_locals.items()):
                yield f" in {frame.f_code.co_name}(): {name}", value, None
