"""torch checkpoints, through torch's restricted loader."""

from __future__ import annotations

import importlib.util
import pickle
import re
import tarfile
import warnings
from pathlib import Path

from nbtensor.core.errors import NbtensorError
from nbtensor.core.numbers import clip
from nbtensor.files.mapping import SMALLEST_MAPPED, Contents


def read_checkpoint(file: Path, *, is_zip: bool) -> Contents:
    if importlib.util.find_spec("torch") is None:
        raise NbtensorError("this is a torch checkpoint, and torch is not installed")
    import torch

    # Before 2.6, torch hands a tar archive to the ordinary pickle loader whatever it is told.
    if not is_zip and tarfile.is_tarfile(file):
        raise NbtensorError("this is a tar archive, and loading that could run code")
    size = file.stat().st_size
    mapped = is_zip and size >= SMALLEST_MAPPED
    with file.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            # torch would send a path that ends in .safetensors to another reader.
            root = torch.load(file if mapped else stream, "cpu", weights_only=True, mmap=mapped)
        except pickle.UnpicklingError as error:
            raise _refusal(error, at_the_end=not is_zip and stream.tell() == size) from None
    return Contents(root, 0 if mapped else size)


def _refusal(error: Exception, *, at_the_end: bool) -> NbtensorError:
    named = re.search(r"GLOBAL (\S+)", str(error))
    if named is None or at_the_end:
        return NbtensorError("this pickle is truncated or damaged, or is no torch checkpoint")
    return NbtensorError(
        f"it holds a pickled {clip(named[1], 80)}, and loading that could run code. "
        "Save a state dict, or allow the class with torch.serialization.add_safe_globals"
    )
