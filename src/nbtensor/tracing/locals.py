"""The local variables of running functions, read without keeping them alive."""

from __future__ import annotations

import inspect
from types import FrameType
from typing import Any


def locals_of(frame: FrameType) -> dict[str, Any]:
    """Empty for a module's frame. Before Python 3.13, reading them leaves a copy on the frame."""
    if not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        return {}
    copy = frame.f_locals
    variables = dict(copy)
    if type(copy) is dict:
        copy.clear()
    return variables
