"""Finds gradients that are used or clipped while they still have a loss scaler's factor."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from nbtensor.core.finding_kinds.loops import ScaledGradients
from nbtensor.runtime.frames import Site, at, calling_site
from nbtensor.runtime.listeners import OperatorCall
from nbtensor.torch_internals.scaler import (
    factor_of,
    optimizers_of,
    scaler_running_in,
    unscales_by_itself,
)
from nbtensor.training.loop.notes import Note
from nbtensor.training.loop.suspicions import Suspicion


class Scaling:
    """It is made anew for each step that is checked, and speaks of its first update."""

    def __init__(self) -> None:
        self._products: dict[Note, Any] = {}
        # The one that has scaled the latest loss.
        self._scaler: Any = None
        self._clipped_at: Site | None = None
        # Whether the gradients have shrunk as they would in a clipping that comes too early.
        self.has_shrunk = False

    def follow(self, call: OperatorCall, note: Note | None) -> None:
        clips = call.frame.f_globals.get("__name__") == "torch.nn.utils.clip_grad"
        if note and call.operator.name == "mul" and (scaler := scaler_running_in(call.frame)):
            self._products[note] = scaler
        elif clips and self._scaler and not optimizers_of(self._scaler):
            self._clipped_at = calling_site(call.frame)

    def note_loss(self, root: Note | None) -> None:
        self._scaler = self._products.get(root) if root else None

    def faults(self, optimizer: Any, share_left: float) -> Iterator[Suspicion]:
        """``share_left`` is the gradients' size at the update, over that after backward."""
        scaler, self._scaler = self._scaler, None
        factor = factor_of(scaler)
        if factor is None or (scale := float(factor)) < ScaledGradients.SMALLEST_SCALE:
            return
        if not optimizers_of(scaler):
            if share_left == 1:
                yield Suspicion(ScaledGradients.stepped(scale=scale), is_sure=True)
            return
        by_clipping = share_left * (1 if unscales_by_itself(optimizer) else scale)
        # A limit that is multiplied by the scale clips as little as it should.
        self.has_shrunk = 0 < by_clipping < 1 / math.sqrt(scale)
        if self._clipped_at and self.has_shrunk:
            yield Suspicion(ScaledGradients.clipped(scale=scale, **at(self._clipped_at)))
