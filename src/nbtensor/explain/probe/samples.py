"""Whether each sample's output depends on that sample alone."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch

from nbtensor.core.finding_kinds.kind import layer_words
from nbtensor.core.finding_kinds.probes import SamplesMix
from nbtensor.core.report import Gap
from nbtensor.explain.probe.changes import difference
from nbtensor.explain.probe.origins import Mixing, MixingSearch, OperatorResults
from nbtensor.explain.probe.results import Dependence, Probed
from nbtensor.explain.probe.subject import Subject
from nbtensor.explain.probe.time_first import time_first
from nbtensor.explain.probe.trials import Tensors
from nbtensor.runtime.frames import at
from nbtensor.torch_internals.layers import BatchNorm

_MOST_SAMPLES = 8
_MOST_IN_A_SEARCH = 64
_SAMPLES_OF_OTHER_INPUTS = 3
_LEFT_BY_ROUNDING = 0.01


class BatchAxes(NamedTuple):
    of_input: int
    of_output: int


def _others(dependence: Dependence) -> list[tuple[int, int]]:
    """Each changed index, with another whose output changed with it. The strongest comes first."""
    changes = dependence.changes.copy()
    changes[range(len(changes)), dependence.changed] = 0
    rows = np.argsort(-changes.max(1), kind="stable")
    return [(dependence.changed[r], int(changes[r].argmax())) for r in rows if changes[r].any()]


def check_samples(subject: Subject, probed: Probed) -> BatchAxes | None:
    """Returns the axes along which the samples stay apart, if there are such."""
    name = subject.main_input
    x = subject.inputs[name]
    first = subject.dependences("sample", name, 0, _MOST_SAMPLES)
    if len(x) > _MOST_SAMPLES and first and not any(e.changes.any() for e in first.values()):
        # In a padded batch, only the longest sample may reach a model that reads the last position.
        first = subject.dependences("sample", name, 0, _MOST_IN_A_SEARCH)
    if axes := _kept_apart(first, 0, probed):
        _check_other_inputs(subject, axes, probed)
        if axes.of_output and 0 in first:
            sentence = (
                f"Two axes of the output are as long as the batch, and each sample changes all of "
                f"axis 0. Look for a broadcast of [{len(x)}] against [{len(x)}, 1]. If it "
                "scores all pairs of two inputs, give those different numbers of rows."
            )
            probed.gaps.append(Gap(sentence))
            probed.dependences[0] = first[0]
        if edges := _edges_from(subject, probed.dependences[0].changed):
            sentence = (
                f"No row of `{name}` changes another's output, though `{edges}` seems to join them "
                "as nodes of a graph. Check that messages are read at one end of an edge, and "
                "added at the other."
            )
            probed.gaps.append(Gap(sentence))
        if any(isinstance(e, BatchNorm) and e.training for e in subject.trials.model.modules()):
            sentence = "Batch norm was probed in evaluation mode. In training it mixes samples."
            probed.gaps.append(Gap(sentence, withholds_all_clear=False))
        return axes
    can_be_time_first = x.ndim > 2 or (x.ndim == 2 and not x.is_floating_point())
    second = subject.dependences("sample", name, 1, _MOST_SAMPLES) if can_be_time_first else {}
    # The last position alone may reach the output, which then has no row for the others.
    whole = {axis: each for axis, each in second.items() if each.changes.any(1).all()}
    mixed = next((each for each in first.values() if _others(each)), None)
    if axes := _kept_apart(whole, 1, probed):
        probed.findings.append(finding := time_first(subject, axes.of_output))
        if finding.severity == "info":
            # The user may have meant the rows for the samples.
            probed.dependences[0] = probed.dependences[0]._replace(unit="column")
            return axes
        probed.dependences[:] = [mixed] if mixed else []
        return None
    if mixed is None:
        probed.gaps.append(Gap(f"Whether samples mix was not checked: {_why_not(subject, first)}."))
    elif not _favours_its_own(mixed) and (other := _input_with_the_samples(subject)):
        sentence = (
            f"The samples seem to be the rows of `{other}`, and each row of `{name}` changes "
            "several. That is right for a support set or a memory. To be sure, give the two "
            "different sizes."
        )
        probed.gaps.append(Gap(sentence))
    else:
        probed.dependences.append(mixed)
        _report_mixing(subject, mixed, probed)
    return None


def _input_with_the_samples(subject: Subject) -> str | None:
    """Another of floats, with as many rows as the main one, of which each has its own output."""
    size = len(subject.inputs[subject.main_input])
    for name, x in () if _has_edges(subject) else subject.inputs.items():
        if name != subject.main_input and x.is_floating_point() and x.shape[:1] == (size,):
            own = subject.dependences("sample", name, 0, _SAMPLES_OF_OTHER_INPUTS).get(0)
            if own and own.changes.any() and not _others(own):
                return name
    return None


def _check_other_inputs(subject: Subject, axes: BatchAxes, probed: Probed) -> None:
    size = len(subject.inputs[subject.main_input])
    apart = [subject.main_input]
    for name, x in subject.inputs.items():
        # Other lengths or masks may be no valid input, and a packed batch would be sorted anew.
        holds_data = x.is_floating_point() or name in subject.flow.fewest_rows
        if name == subject.main_input or x.shape[:1] != (size,) or not holds_data:
            continue
        each = subject.dependences("sample", name, 0, _SAMPLES_OF_OTHER_INPUTS)[axes.of_output]
        if not _others(each):
            apart += [name] if each.changes.any() else []
        elif _favours_its_own(each) or _is_of_the_samples(subject, name, axes.of_output):
            probed.dependences.append(each)
            _report_mixing(subject, each, probed)
            return
        else:
            sentence = (
                f"Each row of `{name}` changes several samples. That is right if all samples share "
                "it, as they do a table. To be sure, give it and the batch different sizes."
            )
            probed.gaps.append(Gap(sentence, withholds_all_clear=False))
    probed.passed[-1] = _apart(apart)


def _favours_its_own(dependence: Dependence) -> bool:
    """A table or a mask may be as long as the batch by chance, but it favours no sample."""
    changes = dependence.changes
    reaches_its_own = changes[range(len(changes)), dependence.changed].all()
    is_strongest = changes.argmax(1).tolist() == dependence.changed
    return bool(is_strongest or (reaches_its_own and (changes > 0).sum(1).min() == 1))


def _is_of_the_samples(subject: Subject, name: str, axis: int) -> bool:
    """Whether the order of its rows matters, but only as it differs from that of the others."""
    size = len(subject.inputs[name])
    moved = {each: x.roll(1, 0) for each, x in subject.inputs.items() if x.shape[:1] == (size,)}
    together = subject.output_among(subject.trials.run(moved))
    alone = subject.output_among(subject.trials.run({name: moved[name]}))
    whole, left, by_itself = (
        difference(each, subject.output).max()
        for each in (together, together.roll(-1, axis), alone)
    )
    return bool(left < _LEFT_BY_ROUNDING * whole < by_itself)


def _apart(inputs: list[str]) -> str:
    return f"no sample of {' or '.join(f'`{each}`' for each in inputs)} changes another's output"


def _kept_apart(by_axis: dict[int, Dependence], of_input: int, probed: Probed) -> BatchAxes | None:
    for of_output, dependence in by_axis.items():
        if dependence.changes.any() and not _others(dependence):
            probed.dependences.append(dependence)
            doubt = f"check `batch_first`, since the rows of `{dependence.input}` mix"
            probed.passed.append(doubt if of_input else _apart([dependence.input]))
            return BatchAxes(of_input, of_output)
    return None


def _why_not(subject: Subject, by_axis: dict[int, Dependence]) -> str:
    size = len(subject.inputs[subject.main_input])
    if size < 2:
        return "that takes a batch of 2 or more"
    if not by_axis:
        return (
            f"`{subject.main_input}` has {size:,} rows, and the output has no axis of that size. "
            "If the samples are packed end to end, pass them as a padded batch"
        )
    return (
        f"the output did not change with `{subject.main_input}`. Check for an inverted mask, or a "
        "layer that starts at 0, normalises a single value or lacks `batch_first`"
    )


def _report_mixing(subject: Subject, dependence: Dependence, probed: Probed) -> None:
    changed, affected = _others(dependence)[0]
    # Two samples that both reach one output must meet on the way.
    rows = zip(dependence.changed, dependence.changes, strict=True)
    other = next((index for index, row in rows if index != changed and row[affected]), affected)
    nudges = (subject.nudged_at(dependence.input, 0, each) for each in (changed, other))
    mixing = where_it_begins(subject, *nudges)
    evidence: dict[str, Any] = {"changed": changed, "affected": affected}
    if mixing:
        evidence |= {"path": mixing.layer.name if mixing.layer else None, **at(mixing.site)}
    # torch's attention reshapes rightly for the axes that it was told of.
    is_told = mixing and mixing.layer and "batch_first" in vars(mixing.layer.module)
    if mixing and mixing.shapes and not is_told:
        before, after = mixing.shapes
        probed.findings.append(SamplesMix.by_a_reshape(before=before, after=after, **evidence))
    elif mixing and "batch_norm" in mixing.operator:
        sentence = "A batch norm with no running statistics mixes samples, and hides other mixing."
        probed.gaps.append(Gap(sentence, withholds_all_clear=False))
    elif mixing and "dynamic" in mixing.operator:
        sentence = (
            "Dynamic quantisation takes one scale for the whole batch, so samples mix a little. "
            "Probe the original model for other mixing."
        )
        probed.gaps.append(Gap(sentence, withholds_all_clear=False))
    elif (mixing and mixing.is_along_edges and not subject.flow.routes) or _has_edges(subject):
        sentence = (
            "The rows are nodes of a graph, which mix by design. Other mixing, such as a softmax "
            "over the nodes, was not checked."
        )
        probed.gaps.append(Gap(sentence, withholds_all_clear=False))
    elif mixing:
        probed.findings.append(
            SamplesMix.by_an_operator(where=mixing_words(mixing), stop=".", **evidence)
        )
        if subject.flow.routes and "softmax" not in mixing.operator:
            sentence = (
                "Experts with a capacity mix samples by design. To see other mixing, probe with "
                "room for all tokens."
            )
            probed.gaps.append(Gap(sentence))
    else:
        probed.findings.append(
            SamplesMix.by_an_operator(where=None, place=None, stop=None, **evidence)
        )


def mixing_words(mixing: Mixing) -> str:
    """The operators inside one of torch's own layers would mean nothing to the reader."""
    layer = mixing.layer
    if not (layer and layer.name):
        return f"`{mixing.operator}`"
    kind = type(layer.module)
    words = layer_words(layer.name, kind.__name__)
    return words if kind.__module__.startswith("torch.") else f"`{mixing.operator}`, in {words}"


