""".npy files. Any pickled objects go through our own reader."""

from __future__ import annotations

from typing import Any

from numpy.lib import format as npy

from nbtensor.files.byte_ranges import Bytes
from nbtensor.files.stored import Records, resident_array, stored_array
from nbtensor.files.torch_archives import read_pickle


def read_npy(data: Bytes) -> Any:
    records = Records()
    while not records or data.head(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
        record, size = _read_record(data)
        records.append(record)
        data = data.part(size)
    return records if records[1:] else records[0]


def _read_record(data: Bytes) -> tuple[Any, int]:
    """An array, and how many bytes it takes."""
    stream = data.stream()
    major, _ = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(stream)
    rest = data.part(stream.tell())
    if dtype.hasobject:
        return read_pickle(rest), data.size
    array = stored_array(rest, shape, dtype, fortran=fortran)
    size = stream.tell() + array.ranges[0].size
    # Version 3 has field names in UTF-8, and no public reader of its header alone.
    return resident_array(npy.read_array(data.stream())) if major >= 3 else array, size
