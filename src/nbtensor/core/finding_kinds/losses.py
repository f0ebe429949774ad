"""The findings of how a loss is computed.

A track follows the operators from the call of the model to `backward()`, in the steps whose loop it
checks.
"""

from __future__ import annotations

from nbtensor.core.finding_kinds.kind import Kind, Rule, Wording


class LossInput(Kind):
    name = "loss_input"
    SUM_TOLERANCE = 0.05
    OUT_OF_REACH = 0.1
    FILL = -1000
    BESIDE_A_FILL = 0.1
    rules = (
        Rule("warning", "A loss that takes raw scores gets a softmax, a sigmoid, a tanh or a ReLU"),
        Rule(
            "warning", "A loss that takes log-probabilities gets probabilities, or values above 0"
        ),
        Rule(
            "warning",
            "A softmax ran over another axis than the classes, whose probabilities then miss 1 by "
            "{SUM_TOLERANCE:.0%}; or over an axis of size 1",
        ),
        Rule(
            "warning",
            "A loss that takes log-probabilities gets a layer's scores, whose exponentials add up "
            "to over 1 by {SUM_TOLERANCE:.0%}",
        ),
        Rule("warning", "Most targets of a softmax's regression miss a sum of 1 by that much"),
        Rule("warning", "A softmax or a Categorical's logits get a softmax, just before the loss"),
        Rule("warning", "A view, in place of a transpose, puts the last layer's scores on axis 1"),
        Rule("warning", "A view, in place of a permute, puts a convolution's channels last"),
        Rule("warning", "The last softmax of a convolution's images is not over their channels"),
        Rule("warning", "A ratio of two sums, as in a Dice loss, is of a convolution's raw scores"),
        Rule("warning", "Pixels' probabilities meet a mask of 0 and one number above 1"),
        Rule(
            "warning",
            "A softmax of a layer meets several labels in {OUT_OF_REACH:.0%} of the samples",
        ),
        Rule("warning", "Binary cross-entropy gets targets outside 0 to 1, or its labels first"),
        Rule(
            "warning",
            "A CTC target holds the blank, or several samples, and over {OUT_OF_REACH:.0%}, are "
            "too short for their targets",
        ),
        Rule("info", "Fewer samples are too short for their CTC targets"),
        Rule(
            "warning",
            "Label smoothing meets a score below {FILL}, and none above {BESIDE_A_FILL:.0%} of "
            "its size",
        ),
        Rule("warning", "Cross-entropy gets soft targets below 0"),
        Rule("warning", "It gets one score for each sample, and targets that don't add up to 1"),
        Rule(
            "warning",
            "Soft targets add up to 1 along another axis than the softmax that they meet, or than "
            "the features of the last linear layer",
        ),
        Rule(
            "warning",
            "{OUT_OF_REACH:.0%} of the targets lie outside the range of the last activation",
        ),
    )

    squashed = Wording(
        "warning",
        "`{consumer}` takes raw scores, but gets the result of `{producer}`",
        " ({place})",
        ". That limits how sure the model can become, and weakens its gradients.",
        remedy="Remove that `{producer}` on the way to the loss.",
    )
    smoothed_mask = Wording(
        "warning",
        "`cross_entropy`",
        " ({place})",
        " spreads its label smoothing over classes that are masked with {fill:digits 2}, so that "
        "fill makes up most of the loss.",
        remedy="Set label_smoothing to 0, or pass soft targets that leave those classes out.",
    )
    swapped = Wording(
        "warning",
        "`{loss}`",
        " ({place})",
        " gets the labels first and the model's output second.",
        remedy="Swap them.",
    )
    blank_label = Wording(
        "warning",
        "The targets of `ctc_loss`",
        " ({place})",
        " hold {blank}, which is its blank, so that label can never be predicted.",
        remedy="Give the blank an index that no label has, and leave padding out of the lengths.",
    )
    too_few_frames = Wording(
        "warning",
        "For {count:,} of {samples:,} samples, `ctc_loss`",
        " ({place})",
        " has too few frames for the target. Their loss is infinite, or 0 under `zero_infinity`.",
        remedy="Downsample time less, and check the lengths of the inputs.",
    )
    probabilities = Wording(
        "warning",
        "`cross_entropy`",
        " ({place})",
        " takes raw scores, but gets probabilities: each row adds up to 1. That limits how sure "
        "the model can become, and weakens its gradients.",
        remedy="Give their logarithms to nll_loss, or leave the softmax out.",
    )
    not_logarithms = Wording(
        "warning",
        "`{loss}` takes log-probabilities, but gets {what}",
        " ({place})",
        ".",
        remedy="Apply log_softmax to the raw scores first.",
    )
    wrong_axis = Wording(
        "warning",
        "`{producer}`",
        " ({place})",
        " normalises over axis {axis} of {shape:index}, which is not the axis of the classes: "
        "one sample's probabilities add up to {total:digits 2}.",
        remedy="Pass the axis of the classes as `dim`.",
    )
    other_axis_than_targets = Wording(
        "warning",
        "`{producer}`",
        " ({place})",
        " normalises over axis {axis} of {shape:index}, but its targets add up to 1 along axis "
        "{other}.",
        remedy="Normalise both over the axis of the classes, which for `cross_entropy` is 1.",
    )
    both_on_another_axis = Wording(
        "warning",
        "`{producer}`",
        " ({place})",
        " and its targets are normalised over axis {axis} of {shape:index}, but the last layer "
        "puts its scores on the last axis.",
        remedy="Pass `dim=-1` on both sides.",
    )
    targets_on_another_axis = Wording(
        "warning",
        "The soft targets",
        " ({place})",
        " add up to 1 along axis {axis} of {shape:index}, but the classes are on the last axis.",
        remedy="Pass `dim=-1` to their softmax.",
    )
    single_class = Wording(
        "warning",
        "`{producer}`",
        " ({place})",
        " normalises over an axis of size 1, in {shape:index}, so its result is constant and no "
        "gradient passes it.",
        remedy="One output takes no softmax and no cross_entropy: a number needs mse_loss, and a "
        "yes or no binary_cross_entropy_with_logits. With more, check `dim`.",
    )
    one_score = Wording(
        "warning",
        "`cross_entropy`",
        " ({place})",
        " gets one score for each sample, in {shape:index}, so its softmax runs over the batch.",
        remedy="Use mse_loss for a number, and binary_cross_entropy_with_logits for a yes or no. "
        "For classes, give the model an output for each.",
    )
    scrambled = Wording(
        "warning",
        "The scores are reshaped from {before:index} to {after:index}",
        " ({place})",
        ". That moves no axis, so it mixes the scores of different positions.",
        remedy="Use movedim(-1, 1) or transpose in place of view or reshape.",
    )
    scrambled_pixels = Wording(
        "warning",
        "The scores are reshaped from {before:index} to {after:index}",
        " ({place})",
        ". That moves no axis, so a row holds neighbouring pixels, and not one pixel's classes.",
        remedy="Call movedim(1, -1) first, or give `cross_entropy` the scores as they are.",
    )
    not_over_channels = Wording(
        "warning",
        "`{producer}`",
        " ({place})",
        " normalises over axis {axis} of {shape:index}, but the last convolution puts its scores "
        "on axis 1.",
        remedy="Pass `dim=1`.",
    )
    overlap_of_raw_scores = Wording(
        "warning",
        "The loss divides by a sum of raw scores",
        " ({place})",
        ", which can be 0 or negative.",
        remedy="A Dice or IoU loss takes probabilities. Apply sigmoid or softmax first.",
    )
    bad_mask = Wording(
        "warning",
        "The probabilities from `{producer}` are multiplied by a mask of 0 and {high:digits 3}",
        " ({place})",
        ".",
        remedy="A Dice or IoU loss takes a mask of 0 and 1. Divide it by {high:digits 3}.",
    )
    several_labels = Wording(
        "warning",
        "`{producer}`",
        " ({place})",
        " shares a probability of 1 among the classes, but {share:.0%} of the samples have several "
        "labels.",
        remedy="If the labels are independent, give the raw scores to "
        "binary_cross_entropy_with_logits.",
    )
    bad_targets = Wording(
        "warning",
        "`{loss}` takes targets from 0 to 1, but gets {low:digits 3} to {high:digits 3}",
        " ({place})",
        ".",
        remedy="Scale the targets to that range, or map the labels to 0 and 1.",
    )
    raw_targets = Wording(
        "warning",
        "`cross_entropy` takes probabilities as soft targets, but gets {low:digits 3} to "
        "{high:digits 3}",
        " ({place})",
        ".",
        remedy="If they are a teacher's raw scores, apply softmax to them first.",
    )
    out_of_reach = Wording(
        "warning",
        "The output comes from `{producer}`",
        " ({place})",
        ", and {share:.0%} of one batch's targets lie outside its range: they go from "
        "{low:digits 3} to {high:digits 3}.",
        remedy="Remove that `{producer}`, or scale the targets to its range.",
    )
    sums_out_of_reach = Wording(
        "warning",
        "The outputs come from `softmax`",
        " ({place})",
        ", so they add up to 1 along its axis, but targets add up to {total:digits 2} there.",
        remedy="Remove that `softmax`, or use `sigmoid` for independent values.",
    )


