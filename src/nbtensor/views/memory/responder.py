"""The kernel's half of a memory card's live view."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from nbtensor.core.errors import BadRequestError, DataGoneError
from nbtensor.core.options import options
from nbtensor.live import host
from nbtensor.live.offline import Answer
from nbtensor.live.protocol import Json, whole_numbers
from nbtensor.live.registry import registry
from nbtensor.memory import devices, notebook
from nbtensor.memory.devices import DeviceMemory
from nbtensor.memory.holders import find_array
from nbtensor.render import markup
from nbtensor.sources import describe, is_a
from nbtensor.views.memory import card, holders_card
from nbtensor.views.memory.holder_tree import Node
from nbtensor.views.memory.state import State, state_now

if TYPE_CHECKING:
    from nbtensor.views.tensor.responder import TensorResponder


class MemoryResponder:
    def __init__(self, state: State, rendering: card.Rendering, *, offline: bool = False) -> None:
        self._state, self._rendering, self._offline = state, rendering, offline
        self._chosen, self._changed = state.default_trace, False
        # Node numbers mean something only within one rendering.
        self._generation = 0
        self._opened: tuple[str, TensorResponder] | None = None
        self._lock = threading.Lock()

    @property
    def nbytes(self) -> int:
        traces = sum(trace.nbytes for trace in self._state.traces.values())
        return 8192 + traces + 16 * sum(len(each.pieces) for each in self._state.census.holders)

    def respond(self, method: str, params: Json) -> Json:
        methods = {
            "open": lambda _: self._redraw() if self._rendering.abridged else self._info(),
            "choose": self._choose,
            "trace": self._trace,
            "segments": self._segments,
            "nodes": self._nodes,
            "child": self._child,
        }
        if self._state.is_now:
            methods |= {"refresh": self._refresh, "release": self._release, "act": self._act}
        if method not in methods:
            raise BadRequestError(f"this memory view has no method {method!r}")
        with self._lock:
            return methods[method](params)

    def saved_answers(self) -> list[Answer]:
        requests: list[tuple[str, Json]] = [("open", {})]
        for number in range(len(self._state.traces)):
            requests += [(each, {"device": [number]}) for each in ("trace", "segments", "choose")]
        return [(method, params, self.respond(method, params)) for method, params in requests]

    def _info(self) -> Json:
        state, can_act = self._state, self._state.is_now and not self._offline
        return {
            "kind": "memory",
            "card": markup.frame(self._rendering.content) if self._changed else None,
            "generation": self._generation,
            "tables": [
                [[each.name, each.description, each.bytes, each.frees] for each in table]
                for table in self._rendering.tables
            ],
            "refreshable": can_act,
            "openable": not self._offline,
            "actions": [(_actions(device) if can_act else []) for device in state.devices.values()],
            "trace": self._chosen if state.traces else None,
        }

    def _redraw(self, before: Mapping[str, DeviceMemory] | None = None) -> Json:
        self._rendering = card.render(self._state, chosen=self._chosen, before=before, saved=False)
        self._changed, self._opened = True, None
        self._generation += 1
        return self._info()

    def _refresh(self, _params: Json) -> Json:
        before, self._state = self._state.devices, state_now(self._state.only)
        return self._redraw(before)

    def _traced(self, params: Json) -> str:
        (number,) = whole_numbers(params, "device", 1)
        if not 0 <= number < len(self._state.traces):
            raise BadRequestError(f"there is no trace {number}")
        return list(self._state.traces)[number]

    def _choose(self, params: Json) -> Json:
        self._chosen = list(self._state.traces).index(self._traced(params))
        return self._redraw()

    def _trace(self, params: Json) -> Json:
        from nbtensor.views.memory.trace_data import trace_message

        name = self._traced(params)
        return trace_message(self._state.traces[name], self._state.remarks[name])

    def _segments(self, params: Json) -> Json:
        from nbtensor.views.memory.trace_data import segments_message

        return segments_message(self._state.traces[self._traced(params)])

    def _node(self, generation: int, number: int) -> Node:
        nodes = self._rendering.nodes.all
        if generation != self._generation or not 0 <= number < len(nodes):
            raise BadRequestError("this table is out of date; refresh it")
        return nodes[number]

    def _nodes(self, params: Json) -> Json:
        number, start, level = whole_numbers(params, "nodes", 3)
        node = self._node(whole_numbers(params, "generation", 1)[0], number)
        return {"html": holders_card.page_html(node, max(0, start), level, self._rendering.nodes)}

    def _release(self, params: Json) -> Json:
        holder = self._node(*whole_numbers(params, "node", 2)).holder
        if not holder.hidden:
            raise BadRequestError(f"{holder.name} is your own variable")
        if holder.name == holders_card.CACHE:
            registry.drop_copies()
        else:
            notebook.release(host.shell(), holder.name)
        return self._refresh(params)

    def _act(self, params: Json) -> Json:
        (number,), action = whole_numbers(params, "device", 1), params.get("action")
        name, device = dict(enumerate(self._state.devices.items())).get(number, ("", None))
        if device is None or action not in _actions(device):
            raise BadRequestError(f"{action!r} is not possible there")
        (devices.empty_cache if action == "empty_cache" else devices.reset_peaks)(name)
        return self._refresh(params)

    def _child(self, params: Json) -> Json:
        """The view of one tensor in the table. Its key is the generation and the node."""
        key, inner = str(params.get("key")), params.get("params")
        generation, _, number = key.partition("-")
        if not (generation.isdecimal() and number.isdecimal() and isinstance(inner, dict)):
            raise BadRequestError(f"this view has no part {key!r}")
        if self._opened is None or self._opened[0] != key:
            self._opened = key, _open_tensor(self._node(int(generation), int(number)))
        return self._opened[1].respond(str(params.get("method")), inner)


def _actions(device: DeviceMemory) -> list[str]:
    if device.backend in (None, "process"):
        return []
    return ["empty_cache", *(["reset peaks"] if device.peak is not None else [])]


def _open_tensor(node: Node) -> TensorResponder:
    from nbtensor.views.tensor.card import Style
    from nbtensor.views.tensor.responder import TensorResponder

    if len(node.pieces) != 1:
        raise BadRequestError("this row is not one tensor")
    (piece,) = node.pieces
    array = find_array(host.shell(), node.holder.name, piece.allocation)
    if array is None:
        raise DataGoneError
    if is_a(array, "torch", "UntypedStorage"):
        raise BadRequestError("a bare storage has no values to show")
    name = node.holder.name + "".join(piece.path)
    style = Style(name, None, "card", options.precision, options.max_values, options.colormap)
    return TensorResponder.of(describe(array).detached(copy=False), style, is_copy=False)
