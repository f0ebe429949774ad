"""numpy arrays."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from nbtensor.core.layout import Placement
from nbtensor.core.summary import Metadata
from nbtensor.sources.base import Array, Source
from nbtensor.sources.decode import decoded
from nbtensor.sources.host import HostMemory


def owner_of(array: Array) -> Array:
    """The outermost array that ``array`` is a view of."""
    owner, link = array, np.ndarray.base.__get__(array)
    while link is not None:
        if issubclass(type(link), np.ndarray):
            owner, link = link, np.ndarray.base.__get__(link)
        else:
            # as_strided hides the original behind a helper object.
            link = vars(link).get("base") if type(link).__name__ == "DummyArray" else None
    return owner


def _address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def extent_of(owner: Array) -> tuple[int, int]:
    """The address of an array's lowest byte, and the bytes from there to its highest."""
    plain = np.ndarray.view(owner, np.ndarray)
    start, stop = Placement(plain.shape, plain.strides, _address(plain), plain.itemsize, 0).span
    return start, stop - start


def describe(x: Any) -> Source:
    array = np.ndarray.view(x, np.ndarray)
    owner = owner_of(x)
    start, nbytes = extent_of(owner)
    placement = Placement(
        array.shape, array.strides, _address(array) - start, array.itemsize, nbytes
    )
    metadata = Metadata(
        shape=array.shape,
        dtype=array.dtype.name if array.dtype.kind in "biufc" else str(array.dtype),
        nbytes=array.nbytes,
        subclass=None if type(x) is np.ndarray else type(x).__name__,
        placement=placement,
    )
    everyday = array.dtype.name == "bfloat16" or (array.dtype.kind in "biuf" and x.itemsize <= 8)
    if isinstance(x, np.ma.MaskedArray) or not everyday:
        return Source(replace(metadata, unreadable="values of this kind are not read"))
    if not placement.fits:
        return Source(replace(metadata, unreadable="its strides reach outside its memory"))
    return Source(metadata, decoded(HostMemory(owner, extent_of, placement, array.dtype)))
