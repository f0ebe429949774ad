""".npy and .npz. ``np.load`` maps no member of an archive, so numpy reads only the headers."""

from __future__ import annotations

import struct
import zipfile
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import psutil
from numpy.lib import format as npy

from nbtensor.core.errors import NbtensorError
from nbtensor.core.numbers import clip, format_bytes
from nbtensor.files.mapping import Contents, array_in, check_room, file_bytes, resident_bytes
from nbtensor.sources.values import Array

# A zip member's local header: its fixed part, which ends with the lengths of two more.
_LOCAL_HEADER = struct.Struct("<26xHH")


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]
    length: int
    # Version 3 has field names in UTF-8, and no public reader of its header alone.
    is_unicode: bool

    def array(self, raw: Array) -> Array:
        order = "F" if self.is_fortran else "C"
        return array_in(raw[self.length :], self.shape, self.dtype, order=order)


def _header(stream: IO[bytes], size: int) -> _Header:
    major, _ = npy.read_magic(stream)
    read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    header = _Header(*read(stream), stream.tell(), major >= 3)
    if header.dtype.hasobject:
        raise NbtensorError("it holds pickled Python objects, and loading those could run code")
    check_room(header.shape, header.dtype, size - header.length)
    stream.seek(0)
    return header


def _read_whole(stream: IO[bytes]) -> Array:
    array: Array = npy.read_array(stream, allow_pickle=False)
    array.flags.writeable = False
    return array


def read_npy(file: Path) -> Contents:
    raw = file_bytes(file)
    with file.open("rb") as stream:
        header = _header(stream, raw.size)
        if header.is_unicode:
            return Contents({file.stem: _read_whole(stream)}, raw.size)
    return Contents({file.stem: header.array(raw)}, resident_bytes(raw))


def read_npz(file: Path) -> Contents:
    raw, arrays = file_bytes(file), {}
    with zipfile.ZipFile(file) as archive:
        members = [
            each
            for each in archive.infolist()
            if each.filename.endswith(".npy") and not each.filename.startswith("__MACOSX/")
        ]
        if archive.infolist() and not members:
            raise NbtensorError("this is a zip archive with no .npy file and no checkpoint in it")
        inflated = sum(each.file_size for each in members if each.compress_type)
        if inflated > (free := psutil.virtual_memory().available):
            raise NbtensorError(
                f"a compressed archive can't be mapped, and this one holds {format_bytes(inflated)}"
                f" where {format_bytes(free)} are free; save it with np.savez"
            )
        for member in members:
            name = member.filename.removesuffix(".npy")
            try:
                arrays[name] = _member(archive, member, raw)
            except NbtensorError as error:
                raise NbtensorError(f"{clip(name, 80)}: {error}") from None
    return Contents(arrays, inflated + resident_bytes(raw))


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, raw: Array) -> Array:
    with archive.open(member) as stream:
        header = _header(stream, member.file_size)
        # What is read anyway is read through zipfile, which checks its CRC.
        if member.compress_type or header.is_unicode or resident_bytes(raw):
            return _read_whole(stream)
    lengths = _LOCAL_HEADER.unpack_from(raw.data, member.header_offset)
    start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
    return header.array(raw[start : start + member.file_size])
