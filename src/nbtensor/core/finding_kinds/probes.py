"""The findings of a probe.

A probe changes one sample, position or input at a time, and sees which outputs change with it.
"""

from __future__ import annotations

from nbtensor.core.finding_kinds.kind import Kind, Rule, Wording


class SamplesMix(Kind):
    name = "samples_mix"
    LEAST_CHANGE = 1e-3
    rules = (
        Rule("warning", "Changing one sample changes the output for another"),
        Rule("", "A change counts from {LEAST_CHANGE:power} of the largest, and above rounding"),
        Rule("none", "They mix in a batch norm, or along the edges of a graph"),
    )

    _mix = "The samples mix: the output for sample {affected} changes with sample {changed}."
    by_an_operator = Wording(
        "warning",
        _mix,
        " It begins in {where}",
        ", at {place}",
        "{stop}",
        remedy="Look for a broadcast, a missing batch_first, a sort that is not undone, or a "
        "softmax, sum, mean or norm over the wrong axis.",
    )
    by_a_length = Wording(
        "warning",
        "The samples mix: the output for sample {affected} changes with the length of sample "
        "{changed}, which {marker} marks.",
        " It begins in {where}",
        ", at {place}",
        "{stop}",
        remedy="Count the real positions of each sample apart, as mask.sum(1, keepdim=True) does.",
    )
    by_a_reshape = Wording(
        "warning",
        _mix,
        " It begins where {before:index} is reshaped to {after:index}",
        " ({place})",
        ", which spreads one sample over several rows.",
        remedy="To swap axes, use transpose or permute, and not view or reshape.",
    )


class TimeFirst(Kind):
    name = "time_first"
    rules = (
        Rule("info", "The samples stay apart along axis 1, and not along axis 0"),
        Rule(
            "warning", "Besides, the padding lies at the ends of the rows, and not of the columns"
        ),
        Rule("warning", "Besides, an output changes when its input moves along axis 1"),
        Rule(
            "warning", "In a track: the loss has a row for each step of a layer, and not its batch"
        ),
        Rule("warning", "In a track: the labels are shifted or padded along that layer's batch"),
    )

    found = Wording(
        "info",
        "The model takes axis 1 of `{input}` for the samples, and axis 0 for time. If your samples "
        "lie along axis 0, it needs batch_first=True.",
    )
    _remedy = "Pass batch_first=True to the recurrent or attention layers."
    against_the_padding = Wording(
        "warning",
        "The samples mix: by {marker}, each row of `{input}` is one sequence, but the model runs "
        "down the columns.",
        remedy=_remedy,
    )
    against_the_loss = Wording(
        "warning",
        "The samples mix: {layer}",
        " ({place})",
        " takes its input for {samples:,} sequences of {steps:,} steps, but the loss is of "
        "{steps:,} samples.",
        remedy=_remedy,
    )
    against_the_labels = Wording(
        "warning",
        "The samples mix: {layer}",
        " ({place})",
        " takes its input for {samples:,} sequences of {steps:,} steps, but the labels are of "
        "{steps:,} sequences of {samples:,}.",
        remedy=_remedy,
    )
    against_the_positions = Wording(
        "warning",
        "The model runs along axis 0 of `{input}` as if that were time, but tells positions apart "
        "along axis 1, as a position encoding does.",
        remedy=f"{_remedy} If time does lie along axis 0, encode the positions along that axis.",
    )


class IgnoresOrder(Kind):
    name = "ignores_order"
    rules = (Rule("info", "A model with attention gives the same results for its ids in reverse"),)

    found = Wording(
        "info",
        "The model can't tell the order of `{input}`: reversed, the ids give the same results.",
        remedy="Unless they are a set, add a position encoding before the attention.",
    )


class SeesFuture(Kind):
    name = "sees_future"
    rules = (
        Rule("warning", "The model uses a causal mask, and an output changes with a later input"),
    )

    found = Wording(
        "warning",
        "The model has a causal mask, but sees the future: its output at position {affected} "
        "changes with the input at position {changed}.",
        " It first shows in the output of {layer}",
        ", at {place}",
        "{stop}",
        remedy="Check that the mask hides all that lies above its diagonal, and is not transposed. "
        "A mask of floats needs -inf there. In attention of your own, also check the axis of the "
        "softmax and how the heads are merged. Pad a convolution only on the left.",
    )


