"""Holds the latest evaluation against chance, and against the training that came before it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from nbtensor.core.finding_kinds.evaluations import (
    EvaluationArgmax,
    EvaluationBroadcast,
    EvaluationFails,
    EvaluationInputs,
    EvaluationNan,
    EvaluationPadding,
)
from nbtensor.core.finding_kinds.outcomes import LossRises, LossStuck
from nbtensor.core.numbers import format_number, format_share, plural
from nbtensor.core.report import Gap
from nbtensor.core.summary import Finding
from nbtensor.training.chance import shares_of_chance
from nbtensor.training.curves import end_of
from nbtensor.training.evaluation.facts import A_COPY, Agreement, Error, Evaluation
from nbtensor.training.history import Recording
from nbtensor.training.loop.facts import TAUGHT


class Score(NamedTuple):
    step: int
    model: str
    reading: Agreement | Error
    # One of the same evaluation that is much better, as for the training set or another kind.
    best: Agreement | Error | None = None
    # Whether the program has another score, from which its line must tell it.
    has_others: bool = False

    @property
    def share(self) -> float:
        """The errors, as a share of those of chance."""
        if isinstance(own := self.reading, Error):
            return math.sqrt(own.own / own.chance)
        return (own.labels - own.right) / (own.labels - own.by_chance)

    @property
    def is_good(self) -> bool:
        return self.share <= LossStuck.CONVERGED

    @property
    def words(self) -> str:
        return f"{self.own_words}. {_another(self, self.best)}" if self.best else self.own_words

    @property
    def own_words(self) -> str:
        """A sentence, without its full stop."""
        own, chance = _words(self.reading)
        own += _place(self.reading) if self.has_others else ""
        subject = {"": "", A_COPY: " of another model of this shape"}.get(
            self.model, f" of the module `{self.model}`"
        )
        start = f"In the evaluation{subject} after {plural(self.step, 'step')}"
        return f"{start}, {own}, against {chance} for a constant output"


def _place(reading: Agreement | Error) -> str:
    return f" ({place})" if (place := reading.at["place"]) else ""


def _another(score: Score, other: Agreement | Error) -> str:
    is_same = other.at == score.reading.at
    which = "By another score of that line" if is_same else f"By another score{_place(other)}"
    return f"{which}, {_words(other)[0]}"


def _words(reading: Agreement | Error) -> tuple[str, str]:
    """For the model, and for a constant output."""
    if isinstance(reading, Error):
        error, chance = (format_number(math.sqrt(e), 2) for e in (reading.own, reading.chance))
        return f"the rms error of {reading.targets:,} targets was {error}", chance
    right, chance = (format_share(e, reading.labels) for e in (reading.right, reading.commonest))
    padding = f" (without {reading.padding:,} below 0, which your own count must leave out too)"
    padding *= bool(reading.padding)
    return f"{right} of {reading.labels:,} labels were right{padding}", chance


def _late(run: Recording) -> list[Evaluation]:
    """A discriminator is rightly at chance."""
    late = [each for each in run.facts.evaluations if 2 * each.step >= run.facts.steps]
    loop = run.facts.loop
    has_fixed_targets = loop.moving_target == TAUGHT and loop.levels
    if loop.moving_target and not has_fixed_targets:
        # Such calls mostly make the data, and only labels show that one evaluates.
        late = [Evaluation(each.step, each.model, each.agreements) for each in late]
    return [] if run.has_rivals else late


def _scores(evaluation: Evaluation) -> Iterator[Score]:
    """Those that rest on enough labels."""
    for each in evaluation.agreements:
        # Many mistakes tell as much as many labels of the other classes.
        if each.labels - min(each.commonest, each.right) >= EvaluationFails.FEWEST:
            yield Score(evaluation.step, evaluation.model, each)
    for error in evaluation.errors:
        if error.targets >= EvaluationFails.FEWEST and 0 < error.chance < math.inf > error.own:
            yield Score(evaluation.step, evaluation.model, error)


def score_of(run: Recording) -> Score | None:
    """Of the latest, the worst."""
    scores = [score for each in _late(run) if not each.nan_in for score in _scores(each)]
    latest = sorted((e for e in scores if e.step == scores[-1].step), key=lambda e: e.share)
    if not latest:
        return None
    is_apart = latest[-1].share - latest[0].share >= EvaluationFails.APART
    has_others = is_apart or any(each.broadcast for each in _late(run))
    return latest[-1]._replace(best=latest[0].reading if is_apart else None, has_others=has_others)


def why_no_score(run: Recording) -> str:
    """A sentence, without its full stop."""
    if any(each.agreements or each.errors for each in _late(run)):
        fewest = EvaluationFails.FEWEST
        of_classes = any(each.agreements for each in _late(run))
        needed = (
            f"{fewest} outside the commonest class" if of_classes else f"{fewest} rows that vary"
        )
        return f"The evaluation had too few targets to judge by (it takes {needed})"
    return "No evaluation score was read"


def _is_at_chance(score: Score, run: Recording) -> bool:
    if score.is_good:
        return False
    if isinstance(own := score.reading, Error):
        # A short stretch of a time series may vary far less than the training data.
        levels = run.facts.loop.levels
        trained_on = min((each.chance for each in levels if each.is_squared_error), default=0)
        return own.own >= LossStuck.NEAR_CHANCE * max(own.chance, trained_on)
    noise = math.sqrt(own.by_chance * (1 - own.by_chance / own.labels))
    gain = own.right - own.by_chance
    is_slight = score.share >= LossStuck.NEAR_CHANCE and gain < own.by_chance
    return gain <= LossStuck.SIGNIFICANCE * noise or is_slight


def gaps_of_a_score(run: Recording, score: Score) -> Iterator[Gap]:
    if doubt := _doubt_about(score, run):
        yield Gap(f"{score.own_words}. {doubt}")


def _doubt_about(score: Score, run: Recording) -> str | None:
    own = score.reading
    earlier = _clearly_better(run, score)
    is_at_chance = _is_at_chance(score, run)
    is_poor = is_at_chance or _is_very_poor(score, run)
    if is_poor and not earlier and _says_little(own):
        return "With one class so common, accuracy says little. Check the AUC or the recall."
    if is_at_chance and not earlier:
        is_worse = score.share > LossRises.WORSE
        verdict = "much worse than chance" if is_worse else "about the level of chance, or worse"
        return f"That is {verdict}.{_beside_the_best(score)}"
    missed = _missed_class(own, run)
    if missed and (run.facts.loop.ignored_class is not None or not _has_memorised(run, score)):
        return missed
    if earlier and earlier.reading.at != own.at:
        return (
            f"After {plural(earlier.step, 'step')}, another line{_place(earlier.reading)} found "
            f"that {_words(earlier.reading)[0]}. Check how the two differ: in data, model or "
            "formula."
        )
    if earlier:
        return (
            f"After {plural(earlier.step, 'step')}, {_words(earlier.reading)[0]}, so the model has "
            "become worse. It may overfit, the two sets may differ, or the rate may be too high."
        )
    if isinstance(own, Agreement) and own.right <= own.commonest and not score.is_good:
        return (
            "That is no better. But where one class is rare, accuracy says little, and more weight "
            "for that class lowers it. Check the AUC or the recall, and your validation loss."
        )
    if _has_memorised(run, score):
        return (
            "That is poor for so low a training loss. The model may overfit, or the two sets may "
            "be prepared differently."
        )
    if is_poor and run.facts.loop.has_unknown_loss:
        return "That is a small gain. Score the untrained model too, and check the loss's formula."
    if is_poor:
        return (
            "That is a small gain, though it may be all that the data allows. If a simple baseline "
            "does better, check the labels and any augmentation. If the training set does, the "
            "model overfits, or the two sets differ."
        )
    return None


def _beside_the_best(score: Score) -> str:
    if not score.best:
        return ""
    advice = " Unless that is meant, check how the two differ: in data, model or formula."
    is_alike = type(score.best) is type(score.reading)
    return f" {_another(score, score.best)}.{advice if is_alike else ''}"


def _says_little(own: Agreement | Error) -> bool:
    """Whether it is an accuracy that a good model and a constant would both reach."""
    if not isinstance(own, Agreement):
        return False
    return min(own.right, own.commonest) >= EvaluationFails.COMMON * own.labels


def _is_very_poor(score: Score, run: Recording) -> bool:
    own = score.reading
    # With many classes, a few times chance can be as good as the data allows.
    is_hard = (
        isinstance(own, Agreement)
        and own.classes > EvaluationFails.FEW_CLASSES
        and own.right >= 2 * own.by_chance
    )
    # But under an unknown loss, the score is all that can show that the model has learnt.
    is_excused = is_hard and not run.facts.loop.has_unknown_loss
    return score.share >= EvaluationFails.VERY_POOR and not is_excused


def _missed_class(own: Agreement | Error, run: Recording) -> str | None:
    if not (isinstance(own, Agreement) and own.missed and _is_worth_a_word(own, own.missed[1])):
        return None
    label, count = own.missed
    # With the commonest class in short supply, the score as a whole is the news.
    if own.predicted and count == own.commonest:
        return None
    times = plural(own.predicted, "time")
    often = f"predicted only {times}" if own.predicted else "never predicted"
    sentence = f"Class {label} has {count:,} of those labels, and was {often}."
    if label == run.facts.loop.ignored_class:
        return (
            f"{sentence} The training loss has ignore_index={label}. If that class is real, remove "
            "the argument. If it is padding, leave it out of the score too."
        )
    is_rare = run.facts.loop.targets is None and 2 * count < own.commonest
    advice = " Check that the model can tell it apart, and then its weight in the loss."
    return sentence + advice * is_rare


def _has_memorised(run: Recording, score: Score) -> bool:
    losses = run.trend.values
    shares = shares_of_chance(run, float(end_of(losses).mean())) if len(losses) else []
    if not shares or score.share < EvaluationFails.POOR:
        return False
    return 0 <= EvaluationFails.MEMORISED * shares[-1] <= score.share


def _set_of(score: Score) -> tuple[str, type, int]:
    own = score.reading
    return score.model, type(own), own.targets if isinstance(own, Error) else own.labels


def _clearly_better(run: Recording, score: Score) -> Score | None:
    """The best earlier evaluation of the same size, each by its worst score."""
    now = score.reading
    worst: dict[int, Score] = {}
    for each in (e for evaluation in run.facts.evaluations for e in _scores(evaluation)):
        if _set_of(each) == _set_of(score):
            worst[each.step] = max(each, worst.get(each.step, each), key=lambda e: e.share)
    best = min(worst.values(), key=lambda each: each.share)
    if score.share < best.share + EvaluationFails.APART or _is_at_chance(best, run):
        return None
    if isinstance(now, Error):
        return best
    before = best.reading
    assert isinstance(before, Agreement)
    noise = math.sqrt(sum(e.right * (1 - e.right / e.labels) for e in (before, now)))
    return best if before.right - now.right > LossStuck.SIGNIFICANCE * noise else None


def _is_worth_a_word(own: Agreement, labels: int) -> bool:
    """Of a large vocabulary, many tokens are rightly never the likeliest."""
    return labels >= EvaluationFails.FEWEST and own.classes <= EvaluationFails.FEW_CLASSES


def faults_of_evaluation(run: Recording, *, has_learnt: bool) -> Iterator[Finding]:
    """Those that need no score, or that say why it is poor."""
    late = _late(run)
    if (spoiled := [e for e in late if e.nan_in]) and run.facts.first_nonfinite_loss is None:
        yield EvaluationNan.found(step=spoiled[-1].step, what=spoiled[-1].nan_in, **spoiled[-1].at)
    for each in [e for e in late if e.broadcast][-1:]:
        shapes = each.shapes or ((each.broadcast, 1), (each.broadcast,))
        yield EvaluationBroadcast.found(step=each.step, own=shapes[0], labels=shapes[1], **each.at)
    for each in [e for e in late if e.argmax_of_one][-1:]:
        yield EvaluationArgmax.found(step=each.step, **each.at)
    padded = [(e.step, own) for e in late for own in e.agreements if own.padding and own.is_mean]
    for step, mean in padded[-1:]:
        total = mean.labels + mean.padding
        yield EvaluationPadding.found(
            step=step,
            padding=mean.padding,
            counted=format_share(mean.right, total),
            right=format_share(mean.right, mean.labels),
            **mean.at,
        )
    stds = [*run.facts.loop.input_stds.values()]
    # A part that is called by itself, such as a decoder, takes other inputs than the whole.
    of_entry = [each for each in late if each.model == run.facts.loop.entry]
    score = score_of(run)
    if not (score and _is_at_chance(score, run)):
        of_entry = [each for each in of_entry if not each.has_few_features]
    read = [(each.step, each.input_std) for each in of_entry if each.input_std]
    odd = [(step, std) for step, std in read if step == read[-1][0] and _is_far(std, stds)]
    for step, std in odd[:1]:
        yield EvaluationInputs.found(step=step, std=std, in_training=stds[-1])
    targets = run.facts.loop.targets
    # A model that has not learnt also fails with its predictions rightly scaled back.
    if not (has_learnt and score and targets and isinstance(own := score.reading, Error)):
        return
    rms = own.rms_of_targets
    if _is_at_chance(score, run) and _is_far(rms, [targets.rms]) and not own.is_scaled:
        yield EvaluationInputs.targets(step=score.step, rms=rms, in_training=targets.rms, **own.at)


def _is_far(size: float, others: list[float]) -> bool:
    factor = EvaluationInputs.FACTOR
    return bool(others) and (size > factor * max(others) or factor * size < min(others))


def failure(run: Recording) -> Iterator[Finding]:
    """For a model that has learnt its training data. One set of several may fail on purpose."""
    score = score_of(run)
    if score and _is_at_chance(score, run) and not (score.best or _clearly_better(run, score)):
        has_norm = any("BatchNorm" in each.kind for each in run.facts.layers.values())
        yield EvaluationFails.found(
            step=score.step,
            score=score.words,
            norm="" if has_norm else None,
            copy="" if score.model == A_COPY else None,
            majority=_missed_majority(score.reading),
            **score.reading.at,
        )


def _missed_majority(own: Agreement | Error) -> int | None:
    if isinstance(own, Error) or not own.missed or own.predicted:
        return None
    return own.missed[0] if 2 * own.missed[1] > own.labels else None
