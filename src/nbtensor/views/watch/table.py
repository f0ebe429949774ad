"""What a watch has recorded, as a table with the culprit on top."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from nbtensor.core.numbers import clip_start, format_bytes, plural
from nbtensor.core.options import options
from nbtensor.core.summary import Finding, Summary
from nbtensor.live.protocol import Responder
from nbtensor.pictures import histogram
from nbtensor.render.card import Card, CardText, card_html
from nbtensor.render.table import Table
from nbtensor.views.table.columns import tensor_columns
from nbtensor.views.table.presenter import StillCard, TablePresenter
from nbtensor.views.tensor.card import Style
from nbtensor.views.tensor.responder import TensorResponder
from nbtensor.watching.records import Record, RecordLog, first_error


class _Row(NamedTuple):
    path: str
    findings: tuple[Finding, ...]
    summary: Summary
    histogram: tuple[int, ...]
    text: None = None


def _blame(record: Record) -> list[str]:
    fault = first_error(record.summary)
    assert fault
    what = record.tensor if record.phase == "forward" else f"{record.tensor} gradient"
    module = f"{record.module} ({record.kind})" if record.module else record.kind
    words = f"{module} went non-finite first, in the {record.phase} pass of step {record.step}"
    return [words, f"its {what} has {fault.message}" + (f"; {record.note}" if record.note else "")]


class WatchTable(TablePresenter):
    def __init__(self, title: str, log: RecordLog, *, started: bool) -> None:
        self._title, self._lines, self._culprit = title, log.lines(), log.culprit
        self._facts = [plural(log.step + 1, "step"), plural(len(self._lines), "record")]
        self._facts += [f"{format_bytes(log.copy_bytes)} kept"] if log.keep_bytes else []
        self._outside_cause = log.outside_cause
        remarks = [
            *(_blame(log.culprit) if log.culprit else ()),
            log.outside_cause and f"non-finite values came from outside: {log.outside_cause}",
            log.uncopied and f"{plural(log.uncopied, 'tensor')} not kept: raise keep_bytes",
            log.dropped and f"{plural(log.dropped, 'record')} beyond a step's limit left out",
            not started and "nothing is recorded until it is used in a with statement",
            started and not self._lines and "the model was not called",
        ]
        self._remarks = [str(each)[:600] for each in remarks if each]

    def build(self) -> Table:
        rows = []
        for line in self._lines:
            record = line.record
            # Everything after the culprit is non-finite too, and is no news.
            blamed = record is self._culprit
            own = record.summary.findings
            findings = tuple(
                replace(each, severity="info") if each.severity == "error" and not blamed else each
                for each in own
            )
            rows.append(
                _Row(clip_start(record.path, 160), findings, record.summary, line.histogram)
            )
        columns, shared = tensor_columns([each.summary for each in rows], options.precision)
        title = f"watch {self._title}"[:120]
        return Table(
            title, self._facts, self._verdict(), columns, rows, self._remarks, shared=shared
        )

    def _verdict(self) -> list[Finding]:
        if record := self._culprit:
            name = clip_start(record.module or record.kind, 80)
            return [Finding("nonfinite", "error", f"first non-finite: {name}, {record.phase}")]
        if self._outside_cause or any(first_error(line.record.summary) for line in self._lines):
            return [Finding("nonfinite", "error", "non-finite values, from outside the model")]
        return [Finding("finite", "info", "no NaN or stray infinity")] if self._lines else []

    def child(self, number: int) -> Responder:
        line = self._lines[number]
        name = clip_start(line.record.path, 120)
        if line.copy:
            return TensorResponder.of(line.copy, Style.of({"name": name}), is_copy=True)
        picture = histogram.draw(line.histogram) if line.histogram else None
        message = "Its values were not kept. With keep=True they open here."
        return StillCard(card_html(Card(CardText(line.record.summary, name, message), picture)))

    def release_tensors(self) -> None:
        """The copies stay the watch's, and go when it does."""
        self._lines = [
            replace(line, copy=line.copy and line.copy.detached(copy=False)) for line in self._lines
        ]
