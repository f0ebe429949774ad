"""Finds the memory that one object keeps alive, and a path to each piece."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from nbtensor.memory.references import (
    GRADIENTS,
    GRAPH,
    descriptors_of,
    is_atom,
    is_barrier,
    references,
)
from nbtensor.sources.storages import Allocation, Holding, holding

_LONGEST_PATH = 40


class Found(NamedTuple):
    allocation: Allocation
    path: tuple[str, ...]
    category: str | None
    # The array that it was first found through, as a label and as itself.
    holding: Holding
    array: Any


class Walk:
    """Breadth first, so paths are the shortest; and autograd's references last."""

    def __init__(self, root: Any, namespace: object, most_steps: float) -> None:
        self._most_steps = most_steps
        # Objects are kept so that the id of a temporary is not reused.
        self._seen = {id(namespace): namespace}
        self._waiting: deque[tuple[Any, tuple[str, ...], str | None]] = deque([(root, (), None)])
        self._in_graph: deque[tuple[Any, tuple[str, ...], str | None]] = deque()
        self.steps = 0
        self.finished = True

    def __iter__(self) -> Iterator[Found]:
        known: set[tuple[str, int]] = set()
        descriptors: dict[int, dict[str, Any]] = {}
        while self._waiting or self._in_graph:
            x, path, category = (self._waiting or self._in_graph).popleft()
            if is_atom(x) or id(x) in self._seen or is_barrier(x):
                continue
            self._seen[id(x)] = x
            if held := holding(x):
                for allocation in held.allocations:
                    if allocation[:2] not in known:
                        known.add(allocation[:2])
                        yield Found(allocation, path, category, held, x)
                self._add(held.gradient, path, ".grad", GRADIENTS if category != GRAPH else GRAPH)
                self._add(held.node, path, ".grad_fn", GRAPH)
                for each in held.references:
                    self._add(each, path, "", category)
            if id(type(x)) not in descriptors:
                descriptors[id(type(x))] = descriptors_of(type(x))
            for step, value, own in references(x, descriptors[id(type(x))]):
                # The collector knows a tensor's node too, but has no name for it.
                if held is None or value is not held.node:
                    self._add(value, path, step, category if category == GRAPH else own or category)
                if self._spend_step():
                    return
            if self._spend_step():
                return

    def _spend_step(self) -> bool:
        self.steps += 1
        self.finished = self.steps <= self._most_steps
        return not self.finished

    def _add(self, x: Any, path: tuple[str, ...], step: str, category: str | None) -> None:
        if not is_atom(x):
            # A graph is one place, however many nodes it has.
            ended = len(path) >= _LONGEST_PATH or path[-1:] == (".grad_fn",)
            longer = (*path, step) if step and not ended else path
            (self._in_graph if category == GRAPH else self._waiting).append((x, longer, category))
