"""Which variables hold which memory, with each storage counted once."""

from __future__ import annotations

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nbtensor.core.numbers import format_bytes, plural
from nbtensor.memory.collector import collector_paused
from nbtensor.memory.holders import notebook, references
from nbtensor.memory.holders.extents import true_extents
from nbtensor.memory.holders.references import GRAPH, PARAMETERS, Unnumbered, type_name
from nbtensor.memory.holders.strays import GARBAGE, find_strays
from nbtensor.memory.holders.walk import Found, Walk
from nbtensor.memory.snapshots import attribution
from nbtensor.sources import is_a
from nbtensor.sources.storages import MAPPED, Allocation

# The search is limited in steps and not in seconds, so that a busy machine changes no result.
BUDGET_STEPS = 800_000
_BUDGET_WHILE_RUNNING = 100_000
_FEWEST_STEPS = 2000


class Piece(NamedTuple):
    """One storage, and the attributes and indices that lead to it from its holder."""

    allocation: Allocation
    path: tuple[str, ...]
    label: str
    category: str | None
    has_graph: bool = False
    # Whether the array is under half of the storage.
    is_slice: bool = False
    # What it is to a model, even where a graph is all that reaches it.
    role: str | None = None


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
    # Whether it may hold more: the budget ran out, or part of a graph can't be seen.
    is_lower_bound: bool = False
    # The addresses of the parameters that it reaches, whoever they are counted under.
    reaches: frozenset[int] = field(default=frozenset(), repr=False)


@dataclass(frozen=True)
class Census:
    holders: tuple[Holder, ...] = ()
    # Holders that the walk did not finish within its budget.
    unfinished: tuple[str, ...] = ()
    # For each device, the bytes that only the notebook's hidden holders reach.
    only_hidden: dict[str, int] = field(default_factory=dict)
    # Libraries and other code that hold what no variable does.
    outsiders: tuple[Holder, ...] = ()
    # Holders of mapped files, which are on no device.
    mapped: tuple[Holder, ...] = ()

    @property
    def everyone(self) -> tuple[Holder, ...]:
        return (*self.holders, *self.outsiders)

    def expressions(self) -> dict[tuple[str, int], str]:
        """By its device and address, the Python that leads to each storage."""
        return {
            piece.allocation[:2]: expression_of(holder.name, piece)
            for holder in self.everyone
            for piece in holder.pieces
        }

    def categories(self, device: str, total: int | None) -> dict[str, int]:
        """The device's bytes by category. The part of ``total`` with no holder counts as other."""
        sizes = dict.fromkeys(attribution.CATEGORIES, 0)
        for holder in self.holders if device == "cpu" else self.everyone:
            for piece in holder.pieces if holder.device == device else ():
                sizes[attribution.CATEGORIES[category_of(piece)]] += piece.allocation.nbytes
        sizes["other"] += max(0, (total or 0) - sum(sizes.values()))
        return sizes


_CATEGORIES = {
    PARAMETERS: attribution.PARAMETERS,
    references.GRADIENTS: attribution.GRADIENTS,
    references.STATE: attribution.OPTIMIZER,
    GRAPH: attribution.ACTIVATIONS,
}


def expression_of(holder: str, piece: Piece) -> str:
    """The Python that leads from a holder to a piece, such as "history[3].grad_fn"."""
    return holder + "".join(piece.path) + (attribution.WHOLE_STORAGE if piece.is_slice else "")


def category_of(piece: Piece) -> int:
    otherwise = attribution.ACTIVATIONS if piece.has_graph else attribution.OTHER
    return _CATEGORIES.get(piece.role or piece.category or "", otherwise)


