"""The small histogram between a card's minimum and maximum."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nbtensor.core.markup import Image
from nbtensor.pictures import palette

_WIDTH, _HEIGHT = 96, 17


def draw(counts: Sequence[int]) -> Image:
    """A bin with anything in it is at least a pixel high."""
    bars = np.ceil(np.array(counts) / max(counts) * _HEIGHT).repeat(min(12, _WIDTH // len(counts)))
    inked = np.arange(_HEIGHT, 0, -1)[:, None] <= bars
    return palette.encode(inked.astype(np.uint8) * np.uint8(palette.INK))
