"""Notices when a GPU may compute float32 products in TF32, which has float16's digits."""

from __future__ import annotations

from typing import Any

import torch

from nbtensor.nonfinite.records import RecordLog
from nbtensor.runtime.listeners import Level, Listener, OperatorCall
from nbtensor.torch_internals.switches import unseen

_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "addbmm")
# By operator, the family whose setting it follows.
_FAMILIES = {"convolution": "conv", "cudnn_rnn": "rnn"} | dict.fromkeys(_PRODUCTS, "matmul")
_FIRST_WITH_TF32 = (8, 0)


class PrecisionNotes(Listener):
    level = Level.OPERATORS
    reads_values = False

    def __init__(self, log: RecordLog) -> None:
        self._log = log

    def after_operator(self, call: OperatorCall, result: Any) -> None:
        if not self._log.is_after_tf32 and (family := _FAMILIES.get(call.operator.name)):
            self._log.is_after_tf32 = _may_use_tf32(family, call.arguments[0])


@unseen
def _may_use_tf32(family: str, x: torch.Tensor) -> bool:
    if not (x.is_cuda and x.dtype == torch.float32):
        return False
    return torch.cuda.get_device_capability(x.device) >= _FIRST_WITH_TF32 and _is_allowed(family)


def _is_allowed(family: str) -> bool:
    backend: Any = torch.backends.cuda if family == "matmul" else torch.backends.cudnn
    settings = getattr(backend, family, backend)
    # Since torch 2.9, the older flag refuses to be read once the newer setting has been used.
    if hasattr(settings, "fp32_precision"):
        return bool(settings.fp32_precision == "tf32")
    return bool(settings.allow_tf32)
