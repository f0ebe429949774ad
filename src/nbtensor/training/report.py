"""The report of a track: its findings, what it could not see, and its all-clear."""

from __future__ import annotations

from collections.abc import Iterator

from nbtensor.core.finding_kinds.outcomes import LossStuck
from nbtensor.core.finding_kinds.tracks import LASTING
from nbtensor.core.numbers import format_number, plural
from nbtensor.core.report import Gap, Report
from nbtensor.core.summary import Finding
from nbtensor.training.activations import has_grown
from nbtensor.training.chance import share_of_a_copy
from nbtensor.training.curves import fallen_from
from nbtensor.training.diagnosis import diagnose
from nbtensor.training.evaluation.judging import Score, gaps_of_a_score, score_of
from nbtensor.training.history import Recording
from nbtensor.training.loop.facts import BOOTSTRAPPED, MAKES_DATA
from nbtensor.training.progress import Progress, as_a_share, progress_of

# A slip counts once it has been seen twice.
_FEWEST_CHECKS = 2
_SEE_THE_NOTES = "What is noted below may be why."
# Notes on what the model would do after this run.
_OF_LATER_USE = ("float16_limit", "end_token_masked")
# The notes that withhold the all-clear, by their kind.
_DOUBTS = {
    "shifted_labels": "The loss may fall only because the model copies its input.",
    "end_token_masked": "The model may never learn to end what it generates.",
    "outweighed": "One term of the loss may be too small beside another to be learnt.",
    "softmax_axis": "Unless its queries are meant to compete, an attention has the wrong axis.",
}


def report_of(run: Recording, *, is_running: bool) -> Report:
    progress = progress_of(run, is_running=is_running)
    findings = diagnose(run, progress)
    gaps = [*run.facts.coverage.gaps(needs_operators=False), *_gaps(run, is_running=is_running)]
    # A finding says already why the loss does not fall.
    is_explained = any(each.severity != "info" for each in findings)
    is_explained |= progress.state == "flat" and bool(run.facts.coverage.ended_by)
    has_notes = any(map(_may_slow_learning, findings))
    gap = progress.gap if has_notes or progress.state != "learning" else None
    # Units also die of what a doubt about the loss points to, such as outputs that grow alike.
    is_only_dead = {e.kind for e in findings if e.severity != "info"} == {"dead_units"}
    if (
        gap
        and run.facts.coverage.updates
        and (not is_explained or (is_only_dead and not progress.advice))
    ):
        # A general piece of advice would lead away from a note that has evidence.
        advice = progress.advice and (_SEE_THE_NOTES if has_notes else progress.advice)
        gaps.append(gap._replace(sentence=f"{gap.sentence} {advice}".rstrip()))
    noted = {each.kind for each in findings if each.severity == "info"}
    gaps += [Gap(sentence) for kind, sentence in _DOUBTS.items() if kind in noted]
    score = score_of(run)
    if any(each.evidence.get("is_frozen") for each in findings) and not (score and score.is_good):
        gaps.append(Gap("The frozen part may give other features in evaluation than in training."))
    if score and (not is_explained or is_only_dead):
        gaps += [*gaps_of_a_score(run, score)] or _beside_an_unused_layer(score, findings, gap)
    gaps += [] if is_explained or "outweighed" in noted else _idle_terms(run)
    is_unjudged = progress.state == "unjudged" and not is_explained
    if is_unjudged and has_grown(run) and not _values_have_settled(run):
        sentence = "The outputs have grown many times over, and this loss can't show if that helps."
        gaps.append(Gap(f"{sentence} Check a metric, or try a lower learning rate."))
    is_answered = is_explained or (score and score.is_good)
    gaps += [] if is_answered or run.has_rivals else _constant_targets(run)
    gaps += _near_a_copy(run) if progress.has_learnt and not is_explained else []
    if (ignored := run.facts.loop.ignored_class) is not None and not is_explained:
        sentence = f"The loss ignores label {ignored}, so check that only padding has that label."
        gaps.append(Gap(sentence, withholds_all_clear=False))
    if run.facts.loop.has_unknown_loss and not is_explained:
        if any(each.kind == "input_scale" for each in findings):
            gaps.append(Gap("This loss can't show that the model learns from such large inputs."))
        # Any other reason to withhold the all-clear asks for a metric already.
        if not (gap and gap.withholds_all_clear):
            sentence = "The checks don't know this loss's formula, so " + (
                "a mistake in it is seen only if it spoils that score."
                if score
                else "it may fall while the model gets worse. Check a metric too."
            )
            gaps.append(Gap(sentence, withholds_all_clear=False))
            gaps += _below_zero(run) if progress.state == "falls" else []
    if run.facts.loop.has_zero_factor and not is_explained:
        sentence = "One term of the loss was multiplied by 0 in every checked step."
        gaps.append(Gap(sentence, withholds_all_clear=False))
    # What was seen to go wrong leads, but a short run often has a flat loss.
    at = gaps.index(gap) if progress.state == "flat" and gap in gaps else len(gaps)
    gaps[at:at] = _too_short(run)
    evidence = " ".join(f"{each}." for each in (progress.words, score and score.words) if each)
    opening = "Apart from the notes, no" if findings else "No"
    scope = f"{opening} fault found in {_scope(run, progress, score)}."
    return Report(tuple(findings), tuple(gaps), evidence, scope, _checks(run, findings))


