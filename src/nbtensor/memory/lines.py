"""Notes which line runs when, so that an allocation's time gives its frames.

The profiler's own stacks trace every call of every library, and have no line for an operator
such as ``a + b``. This follows only code that might call an array library.
"""

from __future__ import annotations

import linecache
import re
import sys
import time
from array import array
from bisect import bisect_right
from types import CodeType, FrameType
from typing import Any

from nbtensor.tracing.users_code import is_users_file

MOST_LINES = 5_000_000
_PLUMBING = ("nbtensor", "IPython", "ipykernel", "contextlib", "_pytest", "pluggy")


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _cell_name(filename: str, shell: Any) -> str | None:
    if hasattr(shell.compile, "format_code_name"):
        label = shell.compile.format_code_name(filename)
        return label[1] if label else None
    # IPython 7 keeps the number only in the name.
    numbered = re.match(r"<ipython-input-(\d+)-", filename)
    return f"In[{numbered[1]}]" if numbered else None


def plain_frame(filename: str, line: int, name: str, shell: Any) -> dict[str, Any]:
    """A frame as snapshots have them. One in a notebook also gets its cell and its text."""
    frame: dict[str, Any] = {"filename": filename, "line": line, "name": name}
    if shell is not None and (cell := _cell_name(filename, shell)):
        frame["cell"] = cell
    if is_users_file(filename) and (source := linecache.getline(filename, line).strip()):
        frame["source"] = source
    return frame


class LineTracer:
    def __init__(self) -> None:
        self._times, self._nodes = array("q"), array("q")
        # A node is a line within the node of its caller. Node 0 is "nowhere".
        self._numbers: dict[tuple[int, CodeType, int], int] = {}
        self._wanted: dict[CodeType, bool] = {}
        self._outer: list[FrameType] = []
        self.active = False
        self.overflowed = False

    def start(self) -> None:
        """A debugger or a coverage tool that is tracing already is left alone."""
        if sys.gettrace() is not None:
            return
        self.active = True
        frame: FrameType | None = sys._getframe(1)
        while frame:
            if tracer := self._enter(frame):
                frame.f_trace = tracer
                self._outer.append(frame)
            frame = frame.f_back
        sys.settrace(self._enter)

    def stop(self) -> None:
        if sys.gettrace() == self._enter:
            sys.settrace(None)
        while self._outer:
            self._outer.pop().f_trace = None

    def _node(self, outer: int, frame: FrameType) -> int:
        key = (outer, frame.f_code, frame.f_lineno or 0)
        return self._numbers.setdefault(key, len(self._numbers) + 1)

    def _enter(self, frame: FrameType, *_: object) -> Any:
        code = frame.f_code
        wanted = self._wanted.get(code)
        if wanted is None:
            relevant = is_users_file(code.co_filename) or "torch" in frame.f_globals
            wanted = self._wanted[code] = relevant and _package(frame) not in (*_PLUMBING, "torch")
        if not wanted:
            return None
        callers, caller, outer = [], frame.f_back, 0
        while caller:
            if self._wanted.get(caller.f_code):
                callers.append(caller)
            caller = caller.f_back
        for caller in reversed(callers):
            outer = self._node(outer, caller)

        def follow(frame: FrameType, event: str, _: object) -> Any:
            if len(self._times) >= MOST_LINES:
                return self._overflow()
            self._nodes.append(outer if event == "return" else self._node(outer, frame))
            self._times.append(time.time_ns())
            return follow

        return follow

    def _overflow(self) -> None:
        self.overflowed = True
        self._nodes[-1] = 0
        self.stop()

    def node_at(self, time_ns: int) -> int:
        at = bisect_right(self._times, time_ns)
        return self._nodes[at - 1] if at else 0

    def stacks(self, shell: Any) -> list[list[dict[str, Any]]]:
        """The frames of each node, innermost first."""
        stacks: list[list[dict[str, Any]]] = [[]]
        for outer, code, line in self._numbers:
            stacks.append(
                [plain_frame(code.co_filename, line, code.co_name, shell), *stacks[outer]]
            )
        return stacks
