"""What a dry run needs to know of an operator, read from its schema."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import torch

_C: Any = torch._C
# Views whose schemas do not say so, and questions about shapes.
_NATIVE = (
    "_unsafe_view",
    "unsafe_split",
    "unsafe_split_with_sizes",
    "is_same_size",
    "is_set_to",
    "_has_same_storage_numel",
    "is_pinned",
)
RESIZING = ("resize_", "resize_as_")


class Traits(NamedTuple):
    name: str
    is_composite: bool
    # It reads and writes no values, so it can run as it is.
    is_native: bool
    # It uses only the shapes of its inputs, as `zeros_like` does.
    is_factory: bool
    # For each result, the position and name of the argument that it is. None if any is new.
    returned: tuple[tuple[int, str], ...] | None
    may_resize: bool
    # Its inputs' values may decide the shapes of its outputs.
    has_dynamic_shape: bool


@cache
def traits_of(function: Any) -> Traits:
    schema = function._schema
    name = schema.name.rpartition("::")[2]
    is_view = function.is_view or torch.Tag.inplace_view in function.tags
    is_native = is_view or name in _NATIVE or function.namespace in ("profiler", "prim")
    written = {
        frozenset(each.alias_info.before_set): (position, each.name)
        for position, each in enumerate(schema.arguments)
        if each.alias_info and each.alias_info.is_write
    }
    aliases = [each.alias_info and frozenset(each.alias_info.before_set) for each in schema.returns]
    is_in_place = all(each in written for each in aliases)
    return Traits(
        name,
        _has_kernel(function, "CompositeImplicitAutograd") and not _has_kernel(function, "CPU"),
        is_native and name not in RESIZING,
        name.startswith(("new_", "empty")) or name.endswith("_like"),
        tuple(written[each] for each in aliases) if is_in_place else None,
        name in RESIZING or any(each.is_out for each in schema.arguments),
        torch.Tag.dynamic_output_shape in function.tags,
    )


def _has_kernel(function: Any, key: str) -> bool:
    is_registered = _C._dispatch_has_kernel(function.name())
    return bool(is_registered and _C._dispatch_has_kernel_for_dispatch_key(function.name(), key))