def _below_zero(run: Recording) -> list[Gap]:
    values = run.trend.values
    sentence = (
        "The loss has gone below 0. That of a density may, but not an error, or the negative "
        "log-likelihood of labels."
    )
    return [Gap(sentence, withholds_all_clear=False)] if values[0] > 0 > values[-1] else []


def _may_slow_learning(note: Finding) -> bool:
    return not note.evidence.get("is_of_evaluation") and note.kind not in _OF_LATER_USE


def _values_have_settled(run: Recording) -> bool:
    """Action values rightly grow to the size of the returns, and their error then falls."""
    is_bootstrapped = run.facts.loop.moving_target == BOOTSTRAPPED
    values = run.trend.values
    return is_bootstrapped and fallen_from(values) is not None and bool(values.min() >= 0)


def _beside_an_unused_layer(score: Score, notes: list[Finding], gap: Gap | None) -> list[Gap]:
    """An unused head is common, but so is a layer that the model needs and never calls."""
    has_one = any(each.evidence.get("gets_a_gradient") is False for each in notes)
    is_in_doubt = has_one and not score.is_good and not (gap and gap.withholds_all_clear)
    return [Gap(f"{score.own_words}. {_SEE_THE_NOTES}")] if is_in_doubt else []


def _idle_terms(run: Recording) -> Iterator[Gap]:
    """The others may bring the loss down, and the score may be theirs alone."""
    steps = run.facts.steps
    # Checks come each time that the steps have doubled, so two have seen such a term.
    idle = [term for term, since in run.facts.loop.terms_at_chance.items() if 2 * since < steps]
    can_tell = steps >= LossStuck.FEWEST_STEPS and not run.has_rivals
    if idle and can_tell:
        yield Gap(
            f"The term {idle[0]} of the loss is still no better than for a constant output. "
            "Check that its targets belong to the inputs, and its weight in the loss."
        )
    elif (still := run.facts.loop.still_term) and can_tell and not run.facts.loop.moving_target:
        yield Gap(
            f"In the check of step {still[0]:,}, the largest term of the loss was still about "
            f"{format_number(still[1], 3)}, as at the start. Check its formula, and that its "
            "targets have the same units as the predictions."
        )


def _constant_targets(run: Recording) -> Iterator[Gap]:
    levels = run.facts.loop.levels
    are_constant = all(each.is_squared_error and not each.chance for each in levels)
    if are_constant and len({each.step for each in levels}) > _FEWEST_CHECKS:
        yield Gap(
            "In each checked batch, every sample had the same target. Unless the loss is a "
            "residual, check how it is made, and any cast to integers."
        )


def _near_a_copy(run: Recording) -> Iterator[Gap]:
    share = share_of_a_copy(run) or 0
    if share > LossStuck.CONVERGED and run.facts.steps >= LossStuck.FEWEST_STEPS:
        sentence = (
            f"In the check of step {run.facts.loop.levels[-1].step:,}, the error was "
            f"{as_a_share([share])} that of returning the input unchanged."
        )
        is_near = share >= LossStuck.NEAR_CHANCE
        advice = " If the model should improve on its input, check its last layer and the rate."
        yield Gap(sentence + advice * is_near, withholds_all_clear=is_near)


