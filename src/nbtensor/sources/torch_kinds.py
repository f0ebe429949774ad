"""The values of torch tensors that are sparse, quantized, or of a dtype with few operators."""

from __future__ import annotations

import math
from dataclasses import replace

import ml_dtypes
import numpy as np
import torch

from nbtensor.core.axes import ceil_div
from nbtensor.core.layout import Placement
from nbtensor.core.numbers import format_number
from nbtensor.core.summary import Metadata
from nbtensor.sources.base import Source, unreadable, with_details
from nbtensor.sources.decode import decoded, numbers, widen_complex
from nbtensor.sources.derived import Dequantized, Folded, Unpacked
from nbtensor.sources.labels import as_hexadecimal
from nbtensor.sources.sparse import Format, sparse_source
from nbtensor.sources.torch_memory import PACKED_BITS, numpy_dtype, sparse_parts, stored_values
from nbtensor.sources.values import Values

_COMPRESSED = {"sparse_csr": 0, "sparse_bsr": 0, "sparse_csc": 1, "sparse_bsc": 1}


def strided(metadata: Metadata, x: torch.Tensor, stored: Values | None = None) -> Source:
    """``stored`` replaces the elements of ``x``, which then only says what they mean."""
    grid = tuple(x.shape) if stored is None else stored.shape
    values = (stored or stored_values(x)).squeezed()
    if metadata.dtype == "float4_e2m1fn_x2":
        nibbles = Unpacked(values.reshaped(grid or (1,)), 4)
        values = nibbles.squeezed().mapped(lambda codes: codes.view(ml_dtypes.float4_e2m1fn))
        source = Source(metadata, nibbles.shape, decoded(values), packed=2)
        return with_details(source, "two values to an element, shown side by side")
    if metadata.dtype == "complex32":
        values = values.mapped(widen_complex)
    elif numpy_dtype(x.dtype).name != metadata.dtype:
        metadata = replace(metadata, unreadable="raw bits have no meaning as numbers")
        return Source(metadata, grid, elements=values.mapped(as_hexadecimal))
    values = decoded(values)
    # These two are flags on the view: memory holds the opposite sign.
    if x.is_conj():
        values = values.mapped(np.conjugate)
    if x.is_neg():
        values = values.mapped(np.negative, torch.neg)
    return numbers(metadata, grid, values)


def quantized(metadata: Metadata, x: torch.Tensor) -> Source:
    grid = tuple(x.shape)
    if bits := PACKED_BITS.get(metadata.dtype):
        if x.storage_offset() or not x.is_contiguous():
            return unreadable(metadata, "a view of packed codes can't be decoded")
        length = ceil_div(x.numel() * bits, 8)
        packed = stored_values(x, Placement((length,), (1,), 0, 1, length))
        codes: Values = Folded(Unpacked(packed, bits), grid or (1,))
        metadata = replace(metadata, nbytes=length, placement=None)
    else:
        codes = stored_values(x).reshaped(grid or (1,))
    if x.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
        scale, zero_point, per = np.array(x.q_scale()), np.array(x.q_zero_point()), ""
    else:
        axis = x.q_per_channel_axis()
        scale, zero_point = (
            stored_values(each).read_all().reshape(-1, *[1] * (x.dim() - axis - 1))
            for each in (x.q_per_channel_scales(), x.q_per_channel_zero_points())
        )
        per = f" along axis {axis}"
    values = Dequantized(codes, scale, zero_point).squeezed()
    details = []
    for name, array in (("scale", scale), ("zero point", zero_point)) if scale.size else ():
        ends = dict.fromkeys(format_number(end.item(), 6) for end in (array.min(), array.max()))
        details.append(f"{name} {' to '.join(ends)}{per}")
    return with_details(Source(metadata, grid, values, codes=codes.squeezed()), *details)


def sparse(metadata: Metadata, x: torch.Tensor) -> Source:
    *indices, stored = sparse_parts(x)
    shape, sparse_axes = tuple(x.shape), x.sparse_dim()
    if x.layout == torch.sparse_coo:
        tidy = x.is_coalesced()
        form = Format(shape, len(stored), sparse_axes, unique=tidy, ordered=tidy)
    else:
        batch_axes = indices[0].dim() - 1
        blocked = metadata.layout in ("sparse_bsr", "sparse_bsc")
        form = Format(
            shape,
            math.prod(indices[1].shape),
            batch_axes=batch_axes,
            compressed=_COMPRESSED[metadata.layout],
            block=tuple(stored.shape[batch_axes + 1 : batch_axes + 3]) if blocked else (),
        )
    metadata = replace(metadata, nbytes=sum(part.nbytes for part in (*indices, stored)))
    source = strided(metadata, stored)
    if source.printable is None or source.values is None or source.packed > 1:
        return unreadable(metadata, "sparse values of this dtype can't be decoded")
    return sparse_source(metadata, form, list(map(stored_values, indices)), source.printable)
