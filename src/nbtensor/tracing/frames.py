"""The line of Python that an operator was called from."""

from __future__ import annotations

import linecache
import sys
import sysconfig
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import torch

from nbtensor.tracing.users_code import CELL_FILE

_MACHINERY = (Path(torch.__file__).parent, Path(__file__).parents[1])
# Above this lies the call of backward(), which is the line of no derivative.
STARTS_BACKWARD = "_engine_run_backward"
# A subclass, or a mode such as torch.set_default_device's, only passes a call on.
PASSES_ON = "__torch_function__"


class Site(NamedTuple):
    filename: str
    line: int

    def source(self, offset: int = 0) -> str:
        return linecache.getline(self.filename, self.line + offset).rstrip()

    def __str__(self) -> str:
        is_cell = CELL_FILE.search(self.filename)
        return (
            f"line {self.line} of a cell" if is_cell else f"{Path(self.filename).name}:{self.line}"
        )


@lru_cache(maxsize=4096)
def is_machinery(filename: str) -> bool:
    """torch, nbtensor and the standard library. A model's code counts, wherever it is installed."""
    path = Path(filename)
    is_standard = path.is_relative_to(sysconfig.get_path("stdlib")) and "-packages" not in filename
    return (
        is_standard or filename.startswith("<frozen") or any(map(path.is_relative_to, _MACHINERY))
    )


def calling_site(frame: FrameType | None) -> Site | None:
    """None in the backward pass, unless a hook or a custom function is running."""
    while frame and frame.f_code.co_name != STARTS_BACKWARD:
        if not (is_machinery(frame.f_code.co_filename) or frame.f_code.co_name == PASSES_ON):
            return Site(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None


def backward_roots(thread: int) -> Sequence[Any]:
    """The tensors on which that thread has called backward(). A device's hooks run on another."""
    frame, outermost = sys._current_frames().get(thread), None
    while frame:
        # Reentrant checkpointing calls it again, further in.
        outermost = frame if frame.f_code is torch.autograd.backward.__code__ else outermost
        frame = frame.f_back
    return outermost.f_locals["tensors"] if outermost else ()
