"""The findings of a track.

Each kind names the first layer that has it. What only follows from an earlier finding is `info`.
"""

from __future__ import annotations

from nbtensor.core.finding_kinds.kind import Kind, Rule, Wording
from nbtensor.core.numbers import LARGEST_FLOAT16

# A state counts once it has lasted for so many samples.
LASTING = 3
_LOWER_THE_RATE = "Try a lower learning rate, a warm-up, or normalised inputs."


class NonfiniteRun(Kind):
    name = "nonfinite"
    next_step = "stop"
    SKIPS = 8
    rules = (
        Rule(
            "error", "The loss, a weight or a gradient is not finite, but for a scaler's overflows"
        ),
        Rule("error", "A loss scaler skips the last {SKIPS} steps or more, or one at a scale of 1"),
        Rule("error", "A norm's running mean or variance is not finite at the end"),
    )

    lower_rate = "If the loss or a layer was growing before it, try a lower learning rate."
    first_batch = "That is the first step, so look at its batch, the weights and the loss."
    derivative = (
        "The loss was still finite and had not leapt, so look for an operator whose derivative is "
        "not finite, as that of sqrt or of a power at 0, or for a NaN that is masked too late."
    )
    update = "The loss was still finite, so look at that weight and at the optimizer's settings."
    update_in_float16 = (
        "The loss was still finite. In float16, an eps such as Adam's 1e-8 rounds to 0, so keep "
        "the weights in float32 and use autocast."
    )
    slip_first = "Fix the slip in the loop first: it may be the cause."
    found = Wording(
        "error",
        "{subject} is NaN or infinite {when} step {step:,}.",
        " The first output that is not finite is that of {layer}.",
        " The layers were last measured at step {normal:,}: track with every=1 to see them.",
        remedy="{advice}",
    )
    statistic = Wording(
        "error",
        "The running statistic `{name}` is NaN or infinite. Training does not use it, but "
        "evaluation will.",
        remedy="One bad batch or overflow is enough, also before a checkpoint was saved. Call that "
        "layer's reset_running_stats(), and run some batches in training mode.",
        next_step="watch",
    )
    under_a_scaler = Wording(
        "error",
        "From step {step:,} the loss scaler skipped {skips:count step} in a row, because the "
        "gradients were not finite even at a scale of {scale:digits 3}.",
        remedy=lower_rate,
    )


class Growing(Kind):
    name = "growing"
    SUDDEN = 10
    STEADY = 100
    TOLERATED_LOSS = 1.1
    ALONG = 3
    MODEST = 10
    rules = (
        Rule(
            "warning", "An output's rms is {SUDDEN} times all of the run's first half, and stays so"
        ),
        Rule(
            "warning",
            "It is {STEADY} times its start. A layer that starts below the median layer counts "
            "from that median",
        ),
        Rule(
            "none",
            "One of the model's outputs or its logits has grown along, and the loss is at most "
            "{TOLERATED_LOSS} times its start, as on the way to large targets",
        ),
        Rule("", "That does not hold if the loss has ever been as high as in a blow-up"),
        Rule("", "A later layer is counted with it from {ALONG} times"),
        Rule("info", "The loss has fallen enough, and no output has grown to an rms of {MODEST}"),
    )

    found = Wording(
        "warning",
        "The output of {layer} is {factor:times} as large as at step {step:,}: its rms went from "
        "{before:digits 2} to {after:digits 2}.",
        " The same goes for {later:count later layer}.",
        remedy=_LOWER_THE_RATE,
    )


