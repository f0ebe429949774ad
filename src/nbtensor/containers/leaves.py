"""A collection, flattened into leaves with paths."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from nbtensor.containers.kinds import ATOMS, form, holds_tensors, is_cache, is_module
from nbtensor.sources import is_array, is_list_or_number

_LONGEST_LABEL = 160
# A container that appears again is listed again, as a state dict would, up to this many items.
_MOST_REPEATED = 20_000


class Path:
    """Linked to its parent, so deep nesting costs no more than wide."""

    __slots__ = ("_key", "_parent", "_step", "label")

    def __init__(self, parent: Path | None, key: Any, step: Callable[[Any], str]) -> None:
        self._parent, self._step = parent, step
        # A key may be a tensor, or hold one, and a path outlives its collection.
        plain = isinstance(key, str) or type(key) in ATOMS
        plain |= type(key) is tuple and ATOMS.issuperset(map(type, key))
        self._key = key if plain else _Unwritable(key)
        label = f"{parent.label}.{self._key}" if parent else str(self._key)
        self.label: str = label if len(label) <= _LONGEST_LABEL else "…" + label[-_LONGEST_LABEL:]

    def _chain(self) -> list[Path]:
        chain: list[Path] = [self]
        while parent := chain[-1]._parent:
            chain.append(parent)
        return chain[::-1]

    def __str__(self) -> str:
        if len(self.label) <= _LONGEST_LABEL:
            return self.label
        return ".".join(str(link._key) for link in self._chain())

    def code(self, root: str) -> str:
        return root + "".join(link._step(link._key) for link in self._chain())


class _Unwritable:
    def __init__(self, key: Any) -> None:
        self._text = f"<{type(key).__name__}>" if is_array(type(key)) or form(key) else str(key)

    def __str__(self) -> str:
        return self._text


class Leaf(NamedTuple):
    path: Path
    value: Any
    is_array: bool = False
    # For a cycle, or a container met too often: where it was first met.
    same_as: str | None = None


class _Open(NamedTuple):
    container: Any
    path: Path | None
    items: Iterator[tuple[Any, Any]]
    step: Callable[[Any], str]
    # How many leaves and arrays there were before it.
    leaves: int
    arrays: int
    repeated: bool


def is_numbers(x: Any) -> bool:
    """Whether ``x`` is a number or lists of numbers, which count as one array."""
    for _ in range(64):
        if type(x) not in (list, tuple) or not x:
            return is_list_or_number(x)
        if not all(map(is_list_or_number, x)):
            return False
        x = x[0]
    return False


def is_collection(x: Any) -> bool:
    """A plain list counts only if it holds an array, or else it is taken for numbers."""
    if type(x) not in (list, tuple):
        return form(x) is not None
    return not is_numbers(x) and (holds_tensors(x) or bool(arrays_by_path(x)))


def flatten(
    root: Any, seconds: float | None = None, *, plain_too: bool = False, caches: bool = True
) -> tuple[list[Leaf], bool]:
    """The leaves in order, and whether there was time for all.

    A container without arrays is one leaf, unless ``plain_too``.
    """
    deadline = math.inf if seconds is None else time.monotonic() + seconds
    leaves: list[Leaf] = []
    met: dict[int, tuple[Any, str]] = {}
    stack: list[_Open] = []
    ancestors: set[int] = set()
    plain: set[int] = set()
    arrays = repeats = steps = 0

    def enter(x: Any, path: Path | None, repeated: bool) -> None:
        reader = form(x)
        assert reader
        met.setdefault(id(x), (x, path.label if path else "the whole collection"))
        ancestors.add(id(x))
        items = iter(reader.items(x))
        stack.append(_Open(x, path, items, reader.step, len(leaves), arrays, repeated))

    enter(root, None, False)
    while stack:
        top, steps = stack[-1], steps + 1
        if not steps % 256 and time.monotonic() > deadline:
            return leaves, False
        item = next(top.items, None)
        if item is None:
            ancestors.remove(id(stack.pop().container))
            if top.path and arrays == top.arrays and not plain_too:
                plain.add(id(top.container))
                leaves[top.leaves :] = _as_one_leaf(top.path, top.container)
            continue
        path, x = Path(top.path, item[0], top.step), item[1]
        repeats += top.repeated
        if is_array(type(x)):
            arrays += 1
            leaves.append(Leaf(path, x, True))
        elif not caches and is_cache(type(x)):
            continue
        elif form(x) is None or id(x) in plain or _is_flat(x, plain_too):
            leaves += _as_one_leaf(path, x)
        elif id(x) in ancestors or (id(x) in met and repeats > _MOST_REPEATED):
            # It counts as an array, so that nothing around it is handed to repr.
            arrays += 1
            leaves.append(Leaf(path, None, same_as=met[id(x)][1]))
        else:
            enter(x, path, top.repeated or id(x) in met)
    return leaves, True


def _is_flat(x: Any, plain_too: bool) -> bool:
    if plain_too:
        return is_numbers(x)
    return type(x) in (list, tuple) and ATOMS.issuperset(map(type, x))


def _as_one_leaf(path: Path, x: Any) -> list[Leaf]:
    """A module without tensors, such as an activation, is structure and not an item."""
    return [] if is_module(type(x)) else [Leaf(path, x)]


def by_path(leaves: list[Leaf]) -> dict[str, Leaf]:
    """Two leaves can have one path, as in {1: x, "1": y}. The later is then numbered."""
    found: dict[str, Leaf] = {}
    uses: dict[str, int] = {}
    for leaf in leaves:
        name = text = str(leaf.path)
        while name in found:
            uses[text] = uses.get(text, 1) + 1
            name = f"{text} ({uses[text]})"
        found[name] = leaf
    return found


def arrays_by_path(x: Any, *, caches: bool = True) -> dict[str, Any]:
    """The arrays in a collection; or ``x`` itself, under an empty path."""
    if is_array(type(x)):
        return {"": x}
    leaves = by_path(flatten(x, caches=caches)[0]) if form(x) else {}
    return {path: leaf.value for path, leaf in leaves.items() if leaf.is_array}
