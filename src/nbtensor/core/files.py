"""Writing files."""

from __future__ import annotations

import os
import secrets
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], contents: bytes) -> None:
    """A failure leaves an existing file whole."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {target.parent}")
    partial = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        partial.write_bytes(contents)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