class DeadUnitsOverTime(Kind):
    name = "dead_units"
    SILENT_INPUTS = 64
    MOSTLY = 0.75
    NEWLY = 0.3
    FEWEST = 0.5
    AT_ONCE = 0.4
    NEARLY_ALL = 0.95
    SAMPLES = LASTING
    rules = (
        Rule("", "A unit is dead if it was 0 for the last {SILENT_INPUTS} inputs or more"),
        Rule(
            "warning", "{MOSTLY:.0%} of a layer's units are dead, and {NEWLY:.0%} died in the run"
        ),
        Rule("warning", "{FEWEST:.0%} are dead, and {AT_ONCE:.0%} died between two samples"),
        Rule("warning", "{NEARLY_ALL:.0%} of a ReLU's are dead, for {SAMPLES} samples"),
        Rule("warning", "All of any layer's are, from the start"),
        Rule("info", "Under {MOSTLY:.0%} are dead, and the loss has fallen enough"),
        Rule("info", "Some units are left, and the loss lies far below the level of chance"),
    )

    found = Wording(
        "warning",
        "{share:.0%} of the units of {layer} now give only 0",
        ", up from {before:.0%}",
        ". That began by step {step:,}.",
        remedy=(
            "{at_chance}The loss is no better than chance, and units also die when there is "
            "nothing to learn, so first check that the labels belong to their inputs. ",
            "Try a lower learning rate, a smaller penalty if the loss has one, or an activation "
            "that is not flat below 0, such as GELU.",
        ),
    )
    are_enough_left = (
        "The model learns with the rest. To keep more alive, standardise its inputs and targets, "
        "or try GELU."
    )
    from_the_start = Wording(
        "warning",
        "{layer} has given nothing but 0 from the start, so no gradient passes it.",
        " The weight `{zero_weight}` is all 0.",
        remedy="Check that layer's settings, and how the weights before it are initialised.",
    )


class VanishingGradient(Kind):
    name = "gradient_vanishing"
    VANISHED = 1e-6
    FAINT = 1e-4
    STILL = 1e-6
    SAMPLES = LASTING
    rules = (
        Rule(
            "warning",
            "For {SAMPLES} samples, the first weight's gradient is below {VANISHED:power} of the "
            "largest",
        ),
        Rule(
            "warning",
            "It is below {FAINT:power} of it, while that weight moves by less than {STILL:power}",
        ),
        Rule("info", "A later weight's is above 0 but below {VANISHED:power} of it in all samples"),
        Rule(
            "info",
            "The loss need not fall, and for half the run all gradients are below "
            "{VANISHED:power} of their start. There is no all-clear then",
        ),
    )

    _vanishes = (
        "Since step {step:,} the gradient vanishes on its way back: that of `{weakest}` has the "
        "norm {low:digits 2}, while that of `{strongest}` has the norm {high:digits 2}.",
        " The first {starved:count weight} barely learn.",
    )
    found = Wording(
        "warning",
        *_vanishes,
        remedy="Try residual connections, normalisation, or an activation that does not saturate.",
    )
    after_updates = Wording(
        "warning",
        *_vanishes,
        remedy="It did not at the start, so try a lower learning rate or a warm-up first.",
    )
    in_a_branch = Wording(
        "info",
        "The loss hardly depends on `{weakest}`: its gradient never had a norm above "
        "{low:digits 2}, while the largest has {high:digits 2}.",
        " The same is true of {others:count other weight}.",
        remedy="If it should learn, check that its output is not cancelled, as by a division by "
        "itself, or scaled to almost 0.",
    )
    everywhere = Wording(
        "info",
        "Since step {step:,} no weight gets a gradient to speak of: the largest norm went from "
        "{before:digits 2} to {after:digits 2}. That happens once a policy or a discriminator is "
        "certain, or all rewards are equal.",
    )


class ExplodingGradient(Kind):
    name = "gradient_exploding"
    SUDDEN = 30
    WITH_DEPTH = 1e4
    rules = (
        Rule(
            "warning",
            "The gradient's norm is {SUDDEN} times all of the run's first half, and stays so",
        ),
        Rule(
            "warning",
            "It grows {WITH_DEPTH:power} times on its way from the last weight to the first",
        ),
    )

    over_time = Wording(
        "warning",
        "The gradient is {factor:times} as large as at step {step:,}, and has the norm "
        "{norm:digits 2}. It grew in {layer} and the layers before it.",
        remedy=_LOWER_THE_RATE,
    )
    with_depth = Wording(
        "warning",
        "Since step {step:,} the gradient grows on its way back: that of `{first}` is "
        "{factor:times} as large as that of `{last}`.",
        remedy="Try a smaller initialisation, or normalisation between the layers.",
    )