def where_it_begins(subject: Subject, first: Tensors, second: Tensors) -> Mixing | None:
    """Each of the two is the inputs with one sample changed."""
    plain = OperatorResults()
    subject.trials.run(listener=plain)
    runs = [OperatorResults(plain), OperatorResults(plain)]
    for changed, listener in zip((first, second), runs, strict=True):
        subject.trials.run(changed, listener)
    plain.results.clear()
    search = MixingSearch(runs[0], runs[1], subject.modules)
    subject.trials.run(listener=search)
    return search.found


def _edges_from(subject: Subject, rows: list[int]) -> str | None:
    """The input that lists edges between two nodes, which both leave and enter these rows."""
    main = subject.inputs[subject.main_input]
    for name, x in subject.inputs.items():
        if main.ndim == 2 and main.is_floating_point() and _are_pairs(x, len(main)) and len(x) == 2:
            ends = x[:, x[0] != x[1]]
            if torch.isin(ends, ends.new_tensor(rows)).any(1).all():
                return name
    return None


def _are_pairs(x: torch.Tensor, rows: int) -> bool:
    """Two ids for each row are more likely two columns of a table."""
    is_shaped = x.ndim == 2 and 2 in x.shape and len(x) != rows and x.numel() > 0
    return is_shaped and x.dtype == torch.int64 and int(x.max()) < rows


def _has_edges(subject: Subject) -> bool:
    """Whether the model is given, or holds, a matrix of neighbours or a list of pairs of rows."""
    main = subject.inputs[subject.main_input]
    rows = len(main)

    def is_of_edges(x: torch.Tensor) -> bool:
        if x.ndim != 2 or x is main or (main.ndim > 2 and x.shape == main.shape[:2]):
            return False
        return main.is_floating_point() and (x.shape == (rows, rows) or _are_pairs(x, rows))

    return any(map(is_of_edges, (*subject.inputs.values(), *subject.trials.model.buffers())))
