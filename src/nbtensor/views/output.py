"""Turns a view into what IPython sends, over whichever transport is in use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from nbtensor.live.hub import hub
from nbtensor.live.protocol import Responder
from nbtensor.live.registry import registry

Bundle = dict[str, Any]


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
