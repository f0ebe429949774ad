"""The findings of a table.

Each tensor of a module or a collection is also held against the others. An error or a warning of
a tensor's `.grad` has that finding's kind after `gradient_`, such as `gradient_nan`.
"""

from __future__ import annotations

from nbtensor.core.finding_kinds.kind import Kind, Rule, Wording


class LargeGradient(Kind):
    name = "gradient_exploding"
    # Healthy layers differ from the median by up to about a hundred times.
    RATIO = 1e3
    rules = (Rule("error", "The gradient's norm is {RATIO:power} times the median of all layers"),)

    found = Wording("error", "gradient {ratio:power}× the median")


class SmallGradient(Kind):
    name = "gradient_vanishing"
    RATIO = 1e-6
    rules = (
        Rule("warning", "The gradient's norm is {RATIO:power} of that median"),
        Rule("", "A bias counts only with its weight, since a softmax or a norm may cancel it"),
    )

    found = Wording("warning", "gradient {ratio:power}× the median")


class ZeroGradient(Kind):
    name = "gradient_all_zero"
    rules = (
        Rule("warning", "Other tensors have a gradient, and this one's is 0"),
        Rule("info", "All are 0, or it lies before a weight that starts at 0, as in a fresh LoRA"),
    )

    found = Wording("warning", "gradient all zero")


class NoGradient(Kind):
    name = "no_gradient"
    rules = (Rule("warning", "Most tensors have a gradient, and this one needs one and has none"),)

    found = Wording("warning", "no gradient")


class ZeroedWeight(Kind):
    name = "all_zero"
    rules = (Rule("warning", "A weight is all 0, and most in its role in other layers are not"),)

    found = Wording("warning", "all zero, unlike the same weight in {others:count other layer}")


class HugeWeight(Kind):
    name = "huge_weight"
    # Trained weights are about 1 or less, and those in float8 at most 57,344.
    RMS = 1e6
    rules = (Rule("warning", "A weight matrix of floats has a root mean square over {RMS:power}"),)

    found = Wording("warning", "values of about {size:power}: has the run diverged?")


class Odd(Kind):
    """A few tensors differ from most. More are a scheme, such as norms in float32."""

    MOST = 8

    found = Wording("warning", "{own}; most are {usual}")


class OddDtype(Odd):
    name = "odd_dtype"
    rules = (Rule("warning", "Up to {MOST} tensors have another float dtype than most"),)


class OddDevice(Odd):
    name = "odd_device"
    rules = (Rule("warning", "Up to {MOST} tensors are on another device than most"),)


class EmptyWeight(Kind):
    name = "empty"
    rules = (
        Rule("warning", "A weight has the shape `[0]`, as when ZeRO-3 saves without gathering"),
    )

    found = Wording("warning", "empty: was it saved without gathering its shards?")


class NegativeVariance(Kind):
    name = "negative_variance"
    rules = (Rule("error", "A tensor named `running_var` has a value below 0"),)

    found = Wording("error", "a variance below 0, which gives NaN in evaluation")


class Damaged(Kind):
    name = "damaged"
    rules = (Rule("error", "A part of a file does not have the checksum that its archive gives"),)

    found = Wording("error", "Damaged, with a wrong checksum: {names}")


class Tied(Kind):
    name = "tied"
    rules = (Rule("info", "It is the same memory as an earlier tensor, and is counted once"),)

    found = Wording("info", "tied to {other}")


class Unset(Kind):
    name = "unset"
    rules = (
        Rule("info", "A scalar infinity is named like `best_score` or `min_val`: no value yet"),
    )

    found = Wording("info", "no value yet")
