"""The one way from a view to what IPython sends, over any transport."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from nbtensor.core.numbers import well_formed
from nbtensor.live.hub import hub
from nbtensor.live.offline import embedded
from nbtensor.live.protocol import Responder
from nbtensor.live.registry import registry
from nbtensor.render.markup import frame

if TYPE_CHECKING:
    from nbtensor.live.widgets import Channel

# How a responder keeps its tensors: as they are, as copies on the CPU, or by weak references.
Hold = Literal["strong", "copy", "weak"]


class Presenter(ABC):
    """One showing of a view, whose data has been read."""

    @property
    def copy_bytes(self) -> float:
        """What a copy of its tensors would take; infinite if there is to be none."""
        return math.inf

    @abstractmethod
    def text(self) -> str: ...

    @abstractmethod
    def card(self, *, in_own_file: bool = False) -> str:
        """The HTML inside the card's frame. In a file of its own, it may be larger."""

    def responder(self, hold: Hold) -> Responder | None:
        """What answers for the card that was just made; None if nothing in it can be live."""
        return None


class Bundle(NamedTuple):
    """Data by MIME type. Of a widget, Colab also wants its metadata, and marimo the widget."""

    data: dict[str, Any]
    metadata: dict[str, Any]
    widget: Channel | None = None


def deliver(presenter: Presenter, transport: str, *, html: bool) -> Bundle:
    """``transport`` is ``hub``, ``widget``, ``embedded`` or ``none``."""
    if not html:
        return Bundle({"text/plain": well_formed(presenter.text())}, {})
    content = presenter.card(in_own_file=transport == "embedded")
    text, card = well_formed(presenter.text()), frame(content)
    if transport == "embedded":
        if (responder := presenter.responder("strong")) and (answers := responder.saved_answers()):
            card = embedded(content, answers)
    elif transport != "none":
        copies = registry.has_room_for_copy(needed := presenter.copy_bytes)
        if responder := presenter.responder("copy" if copies else "weak"):
            key = registry.add(responder, holds_copy=copies and needed > 0)
            if transport == "widget":
                from nbtensor.live.widgets import displayed_widget

                widget = displayed_widget(text, card, lambda: registry.find(key))
                return Bundle(*widget._repr_mimebundle_(), widget)
            card = frame(content, hub.card_classes(key))
    return Bundle({"text/plain": text, "text/html": card}, {})


def own_widget(presenter: Presenter) -> Channel:
    """A widget that keeps its tensors until it is closed."""
    from nbtensor.live.widgets import kept_widget

    card, responder = frame(presenter.card()), presenter.responder("strong")
    return kept_widget(well_formed(presenter.text()), card, responder)
