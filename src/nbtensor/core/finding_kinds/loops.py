"""The findings of a training loop.

A track checks the loop in its first steps, and then each time that the number of steps has doubled.
A slip is reported once it has been seen in two of those checks.
"""

from __future__ import annotations

from nbtensor.core.finding_kinds.kind import Kind, Rule, Wording


class StaleGradients(Kind):
    name = "stale_gradients"
    rules = (
        Rule("warning", "No backward pass before an update found the gradient cleared"),
        Rule("warning", "An optimizer calls its closure at new weights, and the gradient stays"),
    )

    found = Wording(
        "warning",
        "The gradients are not cleared before the backward pass, so each update also uses earlier "
        "ones: that of `{weight}` already had the norm {norm:digits 2}.",
        remedy="Call optimizer.zero_grad() before each step's first backward().",
    )
    in_a_closure = Wording(
        "warning",
        "The optimizer's closure does not clear the gradients, so each of its calls adds to those "
        "of earlier weights.",
        remedy="Call optimizer.zero_grad() at the start of the closure.",
    )


class LostGradients(Kind):
    name = "lost_gradients"
    rules = (
        Rule("warning", "A gradient is cleared before any optimizer has stepped"),
        Rule("none", "The weights changed in between, as in SAM, or an input got a gradient too"),
        Rule("warning", "One line gives a loss for several calls, and only the last is used"),
    )

    before_the_update = Wording(
        "warning",
        "The gradients are cleared between backward() and the optimizer's step, so the update has "
        "none to use.",
        remedy="Call zero_grad() before backward(), or after step().",
    )
    zeroed = Wording(
        "warning",
        "The gradients are set to 0 between backward() and the optimizer's step, so the update has "
        "none to use.",
        remedy="Look there for zero_grad(), or for clipping to a norm or a value of 0.",
    )
    no_backward = Wording(
        "warning",
        "Only the last of {batches:,} losses",
        " ({place})",
        " reaches backward() before an update, so the other batches are thrown away.",
        remedy="To accumulate gradients, call backward() for each batch.",
    )
    between_passes = Wording(
        "warning",
        "The gradients are cleared between backward passes, so an update uses only "
        "{used:,} of its {passes:,} passes.",
        remedy="To accumulate gradients, call zero_grad() only after optimizer.step().",
    )


class ScaledGradients(Kind):
    name = "scaled_gradients"
    SMALLEST_SCALE = 64
    rules = (
        Rule("warning", "An optimizer steps without the scaler, on gradients that it has scaled"),
        Rule("warning", "They are clipped before `unscale_`, by more than the root of the scale"),
        Rule("", "The scale must be {SMALLEST_SCALE} or more"),
    )

    stepped = Wording(
        "warning",
        "The loss is multiplied by a scaler's {scale:,.0f}, and the optimizer steps without that "
        "scaler, so the gradients are that many times too large.",
        remedy="Call scaler.step(optimizer) and scaler.update() in place of optimizer.step().",
    )
    clipped = Wording(
        "warning",
        "The gradients are clipped",
        " ({place})",
        " while they are still multiplied by the scaler's {scale:,.0f}. It divides them by that "
        "afterwards, which leaves almost nothing.",
        remedy="Call scaler.unscale_(optimizer) before the clipping.",
    )


class StaleWeights(Kind):
    name = "stale_weights"
    rules = (Rule("warning", "Steps far apart compute with one and the same cast of a weight"),)

    found = Wording(
        "warning",
        "The model computes with copies of its weights that were cast once, in an earlier step, so "
        "their updates never reach its output. autocast keeps its copies until its block ends.",
        remedy="Put only the forward pass and the loss inside autocast, and not the whole loop.",
    )


class WrongMode(Kind):
    name = "wrong_mode"
    FAR = 0.3
    rules = (
        Rule("warning", "A model with dropout or batch norm goes on training in evaluation mode"),
        Rule("warning", "A model goes into evaluation mode twice, and is updated in it each time"),
        Rule("warning", "It trains in that mode from the start, with an untrained batch norm"),
        Rule("info", "It trains in that mode from the start, as a pretrained model may"),
        Rule("info", "A part with dropout and weights to train does so"),
        Rule("warning", "It does so beside a model in training mode that no optimizer has"),
        Rule("warning", "Dropout runs in a module that is in evaluation mode"),
        Rule(
            "warning",
            "Dropout or batch norm runs without gradients in training mode, in under half "
            "the steps",
        ),
        Rule("warning", "It does so in any number of steps, and its output is scored"),
        Rule("info", "It does so in a GAN, whose samples are often drawn in that mode"),
        Rule("info", "It does so in a model that is not tracked, such as a teacher"),
        Rule(
            "warning",
            "A batch norm trains on single samples, one's mean lies {FAR} standard deviations from "
            "the running mean, and the model is then evaluated",
        ),
        Rule("info", "A batch norm with frozen weights runs in training mode"),
    )

    left_in_evaluation = Wording(
        "warning",
        "Since step {step:,} the model trains in evaluation mode, so {effect}.",
        remedy="Call model.train() after each evaluation.",
    )
    updated_in_evaluation = Wording(
        "warning",
        "The optimizer steps while the model is in evaluation mode, at step {step:,} and again "
        "later. If that is the validation loop, the model trains on the validation data.",
        remedy="Validate under no_grad, with no backward() or step(). To train, call train().",
    )
    always_in_evaluation = Wording(
        "info",
        "The model trains in evaluation mode, so {effect}.",
        remedy="Unless that is meant, call model.train() before training.",
    )
    part_in_evaluation = Wording(
        "info",
        "{part} trains in evaluation mode, so its dropout is off.",
        remedy="Unless that is meant, call model.train(). `from_pretrained` sets that mode.",
    )
    another_is_in_training = Wording(
        "warning",
        "The optimizer updates a model ({model}) that is in evaluation mode. Another ({other}) "
        "runs in training mode, but no optimizer has its weights.",
        remedy="If that one is to learn, as a student is, give its parameters to the optimizer.",
    )
    dropout_ignores_the_mode = Wording(
        "warning",
        "Dropout still runs in evaluation mode, in {layer}",
        ", at {place}",
        ". That makes the results of evaluation random.",
        remedy="Pass training=self.training, or make it an nn.Dropout of the module.",
    )
    _ran = "At step {step:,} the model ran without gradients, but in training mode, so {layer} "
    _remedy = "Call model.eval() before evaluating, and model.train() after."
    evaluated_with_dropout = Wording("warning", _ran, "dropped units at random.", remedy=_remedy)
    evaluated_with_batch_statistics = Wording(
        "warning",
        _ran,
        "normalised by that batch, and mixed it into its running statistics.",
        remedy=_remedy,
    )
    single_samples = Wording(
        "warning",
        "In training, {layer} normalises each sample by that sample's own statistics, since the "
        "batch size is 1. In evaluation it uses their average, from which one sample's mean lay "
        "{distance:digits 2} standard deviations away.",
        remedy="Use larger batches, or GroupNorm or InstanceNorm.",
    )
    frozen_norm = Wording(
        "info",
        "The weights of {layer} are frozen, but it runs in training mode, so its running "
        "statistics still change.",
        " The same is true of {others:count other norm}.",
        remedy="To keep those too, call eval() on the frozen part after model.train().",
    )
    in_another_model = Wording(
        "info",
        "Another model, a {model}, runs without gradients but in training mode, so its {layer} "
        "{effect}.",
        remedy="If it should stay fixed, as a teacher does, call its eval().",
    )


