"""What a watch has recorded, as a table with the culprit on top."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from nbtensor.core.numbers import clip_start, format_bytes, plural
from nbtensor.core.options import options
from nbtensor.core.summary import Finding, Summary
from nbtensor.live.protocol import Responder
from nbtensor.pictures import histogram
from nbtensor.render.card import Card, Words, card_html
from nbtensor.render.table import Listing
from nbtensor.views.table.columns import tensor_columns
from nbtensor.views.table.presenter import StillCard, Table
from nbtensor.views.tensor.card import Style
from nbtensor.views.tensor.responder import TensorResponder
from nbtensor.watching.records import Journal, Record, fault_in


class _Row(NamedTuple):
    path: str
    findings: tuple[Finding, ...]
    summary: Summary
    histogram: tuple[int, ...]
    text: None = None


def _blame(record: Record) -> list[str]:
    fault = fault_in(record.summary)
    assert fault
    what = record.tensor if record.phase == "forward" else f"{record.tensor} gradient"
    module = f"{record.module} ({record.kind})" if record.module else record.kind
    words = f"{module} went non-finite first, in the {record.phase} pass of step {record.step}"
    return [words, f"its {what} has {fault.message}" + f"; {record.note}" * bool(record.note)]


class WatchTable(Table):
    def __init__(self, title: str, journal: Journal, *, started: bool) -> None:
        self._title, self._lines, self._culprit = title, journal.lines(), journal.culprit
        self._facts = [plural(journal.step + 1, "step"), plural(len(self._lines), "record")]
        self._facts += [f"{format_bytes(journal.copy_bytes)} kept"] * bool(journal.keep_bytes)
        self._arrival = journal.arrival
        remarks = [
            *(_blame(journal.culprit) if journal.culprit else ()),
            journal.arrival and f"non-finite values came from outside: {journal.arrival}",
            journal.uncopied and f"{plural(journal.uncopied, 'tensor')} not kept: raise keep_bytes",
            journal.dropped
            and f"{plural(journal.dropped, 'record')} beyond a step's limit left out",
            not started and "nothing is recorded until it is used in a with statement",
            started and not self._lines and "the model was not called",
        ]
        self._remarks = [str(each)[:600] for each in remarks if each]

    def listing(self) -> Listing:
        rows = []
        for line in self._lines:
            record = line.record
            # Everything after the culprit is non-finite too, and is no news.
            blamed = record is self._culprit
            own = record.summary.findings
            findings = own if blamed else tuple(replace(each, severity="info") for each in own)
            rows.append(
                _Row(clip_start(record.path, 160), findings, record.summary, line.histogram)
            )
        columns, shared = tensor_columns([each.summary for each in rows], options.precision)
        facts = [*self._facts, *shared]
        title = f"watch {self._title}"[:120]
        return Listing(title, facts, self._verdict(), columns, rows, self._remarks)

    def _verdict(self) -> list[Finding]:
        if record := self._culprit:
            name = clip_start(record.module or record.kind, 80)
            return [Finding("nonfinite", "error", f"first non-finite: {name}, {record.phase}")]
        if self._arrival or any(fault_in(line.record.summary) for line in self._lines):
            return [Finding("nonfinite", "error", "non-finite values, from outside the model")]
        return [Finding("finite", "info", "no NaN or stray infinity")] * bool(self._lines)

    def child(self, number: int) -> Responder:
        line = self._lines[number]
        name = clip_start(line.record.path, 120)
        if line.copy:
            return TensorResponder.of(line.copy, Style.of({"name": name}), is_copy=True)
        picture = histogram.draw(line.histogram) if line.histogram else None
        message = "Its values were not kept. With keep=True they open here."
        return StillCard(card_html(Card(Words(line.record.summary, name, message), picture)))

    def let_go(self) -> None:
        """The copies stay the watch's, and go when it does."""
        self._lines = [
            replace(line, copy=line.copy and line.copy.retain(copy=False)) for line in self._lines
        ]
