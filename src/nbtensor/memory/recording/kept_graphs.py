"""Counts the autograd nodes that outlive the call of the model that made them.

A node takes no tensor memory once its backward pass has run, so no ledger shows it.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from nbtensor.memory.snapshots.attribution import NO_STEP, KeptGraph
from nbtensor.memory.snapshots.stacks import Stack, calling_frame
from nbtensor.torch_internals.autograd import leaf_of, next_node_number, node_number
from nbtensor.torch_internals.lifetimes import revived
from nbtensor.torch_internals.switches import unseen
from nbtensor.torch_internals.tensors import base_of, own_storage

_MOST_RESULTS = 2**14
_MOST_GRAPHS = 2**16
_NEVER = 2**62


class _Tag:
    """Lies in the metadata of a node, and so dies with it."""


@dataclass(slots=True)
class _Graph:
    """A result's node, and those from the same call behind it that no earlier result keeps."""

    tag: weakref.ref[_Tag]
    result: weakref.ref[torch.Tensor]
    frames: Stack
    nodes: int
    # The lowest and the highest number among its nodes.
    first_number: int
    last_number: int
    call: int
    used_in: int = NO_STEP
    freed_in: int = _NEVER
    holder: str = ""
    # The graphs of later results of the call that lead to this one.
    keepers: list[_Graph] = field(default_factory=list)


class KeptGraphs:
    def __init__(self) -> None:
        self._results: deque[tuple[weakref.ref[torch.Tensor], Stack]] = deque(maxlen=_MOST_RESULTS)
        self._first_number = next_node_number()
        # The range of the numbers of the nodes that backward passes have run in this call.
        self._lowest_run = _NEVER
        self._highest_run = -1
        self._live: dict[int, _Graph] = {}
        self._unused: deque[_Graph] = deque(maxlen=_MOST_GRAPHS)
        self._freed: deque[_Graph] = deque(maxlen=_MOST_GRAPHS)
        # No Python runs when a tag dies, since an interrupt that fell there would be swallowed.
        self._dead: deque[Any] = deque()

    @property
    def live_count(self) -> int:
        return len(self._live)

    def note_result(self, x: torch.Tensor, frames: Stack) -> None:
        """An operator has made or changed ``x``, and autograd is about to give it a node."""
        # A write to a view gives the node to its base, which outlives the view.
        base = base_of(x)
        self._results.append((weakref.ref(x if base is None else base), frames))

    def note_running(self, node: Any) -> None:
        """A backward pass is running this node."""
        number = node_number(node)
        self._lowest_run = min(self._lowest_run, number)
        self._highest_run = max(self._highest_run, number)

    @unseen
    def end_call(self, call: int) -> None:
        """Tags the nodes of that call which are still alive, and notes the graphs that died."""
        graphs = self._tag_survivors(call)
        self._live.update((id(each.tag), each) for each in graphs)
        while self._unused and self._unused[-1].first_number >= self._lowest_run:
            self._unused.pop().used_in = call
        for graph in sorted(graphs, key=lambda each: each.first_number):
            if self._lowest_run <= graph.first_number <= self._highest_run:
                graph.used_in = call
            else:
                self._unused.append(graph)
        while self._dead:
            graph = self._live.pop(id(self._dead.popleft()))
            graph.freed_in = call
            # The last loss always lives on into the next call, which says nothing.
            if call > graph.call + 1 or graph.used_in > graph.call:
                self._freed.append(graph)
        self._lowest_run = _NEVER
        self._highest_run = -1
        self._first_number = next_node_number()

    def _tag_survivors(self, call: int) -> list[_Graph]:
        graphs = []
        # By the number of each node that has been counted, the graph that it is counted in.
        owners: dict[int, _Graph] = {}
        # A tensor that was changed in place has the node of its last change.
        latest = {
            id(x): (x, frames) for each, frames in self._results if (x := revived(each)) is not None
        }
        self._results.clear()
        roots = [(root, x, frames) for x, frames in latest.values() if (root := _node_of(x))]
        for root, x, frames in sorted(roots, key=lambda each: node_number(each[0])):
            if (number := node_number(root)) >= self._first_number and number not in owners:
                root.metadata[id(self)] = tag = _Tag()
                watcher = weakref.ref(tag, self._dead.append)
                graph = _Graph(watcher, weakref.ref(x), frames, 0, number, number, call)
                self._count_nodes(root, graph, owners)
                graphs.append(graph)
        return graphs

    def _count_nodes(self, root: Any, graph: _Graph, owners: dict[int, _Graph]) -> None:
        waiting = [root]
        while waiting:
            node = waiting.pop()
            if node is None or leaf_of(node) is not None:
                continue
            if (number := node_number(node)) < self._first_number:
                continue
            if (owner := owners.get(number)) is None:
                owners[number] = graph
                graph.nodes += 1
                graph.first_number = min(graph.first_number, number)
                waiting += [earlier for earlier, _ in node.next_functions]
            elif owner is not graph and id(self) in node.metadata:
                owner.keepers.append(graph)

    @unseen
    def name_holders(self, paths: Mapping[tuple[str, int], str]) -> None:
        """``paths`` has the expression that leads to each storage, by its device and address."""
        for graph in self._live.values():
            # One that has died keeps its last name. For the others, that may now be a later one's.
            if graph.tag() is None:
                continue
            graph.holder = ""
            result = revived(graph.result)
            if result is not None and (storage := own_storage(result)) is not None:
                graph.holder = paths.get((str(storage.device), storage.data_ptr()), "")

    def summary(self) -> list[KeptGraph]:
        """A graph that lived only as long as a later result did is counted under that result."""
        graphs = sorted((*self._freed, *self._live.values()), key=lambda each: each.last_number)
        nodes = {id(each): each.nodes for each in graphs}
        found = []
        for each in graphs:
            keeper = next((e for e in each.keepers if e.freed_in >= each.freed_in), None)
            if keeper and id(keeper) in nodes:
                nodes[id(keeper)] += nodes[id(each)]
                continue
            frame = calling_frame(each.frames)
            place = (frame.filename, frame.line, frame.place) if frame else ("", 0, "no Python")
            lifetime = (each.call, each.used_in, each.freed_in)
            found.append(KeptGraph(nodes[id(each)], *lifetime, *place, each.holder))
        return found


def _node_of(result: torch.Tensor | None) -> Any:
    try:
        return None if result is None else result.grad_fn
    except RuntimeError:
        # torch refuses to name the node of some views whose base has been written in place.
        return None
