"""What the evidence points to when a run goes wrong: the rate, the data, or the model."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from nbtensor.core.finding_kinds.kind import Wording
from nbtensor.core.finding_kinds.outcomes import LossRises, LossStuck, LossUnbounded
from nbtensor.core.finding_kinds.run_causes import (
    IgnoresInput,
    InputScale,
    LearningRate,
    NarrowScores,
    NoActivation,
    Outweighed,
    ValuesDiverge,
    WeightsShrink,
)
from nbtensor.core.summary import Finding
from nbtensor.sources.values import Array
from nbtensor.training.chance import may_have_a_penalty, share_of_lost_terms, shares_of_chance
from nbtensor.training.curves import end_of, ends_in_a_leap, fallen_from, runs_away
from nbtensor.training.history import Recording
from nbtensor.training.loop.facts import BOOTSTRAPPED
from nbtensor.training.progress import Progress, as_a_share
from nbtensor.training.rivals import rival_has_won
from nbtensor.training.timeline import Series

# The kinds of trouble that too large a step brings about.
_BLOWS_UP = ("growing", "gradient_exploding", "loss_rises", "float16_limit")
_NOT_FAR = ("no better than chance", "learning", "levelled off")


def cause_of(run: Recording, progress: Progress, symptoms: list[Finding]) -> Finding | None:
    """The first that the evidence supports. ``symptoms`` are the run's warnings and errors."""
    with np.errstate(all="ignore"):
        return next(_causes(run, progress, symptoms), None)


def _causes(run: Recording, progress: Progress, symptoms: list[Finding]) -> Iterator[Finding]:
    loop = run.facts.loop
    blow_ups = [each for each in symptoms if _is_a_blow_up(run, each)]
    has_dead_units = any(each.kind == "dead_units" for each in symptoms)
    is_stuck = progress.state == "stuck"
    is_long = run.facts.steps >= LossStuck.FEWEST_STEPS
    is_failing = progress.is_failing
    has_trouble = blow_ups or has_dead_units or is_failing
    if progress.state == "rises" and run.facts.maximises:
        yield LearningRate.maximises()
    if progress.state == "rises" and (is_negative := (run.rates.low < 0).any(0)).any():
        yield LearningRate.negative(step=int(run.rates.steps[is_negative.argmax()]))
    yield from _unbounded(run)
    # A rival that is never updated loses for that reason.
    if not any(each.kind == "not_updated" for each in symptoms):
        yield from rival_has_won(run)
    if is_failing and is_long and loop.has_same_inputs:
        yield IgnoresInput.same_inputs()
    if progress.is_at_chance and is_long and loop.error_cut_off is not None:
        yield IgnoresInput.error_cut_off(**loop.error_cut_off)
    if progress.state in ("falls", "learning", "levelled off") and not blow_ups:
        yield from _collapsed(run)
    if is_stuck and loop.inputs and 0 < loop.inputs.rms <= InputScale.SMALL:
        yield InputScale.of_inputs(**loop.inputs._asdict())
    # Too high a rate makes weights grow, so this comes before any blame of the rate.
    yield from _shrunk(run, WeightsShrink.LEFT if is_stuck else WeightsShrink.NOTHING_LEFT)
    if blow_ups:
        yield from _rate_has_risen(run, blow_ups)
    # Where a model chooses its own inputs, as a policy does, they change because it diverges.
    if has_trouble and not loop.moving_target:
        yield from _inputs_have_changed(run)
    if has_trouble and loop.inputs and loop.inputs.rms >= InputScale.LARGE:
        yield InputScale.of_inputs(**loop.inputs._asdict())
    if blow_ups and loop.targets and loop.targets.rms >= InputScale.LARGE_TARGETS:
        yield InputScale.of_targets(rms=loop.targets.rms)
    # A gradient that vanishes from the start is the architecture's doing.
    has_saturated = any(each.kind == "gradient_vanishing" and each.step for each in symptoms)
    if blow_ups or has_saturated or (is_failing and (has_dead_units or _has_leapt(run))):
        yield from _large_update(run, symptoms, LearningRate.too_high)
    elif layers := [e.evidence["layer"] for e in symptoms if _has_no_unit_left(e)]:
        yield from _large_update(
            run, symptoms, partial(LearningRate.kills_a_layer, layer=layers[0])
        )
    elif has_dead_units:
        yield from _large_update(run, symptoms, LearningRate.kills_units)
    elif progress.state in ("falls", *_NOT_FAR) and is_long and _has_leapt(run):
        yield from _large_update(run, symptoms, LearningRate.too_high, LearningRate.HUGE_UPDATE)
    elif progress.state == "halted":
        # A policy that has solved an easy task halts too, so it takes more to blame the rate.
        yield from _large_update(run, symptoms, LearningRate.too_high, LearningRate.HUGE_UPDATE)
    if loop.moving_target == BOOTSTRAPPED and any(each.kind == "growing" for each in blow_ups):
        yield ValuesDiverge.found()
    yield from _rate_has_fallen(run, LearningRate.COLLAPSE, LearningRate.has_collapsed)
    if progress.is_at_chance and is_long:
        yield from _outweighed(run)
    if is_long and (has_dead_units or any(_ignores_input(run))):
        yield from _growing_term(run)
    if is_long and not symptoms:
        yield from _swamped_term(run)
    if is_stuck:
        yield from _far_targets(run)
        yield from _why_stuck(run, progress, symptoms)
    elif progress.state == "no better than chance" and is_long and not symptoms:
        yield from _ignores_input(run, IgnoresInput.ROUNDING)
        yield from _as_notes(_far_targets(run), _ignores_input(run))
    if loop.inputs and loop.inputs.rms >= InputScale.LARGE:
        yield InputScale.of_inputs(severity="info", **loop.inputs._asdict())
    if loop.error_cut_off is not None:
        yield IgnoresInput.error_cut_off(severity="info", **loop.error_cut_off)
    if progress.state in _NOT_FAR and is_long and not symptoms:
        yield from _as_notes(
            _growing_term(run),
            _narrow_scores(run),
            _rate_too_low(run, is_at_chance=False),
            _rate_has_fallen(run, LearningRate.CUT, LearningRate.cut_early),
            _no_activation(run),
        )
    if is_long and not symptoms:
        yield from _warming_up(run)
        if progress.state == "converged":
            yield from _as_notes(_rate_too_low(run, is_at_chance=False))
        if progress.state == "falls" and not _has_converged(run):
            yield from _as_notes(_no_activation(run))


