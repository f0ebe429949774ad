"""The causes of a mismatch."""

from __future__ import annotations

from nbtensor.core.finding_kinds.kind import Kind, Rule, Wording


class Transposed(Kind):
    name = "transposed"
    MOST_AXES = 5
    rules = (Rule("warning", "The values match with up to {MOST_AXES} axes in another order"),)

    swapped = Wording(
        "warning",
        "Actual is transposed: it matches with axes {first} and {second} swapped.",
        title="transposed: it matches with axes {first} and {second} swapped",
    )
    permuted = Wording(
        "warning",
        "Actual is transposed: it matches with its axes in the order {order:index}.",
        title="transposed: it matches with its axes in the order {order:index}",
    )


class Reshaped(Kind):
    name = "reshaped"
    rules = (Rule("warning", "The values match, and only axes of length 1 differ"),)

    found = Wording("warning", "The values are the same, and only axes of length 1 differ.")


class Factor(Kind):
    name = "factor"
    EXPLAINED = 0.95
    rules = (Rule("warning", "One factor explains {EXPLAINED:.0%} of a sample's error and values"),)

    found = Wording(
        "warning",
        "They differ by a constant factor: actual ≈ {factor} × expected.",
        title="a constant factor: actual ≈ {factor} × expected",
    )
    zero = Wording("warning", "Actual is zero nearly everywhere.")


class Offset(Kind):
    name = "offset"
    EXPLAINED = Factor.EXPLAINED
    FEWEST = 8
    rules = (
        Rule("warning", "One offset explains {EXPLAINED:.0%} of a sample's error and spread"),
        Rule("warning", "So does one for each index of an axis, with {FEWEST} values or more each"),
    )

    found = Wording(
        "warning",
        "They differ by a constant offset: actual ≈ expected {sign} {size:digits 4}.",
        title="a constant offset: actual ≈ expected {sign} {size:digits 4}",
    )
    by_index = Wording(
        "warning",
        "They differ by one offset for each index of axis {axis}, as by a bias or a mean.",
        title="an offset for each index of axis {axis}",
    )


class Reversed(Kind):
    name = "reversed"
    EXPLAINED = Factor.EXPLAINED
    rules = (Rule("warning", "Reversing one axis explains {EXPLAINED:.0%} of the error"),)

    found = Wording(
        "warning",
        "Actual has axis {axis} in reverse order",
        ", as BGR is to {colours}",
        ".",
        title="axis {axis} is reversed",
    )


class Shifted(Kind):
    name = "shifted"
    EXPLAINED = Factor.EXPLAINED
    rules = (Rule("warning", "A shift by one position explains {EXPLAINED:.0%} of the error"),)

    found = Wording(
        "warning",
        "Actual is shifted by one position along axis {axis}: its value at i is that of expected "
        "at i {sign} 1.",
        title="shifted by one position along axis {axis}",
    )


class Activation(Kind):
    name = "activation"
    EXPLAINED = Factor.EXPLAINED
    rules = (
        Rule(
            "warning",
            "A sigmoid, tanh, ReLU, softmax or log-softmax of one side explains {EXPLAINED:.0%} of "
            "the error in a sample",
        ),
    )

    found = Wording(
        "warning",
        "There is an extra {function} in {side}: {side} ≈ {function}({other})",
        " along axis {axis}",
        ".",
        title="an extra {function} in {side}",
    )


class Confined(Kind):
    name = "confined"
    SHARE = 0.5
    BY_CHANCE = 1e-3
    rules = (
        Rule(
            "warning",
            "The mismatches lie in at most {SHARE:.0%} of an axis, and scattered ones would do so "
            "with a probability below {BY_CHANCE}",
        ),
    )

    found = Wording("warning", "There are errors only in {where}.", title="errors only in {where}")
