"""Finds a loss that is given another kind of input or target than it is made for."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch.distributions import Categorical

from nbtensor.core.finding_kinds.losses import LossInput
from nbtensor.core.summary import Finding
from nbtensor.runtime.frames import Site, at, calling_site
from nbtensor.runtime.listeners import OperatorCall
from nbtensor.runtime.variables import locals_of
from nbtensor.torch_internals.switches import unobserved
from nbtensor.training.loop.losses import LossCall
from nbtensor.training.loop.notes import Producer
from nbtensor.training.loop.soft_targets import normalised_axes, several_labels

CROSS_ENTROPY = torch.nn.functional.cross_entropy.__code__
_RANGES = {"softmax": (0, 1), "sigmoid": (0, 1), "tanh": (-1, 1), "relu": (0, math.inf)}
_NORMALISERS = ("softmax", "log_softmax", "logsumexp")
# A language model's scores are large, and a few rows show what all would.
_MOST_ROWS = 64
_ROUNDING = 0.01


def faults_of(loss: LossCall) -> Iterator[Finding]:
    """The first is the one to report."""
    is_binary = loss.name.startswith("binary_cross_entropy")
    if is_binary and loss.is_swapped and ((loss.target == 0) | (loss.target == 1)).all():
        yield LossInput.swapped(loss=loss.name, **at(loss.site))
    producer = loss.producer
    # The logarithm of a softmax is judged as a log_softmax is.
    if producer and producer.name == "log" and producer.before and producer.before.axis is not None:
        producer = producer.before
    elif loss.takes_logarithms and producer and producer.name in ("softmax", "sigmoid"):
        what = f"the probabilities from `{producer.name}`"
        yield LossInput.not_logarithms(loss=loss.name, what=what, **producer.place)
    if producer:
        yield from _faults_of_producer(loss, producer)
    if loss.name in ("nll_loss", "ctc_loss"):
        yield from _faults_of_log_probabilities(loss, producer)
    elif is_binary:
        low, high = map(float, loss.labels.aminmax())
        if low < 0 or high > 1:
            yield LossInput.bad_targets(loss=loss.name, low=low, high=high, **at(loss.site))
        elif producer and producer.name == "softmax":
            yield from several_labels(loss.target, producer)
    elif loss.is_regression and producer and producer.name in _RANGES:
        yield from _out_of_reach(loss.labels, producer)
        if producer.axis is not None and loss.counts is None and loss.name != "sub":
            yield from _sums_out_of_reach(loss.target, producer, producer.axis)


def _faults_of_producer(loss: LossCall, producer: Producer) -> Iterator[Finding]:
    if producer.axis is not None and producer.shape[producer.axis] == 1:
        yield LossInput.single_class(producer=producer.name, shape=producer.shape, **producer.place)
    if loss.name == "binary_cross_entropy_with_logits":
        yield from _squashed(loss.name, producer)
    elif producer.name in ("log_softmax", "softmax", "sigmoid") and not loss.is_regression:
        is_cross_entropy = loss.name == "nll_loss" and producer.site == loss.site
        yield from _squashed(
            "cross_entropy" if is_cross_entropy else producer.name, producer.before
        )


def normalised_twice(call: OperatorCall, producer: Producer | None) -> Iterator[Finding]:
    """A softmax of a softmax, whatever the loss. ``producer`` is that of the call's operand."""
    if call.operator.name in _NORMALISERS and producer and producer.name == "softmax":
        yield from _squashed(_as_the_user_calls_it(call), producer)


def mixed_probabilities(call: OperatorCall, producer: Producer | None) -> Iterator[Finding]:
    """Only their values show it where a mean or a mixture has come after the softmax."""
    is_of_the_loss = call.operator.name == "log_softmax" and call.frame.f_code is CROSS_ENTROPY
    if not (is_of_the_loss and producer) or producer.is_layer or producer.name in _RANGES:
        return
    with unobserved():
        rows = call.arguments[0].detach()[:_MOST_ROWS].float()
        totals = rows.sum(call.argument("dim"))
        adds_up = bool(rows.min() >= 0 and (totals - 1).abs().max() < _ROUNDING)
    if adds_up and totals.numel() > 1:
        yield LossInput.probabilities(**at(calling_site(call.frame)))


