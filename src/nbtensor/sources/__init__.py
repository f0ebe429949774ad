"""One module for each array library. None is imported before the user imports the library."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nbtensor.sources.base import Source


def is_a(x: object, module: str, name: str) -> bool:
    """``isinstance`` that imports nothing and runs none of the object's code."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and type.__subclasscheck__(kind, type(x))


def describe(x: Any) -> Source:
    """Wrap an array for reading. No value is read yet."""
    if is_a(x, "torch", "Tensor"):
        from nbtensor.sources import torch_tensors

        return torch_tensors.describe(x)
    if is_a(x, "numpy", "ndarray") or is_a(x, "numpy", "generic"):
        import numpy as np

        from nbtensor.sources import numpy_arrays

        return numpy_arrays.describe(np.asanyarray(x))
    raise TypeError(f"expected a torch tensor or a numpy array, not {type(x).__name__}")


def repr_would_crash(x: Any) -> bool:
    """Whether ``x`` is a tensor whose own repr would read outside its memory."""
    if not is_a(x, "torch", "Tensor"):
        return False
    from nbtensor.sources.torch_tensors import storage_fault

    return storage_fault(x) is not None
