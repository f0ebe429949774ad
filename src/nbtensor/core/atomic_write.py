"""Writing files, so that a failure leaves what was there whole."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

AnyPath = str | os.PathLike[str]


def is_path(x: object) -> bool:
    return isinstance(x, str | os.PathLike)


def _beside(target: Path) -> Path:
    return target.with_name(f".{secrets.token_hex(6)}.part")


@contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """Gives a place to make a file or a folder, which takes that of ``path`` if all goes well."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {target.parent}")
    partial = _beside(target)
    try:
        yield partial
        if target.exists() and target.is_dir() == partial.is_dir():
            shutil.copymode(target, partial)
        if partial.is_dir() and target.is_dir():
            _swap_folders(partial, target)
        else:
            partial.replace(target)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


def _swap_folders(new: Path, target: Path) -> None:
    # No system call replaces a folder that has files in it.
    old = target.rename(_beside(target))
    try:
        new.rename(target)
    except BaseException:
        old.rename(target)
        raise
    shutil.rmtree(old)


def write_atomically(path: AnyPath, contents: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(contents)
