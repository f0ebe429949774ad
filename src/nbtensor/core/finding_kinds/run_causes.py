"""The findings of why a run goes wrong.

A cause is named only where the run shows trouble, and that trouble then `follows` it.
"""

from __future__ import annotations

from nbtensor.core.finding_kinds.kind import Kind, Rule, Wording

_TARGETS_FIRST = "First standardise the targets, whose rms is {rms:digits 2}. "


class LearningRate(Kind):
    name = "learning_rate"
    RISE = 3
    LARGE_UPDATE = 0.1
    HUGE_UPDATE = 1
    LEAP = 10
    COLLAPSE = 1e-3
    CUT = 0.2
    CONVERGED = 0.1
    SMALL_MOVEMENT = 0.05
    TINY_MOVEMENT = 1e-3
    rules = (
        Rule("warning", "The rate has risen {RISE} times since the run was last well"),
        Rule("warning", "One update changes the median weight by {LARGE_UPDATE:.0%} of its norm"),
        Rule("", "Either explains a NaN only if the loss leapt {LEAP} times just before it"),
        Rule("warning", "All gradients have vanished after an update of {HUGE_UPDATE:.0%}"),
        Rule("warning", "The loss falls, but had doubled, and a first update was that large"),
        Rule(
            "warning",
            "In the first half of the run, the rate fell to {COLLAPSE:power} of its highest for "
            "good, while the loss was falling and above {CONVERGED:.0%} of chance, or else of its "
            "start",
        ),
        Rule("info", "It fell to {CUT:.0%} in that way, and the loss has not fallen far enough"),
        Rule(
            "warning",
            "The loss is at chance, and no weight has moved by {SMALL_MOVEMENT:.0%} in all",
        ),
        Rule("warning", "It has not fallen, and no weight has moved by {TINY_MOVEMENT:.1%}"),
        Rule("info", "It gets no all-clear, and no weight has moved by {SMALL_MOVEMENT:.0%}"),
        Rule("warning", "It is at chance, and the rate still rises in the run's last quarter"),
        Rule("info", "The rate still rises there, and the loss is not at chance"),
        Rule("warning", "The loss rises, and the optimizer maximises or has a rate below 0"),
    )

    has_risen = Wording(
        "warning",
        "The learning rate of {group} rose from {before:digits 2} at step {step:,} to "
        "{after:digits 2}, and the run went wrong with it.",
        remedy="Check the schedule.",
    )
    too_high = Wording(
        "warning",
        "The learning rate of {rate:digits 2} is too high: at step {step:,}, one update changed "
        "the median weight by {update:.0%} of its norm.",
        remedy=(
            _TARGETS_FIRST,
            "Try a {part} of that rate, or a warm-up.",
            " If the loss stays at chance then too, check the labels.{at_chance}",
        ),
    )
    kills_units = Wording(
        "warning",
        "Units have died after large updates: at step {step:,}, a learning rate of {rate:digits 2} "
        "changed the median weight by {update:.0%} of its norm.",
        remedy=(
            _TARGETS_FIRST,
            "The units that are left may be enough. If not, try a lower rate or a warm-up.",
        ),
    )
    kills_a_layer = Wording(
        "warning",
        "All units of {layer} have died after large updates: at step {step:,}, a learning rate of "
        "{rate:digits 2} changed the median weight by {update:.0%} of its norm.",
        remedy=(
            _TARGETS_FIRST,
            "If that activation ends the model or a branch whose result may be below 0, remove it. "
            "Otherwise try a lower rate or a warm-up.",
        ),
    )
    _took = (
        "The schedule took the learning rate from {highest:digits 2} to {rate:digits 2} by step "
        "{step:,} of {steps:,}, "
    )
    _check = (
        "If the scheduler counts epochs, step it once an epoch, and not once a batch. If it "
        "waits for a plateau, check its metric, its `mode` and its `patience`."
    )
    has_collapsed = Wording("warning", _took, "so learning stopped there.", remedy=_check)
    cut_early = Wording("info", _took, "while the loss was still falling.", remedy=_check)
    warming_up = Wording(
        "info",
        "The learning rate is still rising: it has gone from "
        "{before:digits 2} to {after:digits 2} in {steps:,} steps.",
        " It has changed only {changes:count time}.",
        remedy="If this is the whole run, shorten the warm-up, or step the scheduler after each "
        "batch and not each epoch.",
    )
    too_low = Wording(
        "warning",
        "With a learning rate of {rate:digits 2}, no matrix of weights has moved by more than "
        "about {movement:digits 2} of its norm in {steps:,} steps.",
        "{exception} That leaves out those that start at 0.",
        remedy="Try a higher rate. Tight clipping or a scaled-down loss has the same effect.",
    )
    maximises = Wording(
        "warning",
        "The optimizer has maximize=True, so it climbs the loss.",
        remedy="Unless this is a reward, remove that setting.",
    )
    negative = Wording(
        "warning",
        "The learning rate is below 0 from step {step:,} on, so the optimizer climbs the loss.",
        remedy="Check the schedule: one that is planned for fewer steps than run can pass 0.",
    )


