"""Closes the ways by which torch reads, copies or saves a tensor without calling an operator."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
import torch.utils._device
from torch.utils.data import DataLoader

from nbtensor.core.blocks import Undo
from nbtensor.torch_internals.dry_run.replacing import do_nothing, replace
from nbtensor.torch_internals.dry_run.storages import FakeStorages, device_of, is_fake
from nbtensor.torch_internals.switches import unseen


def close_shortcuts(storages: FakeStorages, undo: Undo) -> None:
    replace(torch._tensor_str, "_str", partial(_text, storages), undo)
    replace(torch.UntypedStorage, "clone", _cloned_storage, undo)
    replace(DataLoader, "__iter__", _in_this_process, undo)


def skip_saving(on_save: Callable[[Any], None], undo: Undo) -> None:
    """Makes `torch.save` write nothing. ``on_save`` is given the path or the file."""

    def writer(_original: Any, target: Any) -> Any:
        on_save(target)
        return nullcontext()

    replace(torch.serialization, "_open_zipfile_writer", writer, undo)
    replace(torch.serialization, "_save", do_nothing, undo)
    replace(torch.serialization, "_legacy_save", do_nothing, undo)


@unseen
def _text(storages: FakeStorages, original: Any, x: torch.Tensor, **keywords: Any) -> Any:
    """torch's own `repr` turns all modes off, and would read a fake GPU tensor's address."""
    if not is_fake(x):
        return original(x, **keywords)
    if storages.contents(x).is_known:
        return original(storages.values(x), **keywords)
    return f"tensor(<no values in a dry run>, size={tuple(x.shape)}, dtype={x.dtype})"


def _cloned_storage(_original: Any, storage: torch.UntypedStorage) -> torch.UntypedStorage:
    """`copy.deepcopy` of a tensor comes here."""
    whole = torch.empty(0, dtype=torch.uint8, device=device_of(storage)).set_(storage)
    return whole.clone().untyped_storage()


def _in_this_process(original: Any, loader: Any) -> Any:
    """A worker process could not send a fake tensor back, and pinning would allocate."""
    alone = copy.copy(loader)
    vars(alone).update(num_workers=0, timeout=0, persistent_workers=False, pin_memory=False)
    return original(alone)


def keep_default_device(undo: Undo) -> None:
    """Undoes a `torch.set_default_device` of the dry run when that ends."""
    before = torch.utils._device.CURRENT_DEVICE

    def restore() -> None:
        if before != torch.utils._device.CURRENT_DEVICE:
            torch.set_default_device(before)

    undo.append(restore)
