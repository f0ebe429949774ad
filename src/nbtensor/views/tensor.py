"""The view of one tensor."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from nbtensor.core.card import card_html
from nbtensor.core.options import check, options, suggest
from nbtensor.live import host
from nbtensor.sources import describe
from nbtensor.views.output import CAN_LIVE, Bundle, live_bundle

if TYPE_CHECKING:
    from anywidget import AnyWidget

    from nbtensor.views.tensor_card import Style

_STYLE_OPTIONS = ("detail", "precision", "max_values", "colormap")


class View:
    """A tensor, ready to display. It holds the tensor, and reads it each time it is shown."""

    def __init__(
        self,
        x: Any,
        *,
        name: str | None = None,
        message: str | None = None,
        lod: Any = None,
        lengths: Any = None,
        **style: Any,
    ) -> None:
        self._x = x
        self._name, self._message = (None if s is None else str(s) for s in (name, message))
        for option in style.keys() - _STYLE_OPTIONS:
            hint = suggest(option, [*_STYLE_OPTIONS, "name", "message", "lod", "lengths"])
            raise TypeError(f"a view takes no argument {option!r}. {hint}")
        self._given = {option: value for option, value in style.items() if value is not None}
        for option, value in self._given.items():
            check(option, value)
        # What is no tensor, or no valid LoD, is refused here and not when the view is displayed.
        self._lod = None
        source = describe(x, lod=lod, lengths=lengths)
        if source.lod and not (lod is None and lengths is None):
            self._lod = source.lod.levels

    def widget(self) -> AnyWidget:
        """The live view as an anywidget. It keeps the tensor's memory until it is closed."""
        from nbtensor.live.widgets import card_widget
        from nbtensor.scan.survey import Survey
        from nbtensor.views.tensor_card import card_text, picture_card
        from nbtensor.views.tensor_live import TensorResponder, can_live

        source, style = describe(self._x, lod=self._lod), self._style()
        reading = Survey(source).run().reading()
        card = picture_card(source, reading, style)
        if not can_live(card):
            return card_widget(card_text(card), card_html(card), lambda: None)
        responder = TensorResponder(source, reading, card, style, is_copy=False)
        return card_widget(card_text(card), card_html(card, CAN_LIVE), lambda: responder)

    def __repr__(self) -> str:
        return str(self._bundle(html=False)["text/plain"])

    def _repr_mimebundle_(self, **_: object) -> Bundle:
        return self._bundle(html=host.shows_html() or not host.shell(), transport=host.transport())

    def _style(self) -> Style:
        from nbtensor.views.tensor_card import Style

        chosen = {name: self._given.get(name, getattr(options, name)) for name in _STYLE_OPTIONS}
        return Style(self._name, self._message, **chosen)

    def _bundle(
        self, *, html: bool, transport: str = "none", seconds: float | None = None
    ) -> Bundle:
        from nbtensor.live.registry import registry
        from nbtensor.scan.survey import Survey
        from nbtensor.views.tensor_card import card_text, picture_card, text_card
        from nbtensor.views.tensor_live import TensorResponder, can_live

        source, style = describe(self._x, lod=self._lod), self._style()
        reading = Survey(source).run(seconds).reading()
        if not html:
            return {"text/plain": card_text(text_card(source, reading.summary, style)[0])}
        card = picture_card(source, reading, style, seconds and seconds / 4)
        if transport == "none" or not can_live(card):
            return {"text/plain": card_text(card), "text/html": card_html(card)}
        copy = registry.has_room_for_copy(source.copy_bytes)
        responder = TensorResponder(source.retain(copy=copy), reading, card, style, is_copy=copy)
        render = partial(card_html, card)
        return live_bundle(card_text(card), render, responder, transport, holds_copy=copy)