class InputScale(Kind):
    name = "input_scale"
    LARGE = 20
    SMALL = 3e-3
    LARGE_TARGETS = 100
    CHANGE = 10
    rules = (
        Rule("warning", "The run has trouble, and the rms of the model's input is {LARGE} or more"),
        Rule("warning", "The loss is stuck, and that rms is {SMALL} or less"),
        Rule(
            "warning",
            "The run has trouble, and the input's std in the last two checks is {CHANGE} times "
            "above or below that in all of the first four",
        ),
        Rule("warning", "The run blows up, and its targets have an rms of {LARGE_TARGETS} or more"),
        Rule("warning", "They are that large, and the loss is stuck with a constant output"),
        Rule("warning", "Their rms is {LARGE} or more, and the loss is stuck worse than chance"),
        Rule("info", "They are that large, and the loss falls but is still worse than chance"),
        Rule("info", "The input is that large, and the run has no trouble"),
    )

    of_inputs = Wording(
        "warning",
        "The model's inputs are not normalised: in the first batch their rms is {rms:digits 2}, "
        "and the largest is {largest:digits 2}.",
        remedy="Standardise each feature to a mean of 0 and a standard deviation of 1.",
    )
    changed = Wording(
        "warning",
        "The model's inputs have changed during the run: their standard deviation went from "
        "{before:digits 2} to {after:digits 2} by step {step:,}.",
        remedy="Check for a transform that changes the stored samples in place, or for a part of "
        "the data with another scale.",
    )
    of_targets = Wording(
        "warning",
        "The targets are not normalised: their rms is {rms:digits 2}, which makes the gradients as "
        "large.",
        remedy="Standardise the targets, or lower the learning rate.",
    )
    far_targets = Wording(
        "warning",
        "The targets are not normalised: their rms is {rms:digits 2}, and the model has not "
        "learnt to follow values of that size.",
        remedy="Standardise the targets.",
    )


class IgnoresInput(Kind):
    name = "ignores_input"
    SPREAD = 0.01
    ROUNDING = 1e-5
    COLLAPSED = 0.05
    ALIKE = 0.1
    SHRINK = 3
    UNUSUAL_INPUT = 3
    rules = (
        Rule(
            "warning",
            "The loss is at chance, and the output differs between samples by under "
            "{SPREAD:.0%} of its size",
        ),
        Rule("", "A layer is named only if that share was under {ALIKE:.0%} before training too"),
        Rule("info", "The same while the loss still falls, unless that share is under {ROUNDING}"),
        Rule(
            "warning",
            "A loss that compares outputs has fallen, and they differ by under {COLLAPSED:.0%}",
        ),
        Rule(
            "no all-clear",
            "The level of chance is unknown, and they differ by under {ALIKE:.0%}, which is "
            "{SHRINK} times less than at first",
        ),
        Rule("warning", "The loss is at chance, and each checked batch repeats one sample"),
        Rule(
            "warning",
            "The loss is at chance, and only its other terms give the first layer a gradient",
        ),
        Rule("info", "The same, where the loss is not at chance"),
        Rule("", "The remedy names the scale of the inputs from an rms of {UNUSUAL_INPUT} on"),
    )

    found = Wording(
        "warning",
        "The model gives nearly the same output for every sample: two differ by {spread:digits 2} "
        "of their size.",
        " Most of the difference is lost in {layer}, or in the code just before it.",
        remedy=(
            "Standardise the inputs and any numeric targets first: the inputs' rms is "
            "{rms:digits 2}. ",
            "Check that the inputs differ, and that they reach the output.",
        ),
    )
    learnt = Wording(
        "warning",
        "The model has learnt to give nearly the same output for every sample: two differ by "
        "{spread:digits 2} of their size, down from {before:digits 2} before training.",
        remedy=(
            "Standardise the inputs and any numeric targets first: the inputs' rms is "
            "{rms:digits 2}. ",
            "A constant fits best when the inputs tell nothing of the labels. Check that each "
            "label belongs to its input, also after a shuffle or a reshape. If so, `probe` the "
            "model, and try a lower learning rate.",
        ),
    )
    same_inputs = Wording(
        "warning",
        "In every batch that was checked, all samples of the model's input were the same.",
        remedy="Check how the data is collected. If one buffer is reused, store a copy of it.",
    )
    error_cut_off = Wording(
        "warning",
        "The error against the targets",
        " ({place})",
        " sends no gradient to the model's first layer, which learns only from the other terms of "
        "the loss.",
        remedy="Unless that is meant, look for a detach() or an argmin. To pass the gradient "
        "of a chosen q on to z, use z + (q - z).detach().",
    )
    collapsed = Wording(
        "warning",
        "The loss has fallen, but the model has collapsed to nearly the same output for every "
        "sample: two outputs differ by {spread:digits 2} of their size.",
        remedy="With hardest negatives, mix in easier ones. "
        "If the loss only pulls outputs together, add negatives, a term for their variance, "
        "or a predictor with a detached target.",
    )