@dataclass
class _Reach:
    """All the storages that one holder reaches, before shared ones are given to one owner."""

    name: str
    kind: str
    pieces: list[Piece]
    is_lower_bound: bool
    hidden: bool = False
    is_optimizer: bool = False
    is_outsider: bool = False

    def claim(self, piece: Piece, whole: Allocation) -> tuple[bool, bool, int]:
        """A rank for this holder's claim to a storage. The holder with the lowest one owns it.

        So a model owns its parameters, though an optimizer or a graph reaches them too.
        """
        borrowed = self.is_optimizer and piece.category in (PARAMETERS, references.GRADIENTS)
        is_part = piece.allocation.nbytes < whole.nbytes
        return self.hidden, is_part, 2 if piece.category == GRAPH else int(borrowed)


class _Search:
    def __init__(self, shell: Any, budget: int) -> None:
        self._namespace = notebook.namespace_of(shell)
        self._budget = budget
        self.reaches: list[_Reach] = []
        self.unfinished: list[str] = []
        self.known: set[Allocation] = set()

    def add(
        self, root: notebook.Root, *, only_new: bool = False, is_outsider: bool = False
    ) -> None:
        name, value, hidden = root
        # One huge variable may take half of what is left, so the later ones still get a look.
        walk = Walk(value, self._namespace, max(self._budget // 2, _FEWEST_STEPS))
        found = [_piece(each) for each in walk if not (only_new and each.allocation in self.known)]
        pieces = [each._replace(role=walk.of_model.get(each.allocation)) for each in found]
        self._budget -= walk.steps
        self.unfinished += [] if walk.finished else [name]
        if pieces:
            self.known.update(piece.allocation for piece in pieces)
            kind = "frames' locals" if name == notebook.TRACEBACK else type_name(value)
            is_short = walk.is_partly_hidden or not walk.finished
            is_optimizer = is_a(value, "torch.optim", "Optimizer")
            self.reaches.append(
                _Reach(name, kind, pieces, is_short, hidden, is_optimizer, is_outsider)
            )

    def add_strays(self) -> None:
        extents = sorted(set(true_extents(self.known).values()))

        def is_known(each: Allocation) -> bool:
            at = bisect.bisect_right(extents, each._replace(nbytes=2**62)) - 1
            return each in self.known or (at >= 0 and extents[at].contains(each))

        for name, tensors in find_strays(is_known).items():
            count = len(self.reaches)
            self.add(
                notebook.Root(name, Unnumbered(tensors), name == GARBAGE),
                only_new=True,
                is_outsider=name != GARBAGE,
            )
            for reach in self.reaches[count:]:
                reach.kind = "waits for gc.collect()" if name == GARBAGE else "outside the notebook"


def take_census(shell: Any, *, with_callers: bool = False, with_strays: bool = True) -> Census:
    """Finds the holders of all arrays.

    ``with_callers`` adds the variables of running functions. ``with_strays`` also searches the
    whole heap for tensors that no variable leads to.
    """
    with collector_paused():
        search = _Search(shell, BUDGET_STEPS)
        for root in notebook.roots(shell):
            search.add(root)
        for root in notebook.callers_variables() if with_callers or shell is None else ():
            search.add(root)
        # After an unfinished walk, the tensors that it missed would look as if they had no holder.
        if with_strays and not search.unfinished:
            search.add_strays()
        return _divide(search.reaches, tuple(search.unfinished))


def census_of_callers(shell: Any) -> Census:
    """Finds what the user's running functions hold, with a small budget, as they go on running."""
    with collector_paused():
        search = _Search(shell, _BUDGET_WHILE_RUNNING)
        # An outer function's names for things last longer than those of a layer's `forward`.
        for root in reversed(list(notebook.callers_variables())):
            search.add(root)
        return _divide(search.reaches, tuple(search.unfinished))


def _divide(reaches: list[_Reach], unfinished: tuple[str, ...]) -> Census:
    """Counts each storage under one of the holders that reach it."""
    extents = true_extents(piece.allocation for reach in reaches for piece in reach.pieces)
    claims: dict[Allocation, list[tuple[tuple[bool, bool, int], int]]] = defaultdict(list)
    for number, reach in enumerate(reaches):
        whole: dict[Allocation, Piece] = {}
        for piece in reach.pieces:
            if (extent := extents[piece.allocation]) not in whole:
                claims[extent].append((reach.claim(piece, extent), number))
                whole[extent] = piece._replace(allocation=extent)
        reach.pieces = list(whole.values())
    owners = {key: min(claimants)[1] for key, claimants in claims.items()}

    found: dict[str, list[Holder]] = {"holders": [], "outsiders": [], "mapped": []}
    only_hidden = Counter[str]()
    for number, reach in enumerate(reaches):
        for device in dict.fromkeys(piece.allocation.device for piece in reach.pieces):
            here = [piece for piece in reach.pieces if piece.allocation.device == device]
            own = tuple(piece for piece in here if owners[piece.allocation] == number)
            alone = [piece for piece in here if len(claims[piece.allocation]) == 1]
            others = {n: None for piece in own or here for _, n in claims[piece.allocation][:9]}
            shares = tuple(reaches[other].name for other in others if other != number)
            only_hidden[device] += _total(own) if reach.hidden else 0
            # Displaying a variable puts it in the output cache too; its own row says so.
            if own or not reach.hidden:
                words = _describe(reach, own or tuple(here))
                weights = frozenset(p.allocation.address for p in here if p.category == PARAMETERS)
                holder = Holder(
                    reach.name,
                    _total(own),
                    device,
                    _total(alone),
                    words,
                    shares,
                    reach.hidden,
                    own,
                    reach.is_lower_bound,
                    weights,
                )
                group = "outsiders" if reach.is_outsider else "holders"
                found["mapped" if device == MAPPED else group].append(holder)
    holders, outsiders, mapped = (
        tuple(sorted(each, key=lambda h: -h.bytes)) for each in found.values()
    )
    return Census(holders, unfinished, dict(only_hidden), outsiders, mapped)


def hidden_holders(shell: Any) -> list[str]:
    """The names of the notebook's hidden holders that reach any array."""
    hidden = (e for e in notebook.roots(shell) if e.hidden)
    namespace = notebook.namespace_of(shell)
    return [
        name for name, value, _ in hidden if any(True for _ in Walk(value, namespace, BUDGET_STEPS))
    ]


def find_array(shell: Any, holder: str, allocation: Allocation) -> Any:
    """The array in ``allocation`` that the named holder reaches now, or None if there is none."""
    for name, value, _ in notebook.roots(shell):
        if name == holder:
            for found in Walk(value, notebook.namespace_of(shell), math.inf):
                if allocation.contains(found.allocation):
                    return found.array
    return None


def _piece(found: Found) -> Piece:
    label = found.holding.label
    logical = found.holding.logical_bytes
    if logical is not None and logical < found.allocation.nbytes:
        label += f", a {format_bytes(logical)} view of a larger storage"
    is_slice = logical is not None and 2 * logical < found.allocation.nbytes
    has_graph = found.holding.node is not None
    return Piece(found.allocation, found.path, label, found.category, has_graph, is_slice)


def _total(pieces: Iterable[Piece]) -> int:
    return sum(piece.allocation.nbytes for piece in pieces)


def describe_pieces(pieces: tuple[Piece, ...]) -> str:
    """Words for what the pieces are, such as "parameters and gradients" or "3 storages"."""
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
    is_many = reach.is_outsider or reach.name in (GARBAGE, notebook.TRACEBACK)
    if itself := [piece for piece in reach.pieces if not (piece.path or is_many)]:
        return itself[0].label + (f" and its {describe_pieces(rest)}" if rest else "")
    if reach.name == notebook.TRACEBACK:
        largest = max(pieces, key=lambda piece: piece.allocation.nbytes)
        more = f" and {len(pieces) - 1:,} more" if pieces[1:] else ""
        return ("".join(largest.path).strip() or largest.label) + more
    return f"{reach.kind}: {describe_pieces(pieces)}"
