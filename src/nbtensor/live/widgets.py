"""The two anywidgets: one for each view, and the hub that serves every card of a kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import anywidget
import traitlets

from nbtensor.live.messages import Json
from nbtensor.live.offline import bundle
from nbtensor.live.protocol import Responder, answer


class Channel(anywidget.AnyWidget):
    """Carries requests from the front end to ``handle``, and its replies back."""

    _esm = bundle()
    # Set on the hub: the class of the cards that it brings to life.
    _token = traitlets.Unicode("").tag(sync=True)
    # Set on a view's own widget: the card that it shows.
    _card = traitlets.Unicode("").tag(sync=True)

    text = "nbtensor's hub"

    def __init__(self, handle: Callable[[Json], Json | None], **state: str) -> None:
        super().__init__(**state)
        self._handle: Callable[[Json], Json | None] | None = handle
        self.on_msg(self._receive)

    def _receive(self, _widget: object, message: Any, _buffers: object) -> None:
        if self._handle and isinstance(message, dict) and (reply := self._handle(message)):
            self.send(reply)

    def __repr__(self) -> str:
        return self.text

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """The card goes along, for wherever the widget can't be shown."""
        data, metadata = super()._repr_mimebundle_() or ({}, {})
        return {**data, "text/html": self._card}, metadata

    def close(self) -> None:
        # ipywidgets leaves the layout behind, and the handler may hold a tensor.
        self._handle = None
        if self.comm is not None:
            self.layout.close()
        super().close()


def card_widget(text: str, card: str, find: Callable[[], Responder | None]) -> Channel:
    widget = Channel(lambda request: answer(request, lambda _: find()), _card=card)
    widget.text = text
    return widget
