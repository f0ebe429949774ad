"""The first NaN or infinity of a run that did harm, and what the samples say of its source."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nbtensor.core.finding_kinds.tracks import NonfiniteRun
from nbtensor.core.summary import Finding
from nbtensor.training.activations import has_grown
from nbtensor.training.curves import ends_in_a_leap
from nbtensor.training.history import Recording, owner_of


class _Harm(NamedTuple):
    step: int
    path: str | None
    subject: str
    is_exact: bool
    # The path of the weight, if it is the weight's own values that are bad.
    weight: str | None = None


def _harms(run: Recording) -> Iterator[_Harm]:
    if (step := run.facts.first_nonfinite_loss) is not None:
        yield _Harm(step, None, "The loss", is_exact=True)
    # A gradient goes bad at the last layer first, and an update at all of them at once.
    for measure, what, pick in (("grad_norm", "gradient of", -1), ("weight_norm", "weight", 0)):
        series = run[measure]
        if (is_bad := np.isinf(series.high)).any():
            column = int(is_bad.any(0).argmax())
            name = series.paths[np.flatnonzero(is_bad[:, column])[pick]]
            is_exact = (run.facts.every == 1 or column == 0) and not run.is_thinned
            weight = name if measure == "weight_norm" else None
            step = int(series.steps[column])
            yield _Harm(step, owner_of(name), f"The {what} `{name}`", is_exact, weight)
    if run.facts.first_nonfinite_gradient:
        step, name = run.facts.first_nonfinite_gradient
        yield _Harm(step, None, f"The gradient of `{name}`", is_exact=True)


def first_nonfinite(run: Recording) -> Iterator[Finding]:
    """One that did harm. An output may hold -inf on purpose, or a NaN that is thrown away."""
    if run.facts.origin:
        yield run.facts.origin
        return
    harm = min(_harms(run), key=lambda each: each.step, default=None)
    skips = run.facts.skips
    # A scaler that starts too high skips its first steps, until it has found a scale that fits.
    is_endless = skips and (skips.scale <= 1 or (skips.since and skips.steps >= NonfiniteRun.SKIPS))
    if skips and is_endless and (harm is None or skips.since < harm.step):
        yield NonfiniteRun.under_a_scaler(step=skips.since, skips=skips.steps, scale=skips.scale)
        return
    if harm is None:
        if name := run.facts.nonfinite_statistic:
            yield NonfiniteRun.statistic(path=owner_of(name), name=name)
        return
    layer = _first_bad_output(run, harm.step)
    since_sample = harm.step % run.facts.every
    yield NonfiniteRun.found(
        path=harm.path if layer is None else layer,
        step=harm.step,
        subject=harm.subject,
        when="for the first time at" if harm.is_exact else "by the sample of",
        layer=None if layer is None else run.words_for(layer),
        advice=_advice(run, harm),
        normal=harm.step - since_sample if since_sample else None,
    )


def _advice(run: Recording, harm: _Harm) -> str:
    slips = (each for each in run.facts.loop.slips if not each.evidence.get("is_of_evaluation"))
    if any(each.severity != "info" for each in slips):
        return NonfiniteRun.slip_first
    steps, losses = run.trend
    first_bad_loss = run.facts.first_nonfinite_loss
    has_finite_loss = len(losses) > 0 and (first_bad_loss is None or first_bad_loss > harm.step)
    if not has_finite_loss or has_grown(run) or ends_in_a_leap(losses[steps <= harm.step]):
        return NonfiniteRun.lower_rate if harm.step else NonfiniteRun.first_batch
    # Of the harms of one step, that of a gradient comes before that of a weight.
    if harm.weight is None:
        return NonfiniteRun.derivative
    is_half = run.facts.weights[harm.weight].dtype == "float16"
    return NonfiniteRun.update_in_float16 if is_half else NonfiniteRun.update


def _first_bad_output(run: Recording, step: int) -> str | None:
    """The path of that layer, if this very step was sampled: an update later, all are bad."""
    counts = run["nonfinite"]
    if step not in counts.steps:
        return None
    column = int(np.searchsorted(counts.steps, step))
    is_new = (counts.high[:, column] > 0) & ~(counts.high[:, :column] > 0).any(1)
    return counts.paths[int(is_new.argmax())] if is_new.any() else None
