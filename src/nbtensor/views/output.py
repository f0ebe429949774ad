"""Turns a view into what IPython sends, over whichever transport is in use."""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from nbtensor.core.atomic_write import write_atomically
from nbtensor.live import host
from nbtensor.live.hub import hub
from nbtensor.live.protocol import Json, Responder
from nbtensor.live.registry import registry

if TYPE_CHECKING:
    from nbtensor.live.widgets import Channel

Bundle = dict[str, Any]
# So that what two threads show does not interleave.
output_lock = threading.RLock()


class WidgetBundle(dict[str, Any]):
    """The bundle of a widget. Colab wants its metadata as well, and marimo the widget itself."""

    def __init__(self, widget: Channel) -> None:
        data, self.metadata = widget._repr_mimebundle_()
        self.widget = widget
        super().__init__(data)


def for_ipython(bundle: Bundle) -> Bundle | tuple[Bundle, Json]:
    return (dict(bundle), bundle.metadata) if isinstance(bundle, WidgetBundle) else bundle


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

    def _bundle_for_host(self) -> Bundle:
        return self._bundle(html=host.shows_html() or not host.shell(), transport=host.transport())

    def _repr_mimebundle_(self, **_: object) -> Bundle | tuple[Bundle, Json]:
        return for_ipython(self._bundle_for_host())

    def _display_(self) -> object:
        """What marimo shows."""
        import marimo

        bundle = self._bundle_for_host()
        if isinstance(bundle, WidgetBundle):
            return bundle.widget
        html = bundle["text/html"]
        # marimo runs a script only in a frame.
        return marimo.iframe(html) if html.endswith("</script>") else marimo.Html(html)


def display(output: Output) -> None:
    """Show it now. Unlike IPython's own call, this raises if it can't be made."""
    if host.current() is host.Host.MARIMO:
        import marimo

        marimo.output.append(output._display_())
        return
    import IPython.display

    bundle = output._bundle_for_host()
    with output_lock:
        IPython.display.display(dict(bundle), raw=True, metadata=getattr(bundle, "metadata", None))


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

    return WidgetBundle(card_widget(text, render(""), lambda: registry.find(key)))
