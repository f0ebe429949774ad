"""Assembles a tensor's card and text from a reading, within the size that a card may have."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace

from nbtensor.core.card import Card, card_html
from nbtensor.core.figure import Figure
from nbtensor.core.numbers import clip
from nbtensor.core.summary import Summary
from nbtensor.core.text import full_text, summary_line, tiny_values
from nbtensor.pictures import heatmap, histogram, line
from nbtensor.scan.lookup import read_excerpt
from nbtensor.scan.survey import Overview, Reading
from nbtensor.sources.base import Source

# The text and the HTML together, as a notebook file stores them.
MOST_BYTES = 32_000
_MOST_BYTES_WITHOUT_PICTURE = 18_000
# The colour bar, labels, caption and a transport's classes.
_AROUND_THE_PICTURE = 4_000
_LONGEST_NAME, _LONGEST_MESSAGE = 120, 600


@dataclass(frozen=True)
class Style:
    """How one view is shown: its own arguments, or else the options of the moment."""

    name: str | None
    message: str | None
    detail: str
    precision: int
    max_values: int
    colormap: str


def is_masked(summary: Summary) -> bool:
    return any(finding.kind == "mask" for finding in summary.findings)


def card_text(card: Card) -> str:
    words = {"name": card.name, "message": card.message}
    if card.detail == "line" and not tiny_values(card.summary, card.excerpt, card.precision):
        return summary_line(card.summary, precision=card.precision, **words)
    return full_text(card.summary, card.excerpt, precision=card.precision, **words)


def saved_bytes(card: Card) -> int:
    """Notebook files hold each line as a JSON string of its own, indented."""
    both = card_text(card) + card_html(card)
    return len(json.dumps(both)) + 11 * both.count("\n")


def text_card(source: Source, summary: Summary, style: Style) -> tuple[Card, int]:
    """A card without pictures, and its size. It shows fewer values if it must."""
    card = Card(
        summary,
        style.name and clip(style.name, _LONGEST_NAME),
        style.message and clip(style.message, _LONGEST_MESSAGE),
        style.detail,
        style.precision,
    )
    # Even the shortest values take four bytes, in the text and again in the HTML.
    max_values = min(style.max_values, _MOST_BYTES_WITHOUT_PICTURE // 6)
    while True:
        card = replace(card, excerpt=read_excerpt(source, max_values))
        size = saved_bytes(card)
        if size <= _MOST_BYTES_WITHOUT_PICTURE or not max_values:
            return card, size
        max_values = max_values * 2 // 3


def picture_card(source: Source, reading: Reading, style: Style) -> Card:
    card, size = text_card(source, reading.summary, style)
    overview = reading.overview
    if overview is None or tiny_values(card.summary, card.excerpt, card.precision):
        return card
    if overview.histogram:
        card = replace(card, histogram=histogram.draw(overview.histogram), sampled=overview.sampled)
    if style.detail == "line":
        return card
    room = (MOST_BYTES - size - _AROUND_THE_PICTURE) * 3 // 4
    return replace(card, figure=_figure(source, overview, card.summary, style.colormap, room))


def _figure(
    source: Source, overview: Overview, summary: Summary, colormap: str, most_bytes: int
) -> Figure:
    mosaic, tile, spread = overview.mosaic, overview.tile, overview.spread
    masked = is_masked(summary)
    if len(mosaic.shape) == 1:
        return line.draw(tile, mosaic.pool[0], spread, masked=masked)
    return heatmap.draw(
        mosaic, tile, spread, source.axes, masked=masked, colormap=colormap, most_bytes=most_bytes
    )
