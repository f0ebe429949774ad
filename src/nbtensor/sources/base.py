"""The protocol between array libraries and the scan: describe yourself, give me this block."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nbtensor.core.axes import Axes, Box, box_shape
from nbtensor.core.summary import Metadata

if TYPE_CHECKING:
    import torch

Array = np.ndarray[Any, np.dtype[Any]]


class Values(ABC):
    """A dense grid that is read a box at a time, with the axes of length 1 dropped."""

    shape: tuple[int, ...]
    # Only their order and their zeros matter: a stride of 0 repeats the same values.
    strides: tuple[int, ...]
    # What `read` returns.
    dtype: np.dtype[Any]

    @abstractmethod
    def read(self, box: Box) -> Array:
        """The values in ``box``, on the host. Cells that hold no value are masked."""

    @property
    @abstractmethod
    def copy_bytes(self) -> int:
        """The size of a host copy."""

    @abstractmethod
    def retain(self, *, copy: bool) -> Values:
        """The same values without a hold on the original: a host copy, or a weak reference."""

    @property
    def on_device(self) -> bool:
        """Whether reductions should run where the data is, through `read_on_device`."""
        return False

    def read_on_device(self, box: Box) -> torch.Tensor:
        raise NotImplementedError

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def distinct_shape(self) -> tuple[int, ...]:
        """The shape with broadcast axes collapsed."""
        pairs = zip(self.shape, self.strides, strict=True)
        return tuple(size if stride else min(size, 1) for size, stride in pairs)


class Derived(Values):
    """Values computed from other values of the same shape."""

    def __init__(self, inner: Values) -> None:
        self.inner = inner
        self.shape, self.strides, self.dtype = inner.shape, inner.strides, inner.dtype

    @property
    def copy_bytes(self) -> int:
        return self.inner.copy_bytes

    def retain(self, *, copy: bool) -> Values:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), inner=self.inner.retain(copy=copy))
        return twin


class Window(Derived):
    """A box of other values."""

    def __init__(self, inner: Values, box: Box) -> None:
        super().__init__(inner)
        self.shape = box_shape(box)
        self.corner = tuple(part.start for part in box)

    def _shift(self, box: Box) -> Box:
        pairs = zip(box, self.corner, strict=True)
        return tuple(slice(part.start + start, part.stop + start) for part, start in pairs)

    def read(self, box: Box) -> Array:
        return self.inner.read(self._shift(box))

    @property
    def on_device(self) -> bool:
        return self.inner.on_device

    def read_on_device(self, box: Box) -> torch.Tensor:
        return self.inner.read_on_device(self._shift(box))


@dataclass(frozen=True)
class Source:
    """An array of any library."""

    metadata: Metadata
    values: Values | None = None

    @property
    def axes(self) -> Axes:
        return Axes.of([size or 0 for size in self.metadata.shape or ()])

    @property
    def copy_bytes(self) -> int:
        return self.values.copy_bytes if self.values else 0

    def retain(self, *, copy: bool) -> Source:
        return replace(self, values=self.values and self.values.retain(copy=copy))
