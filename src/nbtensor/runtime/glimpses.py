"""Follows the operators of a forward pass and its loss for a while, and changes no setting."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable

import torch

from nbtensor.core.blocks import Undo
from nbtensor.core.coverage import Coverage
from nbtensor.runtime.listeners import Listener, OperatorCall
from nbtensor.runtime.operators import ThreadOperators
from nbtensor.torch_internals.autograd import in_backward


def is_for_a_derivative(call: OperatorCall) -> bool:
    """Whether `autograd.grad` runs it. What that starts from need not be a loss."""
    caller = call.frame.f_back
    return bool(caller and caller.f_code is torch.autograd.grad.__code__)


class Glimpse:
    """Tells one listener of each operator that has run, but for those of `backward()`.

    Compiled code stays compiled, so the operators inside it are not seen.
    """

    def __init__(
        self, listener: Listener, coverage: Coverage, fail: Callable[[Exception], None]
    ) -> None:
        self.coverage = coverage
        self._listener = listener
        self._fail = fail
        self._undo = Undo()
        self._began_in_inference_mode = False
        self._is_wanted = False
        self._thread = threading.get_ident()

    def begin(self) -> bool:
        """Returns whether it could. Call it on the block's own thread, outside a backward pass."""
        operators = ThreadOperators.of_this_thread()
        if not self._undo and operators.can_join_midway:
            self._thread = threading.get_ident()
            self._began_in_inference_mode = torch.is_inference_mode_enabled()
            operators.add(self, self._undo, is_exhaustive=False)
        self._is_wanted = bool(self._undo)
        return self._is_wanted

    def pause(self) -> None:
        """Tell of nothing more. This may be called anywhere."""
        self._is_wanted = False

    def end_if_paused(self) -> None:
        """Call it where `begin` may be called."""
        # Inference mode puts torch's flag for dispatch modes back as it found it.
        is_deeper = torch.is_inference_mode_enabled() and not self._began_in_inference_mode
        if not (self._is_wanted or is_deeper):
            self._undo.run()

    def end(self) -> None:
        """For good. It lets go of its listener, which holds it and the model in a cycle."""
        self._is_wanted = False
        self._listener = Listener()
        self._undo.run()

    def before_operator(self, call: OperatorCall) -> None: ...

    def after_operator(self, call: OperatorCall, result: object) -> None:
        if not self._is_wanted:
            return
        if in_backward():
            if threading.get_ident() != self._thread:
                # A device's own thread runs its backward pass, with none of the caller's frames.
                call = call._replace(frame=sys._current_frames().get(self._thread, call.frame))
            if not is_for_a_derivative(call):
                return
        try:
            self._listener.after_operator(call, result)
        except Exception as error:
            self._is_wanted = False
            self._fail(error)

    def on_operator_error(self, call: OperatorCall, error: Exception) -> None: ...
