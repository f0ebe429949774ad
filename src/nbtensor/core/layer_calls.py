"""Where in a run a kept tensor came from."""

from __future__ import annotations

from typing import NamedTuple


class LayerCall(NamedTuple):
    # The module's class.
    kind: str
    phase: str
    step: int
