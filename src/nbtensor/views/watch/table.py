"""What a watch has recorded, as a table with the culprit on top."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from nbtensor.core.next_steps import first_step, offer
from nbtensor.core.numbers import clip, clip_start, format_bytes, format_index, format_value, plural
from nbtensor.core.options import options
from nbtensor.core.report import Report
from nbtensor.core.summary import Finding, Summary
from nbtensor.live.protocol import Responder
from nbtensor.nonfinite.origin import Origin, Trail
from nbtensor.nonfinite.outcome import Outcome
from nbtensor.nonfinite.records import Record, RecordLog, first_error
from nbtensor.pictures import histogram
from nbtensor.render.card import Card, CardText, card_html
from nbtensor.render.findings import next_step_html
from nbtensor.render.markup import MONO, escape, muted, tag, with_code
from nbtensor.render.table import Table
from nbtensor.scan.queries.lookup import read_value
from nbtensor.scan.summaries.summarizer import scan_statistics
from nbtensor.sources.base import Source
from nbtensor.views.table.columns import tensor_columns
from nbtensor.views.table.presenter import StillCard, TablePresenter
from nbtensor.views.tensor.card import Style
from nbtensor.views.tensor.responder import TensorResponder
from nbtensor.views.watch.chart import magnitudes_html

if TYPE_CHECKING:
    from nbtensor.nonfinite.operands import Operand
    from nbtensor.views.explain.view import Explanation

_MOST_FINDINGS = 3
_LONGEST_REMARK = 600


class _Row(NamedTuple):
    path: str
    findings: tuple[Finding, ...]
    summary: Summary
    histogram: tuple[int, ...]
    text: None = None


def _blame(record: Record) -> str:
    fault = first_error(record.summary)
    assert fault
    note = f"; {record.note}" if record.note else ""
    return (
        f"The first to turn finite input into NaN or an infinity was {record.layer}, in the "
        f"{record.phase} pass of step {record.step:,}. Its {record.subject} has "
        f"{fault.message}{note}."
    )


class _OperandRow(NamedTuple):
    source: Source
    row: _Row


def _name_of(operand: Operand, operator: str) -> str:
    name = f"operand: {operand.role} of {operator}"
    if operand.part is None:
        return name
    pairs = zip(operand.part, operand.shape, strict=True)
    part = [":" if e.stop - e.start == size else f"{e.start}:{e.stop}" for e, size in pairs]
    return f"{name}[{', '.join(part)}]"


def _read(operand: Operand, source: Source, operator: str) -> _OperandRow:
    """Its summary has a finding that leads to the place."""
    result = scan_statistics(source)
    words = "an input of the origin"
    index = operand.index_in_copy
    if index is not None and source.printable:
        value = read_value(source.printable, source.axes.squeeze(index, scalar=0))
        words = format_value(value, options.precision)
        words += f" at {format_index(index)}" if index else ""
    # A card's lesser findings, such as its masked rows on the last axis, would distract from it.
    others = (each for each in result.summary.findings if each.severity == "error")
    findings = (Finding("operand", "warning", words, index), *others)
    counts = result.overview.histogram if result.overview else ()
    summary = replace(result.summary, findings=findings)
    return _OperandRow(source, _Row(_name_of(operand, operator), findings, summary, counts))


def _remarks_on_operands(trail: Trail) -> Iterator[str]:
    for each in trail.operands:
        name = f"The {each.role} of {trail.operator}"
        if each.copy is None:
            yield f"{name} is not shown, since it was overwritten or freed."
        elif each.part:
            kept = "the part around its largest value was kept"
            if each.index and each.index_in_copy:
                kept = (
                    f"the part around {format_index(each.index)} was kept, where that index is "
                    f"{format_index(each.index_in_copy)}"
                )
            yield f"{name} has the shape {list(each.shape)}, so only {kept}."


def _is_the_trouble(finding: Finding) -> bool:
    """Such a row rises to the top. All others keep the order of execution."""
    return finding.severity == "error" or finding.kind == "operand"


def _origin_html(origin: Origin, finding: Finding) -> str:
    lines = [
        tag(
            "div",
            escape(line),
            "background-color:rgba(224,36,94,.13)" if line[0] == ">" else "opacity:.65",
        )
        for line in origin.context
    ]
    source = tag(
        "div",
        "".join(lines),
        f"{MONO};line-height:17px;white-space:pre;overflow-x:auto;margin:4px 0",
    )
    return (
        tag("div", with_code(finding.message), "font-weight:600")
        + source
        + tag("div", f"{with_code(finding.remedy)} {muted(origin.spread)}", "margin-bottom:6px")
    )


def _remarks(log: RecordLog, outcome: Outcome, report: Report) -> Iterator[str]:
    """What there is to say below the heading and the origin."""
    if outcome.harm:
        yield from _remarks_on_operands(outcome.harm.trail)
    if outcome.harm and log.culprit:
        yield _blame(log.culprit)
    if log.outside_cause:
        yield f"Non-finite values came from outside the model: {log.outside_cause}."
    if not outcome.harm:
        for each in report.findings[:_MOST_FINDINGS]:
            yield f"{each.message} {each.remedy}".rstrip()
        if more := len(report.findings[_MOST_FINDINGS:]):
            yield f"`.findings` has {more:,} more."
        yield from outcome.harmless()
    yield from report.further_gaps


class WatchTable(TablePresenter):
    def __init__(
        self,
        title: str,
        log: RecordLog,
        outcome: Outcome,
        report: Report,
        explanation: Explanation | None,
    ) -> None:
        self._title = title
        self._report = report
        self._lines = log.lines()
        self._culprit = log.culprit
        self._origin = outcome.origin
        trail = outcome.harm.trail if outcome.harm else None
        operands = trail.operands if trail else ()
        operator = trail.operator if trail else ""
        self._operands = [_read(each, each.copy, operator) for each in operands if each.copy]
        self._facts = [plural(outcome.coverage.steps, "step")] if outcome.coverage.steps else []
        if title:
            self._facts.append(plural(len(self._lines), "record"))
        if not report.ok:
            self._facts.append(plural(outcome.coverage.operators, "operator"))
        if log.keep_bytes:
            self._facts.append(f"{format_bytes(log.copy_bytes)} kept")
        self._remarks = [clip(each, _LONGEST_REMARK) for each in _remarks(log, outcome, report)]
        self._error = explanation.message if explanation else ""

    def text(self) -> str:
        heading, _, rest = super().text().partition("\n")
        next_step = offer(first_step(self._report.findings))
        parts = (heading, self._origin, next_step, self._error, rest)
        return "\n".join(str(each) for each in parts if each)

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
        rows += [each.row for each in self._operands]
        columns, shared = tensor_columns([each.summary for each in rows], options.precision)
        title = f"watch {self._title}"[:120]
        lead = _origin_html(self._origin, self._report.findings[0]) if self._origin else ""
        lead += next_step_html(first_step(self._report.findings))
        if self._error:
            lead += tag("div", with_code(self._error))
        records = [line.record for line in self._lines]
        trouble = self._origin or self._culprit
        kept = {each.step for each in records}
        step = trouble.step if trouble and trouble.step in kept else max(kept, default=0)
        chart = magnitudes_html(records, step, self._began())
        verdict = [self._report.verdict.as_finding()]
        table = Table(title.strip(), self._facts, verdict, columns, rows, self._remarks, chart)
        return replace(
            table,
            shared=shared,
            lead=lead,
            remarks_have_code=True,
            folds=False,
            rises=_is_the_trouble,
        )

    def _began(self) -> dict[str, str]:
        """A parent's record follows its children's, so the first bad record may be innocent."""
        trouble = self._origin or self._culprit
        if trouble is None or trouble.module is None:
            return {}
        phase = "forward" if trouble.phase == "input" else trouble.phase
        return {phase: trouble.module or f"{self._title}'s own code"}

    def child(self, number: int) -> Responder:
        if number >= len(self._lines):
            source, row = self._operands[number - len(self._lines)]
            style = Style.of({"name": self.table.items[number].path})
            marks = tuple(each for each in row.findings if each.kind == "operand")
            return TensorResponder.of(source, style, is_copy=True, marks=marks)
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
