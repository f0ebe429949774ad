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
        remedy="To accept that, give rename={rename}, or in a shell {options}",
        title="the names differ by a prefix",
    )
    of_a_part = Wording(
        "error",
        "The names differ by a prefix, {prefixes}, so they were compared without it.",
        remedy="That side holds more than these, as a training checkpoint does. Give only what "
        "lies under `{part}`, which for a file you can index from `nbtensor.load(path)`.",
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


class ChangedSince(Kind):
    name = "changed_since"
    rules = (Rule("warning", "On a card only: the data has changed since it was compared"),)

    found = Wording(
        "warning", "The data has changed since: the figures are old, and the pictures are new."
    )
