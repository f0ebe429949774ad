"""A tensor's layout in plain words."""

from __future__ import annotations

from nbtensor.core.layout import Placement
from nbtensor.core.numbers import format_bytes, format_index


def layout_rows(placement: Placement) -> list[tuple[str, str]]:
    """Labelled facts about a layout."""
    in_elements = placement.itemsize > 0 and not any(
        value % placement.itemsize for value in (*placement.strides, placement.offset)
    )
    unit, suffix = (placement.itemsize, "") if in_elements else (1, " bytes")
    logical, stored = placement.logical_bytes, placement.storage_bytes
    return [
        ("order", "contiguous" if placement.contiguous else "not contiguous"),
        ("strides", format_index([stride // unit for stride in placement.strides]) + suffix),
        ("offset", f"{placement.offset // unit}{suffix}"),
        ("bytes", f"{format_bytes(logical)} logical, {format_bytes(stored)} stored"),
    ]
