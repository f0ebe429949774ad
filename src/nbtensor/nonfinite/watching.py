"""The listeners that follow NaN and infinities for a watch."""

from __future__ import annotations

import torch

from nbtensor.nonfinite.layers import LayerRecorder
from nbtensor.nonfinite.outcome import Outcome
from nbtensor.nonfinite.precision import PrecisionNotes
from nbtensor.nonfinite.provenance import Provenance
from nbtensor.nonfinite.records import RecordLog
from nbtensor.runtime.listeners import Listener
from nbtensor.runtime.observer import Observer


def listeners_of_a_watch(
    observer: Observer,
    model: torch.nn.Module | None,
    outcome: Outcome,
    log: RecordLog,
    *,
    stop: bool,
) -> list[Listener]:
    """They fill ``outcome``, and with a model also ``log``."""
    provenance = Provenance(observer, outcome, stop=stop)
    listeners: list[Listener] = [provenance]
    if model is not None:
        log.steps_to_keep = outcome.steps_of_origins
        # A layer is recorded before its output can stop the program.
        listeners.insert(0, LayerRecorder(model, observer, log, provenance))
        if log.keep_bytes:
            listeners.append(PrecisionNotes(log))
    return listeners