def _as_notes(*causes: Iterator[Finding]) -> Iterator[Finding]:
    """The loss does fall, so these only say what may slow it."""
    return (replace(each, severity="info") for each in chain(*causes))


def _has_no_unit_left(symptom: Finding) -> bool:
    return symptom.kind == "dead_units" and symptom.evidence.get("share") == 1


def _is_a_blow_up(run: Recording, symptom: Finding) -> bool:
    """A NaN out of a calm run comes from a batch or an operator, whatever the rate may be."""
    if symptom.kind != "nonfinite":
        return symptom.kind in _BLOWS_UP
    return ends_in_a_leap(run.trend.values[run.trend.steps <= (symptom.step or 0)])


def _inputs_have_changed(run: Recording) -> Iterator[Finding]:
    stds = run.facts.loop.input_stds
    values = np.array([*stds.values()])
    if len(values) < 6:
        return
    early = values[:4]
    is_far = (values > InputScale.CHANGE * early.max()) | (InputScale.CHANGE * values < early.min())
    if is_far[-2:].all():
        at = int(np.flatnonzero(~is_far)[-1]) + 1
        yield InputScale.changed(step=[*stds][at], before=float(early[0]), after=float(values[at]))


def _has_leapt(run: Recording) -> bool:
    losses = run.losses.high[0]
    return bool(losses[np.isfinite(losses)].max(initial=-np.inf) >= 2 * abs(losses[0]))


def _of_matrices(run: Recording, measure: str) -> Series:
    series = run[measure]
    return series.rows([path for path in series.paths if run.facts.weights[path].is_matrix])


def _updates(run: Recording) -> Series:
    """A weight that starts at 0, as LoRA's second does, changes by all of its norm at any rate."""
    series = _of_matrices(run, "update")
    rows = zip(series.paths, series.high, strict=True)
    return series.rows([path for path, row in rows if 1 not in row[:2]] or series.paths)


def _medians(values: Array) -> Array:
    """Of each column's values that are finite and above 0; NaN where there are none."""
    columns = (each[(each > 0) & (each < np.inf)] for each in values.T)
    return np.array([np.median(each) if each.size else np.nan for each in columns])


def _rate_has_risen(run: Recording, blow_ups: list[Finding]) -> Iterator[Finding]:
    rates = run.rates
    end = run.facts.first_nonfinite_loss
    began = [each.step or 0 for each in blow_ups if each.kind != "nonfinite"]
    well = min(began) if began else (end or 0) - run.facts.every
    is_before = rates.steps <= well
    is_during = ~is_before & (rates.steps <= (run.facts.steps if end is None else end))
    for group, values in zip(rates.paths, rates.high, strict=True):
        before = np.fmax.reduce(values[is_before], initial=0)
        after = np.fmax.reduce(values[is_during], initial=0)
        if after >= LearningRate.RISE * before > 0:
            first_higher = int((is_during & (values > before)).argmax())
            yield LearningRate.has_risen(
                step=int(rates.steps[first_higher - 1]),
                group=group if rates.paths[1:] else "the optimizer",
                before=float(before),
                after=float(after),
            )


