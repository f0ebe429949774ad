"""What a watch has recorded, within bounds."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from nbtensor.core import progress
from nbtensor.core.finding_kinds.kind import layer_words
from nbtensor.core.layer_calls import INPUT, Call, LayerCall
from nbtensor.core.summary import Finding, Summary
from nbtensor.scan.dense import BRIEF_SAMPLE_SIZE
from nbtensor.scan.summaries.summarizer import scan_statistics
from nbtensor.sources.base import Source

MOST_RECORDS_IN_A_STEP = 10_000
_LARGEST_UNREAD = 2**16
_MOST_UNREAD_BYTES = 2**24


@dataclass(frozen=True)
class Record:
    """One tensor that a module gave, or the gradient of one."""

    module: str
    phase: str
    step: int
    summary: Summary
    # "output" or a path in it, such as "output.0"; for a culprit also "input" or a parameter.
    tensor: str = "output"
    # The module's class, and how often this step has recorded the same before.
    kind: str = ""
    call: int = 0
    # For a culprit, what more is known of the cause.
    note: str = ""

    @property
    def layer(self) -> str:
        return layer_words(self.module, self.kind)

    @property
    def subject(self) -> str:
        """Such as "output", or "gradient of the input"."""
        return self.tensor if self.phase == "forward" else f"gradient of the {self.tensor}"

    @property
    def path(self) -> str:
        """Names it among the records of a watch."""
        inner = "." + self.tensor if self.tensor.split(".")[0] != "output" else self.tensor[6:]
        again = f" (call {self.call + 1})" if self.call else ""
        step = f"step {self.step}." if self.step else ""
        return f"{step}{self.phase}.{self.module or self.kind}{inner}{again}"


def first_error(summary: Summary) -> Finding | None:
    """The finding of a NaN or an infinity, if any. The -inf of an attention mask is no error."""
    return next((each for each in summary.findings if each.severity == "error"), None)


class Reading:
    """A tensor's summary and histogram. A finite copy of ``held_bytes`` is read when asked for."""

    def __init__(self, source: Callable[[], Source], held_bytes: int = 0) -> None:
        self.held_bytes = held_bytes
        self._source: Callable[[], Source] | None = source
        self.fault = None if held_bytes else first_error(self.result[0])

    @cached_property
    def result(self) -> tuple[Summary, tuple[int, ...]]:
        assert self._source
        with progress.reporting_to(None):
            result = scan_statistics(self._source(), sample_size=BRIEF_SAMPLE_SIZE)
        self._source = None
        return result.summary, result.overview.histogram if result.overview else ()


class Subject(NamedTuple):
    """What a record is of."""

    module: str
    kind: str
    phase: str
    tensor: str


@dataclass
class StoredRecord:
    """A record, with what only its view needs."""

    subject: Subject
    reading: Reading
    note: str = ""
    step: int = 0
    # How often the same has been recorded before: in its step, and before the first update.
    call: int = 0
    call_in_block: int = 0
    copy: Source | None = None
    module_call: Call | None = None
    digest: str = ""
    is_after_tf32: bool = False

    @cached_property
    def record(self) -> Record:
        module, kind, phase, tensor = self.subject
        summary = self.reading.result[0]
        return Record(module, phase, self.step, summary, tensor, kind, self.call, self.note)

    @property
    def histogram(self) -> tuple[int, ...]:
        return self.reading.result[1]


@dataclass
class _Step:
    lines: list[StoredRecord] = field(default_factory=list)
    calls: Counter[Subject] = field(default_factory=Counter)
    # The digests of the outputs that are kept.
    digests: set[str] = field(default_factory=set)
    # By digest, the name and the copy of each other tensor that a module was given.
    inputs: dict[str, tuple[str, Source]] = field(default_factory=dict)


