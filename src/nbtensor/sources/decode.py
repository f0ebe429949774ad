"""Turns stored elements into numbers that numpy reduces quickly."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from nbtensor.core.axes import Box
from nbtensor.sources.base import Array, Derived, Values

if TYPE_CHECKING:
    import torch


class Mapped(Derived):
    """An elementwise function of other values."""

    def __init__(
        self,
        inner: Values,
        function: Callable[[Array], Array],
        device_function: Callable[[torch.Tensor], torch.Tensor] | None = None,
    ) -> None:
        super().__init__(inner)
        self._function, self._device_function = function, device_function
        self.dtype = function(np.zeros(1, inner.dtype)).dtype

    def read(self, box: Box) -> Array:
        with np.errstate(all="ignore"):
            return self._function(self.inner.read(box))

    @property
    def on_device(self) -> bool:
        return self._device_function is not None and self.inner.on_device

    def read_on_device(self, box: Box) -> torch.Tensor:
        assert self._device_function
        return self._device_function(self.inner.read_on_device(box))


@cache
def _table(dtype: np.dtype[Any]) -> Array:
    """The float32 value of every bit pattern of a narrow type."""
    codes = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}")
    with np.errstate(all="ignore"):
        return codes.view(dtype).astype(np.float32)


def _look_up(block: Array) -> Array:
    # Gather in memory order, so the scan of a transposed tensor needs no second copy.
    order = np.argsort([-abs(stride) for stride in block.strides], kind="stable")
    codes = block.view(f"u{block.dtype.itemsize}").transpose(order)
    return _table(block.dtype).take(codes, mode="wrap").transpose(np.argsort(order))


def _widen_bfloat16(block: Array) -> Array:
    wide = block.view(np.uint16).astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)


def decoded(stored: Values) -> Values:
    """Real numbers as bool, a native integer, or float32 or wider."""
    dtype = stored.dtype
    if not dtype.isnative:
        native = dtype.newbyteorder("=")
        return decoded(Mapped(stored, lambda block: block.astype(native)))
    if dtype.name == "bfloat16":
        return Mapped(stored, _widen_bfloat16, lambda block: block.float())
    if dtype.name.startswith("float") and dtype.itemsize <= 2:
        return Mapped(stored, _look_up, lambda block: block.float())
    return stored
