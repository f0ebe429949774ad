"""Two collections compared: a row for each path, under a chart of the error by layer."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

from nbtensor.comparison import collection_text, excerpts
from nbtensor.comparison import text as words
from nbtensor.comparison.collections import CollectionResult
from nbtensor.comparison.names import without_phase
from nbtensor.comparison.pairs import has_changed
from nbtensor.core.errors import BadRequestError
from nbtensor.core.finding_kinds.comparisons import ChangedSince
from nbtensor.core.numbers import clip_path, clip_start, format_number
from nbtensor.core.options import options
from nbtensor.core.summary import Finding
from nbtensor.live.protocol import Responder
from nbtensor.live.registry import registry
from nbtensor.render.table import Column, Table
from nbtensor.views.comparison.chart import error_chart
from nbtensor.views.comparison.pair import PairPresenter, figures_row
from nbtensor.views.table.columns import shape_text
from nbtensor.views.table.presenter import TablePresenter


class _Row(NamedTuple):
    path: str
    text: str | None
    findings: tuple[Finding, ...]
    urgency: tuple[bool, bool, float] = (False, True, -2)
    partner: str | None = None
    shape: str | None = None
    mismatched: int | None = None
    max_abs: Any = None
    rel_l2: float | None = None


def _row(collection: CollectionResult, path: str) -> _Row:
    pair = collection.pairs[path]
    partner = collection.partners[path]
    shape = shape_text(pair.actual.metadata.shape or ()) if pair.actual else None
    has_errors = not math.isnan(pair.rel_l2 or 0)
    return _Row(
        clip_start(path, 160),
        None if shape else " ",
        collection_text.labels_of_row(collection, path),
        collection_text.urgency(path, pair),
        None if partner == path else clip_path(without_phase(partner), 36),
        shape,
        pair.mismatched,
        pair.max_abs if has_errors else None,
        pair.rel_l2 if has_errors else None,
    )


def _rows(collection: CollectionResult) -> list[_Row]:
    rows = [_row(collection, path) for path in collection.pairs]
    for path, label in collection_text.unpaired_rows(collection):
        rows.append(_Row(clip_start(path, 160), " ", (label,)))
    return rows


class PairsTable(TablePresenter):
    def __init__(self, collection: CollectionResult) -> None:
        self._collection = collection
        self._paths = list(collection.pairs)

    def build(self) -> Table:
        collection = self._collection
        rows = _rows(self._collection)
        total = collection.total()
        if (largest := collection.largest_error_path) is not None and not collection.are_runs:
            # As in the remarks, a counter's error does not stand for the weights'.
            total = replace(total, max_abs=collection.pairs[largest].max_abs)
        limit = "rounding" if collection.run.rounded_to or collection.run.findings else "tolerance"
        chart = error_chart(collection.pairs, _marked(collection), limit)
        findings = collection_text.heading(collection)
        remarks = [*collection_text.remarks(collection)]
        if any(map(has_changed, collection.pairs.values())):
            findings.append(words.as_label(ChangedSince.found()))
        table = Table(
            "compare",
            [f"{sum(each.count for each in collection.pairs.values()):,} values"],
            findings,
            _columns(with_partners=any(each.partner for each in rows)),
            rows,
            [each.text for each in remarks],
            (figures_row(total) if total.count else "") + chart.html,
            links={text: self._paths.index(path) for text, path in remarks if path is not None},
            bars=chart.bars,
            remarks_have_code=True,
        )
        if collection.are_runs:
            return table
        return replace(table, urgency=lambda row: row.urgency, rises=_rises)

    def child(self, number: int) -> Responder:
        if number >= len(self._paths):
            raise BadRequestError("only one side has this tensor")
        path = self._paths[number]
        presenter = PairPresenter(self._collection.pairs[path], clip_start(path, 160))
        return presenter.as_child(is_copy=self.is_copy)

    @property
    def copy_bytes(self) -> float:
        return sum(map(excerpts.copy_bytes, self._collection.pairs.values()))

    def release_tensors(self) -> None:
        """Keep copies or excerpts in place of the tensors, first for the rows that stand out."""
        pairs = dict(self._collection.pairs)
        count = len(self._paths)
        risen, others = self.table.in_order()
        for number in dict.fromkeys([*self.table.links.values(), *risen, *others]):
            if number < count:
                pair = pairs[path := self._paths[number]]
                kept = self.excerpt_bytes + excerpts.excerpt_bytes(pair)
                fits = (
                    not self.is_copy
                    and kept <= excerpts.MOST_EXCERPT_BYTES
                    and registry.has_room_for_copy(kept)
                )
                pairs[path] = excerpts.detached(pair, copy=self.is_copy, with_excerpts=fits)
                self.excerpt_bytes = kept if fits else self.excerpt_bytes
        self._collection = replace(self._collection, pairs=pairs)


def _marked(collection: CollectionResult) -> list[bool]:
    """For each pair, whether its bar has the colour of trouble. Rounding has not."""
    paths = list(collection.pairs)
    start = paths.index(collection.run.path) if collection.run.path is not None else 0
    return [
        at >= start and bool(pair.mismatched) and not collection.is_rounding(pair)
        for at, pair in enumerate(collection.pairs.values())
    ]


def _rises(finding: Finding) -> bool:
    return finding.severity != "info" or finding.kind == "changed"


def _columns(*, with_partners: bool) -> list[Column]:
    def number(value: Any) -> str:
        return format_number(value, max(1, options.precision - 1))

    partners = [Column("in expected", lambda row: row.partner, kind="code")]
    return [
        *(partners if with_partners else []),
        Column("shape", lambda row: row.shape, kind="code"),
        Column("differ", lambda row: row.mismatched, "{:,}".format, sum),
        Column("max abs", lambda row: row.max_abs, number, max),
        Column("rel L2", lambda row: row.rel_l2, number, max),
    ]
