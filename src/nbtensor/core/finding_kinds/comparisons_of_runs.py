"""The findings of two compared runs."""

from __future__ import annotations

from nbtensor.core.finding_kinds.kind import Kind, Rule, Wording


class Parting(Kind):
    name = "parting"
    JUMP = 32
    ROUNDINGS = 160
    HALF_JUMP = 4
    KINKS = 3
    rules = (
        Rule("error", "In two runs, the first tensor whose relative L2 error is beyond rounding"),
        Rule(
            "", "In float32 and float64: {JUMP} times all earlier errors, and {ROUNDINGS} roundings"
        ),
        Rule(
            "", "In 16 bits and TF32: {HALF_JUMP} times all earlier errors, and as many roundings"
        ),
        Rule("", "For a gradient, also {KINKS} times the square root of the forward error"),
        Rule("", "For a layer whose weights or settings differ, twice all earlier errors"),
        Rule("error", "Or the first with a NaN, an infinity or another shape on one side"),
        Rule("error", "Also a later layer that differs, if the error grows {JUMP} times in it"),
    )

    _place = ("The runs part at {name}", " ({partner} in expected)")
    _title = "the runs part at {name}"
    record = Wording("error", *_place, ": {evidence}.", title=_title)
    layer = Wording("error", *_place, ": {evidence}.", " Its input still agrees.", title=_title)
    further = Wording(
        "error",
        "They part much further at {name}, where that error jumps from {before:digits 2} to "
        "{error:digits 2}.",
    )
    fused = Wording(
        "error",
        "Actual has fused the next layers into this one, so the error is that at {last}.",
    )
    lone_layer = Wording(
        "error",
        "The runs part at {name}, a {kind} that has no partner in expected: {evidence}.",
        title=_title,
    )
    code = Wording(
        "error",
        *_place,
        ", in its own code",
        " {where}",
        ": {evidence}.",
        title="the runs part at {name}, in its own code",
    )
    gradient = Wording(
        "error",
        *_place,
        ": {evidence}. The forward passes agree, and this gradient comes from {source}.",
        title=_title,
    )
    inputs = Wording(
        "error",
        "The two models were given different inputs: {evidence}.",
        remedy="Check how the data is prepared.",
        title="the runs were given different inputs",
    )
    while_unseen = Wording(
        "error",
        "The runs already differ when step {step} begins, and the watches kept nothing of {lost}.",
        remedy="Raise max_steps to see where they part.",
        title="the runs part at step {step} or earlier",
    )


class Drift(Kind):
    name = "drift"
    FACTOR = 4
    rules = (
        Rule(
            "error",
            "In two runs, the error grows without a jump to {FACTOR} times the square root of one "
            "rounding",
        ),
    )

    found = Wording(
        "error",
        "No layer stands out, but the relative L2 error grows to {error:digits 2} at {name}. The "
        "model may amplify the rounding of {dtype}.",
        remedy="Run both in a wider dtype: if they agree there, the cause is rounding.",
        title="the runs drift apart",
    )


class Mode(Kind):
    name = "training_mode"
    rules = (
        Rule("warning", "Where runs part, a dropout or one side's batch norm is in training mode"),
    )

    differs = Wording(
        "warning",
        "It is in training mode in {training}, and in eval mode in {resting}.",
        remedy="Call eval() on both models.",
    )
    dropout = Wording(
        "warning",
        "It is in training mode on both sides, so its dropout is random.",
        remedy="Call eval() on both models, or set the same seed before each run.",
    )
    inner_dropout = Wording(
        "warning",
        "In {side}, its dropout {name} is in training mode.",
        remedy="Call eval() on {side}.",
    )
    lone_dropout = Wording(
        "warning", "That dropout is in training mode.", remedy="Call eval() on {side}."
    )


class Weight(Kind):
    name = "weight"
    rules = (
        Rule("warning", "Where runs part, a sample or a checksum of the layer's weights differs"),
    )

    differs = Wording(
        "warning", "Its `{name}` has other values.", remedy="Check that it was loaded."
    )
    updated = Wording(
        "warning",
        "Its `{name}` has other values by now, so an earlier update differed.",
        remedy="Check the optimizers and their learning rates.",
    )
    rounded = Wording(
        "warning",
        "Its `{name}` has the same values, rounded to 16 bits on one side.",
        remedy="Check the dtype in which it was saved or cast.",
    )
    transposed = Wording("warning", "Its `{name}` is the transpose of the one in expected.")
    permuted = Wording(
        "warning",
        "Its `{name}` is permuted: it has the same values as in expected, in another order.",
    )
    shape = Wording("warning", "Its `{name}` is {actual} in actual and {expected} in expected.")
    one_side = Wording("warning", "It has a `{name}` only in {side}.")


class Setting(Kind):
    name = "setting"
    rules = (Rule("warning", "Where runs part, an attribute of the layer differs, such as `eps`"),)

    differs = Wording("warning", "Its `{name}` is {actual} in actual and {expected} in expected.")


class Argument(Kind):
    name = "argument"
    rules = (Rule("warning", "Where runs part, a further argument differs, such as a mask"),)

    differs = Wording("warning", "Its argument `{name}` differs.")
    one_side = Wording("warning", "It is given the argument `{name}` only in {side}.")


class OtherLayer(Kind):
    name = "other_layer"
    rules = (Rule("warning", "Where runs part, expected has another class of layer, or one more"),)

    found = Wording("warning", "Its class is {actual} in actual and {expected} in expected.")
    exported = Wording(
        "warning",
        "In {side} it is an exported graph, which keeps the mode that it was made in.",
        remedy="Check that eval() was called before the export.",
    )
    skipped = Wording("warning", "Expected runs {name} ({kind}) there, which has no partner.")


class Residual(Kind):
    name = "residual"
    EXPLAINED = 0.95
    rules = (
        Rule("warning", "Where runs part, an earlier tensor is {EXPLAINED:.0%} of the difference"),
    )

    lacking = Wording("warning", "Actual lacks a residual: adding {term} gives expected.")
    extra = Wording("warning", "Actual has an extra residual: subtracting {term} gives expected.")
