"""The card: a tensor's HTML, complete without scripts or a kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from nbtensor.core import markup
from nbtensor.core.excerpt import Excerpt, Shown, values_text
from nbtensor.core.figure import Figure, figure_html
from nbtensor.core.layout_card import layout_html, layout_title
from nbtensor.core.markup import Image, escape, mono, muted, row, tag
from nbtensor.core.numbers import plural
from nbtensor.core.summary import Summary
from nbtensor.core.table import table_html
from nbtensor.core.text import metadata_words, stat_pairs, tiny_values, type_text, value_writer


class Section(NamedTuple):
    title: str
    html: str
    # For a section that the live view fills with a view of its own.
    classes: str = ""


@dataclass(frozen=True)
class Card:
    """All that a card shows."""

    summary: Summary
    name: str | None = None
    message: str | None = None
    detail: str = "card"
    precision: int = 4
    excerpt: Shown | None = None
    histogram: Image | None = None
    # Whether the histogram rests on a sample.
    sampled: bool = False
    figure: Figure | None = None
    # The tree of sequences, where it stands in for the figure.
    tree: str = ""
    sections: tuple[Section, ...] = ()


def card_html(card: Card, classes: str = "") -> str:
    summary = card.summary
    name = card.name and tag("b", escape(card.name))
    findings = [
        markup.pill(finding.message, finding.severity, "nbt-finding")
        for finding in summary.findings
    ]
    message = card.message and tag("div", escape(card.message), "white-space:pre-wrap")
    reason = summary.unreadable and tag("div", muted(summary.unreadable))
    details = row(map(muted, summary.details), style="font-size:12px;line-height:18px")
    heading = [name, mono(type_text(summary)), muted(" · ".join(metadata_words(summary)))]
    parts: list[str | None]
    if tiny := tiny_values(summary, card.excerpt, card.precision):
        metadata = " · ".join([type_text(summary), *metadata_words(summary, size=False)])
        line = row([name, tag("b", escape(tiny), markup.MONO), muted(metadata), *findings])
        parts = [line, message, reason, details, _gradient(card)]
        parts.append(_sections(card, values=False) if card.detail == "open" else None)
    elif card.detail == "line":
        parts = [row([*heading, *_stats(card), *findings, reason]), message]
    else:
        table = _table(card)
        parts = [
            row([*heading, *findings]),
            message,
            reason,
            row(_stats(card)),
            _gradient(card),
            details,
            figure_html(card.figure, _coverage(card)) if card.figure else card.tree or table,
            _sections(card, values=not table),
        ]
    return markup.frame("".join(part for part in parts if part), classes)


def labelled_stats(summary: Summary, precision: int) -> list[str]:
    return [
        tag("span", f"{muted(label)} {escape(markup.minus(value))}")
        for label, value in stat_pairs(summary, precision)
    ]


def _stats(card: Card) -> list[str]:
    items = labelled_stats(card.summary, card.precision)
    if items and card.histogram:
        items.insert(1, markup.image(card.histogram, "histogram", "align-self:center"))
    if items and card.summary.unread:
        items.append(muted("of the part read"))
    return items


def _gradient(card: Card) -> str:
    gradient = card.summary.gradient
    if gradient is None:
        return ""
    stats = labelled_stats(gradient, card.precision)
    layout = muted(gradient.layout) if gradient.layout != card.summary.layout else None
    note = gradient.unreadable or ("no finite value" if not stats else None)
    note = "of the part read" if gradient.unread else note
    return row([tag("i", "gradient", "opacity:.65"), layout, *stats, note and muted(note)])


def _table(card: Card) -> str:
    """Where the values are text, they are the picture."""
    excerpt = card.excerpt
    if not isinstance(excerpt, Excerpt) or (card.summary.stats and not card.summary.time_range):
        return ""
    return table_html(excerpt, card.summary.fields)


def _coverage(card: Card) -> str:
    read = card.summary.stats.count if card.summary.stats else 0
    sparse = card.summary.layout.startswith("sparse")
    if card.summary.unread:
        note = f"{read:,} of {read + card.summary.unread:,} values read"
    else:
        note = "all stored values read" if sparse else f"all {plural(read, 'value')} read"
    if card.histogram and (card.sampled or sparse):
        note += "; histogram" + " sampled" * card.sampled + " of those" * (sparse > card.sampled)
    return note


def _sections(card: Card, *, values: bool = True) -> str:
    summary, sections = card.summary, []
    if values and card.excerpt:
        text = values_text(card.excerpt, value_writer(summary, card.precision))
        sections.append(Section("values", markup.preformatted(text)))
    sections += card.sections
    if summary.placement:
        sections.append(Section(layout_title(summary.placement), layout_html(summary.placement)))
    is_open = card.detail == "open"
    return row((markup.section(*each, is_open=is_open) for each in sections), align="flex-start")
