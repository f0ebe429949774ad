"""safetensors. Its library checks and writes a file; it would copy what it reads, so we map it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy

from nbtensor.core.errors import LodError, NbtensorError
from nbtensor.core.lod import Lod
from nbtensor.core.numbers import clip, natural_order
from nbtensor.files.mapping import Contents, array_in, file_bytes, nibbles, resident_bytes
from nbtensor.sources.numpy_arrays import LodArray
from nbtensor.sources.values import Array

VERSION = 1
_OUR_KEY, _METADATA = "nbtensor", "__metadata__"
DTYPES: dict[str, np.dtype[Any]] = {
    code: np.dtype(getattr(ml_dtypes, name, name))
    for code, name in {
        "BOOL": "bool",
        **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
        **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
        **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
        "BF16": "bfloat16",
        "C64": "complex64",
        "F8_E4M3": "float8_e4m3fn",
        "F8_E5M2": "float8_e5m2",
        "F8_E4M3FNUZ": "float8_e4m3fnuz",
        "F8_E5M2FNUZ": "float8_e5m2fnuz",
        "F8_E8M0": "float8_e8m0fnu",
    }.items()
}


def read_safetensors(file: Path) -> Contents:
    raw = file_bytes(file)
    start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    if start > raw.size:
        raise NbtensorError(
            f"the file is truncated or damaged: its header claims to be {start:,} bytes long, "
            f"and the whole file has {raw.size:,}"
        )
    with safetensors.safe_open(file, "numpy") as checked:
        lods = _lods((checked.metadata() or {}).get(_OUR_KEY))
    header = json.loads(raw[8:start].tobytes())
    header.pop(_METADATA, None)
    arrays = {name: _array(name, entry, raw[start:]) for name, entry in header.items()}
    # The library sorts tensors by dtype and name.
    ordered = {name: _with_lod(name, arrays[name], lods[name]) for name in lods if name in arrays}
    unpacked = sum(arrays[name].nbytes for name, entry in header.items() if entry["dtype"] == "F4")
    rest = {name: arrays[name] for name in sorted(arrays, key=natural_order) if name not in lods}
    return Contents(ordered | rest, resident_bytes(raw) + unpacked)


def _array(name: str, entry: dict[str, Any], data: Array) -> Array:
    raw, code = data[slice(*entry["data_offsets"])], entry["dtype"]
    if code == "F4":
        return array_in(nibbles(raw), entry["shape"], np.dtype(ml_dtypes.float4_e2m1fn))
    if code not in DTYPES:
        raise NbtensorError(f"{clip(name, 80)} has the dtype {code}, which nbtensor can't read")
    return array_in(raw, entry["shape"], DTYPES[code])


def _lods(ours: str | None) -> dict[str, Any]:
    """Each tensor's LoD or None, in the order that they were dumped in."""
    if ours is None:
        return {}
    stored = json.loads(ours)
    if stored["version"] > VERSION:
        raise NbtensorError(
            f"it has format version {stored['version']}, and this nbtensor reads up to {VERSION}; "
            "upgrade nbtensor"
        )
    return {name: stored["lod"].get(name) for name in stored["order"]}


def _with_lod(name: str, array: Array, lod: Any) -> Array:
    if lod is None:
        return array
    try:
        levels = Lod.parse(lod=lod, lengths=None, shape=array.shape).levels
    except LodError as error:
        raise NbtensorError(f"the LoD of {clip(name, 80)} is damaged: {error}") from None
    rows = array.view(LodArray)
    rows.lod = tuple(map(tuple, levels))
    return rows


def check_safetensors(name: str, dtype: str) -> None:
    if name == _METADATA:
        raise NbtensorError("safetensors keeps this name for itself")
    if dtype not in (each.name for each in DTYPES.values()):
        raise NbtensorError(f"safetensors can't hold {dtype}")


def write_safetensors(file: Path, arrays: Mapping[str, Array], lods: Mapping[str, Lod]) -> None:
    offsets = {name: [list(level) for level in lod.levels] for name, lod in lods.items()}
    ours = json.dumps({"version": VERSION, "order": list(arrays), "lod": offsets})
    # The library makes its file private, where any other would follow the umask.
    file.touch()
    mode = file.stat().st_mode
    try:
        # transformers opens no file without "format".
        safetensors.numpy.save_file(dict(arrays), file, {"format": "pt", _OUR_KEY: ours})
    except safetensors.SafetensorError as error:
        raise NbtensorError(f"safetensors could not write it: {error}") from error
    file.chmod(mode)
