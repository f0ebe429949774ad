"""Turns a view into what IPython sends, over whichever transport is in use."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from nbtensor.core.files import write_atomically
from nbtensor.live import host
from nbtensor.live.hub import hub
from nbtensor.live.protocol import Responder
from nbtensor.live.registry import registry

Bundle = dict[str, Any]


class Output(ABC):
    """Something that shows itself in any host, with or without the extension."""

    _title = "nbtensor"

    @abstractmethod
    def _bundle(self, *, html: bool, transport: str = "none") -> Bundle: ...

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that needs no kernel or network."""
        from nbtensor.live.offline import offline_page

        html = self._bundle(html=True, transport="embedded")["text/html"]
        write_atomically(path, offline_page(self._title, html))

    def __repr__(self) -> str:
        return str(self._bundle(html=False)["text/plain"])

    def _repr_mimebundle_(self, **_: object) -> Bundle:
        return self._bundle(html=host.shows_html() or not host.shell(), transport=host.transport())


def live_bundle(
    text: str,
    render: Callable[[str], str],
    responder: Responder,
    transport: str,
    *,
    holds_copy: bool = False,
) -> Bundle:
    """``render`` makes the card, given the classes for its outer element."""
    key = registry.add(responder, holds_copy=holds_copy)
    if transport == "hub":
        return {"text/plain": text, "text/html": render(hub.card_classes(key))}
    from nbtensor.live.widgets import card_widget

    return card_widget(text, render(""), lambda: registry.find(key))._repr_mimebundle_()[0]
