"""The findings of a watch."""

from __future__ import annotations

from nbtensor.core.finding_kinds.kind import Kind, Rule, Wording
from nbtensor.core.numbers import LARGEST_FLOAT16

_HARM = ("{value} reached {harmed} at step {harm_step:,}", ", in call {call:,} of the model", ". ")
_BYPASS = (
    "It did not reach {bypassed}, but a derivative used it: masking a value afterwards does not "
    "protect the gradient, so replace it before its first use. "
)
_INCURABLE = (
    "The loss scaler skips such a step and lowers its scale from {loss_scale:,.6g}, but no scale "
    "can cure this. "
)
_MASKED = (
    "If that is a mask, a masked value has got into {summed}: check that no label is masked, and "
    "that label smoothing does not spread over masked classes."
)
_SAMPLE = (
    " It is in sample {sample:,} of the batch of {batch_size:,}.",
    " It is also in {other_samples:count other sample}.",
)


class Nonfinite(Kind):
    name = "nonfinite"
    rules = (Rule("error", "A NaN or an infinity did harm. The finding is at its origin"),)

    born = Wording(
        "error",
        *_HARM,
        "It began",
        " as {other_value}",
        " in {place}: {reason}",
        " It also made {siblings:count other such value}.",
        *_SAMPLE,
        remedy=(_BYPASS, _INCURABLE, _MASKED, "{advice}"),
        title="{born_as} from {operator}, in the {stage}",
    )
    in_the_model = Wording(
        "error",
        *_HARM,
        "{holder} already held {first}",
        " at {at:index}",
        " when the block began. It was first read by {place}.",
        remedy="Check where it was loaded or last updated.",
        next_step="stop",
        title="{holder} already held {first}",
    )
    from_an_update = Wording(
        "error",
        *_HARM,
        "{holder} already held {first}",
        " at {at:index}",
        " when that step began, so the update before it is the likely cause. It was first read by "
        "{place}.",
        remedy="Check the learning rate at that step, and the optimizer's state.",
        next_step="watch",
        title="{holder} already held {first}",
    )
    in_an_input = Wording(
        "error",
        *_HARM,
        "The {holder} of {place} already held {first}",
        " at {at:index}",
        ", and no operator that was seen made it.",
        *_SAMPLE,
        remedy=(_BYPASS, "Check the data, and the code that prepares it."),
        title="The {holder} of {operator} already held {first}",
    )


class NonfiniteLayer(Kind):
    name = "nonfinite_layer"
    rules = (
        Rule("warning", "A layer turned finite input into NaN or an infinity, which did no harm"),
    )

    found = Wording(
        "warning",
        "The {tensor} of {layer} has {fault} in the {phase} pass of step {step:,}, though its "
        "input was finite. It reached no loss, output or weight.",
        title="{layer} made a NaN or an infinity, with no harm seen",
    )


class AbsorbedOverflow(Kind):
    name = "absorbed_overflow"
    rules = (Rule("warning", "A division by an overflow gave 0, which is finite and wrong"),)

    found = Wording(
        "warning",
        "{division} divides by an infinity, which gives 0. The infinity began in {place}: {reason}",
        remedy="{advice}",
        title="A division hid an overflow",
    )


class Float16Overflow(Kind):
    name = "float16_overflow"
    LIMIT = LARGEST_FLOAT16
    rules = (Rule("warning", "An output in float32 or bfloat16 passes {LIMIT:,}, and is no mask"),)

    found = Wording(
        "warning",
        "The output of {layer} reaches {size:digits 6}, which would overflow float16.",
        remedy="Keep that layer in float32 or bfloat16.",
        title="{layer} would overflow float16",
    )


class MassiveActivation(Kind):
    name = "massive_activation"
    rules = (Rule("info", "The first layer whose output has an `outlier` warning"),)

    found = Wording(
        "info",
        "A massive activation begins in {layer}, with the value {value:digits 4} at {index:index}. "
        "Many trained transformers have one; it matters for float16 and quantisation.",
    )