class NoActivation(Kind):
    name = "no_activation"
    rules = (
        Rule("warning", "The loss is stuck, and the model has several layers and is linear"),
        Rule("info", "The same, where the loss has fallen, but is above a tenth of chance"),
    )

    found = Wording(
        "warning",
        "No activation lies between the model's {layers:,} layers, so together they can only do "
        "what one linear layer does.",
        remedy="Put an activation such as ReLU between them.",
    )


class NarrowScores(Kind):
    name = "narrow_scores"
    RANGE = 2
    rules = (
        Rule(
            "info",
            "The loss has not fallen far, its scores compare two outputs, and those of one sample "
            "differ by at most {RANGE}",
        ),
    )

    found = Wording(
        "info",
        "The scores of one sample differ by at most {width:digits 2}, which keeps the loss high.",
        remedy="If they are cosine similarities, divide them by a temperature such as 0.05.",
    )


class Outweighed(Kind):
    name = "outweighed"
    SHARE = 0.1
    STEADY = 0.02
    RATIO = 30
    rules = (
        Rule(
            "warning",
            "The loss is at chance, and its other terms were {SHARE:.0%} of it at first and have "
            "gone: in the last two checks it is the same multiple of its error, within "
            "{STEADY:.0%}",
        ),
        Rule(
            "warning",
            "It is near chance, the weight of a term has doubled, and units have died or the "
            "outputs have grown alike",
        ),
        Rule("info", "The same, with no dead units and outputs that still differ"),
        Rule(
            "info",
            "One usual loss is {RATIO} times another, which is above half its level of chance. "
            "There is no all-clear then",
        ),
        Rule(
            "no all-clear",
            "One of several usual losses has been near its level of chance for half the run",
        ),
    )

    _less_weight = (
        "In a VAE, sum both the error and the KL divergence over each sample, or divide both by "
        "the same number."
    )
    by_a_growing_term = Wording(
        "warning",
        "The weight of one term of the loss has grown, and the error is about that of a constant "
        "output.",
        remedy=f"Try less weight for that term. {_less_weight}",
    )
    found = Wording(
        "warning",
        "The model has only minimised the other terms of the loss, which were {share:.0%} of it at "
        "first. Its error is still that of a constant output.",
        remedy=f"Give those terms less weight. {_less_weight}",
    )
    small_term = Wording(
        "info",
        "The term `{largest}` is {ratio:digits 2} times as large as the term `{name}`, which is "
        "still {beside_chance} a constant output's.",
        remedy="Standardise numeric targets, or weight the terms so that they are of like size.",
    )


class ValuesDiverge(Kind):
    name = "values_diverge"
    rules = (
        Rule("warning", "An output keeps growing, and the targets come from a model's values"),
    )

    found = Wording(
        "warning",
        "The model's outputs keep growing, and its targets come from a model's own values, so each "
        "can drive the other up.",
        remedy="Check that the discount is below 1, and that a final state adds no next value. "
        "Then try a slower target network, or a lower learning rate.",
    )


class RivalHasWon(Kind):
    name = "rival_has_won"
    FALL = 20
    RISE = 3
    rules = (
        Rule(
            "warning",
            "Of models that train in turns, one's loss has fallen to 1/{FALL}, and another's is "
            "{RISE} times its start",
        ),
        Rule("no all-clear", "All their losses have fallen that far, and one has constant targets"),
    )

    found = Wording(
        "warning",
        "The loss of {winner} has fallen to {low:digits 2}, while that of {loser} has risen to "
        "{high:digits 2}. In a GAN, that means that {winner} has won.",
        remedy="Look at samples. Check that real and generated data have the same range, then "
        "try a lower rate for the winner or a higher one for its rival.",
    )


class WeightsShrink(Kind):
    name = "weights_shrink"
    LEFT = 0.3
    NOTHING_LEFT = 0.01
    DECAY = 0.8
    rules = (
        Rule("warning", "The loss is stuck, and the median weight has shrunk to {LEFT:.0%}"),
        Rule("warning", "It has shrunk to {NOTHING_LEFT:.0%}, whatever the loss does"),
        Rule("", "It takes a further term in the loss, or a decay that can shrink to {DECAY:.0%}"),
    )

    found = Wording(
        "warning",
        "The median weight has shrunk to {share:digits 2} of its first norm, so weight decay or a "
        "penalty outweighs the loss.",
        remedy="Try less weight decay, or a smaller penalty.",
    )
