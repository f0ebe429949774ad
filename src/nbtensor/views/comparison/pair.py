"""Two arrays compared: the outcome, and actual, expected and difference side by side."""

from __future__ import annotations

import threading
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from nbtensor.comparison import text as words
from nbtensor.comparison.pairs import ErrorCounts, PairResult
from nbtensor.core import mosaic, progress
from nbtensor.core.errors import BadRequestError, NbtensorError
from nbtensor.core.numbers import format_share
from nbtensor.core.options import options
from nbtensor.core.summary import Metadata
from nbtensor.live.offline import Answer, embedded
from nbtensor.live.protocol import Children, Json
from nbtensor.live.registry import registry
from nbtensor.pictures import bars
from nbtensor.render import markup
from nbtensor.render.card import Card, CardText
from nbtensor.render.figure import figure_html
from nbtensor.render.markup import escape, mono, muted, pill, row, tag
from nbtensor.scan.queries.differences import Difference
from nbtensor.scan.summaries.summarizer import Summarizer
from nbtensor.sources.base import Source
from nbtensor.views.output import Bundle, live_bundle
from nbtensor.views.progress_bar import progress_bar
from nbtensor.views.tensor.card import Style, overview_figure
from nbtensor.views.tensor.responder import TensorResponder

if TYPE_CHECKING:
    from nbtensor.live.widgets import Channel

_PANE_WIDTH, _PANE_BYTES = 208, 6000


def _sides(pair: PairResult) -> dict[str, Source]:
    """What can be drawn: nothing, if the two could not be compared."""
    a, b = pair.actual, pair.expected
    if not (a and b and a.printable and b.printable and pair.count > 1) or "NaT" in a.parts:
        return {}
    values = Difference(a.printable, b.printable, equal_nan=pair.tolerance.equal_nan)
    difference = Source(Metadata(shape=a.grid, dtype=values.dtype.name), a.grid, values)
    plain = (replace(each, lod=None, parts={}, gradient=None) for each in (a, b))
    return {"actual": next(plain), "expected": next(plain), "difference": difference}


def retained(pair: PairResult, *, copy: bool) -> PairResult:
    a, b = (each and each.detached(copy=copy) for each in (pair.actual, pair.expected))
    return replace(pair, actual=a, expected=b)


def copy_bytes(pair: PairResult) -> int:
    return sum(each.copy_bytes for each in (pair.actual, pair.expected) if each)


def figures_row(pair: PairResult) -> str:
    figures = words.figures(pair, options.precision)
    cells = [tag("span", f"{muted(name)} {escape(value)}") for name, value in figures]
    judged = muted(f"judged by {pair.tolerance}") if pair.mismatched is not None else None
    return row([*cells, judged])


def _errors_row(errors: ErrorCounts | None) -> str:
    if errors is None:
        return ""
    image = markup.image(bars.error_histogram(errors.passing, errors.failing), "errors")
    scale = tag("span", f"1e{errors.low} {image} 1e{errors.high}".replace("1e-", "1e−"))
    notes = ["of a sample"] if errors.sampled else []
    if errors.equal_share >= 0.005:
        notes.append(f"{format_share(round(errors.equal_share * 1e6), 10**6)} are equal")
    return row([muted("|error|"), scale, muted(", ".join(notes))])


def _heading(pair: PairResult, name: str) -> str:
    types = [words.type_words(each) for each in (pair.actual, pair.expected) if each]
    kinds = mono(" with ".join(dict.fromkeys(types)))
    findings = [
        each for each in words.outcome(pair) if (each.kind, each.severity) != ("dtype", "info")
    ]
    return row([tag("b", escape(name)), kinds, *(pill(f.message, f.severity) for f in findings)])


class PairResponder:
    """Its children are the three panes."""

    def __init__(self, pair: PairResult, *, is_copy: bool, name: str | None = None) -> None:
        """With a ``name`` it exists only live, and its card comes with the answer to ``open``."""
        self._pair, self._is_copy, self._name = pair, is_copy, name
        self._panes: dict[str, TensorResponder] = {}
        self._children, self._lock = Children(), threading.Lock()
        figures, sides = [], _sides(pair)
        with progress.steps(len(sides)) as step:
            for side, source in sides.items():
                with step(1):
                    figures.append(self._draw(side, source))
        places = [
            tag("div", f"{tag('span', muted(place), '', 'nbt-place')} {escape(values)}")
            for place, values in words.places(pair)
        ]
        panes = row(figures, "nbt-panes", "flex-start", "gap:2px 8px")
        parts = [figures_row(pair), *places, _errors_row(pair.errors), panes]
        self.content = _heading(pair, name or "compare") + "".join(parts)

    def _draw(self, side: str, source: Source) -> str:
        assert source.values
        width = mosaic.WIDTH if len(source.values.shape) == 1 else _PANE_WIDTH
        result = Summarizer(source, partial(mosaic.plan, width=width)).run().result()
        assert result.overview
        style = Style.of({})
        figure = overview_figure(source, result.overview, style.colormap, _PANE_BYTES)
        card = Card(CardText(result.summary), figure=figure)
        self._panes[side] = TensorResponder(source, result, card, style, is_copy=self._is_copy)
        title = tag("div", "actual − expected" if side == "difference" else side, "font-size:12px")
        return tag("div", title + figure_html(figure, ""), f"width:{width + 68}px;max-width:100%")

    @property
    def nbytes(self) -> int:
        # The difference reads the copies of the other two, and so counts them once.
        return self._panes["difference"].nbytes + 2**18 if self._panes else 4096

    def respond(self, method: str, params: Json) -> Json:
        with self._lock:
            if method == "open":
                return self._open()
            if method == "child" and params.get("key") in [*self._panes]:
                return self._children.respond(self._panes.__getitem__, params)
        raise BadRequestError(f"this view has no method {method!r}")

    def _open(self) -> Json:
        found = (self._pair.first, self._pair.worst)
        return {
            "kind": "comparison",
            "card": self._name and markup.frame(self.content),
            "panes": [*self._panes],
            "places": [*dict.fromkeys(each.inner for each in found if each)],
        }

    def saved_answers(self) -> list[Answer]:
        panes = [
            ("child", {"key": side, "method": "open", "params": {}}, pane.saved_opening())
            for side, pane in self._panes.items()
        ]
        return [("open", {}, self._open()), *panes]


def bundle(pair: PairResult, text: str, transport: str) -> Bundle:
    live = transport not in ("none", "embedded")
    copy = live and registry.has_room_for_copy(copy_bytes(pair))
    with progress_bar("drawing"):
        responder = PairResponder(retained(pair, copy=copy) if live else pair, is_copy=copy)
    render = partial(markup.frame, responder.content)
    if live and _sides(pair):
        return live_bundle(text, render, responder, transport, holds_copy=copy)
    html = embedded(render, responder.saved_answers()) if transport == "embedded" else render("")
    return {"text/plain": text, "text/html": html}


def widget(pair: PairResult) -> Channel:
    from nbtensor.live.widgets import card_widget

    responder = PairResponder(pair, is_copy=False)
    text = "\n".join(words.pair_lines(pair, options.precision))
    return card_widget(text, markup.frame(responder.content), lambda: responder)


def plot(pair: PairResult, ax: Any) -> Any:
    from nbtensor.views.tensor.plot import plot_source

    if not (sides := _sides(pair)):
        raise NbtensorError(f"there is nothing to plot: {words.outcome(pair)[0].message}")
    return plot_source(sides["difference"], Style.of({"name": "actual − expected"}), ax)
