"""Assembles a tensor's card and text from a scan's result, within the size that a card may have."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from nbtensor.core.excerpt import Excerpt, Shown, choose_ends, is_complete
from nbtensor.core.findings import next_step_of
from nbtensor.core.imaging import ImageAxes
from nbtensor.core.names import AxisNames
from nbtensor.core.numbers import clip, well_formed
from nbtensor.core.options import STYLE_OPTIONS, Default, options
from nbtensor.core.summary import Summary
from nbtensor.pictures import heatmap, histogram, images, line
from nbtensor.pictures.tints import Tints
from nbtensor.render import markup
from nbtensor.render.card import Card, CardText, Section, card_html, labelled_stats
from nbtensor.render.figure import Figure, figure_html
from nbtensor.render.number_grid import WIDE, numbers_listing, without_fill
from nbtensor.render.text import excerpt_writer, tiny_values
from nbtensor.render.values import Listing, excerpt_text
from nbtensor.scan.queries.lookup import excerpt_of, most_listed, read_excerpt
from nbtensor.scan.summaries.overview import Overview
from nbtensor.scan.summaries.summarizer import ScanResult
from nbtensor.sources.base import Source
from nbtensor.views.tensor import sequences
from nbtensor.views.tensor.stored_entries import entries_listing
from nbtensor.views.tensor.tokens import token_listing
from nbtensor.views.tensor.vocabulary import Vocabulary

# The text and the HTML together, as a notebook file stores them.
MOST_BYTES = 32_000
_MOST_BYTES_WITHOUT_PICTURE = 18_000
# A card that lists all its values may take more.
_MOST_LISTED_BYTES = 60_000
_PICTURE_BESIDE_BYTES = 8_000
_MOST_RECORDS = 10
# The colour bar, labels, caption and a transport's classes.
_AROUND_THE_PICTURE = 4_000
_SIDE_PICTURE_BYTES = 2_000
_SMALLEST_IMAGE = 16
_LONGEST_NAME = 120
_LONGEST_MESSAGE = 600


@dataclass(frozen=True)
class Style:
    """How one view is shown. What its arguments don't set comes from the current options."""

    name: str | None
    message: str | None
    detail: str
    precision: int
    max_values: int
    colormap: str
    names: AxisNames = field(default_factory=AxisNames)
    imaging: ImageAxes | None = None
    vocabulary: Vocabulary | None = None
    # Whether there is a picture even where the numbers or the tokens are listed.
    always_drawn: bool = False
    # The room for a line of numbers.
    line_characters: int = WIDE
    # Python that gives the tensor, and the library whose syntax that takes if it is not its own.
    code: str | None = None
    library: str | None = None
    # False for a tensor that was opened from another card, which has its own next step.
    offers_next_step: bool = False

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Style:
        """Builds a style from the keyword arguments that were ``given`` to a view."""
        words: Any = {
            key: given.get(key) and well_formed(str(given[key])) for key in ("name", "message")
        }
        if "tokenizer" in given:
            words["vocabulary"] = Vocabulary(given["tokenizer"])
        return cls(**words, **{key: given.get(key, getattr(options, key)) for key in STYLE_OPTIONS})


def saved_bytes(card: Card) -> int:
    """Returns the bytes that the text and HTML of ``card`` take in a notebook file."""
    return markup.stored_bytes(card.words.text + card_html(card))


def listing_of(
    source: Source, summary: Summary, style: Style, excerpt: Shown | None, max_values: int
) -> Listing | None:
    """Returns the tokens or the grid of numbers to show without a click.

    Returns None if the values are too many, are not numbers, or fit on one line.
    """
    if style.vocabulary:
        return token_listing(source, style.vocabulary, max_values)
    if not (isinstance(excerpt, Excerpt) and excerpt.values and excerpt.ends):
        return None
    if not excerpt.complete:
        return entries_listing(source, summary, style.precision, most_listed(source, max_values))
    if summary.stats is None or summary.time_range or style.imaging:
        return None
    is_line = len(source.axes.kept) < 2 or style.detail == "line"
    if is_line and not style.names.labels and tiny_values(summary, excerpt, style.precision):
        return None
    texts = list(map(excerpt_writer(summary, excerpt, style.precision), excerpt.values))
    tints = Tints(without_fill(excerpt.values, summary), style.colormap)
    return numbers_listing(
        excerpt,
        texts,
        summary,
        style.names,
        tints.draw,
        characters=style.line_characters,
        shares_width=_needs_picture(source, style) and style.line_characters == WIDE,
    )