class SoftmaxAxis(Kind):
    name = "softmax_axis"
    TOLERANCE = 0.05
    rules = (
        Rule(
            "warning",
            "A softmax weights a sum over another axis, so that the weights' totals differ by "
            "{TOLERANCE:.0%}",
        ),
        Rule("", "It must be a self-attention with no dropout, or weight the rows of a parameter"),
        Rule("info", "It is a cross-attention, where the queries may compete on purpose"),
    )

    found = Wording(
        "warning",
        "`softmax`",
        " ({place})",
        " normalises over axis {axis} of {shape:index}, but its result weights a sum over another "
        "axis. The weights of one sum add up to between {low:digits 2} and {high:digits 2}, and "
        "not to 1.",
        remedy="Pass the axis that is summed as `dim`. In attention, that is the axis of the keys.",
    )


class Broadcast(Kind):
    name = "broadcast"
    rules = (
        Rule(
            "warning",
            "Two tensors of the same sizes but for an axis of 1 broadcast to all their pairs, and "
            "the loss only adds those up",
        ),
        Rule("info", "The pairs are only added, scaled and averaged, which gives the same loss"),
        Rule("warning", "One of torch's losses gets a target of n × n for n outputs"),
        Rule("info", "One of torch's losses repeats its target along an axis of the output"),
        Rule("warning", "One of torch's losses repeats the output along an axis of its target"),
        Rule("none", "Both are views of one tensor, or a mask or a matrix picks among the pairs"),
    )

    found = Wording(
        "warning",
        "`{operator}`",
        " ({place})",
        " broadcasts {first:index} against {second:index} to {result:index}, so the loss holds "
        "every sample against every other: {pairs:,} pairs in place of {count:,}.",
        remedy="Give both the same shape, with squeeze or unsqueeze.",
    )
    harmless = "Their mean is the same, so this costs only time and memory. Give both one shape."
    repeated_target = Wording(
        "info",
        "`{operator}`",
        " ({place})",
        " gets a target of {target:index} for outputs of {own:index}, and repeats it to fit.",
        remedy="Check that it is the right target. If it is, expand it yourself.",
    )
    repeated_output = Wording(
        "warning",
        "`{operator}`",
        " ({place})",
        " gets outputs of {own:index} for a target of {target:index}, and repeats them to fit, so "
        "one output has to match several targets.",
        remedy="Give the model an output for each target. If this is meant, expand it yourself.",
    )
    in_the_target = Wording(
        "warning",
        "`{operator}`",
        " ({place})",
        " gets a target of {target:index} for outputs of {own:index}, so the loss holds every "
        "sample against every other.",
        remedy="Where the target is computed, give its terms one shape, with squeeze or unsqueeze.",
    )


