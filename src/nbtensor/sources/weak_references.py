"""Weak references that are safe to follow to torch's tensors and storages."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from nbtensor.sources import is_a


def weakly(owner: Any) -> Callable[[], Any]:
    """An object that takes no weak reference, such as a tuple, counts as gone."""
    if not type(owner).__weakrefoffset__:
        return lambda: None
    reference = weakref.ref(owner)
    return (
        partial(_follow_in_torch, reference) if hasattr(type(owner), "_fix_weakref") else reference
    )


def _follow_in_torch(reference: Callable[[], Any]) -> Any:
    """In older torch, an object that only C++ kept must be told that Python has it again."""
    if (found := reference()) is None:
        return None
    # And a storage's object outlives its memory, while C++ has a weak reference too.
    is_storage = is_a(found, "torch", "UntypedStorage")
    if is_storage and not sys.modules["torch"]._C._storage_Use_Count(found._cdata):
        return None
    found._fix_weakref()
    return found
