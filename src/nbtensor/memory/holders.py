"""Which variables hold which memory, with each storage counted once."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nbtensor.core.numbers import format_bytes, plural
from nbtensor.memory import notebook
from nbtensor.memory.collector import collector_paused
from nbtensor.memory.references import GRAPH, PARAMETERS, type_name
from nbtensor.memory.walk import Found, Walk
from nbtensor.sources import is_a
from nbtensor.sources.storages import Allocation

# In steps and not seconds, so that a slow import or a busy machine changes no result.
BUDGET_STEPS, _FEWEST_STEPS = 800_000, 2000


class Piece(NamedTuple):
    """One storage, and the way to it from its holder."""

    allocation: Allocation
    path: tuple[str, ...]
    label: str
    category: str | None


@dataclass(frozen=True)
class Holder:
    """A variable or a hidden holder, on one device."""

    name: str
    # The storages that are counted under this holder. Those of all holders add up.
    bytes: int
    device: str
    # The storages that no other holder reaches.
    frees: int
    description: str
    # The other holders of any of its storages.
    shares_with: tuple[str, ...] = ()
    # Whether it is the notebook's own, and can be released.
    hidden: bool = False
    pieces: tuple[Piece, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Census:
    holders: tuple[Holder, ...] = ()
    # Holders that the walk did not finish within its budget.
    unfinished: tuple[str, ...] = ()
    # By device: what only hidden holders reach.
    only_hidden: dict[str, int] = field(default_factory=dict)


class _Reach(NamedTuple):
    name: str
    hidden: bool
    kind: str
    is_optimizer: bool
    pieces: list[Piece]

    def claim(self, piece: Piece) -> tuple[bool, int]:
        """Lower is stronger: a model owns its parameters before an optimizer or a graph does."""
        borrowed = self.is_optimizer and piece.path[:1] == (".param_groups",)
        return self.hidden, 2 if piece.category == GRAPH else int(borrowed)


def take_census(shell: Any) -> Census:
    with collector_paused():
        return _take_census(shell)


def _take_census(shell: Any) -> Census:
    reaches, unfinished = [], []
    budget, namespace = BUDGET_STEPS, notebook.namespace_of(shell)
    for name, value, hidden in notebook.roots(shell):
        # One huge variable may take half of what is left, so the later ones still get a look.
        walk = Walk(value, namespace, max(budget // 2, _FEWEST_STEPS))
        if pieces := list(map(_piece, walk)):
            kind = "frames' locals" if name == notebook.TRACEBACK else type_name(value)
            reaches.append(
                _Reach(name, hidden, kind, is_a(value, "torch.optim", "Optimizer"), pieces)
            )
        budget -= walk.steps
        if not walk.finished:
            unfinished.append(name)

    claims: dict[tuple[str, int], list[tuple[tuple[bool, int], int]]] = defaultdict(list)
    for number, reach in enumerate(reaches):
        for piece in reach.pieces:
            claims[piece.allocation[:2]].append((reach.claim(piece), number))
    owners = {key: min(claimants)[1] for key, claimants in claims.items()}

    holders, only_hidden = [], Counter[str]()
    for number, reach in enumerate(reaches):
        for device in dict.fromkeys(piece.allocation.device for piece in reach.pieces):
            here = [piece for piece in reach.pieces if piece.allocation.device == device]
            own = tuple(piece for piece in here if owners[piece.allocation[:2]] == number)
            alone = [piece for piece in here if len(claims[piece.allocation[:2]]) == 1]
            others = {n: None for piece in own or here for _, n in claims[piece.allocation[:2]][:9]}
            shares = tuple(reaches[other].name for other in others if other != number)
            only_hidden[device] += _total(own) if reach.hidden else 0
            # Displaying a variable puts it in the output cache too; its own row says so.
            if own or not reach.hidden:
                words = _describe(reach, own or tuple(here))
                sizes = (_total(own), device, _total(tuple(alone)))
                holders.append(Holder(reach.name, *sizes, words, shares, reach.hidden, own))
    holders.sort(key=lambda holder: -holder.bytes)
    return Census(tuple(holders), tuple(unfinished), dict(only_hidden))


def find_array(shell: Any, holder: str, allocation: Allocation) -> Any:
    """The array that a piece was found through, if it is still there. A census keeps none."""
    for name, value, _ in notebook.roots(shell):
        if name == holder:
            for found in Walk(value, notebook.namespace_of(shell), math.inf):
                if found.allocation == allocation:
                    return found.array
    return None


def _piece(found: Found) -> Piece:
    label, logical = found.holding.label, found.holding.logical_bytes
    if logical is not None and logical < found.allocation.nbytes:
        label += f", a {format_bytes(logical)} view of a larger storage"
    return Piece(found.allocation, found.path, label, found.category)


def _total(pieces: tuple[Piece, ...]) -> int:
    return sum(piece.allocation.nbytes for piece in pieces)


def describe_pieces(pieces: tuple[Piece, ...]) -> str:
    """Such as "parameters and gradients", or "3 storages"."""
    sizes = Counter[str]()
    for piece in pieces:
        sizes[piece.category or "other tensors"] += piece.allocation.nbytes
    if set(sizes) == {"other tensors"}:
        return plural(len(pieces), "storage")
    names = [name for name, size in sizes.items() if size * 100 >= sizes.total()]
    names = sorted(names, key=lambda name: (name != PARAMETERS, -sizes[name]))
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _describe(reach: _Reach, pieces: tuple[Piece, ...]) -> str:
    rest = tuple(piece for piece in pieces if piece.path)
    if itself := [piece for piece in reach.pieces if not piece.path]:
        return itself[0].label + (f" and its {describe_pieces(rest)}" if rest else "")
    if reach.name == notebook.TRACEBACK:
        largest = max(pieces, key=lambda piece: piece.allocation.nbytes)
        more = f" and {len(pieces) - 1:,} more" if pieces[1:] else ""
        return "".join(largest.path).strip() + more
    return f"{reach.kind}: {describe_pieces(pieces)}"
