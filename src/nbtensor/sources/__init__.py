"""One module for each array library. None is imported before the user imports the library."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from nbtensor.core.lists import is_listed

if TYPE_CHECKING:
    from nbtensor.sources.base import Source


def is_a(x: object, module: str, name: str) -> bool:
    """``isinstance`` that imports nothing and runs none of the object's code."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and type.__subclasscheck__(kind, type(x))


def describe(x: Any, *, lod: Any = None, lengths: Any = None) -> Source:
    """Wrap an array for reading. No value is read yet."""
    return _describe(x).nested(lod=lod, lengths=lengths)


def _describe(x: Any) -> Source:
    if is_a(x, "torch", "Tensor"):
        from nbtensor.sources import torch_tensors

        return torch_tensors.describe(x)
    if is_a(x, "torch.nn.utils.rnn", "PackedSequence"):
        from nbtensor.sources import torch_tensors

        return torch_tensors.describe_packed(x)
    if is_a(x, "scipy.sparse", "sparray") or is_a(x, "scipy.sparse", "spmatrix"):
        from nbtensor.sources import scipy_sparse

        return scipy_sparse.describe(x)
    if is_a(x, "numpy", "ndarray") or is_a(x, "numpy", "generic") or is_listed(x):
        from nbtensor.sources import numpy_arrays

        return numpy_arrays.describe_list(x) if is_listed(x) else numpy_arrays.describe(x)
    raise TypeError(f"expected a tensor, an array or lists of numbers, not {type(x).__name__}")


def repr_would_crash(x: Any) -> bool:
    """Whether ``x`` is a tensor whose own repr would read outside its memory."""
    if not is_a(x, "torch", "Tensor"):
        return False
    from nbtensor.sources.torch_tensors import storage_fault

    return storage_fault(x) is not None
