"""Elements that are no numbers, as short text."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np

from nbtensor.core.numbers import clip
from nbtensor.sources import is_a
from nbtensor.sources.values import Array

_LONGEST = 40


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel, self.maxstring, self.maxother = 2, _LONGEST, _LONGEST

    def repr1(self, x: Any, level: int) -> str:
        # An array's own repr may be huge, may hold this very array, and may crash.
        if is_a(x, "numpy", "ndarray") or is_a(x, "torch", "Tensor"):
            from nbtensor.sources.storages import holding

            held = holding(x)
            return f"<{held.label if held else ''}>"
        return super().repr1(x, level)


def _field_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=4, threshold=6, edgeitems=2, separator=", ")
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    if isinstance(value, np.str_ | np.bytes_):
        return _Brief().repr(value.item())
    return str(value) if isinstance(value, np.generic) else _Brief().repr(value)


def _element_text(value: Any, dtype: np.dtype[Any]) -> str | tuple[str, ...]:
    if dtype.names:
        return tuple(_one_line(_field_text(value[name])) for name in dtype.names[:12])
    return _one_line(_Brief().repr(value) if dtype.kind == "O" else _field_text(value))


def _one_line(text: str) -> str:
    return clip(" ".join(text.splitlines()), _LONGEST + 8)


def as_labels(block: Array) -> Array:
    """Text for each element; for a record, a tuple with the text of each of its first fields."""
    labels = np.empty(block.shape, object)
    for index in np.ndindex(block.shape):
        labels[index] = _element_text(block[index], block.dtype)
    return labels


def as_hexadecimal(block: Array) -> Array:
    digits = 2 * block.dtype.itemsize
    return np.vectorize(lambda bits: f"0x{bits:0{digits}x}", otypes=[object])(block)  # type: ignore[no-any-return]
