"""The card: a tensor's HTML, complete without scripts or a kernel."""

from __future__ import annotations

from dataclasses import dataclass

from nbtensor.core import markup
from nbtensor.core.excerpt import Excerpt, excerpt_text
from nbtensor.core.figure import Figure, figure_html
from nbtensor.core.layout_words import layout_rows
from nbtensor.core.markup import Image, escape, mono, muted, row, tag
from nbtensor.core.numbers import plural
from nbtensor.core.summary import Summary
from nbtensor.core.text import metadata_words, stat_pairs, tiny_values, type_text, value_writer


@dataclass(frozen=True)
class Card:
    """All that a card shows."""

    summary: Summary
    name: str | None = None
    message: str | None = None
    detail: str = "card"
    precision: int = 4
    excerpt: Excerpt | None = None
    histogram: Image | None = None
    # Whether the histogram rests on a sample.
    sampled: bool = False
    figure: Figure | None = None


def card_html(card: Card, classes: str = "") -> str:
    summary = card.summary
    name = card.name and tag("b", escape(card.name))
    findings = [
        markup.pill(finding.message, finding.severity, "nbt-finding")
        for finding in summary.findings
    ]
    message = card.message and tag("div", escape(card.message), "white-space:pre-wrap")
    if tiny := tiny_values(summary, card.excerpt, card.precision):
        metadata = " · ".join([type_text(summary), *metadata_words(summary, size=False)])
        line = row([name, tag("b", escape(tiny), markup.MONO), muted(metadata), *findings])
        sections = _sections(card, values=False) if card.detail == "open" else ""
        return markup.frame(line + (message or "") + sections, classes)

    heading = [name, mono(type_text(summary)), muted(" · ".join(metadata_words(summary)))]
    reason = summary.unreadable and tag("div", muted(summary.unreadable))
    if card.detail == "line":
        parts = [row([*heading, *_stats(card), *findings, reason]), message]
    else:
        parts = [
            row([*heading, *findings]),
            message,
            reason,
            row(_stats(card)),
            figure_html(card.figure, _coverage(card)) if card.figure else None,
            _sections(card),
        ]
    return markup.frame("".join(part for part in parts if part), classes)


def _stats(card: Card) -> list[str]:
    items = [
        tag("span", f"{muted(label)} {escape(markup.minus(value))}")
        for label, value in stat_pairs(card.summary, card.precision)
    ]
    if items and card.histogram:
        items.insert(1, markup.image(card.histogram, "histogram", "align-self:center"))
    if items and card.summary.unread:
        items.append(muted("of the part read"))
    return items


def _coverage(card: Card) -> str:
    read = card.summary.stats.count if card.summary.stats else 0
    if card.summary.unread:
        note = f"{read:,} of {read + card.summary.unread:,} values read"
    else:
        note = f"all {plural(read, 'value')} read"
    return note + ("; histogram sampled" if card.histogram and card.sampled else "")


def _sections(card: Card, *, values: bool = True) -> str:
    summary, contents = card.summary, {}
    if values and card.excerpt:
        text = excerpt_text(card.excerpt, value_writer(summary, card.precision))
        contents["values"] = markup.preformatted(text)
    if summary.placement:
        rows = [(label, escape(text)) for label, text in layout_rows(summary.placement)]
        contents["layout"] = markup.labelled_rows(rows)
    is_open = card.detail == "open"
    sections = (markup.section(*item, is_open=is_open) for item in contents.items())
    return row(sections, align="flex-start")
