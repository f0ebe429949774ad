"""The kernel's half of a tensor's live view."""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from nbtensor.core import mosaic
from nbtensor.core.axes import Box, box_shape, ceil_div, whole_box
from nbtensor.core.card import Card, card_html
from nbtensor.core.errors import BadRequestError
from nbtensor.core.numbers import format_exact, format_number
from nbtensor.core.options import options
from nbtensor.core.text import value_digits
from nbtensor.live.protocol import Json, whole_numbers
from nbtensor.pictures import line
from nbtensor.pictures.live_tile import tile_message
from nbtensor.scan.drift import has_drifted
from nbtensor.scan.lookup import most_notable, read_value
from nbtensor.scan.run import Scan
from nbtensor.scan.survey import Reading, Survey
from nbtensor.scan.tile import Tile
from nbtensor.sources.base import Source, Window
from nbtensor.views.tensor_card import Style, is_masked, picture_card

MOST_TILE_CELLS = 2**20
# A tile this small comes with its values as text, so hovering needs no request.
_MOST_TEXTS = 2048
_FINISH_STEP_SECONDS = 0.2
_SLICE_SIZE = (176, 280)
# The summary, the card's layout and Python's own overhead.
_BASE_BYTES = 4096


class TensorResponder:
    def __init__(
        self, source: Source, reading: Reading, card: Card, style: Style, *, is_copy: bool
    ) -> None:
        assert source.values
        self._source, self._values, self._style = source, source.values, style
        self._is_copy = is_copy
        self._adopt(reading, card)
        self._finishing: Survey | None = None
        self._finished_card: str | None = None
        self._lock = threading.Lock()

    def _adopt(self, reading: Reading, card: Card) -> None:
        assert reading.overview
        assert card.figure
        self._summary, self._overview = reading.summary, reading.overview
        self._drawn = card.figure.mosaic or reading.overview.mosaic

    @property
    def nbytes(self) -> int:
        copied = self._source.copy_bytes if self._is_copy else 0
        return _BASE_BYTES + self._overview.tile.nbytes + copied

    def respond(self, method: str, params: Json) -> Json:
        methods = {
            "open": self._open,
            "tile": self._tile,
            "probe": self._probe,
            "finish": self._finish,
        }
        if method not in methods:
            raise BadRequestError(f"a tensor view has no method {method!r}")
        with self._lock:
            return methods[method](params)

    def _open(self, _params: Json) -> Json:
        shape, drawn, axes = self._values.shape, self._drawn, self._source.axes
        # One value tells whether the data is still there.
        read_value(self._values, (0,) * len(shape))
        home = mosaic.plan(shape[-2:], *_SLICE_SIZE) if len(shape) > 2 else self._overview.mosaic
        if len(shape) == 1:
            size = [mosaic.LINE_HEIGHT, line.line_width(home.cells[0], home.pool[0])]
        else:
            size = [count * cell for count, cell in zip(home.cells, home.cell, strict=True)]
        places = [finding.index for finding in self._summary.findings]
        return {
            "kind": "tensor",
            "card": self._finished_card,
            "shape": shape,
            "axes": axes.kept,
            "rank": axes.rank,
            "home": {"pool": home.pool, "size": size},
            "panels": {"pool": drawn.pool[:-2], "columns": drawn.columns, "gap": drawn.gap},
            "findings": [index and axes.squeeze(index, scalar=0) for index in places],
            "current": not self._is_copy,
            "unfinished": self._summary.unread > 0,
        }

    def _box(self, params: Json) -> Box:
        shape = self._values.shape
        starts, stops = (whole_numbers(params, key, len(shape)) for key in ("start", "stop"))
        if not all(0 <= a < b <= size for a, b, size in zip(starts, stops, shape, strict=True)):
            raise BadRequestError(f"{list(starts)} to {list(stops)} is no box in {list(shape)}")
        return tuple(map(slice, starts, stops))

    def _tile(self, params: Json) -> Json:
        box, overview = self._box(params), self._overview
        pool = whole_numbers(params, "pool", len(box))
        if min(pool) < 1 or math.prod(box_shape(box)[:-2]) > 1:
            raise BadRequestError("a tile is one slice, pooled by 1 or more")
        cells = tuple(map(ceil_div, box_shape(box), pool))[-2:]
        if math.prod(cells) > MOST_TILE_CELLS:
            raise BadRequestError(f"a tile has at most {MOST_TILE_CELLS:,} cells")

        drifted = False
        if (box, pool) == (whole_box(self._values.shape), overview.mosaic.pool):
            # Opening a view must not read again what the time budget spared.
            tile, fresh = overview.tile, self._is_copy
        else:
            tile, fresh = self._read_tile(box, pool), True
            if not self._is_copy:
                drifted = has_drifted(self._values, overview, box, tile, options.time_budget)
        message = tile_message(
            tile.map(lambda grid: grid.reshape(cells)),
            pool[-2:],
            overview.spread,
            masked=is_masked(self._summary),
            colormap=self._style.colormap,
            height=min(1000, whole_numbers(params, "height", 1)[0]),
        )
        if fresh and math.prod(pool) == 1 and math.prod(cells) <= _MOST_TEXTS:
            message |= self._texts(box)
        return message | {"drifted": drifted}

    def _read_tile(self, box: Box, pool: tuple[int, ...]) -> Tile:
        return Scan(Window(self._values, box), pool, stats=False).run(options.time_budget).tile()

    def _texts(self, box: Box) -> Json:
        values = self._values.read(box).reshape(-1).tolist()
        digits = value_digits(self._summary, 3)
        return {
            "exact": [self._exact(value) for value in values],
            "short": [format_number(value, digits) for value in values],
        }

    def _exact(self, value: Any) -> str:
        return format_exact(value, single=self._values.dtype == np.float32)

    def _probe(self, params: Json) -> Json:
        """The exact value of a cell; of a pooled one, the value that gave it its colour."""
        box = self._box(params)
        index = most_notable(self._values, box, _FINISH_STEP_SECONDS)
        if index is None:
            return {"index": None, "text": None}
        return {"index": index, "text": self._exact(read_value(self._values, index))}

    def _finish(self, params: Json) -> Json:
        """One step of a full scan. It starts afresh, as the values may have changed since."""
        survey, self._finishing = self._finishing, None
        if survey is None or params.get("restart"):
            survey = Survey(self._source)
        if survey.run(_FINISH_STEP_SECONDS).unread:
            self._finishing = survey
            return {"progress": 1 - survey.unread / self._values.size, "done": False}
        reading = survey.reading()
        card = picture_card(self._source, reading, self._style)
        self._adopt(reading, card)
        self._finished_card = card_html(card)
        return {"progress": 1, "done": True}