class ConstantLabels(Kind):
    name = "constant_labels"
    FEWEST_BATCHES = 20
    FEWEST_LABELS = 8
    rules = (
        Rule(
            "warning",
            "Each of {FEWEST_BATCHES} batches in a row has one class, or its classes in order",
        ),
        Rule("", "A batch counts if it has {FEWEST_LABELS} labels"),
        Rule("none", "The scores are of candidates, as in a contrastive or a ranking loss"),
        Rule("warning", "All the targets of a CTC loss are empty"),
    )

    all_the_same = Wording(
        "warning",
        "Every label is {label} in the {batches:,} batches that were checked",
        " ({place})",
        ".",
        remedy="Check how the labels are made, and shuffle the data.",
    )
    empty = Wording(
        "warning",
        "Every target of `ctc_loss` has the length 0",
        " ({place})",
        ", so the model learns to give only blanks.",
        remedy="Check that the alphabet has the transcripts' characters, in the same case.",
    )
    sorted_by_class = Wording(
        "warning",
        "Each of the {batches:,} batches that were checked had labels of one class, or of a few "
        "in ascending order",
        " ({place})",
        ", so the data comes sorted by class.",
        remedy="Shuffle the data.",
    )


class EndTokenMasked(Kind):
    name = "end_token_masked"
    rules = (
        Rule(
            "info",
            "A language model's labels stop just before the `eos_token_id` of its config, and "
            "never have it. There is no all-clear then",
        ),
    )

    found = Wording(
        "info",
        "The end token {token} is masked as padding in the labels",
        " ({place})",
        ", so nothing teaches the model to stop.",
        remedy="If it is to generate text, end each sample with that token, and mask the labels by "
        "the attention mask, or pad with another token.",
    )


class ShiftedLabels(Kind):
    name = "shifted_labels"
    rules = (
        Rule("warning", "The labels are the model's or a decoder's input ids, two positions ahead"),
        Rule("info", "They are those ids at the same position. There is no all-clear then"),
        Rule("warning", "They are a decoder's input ids at the same position"),
        Rule(
            "warning",
            "They are one position ahead, and the ids pass through a bidirectional layer, a "
            "centred `Conv1d`, or self-attention that lets a position see the next",
        ),
    )

    twice = Wording(
        "warning",
        "Each position is trained to predict the token after the next",
        " ({place})",
        ", so the labels are shifted twice.",
        remedy="Shift them once. transformers' models shift them by themselves.",
    )
    not_at_all = Wording(
        "info",
        "Each position is trained to repeat its own input token",
        " ({place})",
        ". A model of the next token needs labels that are shifted by one, and a masked model "
        "needs those tokens hidden.",
    )
    given_to_the_decoder = Wording(
        "warning",
        "At each position the decoder is given the very token that it is to predict",
        " ({place})",
        ", so it only learns to copy.",
        remedy="Shift the decoder's input one position to the right, behind a start token.",
    )
    _can_see = "Each position is trained to predict the next token, but can see it: "
    _copies = ". The model learns to copy that token, and then can't generate text."
    not_masked = Wording(
        "warning",
        _can_see,
        "its self-attention",
        " ({place})",
        " does not hide later positions",
        _copies,
        remedy="Give it a causal mask. A float mask is added to the scores, so it needs -inf.",
    )
    convolved = Wording(
        "warning",
        _can_see,
        "a convolution",
        " ({place})",
        " is padded on both sides",
        _copies,
        remedy="Pad only on the left, by the kernel's size less 1.",
    )
    read_both_ways = Wording(
        "warning",
        _can_see,
        "a recurrent layer",
        " ({place})",
        " is bidirectional",
        _copies,
        remedy="Set bidirectional=False in the layers that read those tokens.",
    )
