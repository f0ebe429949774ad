import gc

import pytest
import torch


@pytest.fixture(autouse=True)
def _empty_device():
    yield
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


@pytest.fixture
def fill():
    """Call it to take all of the device's memory but for so many bytes."""
    taken = []

    def take(leave=0):
        torch.cuda.empty_cache()
        left = torch.empty(leave, dtype=torch.uint8, device="cuda")
        size = 2**36
        while size >= 512:
            try:
                taken.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
            except torch.cuda.OutOfMemoryError:
                size //= 2
        del left
        torch.cuda.empty_cache()

    yield take
    taken.clear()
