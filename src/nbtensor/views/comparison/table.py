"""Two collections compared: a row for each path, under a chart of the error by layer."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

from nbtensor.comparison import text as words
from nbtensor.comparison.pairs import CollectionResult, PairResult
from nbtensor.core.errors import BadRequestError
from nbtensor.core.numbers import clip_start, format_number
from nbtensor.core.options import options
from nbtensor.core.summary import Finding
from nbtensor.live.protocol import Responder
from nbtensor.pictures import bars
from nbtensor.render.figure import figure_html
from nbtensor.render.table import Column, Table
from nbtensor.views.comparison import pair as pair_view
from nbtensor.views.table.columns import shape_text
from nbtensor.views.table.presenter import TablePresenter

# How many times all the errors before it an error must be to count as a jump.
_JUMP = 4


class _Row(NamedTuple):
    path: str
    text: str | None
    findings: tuple[Finding, ...]
    shape: str | None = None
    mismatched: int | None = None
    max_abs: Any = None
    rel_l2: float | None = None
    nonfinite: int = 0


def _row(path: str, pair: PairResult) -> _Row:
    shape = shape_text(pair.actual.metadata.shape or ()) if pair.actual else None
    figures = pair.mismatched, pair.max_abs, pair.rel_l2, pair.nonfinite
    return _Row(
        clip_start(path, 160),
        None if shape else " ",
        words.brief_findings(pair),
        shape,
        *figures,
    )


def divergence(pairs: dict[str, PairResult]) -> tuple[str, str] | None:
    """The pair at which the error most outgrows all before it, and that in words."""
    found, largest, before = None, float(_JUMP), 0.0
    for path, pair in pairs.items():
        if pair.nonfinite:
            return found or (path, "NaN or infinity on one side")
        error = pair.rel_l2 or 0.0
        # Rounding alone gives about a quarter of the tolerance.
        floor = max(before, (pair.tolerance.rtol or pair.tolerance.maxerr or 0) / 4, 1e-16)
        if error / floor > largest and not pair.ok:
            largest = error / floor
            ends = (format_number(each, 2) for each in (before, error))
            found = path, "relative L2 error jumps from {} to {}".format(*ends)
        before = max(before, error)
    return found


class PairsTable(TablePresenter):
    def __init__(self, collection: CollectionResult, *, in_order: bool) -> None:
        self._collection, self._in_order = collection, in_order
        self._paths = list(collection.pairs)

    def build(self) -> Table:
        collection = self._collection
        rows = [_row(path, pair) for path, pair in collection.pairs.items()]
        alone = {"actual": collection.only_in_actual, "expected": collection.only_in_expected}
        for side, paths in alone.items():
            finding = Finding("missing", "error", f"only in {side}")
            rows += [_Row(clip_start(path, 160), " ", (finding,)) for path in paths]
        findings, remarks = words.overall(collection), []
        if collection.first_path is not None:
            remarks.append(f"first to differ: {clip_start(collection.first_path, 160)}")
        if self._in_order:
            # Rounding puts most layers beyond a tolerance, so only the jump is the news.
            rows = [each._replace(findings=_softened(each.findings)) for each in rows]
            if jump := divergence(collection.pairs):
                at = self._paths.index(jump[0])
                remarks.insert(0, f"the runs part at {rows[at].path}: {jump[1]}")
                parted = Finding("parting", "error", "the runs part here")
                rows[at] = rows[at]._replace(findings=(parted, *rows[at].findings))
            elif not collection.ok:
                remarks.insert(0, f"no layer stands out: no error is {_JUMP}× all those before it")
        pairs = collection.pairs.values()
        errors, failed = [each.rel_l2 or 0.0 for each in pairs], [not each.ok for each in pairs]
        chart = bars.error_by_layer(errors, failed) if len(pairs) > 1 else None
        above = pair_view.figures_row(collection.total()) + (
            figure_html(chart, "") if chart else ""
        )
        facts = [f"{collection.total().count:,} values"]
        table = Table("compare", facts, findings, _columns(), rows, remarks, above)
        return table if self._in_order else replace(table, urgency=_urgency)

    def child(self, number: int) -> Responder:
        if number >= len(self._paths):
            raise BadRequestError("only one side has this tensor")
        path = self._paths[number]
        presenter = pair_view.PairPresenter(self._collection.pairs[path], clip_start(path, 160))
        return presenter.as_child(is_copy=self.is_copy)

    @property
    def copy_bytes(self) -> float:
        return sum(map(pair_view.copy_bytes, self._collection.pairs.values()))

    def release_tensors(self) -> None:
        pairs = self._collection.pairs
        kept = {path: pair_view.detached(each, copy=self.is_copy) for path, each in pairs.items()}
        self._collection = replace(self._collection, pairs=kept)


def _urgency(row: _Row) -> tuple[bool, float]:
    """NaN and infinity, then what could not be compared, and then the largest relative change."""
    return bool(row.nonfinite), math.inf if row.rel_l2 is None else row.rel_l2


def _softened(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    def is_soft(finding: Finding) -> bool:
        return finding.severity == "warning" or finding.kind == "mismatch"

    return tuple(replace(each, severity="info") if is_soft(each) else each for each in findings)


def _columns() -> list[Column]:
    def number(value: Any) -> str:
        return format_number(value, max(1, options.precision - 1))

    return [
        Column("shape", lambda row: row.shape, kind="code"),
        Column("differ", lambda row: row.mismatched, "{:,}".format, sum),
        Column("max abs", lambda row: row.max_abs, number, max),
        Column("rel L2", lambda row: row.rel_l2, number, max),
    ]
