"""The memory behind a strided torch tensor."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ml_dtypes
import numpy as np
import torch

from nbtensor.core.axes import Box, box_shape
from nbtensor.core.layout import Placement
from nbtensor.sources.base import Array, Values
from nbtensor.sources.host import HostMemory, Strided

# Device types whose memory the host can address.
HOST_DEVICES = {"cpu"}
_NO_FLOAT64 = {"mps"}
_NEEDS_FLOAT64 = {torch.int32, torch.int64}
_FEW_KERNELS = {torch.uint16, torch.uint32, torch.uint64}


@contextmanager
def unobserved() -> Iterator[None]:
    """Keep subclasses, modes and autograd from seeing or changing what we do."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad():
        yield


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def as_bytes(x: torch.Tensor) -> torch.Tensor:
    # A single element counts as contiguous with any stride, but `view` insists on 1.
    return x.contiguous().as_strided((x.numel(),), (1,)).view(torch.uint8)


def placement_of(x: torch.Tensor) -> Placement:
    width = x.element_size()
    return Placement(
        tuple(x.shape),
        tuple(stride * width for stride in x.stride()),
        int(x.storage_offset()) * width,
        width,
        x.untyped_storage().nbytes(),
    )


def _host_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    name = dtype_name(dtype)
    return np.dtype(getattr(ml_dtypes, name, name))


def _locate(storage: torch.UntypedStorage) -> tuple[int, int]:
    return storage.data_ptr(), storage.nbytes()


class DeviceMemory(Strided):
    """Memory on an accelerator. It holds the storage alone, never the tensor or its graph."""

    def __init__(self, x: torch.Tensor) -> None:
        super().__init__(x.untyped_storage(), placement_of(x), _host_dtype(x.dtype))
        self._torch_dtype, self._device = x.dtype, x.device

    @property
    def on_device(self) -> bool:
        if self._torch_dtype in _NEEDS_FLOAT64:
            return self._device.type not in _NO_FLOAT64
        return self._torch_dtype not in _FEW_KERNELS

    def read_on_device(self, box: Box) -> torch.Tensor:
        storage = self.owner(torch.UntypedStorage.nbytes)
        width = self.placement.itemsize
        skipped = sum(part.start * stride for part, stride in zip(box, self.strides, strict=True))
        with unobserved():
            return torch.empty(0, dtype=self._torch_dtype, device=self._device).set_(
                storage,
                (self.placement.offset + skipped) // width,
                box_shape(box),
                [stride // width for stride in self.strides],
            )

    def read(self, box: Box) -> Array:
        if 0 in box_shape(box):
            return np.empty(box_shape(box), self.dtype)
        with unobserved():
            block = self.read_on_device(box).to("cpu", copy=True)
            return as_bytes(block).numpy().view(self.dtype).reshape(box_shape(box))


def stored_values(x: torch.Tensor) -> Values:
    """The elements of a strided tensor, as they lie in its storage."""
    if x.device.type in HOST_DEVICES:
        return HostMemory(x.untyped_storage(), _locate, placement_of(x), _host_dtype(x.dtype))
    return DeviceMemory(x)