def _needs_picture(source: Source, style: Style) -> bool:
    """Whether there are enough numbers for a picture beside them to be useful."""
    return math.prod(source.grid) > style.max_values and not style.vocabulary


def text_card(source: Source, summary: Summary, style: Style) -> tuple[Card, int]:
    """Returns a card without pictures, and its size in a notebook file.

    It has all that ``repr`` prints in full, however large that is. Any further values are dropped
    until the card fits its limit.
    """
    max_values = style.max_values
    is_whole = math.prod(source.grid) <= most_listed(source, max_values)
    if summary.fields and not is_whole:
        max_values = min(max_values, _MOST_RECORDS)
    # Even the shortest values take three bytes, in the text and again in the HTML.
    max_values = min(max_values, _MOST_LISTED_BYTES // 6)
    if style.vocabulary or style.imaging:
        # These stand in place of the numbers, so repr has no say in how many there are.
        max_values = int(max_values)
    while True:
        card = _card_with(source, summary, style, max_values)
        size = saved_bytes(card)
        is_owed = isinstance(max_values, Default) and (is_whole or card.words.listing)
        if is_owed or size <= _room_for(card, source, style) or not max_values:
            return card, size
        max_values = max_values * 2 // 3


def _room_for(card: Card, source: Source, style: Style) -> int:
    """Returns the most bytes that ``card`` may take before its pictures are added."""
    if card.words.listing and not style.vocabulary:
        return _MOST_LISTED_BYTES - _PICTURE_BESIDE_BYTES
    if card.words.listing and not (style.always_drawn or source.gradient):
        return MOST_BYTES - 500
    return _MOST_BYTES_WITHOUT_PICTURE


def _card_with(source: Source, summary: Summary, style: Style, max_values: int) -> Card:
    name = style.name and clip(style.name, _LONGEST_NAME)
    message = style.message and clip(style.message, _LONGEST_MESSAGE)
    excerpt = read_excerpt(source, max_values)
    listing = listing_of(source, summary, style, excerpt, max_values)
    words = CardText(summary, name, message, style.detail, style.precision, excerpt, listing)
    card = Card(words, next_step=next_step_of(summary) if style.offers_next_step else None)
    if not (source.codes and max_values):
        return card
    codes = excerpt_text(excerpt_of(source.codes, choose_ends(source.grid, max_values)), str)
    return replace(card, sections=(Section("codes", markup.preformatted(codes)),))


def picture_card(
    source: Source, result: ScanResult, style: Style, seconds: float | None = None
) -> Card:
    """Returns the complete card of ``source``, with the pictures that fit its size limit.

    ``seconds`` limits the time for drawing the sequences of a ragged tensor.
    """
    card, size = text_card(source, result.summary, style)
    overview = result.overview
    if overview is None or card.words.tiny:
        return card
    is_listed = card.words.listing and not (style.always_drawn or _needs_picture(source, style))
    # However much room all the values take, they leave the pictures theirs.
    has_all = is_complete(card.words.excerpt) or (card.words.listing and not style.vocabulary)
    spare = max(0, size - _MOST_BYTES_WITHOUT_PICTURE // 2) if has_all else 0
    if overview.histogram and not is_listed:
        card = replace(card, histogram=histogram.draw(overview.histogram), sampled=overview.sampled)
    if style.detail == "line":
        return card
    # What only adds to the main picture is left out of a card that has no room for it.
    for pictures in (True, False) if result.others or (source.lod and not is_listed) else ():
        fuller = _with_extras(card, source, result, style, seconds, pictures=pictures)
        room = MOST_BYTES - 1000 if fuller.tree or is_listed else _MOST_BYTES_WITHOUT_PICTURE + 3000
        if (size := saved_bytes(fuller)) <= room + spare or not pictures:
            card = fuller
            break
    if card.tree or is_listed:
        return card
    size -= spare
    labels = _picture_labels(source, style)
    label_bytes = sum(
        markup.stored_bytes(markup.escape(each[:14])) + 90 for each in labels[0] + labels[1]
    )
    if label_bytes > (MOST_BYTES - size) // 2:
        labels = ((), ())
        label_bytes = 0
    room = (MOST_BYTES - size - label_bytes - _AROUND_THE_PICTURE) * 3 // 4
    if style.imaging and source.values:
        figure = images.draw(source.values, style.imaging, overview.spread, style.colormap, room)
    else:
        figure = overview_figure(source, overview, style.colormap, room)
        if _has_colours_last(source.grid):
            figure = replace(figure, caption=f"for RGB, view(x, image=True); {figure.caption}")
    if result.summary.magnitude:
        figure = replace(figure, caption=f"magnitude; {figure.caption}")
    return replace(card, figure=replace(figure, labels=labels))


def _has_colours_last(shape: tuple[int, ...]) -> bool:
    """Heatmaps of its last two axes are mere strips."""
    if len(shape) not in (3, 4) or shape[-1] != 3:
        return False
    short, long = sorted(shape[-3:-1])
    return short >= max(_SMALLEST_IMAGE, long / 2)


def _picture_labels(source: Source, style: Style) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if len(source.axes.kept) != 2 or source.lod:
        return (), ()
    rows, columns = (style.names.labels.get(axis, ()) for axis in source.axes.kept)
    return rows, columns


def _with_extras(
    card: Card,
    source: Source,
    result: ScanResult,
    style: Style,
    seconds: float | None,
    *,
    pictures: bool,
) -> Card:
    """Returns ``card`` with the tree of sequences, the gradient and the complex parts added."""
    sections = list(card.sections)
    tree = ""
    if source.lod and result.overview:
        drawn = sequences.Sequences(source, result.overview, style.colormap, seconds)
        tree = drawn.tree(card.summary) if pictures else drawn.folded()
        if not (pictures and sequences.is_small(source)):
            sections = [Section("sequences", tree), *sections]
            tree = ""
    for name, other in result.others.items():
        if other.overview is None:
            continue
        html = (
            "" if name == "gradient" else markup.row(labelled_stats(other.summary, style.precision))
        )
        part = source.gradient if name == "gradient" else source.part(name)
        is_few = math.prod(source.grid) <= style.max_values
        if pictures and card.words.listing and is_few and not style.vocabulary and part:
            excerpt = read_excerpt(part, style.max_values)
            listing = listing_of(part, other.summary, style, excerpt, 0)
            html += listing.html if listing else ""
        elif pictures:
            figure = overview_figure(source, other.overview, style.colormap, _SIDE_PICTURE_BYTES)
            html += figure_html(figure, "")
        sections.append(Section(name, markup.tag("div", html), f"nbt-child-{name}"))
    return replace(card, sections=tuple(sections), tree=tree)


def overview_figure(source: Source, overview: Overview, colormap: str, most_bytes: int) -> Figure:
    """Draws ``overview`` as a line or as heatmaps of at most ``most_bytes``."""
    mosaic = overview.mosaic
    tile = overview.tile
    spread = overview.spread
    if len(mosaic.shape) == 1:
        return line.draw(tile, mosaic.pool[0], spread)
    return heatmap.draw(
        mosaic,
        tile,
        spread,
        source.axes,
        source.metadata.dims,
        colormap=colormap,
        most_bytes=most_bytes,
    )
