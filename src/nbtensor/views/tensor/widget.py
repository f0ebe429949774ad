"""A tensor's view as a widget that can be observed and updated."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import traitlets

from nbtensor.live.protocol import answer
from nbtensor.live.widgets import Channel
from nbtensor.views.tensor.responder import TensorResponder

# A tensor's text, its card, and what answers for it if it has a picture.
Showing = tuple[str, str, TensorResponder | None]


class TensorWidget(Channel):
    selection = traitlets.Unicode(
        "", help='What is shown, in numpy syntax, such as "[3, :, :]". It can be set.'
    ).tag(sync=True)
    clicked = traitlets.Any(
        None, help="The index of the value last clicked, with None on a reduced axis."
    ).tag(sync=True, from_json=lambda index, _: index and tuple(index))
    # The answer to "open". It is pushed, since a kernel that is running a loop answers nothing.
    _opening = traitlets.Any(None).tag(sync=True)

    def __init__(self, x: Any, show: Callable[[Any], Showing]) -> None:
        self._show = show
        self.text, card, self._responder = show(x)
        super().__init__(lambda request: answer(request, lambda _: self._responder), _card=card)
        self._opening = self._responder and self._responder.pushed_opening()

    def update(self, x: Any) -> None:
        """Show another tensor in place. If the shape is the same, axes and zoom stay."""
        self.text, card, responder = self._show(x)
        with self.hold_sync():
            self._responder, self._card = responder, card
            self._opening = responder and responder.pushed_opening()

    def close(self) -> None:
        self._responder = None
        super().close()
