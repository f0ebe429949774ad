"""The storages of fake tensors, and which tensors' values a dry run knows.

A fake storage lies in address space that is reserved but never touched, so it takes no memory, and
native code that reads it finds zeros. Only the small ones with known values are written to.
"""

from __future__ import annotations

import mmap
import sys
import weakref
from dataclasses import dataclass
from typing import Any

import torch

from nbtensor.core.errors import NbtensorError
from nbtensor.torch_internals.tensors import FAKE_MARK

CPU = torch.device("cpu")
_SMALLEST_MAP = 2**14
# A real tensor is copied, to be read from a GPU or to be written to, only up to this size.
_LARGEST_COPY = 2**23
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0


@dataclass(slots=True)
class Contents:
    """What a dry run knows of one storage."""

    # The device that it counts on, which may be an imitated GPU.
    device: torch.device
    is_known: bool = False
    # The CPU storage that has its values. None if that is the storage itself.
    values: torch.UntypedStorage | None = None
    # For a test such as `isnan` of unknown values: its result if all of them are finite.
    assumed: bool | None = None
    # Whether its values follow from choices that the dry run has made up.
    is_guessed: bool = False


def _untouched(nbytes: int) -> torch.UntypedStorage:
    if nbytes < _SMALLEST_MAP:
        return torch.zeros(nbytes, dtype=torch.uint8, device=CPU).untyped_storage()
    options: dict[str, int] = {}
    if sys.platform != "win32":
        options["flags"] = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
    try:
        pages = mmap.mmap(-1, nbytes, **options)
    except (OSError, OverflowError) as error:
        raise NbtensorError(
            f"there is no address space for a tensor of {nbytes:,} bytes"
        ) from error
    return torch.frombuffer(pages, dtype=torch.uint8).untyped_storage()


def bytes_needed(shape: Any, strides: Any, dtype: torch.dtype) -> int:
    if 0 in shape:
        return 0
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return int(last + 1) * dtype.itemsize


def is_fake(x: torch.Tensor) -> bool:
    return torch._C._has_storage(x) and hasattr(x.untyped_storage(), FAKE_MARK)


class FakeStorages:
    """Its methods must run where no dispatch mode sees them."""

    def __init__(self, *, imitates_cuda: bool) -> None:
        self.imitates_cuda = imitates_cuda
        self._made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        # By id. Each real storage is kept, so that its id is not reused.
        self._real: dict[int, tuple[torch.UntypedStorage, Contents]] = {}

    def storage(self, nbytes: int, device: torch.device) -> torch.UntypedStorage:
        storage = memory = _untouched(nbytes)
        contents = Contents(device)
        if device.type == "cuda" and not self.imitates_cuda:
            construct: Any = torch._C._construct_storage_from_data_pointer
            storage = construct(memory.data_ptr(), device, nbytes)
            contents.values = memory
        elif device.type not in ("cpu", "cuda"):
            raise NbtensorError(f"a dry run works on the CPU and on CUDA, but not on {device}")
        self.adopt(storage, contents)
        return storage

    def adopt(self, storage: torch.UntypedStorage, contents: Contents) -> None:
        """Counts a storage that the dry run has made among the fake ones."""
        setattr(storage, FAKE_MARK, contents)
        self._made[id(storage)] = storage

    def tensor(self, shape: Any, strides: Any, dtype: Any, device: torch.device) -> torch.Tensor:
        storage = self.storage(bytes_needed(shape, strides, dtype), device)
        return torch.empty(0, dtype=dtype, device=storage.device).set_(storage, 0, shape, strides)

    def contents(self, x: torch.Tensor) -> Contents:
        storage = x.untyped_storage()
        if (fake := getattr(storage, FAKE_MARK, None)) is not None:
            return fake  # type: ignore[no-any-return]
        if id(storage) not in self._real:
            is_readable = storage.device == CPU or storage.nbytes() <= _LARGEST_COPY
            self._real[id(storage)] = storage, Contents(storage.device, is_readable)
        return self._real[id(storage)][1]

    def before_writing(self, x: torch.Tensor) -> None:
        """Gives a real tensor a copy of its values to take the write, or forgets its values."""
        contents = self.contents(x)
        contents.assumed = None
        if contents.is_known and contents.values is None and not is_fake(x):
            contents.is_known = x.untyped_storage().nbytes() <= _LARGEST_COPY
            contents.values = _copy_on_cpu(x) if contents.is_known else None

    def values(self, x: torch.Tensor) -> torch.Tensor:
        """A CPU tensor with the values of ``x``. Those that are unknown may be anything."""
        contents = self.contents(x)
        if contents.values is None and x.untyped_storage().device != CPU:
            if not contents.is_known:
                return torch.zeros((), dtype=x.dtype, device=CPU).expand(x.shape)
            contents.values = _copy_on_cpu(x)
        if contents.values is None:
            return x
        view = torch.empty(0, dtype=x.dtype, device=CPU)
        return view.set_(contents.values, x.storage_offset(), x.shape, x.stride())

    def survivors(self) -> int:
        """How many fake storages are still alive whose values are not really there."""
        return sum(not is_usable(each) for each in list(self._made.values()))

    def release(self) -> None:
        """Ends the dry run. What has true values on the CPU becomes an ordinary storage."""
        self._real.clear()
        for storage in list(self._made.values()):
            if hasattr(storage, FAKE_MARK) and is_usable(storage):
                delattr(storage, FAKE_MARK)


def is_usable(storage: torch.UntypedStorage) -> bool:
    contents = getattr(storage, FAKE_MARK, None)
    return (
        contents is None or not storage.nbytes() or (contents.is_known and contents.device == CPU)
    )


def device_of(storage: torch.UntypedStorage) -> torch.device:
    """The device that a storage counts on."""
    contents = getattr(storage, FAKE_MARK, None)
    return storage.device if contents is None else contents.device


def _copy_on_cpu(x: torch.Tensor) -> torch.UntypedStorage:
    storage = x.untyped_storage()
    whole = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    return whole.to(CPU, copy=True).untyped_storage()
