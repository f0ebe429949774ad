"""What an accelerator can do, and how much memory it can spare."""

from __future__ import annotations

import re

import torch

# The allocator takes memory in segments of up to 20 MiB, for each of two pools.
_SEGMENTS_BYTES = 48 * 2**20
# The driver loads a kernel at its first use, into memory that the allocator's cache can't give.
_KERNELS_BYTES = 128 * 2**20
_ASSERTION = "device-side assert triggered"
_OF_A_GPU_LIBRARY = re.compile(r"CUDA error|cuDNN|CU[A-Z]+_STATUS|unable to find an engine")


def has_float64(device: torch.device) -> bool:
    if device.type == "xpu":
        return bool(torch.xpu.get_device_properties(device).has_fp64)
    return device.type != "mps"


def is_capturing() -> bool:
    """Whether this thread is capturing a CUDA graph, which any wait for the device would spoil."""
    try:
        return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    except RuntimeError:
        # The device has failed, which is for the program's own next call to find.
        return False


def is_a_failed_assertion(error: BaseException) -> bool:
    """Whether a kernel's assertion is behind it. cuBLAS and cuDNN report one in other words."""
    if not isinstance(error, RuntimeError):
        return False
    if _OF_A_GPU_LIBRARY.search(str(error)) and torch.cuda.is_initialized() and not is_capturing():
        try:
            torch.cuda.synchronize()
        except RuntimeError as told:
            return _ASSERTION in str(told)
    return _ASSERTION in str(error)


def is_out_of_memory(error: Exception) -> bool:
    """Whether the allocator or the driver has run out."""
    return isinstance(error, torch.cuda.OutOfMemoryError) or "error: out of memory" in str(error)


def has_room(device: torch.device, nbytes: int) -> bool:
    """Whether ``nbytes`` can be allocated on ``device``. It is True where that can't be known."""
    if device.type != "cuda":
        return True
    free, total = torch.cuda.mem_get_info(device)
    if (free := free - _KERNELS_BYTES) < 0:
        return False
    try:
        stats = torch.cuda.memory_stats_as_nested_dict(device)
    except RuntimeError:
        # A pluggable allocator keeps no statistics.
        return nbytes + _SEGMENTS_BYTES <= free
    reserved, active, stranded = (
        stats[f"{name}_bytes"]["all"]["current"]
        for name in ("reserved", "active", "inactive_split")
    )
    # Older torch does not tell the limit that was set.
    fraction = getattr(torch.cuda, "get_per_process_memory_fraction", lambda _: 1)(device)
    spare = min(free + reserved, fraction * total) - active - stranded
    return bool(nbytes + _SEGMENTS_BYTES <= spare)


def wait_for(device: torch.device) -> None:
    """Waits until the work that is queued on the device's current stream is done."""
    if device.type in ("cuda", "xpu"):
        getattr(torch, device.type).current_stream(device).synchronize()
