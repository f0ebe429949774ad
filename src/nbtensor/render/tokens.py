"""Token ids as their tokens, and logits as the likeliest tokens at each position."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from nbtensor.core.numbers import clip, format_number
from nbtensor.render.markup import MONO, TRACK, escape, muted, row, tag
from nbtensor.render.number_grid import TITLE, table_html, tint
from nbtensor.render.values import Listing

GAP = "…"
_CHIP = (
    f"{MONO};line-height:15px;padding:1px 5px;border-radius:4px;white-space:pre;text-align:center"
)


class Token(NamedTuple):
    id: int
    # None if the tokenizer has none for this id.
    text: str | None

    @property
    def shown(self) -> str:
        if self.text is None:
            return "–" if self.id < 0 else "?"
        visible = "".join(c if c.isprintable() else repr(c)[1:-1] for c in self.text)
        return clip(visible, 24) if visible.strip() else "␣" * min(8, len(visible))


class Sentence(NamedTuple):
    """None stands for the tokens that are left out."""

    place: str
    tokens: Sequence[Token | None]


class Prediction(NamedTuple):
    place: str
    # With their probabilities. Empty if the scores give none, for the reason in ``note``.
    likeliest: Sequence[tuple[Token, float]]
    note: str = ""


def sentences_listing(sentences: Sequence[Sentence | None]) -> Listing:
    lines, rows = [], []
    for each in sentences:
        place, tokens = each or (GAP, ())
        lines.append(" ".join([place, *(t.shown if t else GAP for t in tokens)]).lstrip())
        chips = row(map(_chip, tokens), "", "center", "gap:3px")
        title = tag("span", escape(place), f"{MONO};opacity:.6;white-space:pre") if place else ""
        rows.append(tag("div", f"{title} {chips}", "display:flex;gap:8px;margin:3px 0"))
    return Listing("\n".join(lines), tag("div", "".join(rows), "", "nbt-tokens"))


def _chip(token: Token | None) -> str:
    if token is None:
        return muted(GAP)
    number = tag("div", str(token.id), "font-size:10px;line-height:12px;opacity:.6")
    look = f"background-color:{TRACK}" if token.text is not None else "opacity:.5"
    return tag("div", f"{escape(token.shown)} {number}", f"{_CHIP};{look}")


def predictions_listing(predictions: Sequence[Prediction | None]) -> Listing:
    lines, rows = [], []
    for each in predictions:
        place, likeliest, note = each or (GAP, (), "")
        words = [(token.shown, f"{format_number(100 * p, 2)}%", p) for token, p in likeliest]
        lines.append(f"{place}  {note}{', '.join(f'{t} {share}' for t, share, _ in words)}".strip())
        cells = [
            tag("td", f"{escape(text)} {muted(share)}", f"padding:1px 8px;text-align:left{tint(p)}")
            for text, share, p in words
        ]
        remark = [tag("td", escape(note), "padding:1px 8px;color:#ec4076")] if note else []
        rows.append(" ".join([tag("th", escape(place), TITLE), *cells, *remark]))
    return Listing("\n".join(lines), tag("div", table_html(rows), "", "nbt-tokens"))