class GradientSpike(Kind):
    name = "gradient_spike"
    FACTOR = 100
    rules = (Rule("info", "One sample's gradient is {FACTOR} times any before it"),)

    found = Wording(
        "info",
        "At step {step:,} the gradient was {factor:times} as large as in any earlier sample, in "
        "{layer} and the layers before it.",
        remedy="Look at the learning rate and at that step's batch, or clip the gradients.",
    )


def _not_updated(reason: str, remedy: str) -> Wording:
    return Wording(
        "warning",
        "{subject} has not changed in {steps:count step}: " + reason + ".",
        " The same is true of {others:count other part} of the model.",
        remedy=remedy,
    )


class NotUpdated(Kind):
    name = "not_updated"
    ROUNDED = 0.75
    SAMPLES = LASTING
    rules = (
        Rule(
            "warning",
            "A weight that requires a gradient has not changed in {SAMPLES} samples or more. The "
            "message gives the reason",
        ),
        Rule("", "Two are enough if it gets gradients, and has no optimizer or a rate of 0"),
        Rule("warning", "In 16 bits, {ROUNDED:.0%} of the median weight's updates change nothing"),
        Rule("warning", "An optimizer steps, and no weight of the model requires a gradient"),
        Rule("warning", "Every gradient is 0, and only weight decay moves the weights"),
        Rule("warning", "The model uses weights that it has not registered, and they never change"),
        Rule("warning", "No weight of one of the optimizers gets a gradient"),
        Rule("warning", "A layer was unfrozen, and runs under no_grad with the frozen ones"),
        Rule("warning", "A layer runs in a reentrant checkpoint, and gets no gradient"),
        Rule("warning", "A part runs under no_grad, and the loss is no better than chance"),
        Rule(
            "info",
            "An unused head, a whole part under no_grad, or a layer that another finding explains "
            "has not changed",
        ),
        Rule("warning", "A weight is updated, and then only gets gradients for {SAMPLES} samples"),
        Rule("info", "All the weights that have one learning rate are frozen"),
    )

    no_gradient = _not_updated(
        "no gradient reaches it",
        "If it should learn, check that samples reach it and that its result is used, with no "
        "detach() or no_grad after it.",
    )
    under_no_grad = _not_updated(
        "it runs under no_grad, so no gradient reaches it",
        "If it should learn, call it outside no_grad.",
    )
    in_a_checkpoint = _not_updated(
        "it runs in a reentrant checkpoint whose inputs need no gradient, so none reaches it",
        "Pass use_reentrant=False.",
    )
    no_step = _not_updated("no optimizer has stepped", "Call optimizer.step().")
    not_in_optimizer = _not_updated(
        "it gets gradients, but is in no optimizer that has stepped",
        "If it should learn, make the optimizer after the last change to the model, and step it. "
        "If it should stay as it is, as a teacher does, freeze it or run it under no_grad.",
    )
    read_without_gradient = Wording(
        "warning",
        "{subject} has not changed in {steps:count step}: the model reads it through {how}",
        " ({place})",
        ", so no gradient reaches it.",
        remedy="Compute with the weight itself, outside no_grad.",
    )
    detached = Wording(
        "warning",
        "{subject} has not changed in {steps:count step}: its result is detached",
        " ({place})",
        ", so no gradient reaches it.",
        remedy="If it should learn, remove the detach(). If not, leave it out of the optimizer.",
    )
    mostly_rounded = Wording(
        "warning",
        "The weights are in {dtype}, and {share:.0%} of the values of the median weight are too "
        "coarse for their updates, which are rounded away.",
        remedy="Keep the weights in float32, and use autocast.",
    )
    only_decays = Wording(
        "warning",
        "Every gradient was 0 in each sample of {steps:,} steps, so the model learns nothing.",
        remedy="Look for a loss that is constant, a step function or a saturated unit.",
    )
    all_frozen = Wording(
        "warning",
        "The whole model is frozen: none of its weights requires a gradient, so nothing can learn.",
        remedy="Call requires_grad_() on the part that should learn.",
    )
    left_behind = Wording(
        "warning",
        "{subject} has not been updated since step {step:,}: it still gets gradients, but no "
        "optimizer that steps has it.",
        " The same is true of {others:count other part} of the model.",
        remedy="If it was replaced, make the optimizer anew. If it should stay, freeze it.",
    )
    frozen_group = Wording(
        "info",
        "{subject} has a learning rate of its own, {rate:digits 2}, but is frozen: its weights "
        "require no gradient.",
        remedy="If it should learn by now, call requires_grad_() on it.",
    )
    not_registered = Wording(
        "warning",
        "The weights of {what}",
        " ({place})",
        " never change: they are not among the model's parameters, so no optimizer has them.",
        remedy="Keep layers in an nn.ModuleList or an nn.ModuleDict, and not in a list or a dict.",
    )
    not_a_parameter = Wording(
        "warning",
        "The tensor `{name}`",
        " ({place})",
        " requires a gradient, but never changes: it is no Parameter, so no optimizer has it.",
        remedy="Make it an nn.Parameter.",
    )
    made_anew = Wording(
        "warning",
        "The weights of {what}",
        " ({place})",
        " are made anew in each call of the model, so they never learn.",
        remedy="Make the layer once, in __init__.",
    )
    zero_rate = _not_updated(
        "its learning rate is 0", "Check the groups' rates, and that a scheduler is stepped."
    )
    zero_gradient = _not_updated(
        "its gradient is always zero",
        "Look for a step function, a saturated unit, a margin that is met, terms that cancel, a "
        "softmax over one value, or a mask the wrong way round.",
    )
    zero_factors = _not_updated(
        "it starts at 0, and its gradient is always zero",
        "Two factors that both start at 0, such as LoRA's A and B, give each other no gradient. "
        "Start one of them at random.",
    )
    first_step_only = _not_updated(
        "its gradient is always zero",
        "A recurrent layer needs it from its second step on, so check that the sequence has more "
        "than one, and that the output is read at its last.",
    )
    rounded_away = _not_updated(
        "its updates are too small for {dtype}", "Keep the weights in float32, or raise the rate."
    )
    not_written = _not_updated(
        "its gradient and its learning rate are large enough, but step() leaves it as it was",
        "Check that the optimizer writes in place, as `p.sub_(…)` does and `p = p - …` does not, "
        "and that nothing shrinks the gradients before it.",
    )
    too_faint = _not_updated(
        "with a gradient of at most {norm:digits 2} and a learning rate of {rate:digits 2}, its "
        "updates are too small for {dtype}",
        "If the gradient is what is tiny, look for what flattens the loss: an eps or a clamp that "
        "has taken over, an exp that underflows, or a saturated unit. If the rate is, raise it.",
    )


class Float16Limit(Kind):
    name = "float16_limit"
    LIMIT = LARGEST_FLOAT16
    NEAR = LARGEST_FLOAT16 // 4
    rules = (
        Rule(
            "warning", "An output in float16 passes {NEAR:,}, a quarter of the limit of {LIMIT:,}"
        ),
        Rule("info", "An output of a wider dtype does"),
    )

    found = Wording(
        "warning",
        "The output of {layer} reaches {peak:digits 3}, and float16 ends at 65,504. It passed a "
        "quarter of that limit at step {step:,}.",
        remedy="Keep that layer in float32 or bfloat16.",
    )
    in_a_wider_dtype = Wording(
        "info",
        "The output of {layer} reaches {peak:digits 3}. That would matter if you ran it in "
        "float16, which ends at 65,504.",
    )
