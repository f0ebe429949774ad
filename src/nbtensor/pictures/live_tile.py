"""A tile as the live view wants it: ready to draw, with every label already written."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nbtensor.core.figure import Figure, caption_html, scale_html
from nbtensor.core.markup import Image
from nbtensor.pictures import heatmap, line, palette, shading
from nbtensor.scan.spread import Spread
from nbtensor.scan.tile import Tile

_LEVELS = 127


def tile_message(
    tile: Tile, pool: tuple[int, ...], spread: Spread, *, colormap: str, height: int
) -> dict[str, Any]:
    """``tile`` has rank 1 for a line and rank 2 for a heatmap, which gets a pixel for each cell."""
    message: dict[str, Any] = {}
    quantity = ""
    if len(pool) == 1:
        low, high, usable, (bottom, top) = line.heights(tile, spread)
        marks = shading.mark(tile, spread, usable)
        for key, ends in (("low", low), ("high", high)):
            message[key] = np.where(usable, ends.round(4), -1).tolist()
        codes = np.where(marks.codes == palette.RAMP, palette.CLEAR, marks.codes)[None]
        image, bar, caption = palette.encode(codes, fast=True), None, line.pooling_words(pool[0])
    else:
        low, high, usable = spread.extremes(tile)
        marks = shading.mark(tile, spread, usable)
        pooled = math.prod(pool) > 1
        position, scale = shading.shade(low, high, usable, spread, pooled=pooled, colormap=colormap)
        levels = scale.levels or _LEVELS
        codes = shading.quantize(position, marks, levels)
        # The front end hatches whatever is left clear.
        codes[codes == palette.HATCH] = palette.CLEAR
        image = palette.encode(codes, palette.ramp(scale.colormap, levels), fast=True)
        bar, top, bottom = palette.colour_bar(scale.colormap, levels), scale.top, scale.bottom
        caption, quantity = heatmap.pooling_words(pool, scale.pooling), scale.quantity
    figure = Figure(Image(b"", 0, 0), top, bottom, bar, caption, marks.legend, quantity=quantity)
    return message | {
        "image": image.url,
        "rings": [[cell, palette.COLOURS[code]] for cell, code in marks.rings],
        "scale": scale_html(figure, height),
        "caption": caption_html(figure, ""),
    }
