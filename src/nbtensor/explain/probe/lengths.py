"""Whether a sample's output depends on how much padding it has, or on another's length."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import torch

from nbtensor.core.finding_kinds.probes import PaddingLeaks, SamplesMix
from nbtensor.core.report import Gap
from nbtensor.core.summary import Finding
from nbtensor.explain.probe.changes import nudged
from nbtensor.explain.probe.masks import Padding
from nbtensor.explain.probe.origins import LayerOutputs, placed
from nbtensor.explain.probe.results import Probed
from nbtensor.explain.probe.samples import BatchAxes, mixing_words, where_it_begins
from nbtensor.explain.probe.steady import NoTrial, SteadyTrials
from nbtensor.explain.probe.subject import Subject
from nbtensor.explain.probe.trials import Tensors
from nbtensor.runtime.frames import at

_MOST_ALONE = 6


class Lengths:
    def __init__(self, subject: Subject, axes: BatchAxes, padding: Padding) -> None:
        self._subject = subject
        self._axes = axes
        self._padding = padding
        self._lengths: list[int] = (~padding.is_padded).sum(1).tolist()
        self._trials = SteadyTrials(subject, axes.of_output)

    def check(self, probed: Probed) -> None:
        """The values at padded positions are known not to leak."""
        shortest = self._lengths.index(min(self._lengths))
        try:
            plain = self._trials.plain_output()
            finding = self._mixing(plain) or self._leak(plain, shortest)
        except NoTrial as reason:
            probed.passed.append("the values at padded positions do not leak")
            sentence = f"Whether the amount of padding matters was not checked: {reason}."
            probed.gaps.append(Gap(sentence, withholds_all_clear=False))
            return
        if finding:
            probed.findings.append(finding)
        else:
            probed.passed.append("padding does not leak")

    def matters_to(self, sample: int) -> bool:
        with suppress(NoTrial):
            return self._leak(self._trials.plain_output(), sample) is not None
        return False

    def has_no_effect(self) -> bool:
        """Whether the samples with most padding are seen to get the outputs that they get alone."""
        padded = [at for at, row in enumerate(self._padding.is_padded) if row.any()]
        shortest = sorted(padded, key=self._lengths.__getitem__)[:_MOST_ALONE]
        with suppress(NoTrial):
            plain = self._trials.plain_output()
            return not any(self._leak(plain, each) for each in shortest)
        return False

    def _mixing(self, plain: torch.Tensor) -> Finding | None:
        """A sample becomes a copy of a longer neighbour, so that a sorted batch stays sorted."""
        subject, lengths, marker = self._subject, self._lengths, self._padding.marker
        samples = range(len(lengths))
        pairs = [(i, j) for i in samples for j in (i - 1, i + 1) if j in samples]
        changed, longer = max(pairs, key=lambda pair: lengths[pair[1]] - lengths[pair[0]])
        rows = [longer if each == changed else each for each in samples]
        copied = {marker: subject.inputs[marker][rows]} if marker else {}
        x, axis = subject.inputs[subject.main_input], self._axes.of_input
        copied[subject.main_input] = x.index_select(axis, torch.tensor(rows, device=x.device))
        output = self._trials.output(copied)
        others = (i for i in samples if i != changed and output.shape == plain.shape)
        affected = next((i for i in others if self._trials.differs(output[i], plain[i])), None)
        if affected is None:
            return None
        evidence: dict[str, Any] = {"where": None, "place": None, "stop": None}
        nudge = subject.nudged_at(subject.main_input, axis, affected)
        if mixing := where_it_begins(subject, copied, nudge):
            path = mixing.layer.name if mixing.layer else None
            evidence = {"where": mixing_words(mixing), "stop": ".", "path": path, **at(mixing.site)}
        return SamplesMix.by_a_length(
            changed=changed, affected=affected, marker=self._padding.source, **evidence
        )

    def _leak(self, plain: torch.Tensor, sample: int) -> Finding | None:
        """The batch is cut to the real positions of that sample."""
        is_real = ~self._padding.is_padded[sample]
        try:
            cut = self._cut(is_real, [])
            output = self._trials.output(cut)
        except NoTrial:
            cut = self._cut(is_real, self._padded_alike(plain, sample))
            output = self._trials.output(cut)
        if (differs := self._differs_where_real(output[sample], plain[sample], is_real)) is None:
            raise NoTrial("the positions of the output are not those of the input")
        if not differs:
            return None

        def is_wrong(after: torch.Tensor, before: torch.Tensor) -> bool:
            sizes = zip(after.shape[:2], before.shape[:2], strict=False)
            axis = next((i for i, (a, b) in enumerate(sizes) if a == b == len(plain)), None)
            rows = [x.select(axis, sample) for x in (after, before) if axis is not None]
            return bool(rows and self._differs_where_real(rows[0], rows[1], is_real))

        layers = LayerOutputs()
        self._trials.output({}, layers)
        self._trials.output(cut, search := LayerOutputs(layers, is_wrong))
        return PaddingLeaks.by_its_amount(
            sample=sample,
            side=None if is_real[0] else "left",
            count=int((~is_real).sum()),
            marker=self._padding.source,
            **placed(search.found),
        )

    def _differs_where_real(
        self, short: torch.Tensor, long: torch.Tensor, is_real: torch.Tensor
    ) -> bool | None:
        """None if the two can't be lined up."""
        for axis, sizes in enumerate(zip(short.shape, long.shape, strict=False)):
            if sizes == (int(is_real.sum()), len(is_real)):
                long = _kept(long, axis, is_real)
            elif sizes[0] < sizes[1] < len(is_real) and is_real[0]:
                # A stride has shortened both.
                long = long.narrow(axis, 0, sizes[0])
        return self._trials.differs(short, long) if short.shape == long.shape else None

    def _cut(self, is_real: torch.Tensor, others: list[str]) -> Tensors:
        inputs, main = self._subject.inputs, self._subject.main_input
        axis = 1 - self._axes.of_input
        cut = {name: _kept(inputs[name], axis, is_real) for name in others}
        cut[main] = _kept(inputs[main], axis if self._padding.axis == 1 else 2, is_real)
        if marker := self._padding.marker:
            x = inputs[marker]
            cut[marker] = _kept(x, 1, is_real) if x.ndim == 2 else x.clamp(max=int(is_real.sum()))
        return cut

    def _padded_alike(self, plain: torch.Tensor, sample: int) -> list[str]:
        """Such inputs as token types and labels. A second sequence of the same shape is none."""
        subject = self._subject
        is_padded = self._padding.is_padded.movedim(0, self._axes.of_input)
        is_real = ~self._padding.is_padded[sample]

        def is_unread(name: str, x: torch.Tensor) -> bool:
            output = self._trials.output({name: nudged(x, is_padded.to(x.device))})
            real = (_real_part(each[sample], is_real) for each in (output, plain))
            return not self._trials.differs(*real)

        return [
            name
            for name, x in subject.inputs.items()
            if name not in (subject.main_input, self._padding.marker)
            and x.shape[:2] == is_padded.shape
            and is_unread(name, x)
        ]


def _kept(x: torch.Tensor, axis: int, is_real: torch.Tensor) -> torch.Tensor:
    return x.index_select(axis, is_real.nonzero()[:, 0].to(x.device))


def _real_part(x: torch.Tensor, is_real: torch.Tensor) -> torch.Tensor:
    return _kept(x, x.shape.index(len(is_real)), is_real) if len(is_real) in x.shape else x
