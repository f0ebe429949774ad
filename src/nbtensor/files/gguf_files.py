"""GGUF. Its library reads the header and decodes the blocks, which we read by position."""

from __future__ import annotations

from typing import Any

import gguf
import numpy as np

from nbtensor.core.axes import Box, ceil_div
from nbtensor.core.errors import NbtensorError
from nbtensor.core.summary import Metadata
from nbtensor.files.byte_ranges import Bytes, FileBytes
from nbtensor.files.stored import FileValues, Stored, stored_array, undecodable
from nbtensor.sources.decode import dtype_named
from nbtensor.sources.quantised import decoded_source
from nbtensor.sources.values import Array, Derived, Values

_MOST_LISTED = 16


class _Blocks(Derived):
    """The real values of flat bytes, a whole number of blocks at a time."""

    def __init__(self, raw: Values, kind: Any) -> None:
        super().__init__(raw)
        self._kind, (self._values, self._bytes) = kind, gguf.GGML_QUANT_SIZES[kind]
        self.shape, self.dtype = (raw.size // self._bytes * self._values,), np.dtype(np.float32)

    def read(self, box: Box) -> Array:
        (part,) = box
        first, last = part.start // self._values, ceil_div(part.stop, self._values)
        raw = self.inner.read((slice(first * self._bytes, last * self._bytes),))
        with np.errstate(all="ignore"):
            # The library loops in Python over every 16 rows, so all is one row.
            real: Array = gguf.dequantize(raw, self._kind)
        return real[part.start - first * self._values :][: part.stop - part.start]


def _tensor(tensor: Any, file: Bytes) -> Stored:
    shape, kind = tuple(map(int, tensor.shape[::-1])), tensor.tensor_type
    data = file.part(int(tensor.data_offset), int(tensor.n_bytes))
    count, width = gguf.GGML_QUANT_SIZES[kind]
    if count == 1:
        dtype = dtype_named("bfloat16") if kind.name == "BF16" else tensor.data.dtype
        return stored_array(data, shape, dtype)
    try:
        gguf.dequantize(np.zeros(width, np.uint8), kind)
    except NotImplementedError:
        return undecodable(shape, kind.name, "the gguf package can't decode this type", data.size)
    real = _Blocks(FileValues.packed(data, [data.size], np.dtype(np.uint8)), kind)
    metadata = Metadata(shape=shape, dtype=kind.name)
    return Stored(
        decoded_source(metadata, kind.name, real, data.size, f"blocks of {count}"), [data]
    )


def read_gguf(data: Bytes) -> dict[str, Any]:
    if not isinstance(data, FileBytes):
        raise NbtensorError("GGUF is read only from a file of its own; unpack it first")
    # The reader maps the file, so nothing of it is kept.
    reader = gguf.GGUFReader(data.path)
    if reader.byte_order != "I":
        raise NbtensorError("it is from a machine of the other byte order")
    items: dict[str, Any] = {tensor.name: _tensor(tensor, data) for tensor in reader.tensors}
    for name, field in reader.fields.items():
        if not name.startswith("GGUF."):
            is_long = len(field.data) > _MOST_LISTED
            items.setdefault(name, f"{len(field.data):,} items" if is_long else field.contents())
    data.check()
    return items
