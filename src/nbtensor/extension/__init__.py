"""IPython's formatters and magics."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any
from weakref import WeakKeyDictionary

from nbtensor.extension import formatters, magics
from nbtensor.live.hub import hub
from nbtensor.live.registry import registry

_undo: WeakKeyDictionary[Any, ExitStack] = WeakKeyDictionary()


def load(shell: Any) -> None:
    if shell not in _undo:
        undo = _undo[shell] = ExitStack()
        formatters.install(shell, undo)
        magics.install(shell, undo)


def unload(shell: Any) -> None:
    """Put back what was there before, and drop the host copies."""
    if shell in _undo:
        _undo.pop(shell).close()
        hub.close()
        registry.clear()