class RecordLog:
    """Keeps the first step, the step of the first culprit, and the latest ones."""

    def __init__(self, *, keep_bytes: int, max_steps: int) -> None:
        self.keep_bytes = keep_bytes
        self._max_steps = max_steps
        # A model may be called on several threads.
        self._lock = threading.RLock()
        self._steps: dict[int, _Step] = {}
        self._calls_in_block = Counter[Subject]()
        self._culprit: StoredRecord | None = None
        self._unread_bytes = 0
        self.steps_to_keep: Callable[[], list[int]] = list
        self.copy_bytes = 0
        self._input_bytes = 0
        self.uncopied = 0
        self.dropped = 0
        # Whether a GPU may have computed in TF32 by now.
        self.is_after_tf32 = False
        # The first non-finite values that no module is to blame for, in words.
        self.outside_cause: str | None = None

    @property
    def culprit(self) -> Record | None:
        """The first record of a module that turned finite input into NaN or an infinity."""
        return self._culprit.record if self._culprit else None

    def begin_step(self, number: int) -> None:
        with self._lock:
            self._steps.setdefault(number, _Step())
            pinned = (0, self._culprit.step if self._culprit else 0, *self.steps_to_keep())
            for old in [n for n in self._steps if n <= number - self._max_steps]:
                if old in pinned:
                    continue
                step = self._steps.pop(old)
                self._input_bytes -= sum(copy.copy_bytes for _, copy in step.inputs.values())
                for line in step.lines:
                    self.copy_bytes -= line.copy.copy_bytes if line.copy else 0
                    self._unread_bytes -= line.reading.held_bytes

    def merge_into_first_step(self) -> None:
        """Calls of the model were counted as steps, until an update showed them to be one."""
        with self._lock:
            lines = self.lines()
            for line in lines:
                line.step = 0
                line.call = line.call_in_block
                vars(line).pop("record", None)
            inputs = {key: each for s in self._steps.values() for key, each in s.inputs.items()}
            digests = {line.digest for line in lines}
            self._steps = {0: _Step(lines, self._calls_in_block.copy(), digests, inputs)}
            self._input_bytes = sum(copy.copy_bytes for _, copy in inputs.values())

    def can_wait(self, nbytes: int) -> bool:
        """Most steps are dropped unseen, so a small tensor is better copied than read."""
        return nbytes <= _LARGEST_UNREAD and self._unread_bytes < _MOST_UNREAD_BYTES

    def lines(self) -> list[StoredRecord]:
        with self._lock:
            return [line for _, step in sorted(self._steps.items()) for line in step.lines]

    def add(self, line: StoredRecord, source: Source | None, *, is_blamed: bool) -> None:
        """To its step, if that is still kept; with a copy of ``source`` if values are kept."""
        with self._lock:
            line.is_after_tf32 = self.is_after_tf32
            line.call_in_block = self._calls_in_block[line.subject]
            self._calls_in_block[line.subject] += 1
            if is_blamed and self._culprit is None:
                self._culprit = line
                self._steps.setdefault(line.step, _Step())
            if (step := self._steps.get(line.step)) is None:
                return
            line.call = step.calls[line.subject]
            step.calls[line.subject] += 1
            if len(step.lines) >= MOST_RECORDS_IN_A_STEP and line is not self._culprit:
                self.dropped += 1
                return
            if source and self.copy_bytes + source.copy_bytes <= self.keep_bytes:
                self._make_room(source.copy_bytes)
                line.copy = source.detached(copy=True)
                self.copy_bytes += line.copy.copy_bytes
            elif source:
                self.uncopied += 1
            self._unread_bytes += line.reading.held_bytes
            step.lines.append(line)

    def name_values(self, line: StoredRecord, digest: str) -> None:
        """Note the digest of a kept output, so that no copy is made of it as an input."""
        with self._lock:
            line.digest = digest
            if step := self._steps.get(line.step):
                step.digests.add(digest)

    def add_input(self, number: int, name: str, source: Source, digest: str) -> None:
        """Copy what a module was given, if it is new and the records leave room for it."""
        with self._lock:
            step = self._steps.get(number)
            if step is None or digest in step.digests or digest in step.inputs:
                return
            fits = self.copy_bytes + self._input_bytes + source.copy_bytes <= self.keep_bytes
            if fits and len(step.inputs) < MOST_RECORDS_IN_A_STEP:
                copy = source.detached(copy=True)
                step.inputs[digest] = name, copy
                self._input_bytes += copy.copy_bytes

    def _make_room(self, nbytes: int) -> None:
        """Drop the latest inputs until a record of this size fits."""
        for step in reversed(self._steps.values()):
            while step.inputs and self.copy_bytes + self._input_bytes + nbytes > self.keep_bytes:
                _, (_, copy) = step.inputs.popitem()
                self._input_bytes -= copy.copy_bytes

    def kept(self) -> tuple[dict[str, Source], dict[str, LayerCall]]:
        """By path: the kept tensors; and where each came from, also if it was not kept."""
        copies = {}
        calls = {}
        with self._lock:
            for line in self.lines():
                path = line.record.path
                _, kind, phase, tensor = line.subject
                values = line.digest, line.is_after_tf32
                calls[path] = LayerCall(kind, phase, line.step, line.module_call, tensor, *values)
                if line.copy:
                    copies[path] = line.copy
            for number, step in sorted(self._steps.items()):
                prefix = f"step {number}." if number else ""
                uses = Counter[str]()
                for digest, (name, copy) in step.inputs.items():
                    uses[name] += 1
                    again = f" ({uses[name]})" if uses[name] > 1 else ""
                    path = f"{prefix}{INPUT}.{name}{again}"
                    calls[path] = LayerCall("", INPUT, number, digest=digest)
                    copies[path] = copy
        return copies, calls
