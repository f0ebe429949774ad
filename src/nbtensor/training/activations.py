"""What goes wrong in the outputs of layers: growth, dead units, and float16's limit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nbtensor.core.finding_kinds.kind import capitalized
from nbtensor.core.finding_kinds.outcomes import LossRises
from nbtensor.core.finding_kinds.tracks import LASTING, DeadUnitsOverTime, Float16Limit, Growing
from nbtensor.core.summary import Finding
from nbtensor.sources.values import Array
from nbtensor.training.history import Recording, owner_of
from nbtensor.training.trends import (
    Climb,
    baselines,
    climb_to,
    lasting_since,
    measured,
    sudden_rise,
)

_PASS_ZEROS_ON = ("Dropout", "MaxPool", "AvgPool", "Flatten")
_SQUASHING = ("Sigmoid", "Tanh", "Softmax")


def _containers(paths: list[str]) -> set[str]:
    return {"", *map(owner_of, paths)}


def _logits(run: Recording) -> list[str]:
    """The path of the last single layer before those that squash the output, if there is one."""
    paths = run["rms"].paths
    containers = _containers(paths)
    single = (each for each in paths if each not in containers)
    return [each for each in single if run.facts.layers[each].kind not in _SQUASHING][-1:]


def learns_its_scale(run: Recording, factor: float) -> bool:
    """Whether one of the model's own outputs has grown along, at no cost to the loss.

    So it does on the way to large targets, or to confident logits.
    """
    if not (run["rms"].paths and run.losses.paths):
        return False
    rms = run["rms"].rows([*run.facts.heads, run["rms"].paths[-1], *_logits(run)])
    losses = run.losses.high[0][~np.isnan(run.losses.high[0])]
    is_no_worse = (
        np.median(losses[-LASTING:]) <= Growing.TOLERATED_LOSS * abs(losses[:LASTING]).max()
    )
    # Confident logits keep a median of 0, however wrong some of them are.
    is_no_worse &= run.trend.values.max(initial=0) < LossRises.PEAK * abs(losses[:LASTING]).max()
    outputs = (measured(rms.steps, row)[1] for row in rms.high)
    return bool(is_no_worse) and any(
        len(output) and output[-1] >= start * factor**0.5
        for output, start in zip(outputs, baselines(rms.high, 1), strict=True)
    )


def _climbs(run: Recording) -> Iterator[tuple[str, Climb]]:
    rms = run["rms"]
    # Too high a rate has done its work by the second sample.
    starts = baselines(rms.high, 1)
    if np.isnan(starts).all():
        return
    # A layer that starts near zero is only catching up with the others.
    typical = float(np.nanmedian(starts))
    for path, start, *ends in zip(rms.paths, starts, rms.low, rms.high, strict=True):
        steps, high, low = measured(rms.steps, *ends[::-1])
        if len(steps) < 2 or not high[-1] >= start * Growing.SUDDEN / 4:
            continue
        column = sudden_rise(steps, low, high, Growing.SUDDEN, typical)
        if column is None and low[-1] >= Growing.STEADY * max(start, typical):
            column = len(steps) - 1
        # One high sample may be an odd batch, unless nothing finite came after it.
        if column is not None and (
            column < len(steps) - 1 or high[-2] >= high[-1] / 3 or np.isinf(ends[1][-1])
        ):
            yield path, climb_to(steps, high, column)


def has_grown(run: Recording) -> bool:
    """Whether or not that is a fault."""
    with np.errstate(all="ignore"):
        return any(True for _ in _climbs(run))


def growing(run: Recording, *, is_learning: bool) -> Iterator[Finding]:
    climbs = list(_climbs(run))
    if climbs and not learns_its_scale(run, max(climb.factor for _, climb in climbs)):
        path, climb = climbs[0]
        is_modest = max(each.after for _, each in climbs) < Growing.MODEST
        yield Growing.found(
            severity="info" if is_learning and is_modest else "warning",
            path=path,
            step=climb.step,
            layer=run.words_for(path),
            factor=climb.factor,
            before=climb.before,
            after=climb.after,
            later=_grown_along(run, path, climb) or None,
        )


def _grown_along(run: Recording, path: str, climb: Climb) -> int:
    """How many layers after this one have grown since its climb began."""
    rms = run["rms"]
    count = 0
    containers = _containers(rms.paths)
    for later, row in [*zip(rms.paths, rms.high, strict=True)][rms.paths.index(path) + 1 :]:
        if later in containers:
            continue
        steps, values = measured(rms.steps, row)
        before = values[steps <= climb.step]
        count += bool(len(before) and values[-1] >= Growing.ALONG * before[-1])
    return count


def _dead_since(steps: Array, shares: Array, kind: str) -> int | None:
    """The step since which too many units of a layer of that class have been dead."""
    limits = DeadUnitsOverTime
    if len(steps) < limits.SAMPLES or (now := shares[-2:].min()) < limits.FEWEST:
        return None
    before = shares[:LASTING].min()
    if now >= limits.MOSTLY:
        have_died = now - before >= limits.NEWLY
    else:
        have_died = min(now - before, np.diff(shares).max()) >= limits.AT_ONCE
    if have_died:
        return lasting_since(steps, shares >= (before + now) / 2, 2)
    return lasting_since(steps, shares >= limits.NEARLY_ALL) if "relu" in kind.lower() else None


def _weights_up_to(run: Recording, measure: str, layer: str) -> Iterator[tuple[str, float]]:
    """Those that ran before that layer or in it, each with the highest value of the measure."""
    series = run[measure]
    for path, row in zip(series.paths, series.high, strict=True):
        if run.position(path)[0] <= run.position(layer)[0]:
            yield path, float(np.fmax.reduce(row))


def _starves_a_weight(run: Recording, layer: str) -> bool:
    """A branch that is switched off on purpose has no weight that should learn."""
    gradients = [size for _, size in _weights_up_to(run, "grad_norm", layer)]
    return gradients[-1:] == [0]


def _silent_from_the_start(run: Recording, layer: str) -> Finding:
    norms = _weights_up_to(run, "weight_norm", layer)
    zeroed = [path for path, size in norms if size == 0 and run.facts.weights[path].is_matrix]
    return DeadUnitsOverTime.from_the_start(
        path=layer,
        step=0,
        layer=capitalized(run.words_for(layer)),
        zero_weight=zeroed[-1] if zeroed else None,
    )


def _follows_a_rectifier(run: Recording, path: str) -> bool:
    paths = run["dead"].paths
    earlier = (run.facts.layers[each].kind for each in reversed(paths[: paths.index(path)]))
    kind = next((each for each in earlier if not each.startswith(_PASS_ZEROS_ON)), "")
    return "relu" in kind.lower()


def dead_units(run: Recording, *, harmless_below: float, is_at_chance: bool) -> Iterator[Finding]:
    """Of the layer where they died first."""
    dead = run["dead"]
    found = []
    for path, row in zip(dead.paths, dead.low, strict=True):
        steps, shares = measured(dead.steps, row)
        if len(steps) >= LASTING and (shares == 1).all() and _starves_a_weight(run, path):
            found.append(_silent_from_the_start(run, path))
            continue
        if (since := _dead_since(steps, shares, run.facts.layers[path].kind)) is None:
            continue
        before = float(shares[0] if since == steps[0] else shares[:LASTING].min())
        now = float(shares[-1])
        # An activation that is a function is first seen in the layer after it.
        is_passed_on = run.facts.layers[path].kind.startswith(_PASS_ZEROS_ON)
        # One that is a layer speaks for itself, and without the zeros that dropout adds.
        if is_passed_on and _follows_a_rectifier(run, path):
            continue
        finding = DeadUnitsOverTime.found(
            # The units that are left have been enough.
            severity="info" if now < harmless_below else "warning",
            path=path,
            step=since,
            layer=f"{'the activation before ' * is_passed_on}{run.words_for(path)}",
            share=now,
            at_chance="" if is_at_chance and now < 1 else None,
            before=before if now - before >= DeadUnitsOverTime.NEWLY else None,
        )
        if finding.severity == "info":
            finding = replace(finding, remedy=DeadUnitsOverTime.are_enough_left)
        found.append(finding)
    yield from sorted(found, key=lambda each: each.step or 0)[:1]


def float16_limit(run: Recording) -> Iterator[Finding]:
    """A warning for the first layer that is in float16, or else a note for the first of all."""
    peaks = run["max"]
    found = []
    for path, row in zip(peaks.paths, peaks.high, strict=True):
        steps, values = measured(peaks.steps, row)
        is_near = values >= Float16Limit.NEAR
        # The fill of a mask is the same in every step.
        if is_near.any() and values.min() < values.max():
            is_float16 = run.facts.layers[path].dtype == "float16"
            wording = Float16Limit.found if is_float16 else Float16Limit.in_a_wider_dtype
            finding = wording(
                path=path,
                step=int(steps[is_near.argmax()]),
                layer=run.words_for(path),
                peak=float(values.max()),
            )
            found.append(finding)
    yield from sorted(found, key=lambda each: (each.severity == "info", each.step))[:1]
