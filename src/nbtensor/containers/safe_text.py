"""Text for values whose usual repr would read a freed storage and crash the process."""

from __future__ import annotations

import dataclasses
import itertools
import reprlib
import sys
from collections import deque
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from nbtensor.containers.kinds import ATOMS, GLANCE
from nbtensor.core.numbers import clip
from nbtensor.sources import describe, is_a

_SEQUENCES: tuple[Any, ...] = (
    list,
    tuple,
    set,
    frozenset,
    deque,
    type({}.values()),
    type({}.items()),
)
_MOST_ITEMS, _DEEPEST, _LONGEST = 100, 6, 200


def safe_text(x: Any) -> str | None:
    """None if the usual repr is safe."""
    return _write(x, _DEEPEST) if "torch" in sys.modules and _holds_hazard(x) else None


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxlist, self.maxtuple, self.maxset = 3, 16, 16, 16
        self.maxstring = self.maxother = self.maxlong = _LONGEST

    def repr_dict(self, x: dict[Any, Any], level: int) -> str:
        """In its own order, where reprlib would sort it."""
        items = itertools.islice(x.items(), (self.maxlist if level > 0 else 0))
        shown = [": ".join(self.repr1(each, level - 1) for each in item) for item in items]
        return "{" + ", ".join(shown + (["..."] if len(shown) < len(x) else [])) + "}"


def brief_text(x: Any, *, hurried: bool = False) -> str:
    """One bounded line for an item that is no tensor."""
    if hurried and type(x) not in ATOMS:
        return f"<{type(x).__name__}>"
    return clip(" ".join((safe_text(x) or _Brief().repr(x)).split("\n")), _LONGEST)


def _fields(x: Any) -> dict[Any, Any] | None:
    if issubclass(type(x), dict):
        return dict(dict.items(x))
    if type(x) is SimpleNamespace or dataclasses.is_dataclass(type(x)):
        return getattr(x, "__dict__", None)
    return None


def _children(x: Any) -> Iterable[Any]:
    # IPython prints only the start of these.
    if type(x) in (list, tuple):
        return x[:GLANCE]  # type: ignore[no-any-return]
    if type(x) is dict:
        return [*itertools.islice(x, GLANCE), *itertools.islice(x.values(), GLANCE)]
    if (fields := _fields(x)) is not None:
        return [*fields, *fields.values()]
    base = next((kind for kind in _SEQUENCES if issubclass(type(x), kind)), None)
    return list(base.__iter__(x)) if base else ()


def _repr_would_crash(x: Any) -> bool:
    """Whether ``x`` is a tensor whose own repr would read outside its memory."""
    if not is_a(x, "torch", "Tensor"):
        return False
    from nbtensor.sources.torch_tensors import storage_fault

    return storage_fault(x) is not None


def _holds_hazard(root: Any) -> bool:
    # Values are kept so that the id of a temporary is not reused.
    seen, waiting = {id(root): root}, [root]
    while waiting:
        x = waiting.pop()
        if _repr_would_crash(x):
            return True
        children = _children(x)
        if not ATOMS.issuperset(map(type, children)):
            fresh = {id(c): c for c in children if type(c) not in ATOMS and id(c) not in seen}
            seen |= fresh
            waiting += fresh.values()
    return False


def _write(x: Any, depth: int) -> str:
    if is_a(x, "torch", "Tensor"):
        from nbtensor.core.summary import Summary
        from nbtensor.render.text import summary_line

        return f"<{summary_line(Summary(**vars(describe(x).metadata)))}>"
    if not _holds_hazard(x):
        return clip(repr(x), _LONGEST)
    if not depth:
        return "..."
    fields = _fields(x)
    if fields is None:
        items = (_write(item, depth - 1) for item in _children(x))
    else:
        items = (f"{_write(k, depth - 1)}: {_write(v, depth - 1)}" for k, v in fields.items())
    shown = list(itertools.islice(items, _MOST_ITEMS))
    body = ",\n ".join(shown + (["..."] if next(items, None) is not None else []))
    text = f"[{body}]" if fields is None else f"{{{body}}}"
    return text if type(x) in (list, dict) else f"{type(x).__name__}({text})"
