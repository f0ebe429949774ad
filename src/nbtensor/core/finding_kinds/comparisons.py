"""The findings of a comparison."""

from __future__ import annotations

from nbtensor.core.finding_kinds.kind import Kind, Rule, Wording


class Mismatch(Kind):
    name = "mismatch"
    rules = (
        Rule("error", "Values differ by more than the tolerance, or a NaN is on either side"),
        Rule("error", "In two collections, one or more pairs do not match"),
    )

    values = Wording(
        "error",
        "Where {overlap} overlap, ",
        "{mismatched:,} of {count:count value} differ ({share:share})",
        ", {new_nonfinite:,} by NaN or infinity",
        ", {shared_nan:,} by the same NaN in both",
        ".",
    )
    shared_nan = Wording(
        "error",
        "Both sides have the same NaN, in {shared_nan:,} of {count:count value}.",
        remedy="Pass equal_nan=True to allow that.",
    )
    pairs = Wording(
        "error",
        "{failed:,} of {count:count pair} did not match. The first is {name}.",
        title="{failed:,} of {count:count pair} did not match",
    )


class Shape(Kind):
    name = "shape"
    rules = (Rule("error", "The shapes differ, or the lengths of the sequences do"),)

    differs = Wording(
        "error",
        "The shapes differ: actual is {actual} and expected is {expected}.",
        title="shapes differ: {actual} and {expected}",
    )
    parts_differ = Wording("error", "The lengths of the sequences, or the local shards, differ.")


class Dtype(Kind):
    name = "dtype"
    rules = (
        Rule("info", "The dtypes differ"),
        Rule("error", "They differ with `check_dtype=True`, or are times in different units"),
    )

    differs = Wording(
        "info",
        "The dtypes differ: actual is {actual} and expected is {expected}.",
        title="dtypes differ: {actual} and {expected}",
    )
    time_units = Wording(
        "error", "The times are in different units.", remedy="Convert both to one unit."
    )


class Device(Kind):
    name = "device"
    rules = (Rule("error", "The devices differ, with `check_device=True`"),)

    differs = Wording(
        "error",
        "The devices differ: actual is on {actual} and expected is on {expected}.",
        title="devices differ: {actual} and {expected}",
    )


class Item(Kind):
    name = "item"
    rules = (Rule("error", "A plain item differs, such as an epoch or a piece of text"),)

    differs = Wording(
        "error",
        "Actual is {actual}, but expected is {expected}.",
        title="actual {actual}, expected {expected}",
    )
    beside_the_tensor = Wording("error", "The item {name} differs. {difference}")
    more = Wording("error", "Other items differ too: {count:,} more.")


class Missing(Kind):
    name = "missing"
    rules = (Rule("error", "An item is on one side only, and a checkpoint would have to hold it"),)

    found = Wording("error", "Only {side} has {names}.", title="{count:count item} only in {side}")


class NanElsewhere(Kind):
    name = "nan"
    rules = (Rule("error", "An item that the other side need not have holds a NaN"),)

    found = Wording(
        "error",
        "There is a NaN outside the compared items, in {names}.",
        title="NaN outside the compared items",
    )


class BesideTheWeights(Kind):
    name = "beside_the_weights"
    rules = (Rule("info", "Two models have the same parameters, but other buffers, modes or ties"),)

    buffers = Wording(
        "info",
        "The parameters agree. Only buffers differ, such as batch norm's running statistics.",
        remedy="`state_dict()` has them, and `parameters()` does not.",
    )
    modes = Wording(
        "info",
        "In {side}, {what} is in training mode, and in the other it is not. With dropout or batch "
        "norm their outputs will differ.",
        remedy="Call `eval()` on both before you compare outputs.",
    )
    traced = Wording(
        "info",
        "Only the weights were compared. A traced or exported model also keeps the mode and the "
        "branches that it was made with.",
        remedy="Compare the outputs too.",
    )
    tie = Wording(
        "info",
        "Only in {side} are {first} and {second} one tensor. In the other, training will move "
        "them apart.",
        remedy="`load_state_dict(assign=True)` and a new `nn.Parameter` undo a tie.",
    )


class Prefix(Kind):
    name = "prefix"
    rules = (Rule("error", "The names differ by a prefix, and no `rename` was given"),)

    found = Wording(
        "error",
        "The names differ by a prefix, {prefixes}, so they were compared without it.",
        remedy="To accept that, give rename={rename}, or in a shell --rename {option}",
        title="the names differ by a prefix",
    )
    of_a_part = Wording(
        "error",
        "The names differ by a prefix, {prefixes}, so they were compared without it.",
        remedy="That side holds more than these, as a training checkpoint does. Give only what "
        "lies under `{part}`, which you can index from `nbtensor.load(path)`.",
        title="the names differ by a prefix",
    )


class Pruned(Kind):
    name = "pruned"
    rules = (
        Rule("warning", "One side has a weight's `_orig` and `_mask`, and the other the weight"),
    )

    found = Wording(
        "warning",
        "Pruning has split {name} in {side} into `_orig` and `_mask`.",
        remedy="To compare the pruned weights, call `prune.remove` on a copy first.",
    )


class FewPairs(Kind):
    name = "pairing"
    SHARE = 0.5
    rules = (
        Rule("warning", "Under {SHARE:.0%} of the tensors pair by name, and more could be paired"),
    )

    by_order = Wording(
        "warning",
        "Few of the names match.",
        remedy='pair_by="order" would pair {least}{count:count tensor} by shape, such as '
        "{actual} with {expected}.",
    )
    by_values = Wording(
        "warning",
        "Few of the names match, but the values are alike.",
        remedy="rename={rename} would pair {count:count tensor}.",
    )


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


class OnlyRounding(Kind):
    name = "only_rounding"
    ROUNDINGS = 64
    rules = (
        Rule("info", "In float32 or float64, no error is over {ROUNDINGS} roundings of the rms"),
    )

    found = Wording(
        "info",
        "The errors are as small as {dtype}'s rounding of values of this size, as when sums are "
        "taken in another order.",
        remedy="To allow for that, pass atol={atol:.0e}.",
        title="as small as rounding",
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


class ChangedSince(Kind):
    name = "changed_since"
    rules = (Rule("warning", "On a card only: the data has changed since it was compared"),)

    found = Wording(
        "warning", "The data has changed since: the figures are old, and the pictures are new."
    )
