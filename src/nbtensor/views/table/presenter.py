"""The kernel's half of any live table: a collection, a watch, or two collections compared."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from nbtensor.core.errors import BadRequestError
from nbtensor.live.protocol import Children, Json, Responder, whole_numbers
from nbtensor.render.markup import stored_bytes
from nbtensor.render.table import Table, table_text_rows
from nbtensor.render.table_card import TableCard
from nbtensor.views.output import Bundle, live_bundle

if TYPE_CHECKING:
    from nbtensor.live.widgets import Channel

# The text and the HTML together, as a notebook file stores them; and a file of its own.
MOST_BYTES, _MOST_SAVED_BYTES = 60_000, 2**23
TEXT_ROWS, _MOST_TEXT_BYTES = 40, 12_000
_FINISH_STEP_SECONDS = 0.2
_ROW_BYTES = 300


class TablePresenter(ABC):
    """What a kind of table has to say about its rows."""

    done = True
    is_copy = False
    copy_bytes = 0

    @abstractmethod
    def listing(self) -> Table: ...

    @abstractmethod
    def child(self, number: int) -> Responder:
        """The view that a row opens into."""

    def code(self, number: int) -> str | None:
        """The Python that leads to a row."""
        return None

    def read_on(self, seconds: float) -> float:
        """Read what a time budget left, and say how far that has come."""
        return 1.0

    @abstractmethod
    def release_tensors(self) -> None:
        """Stop holding tensors, except as copies within the cache's budget."""


class TableResponder:
    def __init__(self, table: TablePresenter, card: TableCard) -> None:
        self._table, self._card = table, card
        self._new_card: str | None = None
        self._children, self._lock = Children(), threading.Lock()

    @property
    def nbytes(self) -> int:
        return _ROW_BYTES * len(self._card.listing.items) + self._table.copy_bytes

    def respond(self, method: str, params: Json) -> Json:
        methods: dict[str, Callable[[Json], Json]] = {
            "open": self._open,
            "nodes": self._nodes,
            "search": self._search,
            "code": lambda params: {"code": self._table.code(self._row(params.get("key")))},
            "child": partial(self._children.respond, lambda key: self._table.child(self._row(key))),
            "finish": self._finish,
        }
        if method not in methods:
            raise BadRequestError(f"this view has no method {method!r}")
        with self._lock:
            return methods[method](params)

    def _row(self, key: object) -> int:
        if not (str(key).isdecimal() and int(str(key)) < len(self._card.listing.items)):
            raise BadRequestError(f"this table has no row {key!r}")
        return int(str(key))

    def _open(self, _params: Json) -> Json:
        rows, unfinished = len(self._card.listing.items), not self._table.done
        return {"kind": "table", "card": self._new_card, "rows": rows, "unfinished": unfinished}

    def _nodes(self, params: Json) -> Json:
        place, start, _ = whole_numbers(params, "nodes", 3)
        if not self._card.has_gap(place, start):
            raise BadRequestError("these rows are no longer in the table")
        return {"html": self._card.page(place, start)}

    def _search(self, params: Json) -> Json:
        words, column, listing = (
            str(params.get("words", "")),
            params.get("column"),
            self._card.listing,
        )
        if column not in (None, *range(len(listing.columns) + 1)):
            raise BadRequestError(f"this table has no column {column!r}")
        if column is None and not words.strip():
            return {"html": self._card.usual_rows(MOST_BYTES)}
        numbers = listing.matching(words, column, descending=bool(params.get("descending")))
        return {"html": self._card.search(numbers)}

    def _finish(self, _params: Json) -> Json:
        share = self._table.read_on(_FINISH_STEP_SECONDS)
        if self._table.done:
            self._card = TableCard(self._table.listing())
            self._new_card = self._card.html("", MOST_BYTES)
        return {"progress": share, "done": self._table.done}


def table_text(listing: Table) -> str:
    rows = TEXT_ROWS
    while stored_bytes(text := table_text_rows(listing, rows)) > _MOST_TEXT_BYTES and rows:
        rows //= 2
    return text


def table_bundle(table: TablePresenter, *, html: bool, transport: str) -> Bundle:
    listing = table.listing()
    text = table_text(listing)
    if not html:
        return {"text/plain": text}
    card = TableCard(listing)
    room = _MOST_SAVED_BYTES if transport == "embedded" else MOST_BYTES - stored_bytes(text)
    render = partial(card.html, most_bytes=room)
    if transport in ("none", "embedded") or not listing.items:
        return {"text/plain": text, "text/html": render("")}
    table.release_tensors()
    return live_bundle(
        text, render, TableResponder(table, card), transport, holds_copy=table.is_copy
    )


class StillCard:
    """A row that opens into a card, with nothing more to ask for."""

    nbytes = 0

    def __init__(self, html: str) -> None:
        self._html = html

    def respond(self, method: str, params: Json) -> Json:
        return {"kind": "still", "card": self._html}


def table_widget(table: TablePresenter) -> Channel:
    from nbtensor.live.widgets import card_widget

    card = TableCard(table.listing())
    responder = TableResponder(table, card)
    return card_widget(table_text(card.listing), card.html("", MOST_BYTES), lambda: responder)