def _too_short(run: Recording) -> Iterator[Gap]:
    facts = run.facts
    samples = facts.samples - facts.skipped_samples
    if facts.title and facts.coverage.updates and samples < LASTING and not _was_stopped(run):
        steps = (LASTING - 1) * facts.every + 1
        yield Gap(
            f"A trend takes {LASTING} sampled steps, and this run has {samples}. "
            f"Track {steps:,} steps or more, or pass a smaller `every`."
        )


def _was_stopped(run: Recording) -> bool:
    return bool(run.facts.origin or run.facts.why_no_origin or run.facts.coverage.ended_by)


def _gaps(run: Recording, *, is_running: bool) -> Iterator[Gap]:
    facts = run.facts
    coverage = facts.coverage
    if facts.why_no_origin:
        yield Gap(facts.why_no_origin)
    if not facts.title:
        sentence = "No module with weights to train has been called with gradients on."
        yield Gap(
            sentence if is_running else f"{sentence} Bare tensors need an nn.Module around them."
        )
        return
    if not facts.steps:
        if is_running:
            yield Gap("The first training step has not ended yet.")
        elif coverage.has_begun:
            yield Gap("No training step was seen: no backward pass reached this model.")
        return
    if not coverage.updates and not (_was_stopped(run) and facts.steps == 1):
        yield Gap(
            "The weights were never updated: no optimizer that has them stepped in the block."
        )
        return
    # In a longer run, a finding names those weights.
    is_short = 0 < facts.samples < LASTING and not (facts.skipped_samples or _was_stopped(run))
    if is_short and facts.has_updated and run["grad_norm"].paths and not run["update"].paths:
        yield Gap("No weight of the model has been updated. Check what the optimizer was given.")
    if 0 < coverage.updates == coverage.skipped_updates or facts.skipped_samples == facts.samples:
        yield Gap("The loss scaler skipped every sampled step, so no update was measured.")
    if run.losses.paths and (last := int(run.losses.steps[-1])) < 0.75 * facts.steps - LASTING:
        yield Gap(f"No loss could be read after step {last:,}.")
    if facts.steps >= LASTING and facts.loop.checked_losses < _FEWEST_CHECKS:
        yield Gap("How the loss is computed was not checked.", withholds_all_clear=False)
    is_cut_off = any(each.kind == "cut_off" for each in facts.loop.slips)
    if not (run["grad_norm"].paths or facts.skipped_samples or is_cut_off):
        sentence = "No gradient was seen, as when FSDP manages them."
        yield Gap(sentence, withholds_all_clear=False)
    if not (run["rms"].paths or coverage.compiled_unseen):
        yield Gap("The outputs of layers were not seen.", withholds_all_clear=False)


def _scope(run: Recording, progress: Progress, score: Score | None) -> str:
    """A wrong loss falls as well as a right one, so only a score speaks for the model."""
    if progress.state == "unjudged":
        return "the loop or the layers, but learning was not judged"
    if score:
        return "training, and the score that was read beats chance"
    if run.facts.loop.has_unknown_loss:
        return "the loop or the layers, but the loss's formula was not checked"
    return "training, but no score was read, so the model may still be poor"


def _checks(run: Recording, notes: list[Finding]) -> str:
    loop = run.facts.loop
    checks = []
    noted = {each.kind for each in notes}
    if loop.checked_gradients >= _FEWEST_CHECKS:
        checks.append("misplaced zero_grad")
    if loop.checked_losses >= _FEWEST_CHECKS:
        is_in_doubt = loop.has_unknown_loss or loop.ignored_class is not None
        is_in_doubt |= bool(noted & {"broadcast", "loss_input"})
        checks += [] if is_in_doubt else ["wrong kind of loss input"]
        checks += (
            [] if "wrong_mode" in noted or loop.moving_target == MAKES_DATA else ["wrong mode"]
        )
    if run["rms"].paths:
        checks += [] if has_grown(run) else ["growing output"]
        checks += [] if noted & {"dead_units", "not_updated"} else ["dead layer"]
    if run["grad_norm"].paths:
        is_faint = "gradient_vanishing" in noted
        checks.append("exploding gradient" if is_faint else "vanishing or exploding gradient")
    if "not_updated" not in noted:
        checks.append("stuck weight")
    troubles = f"{', '.join(checks)} or NaN" if checks else "NaN"
    return (
        f"No {troubles} in {plural(run.facts.samples, 'sampled step')}. A track can't see "
        "whether the data, the targets and the loss are the ones that you meant."
    )
