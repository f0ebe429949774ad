"""ONNX: the initializers and constants of a graph, and of the graphs within it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
import onnx

from nbtensor.core.errors import NbtensorError
from nbtensor.files.byte_ranges import Bytes, FileBytes
from nbtensor.files.siblings import file_beside
from nbtensor.files.stored import Stored, resident_array, stored_array

# A constant this small is part of the program, such as an axis or the -inf of a mask.
_LARGEST_LITERAL = 8
_LARGEST_MODEL = 2**31


def _tensors(graph: Any) -> Iterator[tuple[str, Any]]:
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    yield from ((f"{each.values.name}.values", each.values) for each in graph.sparse_initializer)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t") and math.prod(attribute.t.dims) > _LARGEST_LITERAL:
                yield node.output[0], attribute.t
            for inner in (
                (attribute.g, *attribute.graphs)
                if attribute.HasField("g") or attribute.graphs
                else ()
            ):
                yield from _tensors(inner)


def _bits(dtype: np.dtype[Any]) -> int:
    if dtype.type.__module__ != "ml_dtypes":
        return 8 * dtype.itemsize
    return int((ml_dtypes.finfo if "float" in dtype.name else ml_dtypes.iinfo)(dtype).bits)


class _Model:
    def __init__(self, data: Bytes) -> None:
        if data.size > _LARGEST_MODEL:
            raise NbtensorError("an ONNX file holds at most 2 GiB, so this is damaged or no model")
        self._data, self._raw, self._searched = data, data.head(data.size), 0
        self.proto = onnx.load_model_from_string(self._raw)
        self._open_beside = cache(self._open)

    def _open(self, name: str) -> Bytes:
        if not isinstance(self._data, FileBytes):
            raise NbtensorError("its weights are in other files; unpack it first")
        return FileBytes(file_beside(self._data.path, name))

    def _bytes_of(self, tensor: Any) -> Bytes | None:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            place = {entry.key: entry.value for entry in tensor.external_data}
            length = int(place["length"]) if "length" in place else None
            return self._open_beside(place["location"]).part(int(place.get("offset", 0)), length)
        if not (raw := tensor.raw_data):
            return None
        # The library tells no positions. Any place with the same bytes will do.
        at = self._raw.find(raw, self._searched)
        at = at if at >= 0 else self._raw.index(raw)
        self._searched = at + len(raw)
        return self._data.part(at, len(raw))

    def stored(self, tensor: Any) -> Stored:
        shape = tuple(tensor.dims)
        if tensor.data_type == onnx.TensorProto.STRING:
            return resident_array(np.array(tensor.string_data, "S").reshape(shape))
        dtype, data = (
            np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)),
            self._bytes_of(tensor),
        )
        if data and _bits(dtype) >= 8:
            return stored_array(data, shape, dtype)
        if data:
            tensor = onnx.TensorProto(
                dims=shape, data_type=tensor.data_type, raw_data=data.head(data.size)
            )
        return resident_array(onnx.numpy_helper.to_array(tensor))


def read_onnx(data: Bytes) -> dict[str, Any]:
    model = _Model(data)
    if not model.proto.HasField("graph"):
        raise NbtensorError("the file is damaged, or is no ONNX model: it has no graph")
    items: dict[str, Any] = {}
    for name, tensor in _tensors(model.proto.graph):
        # Two branches may each have a tensor of one name.
        items[f"{name} ({len(items)})" if name in items else name] = model.stored(tensor)
    if producer := f"{model.proto.producer_name} {model.proto.producer_version}".strip():
        items.setdefault("producer", producer)
    return items
