"""The values that a small collection shows in its rows, so that it reads like its repr."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nbtensor.containers.collection_scan import FEW_ITEMS, Entry
from nbtensor.containers.leaves import Path, is_numbers
from nbtensor.render import markup
from nbtensor.render.figure import figure_html
from nbtensor.render.values import Listing
from nbtensor.scan.queries.lookup import read_excerpt
from nbtensor.scan.summaries.summarizer import Summarizer
from nbtensor.sources import describe
from nbtensor.sources.base import Source
from nbtensor.sources.described import Described
from nbtensor.sources.scalar_lists import stacked_scalars
from nbtensor.views.tensor.card import Style, listing_of, overview_figure, text_card

_MOST_BYTES = 32_000
_TOKENS = re.compile(
    r"(?<!type_)(?<!position_)(?<!word_)ids|labels|indices|sequences|tokens|logits|scores"
)


class Listings:
    def __init__(self, style: Style) -> None:
        self._style = replace(style, name=None, message=None, detail="card")
        self._curves: set[str] = set()
        # The paths at which the collection has a list, and the table an array.
        self.made: set[str] = set()

    def as_array(self, path: Path, x: Any) -> Any:
        """A list of scalars is one row, and so is a list of token ids."""
        if (array := stacked_scalars(x)) is not None:
            self._curves.add(path.label)
        elif self._style.vocabulary and _TOKENS.search(path.label) and x and is_numbers(x):
            array = Described(describe(x))
        if array is not None:
            self.made.add(path.label)
        return array

    def of(self, entries: Sequence[Entry]) -> dict[int, Listing]:
        listings, room = {}, _MOST_BYTES
        for number, entry in enumerate(entries):
            listing = (
                self._listing(entry, among_few=len(entries) <= FEW_ITEMS) if room > 0 else None
            )
            if listing and (room := room - markup.stored_bytes("".join(listing))) > 0:
                listings[number] = listing
        return listings

    def _listing(self, entry: Entry, *, among_few: bool) -> Listing | None:
        source, summary, style = entry.source, entry.summary, self._style
        if not (source and summary and entry.is_read and not summary.unreadable) or source.is_lazy:
            return None
        if entry.path in self._curves:
            return self._curve(source)
        if style.vocabulary and _TOKENS.search(entry.path):
            return listing_of(source, summary, style, None, style.max_values)
        if not among_few or math.prod(source.grid) > style.max_values:
            return None
        style = replace(style, vocabulary=None)
        if listing := listing_of(source, summary, style, read_excerpt(source, style.max_values), 0):
            return listing
        words = text_card(source, summary, style)[0].words
        if words.tiny:
            return Listing(words.tiny, words.tiny_html)
        return Listing(words.values, markup.preformatted(words.values)) if words.values else None

    def _curve(self, source: Source) -> Listing | None:
        result = Summarizer(source).run().result()
        if result.overview is None:
            return None
        figure = overview_figure(source, result.overview, self._style.colormap, _MOST_BYTES)
        values = text_card(source, result.summary, self._style)[0].words.values
        return Listing(values or "", figure_html(figure, ""))
