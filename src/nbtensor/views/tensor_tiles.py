"""Answers a live picture's requests: tiles, and the value under the pointer."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nbtensor.core import mosaic
from nbtensor.core.axes import Box, box_shape, ceil_div, whole_box
from nbtensor.core.errors import BadRequestError
from nbtensor.core.findings import ragged_place
from nbtensor.core.mosaic import Mosaic
from nbtensor.core.numbers import format_exact, format_value
from nbtensor.core.options import options
from nbtensor.live.protocol import Json, whole_numbers
from nbtensor.pictures import line
from nbtensor.pictures.live_tile import tile_message
from nbtensor.scan.drift import has_drifted
from nbtensor.scan.lookup import most_notable, read_list
from nbtensor.scan.overview import Overview
from nbtensor.scan.sparse import start_scan
from nbtensor.sources.base import Source

MOST_TILE_CELLS = 2**20
# A tile this small comes with its values as text, so hovering needs no request.
_MOST_TEXTS = 2048
_PROBE_SECONDS = 0.2
_SLICE_SIZE = (176, 280)


class Tiles:
    def __init__(
        self, source: Source, overview: Overview, colormap: str, digits: int, *, is_copy: bool
    ) -> None:
        assert source.values
        self._source, self._values, self._overview = source, source.values, overview
        self._colormap, self._digits, self._is_copy = colormap, digits, is_copy

    def geometry(self, drawn: Mosaic) -> Json:
        shape, axes = self._values.shape, self._source.axes
        home = mosaic.plan(shape[-2:], *_SLICE_SIZE) if len(shape) > 2 else self._overview.mosaic
        if len(shape) == 1:
            size = [mosaic.LINE_HEIGHT, line.line_width(home.cells[0], home.pool[0])]
        else:
            size = [count * cell for count, cell in zip(home.cells, home.cell, strict=True)]
        return {
            "shape": shape,
            "axes": axes.kept,
            "rank": axes.rank,
            "home": {"pool": home.pool, "size": size},
            "panels": {"pool": drawn.pool[:-2], "columns": drawn.columns, "gap": drawn.gap},
            "current": not self._is_copy,
        }

    def _box(self, params: Json) -> Box:
        shape = self._values.shape
        starts, stops = (whole_numbers(params, key, len(shape)) for key in ("start", "stop"))
        if not all(0 <= a < b <= size for a, b, size in zip(starts, stops, shape, strict=True)):
            raise BadRequestError(f"{list(starts)} to {list(stops)} is no box in {list(shape)}")
        return tuple(map(slice, starts, stops))

    def tile(self, params: Json) -> Json:
        box, overview, seconds = self._box(params), self._overview, options.time_budget
        pool = whole_numbers(params, "pool", len(box))
        if min(pool) < 1 or math.prod(box_shape(box)[:-2]) > 1:
            raise BadRequestError("a tile is one slice, pooled by 1 or more")
        cells = tuple(map(ceil_div, box_shape(box), pool))[-2:]
        if math.prod(cells) > MOST_TILE_CELLS:
            raise BadRequestError(f"a tile has at most {MOST_TILE_CELLS:,} cells")

        if (box, pool) == (whole_box(self._values.shape), overview.mosaic.pool):
            # Opening a view must not read again what the time budget spared.
            tile, fresh, drifted = overview.tile, self._is_copy, False
        else:
            tile = start_scan(self._values.window(box), pool, stats=False).run(seconds).tile()
            fresh = True
            drifted = not self._is_copy and has_drifted(self._values, overview, box, tile, seconds)
        message = tile_message(
            tile.map(lambda grid: grid.reshape(cells)),
            pool[-2:],
            overview.spread,
            colormap=self._colormap,
            height=min(1000, whole_numbers(params, "height", 1)[0]),
        )
        if fresh and math.prod(pool) == 1 and math.prod(cells) <= _MOST_TEXTS:
            shown = read_list(self._values, box)
            message["short"] = [format_value(value, self._digits) for value in shown]
            # For ragged data a probe also names the sequence, so leave the hover to it.
            if not self._source.lod:
                message["exact"] = self._exact(box)
        return message | {"drifted": drifted}

    def _exact(self, box: Box) -> list[str]:
        values, codes = self._source.printable, self._source.codes
        assert values
        single = values.dtype in (np.float32, np.complex64)
        texts = [format_exact(value, single=single) for value in read_list(values, box)]
        if codes is None:
            return texts
        return [f"{a} (code {b})" for a, b in zip(texts, read_list(codes, box), strict=True)]

    def probe(self, params: Json) -> Json:
        """The exact value of a cell; of a pooled one, the value that gave it its colour."""
        source, index = self._source, most_notable(self._values, self._box(params), _PROBE_SECONDS)
        reply: dict[str, Any] = {"index": index, "text": None}
        if index is not None:
            reply["text"] = self._exact(tuple(slice(at, at + 1) for at in index))[0]
            if self._overview.spread.sparse and reply["text"] in ("0.0", "0", "False"):
                reply["note"] = ""
            if source.lod:
                place = ragged_place(source.lod, source.axes_before_position)
                reply["note"] = place(source.public_index(index))
        return reply
