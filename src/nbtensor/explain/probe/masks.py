"""Which positions of a batch are padding, by its mask, its lengths or its padding id."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import torch

from nbtensor.explain.probe.subject import Subject


class Padding(NamedTuple):
    # Samples by positions.
    is_padded: torch.Tensor
    # What marks it, in words.
    source: str
    # The name of the mask or the lengths, if it is one of the inputs.
    marker: str | None = None
    is_harmless_in_a_sum: bool = False
    # The axis of the positions, once the samples are first. A convolution has them last.
    axis: int = 1


def _is_padding(is_padded: torch.Tensor) -> bool:
    """Some rows have it at one end, and no row is all of it."""
    edges = (is_padded[:, 1:] != is_padded[:, :-1]).sum(1)
    return bool(is_padded.any() and (edges <= 1).all() and not is_padded.all(1).any())


def paddings(subject: Subject, x: torch.Tensor) -> Iterator[Padding]:
    """``x`` is the main input, with its samples first."""
    axes = [1, 2] if x.ndim == 3 and x.is_floating_point() else [1]
    for axis in reversed(axes) if subject.main_input in subject.flow.channels_first else axes:
        yield from (each._replace(axis=axis) for each in _along_axis_1(subject, x.movedim(axis, 1)))


def _along_axis_1(subject: Subject, x: torch.Tensor) -> Iterator[Padding]:
    samples, length = x.shape[:2]

    def is_constant(is_padded: torch.Tensor) -> bool:
        values = x[is_padded]
        return len(values) > 1 and bool((values == values[0]).all())

    for name, given in subject.inputs.items():
        other = given.to(x.device)
        candidates = []
        if other.shape == (samples,) and not (
            other.is_floating_point() or other.dtype == torch.bool
        ):
            on_the_right = torch.arange(length, device=x.device) >= other[:, None]
            candidates = [on_the_right, on_the_right.flip(1)]
            is_named = "len" in name
        elif other.shape == (samples, length) and len(other.unique()) == 2:
            # Either value may mean padding. Padding on the right is the commoner.
            candidates = sorted([other == 0, other != 0], key=lambda each: bool(each[:, 0].any()))
            is_named = "mask" in name or other.dtype == torch.bool
        fitting = sorted(filter(_is_padding, candidates), key=lambda each: not is_constant(each))
        # In a table, the last column may be the only one with missing values.
        if x.ndim == 2 and x.is_floating_point():
            fitting = [each for each in fitting if each.sum(1).max() > 1]
        if name != subject.main_input and fitting and (is_named or is_constant(fitting[0])):
            yield Padding(fitting[0], f"`{name}`", name)
    if known := subject.flow.padding_ids.get(subject.main_input):
        padding_id, is_zero = known
        if _is_padding(x == padding_id):
            yield Padding(x == padding_id, f"the padding id {padding_id}", None, is_zero)
    for each in sorted(subject.flow.compared_ids.get(subject.main_input, ())):
        # An end token occurs once in a row, and the tokens of an image as often in each.
        counts = (x == each).sum(1)
        if _is_padding(x == each) and counts.max() > counts.min().clamp(min=1):
            yield Padding(x == each, f"the padding id {each}")
