"""Where a strided tensor's elements lie in its storage."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Placement:
    """Strides, offset and sizes, all in bytes."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    itemsize: int
    storage_bytes: int

    @property
    def logical_bytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    @property
    def span(self) -> tuple[int, int]:
        """The first byte that is used, and the one after the last."""
        if 0 in self.shape:
            return self.offset, self.offset
        reach = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return (
            self.offset + sum(step for step in reach if step < 0),
            self.offset + sum(step for step in reach if step > 0) + self.itemsize,
        )

    @property
    def fits(self) -> bool:
        """Whether every element lies inside the storage."""
        start, stop = self.span
        return start == stop or (start >= 0 and stop <= self.storage_bytes)

    def is_dense_in(self, order: list[int]) -> bool:
        """Whether the elements are packed with the axes in this order, outermost first."""
        expected = self.itemsize
        for axis in reversed(order):
            if self.shape[axis] != 1 and self.strides[axis] != expected:
                return 0 in self.shape
            expected *= self.shape[axis]
        return True

    @property
    def contiguous(self) -> bool:
        return self.is_dense_in(list(range(len(self.shape))))
