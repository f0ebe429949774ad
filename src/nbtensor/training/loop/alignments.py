"""Checks a CTC loss, and says what a model that ignores its input would score."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F

from nbtensor.core.finding_kinds.loops import ConstantLabels
from nbtensor.core.finding_kinds.losses import LossInput
from nbtensor.core.summary import Finding
from nbtensor.runtime.frames import Site, at
from nbtensor.runtime.listeners import OperatorCall
from nbtensor.training.loop.facts import LossLevel
from nbtensor.training.loop.loss_inputs import faults_of
from nbtensor.training.loop.losses import LossCall
from nbtensor.training.loop.notes import Notes

_FEWEST_SAMPLES = 4


def faults_of_ctc(
    call: OperatorCall, losses: torch.Tensor, notes: Notes, site: Site | None
) -> Iterator[Finding]:
    """The first is the one to report. ``losses`` has one for each sample."""
    scores, labels, _, lengths = call.arguments[:4]
    lengths = torch.as_tensor(lengths, device=labels.device)
    if not lengths.any():
        yield ConstantLabels.empty(**at(site))
    # It takes log-probabilities as `nll_loss` does, but with the classes on the last axis.
    rows = scores.detach()[0]
    yield from faults_of(LossCall("ctc_loss", rows, labels, notes.producer_of(scores), site))
    if labels.ndim == 2:
        labels = labels[torch.arange(labels.shape[1], device=labels.device) < lengths[:, None]]
    if (labels == (blank := call.argument("blank", 0))).any():
        yield LossInput.blank_label(blank=blank, **at(site))
    if count := int(losses.isposinf().sum()):
        yield LossInput.too_few_frames(
            severity="warning" if count > max(1, LossInput.OUT_OF_REACH * len(losses)) else "info",
            count=count,
            samples=len(losses),
            **at(site),
        )


def level_of_ctc(call: OperatorCall, losses: torch.Tensor, step: int) -> LossLevel | None:
    """The constant is the model's mean output for each frame."""
    scores, labels, frames, lengths = call.arguments[:4]
    samples = scores.shape[1]
    if samples < _FEWEST_SAMPLES or not losses.isfinite().all():
        return None
    mean = scores.detach().logsumexp(1, keepdim=True) - math.log(samples)
    blank = call.argument("blank", 0)
    frames, lengths = (torch.as_tensor(each) for each in (frames, lengths))
    chance = F.ctc_loss(mean.expand_as(scores), labels, frames, lengths, blank, reduction="none")
    # As torch's own mean does, so that the loss is seen to have no other terms.
    own, chance = (each / lengths.to(each.device).clamp(min=1) for each in (losses, chance))
    return LossLevel(step, float(own.mean()), float(chance.mean()), int(lengths.sum()))
