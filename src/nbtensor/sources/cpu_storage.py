"""Strided CPU memory, read in place."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Hashable
from types import SimpleNamespace
from typing import Any

import numpy as np

from nbtensor.core.axes import Axes, Box
from nbtensor.core.errors import DataGoneError
from nbtensor.core.layout import Placement
from nbtensor.sources.values import Array, Memory, Values

# The address and size of the memory that an object owns.
Locate = Callable[[Any], tuple[int, int]]


class Strided(Memory):
    """Values at a known place in memory that some object owns."""

    def __init__(self, owner: Any, placement: Placement, dtype: np.dtype[Any]) -> None:
        axes = Axes.of(placement.shape)
        self.shape = axes.squeeze(placement.shape, scalar=1)
        self.strides = axes.squeeze(placement.strides, scalar=placement.itemsize)
        self.dtype = dtype
        self.placement = placement
        self._owner: Callable[[], Any] = lambda: owner
        self._end = placement.span[1] if self.size else 0

    def owner(self, nbytes: Callable[[Any], int]) -> Any:
        """The owner, checked afresh: a storage can be freed or shrunk between two reads."""
        owner = self._owner()
        if owner is None or nbytes(owner) < self._end:
            raise DataGoneError("the tensor's memory has been freed")
        return owner

    @property
    def identity(self) -> Hashable:
        return id(self._owner()), self.placement, self.dtype

    def weakly_held(self) -> Values:
        twin = copy.copy(self)
        twin._owner = weakref.ref(self._owner())
        return twin


class CpuStorage(Strided):
    """Reads by address, since ``Tensor.numpy()`` would make the storage non-resizable for good."""

    def __init__(
        self, owner: Any, locate: Locate, placement: Placement, dtype: np.dtype[Any]
    ) -> None:
        super().__init__(owner, placement, dtype)
        self._locate = locate

    def read(self, box: Box) -> Array:
        if not self.size:
            return np.empty(self.shape, self.dtype)[box]
        owner = self.owner(lambda owner: self._locate(owner)[1])
        interface = {
            "version": 3,
            "data": (self._locate(owner)[0] + self.placement.offset, True),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": f"|V{self.dtype.itemsize}",
        }
        raw = np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))
        return raw.view(self.dtype)[box]