def smoothed_mask(call: OperatorCall) -> Iterator[Finding]:
    """Scores that have blown up are as large on both sides of 0, and a mask's fill is not."""
    is_of_the_loss = call.operator.name == "log_softmax" and call.frame.f_code is CROSS_ENTROPY
    if is_of_the_loss and locals_of(call.frame).get("label_smoothing"):
        with unobserved():
            low, high = map(float, call.arguments[0].detach()[:_MOST_ROWS].aminmax())
        if low <= LossInput.FILL and high <= -LossInput.BESIDE_A_FILL * low:
            yield LossInput.smoothed_mask(fill=low, **at(calling_site(call.frame)))


def _as_the_user_calls_it(call: OperatorCall) -> str:
    """Both of these normalise their scores within torch."""
    if call.frame.f_globals.get("__name__") == Categorical.__module__:
        return "Categorical(logits=…)"
    return "cross_entropy" if call.frame.f_code is CROSS_ENTROPY else call.operator.name


def scrambled(
    call: OperatorCall, producer: Producer | None, result: Any, site: Site | None
) -> Iterator[Finding]:
    """A view that is meant to move a linear layer's features to axis 1."""
    # On an input that is not contiguous, a linear layer adds its bias separately.
    while producer and producer.name in ("add", "stack", "cat", "log_softmax"):
        producer = producer.before
    is_of_features = producer and producer.name in ("addmm", "mm")
    if not (producer and is_of_features and call.operator.name in ("view", "unsafe_view")):
        return
    before = tuple(call.arguments[0].shape)
    if len(before) < 3 or not before[-1] == producer.shape[-1] > 1:
        return
    after = (before[0], before[-1], *before[1:-1])
    if tuple(result.shape) == after != before and math.prod(before[1:-1]) > 1:
        yield LossInput.scrambled(before=before, after=after, **at(site))


def _squashed(consumer: str, producer: Producer | None) -> Iterator[Finding]:
    if producer and producer.name in _RANGES:
        yield LossInput.squashed(consumer=consumer, producer=producer.name, **producer.place)


def _faults_of_log_probabilities(loss: LossCall, producer: Producer | None) -> Iterator[Finding]:
    rows = (loss.input if loss.input.ndim > 1 else loss.input[None])[:_MOST_ROWS].float()
    if (highest := float(rows.max())) > LossInput.SUM_TOLERANCE:
        yield _raw_scores(loss.name, highest, loss.site)
    # The gradient of a CTC loss drives raw scores below 0 within a step or two.
    before_a_bias = producer.before if producer and producer.name == "add" else producer
    most = float(rows.logsumexp(1).max().exp())
    if before_a_bias and before_a_bias.is_layer and most > 1 + LossInput.SUM_TOLERANCE:
        what = f"a layer's raw scores, whose exponentials add up to {most:.2g} and not to 1"
        yield LossInput.not_logarithms(loss=loss.name, what=what, **at(loss.site))
    if producer is None or producer.axis is None:
        return
    # With some classes left out, the rest rightly add up to less.
    if producer.is_sliced and producer.axis:
        return
    totals = rows.logsumexp(1).exp().flatten()
    total = float(totals[(totals - 1).abs().argmax()])
    if abs(total - 1) > LossInput.SUM_TOLERANCE:
        yield LossInput.wrong_axis(
            producer=producer.name,
            axis=producer.axis,
            shape=producer.shape,
            total=total,
            **producer.place,
        )


def _raw_scores(loss: str, highest: float, site: Site | None) -> Finding:
    what = f"values up to {highest:.2g}, though a log-probability is never above 0"
    return LossInput.not_logarithms(loss=loss, what=what, **at(site))


def _out_of_reach(target: torch.Tensor, producer: Producer) -> Iterator[Finding]:
    lowest, highest = _RANGES[producer.name]
    low, high = map(float, target.aminmax())
    margin = LossInput.SUM_TOLERANCE * min(high - low, 1)
    share = float(((target < lowest - margin) | (target > highest + margin)).float().mean())
    if share >= LossInput.OUT_OF_REACH:
        yield LossInput.out_of_reach(
            producer=producer.name, share=share, low=low, high=high, **producer.place
        )


def _sums_out_of_reach(target: torch.Tensor, softmax: Producer, axis: int) -> Iterator[Finding]:
    if target.shape != softmax.shape or softmax.is_sliced:
        return
    totals = target.float().sum(axis).flatten()
    misses = (totals - 1).abs()
    if misses.median() <= LossInput.SUM_TOLERANCE:
        return
    if others := normalised_axes(target):
        yield LossInput.other_axis_than_targets(
            producer=softmax.name, axis=axis, shape=softmax.shape, other=others[-1], **softmax.place
        )
    else:
        total = float(totals[misses.argmax()])
        yield LossInput.sums_out_of_reach(total=total, **softmax.place)
