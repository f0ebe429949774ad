"""A collection of tensors as a table."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

from nbtensor.containers.collection_scan import CollectionScan, Entry
from nbtensor.containers.triage import assign_findings
from nbtensor.core.errors import DataGoneError
from nbtensor.core.numbers import clip, format_bytes, format_count, plural
from nbtensor.core.summary import Finding, Summary
from nbtensor.files.contents import FileContents
from nbtensor.live import host
from nbtensor.live.protocol import Responder
from nbtensor.render import markup
from nbtensor.render.table import Table
from nbtensor.sources import is_a
from nbtensor.sources.safe_repr import is_safe_to_print
from nbtensor.views.files import unread_findings
from nbtensor.views.table.columns import tensor_columns
from nbtensor.views.table.presenter import TablePresenter
from nbtensor.views.tensor.card import Style
from nbtensor.views.tensor.responder import TensorResponder

_MOST_MODULES, _LONGEST_STRUCTURE = 5000, 6000
_UNREAD = Finding("unread", "info", "not read")


class _Row(NamedTuple):
    path: str
    text: str | None
    findings: tuple[Finding, ...]
    summary: Summary | None
    histogram: tuple[int, ...]


def _row(entry: Entry) -> _Row:
    note = entry.tiny or (entry.summary and entry.summary.unreadable)
    notes = (Finding("note", "info", note),) if note else ()
    if entry.text is None and not (entry.is_read or entry.tied_to or entry.findings or notes):
        notes = (_UNREAD,)
    return _Row(entry.path, entry.text, entry.findings + notes, entry.summary, entry.histogram)


def _variable_holding(x: Any) -> str:
    variables = list(getattr(host.shell(), "user_ns", {}).items())
    return next((name for name, value in variables if value is x and name[:1] != "_"), "x")


def _prints_in_its_own_way(layer: Any) -> bool:
    methods = (layer.__repr__, layer.extra_repr)
    return not all(str(getattr(each, "__module__", "")).startswith("torch.") for each in methods)


def _structure(x: Any) -> str:
    """What a module would have printed."""
    if not is_a(x, "torch.nn", "Module"):
        return ""
    if any(number > _MOST_MODULES for number, _ in enumerate(x.modules())):
        return ""
    # torch's own layers print no values.
    own = (each for each in x.modules() if _prints_in_its_own_way(type(each)))
    if not all(map(is_safe_to_print, own)):
        return ""
    try:
        text = clip(repr(x), _LONGEST_STRUCTURE)
    except RecursionError:
        return ""
    while markup.stored_bytes(html := markup.preformatted(text)) > 2 * _LONGEST_STRUCTURE:
        text = clip(text, len(text) // 2)
    return markup.section("modules", html, is_open=False)


class CollectionTable(TablePresenter):
    def __init__(self, x: Any, style: Style, seconds: float | None) -> None:
        self._style, self._kind = style, type(x).__name__
        named = style.name and style.name.isidentifier()
        self._root = style.name if named and style.name else _variable_holding(x)
        self._structure = _structure(x)
        self._remarks = [clip(style.message, 600)] if style.message else []
        self._unread_files: list[Finding] = []
        if isinstance(x, FileContents):
            self._root, self._unread_files = f"nbtensor.load({str(x.path)!r})", unread_findings(x)
            if others := [name for name in x.skipped if name not in x.unread]:
                self._remarks.append(f"skipped {clip(', '.join(others), 400)}")
        # The rest of a budget is for the card.
        self.scan = CollectionScan(x, seconds and seconds * 0.5).run(seconds and seconds * 0.6)
        self.done = self.scan.done

    def build(self) -> Table:
        scan, style = self.scan, self._style
        assign_findings(scan.tensors)
        summaries = [each.summary for each in scan.tensors if each.summary]
        columns, shared = tensor_columns(summaries, style.precision)
        return Table(
            clip(style.name or self._kind, 120),
            [*self._totals(), *shared],
            self._findings(),
            columns,
            [_row(entry) for entry in scan.entries],
            self._remarks,
            below=self._structure,
        )

    def _totals(self) -> list[str]:
        tensors = self.scan.tensors
        distinct = [each for each in tensors if not each.tied_to]
        count = plural(len(distinct), "tensor")
        if not self.scan.complete:
            return [f"over {count}"]
        if not all(each.summary for each in distinct):
            return [count]
        summaries = [each.summary for each in distinct if each.summary]
        values = sum(map(_values_in, summaries))
        size = format_bytes(sum(summary.nbytes or 0 for summary in summaries))
        return [count, f"{format_count(values)} value{'s' if values != 1 else ''}", size]

    def _findings(self) -> list[Finding]:
        tensors = self.scan.tensors
        real = [each for entry in tensors for each in entry.findings if each.kind != "partial"]
        severities = [each.severity for each in real if each.severity != "info"]
        found = []
        if severities:
            worst = min(severities)
            found.append(Finding("findings", worst, plural(len(severities), "finding")))
        reasons = [
            each.summary.unreadable
            for each in tensors
            if each.summary and each.summary.device != "meta"
        ]
        if unreadable := Counter(filter(None, reasons)):
            count, reason = plural(unreadable.total(), "tensor"), next(iter(unreadable))
            cause = f": {clip(reason, 90)}" if len(unreadable) == 1 else ""
            found.append(Finding("unreadable", "warning", f"{count} can't be read{cause}"))
        if not (self.scan.done and self.scan.complete):
            read = plural(sum(entry.is_read for entry in tensors), "tensor")
            found.append(
                Finding("partial", "warning", f"time was up after {read}; view() reads all")
            )
        return found + self._unread_files

    def child(self, number: int) -> Responder:
        entry = self.scan.entries[number]
        source = self.scan.source_of(entry)
        if source is None:
            raise DataGoneError("the tensor has been freed")
        style = replace(self._style, name=entry.path, message=None, detail="card")
        return TensorResponder.of(source, style, is_copy=self.is_copy)

    def code(self, number: int) -> str:
        return self.scan.entries[number].place.code(self._root)

    def read_on(self, seconds: float) -> float:
        self.done = self.scan.run(seconds).done
        return self.scan.share_read

    @property
    def copy_bytes(self) -> float:
        return self.scan.copy_bytes

    def release_tensors(self) -> None:
        self.scan.release_tensors(copy=self.is_copy)


def _values_in(summary: Summary) -> int:
    if summary.stats:
        return summary.stats.count + summary.unread
    return math.prod(size or 0 for size in summary.shape) if summary.shape is not None else 0
