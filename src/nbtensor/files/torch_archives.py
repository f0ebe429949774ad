"""The layouts of torch's files: a zip archive, the pickles of before 1.6, or one plain pickle."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from nbtensor.core.errors import NbtensorError
from nbtensor.files import torch_tensors
from nbtensor.files.byte_ranges import Bytes, Swapped
from nbtensor.files.pickled_objects import Rebuilder, Unpickled, as_bytes
from nbtensor.files.pickles import PickleReader
from nbtensor.files.stored import Records
from nbtensor.files.torch_tensors import Storage, dtype_of_storage, itemsize_of
from nbtensor.files.zips import Archive

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_INDEX = "data.pkl"
_PROTOCOL = b"\x80"


def _rebuild(pickled: Any, record: Callable[[str, str], Bytes], *, nested: bool = False) -> Any:
    storages: dict[str, Bytes] = {}

    def persistent(x: Unpickled) -> Any:
        kind, named, key, *rest = x.arguments[0]
        # Old files also kept each module's source code.
        if kind == "module":
            return named
        if not isinstance(key, str):
            raise NbtensorError("the file is damaged: a storage has no name")
        dtype = dtype_of_storage(named)
        if key not in storages:
            storages[key] = record(key, dtype)
        storage = Storage(storages[key], dtype)
        if rest[2:] and rest[2]:
            _, offset, count = rest[2]
            width = itemsize_of(storage.dtype)
            return storage._replace(data=storage.data.part(int(offset) * width, int(count) * width))
        return storage

    def from_bytes(x: Unpickled) -> Any:
        if nested:
            raise NbtensorError("the file is damaged: a storage holds another")
        return read_pickle(as_bytes(x.arguments[0]), nested=True)

    own = {"pickle.persistent_load": persistent, "torch._load_from_bytes": from_bytes}
    return Rebuilder({**torch_tensors.RULES, **own}).rebuild(pickled)


def folder_in(archive: Archive) -> str | None:
    """Where a checkpoint's records are, if the archive is one. Zipping again may add folders."""
    folders = [
        name.removesuffix(_INDEX) for name in archive.names if name.rpartition("/")[2] == _INDEX
    ]
    return folders[0] if len(folders) == 1 else None


def read_archive(archive: Archive, folder: str) -> Any:
    order = f"{folder}byteorder"
    swapped = order in archive.names and archive.member(order).head(3) == b"big"

    def record(name: str, dtype: str) -> Bytes:
        data, width = archive.member(folder + name), itemsize_of(dtype)
        return Swapped(data, width // 2 if "complex" in dtype else width) if swapped else data

    def part(name: str) -> Any:
        pickled = PickleReader(archive.member(f"{folder}{name}.pkl")).load()
        return _rebuild(pickled, lambda key, dtype: record(f"{name}/{key}", dtype))

    root = part("data")
    # Tracing and freezing turn a TorchScript module's tensors into constants.
    if f"{folder}constants.pkl" in archive.names and (constants := part("constants")):
        root["constants"] = constants
    return root


def _no_record(_key: str, _dtype: str) -> Bytes:
    raise NbtensorError("this is only the index of a checkpoint; open the archive that it is from")


def read_pickle(data: Bytes, *, nested: bool = False) -> Any:
    reader = PickleReader(data)
    pickled = reader.load()
    if type(pickled) is not int or pickled != _MAGIC_NUMBER:
        records = Records([_rebuild(pickled, _no_record, nested=nested)])
        while data.part(reader.stream.tell()).head(1) == _PROTOCOL:
            records.append(_rebuild(reader.load(), _no_record, nested=nested))
        return records if records[1:] else records[0]
    _protocol, _system = reader.load(), reader.load()
    pickled = reader.load()
    named = (
        each for each in reader.persistent_ids if each[0] == "storage" and type(each[2]) is str
    )
    widths = {key: itemsize_of(dtype_of_storage(kind)) for _, kind, key, *_ in named}
    keys, storages = reader.load(), {}
    start = reader.stream.tell()
    for key in filter(lambda key: type(key) is str, keys):
        count = int.from_bytes(data.part(start, 8).head(8), "little")
        storages[key] = data.part(start + 8, count * widths[key])
        start += 8 + storages[key].size
    return _rebuild(pickled, lambda key, _: storages[key], nested=nested)