class CutOff(Kind):
    name = "cut_off"
    rules = (
        Rule("warning", "No path leads from the loss, or from one of its terms, to any weight"),
        Rule("none", "That term is a constant, or a detached copy of a term that has its gradient"),
        Rule("warning", "A layer is given a normal sample that passes no gradient to its mean"),
        Rule("none", "The loss has a log-probability, as a policy's has"),
        Rule("warning", "An optimizer has weights that only a loss with no backward pass reaches"),
        Rule("warning", "Such a loss is of some outputs of a layer, and some get no gradient"),
    )

    _remedy = "Compute it with no threshold, argmax, item(), detach(), .data or no_grad on the way."
    term = Wording(
        "warning",
        "A term of the loss is cut off from the weights",
        " by {how}",
        " ({place})",
        ", so it changes the loss but not the gradients.",
        remedy=_remedy,
    )
    derivative = Wording(
        "warning",
        "A derivative in the loss",
        " ({place})",
        " was taken without a graph, so it changes the loss but not the gradients.",
        remedy="Pass create_graph=True to autograd.grad.",
    )
    sample = Wording(
        "warning",
        "A layer is given a random sample",
        " ({place})",
        " that passes no gradient back, so the layers before it do not learn from that layer.",
        remedy="Draw it with rsample(), or as mean + std * torch.randn_like(std).",
    )
    left_out = Wording(
        "warning",
        "A loss",
        " ({place})",
        " is computed but never reaches backward(), and nothing else trains {part}.",
        remedy="Add it to the loss on which you call backward().",
    )
    whole_loss = Wording(
        "warning",
        "Since step {step:,} the loss is cut off from the weights",
        " by {how}",
        " ({place})",
        ", so backward() gives them no gradient.",
        remedy=_remedy,
    )


class NotDetached(Kind):
    name = "not_detached"
    rules = (
        Rule("warning", "A value is fitted to a reward plus a discounted value with a gradient"),
        Rule("warning", "An action's log-probability is weighted by an advantage with a gradient"),
    )

    target = Wording(
        "warning",
        "The target",
        " ({place})",
        " has a gradient, so each update also pulls the next state's value towards this one's.",
        remedy="Compute the target under torch.no_grad(), or detach() it.",
    )
    advantage = Wording(
        "warning",
        "The advantage that weights the policy's loss",
        " ({place})",
        " has a gradient, so that loss also trains the value estimate, away from the returns.",
        remedy="Multiply by advantage.detach().",
    )
