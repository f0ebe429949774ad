"""Values that need more than an elementwise function: masks, gathered rows, packed bits."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from nbtensor.core.axes import Box, box_shape
from nbtensor.sources.values import Array, Derived, Values


class Masked(Derived):
    """Values with some cells left out: those where the second input is true."""

    def __init__(self, inner: Values, hidden: Values) -> None:
        super().__init__(inner, hidden)
        self.strides = tuple(a or b for a, b in zip(inner.strides, hidden.strides, strict=True))

    def read(self, box: Box) -> Array:
        return np.ma.masked_array(self.inner.read(box), self.inputs[1].read(box))


class Permuted(Derived):
    def __init__(self, inner: Values, order: tuple[int, ...]) -> None:
        super().__init__(inner)
        self._order = order
        self.shape = tuple(inner.shape[axis] for axis in order)
        self.strides = tuple(inner.strides[axis] for axis in order)

    def read(self, box: Box) -> Array:
        inner_box = tuple(box[self._order.index(axis)] for axis in range(len(box)))
        return self.inner.read(inner_box).transpose(self._order)


class Gathered(Derived):
    """Rows of other values, in another order. ``origin`` maps row numbers here to those there."""

    def __init__(self, inner: Values, rows: int, origin: Callable[[Array], Array]) -> None:
        super().__init__(inner)
        self.shape, self._origin = (rows, *inner.shape[1:]), origin
        self.strides = row_major_strides(self.shape)

    def read(self, box: Box) -> Array:
        if 0 in box_shape(box):
            return np.empty(box_shape(box), self.dtype)
        return self.inner.gather(self._origin(np.arange(box[0].start, box[0].stop)), box[1:])


class Unpacked(Derived):
    """Bytes that each hold several codes along the last axis, lowest bits first."""

    def __init__(self, packed: Values, bits: int) -> None:
        super().__init__(packed)
        self._bits, self._each = bits, 8 // bits
        self.shape = (*packed.shape[:-1], packed.shape[-1] * self._each)
        self.strides = (*packed.strides[:-1], packed.strides[-1] or 1)

    def read(self, box: Box) -> Array:
        start, stop, each = box[-1].start, box[-1].stop, self._each
        packed = self.inner.read((*box[:-1], slice(start // each, -(-stop // each))))
        shifts = np.arange(0, 8, self._bits, dtype=np.uint8)
        codes = (packed[..., None] >> shifts) & np.uint8(2**self._bits - 1)
        codes = codes.reshape(*packed.shape[:-1], packed.shape[-1] * each)
        return np.asarray(codes[..., start % each :][..., : stop - start])


class Folded(Derived):
    """Rank-1 values, read as the row-major elements of a shape."""

    def __init__(self, flat: Values, shape: tuple[int, ...]) -> None:
        super().__init__(flat)
        self.shape, self.strides = shape, row_major_strides(shape)

    def read(self, box: Box) -> Array:
        if 0 in box_shape(box):
            return np.empty(box_shape(box), self.dtype)
        pairs = list(zip(box, self.strides, strict=True))
        first = sum(part.start * stride for part, stride in pairs)
        last = sum((part.stop - 1) * stride for part, stride in pairs)
        flat = np.ascontiguousarray(self.inner.read((slice(first, last + 1),)))
        strides = [stride * flat.itemsize for stride in self.strides]
        return np.lib.stride_tricks.as_strided(flat, box_shape(box), strides, writeable=False)


class Dequantized(Derived):
    """(code − zero point) × scale. The last two broadcast against the codes."""

    def __init__(self, codes: Values, scale: Array, zero_point: Array) -> None:
        super().__init__(codes)
        self.dtype = np.dtype(np.float32)
        self._scale, self._zero_point = (
            np.broadcast_to(each.astype(np.float32), codes.shape) for each in (scale, zero_point)
        )

    def read(self, box: Box) -> Array:
        real: Array = self.inner.read(box).astype(np.float32)
        real -= self._zero_point[box]
        real *= self._scale[box]
        return real


def row_major_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(max(1, math.prod(shape[axis + 1 :])) for axis in range(len(shape)))
