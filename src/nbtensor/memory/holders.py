"""Which variables hold which memory. The walk follows the garbage collector's own references,
so no property, ``__getattr__`` or ``__iter__`` of the user's runs."""

from __future__ import annotations

import gc
import re
import time
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from nbtensor.core.numbers import format_bytes, plural
from nbtensor.sources import is_a
from nbtensor.sources.storages import Allocation, holding

BUDGET_SECONDS = 1.0
_ATOMS = frozenset({int, float, str, bool, bytes, complex, type(None)})
# Everything is reachable through these, and nobody thinks of them as holding it.
_BARRIERS = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.FrameType)
_INFRASTRUCTURE = ("IPython", "ipykernel", "logging", "zmq", "tornado", "asyncio", "comm")


@dataclass(frozen=True)
class Holder:
    """A variable, and the bytes on one device that no earlier holder was given."""

    name: str
    bytes: int
    device: str
    description: str
    # The earlier holders of the rest of what it holds.
    shares_with: tuple[str, ...] = ()


@dataclass(frozen=True)
class Census:
    holders: tuple[Holder, ...]
    # Variables that the walk did not finish within its budget.
    unfinished: tuple[str, ...]


def notebook_roots(shell: Any, main: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The user's variables in the order they were made, and then the output cache."""
    if shell is None:
        yield from list(main.items())
        return
    hidden = shell.user_ns_hidden
    for name, value in list(shell.user_ns.items()):
        automatic = name in hidden and hidden[name] is value
        if not (automatic or re.fullmatch(r"_\d+|_oh|Out", str(name))):
            yield str(name), value
    for number, value in list(shell.user_ns.get("_oh", {}).items()):
        yield f"Out[{number}]", value


def take_census(roots: list[tuple[str, Any]], namespace: object) -> Census:
    """Give each allocation to the first variable that reaches it."""
    owners: dict[tuple[str, int], str] = {}
    holders, unfinished = [], []
    deadline = time.monotonic() + BUDGET_SECONDS
    for name, value in roots:
        # One huge variable may take half of what is left, so the later ones still get a look.
        now = time.monotonic()
        found, finished = _walk(value, namespace, now + max(deadline - now, 0.002) / 2)
        if not finished:
            unfinished.append(name)
        for device in dict.fromkeys(allocation.device for allocation in found):
            here = [allocation for allocation in found if allocation.device == device]
            named = [owners.setdefault((device, each.address), name) for each in here]
            own = sum(each.nbytes for each, by in zip(here, named, strict=True) if by == name)
            others = tuple(dict.fromkeys(by for by in named if by != name))
            # Displaying a variable puts it in the output cache too, which is no news.
            if own or not name.startswith("Out["):
                holders.append(Holder(name, own, device, _describe(value, here), others))
    holders.sort(key=lambda holder: -holder.bytes)
    return Census(tuple(holders), tuple(unfinished))


def _walk(root: Any, namespace: object, deadline: float) -> tuple[list[Allocation], bool]:
    found: dict[tuple[str, int], Allocation] = {}
    # Objects are kept so that the id of a temporary is not reused.
    seen, waiting = {id(namespace): namespace}, [root]
    while waiting:
        x = waiting.pop()
        kind = type(x)
        if kind in _ATOMS or id(x) in seen or _is_barrier(kind):
            continue
        seen[id(x)] = x
        if held := holding(x):
            found |= {(each.device, each.address): each for each in held.allocations}
            waiting += held.references
        children = gc.get_referents(x)
        if not _ATOMS.issuperset(map(type, children)):
            waiting += children
        if len(seen) % 64 == 0 and time.monotonic() > deadline:
            break
    return list(found.values()), not waiting


def _is_barrier(kind: type) -> bool:
    module = type.__getattribute__(kind, "__module__")
    return issubclass(kind, _BARRIERS) or str(module).partition(".")[0] in _INFRASTRUCTURE


def _describe(value: Any, allocations: list[Allocation]) -> str:
    held = holding(value)
    if held is None:
        noun = "state of " if is_a(value, "torch.optim", "Optimizer") else ""
        return f"{noun}{type(value).__name__}, {plural(len(allocations), 'storage')}"
    stored = sum(allocation.nbytes for allocation in held.allocations)
    if held.logical_bytes is not None and held.logical_bytes < stored:
        return f"{held.label}, a {format_bytes(held.logical_bytes)} view of a larger storage"
    return held.label
