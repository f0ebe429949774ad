"""HDF5, and so Keras' weights. h5py reads through our own stream, so it never locks the file."""

from __future__ import annotations

from typing import Any

import h5py
import numpy as np

from nbtensor.core.axes import Box, box_shape
from nbtensor.core.errors import UnreadableFileError
from nbtensor.core.numbers import natural_order
from nbtensor.files.byte_ranges import Bytes
from nbtensor.files.stored import InFile, Stored, metadata_of, stored_array, undecodable
from nbtensor.sources.decode import dtype_named, is_numeric
from nbtensor.sources.derived import row_major_strides
from nbtensor.sources.numpy_arrays import of_stored
from nbtensor.sources.values import Array

_MOST_LISTED = 16


class _Chunked(InFile):
    def __init__(
        self, file: Bytes, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self._file, self._name = file, name
        self.shape, self.strides, self.dtype = shape, row_major_strides(shape), dtype

    def read(self, box: Box) -> Array:
        if 0 in box_shape(box):
            return np.empty(box_shape(box), self.dtype)
        try:
            with h5py.File(self._file.stream()) as opened:
                return np.asarray(opened[self._name][box]).view(self.dtype)
        except (OSError, KeyError) as error:
            raise UnreadableFileError(f"HDF5 can't read it: {error}") from error


def _item(file: Bytes, dataset: Any) -> Any:
    shape, dtype = dataset.shape, dataset.dtype
    if dataset.is_virtual or dataset.external:
        return undecodable(shape, str(dtype), "its values are in other files")
    # Keras stores this type as opaque bytes.
    if dtype == "V2" and dataset.attrs.get("dtype") == "bfloat16":
        dtype = dtype_named("bfloat16")
    if shape is None or h5py.check_string_dtype(dtype):
        is_short = shape is not None and dataset.size <= _MOST_LISTED
        return np.asarray(dataset[()]).tolist() if is_short else f"{dataset.size or 0:,} items"
    if not is_numeric(dtype):
        return undecodable(shape, "record", "nbtensor reads only numbers and text from HDF5")
    if (offset := dataset.id.get_offset()) is not None and dataset.id.get_storage_size():
        return stored_array(file.part(offset), shape, dtype)
    values = _Chunked(file, dataset.name, shape, dtype)
    return Stored(of_stored(metadata_of(shape, dtype), values), [file])


def read_hdf5(data: Bytes) -> dict[str, Any]:
    items: dict[str, Any] = {}

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset):
            items[name] = _item(data, node)

    with h5py.File(data.stream()) as opened:
        # This follows no link to another file.
        opened.visititems(visit)
    return {name: items[name] for name in sorted(items, key=natural_order)}
