"""The two anywidgets: one for each view, and the hub that serves every card of a kernel."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Any

import anywidget
import traitlets

from nbtensor.live.protocol import Json, Responder, answer


@cache
def _bundle() -> str:
    return resources.files("nbtensor").joinpath("static/nbtensor.js").read_text(encoding="utf-8")


class Channel(anywidget.AnyWidget):
    """Carries requests from the front end to ``handle``, and its replies back."""

    _esm = _bundle()
    # Set on the hub: the class of the cards that it brings to life.
    _token = traitlets.Unicode("").tag(sync=True)
    # Set on a view's own widget: the card that it shows.
    _card = traitlets.Unicode("").tag(sync=True)

    def __init__(self, handle: Callable[[Json], Json | None], **state: str) -> None:
        super().__init__(**state)
        self._handle: Callable[[Json], Json | None] | None = handle
        self.on_msg(self._receive)

    def _receive(self, _widget: object, message: Any, _buffers: object) -> None:
        if self._handle and isinstance(message, dict) and (reply := self._handle(message)):
            self.send(reply)

    def close(self) -> None:
        # ipywidgets leaves the layout behind, and the handler may hold a tensor.
        self._handle = None
        if self.comm is not None:
            self.layout.close()
        super().close()


def card_widget(card: str, find: Callable[[], Responder | None]) -> Channel:
    return Channel(lambda request: answer(request, lambda _: find()), _card=card)