def _large_update(
    run: Recording,
    symptoms: list[Finding],
    wording: Callable[..., Finding],
    limit: float = LearningRate.LARGE_UPDATE,
) -> Iterator[Finding]:
    updates = _updates(run)
    onset = min((each.step or 0 for each in symptoms), default=0)
    sizes = np.nan_to_num(_medians(updates.high)) * (updates.steps <= onset + run.facts.every)
    if (is_large := sizes >= limit).any() and run["lr"].paths:
        at = int(is_large.argmax())
        rate = float(np.fmax.reduce(run["lr"].high[:, at]))
        targets = run.facts.loop.targets
        rms = targets.rms if targets and targets.rms >= InputScale.LARGE else None
        update = float(sizes[at])
        # A tenth of such an update would still be too large.
        part = "hundredth" if update >= LearningRate.HUGE_UPDATE else "tenth"
        # Wrong labels leave the same traces, unless something has blown up.
        kinds = {each.kind for each in symptoms}
        at_chance = "" if "loss_stuck" in kinds and kinds.isdisjoint(_BLOWS_UP) else None
        step = int(updates.steps[at])
        yield wording(step=step, rate=rate, update=update, rms=rms, part=part, at_chance=at_chance)


def _rate_has_fallen(run: Recording, share: float, wording: Wording) -> Iterator[Finding]:
    steps = run.facts.steps
    losses = run.trend
    if not run.rates.paths or steps < LossStuck.FEWEST_STEPS or not len(losses.values):
        return
    rates = np.fmax.reduce(run.rates.high)
    highest = float(np.nanmax(rates))
    is_alive = rates > share * highest
    if not is_alive.any() or is_alive[run.rates.steps >= steps / 2].any():
        return
    at = int(np.flatnonzero(is_alive)[-1]) + 1
    first_cut = run.rates.steps[np.flatnonzero(rates >= highest / 2)[-1]]
    before = losses.values[losses.steps <= first_cut]
    # A schedule that waits for a plateau cuts the rate because learning has stopped.
    had_stopped = first_cut >= LossStuck.FEWEST_STEPS and not fallen_from(
        before[len(before) // 2 :]
    )
    if at < len(rates) and not (had_stopped or _has_converged(run)):
        yield wording(
            step=int(run.rates.steps[at]), steps=steps, highest=highest, rate=float(rates[at])
        )


def _has_converged(run: Recording) -> bool:
    """The first loss may only show how far the targets are from 0, so chance goes before it."""
    losses = run.trend.values
    now = float(np.median(losses[-9:]))
    share = min(shares_of_chance(run, now), default=now / (losses[0] or 1))
    return bool(0 <= share <= LearningRate.CONVERGED)


def _why_stuck(run: Recording, progress: Progress, symptoms: list[Finding]) -> Iterator[Finding]:
    slow = [*_rate_too_low(run, is_at_chance=progress.finding is not None)]
    if not (slow or any(each.kind == "not_updated" for each in symptoms)):
        yield from _no_activation(run)
    # Dead units, a vanishing gradient and a weight that never changes explain it by themselves.
    if any(each is not progress.finding for each in symptoms):
        return
    yield from _ignores_input(run, IgnoresInput.ROUNDING)
    # The outputs of an untrained model are often alike, and stay so if its weights hardly move.
    yield from slow
    yield from _ignores_input(run)
    yield from _narrow_scores(run)


def _outweighed(run: Recording) -> Iterator[Finding]:
    if share := share_of_lost_terms(run):
        yield Outweighed.found(share=share)


def _growing_term(run: Recording) -> Iterator[Finding]:
    """Under a warm-up, a term that wins is kept near 0 from the start."""
    if run.facts.loop.has_growing_factor and len(losses := run.trend.values):
        shares = shares_of_chance(run, float(end_of(losses).mean()))
        if min(shares, default=0) >= LossStuck.NEAR_CHANCE:
            yield Outweighed.by_a_growing_term()


def _swamped_term(run: Recording) -> Iterator[Finding]:
    term = run.facts.loop.small_term
    if term and term.ratio >= Outweighed.RATIO and term.share > LossStuck.CONVERGED:
        yield Outweighed.small_term(beside_chance=as_a_share([term.share]), **term._asdict())


def _narrow_scores(run: Recording) -> Iterator[Finding]:
    if (width := run.facts.loop.score_range) and width <= NarrowScores.RANGE:
        yield NarrowScores.found(width=width)


def _no_activation(run: Recording) -> Iterator[Finding]:
    if (layers := run.facts.loop.linear_layers) > 1:
        yield NoActivation.found(layers=layers)


def _shrunk(run: Recording, limit: float) -> Iterator[Finding]:
    # Weights also shrink where the inputs say nothing of the targets.
    can_decay = run.facts.decay >= -math.log(WeightsShrink.DECAY) or not run.facts.has_updated
    if not (can_decay or may_have_a_penalty(run)):
        return
    # One that starts at 0 can only grow.
    from_zero = {*_of_matrices(run, "update").paths} - {*_updates(run).paths}
    series = _of_matrices(run, "weight_norm")
    norms = series.rows([path for path in series.paths if path not in from_zero]).high
    if norms.size and (share := _medians(norms[:, -1:] / norms[:, :1])[0]) <= limit:
        yield WeightsShrink.found(share=float(share))


def _unbounded(run: Recording) -> Iterator[Finding]:
    losses = run.trend.values
    if not run.facts.maximises and runs_away(losses, LossUnbounded.FACTOR):
        yield LossUnbounded.found(before=float(losses[0]), after=float(losses[-1]))


def _far_targets(run: Recording) -> Iterator[Finding]:
    targets = run.facts.loop.targets
    if not (targets and targets.rms >= InputScale.LARGE):
        return
    shares = shares_of_chance(run, float(run.trend.values[-1]))
    is_very_large = targets.rms >= InputScale.LARGE_TARGETS
    if min(shares, default=0) > LossRises.WORSE or (is_very_large and any(_ignores_input(run))):
        yield InputScale.far_targets(rms=targets.rms)


def _collapsed(run: Recording) -> Iterator[Finding]:
    """With fixed targets, the level of chance tells whether a constant output would do."""
    loop = run.facts.loop
    if not loop.levels and (spread := loop.compared_spread) and spread < IgnoresInput.COLLAPSED:
        yield IgnoresInput.collapsed(spread=spread)


def _ignores_input(run: Recording, limit: float = IgnoresInput.SPREAD) -> Iterator[Finding]:
    spread = run.facts.loop.spread
    if spread and spread.share < limit:
        layer = None if spread.lost_in is None else run.words_for(spread.lost_in)
        inputs = run.facts.loop.inputs
        rms = inputs.rms if inputs and inputs.rms >= IgnoresInput.UNUSUAL_INPUT else None
        before = run.facts.loop.untrained_spread or 0
        # The layer that loses the difference has only learnt to, so it is not to blame.
        if before >= IgnoresInput.ALIKE:
            yield IgnoresInput.learnt(spread=spread.share, before=before, rms=rms)
        else:
            yield IgnoresInput.found(path=spread.lost_in, spread=spread.share, layer=layer, rms=rms)


def _warming_up(run: Recording) -> Iterator[Finding]:
    """If the rate reaches new heights in the last quarter of the run."""
    if not run["lr"].paths:
        return
    steps = run.facts.steps
    rates = np.fmax.reduce(run["lr"].high)
    if rates[-1] > np.fmax.reduce(rates[: len(rates) * 3 // 4], initial=rates[0]):
        changes = np.count_nonzero(np.diff(np.fmax.reduce(run.rates.high, initial=0)))
        # One leap is a new stage, as from Adam to L-BFGS.
        if changes == 1:
            return
        # Old rates merge in a long run, and can then no longer be counted.
        is_seldom = 0 < 2 * changes < steps and run.rates.low is run.rates.high
        yield LearningRate.warming_up(
            before=float(rates[0]),
            after=float(rates[-1]),
            steps=steps,
            changes=int(changes) if is_seldom else None,
        )


def _rate_too_low(run: Recording, *, is_at_chance: bool) -> Iterator[Finding]:
    updates = _updates(run).high
    if not (np.isfinite(updates).any() and run["lr"].paths):
        return
    # The sum of the updates is the most that a weight can have moved. A few may make up all of it.
    measured = np.ma.masked_invalid(updates)
    movement = float(measured.mean(1).max()) * run.facts.steps
    # A model that may have converged moves little too.
    is_sure = is_at_chance or movement < LearningRate.TINY_MOVEMENT
    if warming_up := next(_warming_up(run), None):
        yield replace(warming_up, severity="warning" if is_sure else "info")
    elif movement < LearningRate.SMALL_MOVEMENT:
        yield LearningRate.too_low(
            severity="warning" if is_sure else "info",
            rate=float(np.nanmax(run["lr"].high)),
            movement=movement,
            exception="" if len(updates) < len(_of_matrices(run, "update").paths) else None,
            steps=run.facts.steps,
        )
