"""Answers the explorer's questions about a selection: tiles, values, statistics and searches."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nbtensor.core.axes import ceil_div, whole_box
from nbtensor.core.errors import BadRequestError
from nbtensor.core.findings import ragged_place
from nbtensor.core.numbers import format_exact, format_share, format_value
from nbtensor.core.options import options
from nbtensor.core.summary import Index, Summary
from nbtensor.live.packing import packed
from nbtensor.live.protocol import Json, whole_numbers
from nbtensor.render.text import stat_pairs
from nbtensor.scan.queries.averages import average_tile
from nbtensor.scan.queries.distribution import distribution
from nbtensor.scan.queries.drift import has_drifted
from nbtensor.scan.queries.lookup import most_notable, read_list
from nbtensor.scan.queries.search import find_largest, find_next
from nbtensor.scan.start import start_scan
from nbtensor.scan.summaries.overview import Overview
from nbtensor.scan.summaries.summarizer import real_number
from nbtensor.sources.base import Source
from nbtensor.sources.selection import REDUCTIONS, Selection
from nbtensor.sources.values import Values
from nbtensor.views.tensor.setup import fits_float32, numbers_message

MOST_TILE_CELLS, MOST_TEXTS, MOST_LARGEST = 2**20, 2**16, 100
# A tile this small comes with its values as text, so hovering needs no request.
_TEXTS_WITH_A_TILE = 4096
_PROBE_SECONDS = 0.2


class Tiles:
    """Indices in requests and replies count within the selection."""

    def __init__(self, source: Source, overview: Overview, digits: int, *, is_copy: bool) -> None:
        assert source.values
        self._source, self._values, self._overview = source, source.values, overview
        self._digits, self._is_copy = digits, is_copy

    def methods(self) -> dict[str, Callable[[Json], Json]]:
        each = (self.tile, self.texts, self.probe, self.stats, self.find, self.largest, self.spread)
        return {method.__name__: method for method in each}

    def _select(self, params: Json) -> tuple[Selection, Values]:
        shape = self._values.shape
        given = [whole_numbers(params, key, len(shape)) for key in ("start", "count", "step")]
        ranges = []
        for size, start, count, step in zip(shape, *given, strict=True):
            last = start + (count - 1) * step
            if count < 1 or not step or not (0 <= start < size and 0 <= last < size):
                raise BadRequestError(f"{count} indices from {start} by {step} don't fit {size}")
            ranges.append(range(start, last + (1 if step > 0 else -1), step))
        flags, reduction = whole_numbers(params, "reduced", len(shape)), params.get("reduction")
        if reduction not in REDUCTIONS:
            raise BadRequestError(f"reduction must be one of {', '.join(REDUCTIONS)}")
        reduced = tuple(axis for axis, flag in enumerate(flags) if flag)
        selection = Selection(tuple(ranges), reduced, reduction)
        if self._overview.spread.sparse and not selection.box:
            raise BadRequestError("a sparse tensor can't be stepped or reduced")
        return selection, selection.of(self._values)

    def tile(self, params: Json) -> Json:
        (selection, values), overview = self._select(params), self._overview
        pool, average = whole_numbers(params, "pool", len(values.shape)), params.get("average")
        if min(pool) < 1 or average not in (None, "mean", "rms"):
            raise BadRequestError("a tile is pooled by 1 or more, to extremes, mean or rms")
        cells = tuple(map(ceil_div, values.shape, pool))
        if math.prod(cells) > MOST_TILE_CELLS:
            raise BadRequestError(f"a tile has at most {MOST_TILE_CELLS:,} cells")
        box, seconds, pooled = selection.box, options.time_budget, math.prod(pool) > 1
        fresh, drifted = True, False
        if average and pooled and not overview.spread.sparse:
            tile = average_tile(values, pool, seconds, rms=average == "rms")
        elif (box, pool) == (whole_box(self._values.shape), overview.mosaic.pool):
            # Opening a view must not read again what the time budget spared.
            tile, fresh = overview.tile, self._is_copy and not values.is_lazy
        else:
            tile = start_scan(values, pool, stats=False).run(seconds).tile()
            if box and not (self._is_copy or values.is_lazy):
                drifted = has_drifted(self._values, overview, box, tile, seconds)
        single, units = fits_float32(tile.low.dtype), overview.spread.units
        low, high = (
            np.where(tile.filled, units.scaled(end), np.nan) for end in (tile.low, tile.high)
        )
        message: Json = {
            "low": numbers_message(low, single=single) if pooled else None,
            "high": numbers_message(high, single=single),
            "flags": packed(tile.flags.tobytes()),
            "drifted": drifted,
        }
        if fresh and not pooled and values.size <= _TEXTS_WITH_A_TILE:
            shown = read_list(values, whole_box(values.shape))
            message["short"] = [format_value(value, self._digits) for value in shown]
            # For ragged data a probe also names the sequence, so leave the hover to it.
            message["exact"] = None if self._source.lod else self._exact(selection)
        return message

    def _exact(self, selection: Selection) -> list[str]:
        whole = None if selection.reduced else self._source.printable
        values = selection.of(whole or self._values)
        single, box = values.dtype in (np.float32, np.complex64), whole_box(values.shape)
        texts = [format_exact(value, single=single) for value in read_list(values, box)]
        if self._source.codes is None or selection.reduced:
            return texts
        codes = read_list(selection.of(self._source.codes), box)
        return [f"{text} (code {code})" for text, code in zip(texts, codes, strict=True)]

    def texts(self, params: Json) -> Json:
        selection, values = self._select(params)
        if values.size > MOST_TEXTS:
            raise BadRequestError(f"at most {MOST_TEXTS:,} values can be copied")
        return {"texts": self._exact(selection)}

    def _found(self, selection: Selection, index: Index | None) -> Json:
        if index is None:
            return {"index": None, "text": None}
        pairs = enumerate(zip(selection.ranges, index, strict=True))
        ranges = (r if a in selection.reduced else range(r[at], r[at] + 1) for a, (r, at) in pairs)
        found = {"index": index, "text": self._exact(replace(selection, ranges=tuple(ranges)))[0]}
        source = self._source
        if source.lod and not selection.reduced:
            place = ragged_place(source.lod, source.axes_before_position)
            return found | {"note": place(source.public_index(selection.index(index)))}
        # Where nothing is stored, no zero stands out.
        empty = self._overview.spread.sparse and found["text"] in ("0.0", "0", "False")
        return found | {"note": ""} if empty else found

    def probe(self, params: Json) -> Json:
        """The exact value of a cell; of a pooled one, the value that stands out in it."""
        selection, values = self._select(params)
        return self._found(selection, most_notable(values, whole_box(values.shape), _PROBE_SECONDS))

    def stats(self, params: Json) -> Json:
        _, values = self._select(params)
        scan = start_scan(values, values.shape).run(
            None if params.get("all") else options.time_budget
        )
        stats = scan.tally().stats(real_number)
        pairs = stat_pairs(Summary(shape=(), dtype="", stats=stats), options.precision)
        counts = {"NaN": stats.nan, "+inf": stats.posinf, "-inf": stats.neginf}
        pairs += [(name, f"{count:,}") for name, count in counts.items() if count]
        if scan.unread:
            pairs.append(("read so far", format_share(stats.count, stats.count + scan.unread)))
        return {"pairs": pairs, "argmin": stats.argmin, "argmax": stats.argmax}

    def find(self, params: Json) -> Json:
        (selection, values), threshold = self._select(params), params.get("threshold")
        if threshold is not None and not (type(threshold) in (int, float) and threshold >= 0):
            raise BadRequestError("a threshold is a number, 0 or more")
        cursor = whole_numbers(params, "after", len(values.shape)) if params.get("after") else None
        backwards = bool(params.get("backwards"))
        return self._found(
            selection, find_next(values, cursor, backwards=backwards, threshold=threshold)
        )

    def largest(self, params: Json) -> Json:
        (selection, values), (count,) = self._select(params), whole_numbers(params, "most", 1)
        if not 1 <= count <= MOST_LARGEST:
            raise BadRequestError(f"ask for 1 to {MOST_LARGEST} of the largest")
        return {"found": [self._found(selection, index) for index in find_largest(values, count)]}

    def spread(self, params: Json) -> Json:
        values, exact = self._select(params)[1], bool(params.get("exact"))
        found = distribution(values, self._overview.spread, options.time_budget, exact=exact)
        if found is None:
            return {"counts": None}
        return vars(found) | {"counts": found.counts.tolist(), "lost": found.lost.tolist()}
