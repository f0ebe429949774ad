"""One module for each array library. None is imported before the user imports the library."""

from __future__ import annotations

import sys
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from nbtensor.core.lists import is_listed

if TYPE_CHECKING:
    from nbtensor.sources.base import Source


_ARRAYS = (
    ("torch", "Tensor"),
    ("torch.nn.utils.rnn", "PackedSequence"),
    ("numpy", "ndarray"),
    ("scipy.sparse", "sparray"),
    ("scipy.sparse", "spmatrix"),
)


def is_subclass(kind: type, module: str, name: str) -> bool:
    """``issubclass`` that imports nothing and runs none of the class's code."""
    base = getattr(sys.modules.get(module), name, None)
    return isinstance(base, type) and type.__subclasscheck__(base, kind)


def is_a(x: object, module: str, name: str) -> bool:
    return is_subclass(type(x), module, name)


@lru_cache(maxsize=512)
def _is_array(kind: Any) -> bool:
    return any(is_subclass(kind, *each) for each in _ARRAYS)


def is_array(kind: type) -> bool:
    return _is_array(kind)


def is_automatic(x: Any) -> bool:
    """Whether ``x`` is an array for whose sake its container is shown as a table."""
    return is_array(type(x)) and not (is_a(x, "numpy", "ndarray") and x.dtype.kind in "OSUT")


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
