"""The tree of a ragged tensor's sequences, with their pictures."""

from __future__ import annotations

import time
from collections.abc import Iterator

from nbtensor.core.summary import Summary
from nbtensor.pictures.strips import Strips
from nbtensor.render import markup
from nbtensor.render.figure import caption_html, scale_html
from nbtensor.render.markup import tag
from nbtensor.render.sequence_tree import Tree
from nbtensor.scan.queries.search import find_next
from nbtensor.scan.start import start_scan
from nbtensor.scan.summaries.overview import Overview
from nbtensor.sources.base import Source

# A tree with no more nodes than this shows every value, so its card needs no other picture.
WHOLE_TREE_ROWS = 10
_FIRST_ROWS, _MOST_NOTABLE, _PAGE_ROWS = 5, 4, 20


def is_small(source: Source) -> bool:
    levels = source.lod.levels if source.lod else ()
    return 0 < len(levels) <= 4 and sum(len(level) - 1 for level in levels) <= WHOLE_TREE_ROWS


class Sequences:
    def __init__(
        self, source: Source, overview: Overview, colormap: str, seconds: float | None
    ) -> None:
        assert source.lod
        self._source, self._lod, self._overview = source, source.lod, overview
        self._strips = Strips(source.lod.lengths, source.grid[1:], overview.spread, colormap)
        self._deadline = None if seconds is None else time.monotonic() + seconds

    def _picture(self, number: int) -> str:
        sequence = self._source.sequence(number)
        assert sequence.values
        length = sequence.grid[0]
        pool = sequence.axes.squeeze(self._strips.pool(length), scalar=1)
        seconds = None if self._deadline is None else self._deadline - time.monotonic()
        tile = start_scan(sequence.values, pool, stats=False).run(seconds).tile()
        style = "image-rendering:pixelated;margin-top:2px"
        return markup.image(self._strips.draw(tile, length), f"sequence {number}", style)

    def _nonfinite(self, summary: Summary) -> Iterator[int]:
        """The first sequences that have a NaN or an infinity, as far as there is time."""
        stats, values, axes = summary.stats, self._source.values, self._source.axes
        if not (values and stats and stats.first_nonfinite and 0 in axes.kept) or summary.unread:
            return
        number = self._source.in_sequence(stats.first_nonfinite)[0]
        for _ in range(min(_MOST_NOTABLE, stats.nan + stats.posinf + stats.neginf) - 1):
            yield number
            end = (self._lod.rows_of(number)[1] - 1, *(size - 1 for size in values.shape[1:]))
            is_late = self._deadline is not None and time.monotonic() > self._deadline
            found = None if is_late else find_next(values, end, backwards=False, threshold=None)
            if found is None:
                return
            number = self._lod.locate(found[0])[0]
        yield number

    def tree(self, summary: Summary) -> str:
        """The first sequences and those with findings, beside the scale that they share."""
        own = (f for f in summary.findings if f.index and not f.kind.startswith("gradient"))
        notable = [self._source.in_sequence(f.index)[0] for f in own if f.index]
        notable = list(dict.fromkeys([*self._nonfinite(summary), *notable]))[:_MOST_NOTABLE]
        rows = WHOLE_TREE_ROWS if is_small(self._source) else _FIRST_ROWS
        everything = range(len(self._lod.levels[0]) - 1)
        nodes = Tree(self._lod, self._picture, rows, notable).html(0, everything, unfold=True)
        key = self._strips.key(self._overview.tile)
        body = tag("div", nodes, "font-size:12px;line-height:16px") + scale_html(key, 64)
        beside = tag("div", body, "display:flex;align-items:flex-start;gap:5px;margin:2px 0")
        return tag("div", beside + caption_html(key, ""), "", "nbt-tree")

    def folded(self) -> str:
        """A tree with nothing loaded yet."""
        everything = range(len(self._lod.levels[0]) - 1)
        nodes = Tree(self._lod, self._picture, 0).html(0, everything, unfold=False)
        return tag("div", nodes, "font-size:12px;line-height:16px", "nbt-tree")

    def page(self, level: int, numbers: range) -> str:
        """The rows that replace a placeholder."""
        return Tree(self._lod, self._picture, _PAGE_ROWS).html(level, numbers, unfold=False)
