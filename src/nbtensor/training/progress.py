"""Whether the loss falls, rises or stays, judged against its own noise and against chance."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from nbtensor.core.finding_kinds.kind import capitalized
from nbtensor.core.finding_kinds.outcomes import LossRises, LossStuck, LossUnbounded
from nbtensor.core.finding_kinds.run_causes import IgnoresInput
from nbtensor.core.numbers import format_number, name_list, plural
from nbtensor.core.report import Gap
from nbtensor.core.summary import Finding
from nbtensor.sources.values import Array
from nbtensor.training.chance import (
    began_below_chance,
    has_a_rare_class,
    may_have_a_penalty,
    moment_of_shares,
    rise_of_the_error,
    rises_without_its_error,
    scaled_share,
    shares_of_chance,
)
from nbtensor.training.curves import (
    FEWEST_VALUES,
    SEGMENTS,
    blow_up_in,
    end_of,
    fallen_from,
    latest_level,
    relapse_in,
    rise_in,
    runs_away,
    setback_in,
)
from nbtensor.training.evaluation.judging import score_of
from nbtensor.training.gradients import halted
from nbtensor.training.history import Recording
from nbtensor.training.loop.facts import HAS_A_RIVAL, TAUGHT
from nbtensor.training.rivals import all_have_labels, have_all_won, level_curves, part_of

State = Literal[
    "falls",
    "converged",
    "learning",
    "levelled off",
    "rises",
    "blew up",
    "stuck",
    "flat",
    "no better than chance",
    "halted",
    "unjudged",
]


class Progress(NamedTuple):
    """A loss is flat if it has not fallen, and stuck if that has lasted long enough to tell.

    One that is learning or has levelled off has fallen, but not far. The gap of the first counts
    only beside a note on what may slow it.
    """

    state: State
    # What the all-clear says of the loss, or else why there is none.
    words: str = ""
    gap: Gap | None = None
    finding: Finding | None = None
    # Whether it is known to lie far below the level of chance.
    has_learnt: bool = False
    # What to try about the gap, if nothing points to a cause.
    advice: str = ""

    @property
    def is_failing(self) -> bool:
        return self.state in ("stuck", "no better than chance")

    @property
    def is_at_chance(self) -> bool:
        """One that is stuck may also have converged, and then has no finding."""
        return self.is_failing and (self.state != "stuck" or self.finding is not None)


def progress_of(run: Recording, *, is_running: bool) -> Progress:
    progress = _progress(run, is_running=is_running)
    score = score_of(run)
    if progress.state == "stuck" and progress.finding and score and score.is_good:
        finding = replace(progress.finding, remedy=LossStuck.right_but_unsure, next_step=None)
        return progress._replace(finding=finding)
    return progress


def _progress(run: Recording, *, is_running: bool) -> Progress:
    facts = run.facts
    steps, values = run.trend
    reason = "optimizers train in turns" if run.losses.paths[1:] else facts.loop.moving_target
    if reason and (halt := halted(run)):
        sentence = "The model has stopped learning, and its loss can't tell whether it is done."
        return Progress("halted", gap=Gap(sentence), finding=halt)
    if run.losses.paths[1:] and not facts.loop.moving_target:
        return _in_turns(run)
    if reason == TAUGHT and (doubt := _fixed_term_at_chance(run)):
        return Progress("no better than chance", gap=Gap(doubt), advice="Check a metric.")
    if reason and _is_constant(values):
        sentence = (
            f"The loss is {format_number(float(values[0]), 3)} at every step. If it holds the "
            "model against a reference, check that this is a copy, and not the model itself."
        )
        return Progress("unjudged", gap=Gap(sentence))
    if reason:
        sentence = f"This loss can't show whether the model learns, as {reason}."
        if reason == HAS_A_RIVAL and not facts.models:
            sentence += " That one's weights were not checked; `track()` follows every model."
        gap = Gap(sentence, withholds_all_clear=False)
        return Progress("unjudged", gap=gap)
    if not len(values):
        sentence = "No loss was seen: `backward()` was not called on a scalar."
        return Progress("unjudged", gap=Gap(sentence, withholds_all_clear=False))
    shares = shares_of_chance(run, float(end_of(values).mean()))
    if rise := rise_in(
        steps, values, is_worse_than_chance=max(shares, default=0) > LossRises.WORSE
    ):
        if facts.loop.has_growing_factor:
            sentence = "The loss has risen from its lowest, but so has the weight of one term."
            return Progress("unjudged", gap=Gap(f"{sentence} Check each term by itself."))
        if rises_without_its_error(run):
            sentence = "The loss has risen, though the error on the checked batches has fallen."
            advice = "Check what else is added to it, such as a sum that is never reset."
            return Progress("unjudged", gap=Gap(f"{sentence} {advice}"))
        return Progress("rises", finding=rise)
    if blow_up := blow_up_in(steps, values):
        return Progress("blew up", finding=blow_up)
    after = float(np.median(end_of(values)))
    now = format_number(after, 3)
    if runs_away(values, LossUnbounded.DOUBTFUL):
        sentence = "The loss is far below 0, and keeps falling. Check the sign of each term."
        return Progress("unjudged", gap=Gap(sentence))
    if relapse := relapse_in(steps, values):
        since, level, high = relapse
        sentence = (
            f"The loss was down to {format_number(level, 3)}, but since step {since:,} it is up "
            f"again, now at {format_number(high, 3)}. Check what changed in the data or the rate."
        )
        return Progress("unjudged", gap=Gap(sentence))
    # A loss that is NaN from its second step on has not been stuck for all of them.
    judged = facts.steps if facts.first_nonfinite_loss is None else int(steps[-1]) + 1
    is_long = judged >= (LossStuck.WHILE_RUNNING if is_running else LossStuck.FEWEST_STEPS)
    before = fallen_from(values)
    if before is None or before - after < LossStuck.LEAST_FALL * abs(before):
        parts = np.array_split(values, min(2 * SEGMENTS, max(1, len(values) // SEGMENTS)))
        highest = max(float(np.median(each)) for each in parts)
        if highest > LossRises.ABOVE_BEST * max(after, float(np.median(parts[0]))) > 0:
            sentence = f"The loss swung up to {format_number(highest, 3)}, and came back to {now}."
            return Progress("unjudged", gap=Gap(f"{sentence} Check a metric."))
        if shares and max(shares) <= LossStuck.CONVERGED:
            words = f"The loss is far better than chance, but has stayed level at {now}"
            words += ": either the model had converged, or it learns too slowly to tell"
            return Progress("converged", words, has_learnt=True)
        if (
            len(values) > FEWEST_VALUES
            and min(values[FEWEST_VALUES:]) > LossRises.ABOVE_BEST * values[0] > 0
        ):
            return _leap(values, now)
        return _not_fallen(run, after, shares, is_long=is_long)
    # A good score in evaluation answers what the loss leaves open. A doubt is no accusation, so
    # unlike a finding it need not wait in a block that still runs.
    score = score_of(run)
    can_doubt = judged >= LossStuck.FEWEST_STEPS and not (score and score.is_good)
    if can_doubt and (setback := setback_in(steps, values)):
        step, level, high = setback
        sentence = (
            f"The loss was down to {format_number(level, 3)}, swung up to {format_number(high, 3)} "
            f"at about step {step:,}, and is now at {now}. Unless a new stage began there, try a "
            "lower learning rate."
        )
        return Progress("unjudged", gap=Gap(sentence))
    return _fallen(run, before, after, shares, is_long=is_long, can_doubt=can_doubt)


def _is_constant(values: Array) -> bool:
    """A loss of 0 is not, since that of a policy with centred advantages rightly stays there."""
    rounding = 1e-5
    size = abs(values[0]) if len(values) >= 2 * SEGMENTS else 0
    return bool(size > rounding and np.ptp(values) < rounding * size)


def _fallen(
    run: Recording,
    before: float,
    after: float,
    shares: list[float],
    *,
    is_long: bool,
    can_doubt: bool,
) -> Progress:
    values = run.trend.values
    now = format_number(after, 3)
    is_at_chance = bool(shares) and min(shares) >= LossStuck.AT_CHANCE
    has_risen = is_at_chance and rise_of_the_error(run) >= LossRises.ABOVE_BEST
    if has_risen and after < values[0] and not run.facts.loop.has_weighted_error:
        sentence = "The loss has fallen, but the error inside it has risen."
        return Progress(
            "no better than chance", gap=Gap(sentence), advice="Check each term's sign."
        )
    if can_doubt and not shares and has_a_rare_class(run):
        if all(each.rare == 0 for each in run.facts.loop.levels):
            sentence = "The loss has fallen, but each checked batch had labels of one class only."
            advice = "Unless the true candidate is always put in one column, check the labels."
            return Progress("unjudged", gap=Gap(f"{sentence} {advice} Check a metric too."))
        sentence = "The loss has fallen, but too few labels were of a rare class to tell whether "
        return Progress(
            "unjudged", gap=Gap(f"{sentence}a constant would do as well. Check a metric.")
        )
    if can_doubt and not shares and (doubt := _alike_outputs(run)):
        return Progress("unjudged", gap=Gap(f"The loss has fallen, but {doubt}"))
    if (
        can_doubt
        and run.facts.loop.has_weighted_error
        and min(shares, default=0) > LossStuck.CONVERGED
    ):
        sentence = (
            f"The loss has fallen, but {moment_of_shares(run)} the error inside it was "
            f"{as_a_share(shares)} a constant output's."
        )
        advice = "Another output weights that error, so check a metric and the loss's formula."
        return Progress("levelled off", gap=Gap(sentence), advice=advice)
    # In a short run the last check may be stale, so it takes more to doubt a loss that falls.
    is_back_at_its_start = after >= (1 - LossStuck.LEAST_FALL) * values[0]
    if is_back_at_its_start and before > LossRises.ABOVE_BEST * values[0] > 0:
        return _leap(values, now)
    if is_long and not is_at_chance and min(shares, default=0) >= LossStuck.NEAR_CHANCE:
        gain = f"{1 - min(shares):.0%}"
        sentence = (
            f"The loss has fallen, but {moment_of_shares(run)} it was only about "
            f"{gain} below a constant output's."
        )
        return Progress("no better than chance", gap=Gap(sentence), advice=_advice(run))
    if not (is_at_chance and (is_long or is_back_at_its_start or min(shares) > LossRises.WORSE)):
        words = f"The median training loss fell from {format_number(before, 3)} to {now}"
        if shares and shares[-1] <= LossStuck.CONVERGED:
            is_weighted = run.facts.loop.has_weighted_error
            far = "and its error is well below" if is_weighted else "well below"
            words += f", {far} a constant output's"
            if began_below_chance(run):
                words += ", as it already was at the start"
            return Progress("falls", words, has_learnt=True)
        if can_doubt:
            return _small_fall(run, shares, before, after, words) or Progress("falls", words)
        score = score_of(run)
        if min(shares, default=0) >= LossStuck.NEAR_CHANCE and not (score and score.is_good):
            sentence = f"{words}, but {_still(run, shares)}. More steps would show if it learns."
            return Progress("falls", gap=Gap(sentence))
        if min(shares, default=0) > LossStuck.CONVERGED and not score:
            words += f", though {_still(run, shares)}"
        return Progress("falls", words)
    if is_long and has_a_rare_class(run):
        # So few labels can't tell a small gain from none.
        sentence = "The loss has fallen, but on the batches that were checked it was no better than"
        return Progress(
            "no better than chance", gap=Gap(f"{sentence} a constant's. Check a metric.")
        )
    if is_long and not _is_still_falling(values):
        # What a constant would make of any other term is not known.
        wording = LossStuck.term_at_chance if may_have_a_penalty(run) else LossStuck.at_chance
        return Progress("stuck", finding=wording(since=run.facts.steps // 4, after=after))
    sentence = (
        f"{capitalized(moment_of_shares(run))}, the loss was no better than a constant output's."
    )
    advice = "More steps may change that. If not, try to overfit one batch, and check the labels."
    return Progress("no better than chance", gap=Gap(sentence), advice=advice)


def _leap(values: Array, now: str) -> Progress:
    sentence = (
        f"The loss leapt from {format_number(values[0], 3)} in its first steps, and is still at "
        f"{now}. Try a lower learning rate or a warm-up."
    )
    return Progress("unjudged", gap=Gap(sentence))


def _fixed_term_at_chance(run: Recording) -> str | None:
    """The whole loss need not fall, but a term whose targets are fixed should."""
    levels = run.facts.loop.levels
    late = [each for each in levels if 4 * each.step >= run.facts.steps >= LossStuck.FEWEST_STEPS]
    if late and all(each.own >= LossStuck.NEAR_CHANCE * each.chance for each in late):
        return (
            f"At step {late[-1].step:,}, the term of the loss that has fixed targets was hardly "
            "below a constant output's, or above it."
        )
    return None


def _alike_outputs(run: Recording) -> str | None:
    """For a loss with no level of chance, which a constant output may satisfy."""
    loop = run.facts.loop
    # A model with no input, such as a policy for one fixed task, has nothing to differ by.
    if not (loop.spread and loop.input_stds):
        return None
    now = loop.spread.share
    if now < IgnoresInput.SPREAD:
        output = "the first of the model's outputs" if run.facts.heads else "the output"
        return f"{output} is nearly the same for every sample. Check its last layer, and a metric."
    first = loop.first_spread or 0
    if now < min(IgnoresInput.ALIKE, first / IgnoresInput.SHRINK):
        return (
            f"the outputs have grown alike: two samples differ by {now:.0%} of their size, down "
            f"from {first:.0%}. Check a metric, since the model may be collapsing."
        )
    return None


def _small_fall(
    run: Recording, shares: list[float], before: float, after: float, words: str
) -> Progress | None:
    """Noise in the data and most faults look the same here: the loss falls, but not far."""
    values = run.trend.values
    if not shares:
        if before - after >= (1 - LossStuck.CONVERGED) * abs(before):
            return None
        sentence = f"{words}, but the track can't tell whether a constant output would do as well."
        return Progress("levelled off", gap=Gap(sentence), advice="Check a metric.")
    is_rare = has_a_rare_class(run)
    latest = [] if is_rare else scaled_share(run, latest_level(values))
    if min(shares + latest) <= LossStuck.CONVERGED:
        return None
    still = _still(run, shares)
    # A rare class is seldom predicted well enough to halve the loss.
    is_expected = (is_rare or _is_falling_at_the_end(values)) and min(
        shares
    ) < LossStuck.NEAR_CHANCE
    return Progress(
        "learning" if is_expected else "levelled off",
        f"{words}, though {still}",
        Gap(f"The loss has fallen, but {still}."),
        advice=_advice(run),
    )


def _still(run: Recording, shares: list[float]) -> str:
    words = f"{moment_of_shares(run)} it was still {as_a_share(shares)} a constant output's"
    has_floor = any(each.floor > 0 for each in run.facts.loop.levels)
    return words + ", counted from the lowest that soft targets allow" * has_floor


def as_a_share(shares: list[float]) -> str:
    return f"{min(shares):.0%} of" if min(shares) < 1 else "above"


def _is_still_falling(values: Array) -> bool:
    return fallen_from(values[len(values) // 4 :]) is not None


def _is_falling_at_the_end(values: Array) -> bool:
    return _is_still_falling(values) and fallen_from(values[len(values) // 2 :]) is not None


def _advice(run: Recording) -> str:
    if has_a_rare_class(run):
        return "One class is rare, so check its recall, and try more weight for it in the loss."
    if not _is_falling_at_the_end(run.trend.values):
        if score_of(run):
            return (
                "Unless the data is that noisy, check the labels and any augmentation, and "
                "`probe` the model."
            )
        return (
            "That is normal for noisy data. If a metric is poor, "
            "check the labels, and `probe` the model."
        )
    return "It is still falling, so train for longer, or check a metric."


def _in_turns(run: Recording) -> Progress:
    """They may be rivals or partners."""
    sentence = "The losses can't show whether each model learns, since each has one of its own."
    if have_all_won(run):
        sentence = "Every loss has fallen to almost 0, but rivals can't both win."
        return Progress("unjudged", gap=Gap(f"{sentence} In a GAN, check each loss's labels."))
    if level := level_curves(run):
        parts = name_list([part_of(run, each) for each in level])
        if all_have_labels(run):
            return Progress("unjudged", gap=Gap(f"The loss of {parts} has not fallen."))
        sentence += (
            f" No steady fall was seen for {parts}, which is normal in a GAN, and a fault in "
            "models that work together."
        )
    gap = Gap(sentence, withholds_all_clear=False)
    return Progress("unjudged", gap=gap)


def _not_fallen(run: Recording, after: float, shares: list[float], *, is_long: bool) -> Progress:
    steps = run.facts.steps
    values = run.trend.values
    before = float(np.median(values[: max(FEWEST_VALUES, len(values) // SEGMENTS)]))
    if is_long and min(shares, default=0) >= LossStuck.AT_CHANCE:
        finding = LossStuck.at_its_start(steps=steps, before=before, after=after)
        return Progress("stuck", finding=finding)
    # With fewer, a fall in the first steps can't pass the rank test.
    if len(values) < 2 * SEGMENTS:
        sentence = f"After {plural(steps, 'step')}, it is too early to tell a fall from noise."
        return Progress("flat", gap=Gap(sentence))
    sentence = f"In {plural(steps, 'step')} the loss has not clearly fallen."
    if is_long and min(shares, default=0) >= LossStuck.NEAR_CHANCE:
        sentence += " It is near the level of chance. Try other learning rates on one batch."
    elif is_long and (score := score_of(run)) and not score.is_good:
        sentence += " Check the labels, or try other learning rates on one batch."
    elif is_long:
        sentence += " The model may have converged. If not, try other learning rates on one batch."
    return Progress("stuck" if is_long else "flat", gap=Gap(sentence))
