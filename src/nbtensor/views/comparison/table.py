"""Two collections compared: a row for each path, under a chart of the error by layer."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

from nbtensor.comparison import collection_text
from nbtensor.comparison import text as words
from nbtensor.comparison.collections import CollectionResult
from nbtensor.comparison.names import without_phase
from nbtensor.comparison.pairs import PairResult, has_changed
from nbtensor.comparison.parting import parting
from nbtensor.core.errors import BadRequestError
from nbtensor.core.numbers import clip_path, clip_start, format_number
from nbtensor.core.options import options
from nbtensor.core.summary import Finding
from nbtensor.live.protocol import Responder
from nbtensor.live.registry import registry
from nbtensor.render.table import Column, Table
from nbtensor.views.comparison import keeping
from nbtensor.views.comparison.chart import error_chart
from nbtensor.views.comparison.pair import PairPresenter, figures_row
from nbtensor.views.table.columns import shape_text
from nbtensor.views.table.presenter import TablePresenter

# In a run these are the rule, and the remarks above the rows say what matters of them.
_USUAL_IN_RUNS = ("mismatch", "shared_nan", "shape", "missing", "unreadable")


class _Row(NamedTuple):
    path: str
    text: str | None
    findings: tuple[Finding, ...]
    urgency: tuple[bool, float] = (False, -2)
    partner: str | None = None
    shape: str | None = None
    mismatched: int | None = None
    max_abs: Any = None
    rel_l2: float | None = None


def _row(path: str, partner: str, pair: PairResult) -> _Row:
    shape = shape_text(pair.actual.metadata.shape or ()) if pair.actual else None
    has_errors = not math.isnan(pair.rel_l2 or 0)
    return _Row(
        clip_start(path, 160),
        None if shape else " ",
        words.brief_findings(pair),
        collection_text.urgency(pair),
        None if partner == path else clip_path(without_phase(partner), 36),
        shape,
        pair.mismatched,
        pair.max_abs if has_errors else None,
        pair.rel_l2 if has_errors else None,
    )


def _rows(collection: CollectionResult) -> list[_Row]:
    rows = [_row(path, collection.partners[path], pair) for path, pair in collection.pairs.items()]
    alone = {"actual": collection.only_in_actual, "expected": collection.only_in_expected}
    for side, paths in alone.items():
        finding = Finding("missing", "error", f"only in {side}")
        rows += [_Row(clip_start(path, 160), " ", (finding,)) for path in paths]
    if not collection.are_runs:
        return rows
    rows = [each._replace(findings=_softened(each.findings)) for each in rows]
    if found := parting(collection.measured):
        at = list(collection.pairs).index(found.path)
        parted = Finding("parting", "error", "the runs part here")
        rows[at] = rows[at]._replace(findings=(parted, *rows[at].findings))
    return rows


class PairsTable(TablePresenter):
    def __init__(self, collection: CollectionResult) -> None:
        self._collection, self._paths = collection, list(collection.pairs)

    def build(self) -> Table:
        collection, rows = self._collection, _rows(self._collection)
        total, chart = collection.total(), error_chart(collection.pairs)
        findings, remarks = (
            collection_text.heading(collection),
            [*collection_text.remarks(collection)],
        )
        if any(map(has_changed, collection.pairs.values())):
            findings.append(words.CHANGED)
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
        return sum(map(keeping.copy_bytes, self._collection.pairs.values()))

    def release_tensors(self) -> None:
        """Excerpts go first to the rows that the card points at."""
        pairs, count = dict(self._collection.pairs), len(self._paths)
        risen, others = self.table.in_order()
        for number in dict.fromkeys([*self.table.links.values(), *risen, *others]):
            if number < count:
                pair = pairs[path := self._paths[number]]
                kept = self.excerpt_bytes + keeping.excerpt_bytes(pair)
                fits = (
                    not self.is_copy
                    and kept <= keeping.MOST_EXCERPT_BYTES
                    and registry.has_room_for_copy(kept)
                )
                pairs[path] = keeping.detached(pair, copy=self.is_copy, excerpts=fits)
                self.excerpt_bytes = kept if fits else self.excerpt_bytes
        self._collection = replace(self._collection, pairs=pairs)


def _rises(finding: Finding) -> bool:
    return finding.severity != "info" or finding.kind == "changed"


def _softened(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    def is_soft(finding: Finding) -> bool:
        return finding.severity == "warning" or finding.kind in _USUAL_IN_RUNS

    said = (each for each in findings if each.kind != "changed")
    said = (each for each in said if each.kind != "mismatch" or "NaN" in each.message)
    return tuple(replace(each, severity="info") if is_soft(each) else each for each in said)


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