class PaddingLeaks(Kind):
    name = "padding_leaks"
    rules = (
        Rule("warning", "An output for real positions changes with the values at padded ones"),
        Rule("warning", "It changes once the padding is cut off, in evaluation mode"),
        Rule(
            "", "Padding is known from a mask, lengths, a `padding_idx`, or a test like `ids == 0`"
        ),
        Rule(
            "info",
            "It is known from a `padding_idx` that gives 0, it leaks only in pooling, and cutting "
            "it off changes nothing or is not possible",
        ),
        Rule("info", "The input is of floats, and cutting off its own padding changes nothing"),
    )

    found = Wording(
        "warning",
        "Padding leaks: the output for sample {sample} changes with the values at its padded "
        "positions, which {marker} marks.",
        " It has reached the real positions by the output of {layer}",
        ", at {place}",
        "{stop}",
        remedy="Check that the mask is passed on, and which value means padding: True in torch's "
        "`key_padding_mask`, and 0 in an `attention_mask`. Pooling needs the mask too, and a "
        "recurrent layer needs packing, with the padding on the right.",
    )
    adds_zeros = Wording(
        "info",
        "The padded positions, which {marker} marks, are pooled with the real ones. That does no "
        "harm while their embedding stays 0, and a mean divides by the number of real positions.",
    )
    harmless_here = Wording(
        "info",
        "The output changes with the values at the padded positions, which {marker} marks. With "
        "the values that this batch has there, the shortest samples get the same outputs as alone.",
        remedy="Always pad with those values.",
    )
    by_its_amount = Wording(
        "warning",
        "The amount of padding matters: the output for sample {sample} changes without its "
        "{count:count padded position}, which {marker} marks.",
        " That begins in or before {layer}",
        ", at {place}",
        "{stop}",
        remedy=(
            "The padding is on the {side}, so pass position ids that skip it. ",
            "In pooling, divide a mean by the number of real positions, and give a maximum or a "
            "softmax -inf at the padding. For a last state, take each sample's last real position.",
        ),
    )


class UnusedInput(Kind):
    name = "unused_input"
    rules = (
        Rule("warning", "No output is computed from an input, or changes with it"),
        Rule("warning", "Its only way to an output is a cast that makes it all 0"),
        Rule("warning", "It has a value for each sample, and no output changes when they swap"),
        Rule("warning", "Only the first step of a recurrent layer changes an output"),
    )

    found = Wording(
        "warning",
        "No output depends on the input `{input}`.",
        remedy="Check that forward() passes it on.",
    )
    after_the_first_step = Wording(
        "warning",
        "Only the first of the {steps:,} steps of {layer} changes any output.",
        remedy="Read its output at its last step, and not at its first.",
    )
    made_constant = Wording(
        "warning",
        "No output changes when the samples swap their values of `{input}`.",
        remedy="Check that forward() keeps its differences, which `//` or a cast may round away.",
    )
    truncated = Wording(
        "warning",
        "No output depends on the input `{input}`, since a cast to integers makes it all 0.",
        remedy="Scale it before the cast, or keep it as floats.",
    )


class UnregisteredWeights(Kind):
    name = "unregistered_weights"
    rules = (Rule("warning", "The model uses trainable weights that it has not registered"),)

    found = Wording(
        "warning",
        "The model uses {count:count weight} that it has not registered, first",
        " at {place}",
        ". `parameters()`, `to()` and `state_dict()` leave those out, and so does this table.",
        remedy="Keep layers in an nn.ModuleList or nn.ModuleDict, and not in a list or a dict.",
    )


class RepeatedLayer(Kind):
    name = "repeated_layer"
    rules = (Rule("info", "A ModuleList or a Sequential lists one module with weights again"),)

    found = Wording(
        "info",
        "{subject} lists one {kind} {count:,} times, so they share their weights.",
        remedy="Unless that is meant, make a new one for each place: `[layer] * n` does not copy.",
    )


class UnusedLayer(Kind):
    name = "unused_layer"
    rules = (
        Rule("warning", "No output is computed from any weight of a layer"),
        Rule("info", "The same, of one weight in a layer that is used"),
        Rule("info", "The same, of a layer that a model which routes its samples has not run"),
        Rule("info", "The same, of the last layer of an installed model, such as a pooler"),
        Rule("warning", "No output changes with the last layer of a recurrent stack"),
    )

    _others = " The same is true of {others:count other part} of the model."
    never_called = Wording(
        "warning",
        "{subject} is never used in this call.",
        _others,
        remedy="Unless another call uses it, call it in forward(), or remove it.",
    )
    not_chosen = Wording(
        "info",
        "{subject} is not used for this batch.",
        _others,
        remedy="The model chooses by its own values what to run, so try a larger batch.",
    )
    head_of_a_library = Wording(
        "info",
        "{subject} runs, but its result is not used. That is usual for a library model's own head.",
        _others,
    )
    top_of_a_stack = Wording(
        "warning",
        "No output changes with the last of the {count} layers inside {layer}.",
        remedy="Its state has the first layer first: take h[-1], or h[-2:] with two directions.",
    )
    result_dropped = Wording(
        "warning",
        "{subject} runs, but no output is computed from its result.",
        _others,
        remedy="Check that forward() assigns its result, and does not overwrite it.",
    )
