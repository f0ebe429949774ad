"""Bytes as text that JSON can carry."""

import base64
import zlib


def packed(raw: bytes, level: int = 1) -> str:
    """Deflated, in base64. Level 0 is for what is too noisy or too urgent to compress."""
    return base64.b64encode(zlib.compress(raw, level)).decode()
